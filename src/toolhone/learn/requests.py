"""Examples and precedents: each request or search query, and the calls that then worked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.core.secrets import REDACTED, redact
from toolhone.curate.propose import MOST_EXAMPLES
from toolhone.evals import Case
from toolhone.execution.tracing.span import Span
from toolhone.learn.episodes import Episode, is_search
from toolhone.learn.proposal import Proposal
from toolhone.learn.tally import Tally
from toolhone.plan import Plan
from toolhone.plan.model import SolvedCall, SolvedRequest
from toolhone.sources.secrets import in_argument
from toolhone.text.sentences import is_reply

Steps = tuple[str, ...]

_LONGEST_REQUEST = 300
_MOST_STEPS = 8
_REQUESTS_KEPT = 100
_NEW_EXAMPLES = 10
_NEW_PRECEDENTS = 3
_MOST_SEQUENCES = 30
_SAID_SECRET = re.compile(
    r"\b(?:pass(?:word|code|phrase)|contraseña|clave|pin|token|secret[oa]?|api key|bearer)\b"
    r"(?:(?: \w+){0,3}? (?:is|es|to|por|a) |\s*[:=]\s*| (?=\S*[\d'\"]))(\"[^\"]*\"|'[^']*'|\S+)",
    re.I,
)


def shareable(text: str) -> str:
    """A user's words on one line, without known secrets or what reads like one."""
    text = " ".join(redact(text).split())[: 2 * _LONGEST_REQUEST]
    for start, end, _ in reversed(in_argument(text)):
        text = f"{text[:start]}{REDACTED}{text[end:]}"
    return _SAID_SECRET.sub(lambda said: text[said.start() : said.start(1)] + REDACTED, text)


def query_of(search: Span) -> str:
    query = (search.arguments or {}).get("query")
    return query if isinstance(query, str) else ""


class Requests:
    """Keeps the most frequent requests of each operation, so that a busy one crowds out none."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._seen: dict[str, Tally[tuple[str, Steps]]] = defaultdict(
            partial(Tally, _REQUESTS_KEPT)
        )

    def add(self, episode: Episode) -> None:
        calls = [call for call in episode.calls if not is_search(call)]
        worked = [call.name for call in calls if not call.is_error]
        # A run whose last call failed did not solve its request.
        solved = worked and not (episode.failed or episode.is_cut or calls[-1].is_error)
        # What a secret parameter was given is often in the request, where nothing marks it.
        if episode.request and solved and not any(REDACTED in str(c.arguments) for c in calls):
            self._count(episode.request, tuple(name for name, _ in groupby(worked)))
        for query, name in self._answered_searches(episode.calls):
            self._count(query, (name,))

    def _answered_searches(self, calls: Sequence[Span]) -> Iterator[tuple[str, str]]:
        """A call answers the latest search that found it, or else one just before it."""
        waiting: list[Span] = []
        previous = None
        for call in calls:
            if call.is_error:
                continue
            if is_search(call):
                waiting.append(call)
            elif waiting:
                route = self._catalog.routes.get(call.name)
                tool = route.tool if route else call.name
                found = [each for each in waiting if tool in (each.search or {}).get("found", ())]
                last = waiting[-1]
                if not found and last is previous and (last.search or {}).get("fits", True):
                    found = [] if tool in self._catalog.layout.pinned else [last]
                if found:
                    waiting.remove(found[-1])
                    yield query_of(found[-1]), call.name
            previous = call

    def _count(self, text: str, steps: Steps) -> None:
        known = all(name in self._catalog.routes for name in steps)
        if known and text and len(text) <= _LONGEST_REQUEST and len(steps) <= _MOST_STEPS:
            self._seen[steps[-1]].add((text, steps))

    def _solved(self, plan: Plan) -> dict[Steps, list[Json]]:
        """The new requests, most frequent first, under the steps that most of their runs took."""
        known = {*plan.learnt_from, *(Case(each.request).key for each in self._catalog.solved)}
        votes: dict[str, Counter[Steps]] = defaultdict(Counter)
        texts: dict[str, str] = {}
        for tally in self._seen.values():
            for (said, steps), times in tally.counts.most_common():
                text = shareable(said)
                is_new = (key := Case(text).key) not in known and text not in self._catalog
                says_something = any(map(str.isalpha, text.replace(REDACTED, "")))
                if is_new and says_something and not is_reply(text):
                    texts.setdefault(key, text)
                    votes[key][steps] += times
        solved: dict[Steps, list[Json]] = defaultdict(list)
        for key, tally_of_steps in sorted(votes.items(), key=lambda item: -item[1].total()):
            steps, times = tally_of_steps.most_common(1)[0]
            if 2 * times > tally_of_steps.total():
                solved[steps].append({"request": texts[key], "times": times})
        return solved

    def proposals(self, plan: Plan) -> Iterator[Proposal]:
        solved = self._solved(plan)
        for steps, requests in solved.items():
            room = min(_NEW_EXAMPLES, MOST_EXAMPLES - len(plan.examples.get(steps[0], ())))
            if len(steps) == 1 and room > 0:
                taken = requests[:room]
                change = partial(_with_examples, steps[0], taken)
                yield Proposal("examples", steps[0], _why(taken), {"requests": taken}, change)
        shown = Counter(tuple(call.name for call in each.calls) for each in plan.precedents)
        for steps in [each for each in solved if len(each) > 1][:_MOST_SEQUENCES]:
            room = _NEW_PRECEDENTS - shown[_composed(steps, plan)]
            if taken := solved[steps][: max(room, 0)]:
                evidence = {"steps": steps, "requests": taken}
                change = partial(_with_precedents, steps, taken)
                yield Proposal("precedents", "+".join(steps), _why(taken), evidence, change)


def _why(requests: Sequence[Json]) -> str:
    times = sum(each["times"] for each in requests)
    first = f'"{requests[0]["request"]}"'
    if len(requests) > 1:
        return f"It worked {times:,} times for {first} and {len(requests) - 1} more."
    return f"It worked {'once' if times == 1 else f'{times:,} times'} for {first}."


def _with_examples(name: str, requests: Sequence[Json], plan: Plan) -> Plan:
    texts = [*plan.examples.get(name, ()), *(each["request"] for each in requests)]
    return plan.replace(examples=plan.examples | {name: texts})


def _with_precedents(steps: Steps, requests: Sequence[Json], plan: Plan) -> Plan:
    calls = [SolvedCall(name=name) for name in _composed(steps, plan)]
    new = [SolvedRequest(request=each["request"], calls=calls) for each in requests]
    return plan.replace(precedents=[*plan.precedents, *new])


def _composed(steps: Steps, plan: Plan) -> Steps:
    """With a pipeline in place of its steps, which would teach the long way."""
    for name, pipeline in plan.pipelines.items():
        own = tuple(tool for tool, _ in groupby(step.tool for step in pipeline.steps if step.tool))
        starts = (at for at in range(len(steps)) if steps[at : at + len(own)] == own)
        if len(own) > 1 and (at := next(starts, None)) is not None:
            steps = (*steps[:at], name, *steps[at + len(own) :])
    return steps
