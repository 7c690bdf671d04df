"""Has a model write names and descriptions for operations that were missed."""

import logging
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from toolhone.core import Catalog, ToolSpec
from toolhone.core.spec import declaration
from toolhone.models import Model, ModelError, extract
from toolhone.text.sentences import constrains, followed_by, sentences_of

_log = logging.getLogger(__name__)
ATTEMPTS = 2
_LONGEST_SPEC = 4000
_LONGEST_DESCRIPTION = 600
_PROMPT = """\
An assistant often fails to choose this tool when it should:
{spec}

It is the right tool for requests such as:
{examples}

The assistant chose these instead:
{rivals}

Write a better name (snake_case) and description for the first tool, in the language of its \
present description. In at most three short sentences say what it does, when to use it, and when \
not to. Claim nothing that the tool and the requests do not show."""


class Wording(BaseModel):
    name: str
    description: str


async def rewritten(
    writer: Model, curated: Catalog, rivals: Mapping[str, Sequence[str]]
) -> dict[str, Wording]:
    """New wording for each operation in `rivals`, which lists what was chosen in its place."""
    written = {}
    for name, others in rivals.items():
        spec = curated.operations[name].spec
        prompt = _PROMPT.format(
            spec=declaration(spec)[:_LONGEST_SPEC],
            examples=_bullets(curated.examples.get(name, ())[:5]),
            rivals=_bullets([_in_brief(curated, other) for other in others[:3]]),
        )
        try:
            wording = await extract(writer, prompt, Wording, retries=ATTEMPTS - 1)
        except ModelError as error:
            if error.status or error.retryable:
                raise
            _log.warning("no new wording for %s: %s", name, error)
            continue
        if 0 < len(text := " ".join(wording.description.split())) <= _LONGEST_DESCRIPTION:
            written[name] = Wording(name=wording.name.strip(), description=_warning(text, spec))
    return written


def _warning(text: str, spec: ToolSpec) -> str:
    """The new text, followed by the old one's warnings and constraints, word for word."""
    for sentence in filter(constrains, sentences_of(spec.description)):
        if sentence not in text:
            text = followed_by(text, sentence)
    return text


def _in_brief(curated: Catalog, name: str) -> str:
    tool = curated.operations.get(name)
    return f"{curated.routes[name].tool}: {tool.spec.description[:200]}" if tool else name


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines) or "(none known)"
