"""Chooses the layout, the tools that are always shown and the rules for results, by the bill."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from toolhone.clients import client_named
from toolhone.clients.client import Client
from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.curate.propose import Proposal
from toolhone.curate.settings import Settings
from toolhone.execution.lean.rules import ResultRule, rule_for
from toolhone.layouts import kind_named, kinds
from toolhone.plan import Plan, apply_plan
from toolhone.plan.model import LayoutSettings
from toolhone.plan.sections import ResultSettings
from toolhone.search.finder import share_finder
from toolhone.usage.bill import definition_tokens
from toolhone.usage.logs import Logs
from toolhone.usage.offer import Offer, Trim
from toolhone.usage.outline import PAGE_TOKENS, Outline
from toolhone.usage.prices import Prices
from toolhone.usage.replay import Replay
from toolhone.usage.sample import TYPICAL, Sample
from toolhone.usage.spending import host_and_prices

WORTH_A_CHANGE = 0.1
"""A layout that hides tools costs model calls and can miss one, so it must save this much."""

_WORTH_A_RULE = 0.2
_LEAST_TIMES = 3
_PIN_COUNTS = (0, 1, 2, 3, 5, 8, 12, 17, 24, 34, 48, 68, 96)
_OWN_TOOLS = 4
_CONVERSATIONS_TRIED = 300


class Priced(NamedTuple):
    layout: LayoutSettings
    replay: Replay


@dataclass
class Pricing:
    """The same conversations under any plan, in the user's host and at their prices."""

    original: Catalog
    sample: Sample
    client: Client | None
    prices: Prices

    @classmethod
    def of(cls, logged: Catalog, settings: Settings, own: Client | None) -> "Pricing":
        """Reads the logs, whose names are those of `logged`. `own` is the sources' client."""
        original, paths = logged.uncurated, settings.traces
        client = client_named(settings.client) if settings.client else None
        client = client or (own if settings.target == "mcp" else None)
        sample = Sample.of(Logs(paths, logged), original) if paths else Sample.typical(original)
        return cls(original, sample, *host_and_prices(sample.later[::-1], client, settings.prices))

    @cached_property
    def _logged(self) -> Offer:
        return Offer(self.original, self.client)

    @cached_property
    def before(self) -> Replay:
        return Replay(self._logged, self.prices, self._logged).of(self.sample.later)

    @cached_property
    def _recent(self) -> Sequence[Outline]:
        """Those that each layout is tried on, many times over."""
        return self.sample.earlier[-_CONVERSATIONS_TRIED:]

    def after(self, plan: Plan, curated: Catalog) -> Replay:
        return self.replay(curated, plan.layout, plan, self.sample.later)

    def replay(
        self, curated: Catalog, layout: LayoutSettings, plan: Plan, outlines: Sequence[Outline]
    ) -> Replay:
        chosen: Json = {
            "kind": layout.kind,
            "pinned": tuple(layout.pinned),
            "precedents": layout.precedents,
        }
        laid_out = curated.replace(layout=replace(curated.layout, **chosen))
        if kind_named(layout.kind).per_request:
            share_finder(laid_out, curated)
        rules = {name: ResultRule(**each.model_dump()) for name, each in plan.results.items()}
        trims = {}
        for name in self.sample.results.keys() & curated.routes.keys() if rules else ():
            rule = rule_for(self.original[name], curated.routes[name].tool, rules)
            trims[name] = Trim(
                self.sample.results[name].share_as(rule.format), rule.max_tokens or 0
            )
        return Replay(Offer(laid_out, self.client, trims), self.prices, self._logged).of(outlines)

    def layouts(self, plan: Plan, curated: Catalog, only: str | None = None) -> list[Priced]:
        """Each layout that the host can run, with its best pins, on the earlier conversations."""
        found: list[Priced] = []
        # A layout that needs the request is priced last, since it has to rank each one.
        for kind in sorted(kinds(), key=lambda kind: kind.per_request):
            layout = plan.layout.model_copy(update={"kind": kind.name})
            if kind.name == only or (only is None and self._may_run(layout, curated, found)):
                if kind.per_request and len(found) > 1:
                    # What is worth listing beside a search is so here, and ranking is slow.
                    layout = layout.model_copy(update={"pinned": found[-1].layout.pinned})
                    found.append(Priced(layout, self.replay(curated, layout, plan, self._recent)))
                else:
                    found.append(self._with_pins(layout, plan, curated))
        return found

    def _may_run(self, layout: LayoutSettings, curated: Catalog, others: list[Priced]) -> bool:
        kind = kind_named(layout.kind)
        if kind.shows_all or not kind.keeps_turns or (self.client and self.client.defers_tools):
            return kind.shows_all
        if not kind.per_request:
            return True
        outlines = self._recent
        has_requests = self.sample.logs and all(each.steps[0].request for each in outlines)
        if self.client or curated.layout.target != "agent" or not has_requests:
            return False
        # At best it finds every tool, and pays only to cache its own list for each conversation.
        flat, mean = others[0].replay, definition_tokens(curated.specs) / len(curated)
        least = flat.dollars - flat.spent["definitions", ""]
        least += len(outlines) * layout.k * mean * self.prices.at(0).write
        return least < min(each.replay.dollars for each in others)

    def _with_pins(self, layout: LayoutSettings, plan: Plan, curated: Catalog) -> Priced:
        """Adds the tools that are needed most often for their size, as many as cost least."""
        best = Priced(layout, self.replay(curated, layout, plan, self._recent))
        kind = kind_named(layout.kind)
        if kind.shows_all or kind.per_request or self.sample.logs is None:
            return best
        routes = curated.routes
        needed = Counter(
            tool
            for outline in self.sample.earlier
            for tool in {
                routes[u.name].tool for s in outline.steps for u in s.uses if u.name in routes
            }
        )
        free = sorted(tool for tool in needed if needed[tool] > 1 and tool not in layout.pinned)
        free.sort(key=lambda tool: definition_tokens([curated[tool].spec]) / needed[tool])
        if self.client and self.client.most_tools:
            del free[max(self.client.most_tools - _OWN_TOOLS - len(layout.pinned), 0) :]
        # All are tried: a list may get cheaper again once it is long enough to be cached.
        for count in dict.fromkeys(min(count, len(free)) for count in _PIN_COUNTS[1:]):
            pinned = layout.model_copy(update={"pinned": [*layout.pinned, *free[:count]]})
            replay = self.replay(curated, pinned, plan, self._recent)
            best = min(best, Priced(pinned, replay), key=lambda each: each.replay.dollars)
        return best

    def with_rules(self, plan: Plan, curated: Catalog) -> Plan:
        """Rules that lose nothing, for each operation whose results they make much cheaper."""
        ruled = {tool.spec.name for rule in plan.results for tool in curated.matching(rule)}
        free = sorted(self.sample.results.keys() & curated.routes.keys() - ruled)

        def replay(rules: dict[str, ResultSettings]) -> Replay:
            ruling = plan.replace(results=plan.results | rules)
            return self.replay(curated, plan.layout, ruling, self.sample.earlier)

        chosen: dict[str, ResultSettings] = {}
        for option in ({"format": "json"}, {"format": "markdown"}, {"max_tokens": PAGE_TOKENS}):
            tried = {
                name: chosen.get(name, ResultSettings()).model_copy(update=option)
                for name in free
                if self._recurs(name, option)
            }
            was, now = (
                (replay(rules).spent for rules in (chosen, chosen | tried)) if tried else ({}, {})
            )
            for name, rule in tried.items():
                if now["results", name] < (1 - _WORTH_A_RULE) * was["results", name]:
                    chosen[name] = rule
        return plan.replace(results=plan.results | chosen)

    def _recurs(self, name: str, option: Json) -> bool:
        results = self.sample.results[name]
        return (results.measured if "format" in option else results.long) >= _LEAST_TIMES

    def to_json(self, plan: Plan, curated: Catalog) -> Json:
        """What `curate --json` has under `estimate`."""
        after, sample = self.after(plan, curated), self.sample
        return {
            "logs": sample.logs and sample.logs.to_json(),
            "typical": None if sample.logs else TYPICAL,
            "conversations": len(sample.later),
            "chosen_on": 0 if sample.earlier is sample.later else len(sample.earlier),
            "client": self.client and self.client.name,
            "prices": self.prices.to_json(),
            "before": self.before.to_json(),
            "after": after.to_json(),
            "recorded": self.before.recorded,
            "requests": after.requests,
            "requests_that_search": after.requests_that_search,
            "pinned": list(plan.layout.pinned),
            "results": {k: rule.model_dump(exclude_none=True) for k, rule in plan.results.items()},
        }


