"""Examples and precedents: each request or search query, and the calls that then worked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby

from toolhone.compose.scripts.stubs import Function, functions_of
from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.core.secrets import REDACTED
from toolhone.core.spec import declaration
from toolhone.curate.propose import MOST_EXAMPLES
from toolhone.evals import Case
from toolhone.execution.tracing.span import Span
from toolhone.layouts.code import RUN_SCRIPT
from toolhone.learn.proposal import Proposal
from toolhone.learn.scripts import outline
from toolhone.learn.tally import Tally
from toolhone.learn.vocabulary import Vocabulary
from toolhone.plan import Plan
from toolhone.plan.model import SolvedCall, SolvedRequest
from toolhone.text.sentences import is_reply
from toolhone.text.words import terms
from toolhone.usage.masking import PLACEHOLDER
from toolhone.usage.outcomes import is_fragment
from toolhone.usage.transcript import Exchange, is_search, query_of

Steps = tuple[str, ...]

_LONGEST_REQUEST = 300
_MOST_STEPS = 8
_MOST_CALLS = 50
_REQUESTS_KEPT = 100
_WORDS_KEPT = 1000
_SCRIPTS_KEPT = 1000
_NEW_EXAMPLES = 10
_NEW_PRECEDENTS = 3
_MOST_SEQUENCES = 30


class Requests:
    """Keeps the most frequent requests of each operation, so that a busy one crowds out none."""

    def __init__(self, catalog: Catalog, vocabulary: Vocabulary, min_times: int) -> None:
        self._catalog, self._min_times = catalog, min_times
        self._seen: dict[str, Tally[tuple[str, Steps]]] = defaultdict(
            partial(Tally, _REQUESTS_KEPT)
        )
        self._heard: dict[str, Tally[tuple[str, Steps]]] = defaultdict(partial(Tally, _WORDS_KEPT))
        self._vocabulary = vocabulary
        self._scripts: Tally[tuple[Steps, str]] = Tally(_SCRIPTS_KEPT)

    @cached_property
    def _functions(self) -> dict[str, Function]:
        return functions_of(self._catalog)

    def add(self, exchanges: Iterable[Exchange]) -> None:
        """Those of one conversation, in which a word counts once however often it is said."""
        heard = set[tuple[str, Steps]]()
        for exchange in exchanges:
            for text, steps in self._answered(exchange):
                self._seen[steps[-1]].add((text, steps))
                words = {(word, steps) for word in _words(text)} - heard
                for word in sorted(words):
                    self._heard[steps[-1]].add(word)
                # A gateway cannot tell one conversation from the next.
                heard |= words if exchange.is_one_request else set()

    def _answered(self, exchange: Exchange) -> Iterator[tuple[str, Steps]]:
        calls = [call for call in exchange.calls if not is_search(call)]
        worked = [call for call in calls if not call.is_error]
        # A run whose last call failed did not solve its request.
        solved = worked and not (exchange.is_cut or calls[-1].is_error)
        # What a secret parameter was given is often in the request, where nothing marks it.
        is_safe = not any(REDACTED in str(call.arguments) for call in calls)
        if exchange.request and solved and is_safe and not is_fragment(exchange):
            yield from self._lesson(exchange.request, worked, calls, exchange.answers)
        for query, call in self._answered_searches(exchange.calls):
            yield from self._lesson(query, [call], calls)

    def _answered_searches(self, calls: Sequence[Span]) -> Iterator[tuple[str, Span]]:
        """A call answers the latest search that found it, and those just before that missed it."""
        waiting: list[Span] = []
        in_a_row: list[Span] = []
        for call in (call for call in calls if not call.is_error):
            if is_search(call):
                waiting.append(call)
                in_a_row.append(call)
                continue
            route = self._catalog.routes.get(call.name)
            tool = route.tool if route else call.name
            found = [each for each in waiting if tool in (each.search or {})["found"]][-1:]
            if found and found[0] in in_a_row:
                # Searches of one reply are for different tools.
                found += [each for each in in_a_row if (each.turn or 0) < (found[0].turn or 0)]
            elif not found and tool not in self._catalog.layout.pinned:
                found = [each for each in in_a_row[-1:] if (each.search or {})["fits"]]
            for search in found:
                waiting.remove(search)
                yield query_of(search), call
            in_a_row = []

    def _lesson(
        self, said: str, worked: Sequence[Span], calls: Sequence[Span], after: str = ""
    ) -> Iterator[tuple[str, Steps]]:
        steps = tuple(name for name, _ in groupby(call.name for call in worked))
        given = [(call.name, call.arguments or {}) for call in calls[:_MOST_CALLS]]
        # Only a script that did the whole job: the last of several may be a part of it.
        if steps == (RUN_SCRIPT,) and len(calls) == 1:
            if (script := outline(given[0][1].get("code"), self._functions)) is None:
                return
            steps, given = script.operations, [(RUN_SCRIPT, {"value": script.values})]
            self._scripts.add((steps, script.code))
        known = all(name in self._catalog.routes for name in steps)
        if known and said and len(said) <= _LONGEST_REQUEST and len(steps) <= _MOST_STEPS:
            yield self._vocabulary.masked(said, given, after), steps

    def _recurring(self) -> Iterator[tuple[str, Steps]]:
        """A request, if each of its words recurred for the same steps or is one of theirs.

        A request that was made once may be an accident.
        """
        for last, tally in self._seen.items():
            runs, words = Counter[Steps](), self._heard[last].counts
            for (_, steps), times in tally.counts.items():
                runs[steps] += times
            for (text, steps), _ in tally.counts.most_common():
                rare = {word for word in _words(text) if words[word, steps] < self._min_times}
                specs = (self._catalog.uncurated.get(name) for name in steps if rare)
                rare.difference_update(*(terms(declaration(t.spec)) for t in specs if t))
                recurs = runs[steps] >= self._min_times and _words(text) and not rare
                if recurs and self._vocabulary.public(text) == text:
                    yield text, steps

    def _solved(self, plan: Plan) -> dict[Steps, list[Json]]:
        """The new requests, most frequent first, under the steps that most of their runs took."""
        known = {*plan.learnt_from, *(Case(each.request).key for each in self._catalog.solved)}
        votes: dict[str, Counter[Steps]] = defaultdict(Counter)
        for tally in self._seen.values():
            for (text, steps), times in tally.counts.items():
                votes[Case(text).key][steps] += times
        solved: dict[Steps, list[Json]] = defaultdict(list)
        for text, steps in self._recurring():
            key = Case(text).key
            is_new = key not in known and text not in self._catalog
            if is_new and 2 * votes[key][steps] > votes[key].total() and not is_reply(text):
                known.add(key)
                solved[steps].append({"request": text, "times": votes[key][steps]})
        return dict(sorted(solved.items(), key=lambda item: -item[1][0]["times"]))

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
                evidence: Json = {"steps": steps, "requests": taken}
                counts = self._scripts.counts.most_common()
                usual = (code for (own, code), n in counts if own == steps and n >= self._min_times)
                script = next(usual, "")
                evidence |= {"script": script} if script else {}
                change = partial(_with_precedents, steps, taken, script)
                yield Proposal("precedents", "+".join(steps), _why(taken), evidence, change)


def _words(text: str) -> set[str]:
    return set(terms(PLACEHOLDER.sub(" ", text)))


def _why(requests: Sequence[Json]) -> str:
    times = sum(each["times"] for each in requests)
    first = f'"{requests[0]["request"]}"'
    if len(requests) > 1:
        return f"It worked {times:,} times for {first} and {len(requests) - 1} more."
    return f"It worked {'once' if times == 1 else f'{times:,} times'} for {first}."


def _with_examples(name: str, requests: Sequence[Json], plan: Plan) -> Plan:
    texts = [*plan.examples.get(name, ()), *(each["request"] for each in requests)]
    return plan.replace(examples=plan.examples | {name: texts})


def _with_precedents(steps: Steps, requests: Sequence[Json], script: str, plan: Plan) -> Plan:
    calls = [SolvedCall(name=name) for name in (steps if script else _composed(steps, plan))]
    more: Json = {"script": script} if script else {}
    new = [SolvedRequest(request=each["request"], calls=calls, **more) for each in requests]
    return plan.replace(precedents=[*plan.precedents, *new])


def _composed(steps: Steps, plan: Plan) -> Steps:
    """With a pipeline in place of its steps, which would teach the long way."""
    for name, pipeline in plan.pipelines.items():
        own = tuple(tool for tool, _ in groupby(step.tool for step in pipeline.steps if step.tool))
        starts = (at for at in range(len(steps)) if steps[at : at + len(own)] == own)
        if len(own) > 1 and (at := next(starts, None)) is not None:
            steps = (*steps[:at], name, *steps[at + len(own) :])
    return steps
