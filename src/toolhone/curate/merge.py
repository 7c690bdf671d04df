"""Chooses the families to merge, and writes the edit that makes each one tool."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from toolhone.core import Catalog, Tool, ToolSpec, rent
from toolhone.core.jsontext import Json
from toolhone.core.names import split_words
from toolhone.core.secrets import redact
from toolhone.curate.absorb import DEPRECATED
from toolhone.curate.describe import Spelling, description_for
from toolhone.curate.draft import Draft
from toolhone.curate.naming import names_for, selector_for, values_for
from toolhone.curate.settings import Settings
from toolhone.families.family import Family, shared_keys
from toolhone.families.grouping import CLOSE, RELATED, Kinship
from toolhone.families.profile import Profile, stem_of
from toolhone.plan import Merge
from toolhone.plan.mentions import pointing_to
from toolhone.plan.merging.parameters import structure_of
from toolhone.plan.merging.tool import MergedTool
from toolhone.text.vocabulary import KEY_WORDS
from toolhone.text.words import terms

_QUERY_WORDS = {"q", "query", "search", "term", "keyword", "consulta", "busqueda", "termino"}


class _Use(NamedTuple):
    """One member's parameter."""

    member: Profile
    value: str
    name: str

    @property
    def schema(self) -> Any:
        return self.member.spec.parameters[self.name]


def renamed_parameters(draft: Draft, values: Sequence[str]) -> dict[str, dict[str, str]]:
    """By operation, the merged tool's name for each parameter whose name changes."""
    queries = _queries(draft)
    by_spelling = defaultdict(list)
    for member, value in zip(draft.members, values, strict=True):
        for name in member.spec.parameters:
            is_query = queries.get(member.name) == name
            by_spelling["" if is_query else "".join(split_words(name)) or name].append(
                _Use(member, value, name)
            )
    taken = {use.name for key, uses in by_spelling.items() if key for use in uses}
    renamed: dict[str, dict[str, str]] = defaultdict(dict)
    for key, uses in by_spelling.items():
        for rank, group in enumerate(_by_meaning(uses) if key else [uses]):
            name = Counter(use.name for use in group).most_common(1)[0][0]
            if rank or not key:
                name = f"{group[0].value}_{name}" if key else draft.naming.query
                while name in taken:
                    name += "_"
                taken.add(name)
            for use in group:
                if use.name != name:
                    renamed[use.member.name][use.name] = name
    return dict(renamed)


def _queries(draft: Draft) -> dict[str, str]:
    """For variants of a search or look-up, each one's single text to look for."""
    if not (draft.on_axes or draft.action == "search"):
        return {}
    shared = shared_keys(draft.members)
    found = {}
    for member in draft.members:
        own = [name for name in member.spec.required if name not in shared]
        if len(own) == 1 and structure_of(member.spec.parameters.get(own[0])) == _TEXT:
            words = split_words(own[0])
            is_axis = draft.on_axes and any(stem_of(word) in member.nouns for word in words)
            if (is_axis or _QUERY_WORDS & set(words)) and "enum" not in member.spec.parameters[
                own[0]
            ]:
                found[member.name] = own[0]
    return found if len(set(found.values())) > 1 else {}


_TEXT: Json = {"type": ["string"]}


def _by_meaning(uses: Sequence[_Use]) -> list[list[_Use]]:
    """Namesakes in groups that can share a parameter, largest first."""
    groups: list[list[_Use]] = []
    for use in uses:
        home = next((group for group in groups if all(_alike(use, u) for u in group)), None)
        if home is None:
            groups.append([use])
        else:
            home.append(use)
    return sorted(groups, key=len, reverse=True)


def _alike(one: _Use, other: _Use) -> bool:
    """Of one type, and not described in wholly different words."""
    if one.member is other.member or structure_of(one.schema) != structure_of(other.schema):
        return False
    said = [set(terms(_note(use.member, use.name))) for use in (one, other)]
    return not all(said) or bool(said[0] & said[1])


def _note(member: Profile, parameter: str) -> str:
    schema = member.spec.parameters.get(parameter)
    return str(schema.get("description", "")) if isinstance(schema, dict) else ""


