"""Holds a whole design to the checks, and makes a plan of what stands."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from toolhone.core import Catalog, rent
from toolhone.core.risk import Risk, risk_of
from toolhone.curate.constraints import Loss, lost_constraints
from toolhone.curate.designer.answer import DesignedTool
from toolhone.curate.designer.checks import Checks, Refused
from toolhone.curate.offers import drafted
from toolhone.plan import Plan, apply_plan, check_lossless
from toolhone.plan.edits import Describe, Edit
from toolhone.text.facts import contradicts
from toolhone.text.sentences import followed_by, sentences_of

_MOST_REPAIRS = 5


@dataclass
class Review:
    """
    Attributes:
        standing: The edits of each tool that passed, by its name.
        problems: What to tell the designer, by the tool's name.
        lost: What the tools that stand no longer say, by operation.
    """

    standing: dict[str, list[Edit]] = field(default_factory=dict)
    problems: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    lost: dict[str, list[Loss]] = field(default_factory=dict)
    curated: Catalog = field(default_factory=Catalog)


@dataclass(frozen=True)
class Reviewer:
    """`base` is the plan that the design's edits are added to."""

    original: Catalog
    base: Plan
    checks: Checks

    def review(self, tools: Sequence[DesignedTool]) -> Review:
        review, homes = Review(), dict[str, DesignedTool]()
        for tool in tools:
            try:
                if tool.name in review.standing:
                    raise Refused("another tool has its name")
                if twice := [name for name in tool.names if name in homes]:
                    raise Refused(f"{twice[0]} is in {homes[twice[0]].name} too")
                review.standing[tool.name] = self.checks.edits(tool)
                homes |= dict.fromkeys(tool.names, tool)
            except Refused as refusal:
                review.problems[tool.name].append(f"{refusal}.")
        plan = self._plan(review)
        review.curated = apply_plan(plan, self.original, quiet=True)
        if losses := check_lossless(self.original, review.curated, plan).losses:
            for name in losses.keys() & homes.keys():
                review.problems[homes[name].name].append(f"{name} would be lost: {losses[name]}.")
                review.standing.pop(homes[name].name, None)
            review.curated = apply_plan(self._plan(review), self.original, quiet=True)
        for name, lost in lost_constraints(self.original, review.curated).items():
            if name in homes and homes[name].name in review.standing:
                review.lost[name] = lost
                review.problems[homes[name].name] += [
                    f"{'it' if name == homes[name].name else name} has lost {each.missing}, from: "
                    f"{each.sentence:.300}"
                    for each in lost
                ]
        shown = _names_in(tools, review.curated) | {tool.name for tool in tools}
        for tool in tools:
            if unknown := self.checks.unknown_names(" ".join(tool.texts), shown):
                problem = f"it mentions {', '.join(dict.fromkeys(unknown))}, which is not shown."
                review.problems[tool.name].append(problem)
            for sentence in self._contradictions(tool) if tool.name in review.standing else ():
                review.problems[tool.name].append(f"its source says the opposite of: {sentence}")
        return review

    def settled(self, tools: Sequence[DesignedTool], most_tokens: int) -> tuple[Plan, Review]:
        """The plan with what stands, and a review whose problems say what did not.

        A sentence that was lost is put back, and one that names no tool or reverses its source is
        taken out. If the design is over `most_tokens`, the tools that grew most stay as they were.
        """
        left_out: dict[str, list[str]] = {}
        review = self.review(tools)
        for repairs in range(_MOST_REPAIRS + len(tools)):
            failed = {t.name for t in tools if t.name not in review.standing}
            if repairs >= _MOST_REPAIRS:
                failed |= {t.name for t in tools if not review.lost.keys().isdisjoint(t.names)}
            left_out |= {name: review.problems[name] for name in failed}
            excess = rent(review.curated.specs) - most_tokens
            for name in _dearest(review.standing, excess) if not review.lost else ():
                left_out[name] = ["it costs more tokens than the budget has."]
                failed.add(name)
            shown = _names_in(tools, review.curated) - (failed - self.checks.tools.keys())
            kept = [self._repaired(t, review.lost, shown) for t in tools if t.name not in failed]
            if kept == list(tools) and not review.lost:
                break
            tools, review = kept, self.review(kept)
        review.problems = left_out
        plan = self._plan(review)
        return plan.with_edits([*plan.edits, *self._risk_drafts(tools)]), review

    def _plan(self, review: Review) -> Plan:
        """A designed description takes the place of the tidied one, and keeps its notes."""
        designed = [edit for edits in review.standing.values() for edit in edits]
        tidied = {e.describe: e for e in self.base.edits_of(Describe) if not e.by_person}
        replaced = set()
        for at, edit in enumerate(designed):
            if isinstance(edit, Describe) and (old := tidied.get(edit.describe)):
                replaced.add(id(old))
                joined = edit.model_copy(update={"parameters": old.parameters | edit.parameters})
                designed[at] = joined.stamped((edit.tokens or 0) + (old.tokens or 0))
        kept = (edit for edit in self.base.edits if id(edit) not in replaced)
        return self.base.with_edits([*kept, *designed])

    def _repaired(
        self, tool: DesignedTool, lost: Mapping[str, Sequence[Loss]], shown: set[str]
    ) -> DesignedTool:
        sources = " ".join(" ".join(self._texts(name)) for name in tool.names)
        untrue = self._contradictions(tool)

        def without_untruths(text: str) -> str:
            sentences = sentences_of(text)
            kept = [s for s in sentences if s in sources or not self.checks.unknown_names(s, shown)]
            kept = [s for s in kept if s not in untrue]
            return text if kept == sentences else " ".join(kept)

        tool = tool.reworded(without_untruths)
        for member in tool.operations:
            for loss in lost.get(member.name, ()):
                name = member.renamed.get(loss.parameter or "", loss.parameter)
                if name is not None and name in tool.parameters:
                    tool.parameters[name] = _with(tool.parameters[name], loss.sentence)
                else:
                    member.explain = _with(member.explain, loss.sentence)
        return tool

    def _contradictions(self, tool: DesignedTool) -> list[str]:
        """Its sentences that deny what an operation says, or assert what it denies."""
        found = (
            sentence
            for member in tool.operations
            for text in (tool.description, member.explain, *tool.parameters.values())
            for sentence in sentences_of(text)
            if contradicts(sentence, self._texts(member.name))
        )
        return list(dict.fromkeys(found))

    def _texts(self, name: str) -> Iterator[str]:
        spec = self.original[name].spec
        notes = (p.get("description") for p in spec.parameters.values() if isinstance(p, dict))
        return (" ".join(str(text).split()) for text in (spec.description, *notes) if text)

    def _risk_drafts(self, tools: Sequence[DesignedTool]) -> Iterator[Edit]:
        """For what declares nothing, or less than the designer sees. None lowers a deletion."""
        groups: dict[tuple[str, Risk], list[str]] = defaultdict(list)
        for tool in tools:
            for name in tool.names if tool.risk else ():
                operation, judged = self.checks.tools[name], Risk(tool.risk or "write")
                risk, inferred = risk_of(operation.spec)
                undeclared = operation.spec.hints.read_only is None and inferred
                if judged.level > risk.level or (undeclared and risk is not Risk.DESTRUCTIVE):
                    groups[operation.source, judged].append(name)
        for (_, risk), names in groups.items():
            yield drafted(names, risk, f"{self.checks.reason}, to which these")


def _with(text: str, sentence: str) -> str:
    return text if sentence in text else followed_by(text, sentence)


def _names_in(tools: Sequence[DesignedTool], curated: Catalog) -> set[str]:
    """What a description may mention: tools, and their values and parameters."""
    members = [member for tool in tools for member in tool.operations]
    names = {*curated.names, *(tool.selector for tool in tools), *(m.value for m in members)}
    return names | {name for member in members for name in member.renamed.values()}


def _dearest(standing: Mapping[str, Sequence[Edit]], excess: int) -> Iterator[str]:
    """The tools whose growth makes up the excess."""
    growth = {name: sum(edit.tokens or 0 for edit in edits) for name, edits in standing.items()}
    for name in sorted(growth, key=lambda name: -growth[name]):
        if excess > 0 and growth[name] > 0:
            excess -= growth[name]
            yield name
