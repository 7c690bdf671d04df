"""A conversation cut down to what its bill depends on, so that many fit in memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil
from typing import NamedTuple

from toolhone.core.jsontext import to_json
from toolhone.execution.tracing.span import Span
from toolhone.execution.tracing.tracer import LONGEST_TEXT, tokens_in
from toolhone.usage.bill import CALL_FRAME, MESSAGE_FRAME
from toolhone.usage.prices import Tokens
from toolhone.usage.transcript import Exchange, Transcript, Turn

PAGE_TOKENS = 2_000
"""The page that a long result may be cut to."""

# For a trace that was recorded without its content.
_REQUEST_TOKENS, _ARGUMENT_TOKENS = 30, 25
_LONGEST_REQUEST = 500
_VALUE = re.compile(r"\w[\w.@/-]{2,}\w")
_VALUES_CHECKED, _TURNS_CHECKED = 300, 20


class Use(NamedTuple):
    """A call.

    Attributes:
        asked, answered: The tokens of the call, and of its result.
        needed: How many of the result's tokens come before the last that the model made use of.
        found: For a search for tools, their names.
        repeats: The last call to this tool failed.
    """

    name: str
    asked: int
    answered: int
    needed: int
    failed: bool = False
    repeats: bool = False
    found: tuple[str, ...] | None = None


class Step(NamedTuple):
    """A call to the model.

    Attributes:
        given: The tokens that the user and the host added before it.
        wrote: Those of its text.
        thought: Those that it was billed for beyond its text and calls.
        request: The start of the user's message, if one came just before.
    """

    start: float
    given: int
    wrote: int
    uses: tuple[Use, ...] = ()
    request: str | None = None
    thought: int = 0
    starts_over: bool = False


@dataclass(frozen=True, slots=True)
class Outline:
    """
    Attributes:
        first_prompt: The provider's count for the first call, or 0.
        used: All its counts, each with the number of calls that it covers.
    """

    steps: Sequence[Step]
    client: str = ""
    system: int = 0
    first_prompt: int = 0
    model: str = ""
    used: Sequence[tuple[Tokens, int]] = ()

    @property
    def start(self) -> float:
        return self.steps[0].start


def outline_of(transcript: Transcript) -> Outline:
    turns = [turn for each in transcript.exchanges for turn in each.turns]
    steps: list[Step] = []
    for exchange in transcript.exchanges:
        failing: set[str] = set()
        for turn in exchange.turns:
            later = turns[len(steps) + 1 : len(steps) + 1 + _TURNS_CHECKED]
            uses = tuple(_use(call, failing, exchange, later) for call in turn.calls)
            failing = {use.name for use in uses if use.failed}
            wrote = MESSAGE_FRAME + (turn.text_tokens or tokens_in(turn.text))
            thought = max((turn.used or Tokens()).output - wrote - sum(u.asked for u in uses), 0)
            given, request = turn.added_tokens, None
            if turn is exchange.turns[0]:
                request = (exchange.request or "")[:_LONGEST_REQUEST]
                given += MESSAGE_FRAME + (tokens_in(exchange.request or "") or _REQUEST_TOKENS)
            steps.append(Step(turn.start, given, wrote, uses, request, thought, turn.starts_over))
    first = (turns[0].used or Tokens()).input if turns else 0
    used = [(turn.used, 1) for turn in turns if turn.used]
    used += [(each.used, len(each.turns) or 1) for each in transcript.exchanges if each.used]
    client, system = transcript.client, transcript.system_tokens
    return Outline(steps, client, system, first, transcript.model, used)


def _use(call: Span, failing: set[str], exchange: Exchange, later: Sequence[Turn]) -> Use:
    given = _ARGUMENT_TOKENS if call.arguments is None else tokens_in(to_json(call.arguments))
    tokens = call.result_tokens
    needed = tokens_needed(call, exchange, later) or tokens
    found = None if call.search is None else tuple(call.search["found"])
    asked = CALL_FRAME + len(call.name) // 4 + given
    return Use(call.name, asked, tokens, needed, call.is_error, call.name in failing, found)


def tokens_needed(call: Span, exchange: Exchange, later: Sequence[Turn]) -> int | None:
    """How far into a long result lies the last thing that the model took from it, if known."""
    result, later = call.result or "", later[:_TURNS_CHECKED]
    is_cut = len(result) > LONGEST_TEXT and result.endswith("characters in all]")
    if call.result_tokens <= PAGE_TOKENS or is_cut or not any(turn.text for turn in later):
        return None
    known = f"{exchange.request} {call.arguments}"
    texts = (text for t in later for text in (t.text, *(str(c.arguments) for c in t.calls)))
    values = dict.fromkeys(value for text in texts for value in _VALUE.findall(text))
    places = (result.find(value) for value in islice(values, _VALUES_CHECKED) if value not in known)
    last = max(places, default=-1)
    return None if last < 0 else ceil(call.result_tokens * (last + 1) / len(result))
