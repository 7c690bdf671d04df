"""Turns the sequences that recur with one data flow into pipelines, or says why not."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from statistics import fmean

from toolhone.adapter.tools import FrameworkTool
from toolhone.core import Catalog
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import Risk, risk_of, writes
from toolhone.learn.conditions import Guard
from toolhone.learn.flows import (
    Flow,
    Item,
    Produced,
    Run,
    Unfit,
    flow_of,
)
from toolhone.learn.pipelines import name_for, pipeline_of
from toolhone.learn.proposal import Proposal
from toolhone.learn.replay import Replay
from toolhone.learn.sequences import Sequences, Steps
from toolhone.plan import Plan
from toolhone.plan.edits import Annotate
from toolhone.plan.sections import PipelineSettings
from toolhone.usage.logs import Logs

_MOST_TRIED = 300
_MOST_COMPOSITES = 8
_MOST_REJECTED = 10
_REPLAYS_THAT_MUST_AGREE = 0.8
_SHARE_OF_A_HABIT = 0.8


@dataclass(frozen=True)
class _Candidate:
    steps: Steps
    times: int
    runs: Sequence[Run]
    flow: Flow
    guards: Sequence[Guard] = ()

    @property
    def turns(self) -> float:
        """The model's replies that the steps took. A gateway sees no turns, so each call is one."""
        calls = (run.occurrence.calls for run in self.runs)
        return fmean(len({call.turn or call.span_id for call in each}) for each in calls)


async def find_composites(
    sequences: Sequences, plan: Plan, catalog: Catalog, min_times: int, logs: Logs
) -> tuple[list[Proposal], list[Json]]:
    """The proposals, which save most first, and the sequences that were turned down."""
    checked: dict[Steps, str] = {}
    while True:
        proposals, rejected, guards = await _found(sequences, plan, catalog, min_times, checked)
        if not guards:
            return proposals, rejected
        checked |= _conditions(guards, sequences, Logs(logs.paths, catalog))
        if not any(checked[steps] for steps in guards):
            return proposals, rejected


def _conditions(
    guards: dict[Steps, Sequence[Guard]], sequences: Sequences, logs: Logs
) -> dict[Steps, str]:
    """Why each must stay apart, if it must. It reads all again: a sample loses a rare stop."""
    if not all(path.is_file() or path.is_dir() for path in logs.paths):
        return dict.fromkeys(guards, "a pipe cannot be read again, to look for a write's condition")
    found, after = dict.fromkeys(guards, ""), defaultdict(list)
    for steps, guard in ((steps, each) for steps, own in guards.items() for each in own):
        after[steps[: guard.write]].append((steps, guard))

    def check(steps: Steps, action: Callable[[], None]) -> None:
        try:
            if not found[steps]:
                action()
        except Unfit as reason:
            found[steps] = str(reason)

    for exchange in (each for transcript in logs for each in transcript.exchanges):
        for before, occurrence in sequences.found_in(exchange):
            for steps, guard in after.get(before, ()):
                stop = occurrence()
                if stop.following is not None and steps[guard.write] not in stop.following:
                    check(steps, partial(guard.add, Run(stop, guard.specs)))
        if all(found.values()):
            break
    for steps, guard in chain(*after.values()):
        check(steps, guard.close)
    return found


async def _found(
    sequences: Sequences, plan: Plan, catalog: Catalog, min_times: int, checked: dict[Steps, str]
) -> tuple[list[Proposal], list[Json], dict[Steps, Sequence[Guard]]]:
    """With the guards of those that write and have not been `checked`."""
    guards: dict[Steps, Sequence[Guard]] = {}
    have = [tuple(s.tool for s in each.steps if s.tool) for each in plan.pipelines.values()]
    covered = [(steps, sequences.times(steps)) for steps in have]
    proposals: list[Proposal] = []
    rejected: dict[Steps, str] = {}
    recurring = list(sequences.recurring(min_times))[:_MOST_TRIED]
    # The longest first, so that a part of one is proposed only if it also recurs without the rest.
    for steps in sorted(recurring, key=len, reverse=True):
        own = sequences.times(steps) - sum(n for other, n in covered if set(steps) <= set(other))
        if own < min_times or len(sequences.sample(steps)) < min(min_times, 3):
            continue
        try:
            if checked.get(steps):
                raise Unfit(checked[steps])
            if (candidate := _candidate(steps, own, sequences, catalog)) is not None:
                taken = [each.subject for each in proposals]
                proposals.append(await _proposal(candidate, plan, catalog, taken))
                covered.append((steps, own))
                if candidate.guards and steps not in checked:
                    guards[steps] = candidate.guards
        except Unfit as reason:
            rejected[steps] = str(reason)
    proposals.sort(key=lambda each: -each.evidence["model_calls_saved"])
    # A longer sequence mostly fails for the reason that its shortest part does.
    told = [
        {"steps": steps, "times": sequences.times(steps), "why": rejected[steps]}
        for steps in recurring
        if steps in rejected and steps[1:] not in rejected and steps[:-1] not in rejected
    ]
    return proposals[:_MOST_COMPOSITES], told[:_MOST_REJECTED], guards


