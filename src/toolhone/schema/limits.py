"""What providers and clients accept: how many tools, and under which names."""

import re
from typing import NamedTuple

from toolhone.core.names import LONGEST_NAME


class ToolLimit(NamedTuple):
    most: int
    who: str


TOOL_LIMITS = {
    "mcp": ToolLimit(128, "VS Code"),
    "openai": ToolLimit(128, "OpenAI's Chat Completions"),
    "gemini": ToolLimit(512, "Gemini"),
}
"""By export format. A server that only speaks the same format has no such limit."""

NAME_RULES = {
    "OpenAI": re.compile(rf"[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}"),
    "Anthropic": re.compile(r"[A-Za-z0-9_-]{1,128}"),
    "Gemini": re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}"),
}

ANTHROPIC_STRICT_ALLOWANCE = (20, 24, 16)
"""Strict tools, their optional parameters and their union-typed ones, over a whole request."""
