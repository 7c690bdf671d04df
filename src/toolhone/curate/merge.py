"""The merges that rules can make: those with a plain name, which cost no more tokens."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from toolhone.core import Tool, ToolSpec, rent
from toolhone.core.names import is_portable, split_words
from toolhone.curate.naming import Wording
from toolhone.curate.settings import Limits, Settings
from toolhone.families.family import family_of
from toolhone.families.plain import plain_families
from toolhone.families.profile import Profile
from toolhone.plan.edits import Merge
from toolhone.plan.merging.tool import MergedTool
from toolhone.text.language import language_of
from toolhone.text.sentences import sentences_of
from toolhone.text.vocabulary import SEARCH_TEXT_WORDS

_FLAT = {"type", "properties", "required", "title", "$schema", "$defs", "definitions", "$id"}


def measured(edit: Merge, tools: Mapping[str, Tool], limits: Limits) -> Merge | str:
    """The merge with its effect on tokens, or the name of the limit that it would break."""
    members = {value: tools[name] for value, name in edit.members.items()}
    if len(members) > limits.operations:
        return "operations"
    if not all(is_flat(tool.spec) for tool in members.values()):
        return "shape"
    spec = MergedTool(edit, members).spec
    if len(spec.parameters) > limits.parameters:
        return "parameters"
    explained = spec.description + spec.parameters[edit.selector].get("description", "")
    if len(explained.encode(errors="replace")) > limits.description_bytes:
        return "description"
    return edit.stamped(rent([spec]) - rent(tool.spec for tool in members.values()))


def is_flat(spec: ToolSpec) -> bool:
    """Whether its schema says nothing of the arguments as a whole, which a merge would hide."""
    rest = {key: value for key, value in spec.input_schema.items() if key not in _FLAT}
    if isinstance(rest.get("additionalProperties"), bool):
        del rest["additionalProperties"]
    if rest.get("description") == spec.description:
        del rest["description"]
    return not rest and set(spec.required) <= spec.parameters.keys()


def selector_for(specs: Collection[ToolSpec]) -> str:
    """One name for the whole catalog: the first that the fewest operations have a parameter of."""
    choices = language_of(spec.name for spec in specs).selectors
    return min(choices, key=lambda name: sum(name in spec.parameters for spec in specs))


@dataclass
class PlainMerges:
    """Finds them among `tools`.

    Attributes:
        taken: The names in use. Each merge's is added.
        apart: No two names of one collection share a tool.
        earlier: A family that one of these held keeps its name, since allowlists hold that.
        obstacles: How often each limit stood in the way.
    """

    tools: Mapping[str, Tool]
    settings: Settings
    taken: set[str]
    namespaced: bool
    apart: Sequence[Collection[str]] = ()
    earlier: Sequence[Merge] = ()
    obstacles: Counter[str] = field(default_factory=Counter)

    def among(self, profiles: Sequence[Profile]) -> list[Merge]:
        """Those that save most come first."""
        selector = selector_for([profile.spec for profile in profiles])
        families = sorted(plain_families(profiles), key=len, reverse=True)
        found = [edit for members in families for edit in self._merge(members, selector)]
        return sorted(found, key=lambda edit: edit.tokens or 0)

    def _merge(self, family: list[Profile], selector: str) -> Iterator[Merge]:
        members = self._allowed(family)
        if len(members) < 2 or (kin := family_of(members)) is None:
            return
        wording, names = Wording(members), [member.name for member in members]
        source = members[0].source if self.namespaced else ""
        name = wording.name(source, self.settings.namespace == "suffix")
        if not (name and wording.description and len(set(wording.values)) == len(members)):
            return
        name = self._earlier_name(names) or name
        if not is_portable(name) or (name in self.taken and name not in names):
            return
        values = dict(zip(wording.values, members, strict=True))
        # What the merged tool's opening sentence says is not said again beside each value.
        explain = {
            value: " ".join(sentences_of(member.spec.description)[1:])
            for value, member in values.items()
            if wording.coordinated and member.spec.description.strip().startswith(member.summary)
        }
        edit = Merge(
            merge=name,
            description=wording.description,
            selector=selector,
            members={value: member.name for value, member in values.items()},
            explain=explain,
            renamed=_one_query(values) if wording.sought else {},
            several=wording.several,
            reason=kin.reason,
        )
        if isinstance(merge := measured(edit, self.tools, self.settings.limits), str):
            self.obstacles[merge] += 1
        elif (merge.tokens or 0) <= 0:
            self.taken.add(name)
            yield merge

    def _allowed(self, family: list[Profile]) -> list[Profile]:
        kept: list[Profile] = []
        for member in family:
            rivals = {name for names in self.apart if member.name in names for name in names}
            if any(other.name in rivals for other in kept):
                self.obstacles["keep_apart"] += 1
            elif len(kept) == self.settings.limits.operations:
                self.obstacles["operations"] += 1
            else:
                kept.append(member)
        return kept

    def _earlier_name(self, names: Collection[str]) -> str:
        for merge in self.earlier:
            common = len(set(merge.operations).intersection(names))
            is_free = merge.merge not in self.taken or merge.merge in names
            if is_free and 3 * common >= 2 * max(len(names), len(merge.members)):
                return merge.merge
        return ""


def _one_query(members: Mapping[str, Profile]) -> dict[str, dict[str, str]]:
    """One name for the text that each looks for, where its own says no more than the value."""
    query = language_of(member.name for member in members.values()).query
    texts = {}
    for value, member in members.items():
        said = {*split_words(value), *SEARCH_TEXT_WORDS}
        for name in member.spec.required if len(member.spec.required) == 1 else ():
            schema = member.spec.parameters.get(name)
            is_text = isinstance(schema, dict) and schema.get("type") == "string"
            is_text = is_text and "enum" not in member.spec.parameters[name]
            is_free = name == query or query not in member.spec.parameters
            if is_text and is_free and said.issuperset(split_words(name)):
                texts[member.name] = name
    if len(set(texts.values())) < 2:
        return {}
    return {operation: {name: query} for operation, name in texts.items() if name != query}
