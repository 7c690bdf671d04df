"""Reads the traces, and gathers what they suggest for a plan."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from toolhone.core import Catalog
from toolhone.core.errors import InputError, did_you_mean
from toolhone.core.jsontext import Json
from toolhone.core.loops import run_blocking
from toolhone.curate.saving import Pricing
from toolhone.execution.tracing.span import Span
from toolhone.layouts import kind_named
from toolhone.learn.composites import find_composites
from toolhone.learn.flows import writes_in
from toolhone.learn.proposal import KINDS, ONLY_WHEN_NAMED, Proposal
from toolhone.learn.requests import Requests
from toolhone.learn.sequences import Sequences
from toolhone.learn.usage import Usage
from toolhone.learn.vocabulary import Vocabulary
from toolhone.plan import Plan, apply_plan
from toolhone.plan.lock import read_lock
from toolhone.sources import load
from toolhone.sources.find import plan_file
from toolhone.usage.logs import Logs
from toolhone.usage.outcomes import accepted
from toolhone.usage.results import result_types
from toolhone.usage.sample import Sample
from toolhone.usage.spending import host_and_prices

PathLike = str | os.PathLike[str]
MIN_TIMES = 3
_FEW = ("composites", "pins")
_REQUESTS = ("examples", "precedents")


@dataclass(frozen=True)
class Lessons:
    """What the traces suggest for `plan`. Nothing has been written."""

    plan: Plan
    catalog: Catalog
    logs: Logs
    usage: Usage
    proposals: Sequence[Proposal]
    rejected: Sequence[Json]
    result_types: dict[str, Json]
    pricing: Pricing

    def chosen(self, only: Collection[str] = (), without: Collection[str] = ()) -> list[Proposal]:
        """By kind or id. By default, none that renames or hides a tool, or raises the bill."""
        known = [*KINDS, *(each.id for each in self.proposals)]
        for name in (*only, *without):
            if name not in known:
                remedy = did_you_mean(name, known) or f"Give an id, or one of: {', '.join(KINDS)}."
                raise InputError(f"there is no proposal '{name}'", remedy=remedy)
        wanted = set(only) or set(KINDS) - set(ONLY_WHEN_NAMED)
        named = ((each, {each.kind, each.id}) for each in self.proposals)
        taken = [each for each, names in named if names & wanted and names.isdisjoint(without)]
        return taken if only else self._no_dearer(taken)

    def _no_dearer(self, proposals: Sequence[Proposal]) -> list[Proposal]:
        """Each is priced on top of those before it. Kinds that have many are priced whole."""
        kept: list[Proposal] = []
        least = self._bill_today if proposals else 0.0
        for _, group in groupby(proposals, lambda e: e.id if e.kind in _FEW else e.kind):
            tried = [*kept, *group]
            if (bill := self.bill(self.applied(tried))) <= least * (1 + 1e-9):
                kept, least = tried, bill
        return kept

    @cached_property
    def _bill_today(self) -> float:
        return self.bill(self.plan)

    def bill(self, plan: Plan) -> float:
        """For the conversations that `curate` reports on."""
        curated = apply_plan(plan, self.catalog.uncurated, quiet=True)
        return self.pricing.after(plan, curated).dollars

    def estimate(self, plan: Plan) -> Json:
        return {
            "before": self._bill_today,
            "after": self.bill(plan),
            "conversations": len(self.pricing.sample.later),
            "prices": self.pricing.prices.to_json(),
        }

    def applied(self, proposals: Sequence[Proposal]) -> Plan:
        plan = self.plan
        for proposal in proposals:
            plan = proposal.apply(plan)
        apply_plan(plan, self.catalog.uncurated, quiet=True)  # no plan is offered that cannot load
        return plan

    @property
    def new_types(self) -> list[str]:
        """The operations whose results showed a shape that the lock lacks, if there is a lock."""
        if read_lock(self.plan) is None:
            return []
        known = self.catalog.result_types
        return [name for name, kind in self.result_types.items() if kind != known.get(name)]

    def to_json(self) -> Json:
        def evidence(kind: str) -> dict[str, Json]:
            return {each.subject: each.evidence for each in self.proposals if each.kind == kind}

        usage = self.usage
        return {
            "logs": self.logs.to_json(),
            "spans": usage.spans,
            "episodes": usage.episodes,
            "unused": usage.unused,
            "examples": {
                name: [each["request"] for each in found["requests"]]
                for name, found in evidence("examples").items()
            },
            "precedents": [
                {"request": each["request"], "calls": found["steps"]}
                for found in evidence("precedents").values()
                for each in found["requests"]
            ],
            "composites": list(evidence("composites").values()),
            "rejected": list(self.rejected),
            "pins": list(evidence("pins")),
            "results": {name: found["rule"] for name, found in evidence("results").items()},
            "types": self.new_types,
            "unknown_names": usage.unknown_names,
            "empty_searches": usage.empty_searches,
            "proposals": [each.to_json() for each in self.proposals],
            "warnings": list(self._warnings()),
        }

    def _warnings(self) -> Iterator[str]:
        usage, layout = self.usage, self.catalog.layout
        yield from self.logs.warnings
        if self.result_types and layout.kind == "code" and read_lock(self.plan) is None:
            yield "The plan has no lock to keep result types in. Run 'toolhone plan accept' first."
        if not usage.called:
            yield "The traces hold no call to this plan's tools."
        elif not usage.recorded:
            yield (
                "The traces hold no requests, arguments or results, so they give no example and no "
                "composite. Record them with --trace-content, or Tracer(record=True)."
            )
        solved = any(each.kind in _REQUESTS for each in self.proposals)
        if solved and kind_named(layout.kind).shows_all and not layout.precedents:
            yield (
                "Under a flat layout that shows no precedents, examples and precedents change "
                "nothing that a model sees. Set 'layout' in the plan to use them."
            )


def learn(
    plan: PathLike,
    traces: Sequence[PathLike],
    *,
    min_times: int = MIN_TIMES,
    skip: Collection[str] = (),
    locked: bool = False,
) -> Lessons:
    """Do what `toolhone learn` does, short of writing. No tool runs.

    Args:
        min_times: How often a sequence, a wrong name or a call to pin must recur.
    """
    read = plan_file(Path(plan)).plan
    with load(plan, skip=skip, locked=locked) as catalog:
        pass  # only the specs are needed, so the servers stop before the traces are read
    logs, usage = Logs(traces, catalog), Usage(catalog)
    sample = Sample(logs=logs)
    vocabulary, writes = Vocabulary(catalog, min_times), writes_in(catalog)
    requests, sequences = Requests(catalog, vocabulary, min_times), Sequences(catalog)

    def calls() -> Iterator[Span]:
        for transcript in sample.read(logs, catalog.uncurated):
            usage.add(transcript)
            vocabulary.hear(transcript)
            taken = set(map(id, accepted(transcript, writes)))
            for exchange in transcript.exchanges:
                sequences.add(exchange, is_accepted=id(exchange) in taken)
            requests.add(each for each in transcript.exchanges if id(each) in taken)
            yield from (call for call in transcript.calls if call.name in catalog.routes)

    types = result_types(calls(), catalog.result_types)
    composites, rejected = run_blocking(find_composites(sequences, read, catalog, min_times, logs))
    proposals = [*composites, *requests.proposals(read), *usage.proposals(read, min_times)]
    proposals.sort(key=lambda each: KINDS.index(each.kind))
    pricing = Pricing(catalog.uncurated, sample, *host_and_prices(sample.later[::-1], None, None))
    return Lessons(read, catalog, logs, usage, proposals, rejected, types, pricing)
