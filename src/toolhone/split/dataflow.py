"""What users ask for, and whether one operation's input comes from another's output."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.core.names import split_words
from toolhone.core.risk import Risk
from toolhone.evals import Case
from toolhone.execution.tracing.span import Span, bursts, sibling_groups
from toolhone.families.profile import Profile, is_paging, is_vague, profiles_of, stem_of
from toolhone.schema.walk import walk
from toolhone.search.finder import finder_of, unmerged
from toolhone.text.sentences import parts_of
from toolhone.text.vocabulary import CARRIER_WORDS, CONTENT_WORDS, KEY_WORDS

Basis = Literal["trace", "schemas", "wording"]
_SUPPLIERS = ("list", "search", "create", "get", "calculate")
_Key = frozenset[str]


@dataclass(frozen=True)
class Request:
    """One request.

    Attributes:
        basis: Where its operations come from. `search` is a guess.
        stated: By operation, the parameters whose values are in the text.
        passed: In a trace, each (producer, consumer) between which data went.
        result_tokens: In a trace, what each operation returned.
    """

    text: str
    operations: tuple[str, ...]
    basis: Literal["case", "trace", "search"]
    stated: Mapping[str, set[str]] = field(default_factory=dict)
    passed: frozenset[tuple[str, str]] | None = None
    result_tokens: Mapping[str, int] = field(default_factory=dict)


def from_cases(cases: Iterable[Case], catalog: Catalog) -> Iterator[Request]:
    for case in cases:
        text = case.query.casefold()
        stated = {
            call.operation: {
                name
                for name, values in call.accepted.items()
                if any(str(value).casefold() in text for value in values)
            }
            for call in case.arguments
        }
        names = tuple(
            name for name in case.expected or case.any_of[:1] if name in catalog.operations
        )
        yield Request(case.query, names, "case", stated)


def from_texts(texts: Sequence[str], catalog: Catalog) -> Iterator[Request]:
    """Each part of a request is taken to need the operation that search ranks first."""
    if not texts:
        return
    finder = finder_of(unmerged(catalog))
    for text in texts:
        hits = (hit.name for part in parts_of(text) for hit in finder.search(part, 1))
        yield Request(text, tuple(dict.fromkeys(hits)), "search")


def from_traces(spans: Sequence[Span], catalog: Catalog) -> Iterator[Request]:
    """One for each top-level agent run, nested agents included, and each burst of bare calls."""
    by_id = {span.span_id: span for span in spans}
    runs: dict[str, list[Span]] = {}
    for caller, calls in sibling_groups(spans).items():
        if calls[0].parent_id is None:
            runs |= {burst[0].span_id: burst for burst in bursts(calls)}
        elif caller in by_id and by_id[caller].kind == "agent":
            runs.setdefault(by_id[caller].trace_id, []).extend(calls)
    prompts = {span.trace_id: span.prompt for span in spans if span.parent_id is None}
    for key, calls in runs.items():
        known = (call for call in sorted(calls, key=lambda call: call.start) if not call.is_error)
        names = {call.span_id: call.name for call in known if call.name in catalog.operations}
        tokens = dict.fromkeys(names.values(), 0)
        for span_id, name in names.items():
            tokens[name] += by_id[span_id].result_tokens
        passed = frozenset(
            (names[origin], name)
            for span_id, name in names.items()
            for origin in by_id[span_id].inputs_from
            if names.get(origin, name) != name
        )
        if names:
            yield Request(prompts.get(key) or "", tuple(tokens), "trace", {}, passed, tokens)


class Link(NamedTuple):
    producer: str
    consumer: str
    basis: Basis
    detail: str


class Dataflow:
    """The links among a catalog's operations. What a trace shows overrules the schemas."""

    def __init__(self, catalog: Catalog, requests: Sequence[Request]) -> None:
        tools = catalog.operations
        self._profiles = {profile.name: profile for profile in profiles_of(tools.values())}
        outputs = {name: tool.result_schema() for name, tool in tools.items()}
        self._fields = {name: _fields(outputs[name], self._profiles[name]) for name in tools}
        self.described = {name for name, schema in outputs.items() if _is_described(schema)}
        """The operations whose result has a known shape."""
        self._passed = Counter(pair for request in requests for pair in request.passed or ())
        self._together = Counter(
            (one, other)
            for request in requests
            if request.passed is not None
            for one in request.operations
            for other in request.operations
        )
        self.links = {(link.producer, link.consumer): link for link in self._declared()}
        for pair in self._together.keys() - self._passed.keys():
            self.links.pop(pair, None)
        for pair, times in self._passed.items():
            detail = f"in {times} of {self._together[pair]} traced runs that had both"
            self.links[pair] = Link(*pair, "trace", detail)

    def doubt(self, producer: str, consumer: str, stated: Collection[str] = ()) -> str | None:
        """Why two unlinked operations may yet be linked. `stated` parameters are in the request."""
        if (producer, consumer) in self._together:
            return None
        giver, taker = self._profiles[producer], self._profiles[consumer]
        for name in _needs(taker):
            words = set(split_words(name))
            if name in stated or name in giver.spec.required:
                continue
            if taker.risk is not Risk.READ and giver.risk is Risk.READ and words & CARRIER_WORDS:
                return f"the {name} of {consumer} may be what {producer} returns"
            near = giver.source == taker.source and producer not in self.described
            if near and words & KEY_WORDS and name not in taker.context:
                return f"{producer} has no output schema, and may give the {name} of {consumer}"
        return None

    def _declared(self) -> Iterator[Link]:
        """Weaker evidence first, so that the stronger replaces it."""
        by_noun, by_field = defaultdict(list), defaultdict(list)
        for name, profile in self._profiles.items():
            if profile.action in _SUPPLIERS and profile.nouns:
                by_noun[profile.source, [*profile.nouns][-1]].append(profile)
            for key in self._fields[name]:
                by_field[key].append(profile)
        for taker in self._profiles.values():
            for parameter in _needs(taker):
                key = _key(parameter)
                named = (giver for stem in sorted(key) for giver in by_noun[taker.source, stem])
                for giver in _others(named, taker, key):
                    if giver.name not in self.described:
                        yield Link(giver.name, taker.name, "wording", f"it takes {parameter}")
                yield from self._pointed_to(taker, parameter)
                for giver in _others(by_field[key], taker, key):
                    field = self._fields[giver.name][key]
                    yield Link(giver.name, taker.name, "schemas", f"{field} fills {parameter}")

    def _pointed_to(self, taker: Profile, parameter: str) -> Iterator[Link]:
        schema = taker.spec.parameters.get(parameter)
        note = str(schema.get("description", "")) if isinstance(schema, dict) else ""
        for word in dict.fromkeys(word.strip("`'\".,;:()") for word in note.split()):
            if word in self._profiles and word != taker.name and len(split_words(word)) > 1:
                yield Link(word, taker.name, "wording", f"the note on {parameter} names it")