def lowest_bill(proposal: Proposal, pricing: Pricing, settings: Settings, judged: bool) -> Proposal:
    """With logs, the cheapest plan that the host can run. Without, a layout is only advised.

    Args:
        judged: A model's trials come next, and may show that what costs more finishes more.
    """
    plan, logs = proposal.plan, pricing.sample.logs
    curated = apply_plan(plan, pricing.original, quiet=True)
    if logs is not None:
        proposal = proposal.warning(*logs.warnings)
        options = (_cheapest(plan, curated, pricing, settings), plan)
        # What was cheaper on the earlier conversations must be so on the later ones.
        plan = min(options, key=lambda each: pricing.after(each, curated).dollars)
    is_dearer = (
        plan.layout.precedents and pricing.after(plan, curated).dollars > pricing.before.dollars
    )
    if is_dearer and proposal.assumes_precedents and not judged:
        plan = plan.replace(layout=plan.layout.model_copy(update={"precedents": 0}))
        proposal = proposal.warning(
            "Precedents are off, since they would raise the bill. They help a small model choose: "
            "let --model show whether yours gains, or give --precedents 5."
        )
    return replace(proposal, plan=plan)


def _cheapest(plan: Plan, curated: Catalog, pricing: Pricing, settings: Settings) -> Plan:
    own, only = plan.layout, settings.layout
    if own.is_chosen:
        plan = plan.replace(layout=own.model_copy(update={"pinned": []}))
    elif not kind_named(own.kind).shows_all:
        only = own.kind  # a person's choice
    priced = pricing.layouts(plan, curated, only)
    best = min(priced, key=lambda each: each.replay.dollars)
    if best.replay.dollars > (1 - WORTH_A_CHANGE) * priced[0].replay.dollars:
        best = priced[0]
    is_ours = not plan.layout.pinned and not kind_named(best.layout.kind).shows_all and only is None
    plan = plan.replace(layout=best.layout.stamped(is_ours))
    return pricing.with_rules(plan, curated)
