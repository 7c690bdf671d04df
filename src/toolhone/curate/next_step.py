"""The step that would help a curated catalog most, with its effect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from toolhone.core import Catalog, rent
from toolhone.evals import Case
from toolhone.evals.evaluation import shown_size
from toolhone.plan import Merge

# Top k misses some requests, and a search costs a turn, so a short list is best left whole.
_TOOLS_FOR_TOP_K = 30
_TOOLS_FOR_SEARCH = 50
_HUNDREDS = 100
_SAVING_THAT_MATTERS = 0.1


class NextStep(NamedTuple):
    flags: tuple[str, ...]
    """What to add to the command."""
    effect: str


def next_step(
    curated: Catalog, suggestions: Sequence[Merge], requests: Sequence[Case], *, judged: bool
) -> NextStep | None:
    """None once a model has `judged` the plan, since its trials took what helps."""
    if judged:
        return None
    layout, tools, tokens = curated.layout, len(curated), rent(curated.specs)
    in_agent = layout.target == "agent"
    if layout.kind == "flat" and tools > (_TOOLS_FOR_TOP_K if in_agent else _TOOLS_FOR_SEARCH):
        return _deferring(
            curated, "top-k" if in_agent and tools < _HUNDREDS else "search", requests
        )
    if not curated.solved and (in_agent or layout.kind != "flat"):
        return NextStep(
            ("--cases", "cases.jsonl"),
            "give it solved requests. The model is then shown the nearest few with each new one, "
            "for about 25 tokens each, and accuracy can be measured. With none at hand, "
            "--draft-cases has a model write them.",
        )
    saved = -sum(merge.tokens or 0 for merge in suggestions if (merge.tokens or 0) < 0)
    if layout.kind == "flat" and saved >= _SAVING_THAT_MATTERS * tokens:
        left = tools - sum(len(m.members) - 1 for m in suggestions if (m.tokens or 0) < 0)
        return NextStep(
            ("--max-tools", str(left)),
            f"merge related tools. {_effect((tools, tokens), (left, tokens - saved))} "
            "Merging can cost accuracy, so let --model judge it.",
        )
    return None


def _deferring(curated: Catalog, kind: str, requests: Sequence[Case]) -> NextStep:
    # The search layout's list is the same for every request, and top k's needs the index.
    deferred = curated.replace(layout=replace(curated.layout, kind=kind))
    effect = _effect((len(curated), rent(curated.specs)), shown_size(deferred, requests))
    how = {
        "search": "the search layout, in which a model looks tools up when it needs them",
        "top-k": "the top-k layout, which shows the tools that are nearest to each request",
    }
    return NextStep(("--layout", kind), f"use {how[kind]}. {effect}")


def _effect(before: tuple[int, int], after: tuple[int, int]) -> str:
    return (
        f"A turn then lists {after[0]:,} tools in place of {before[0]:,}, and {after[1]:,} tokens "
        f"in place of {before[1]:,} ({after[1] / before[1] - 1:+.0%})."
    )
