"""What counting shows: pins, unused tools, wrong names, empty searches, long results."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from toolhone.audit.findings import counted
from toolhone.core import Catalog, rent
from toolhone.core.catalog import Route
from toolhone.core.errors import nearest
from toolhone.core.jsontext import Json
from toolhone.core.names import is_portable
from toolhone.layouts import kind_named
from toolhone.learn.proposal import Proposal
from toolhone.learn.tally import Tally
from toolhone.plan import Hide, Plan
from toolhone.plan.edits import Edit, Rename
from toolhone.plan.sections import ResultSettings
from toolhone.usage.masking import LogMasker, masked
from toolhone.usage.naming import CALL_TOOL
from toolhone.usage.outline import PAGE_TOKENS, tokens_needed
from toolhone.usage.results import Results
from toolhone.usage.transcript import Transcript, is_search, query_of

_KEYS_KEPT = 2_000
_MOST_LISTED = 20
_MOST_PINS = 3
_SHARE_TO_PIN = 0.2
_SHARE_PAST_THE_PAGE = 0.25
_SHARE_READ_ON = 0.25
_SAVING_WORTH_A_FORMAT = 0.25


class Usage:
    """What the traces show of each operation's use.

    Attributes:
        called: The calls to each of the catalog's operations, by a model or by a tool.
        recorded: How many spans held a request, arguments or a result.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.spans = self.episodes = self.recorded = 0
        self.called: Counter[str] = Counter()
        self._catalog, self._original = catalog, catalog.uncurated
        self._masked = LogMasker(catalog)
        self._results: dict[str, Results] = defaultdict(Results)
        self._read_on: Counter[str] = Counter()
        self._unknown: Tally[tuple[str, str | None]] = Tally(_KEYS_KEPT)
        self._empty: Tally[str] = Tally(_KEYS_KEPT)

    def add(self, transcript: Transcript) -> None:
        routes = self._catalog.routes
        for call in transcript.calls:
            self.spans += 1
            self.recorded += (call.prompt, call.arguments, call.result) != (None, None, None)
            # A call to an absorbed operation runs its survivor.
            names = {call.name, call.called_as or ""} if call.name in routes else ()
            self.called.update(name for name in names if name in routes)
        for exchange in transcript.exchanges:
            calls = exchange.calls
            self.episodes += bool(calls)
            for at, call in enumerate(calls):
                if call.failure == "unknown_tool":
                    later = calls[at + 1 : at + 4]
                    then = (each.name for each in later if not (each.is_error or is_search(each)))
                    self._unknown.add((call.name[:200], next(then, None)))
                elif is_search(call):
                    if not (call.search or {})["fits"]:
                        self._empty.add(self._masked(query_of(call)[:600]))
                elif not call.is_error and call.name in routes:
                    self._results[call.name].add(call)
                    needed = tokens_needed(call, exchange, exchange.turns[call.turn or 0 :])
                    self._read_on[call.name] += (needed or 0) > PAGE_TOKENS

    @property
    def unused(self) -> list[str]:
        """Nothing, if the traces are of another catalog."""
        names = (name for name in self._catalog.routes if name in self._original)
        return [name for name in names if not self.called[name]] if self.called else []

    @property
    def unknown_names(self) -> list[Json]:
        """`then` is the operation that most often worked next."""
        followed: dict[str, Counter[str | None]] = defaultdict(Counter)
        for (name, then), times in self._unknown.counts.items():
            if name not in self._catalog and not CALL_TOOL.search(name):
                followed[name][then] += times
        ranked = sorted(followed.items(), key=lambda item: -item[1].total())
        listed = []
        for name, after in ranked[:_MOST_LISTED]:
            then, times = after.most_common(1)[0]
            listed.append(
                {
                    "name": masked(name),
                    "times": after.total(),
                    "withheld": name in self._original,
                    "nearest": next(iter(nearest(name, self._catalog.names)), None),
                    "then": then,
                    "then_times": times if then else 0,
                }
            )
        return listed

    @property
    def empty_searches(self) -> list[Json]:
        """A query that was not recorded is None."""
        ranked = self._empty.counts.most_common(_MOST_LISTED)
        return [{"query": query or None, "times": times} for query, times in ranked]

    def proposals(self, plan: Plan, min_times: int) -> Iterator[Proposal]:
        yield from self._pins(min_times)
        yield from self._trims(plan, min_times)
        yield from self._renames(min_times)
        total = self.called.total()
        for name in self.unused:
            tokens = rent([self._original[name].spec])
            why = f"None of {total:,} calls was to it, and its spec has {tokens:,} tokens."
            hide = Hide(hide=name, reason=f"never used in {total:,} traced calls")
            evidence = {"calls": 0, "of": total, "tokens": tokens}
            yield Proposal("hide", name, why, evidence, partial(_with_edit, hide))

    def _pins(self, min_times: int) -> Iterator[Proposal]:
        layout, by_tool = self._catalog.layout, Counter[str]()
        if kind_named(layout.kind).shows_all:
            return
        for name, results in self._results.items():
            by_tool[self._catalog.routes[name].tool] += results.calls
        total = by_tool.total()
        free = [each for each in by_tool.most_common() if each[0] not in layout.pinned]
        for name, calls in free[: max(_MOST_PINS - len(layout.pinned), 0)]:
            if calls >= max(min_times, _SHARE_TO_PIN * total):
                tokens = rent([self._catalog[name].spec])
                why = (
                    f"It had {calls:,} of {total:,} calls. Pinned, it needs no search, and costs "
                    f"{tokens:,} tokens on every turn."
                )
                evidence = {"calls": calls, "of": total, "tokens": tokens}
                yield Proposal("pins", name, why, evidence, partial(self._with_pin, name))

    def _with_pin(self, name: str, plan: Plan) -> Plan:
        """A new composite goes with its first step, which would otherwise be called instead."""
        routes = self._catalog.routes
        first_steps = {
            pipeline: routes.get(each.steps[0].tool or "")
            for pipeline, each in plan.pipelines.items()
            if pipeline not in self._catalog
        }
        composites = [each for each, step in first_steps.items() if step and step.tool == name]
        pinned = [*plan.layout.pinned, *composites, name]
        return plan.replace(layout=plan.layout.model_copy(update={"pinned": pinned}))

    def _trims(self, plan: Plan, min_times: int) -> Iterator[Proposal]:
        """Only rules that lose nothing: a trace cannot tell which fields a model needed."""
        ruled = {tool.spec.name for rule in plan.results for tool in self._catalog.matching(rule)}
        for name, results in sorted(self._results.items(), key=lambda item: -item[1].tokens):
            mean = round(results.tokens / results.calls)
            rule: Json = {}
            why = f"A result had {mean:,} tokens on average, in {counted(results.calls, 'call')}."
            is_long = results.past_the_page > _SHARE_PAST_THE_PAGE * results.tokens
            # Each further page costs a model call.
            is_read_on = self._read_on[name] > _SHARE_READ_ON * results.long
            if is_long and results.long >= min_times and not is_read_on:
                rule["max_tokens"] = PAGE_TOKENS
                share = results.past_the_page / results.tokens
                why += f" {share:.0%} of all its tokens would wait on later pages."
            saving = 1 - results.share_as("markdown") / results.share_as("json")
            if saving >= _SAVING_WORTH_A_FORMAT and results.calls >= min_times:
                rule["format"] = "markdown"
                why += f" As Markdown, a sample is {saving:.0%} shorter."
            if rule and name not in ruled:
                evidence = {"calls": results.calls, "mean_tokens": mean, "largest": results.largest}
                change = partial(_with_rule, name, rule)
                yield Proposal("results", name, why, evidence | {"rule": rule}, change)

    def _renames(self, min_times: int) -> Iterator[Proposal]:
        """The name that models guess, for an operation that they mostly reach by guessing it."""
        renamed = set()
        for each in self.unknown_names:
            name, meant, times = each["name"], each["then"], each["then_times"]
            is_plain = meant in self._original and self._catalog.routes.get(meant) == Route(meant)
            is_free = is_portable(name) and not each["withheld"] and meant not in renamed
            if is_plain and is_free and times >= max(min_times, self.called[meant] / 2):
                renamed.add(meant)
                why = f"{times:,} of its {self.called[meant]:,} calls came after one to {name}."
                edit = Rename(rename=meant, to=name, reason="models call it by this name")
                yield Proposal("rename", meant, why, each, partial(_with_edit, edit))


def _with_edit(edit: Edit, plan: Plan) -> Plan:
    return plan.with_edits([*plan.edits, edit])


def _with_rule(name: str, rule: Json, plan: Plan) -> Plan:
    return plan.replace(results=plan.results | {name: ResultSettings(**rule)})
