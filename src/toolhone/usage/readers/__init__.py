"""A log format is one module here, and one row in `READERS`."""

from toolhone.usage.readers.atif import Atif
from toolhone.usage.readers.claude_code import ClaudeCode
from toolhone.usage.readers.codex import Codex
from toolhone.usage.readers.gemini import Gemini
from toolhone.usage.readers.langfuse import Langfuse
from toolhone.usage.readers.langsmith import LangSmith
from toolhone.usage.readers.opencode import Opencode
from toolhone.usage.readers.otel import OpenTelemetry
from toolhone.usage.readers.own import OwnTraces
from toolhone.usage.readers.plain import PlainMessages
from toolhone.usage.readers.reader import Reader

# The loosest comes last.
READERS: tuple[type[Reader], ...] = (
    OwnTraces,
    ClaudeCode,
    Codex,
    Gemini,
    Opencode,
    OpenTelemetry,
    Langfuse,
    LangSmith,
    Atif,
    PlainMessages,
)
