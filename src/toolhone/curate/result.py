"""What a curation did, the evidence for it, and why a budget of tools was not met."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from toolhone.core import Catalog, Tool, ToolSpec, rent
from toolhone.core.jsontext import Json
from toolhone.core.risk import risk_of
from toolhone.core.router import operations_of
from toolhone.core.spec import TOKENIZER, declared_bytes
from toolhone.curate.next_step import next_step
from toolhone.curate.propose import Proposal
from toolhone.curate.saving import Pricing
from toolhone.curate.settings import Settings
from toolhone.evals import Case
from toolhone.evals.evaluation import Evaluation, as_run, precedents_shown, shown_sample
from toolhone.layouts import kind_named
from toolhone.plan import Plan, Slim, apply_plan
from toolhone.plan.drift import Drift
from toolhone.plan.edits import Annotate, Describe, Edit, Merge, Rename
from toolhone.plan.lossless import Coverage
from toolhone.text.sentences import summary_of

_REQUESTS_FOR_MEAN = 25


def shortfall(proposal: Proposal, settings: Settings, shown: int, tokens: int) -> str:
    layout, limits = proposal.plan.layout.kind, settings.limits
    if not kind_named(layout).shows_all:
        return f"The {layout} layout shows {shown} tools, however the catalog is merged."
    if left_out := proposal.report.get("left_out"):
        return (
            f"The design has {shown} tools in {tokens:,} tokens, since {len(left_out)} of its "
            "tools failed the checks. Design again, perhaps with a stronger --writer."
        )
    if "designer" in proposal.report:
        return (
            f"The design has {shown} tools in {tokens:,} tokens. Raise a limit of one merged tool "
            "(--max-operations, --max-parameters), hide tools in the plan, or raise the budget."
        )
    merged = len(proposal.plan.edits_of(Merge))
    sentences = [
        f"Rules reach {shown} tools ({merged} merged), since they make only the merges that have a "
        "plain name and cost no more tokens."
    ]
    explanations = {
        "operations": f"{limits.operations} operations a tool (--max-operations)",
        "parameters": f"{limits.parameters} parameters a tool (--max-parameters)",
        "description": f"{limits.description_bytes} bytes of description (--max-description)",
        "shape": "schemas that cannot be made flat",
        "keep_apart": "the plan's keep_apart edits",
    }
    if met := [explanations[name] for name, _ in proposal.obstacles.most_common()]:
        sentences.append(f"Further merges ran into: {'; '.join(met)}.")
    sentences.append("Fewer takes a designer: add --writer PROVIDER:NAME.")
    return " ".join(sentences)


@dataclass(frozen=True)
class Curation:
    """A plan that has passed the losslessness check.

    Attributes:
        catalog: The curated catalog. Servers that `curate` started have been stopped, so to call
            their tools, load the plan.
        drift: What changed in the sources since the earlier plan.
        variables: Environment variables that the plan needs in place of secrets.
        notes: What became of the written plan's sources, and what waits for a person in it.
    """

    original: Catalog
    catalog: Catalog
    proposal: Proposal
    settings: Settings
    coverage: Coverage
    pricing: Pricing
    drift: Sequence[Drift] = ()
    variables: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def plan(self) -> Plan:
        return self.proposal.plan

    @property
    def evaluation(self) -> Evaluation | None:
        """Before and after on the held-out cases. None if accuracy was not measured."""
        return self.proposal.evaluation

    @property
    def suggestions(self) -> list[Merge]:
        """Merges that were found and not applied."""
        placed = {name for merge in self.plan.edits_of(Merge) for name in merge.operations}
        return [merge for merge in self.proposal.suggestions if placed.isdisjoint(merge.operations)]

    @property
    def verdict(self) -> str:
        """That of whole tasks if they were run, unless the cases' is `worse`."""
        by_cases = (self.evaluation and self.evaluation.verdict) or "unmeasured"
        if by_cases == "worse" or "tasks" not in self.proposal.report:
            return by_cases
        return str(self.proposal.report["tasks"]["verdict"])

    @property
    def refused(self) -> str | None:
        """Why a model's test kept the plan from being written, if it did."""
        return self.proposal.report.get("refused")

    @property
    def budget_met(self) -> bool:
        most = {"tools": self.settings.max_tools, "tokens": self.settings.token_budget}
        return all(limit is None or self._shown[key] <= limit for key, limit in most.items())

    def to_json(self) -> Json:
        """What `toolhone curate --json` prints."""
        evaluation = self.evaluation.to_json() if self.evaluation else None
        coverage = self.coverage
        reason = shortfall(
            self.proposal, self.settings, self._shown["tools"], self._shown["tokens"]
        )
        # A model's trials have taken what helps.
        judged, plan = "trials" in self.proposal.report, self.plan
        step = None if judged else next_step(plan, self.catalog, self.suggestions, self.pricing)
        estimate = self.pricing.to_json(plan, self.catalog)
        sizes = {"before": _size(self.original.specs), "after": self._shown}
        return {
            **{
                side: size | _accuracy(evaluation, side) | {"bill": estimate[side]["bill"]}
                for side, size in sizes.items()
            },
            "estimate": estimate,
            "verdict": self.verdict,
            "target": self.catalog.layout.target,
            "layout": as_run(self.catalog).layout.kind,
            "precedents": precedents_shown(as_run(self.catalog)),
            "next_step": step and step._asdict(),
            "tokenizer": TOKENIZER,
            "max_tools": self.settings.max_tools,
            "token_budget": self.settings.token_budget,
            "team": self.plan.team and self.plan.team.model_dump(),
            "budget_met": self.budget_met,
            "budget_reason": None if self.budget_met else reason,
            "coverage": {
                "operations": coverage.operations,
                "routed": coverage.routed,
                "withheld": list(coverage.withheld),
            },
            "stages": self._stages(),
            "routes": {name: vars(route) for name, route in self.catalog.routes.items()},
            "operations": [_described(tool) for tool in self.original],
            "tools": [_described(tool) for tool in self.catalog],
            "edits": [_edit(edit) for edit in self.plan.edits],
            "suggestions": [_edit(merge) for merge in self.suggestions],
            "drift": [vars(each) for each in self.drift],
            "variables": list(self.variables),
            "warnings": [
                *self.proposal.warnings,
                *(self.evaluation.warnings if self.evaluation else ()),
                *self.proposal.report.get("tasks", {}).get("warnings", ()),
            ],
            "notes": list(self.notes),
            "evaluation": evaluation,
            **self.proposal.report,
        }

    @cached_property
    def _requests(self) -> list[Case]:
        """The cases that were scored, or else the tools' own summaries."""
        if self.evaluation:
            return [outcome.case for outcome in self.evaluation.after.scores.outcomes]
        specs = self.original.specs
        sample = specs[:: len(specs) // _REQUESTS_FOR_MEAN + 1]
        return [Case(summary_of(spec.description) or spec.name) for spec in sample]

    @cached_property
    def _shown(self) -> Json:
        """The size of what a model sees on a turn, as an eval counts it."""
        sizes = [_size(each.specs) for each in shown_sample(as_run(self.catalog), self._requests)]
        return {key: round(fmean(size[key] for size in sizes)) for key in sizes[0]}

    def _stages(self) -> Json:
        """The flat catalog's size after each group of rungs."""

        def after(edits: Iterable[Edit]) -> Catalog:
            plan = Plan(fingerprints=self.plan.fingerprints).with_edits(edits)
            return apply_plan(plan, self.original, quiet=True)

        wording = [e for e in self.plan.edits if isinstance(e, Slim | Describe | Rename | Annotate)]
        only_wording = len(wording) == len(self.plan.edits) and len(self.catalog) == len(
            self.original
        )
        unmerged = self.catalog if only_wording else after(wording)
        return {
            "original": _size(self.original.specs),
            "slimmed": _size(after(self.plan.edits_of(Slim)).specs),
            "described": _size(unmerged.specs),
            "merged": _size(self.catalog.specs),
        }


def _size(specs: Sequence[ToolSpec]) -> Json:
    return {"tools": len(specs), "tokens": rent(specs), "bytes": declared_bytes(specs)}


def _accuracy(evaluation: Json | None, side: str) -> Json:
    scores = (evaluation or {}).get(side, {})
    return {key: scores.get(key) for key in ("accuracy", "interval", "whole_accuracy")}


def _described(tool: Tool) -> Json:
    classes = [risk_of(operation.spec) for operation in operations_of(tool)]
    return {
        "name": tool.spec.name,
        "original_name": tool.original_name,
        "source": tool.source,
        "description": tool.spec.description,
        "tokens": rent([tool.spec]),
        "risk": max((each.risk for each in classes), key=lambda risk: risk.level).value,
        "risk_inferred": any(each.inferred for each in classes),
    }


def _edit(edit: Edit) -> Json:
    document = {key: value for key, value in edit.to_document().items() if key != "auto"}
    notes = {"reason": edit.reason, "tokens": edit.tokens, "by_person": edit.by_person}
    return {"kind": edit.kind} | document | notes
