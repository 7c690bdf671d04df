"""What a model is told of a script that has run, and whether its `finish` holds."""

from collections.abc import Iterator, Mapping, Sequence

from toolhone.compose.result_types import data_in, is_familiar, reports_error
from toolhone.compose.scripts.play import Play
from toolhone.compose.scripts.sandbox import MOST_PRINTED
from toolhone.core import ToolResult
from toolhone.core.jsontext import Json, to_text
from toolhone.core.router import operations_of
from toolhone.execution.journal import (
    FINISHED,
    REMARK,
    WRITE,
    Journal,
    Wanted,
    Written,
    may_have_written,
)

_LONGEST_ANSWER = 400
_MOST_FAILURES = 10


def report(play: Play, journal: Journal, learnt: Mapping[str, Json]) -> ToolResult:
    """The script's result. It leaves in the journal the writes that a repair must not repeat."""
    outcome, writes, doubts = play.outcome, [], []
    for call, result in play.made:
        if remark := _remark(call, result):
            doubts.append(remark)
        if not call.place.startswith(WRITE):
            continue
        write = Written(call.tool.spec.name, call.arguments, result)
        if result.is_error:
            writes += [write] * may_have_written(call.tool.spec, result)
            continue
        [operation, *_], data = operations_of(call.tool), data_in(result)
        writes += [write] * (not reports_error(data))
        if not is_familiar(data, learnt.get(operation.spec.name), operation.result_schema()):
            doubts.append(_line(write))
    doubts += [f"Not run again: {_line(each)}" for each in play.reused if each.is_old]
    errors = any(reports_error(data_in(result)) for _, result in play.made)
    went_wrong = bool(outcome.error or play.failures or errors)
    journal.unrepaired = [*play.unused, *play.reused, *writes] if went_wrong else play.unused
    if play.finish and play.finish.strip() and not (went_wrong or doubts):
        return ToolResult(text=play.finish, value=play.finish, meta={FINISHED: True})
    text = "\n".join(_lines(play, [*play.reused, *writes], doubts, went_wrong))
    return ToolResult(text=text, value=text, failure="tool_error" if outcome.error else None)


def _lines(play: Play, writes: Sequence[Written], doubts: list[str], failed: bool) -> Iterator[str]:
    outcome = play.outcome
    shown = [outcome.printed.rstrip(), "" if outcome.value is None else to_text(outcome.value)]
    yield from filter(None, shown)
    if outcome.unprinted:
        yield (
            f"[{outcome.unprinted:,} more characters were printed, past the limit of "
            f"{MOST_PRINTED:,}. Print less.]"
        )
    if outcome.error:
        yield f"The script failed. {outcome.error}"
    if caught := [each for each in play.failures if each[:200] not in outcome.error]:
        yield f"The script went on after {len(caught)} failed call{'s' * (len(caught) > 1)}:"
        yield from (f"- {_short(each)}" for each in caught[:_MOST_FAILURES])
    if play.finish is not None:
        yield "The user has not been shown the text of finish. Read this, and then answer:"
        errors = [(call, r) for call, r in play.made if reports_error(data_in(r))]
        told = [_line(Written(call.tool.spec.name, call.arguments, r)) for call, r in errors]
        yield from (f"- {each}" for each in dict.fromkeys([*doubts, *told]))
    else:
        # The lines below have the script's own arguments, which a reviewer may have changed.
        yield from dict.fromkeys(_remark(*each) for each in play.made if _remark(*each))
    if failed and writes:
        yield "These writes were made. A corrected script gets their results, and repeats none:"
        yield from (f"- {_line(each)}" for each in writes)
    elif play.reused:
        yield "These were not run again, since the failed script had made them:"
        yield from (f"- {_line(each)}" for each in play.reused)
    elif outcome.error:
        yield "Nothing was written."
    elif not any(shown) and play.finish is None:
        yield "The script printed nothing."
        yield from (f"- {_line(each)}" for each in writes)


def _remark(call: Wanted, result: ToolResult) -> str:
    remark = (result.meta or {}).get(REMARK)
    return f"{call.tool.spec.name}: {remark}" if remark else ""


def _line(write: Written) -> str:
    arguments = ", ".join(f"{key}={_short(repr(each))}" for key, each in write.arguments.items())
    unsure = "may have taken effect: " if write.result.is_error else ""
    return f"{write.name}({arguments}) -> {unsure}{_short(write.result.text)}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_ANSWER else f"{text[:_LONGEST_ANSWER]}…"