def _candidate(steps: Steps, times: int, seen: Sequences, catalog: Catalog) -> _Candidate | None:
    """None for calls that only happened to follow each other. Raises Unfit."""
    # A rule for results may take the output schema from the model, but not from a pipeline.
    specs = [
        replace(catalog[name].spec, output_schema=catalog.uncurated[name].spec.output_schema)
        for name in steps
    ]
    runs = [Run(each, specs) for each in seen.sample(steps)]
    if any(map(_repeats_a_call, runs)):
        return None
    candidate = _Candidate(steps, times, runs, flow_of(runs))
    if candidate.turns < 1.5 or not _is_one_job(candidate, seen):
        return None
    for name in steps:
        if isinstance(tool := catalog.uncurated[name].base, FrameworkTool) and tool.lost_in_a_step:
            raise Unfit(f"as a step, {name} would lose {tool.lost_in_a_step}")
    guards = [Guard(runs, candidate.flow, at) for at in range(1, len(steps)) if writes(specs[at])]
    takes_first = any(
        Item(0, False) in each.path
        for each in candidate.flow[-1].values()
        if isinstance(each, Produced)
    )
    again = sum((run.occurrence.following or ())[:1] == steps[-1:] for run in runs)
    if takes_first and again > (1 - _SHARE_OF_A_HABIT) * len(runs):
        raise Unfit(f"the model went on to call {steps[-1]} for other items of the list")
    return replace(candidate, guards=guards)


def _repeats_a_call(run: Run) -> bool:
    calls = [to_json([call.name, call.arguments]) for call in run.occurrence.calls]
    return len(set(calls)) < len(calls)


def _is_one_job(candidate: _Candidate, seen: Sequences) -> bool:
    """Whether data joins all the steps, or a habit where requests can be told apart."""
    steps, groups = candidate.steps, list(range(len(candidate.steps)))
    links = [(at, each.step) for at, step in enumerate(candidate.flow) for each in step.values()]
    if all(run.occurrence.is_one_request for run in candidate.runs):
        links += [
            (at, at + 1)
            for at, pair in enumerate(pairwise(steps))
            if pair[0] != pair[1]
            and seen.times(pair) >= _SHARE_OF_A_HABIT * max(seen.times((name,)) for name in pair)
        ]
    for one, other in links:
        groups = [groups[one] if group == groups[other] else group for group in groups]
    return len(set(groups)) == 1


async def _proposal(
    candidate: _Candidate, plan: Plan, catalog: Catalog, taken: Sequence[str]
) -> Proposal:
    steps, times, runs, flow = candidate.steps, candidate.times, candidate.runs, candidate.flow
    specs, original = runs[0].specs, catalog.uncurated
    names = {*taken, *catalog.names, *catalog.aliases, *original.names, *plan.fingerprints}
    name = name_for(specs, flow, names | plan.pipelines.keys())
    pipeline = pipeline_of(runs, flow, catalog)
    risk = max((risk_of(spec).risk for spec in specs), key=lambda each: each.level)
    try:
        replay = Replay(_with_pipeline(name, pipeline, None, plan), original)
    except InputError as error:
        raise Unfit(f"it makes no valid pipeline: {error.problem}") from None
    if name not in replay.catalog:
        raise Unfit("the plan's policy would not allow a new tool")
    agreeing = await replay.agreeing(name, flow, runs)
    if agreeing < _REPLAYS_THAT_MUST_AGREE * len(runs):
        raise Unfit(
            f"a pipeline repeated the recorded calls in only {agreeing} of {len(runs)} runs"
        )
    # Steps with no hints leave the pipeline's class to be guessed from its name.
    is_understated = risk_of(replay.catalog[name].spec).risk.level < risk.level
    saved = round(times * (candidate.turns - 1) * agreeing / len(runs))
    why = (
        f"{' → '.join(steps)} recurred {times:,} times, and one call would have saved {saved:,} "
        f"model calls. Replayed, it made the recorded calls in {agreeing} of {len(runs)} runs."
    )
    if risk is not Risk.READ:
        why += f" Its class is {risk.value}."
        if not all(run.occurrence.request for run in runs):
            why += " No request was recorded: check that its parameters are known at the start."
    evidence = {
        "name": name,
        "steps": steps,
        "times": times,
        "replayed": len(runs),
        "agreed": agreeing,
        "model_calls_saved": saved,
        "risk": risk.value,
        "pipeline": pipeline.model_dump(mode="json", exclude_defaults=True),
    }
    change = partial(_with_pipeline, name, pipeline, risk if is_understated else None)
    return Proposal("composites", name, why, evidence, change)


def _with_pipeline(name: str, pipeline: PipelineSettings, risk: Risk | None, plan: Plan) -> Plan:
    plan = plan.replace(pipelines=plan.pipelines | {name: pipeline})
    if risk is None:
        return plan
    hints = Annotate(
        annotate=name,
        read_only=False,
        destructive=True if risk is Risk.DESTRUCTIVE else None,
        reason="the class of its riskiest step",
    )
    return plan.with_edits([*plan.edits, hints])
