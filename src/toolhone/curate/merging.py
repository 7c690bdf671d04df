"""Rung 5: writes the edit that makes a family one tool, and checks it against the limits."""

from collections.abc import Container, Iterable, Mapping
from functools import cached_property

from toolhone.core import Catalog, Tool, ToolSpec, rent
from toolhone.curate.draft import Draft
from toolhone.curate.naming import names_for, selector_for, values_for
from toolhone.curate.settings import Settings
from toolhone.curate.unifying import renamed_parameters
from toolhone.families import Family
from toolhone.families.profile import Profile
from toolhone.plan import Merge
from toolhone.plan.merging import MergedTool


class MergeWriter:
    """Writes merges of `tools`, which are the `original` ones as the safe rungs left them."""

    def __init__(
        self,
        original: Catalog,
        tools: Iterable[Tool],
        profiles: Iterable[Profile],
        settings: Settings,
    ) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        self._profiles = {profile.name: profile for profile in profiles}
        self._original, self._settings = original, settings
        self._namespaced = len({tool.source for tool in original}) > 1

    def write(self, family: Family, taken: Container[str] = (), name: str = "") -> "Candidate":
        """The merge, under `name` or else the best name that is not `taken`."""
        draft = Draft([self._profiles[m] for m in family.members], family.kind == "getters")
        values = values_for(draft)
        renamed = renamed_parameters(draft, values)
        parameters = {
            renamed.get(member.name, {}).get(parameter, parameter)
            for member in draft.members
            for parameter in member.spec.parameters
        }
        source = draft.members[0].source if self._namespaced else ""
        names = names_for(draft, values, source, self._settings.namespace == "suffix")
        # Under a member's own name a call without the selector goes to that member, which suits
        # only a family of its variants.
        namesakes = family.members if draft.action and draft.subject.named else ()
        edit = Merge(
            merge=name or next(n for n in names if n not in taken or n in namesakes),
            selector=selector_for(draft, parameters),
            members=dict(zip(values, family.members, strict=True)),
            renamed=renamed,
            several=draft.several,
            reason=family.reason,
        )
        # "Get details of a page." can do without the list of values, if that costs tokens.
        allowance = 0 if draft.action in ("get", "read") else self.saved_already(family)
        for description in draft.descriptions(values):
            candidate = Candidate(edit.model_copy(update={"description": description}), self._tools)
            if candidate.tokens <= allowance:
                break
        return candidate

    def saved_already(self, family: Family) -> int:
        """The tokens that the safe rungs took off its members."""
        published = rent(self._original[name].spec for name in family.members)
        return max(0, published - rent(self._tools[name].spec for name in family.members))

    def attempt(self, family: Family) -> "Candidate | str":
        """The merge, or the name of the limit that it would break."""
        limits = self._settings.limits
        if len(family.members) > limits.operations:
            return "operations"
        specs = [self._tools[name].spec for name in family.members]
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
