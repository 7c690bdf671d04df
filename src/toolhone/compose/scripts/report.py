"""What a model is told of a script that has run, and whether its `finish` holds."""

from collections.abc import Iterator, Mapping, Sequence

from toolhone.compose.result_types import data_in, is_familiar, reports_error, sounds_failed
from toolhone.compose.scripts.play import Play
from toolhone.compose.scripts.sandbox import MOST_PRINTED
from toolhone.core import Tool, ToolResult
from toolhone.core.jsontext import Json, to_text
from toolhone.core.risk import writes
from toolhone.core.router import operations_of
from toolhone.execution.journal import (
    FINISHED,
    REMARK,
    WRITE,
    Journal,
    Written,
    may_have_written,
)

_LONGEST_ANSWER = 400
_MOST_FAILURES = 10


def report(play: Play, journal: Journal, learnt: Mapping[str, Json]) -> ToolResult:
    """The script's result. It leaves in the journal the writes that a repair must not repeat."""
    outcome, made, doubts = play.outcome, list[tuple[Tool, Written]](), list[str]()
    went_wrong = bool(outcome.error or play.failures)
    for call, result in play.made:
        write, is_write = Written.of(call, result), call.place.startswith(WRITE)
        if is_refusal := reports_error(data_in(result)):
            went_wrong = True
        if (is_refusal and play.finish is not None) or REMARK in (result.meta or ()):
            doubts.append(_line(write, failed=not may_have_written(call.tool.spec, result)))
        if is_write and not is_refusal:
            wrote = not result.is_error or may_have_written(call.tool.spec, result)
            made += [(call.tool, write)] * wrote
    # A write that answered strangely may have failed, and then a repair will follow.
    may_repair, changed = went_wrong, [each for tool, each in made if writes(tool.spec)]
    for tool, write in (*play.reused, *made):
        [operation, *_], data = operations_of(tool), data_in(write.result)
        shape, declared = learnt.get(operation.spec.name), operation.result_schema()
        if not is_familiar(data, write.arguments, shape, declared, writes(tool.spec)):
            doubts += [_line(write)] * (play.finish is not None)
            may_repair |= write in changed and bool(shape or sounds_failed(data))
    reused, fresh = [each for _, each in play.reused], [each for _, each in made]
    skipped = [each for each in reused if each.is_old or each in play.overtaken]
    doubts += [_line(e) for e in reused if e.asked is not None and play.finish is not None]
    doubts += [f"Not run again: {_line(each)}" for each in skipped]
    doubts += [
        f"Made earlier as well: {_line(each)}" for each in play.beside if each in play.unused
    ]
    stands = play.finish and play.finish.strip() and not (went_wrong or doubts)
    kept = [*reused, *fresh] if went_wrong else []
    if not went_wrong and (may_repair or (play.finish is not None and not stands)):
        # A model that was told of a skipped write, and asks for it once more, means it.
        kept = [
            e for tool, e in play.reused if writes(tool.spec) and (may_repair or e not in skipped)
        ]
        kept = [e._replace(is_old=e.is_old or not may_repair) for e in (*kept, *changed)]
    journal.unrepaired = [
        each._replace(is_told=True) if each.name == play.resembled else each
        for each in (*play.unused, *kept)
    ]
    if stands:
        return ToolResult(text=play.finish or "", value=play.finish, meta={FINISHED: True})
    kept += [each for each in play.unused if each.name == play.resembled]
    if skipped and not may_repair:
        doubts.append("If what was not run again is still needed, ask for it once more.")
    text = "\n".join(_lines(play, kept, fresh, doubts))
    return ToolResult(text=text, value=text, failure="tool_error" if outcome.error else None)


def _lines(
    play: Play, kept: Sequence[Written], fresh: Sequence[Written], doubts: list[str]
) -> Iterator[str]:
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
    listed = [_line(each) for each in kept]
    yield from (f"- {each}" for each in dict.fromkeys(doubts) if each not in listed)
    if kept:
        yield "These writes were made. A corrected script gets their results, and repeats none:"
        yield from (f"- {each}" for each in listed)
    elif play.reused:
        yield "These were not run again, since an earlier script had made them:"
        yield from (f"- {_line(each)}" for _, each in play.reused)
    elif outcome.error:
        yield "Nothing was written."
    elif not any(shown) and play.finish is None:
        yield "The script printed nothing."
        yield from (f"- {_line(each)}" for each in fresh if _line(each) not in doubts)


def _line(write: Written, failed: bool = False) -> str:
    arguments = ", ".join(f"{key}={_short(repr(each))}" for key, each in write.arguments.items())
    unsure = "may have taken effect: " if write.result.is_error and not failed else ""
    remark = (write.result.meta or {}).get(REMARK)
    if write.asked is not None:
        remark = "The user changed its arguments to these."
    line = f"{write.name}({arguments}) -> {unsure}{_short(write.result.text)}"
    return f"{line} ({remark})" if remark else line


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST_ANSWER else f"{text[:_LONGEST_ANSWER]}…"
