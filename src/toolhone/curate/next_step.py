"""The change that would lower a curated catalog's bill most, if any would."""

from collections.abc import Sequence
from typing import NamedTuple

from toolhone.core import Catalog
from toolhone.curate.saving import WORTH_A_CHANGE, Pricing
from toolhone.layouts import kind_named
from toolhone.plan import Plan, apply_plan
from toolhone.plan.edits import Merge
from toolhone.usage.replay import Replay


class NextStep(NamedTuple):
    flags: tuple[str, ...]
    """What to add to the command."""
    effect: str


def next_step(
    plan: Plan, curated: Catalog, suggestions: Sequence[Merge], pricing: Pricing
) -> NextStep | None:
    now = pricing.after(plan, curated)
    options: list[tuple[Replay, tuple[str, ...], str]] = []
    # With logs, a layout that no person chose is the cheapest already.
    is_settled = pricing.sample.logs and (
        plan.layout.is_chosen or kind_named(plan.layout.kind).shows_all
    )
    for layout, _ in () if is_settled else pricing.layouts(plan, curated):
        if layout.kind != plan.layout.kind:
            replay = pricing.after(plan.replace(layout=layout), curated)
            advice = f"use the {layout.kind} layout, {kind_named(layout.kind).summary}."
            options.append((replay, ("--layout", layout.kind), advice))
    smaller = [merge for merge in suggestions if (merge.tokens or 0) < 0]
    if smaller and kind_named(plan.layout.kind).shows_all:
        merged = apply_plan(plan.with_edits([*plan.edits, *smaller]), pricing.original, quiet=True)
        advice = "merge related tools. That can cost accuracy, so let --model judge it."
        options.append((pricing.after(plan, merged), ("--max-tools", str(len(merged))), advice))
    for replay, flags, advice in sorted(options, key=lambda option: option[0].dollars)[:1]:
        if replay.dollars <= (1 - WORTH_A_CHANGE) * min(now.dollars, pricing.before.dollars):
            effect = f"{advice} The bill would fall by {1 - replay.dollars / now.dollars:.0%}"
            if share := replay.requests_that_search / replay.requests:
                effect += f", and {share:.0%} of requests would need a search first"
            return NextStep(flags, f"{effect}.")
    return None