class MergeWriter:
    """Writes merges of `tools`, which are the `original` ones as the safe rungs left them."""

    def __init__(
        self,
        original: Catalog,
        tools: Mapping[str, Tool],
        kinship: Kinship,
        settings: Settings,
        examples: Mapping[str, Sequence[str]],
    ) -> None:
        self.tools, self.kinship = tools, kinship
        self._profiles = {profile.name: profile for profile in kinship.profiles}
        self._original, self._settings, self._examples = original, settings, examples
        self._namespaced = len({tool.source for tool in original}) > 1
        self._selector = selector_for(kinship.profiles)

    def write(self, family: Family, taken: Container[str] = (), name: str = "") -> "Candidate":
        """The merge, under `name` or else the best name that is not `taken`."""
        draft = Draft([self._profiles[m] for m in family.members], family.kind == "getters")
        values = values_for(draft)
        renamed = renamed_parameters(draft, values)
        source = draft.members[0].source if self._namespaced else ""
        names = names_for(draft, values, source, self._settings.namespace == "suffix")
        # Under a member's own name a call without the selector goes to that member, which suits
        # only a family of its variants.
        namesakes = family.members if draft.action and draft.subject.named else ()
        edit = Merge(
            merge=name or next(n for n in names if n not in taken or n in namesakes),
            description=description_for(draft, values, self._examples, self._spelling),
            selector=self._selector,
            members=dict(zip(values, family.members, strict=True)),
            renamed=renamed,
            parameters=self._borrowed_notes(draft, renamed),
            neighbour=next(self.neighbours(family.members), None),
            several=draft.several,
            reason=family.reason,
        )
        return Candidate(edit, self.tools)

    def regrouped(self, names: Collection[str], earlier: Merge) -> Merge | None:
        """The merge of these operations in place of `earlier`, if the rules allow one."""
        same = set(names) == set(earlier.operations)
        family = None if same else self.kinship.family(names)
        trial = None if family is None else self.attempt(family)
        return trial.edit if isinstance(trial, Candidate) else None

    def scope(self, name: str) -> object:
        """Operations may share a tool only if this is equal."""
        return self._profiles[name].scope

    def neighbours(self, names: Collection[str]) -> Iterator[str]:
        """The operations that a model may be sent to in their place, the likeliest first."""
        found = self.kinship.neighbours(names)
        return (name for name in found if not DEPRECATED.search(self.tools[name].spec.description))

    def _borrowed_notes(
        self, draft: Draft, renamed: Mapping[str, Container[str]]
    ) -> dict[str, str]:
        """For an id that no member explains, what the rest of the source agrees that it is."""
        borrowed = {}
        for name in shared_keys(draft.members):
            own = (
                _note(member, name) or name in renamed.get(member.name, ())
                for member in draft.members
            )
            notes = self._notes.get((draft.members[0].source, name), set())
            if len(notes) == 1 and not any(own) and not KEY_WORDS.isdisjoint(split_words(name)):
                [borrowed[name]] = notes
        return borrowed

    @cached_property
    def _spelling(self) -> Spelling:
        descriptions = (tool.spec.description for tool in self._original)
        return Spelling(chain(descriptions, *self._examples.values()))

    @cached_property
    def _notes(self) -> dict[tuple[str, str], set[str]]:
        notes = defaultdict(set)
        for profile in self._profiles.values():
            for name in profile.spec.parameters:
                if (note := _note(profile, name)) and redact(note) == note:
                    notes[profile.source, name].add(note)
        return notes

    def attempt(self, family: Family) -> "Candidate | str":
        """The merge, or the name of the limit that it would break."""
        limits = self._settings.limits
        if len(family.members) > limits.operations:
            return "operations"
        specs = [self.tools[name].spec for name in family.members]
        if max(len(spec.parameters) for spec in specs) >= limits.parameters:
            return "parameters"
        if any(_is_not_flat(spec) for spec in specs):
            return "shape"
        candidate = self.write(family)
        if len(candidate.spec.parameters) > limits.parameters:
            return "parameters"
        fits = candidate.description_bytes <= limits.description_bytes
        return candidate if fits else "description"