_SAY_NOTHING = {stem_of(word) for word in KEY_WORDS | CONTENT_WORDS}


def _needs(profile: Profile) -> list[str]:
    return [str(name) for name in profile.spec.required if not is_paging(str(name))]


def _key(name: str) -> _Key:
    """What a field or parameter is about: the same for `room`, `room_id` and `roomName`."""
    return frozenset(stem_of(w) for w in split_words(name) if not is_vague(w)) - _SAY_NOTHING


def _others(givers: Iterator[Profile] | list[Profile], taker: Profile, key: _Key) -> list[Profile]:
    """A tool that must be told a thing only repeats it."""
    return [
        giver
        for giver in givers
        if giver is not taker and all(_key(name) != key for name in _needs(giver))
    ]


def _fields(schema: Json | None, profile: Profile) -> dict[_Key, str]:
    """A result's fields by their keys. A bare `id` or `name` is that of what holds it."""
    found: dict[_Key, str] = {}
    for node in walk(schema or {}):
        properties = node.get("properties")
        owner = _key(str(node.get("title") or " ".join([*profile.nouns.values()][-1:])))
        for name in properties if isinstance(properties, dict) else ():
            is_id = not _key(name) and not KEY_WORDS.isdisjoint(split_words(name))
            if key := owner if is_id else _key(name):
                found.setdefault(key, name)
    return found


def _is_described(schema: Json | None) -> bool:
    """Whether it has fields of its own. A bare text or `{"result": text}` could hold anything."""
    named = (node.get("properties") for node in walk(schema or {}))
    return any(_key(name) for fields in named if isinstance(fields, dict) for name in fields)