class Candidate:
    """A merge, and the tool that it makes."""

    def __init__(self, edit: Merge, tools: Mapping[str, Tool]) -> None:
        self._edit = edit
        self._members = {value: tools[name] for value, name in edit.members.items()}
        self.spec = MergedTool(edit, self._members).spec
        if edit.neighbour:
            theirs = tools[edit.neighbour].spec.description
            text = pointing_to(self.spec.description, edit.neighbour, theirs)
            self.spec = replace(self.spec, description=text)

    @cached_property
    def tokens(self) -> int:
        """What the merge adds to the rent."""
        return rent([self.spec]) - rent(tool.spec for tool in self._members.values())

    @property
    def description_bytes(self) -> int:
        explained = self.spec.parameters[self._edit.selector].get("description", "")
        return len(f"{self.spec.description}{explained}".encode(errors="replace"))

    @property
    def edit(self) -> Merge:
        return self._edit.stamped(self.tokens)


_FLAT = {"type", "properties", "required", "title", "$schema", "$defs", "definitions", "$id"}


def _is_not_flat(spec: ToolSpec) -> bool:
    """Whether its schema says something of the arguments as a whole, which a merge would hide."""
    rest = {key: value for key, value in spec.input_schema.items() if key not in _FLAT}
    if isinstance(rest.get("additionalProperties"), bool):
        del rest["additionalProperties"]
    if rest.get("description") == spec.description:
        del rest["description"]
    return bool(rest) or not set(spec.required) <= spec.parameters.keys()


@dataclass
class Choice:
    """Families to merge now, families to suggest, and what stood in the way of more."""

    merged: list[Family]
    suggested: list[Family]
    obstacles: Counter[str]


def choose_families(
    writer: MergeWriter,
    surplus: int,
    apart: Sequence[Collection[str]] = (),
    again: Sequence[Collection[str]] = (),
) -> Choice:
    """Merge until there are `surplus` fewer tools, or until nothing related is left.

    Merges that save tokens come first. No two names in one collection of `apart` share a tool.
    Each of `again` is merged first, if it still can be.
    """
    ledger, kinship = _Ledger(writer, apart), writer.kinship
    restored = [f for names in again if (f := kinship.family(names)) and ledger.within_limits(f)]
    grouping = kinship.grouping(name for family in restored for name in family.members)
    for family in grouping.grow(CLOSE, ledger.saves):
        ledger.record(family)
    close = set(grouping.families)
    for allowed in (ledger.saves, ledger.within_limits):
        looser = grouping.grow(RELATED, allowed)
        while ledger.removed < surplus and (joined := next(looser, None)):
            ledger.record(joined)
    choice = Choice(restored, [], ledger.obstacles)

    def rank(family: Family) -> tuple[bool, bool, int]:
        return ledger.tokens(family) > 0, family not in close, ledger.tokens(family)

    for family in sorted(grouping.families, key=rank):
        (choice.merged if surplus > 0 else choice.suggested).append(family)
        surplus -= len(family.members) - 1
    return choice


class _Ledger:
    """What each family would cost, and how many tools those so far would remove."""

    def __init__(self, writer: MergeWriter, apart: Sequence[Collection[str]]) -> None:
        self._writer, self._apart = writer, apart
        self._tokens: dict[Family, int | None] = {}
        self._homes: dict[str, Family] = {}
        self.obstacles: Counter[str] = Counter()
        self.removed = 0

    def within_limits(self, family: Family) -> bool:
        if family not in self._tokens:
            together = set(family.members)
            apart = any(len(together.intersection(names)) > 1 for names in self._apart)
            trial = "keep_apart" if apart else self._writer.attempt(family)
            if isinstance(trial, str):
                self.obstacles[trial] += 1
            self._tokens[family] = None if isinstance(trial, str) else trial.tokens
        return self._tokens[family] is not None

    def tokens(self, family: Family) -> int:
        return self._tokens[family] or 0

    def saves(self, family: Family) -> bool:
        """Whether joining saves more than the parts did. A first pair may yet start to save."""
        parts = {self._homes[name] for name in family.members if name in self._homes}
        fits = self.within_limits(family)
        return fits and (not parts or self.tokens(family) <= sum(map(self.tokens, parts)))

    def record(self, family: Family) -> None:
        self._homes.update(dict.fromkeys(family.members, family))
        self.removed += 1  # each join makes one group of two
