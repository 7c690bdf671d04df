"""A plan: sources, and the edits that turn their catalog into the curated one."""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, GetPydanticSchema, PrivateAttr
from pydantic_core import core_schema

from toolhone.core.catalog import Pattern, Specialist, TeamPlan
from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.layouts import LAYOUTS
from toolhone.plan.edits import AnyEdit, Edit
from toolhone.plan.sections import (
    GUARDS,
    Allowed,
    Name,
    Origin,
    PipelineSettings,
    ResilienceSettings,
    ResultSettings,
    Section,
)
from toolhone.plan.source_entry import SourceEntry

PLAN_VERSION = 1
Target = Literal["agent", "mcp"]
E = TypeVar("E", bound=Edit)


def _short_for(key: str) -> BeforeValidator:
    """Lets plain text stand for a section with that one key."""
    return BeforeValidator(lambda given: {key: given.strip()} if isinstance(given, str) else given)


def _one_of(names: Iterable[str]) -> GetPydanticSchema:
    """A `Literal` of names that are known only at run time."""
    return GetPydanticSchema(lambda *_: core_schema.literal_schema(list(names)))


class LayoutSettings(Section):
    kind: Annotated[str, _one_of(LAYOUTS)] = "flat"
    k: int = Field(default=5, gt=0)
    pinned: list[Name] = Field(default_factory=list)
    precedents: int = Field(default=0, ge=0)
    embedder: Name | None = None
    auto: str | None = None
    """A hash of the kind and pins that `curate` chose from logs, until a person changes them."""

    @property
    def is_chosen(self) -> bool:
        return self.auto == self.stamped(True).auto

    def stamped(self, is_chosen: bool) -> Self:
        digest = sha256(ascii([self.kind, self.pinned]).encode()).hexdigest()[:8]
        return self.model_copy(update={"auto": digest if is_chosen else None})


class SolvedCall(Section):
    name: Name
    arguments: Json = Field(default_factory=dict)


class SolvedRequest(Section):
    """A precedent. With no calls, it is a request that needs no tool."""

    request: Name
    calls: list[Annotated[SolvedCall, _short_for("name")]] = Field(default_factory=list)
    script: str = ""


class PolicySettings(Section):
    read_only: Annotated[bool, GUARDS] = False
    allow: Allowed = None
    deny: list[Name] = Field(default_factory=list)


class Profile(Section):
    """A part of the plan, for one kind of user. It can only take away."""

    sources: Allowed = None
    policy: Annotated[PolicySettings, GUARDS] = Field(default_factory=PolicySettings)
    """Applies on top of the plan's own."""


class SpecialistSettings(Section):
    description: str = ""
    tools: list[Name] = Field(min_length=1)


class TeamSettings(Section):
    pattern: Pattern = "supervisor"
    specialists: dict[Name, SpecialistSettings] = Field(min_length=1)

    @classmethod
    def of(cls, groups: Mapping[str, list[str]], pattern: Pattern = "supervisor") -> Self | None:
        """There is no team of one group."""
        specialists = {name: SpecialistSettings(tools=own) for name, own in groups.items()}
        return cls(pattern=pattern, specialists=specialists) if len(groups) > 1 else None

    def planned(self) -> TeamPlan:
        each = (Specialist(n, s.description, tuple(s.tools)) for n, s in self.specialists.items())
        return TeamPlan(self.pattern, tuple(each))


class Fingerprint(Section):
    """An operation as it was when it was accepted."""

    source: str = ""
    name: str | None = None
    """The name that the source gave it, if the plan knows it by another."""
    risk: Literal["read", "write", "destructive"] | None = None
    """`read` only if the source declared it."""
    interface: str
    """A hash of the parameters and hints, without any descriptions."""
    spec: str
    """A hash of all that a model sees."""
    output: str | None = None
    """A hash of the output schema."""
    endpoint: str | None = None
    """A hash of an API operation's method, path and credentials."""
    sends: str | None = None
    """A hash of where its arguments go in a request."""
    server: str | None = None
    """A hash of the API's address, if its document chose that."""
    masked: str | None = None
    """A hash of the spec without the secret that it echoes, which differs between teammates."""
    gone: bool = False
    """Its removal was accepted, and the plan still names it."""


class Plan(Section):
    version: int = PLAN_VERSION
    target: Target | None = None
    """Where the plan runs, which decides what `curate` tries and reports."""
    new_tools: Literal["serve", "hold"] = "serve"
    """With `hold`, an operation that is new or has changed is withheld until it is accepted."""
    sources: list[Annotated[SourceEntry, _short_for("path")]] = Field(default_factory=list)
    layout: Annotated[LayoutSettings, _short_for("kind")] = Field(default_factory=LayoutSettings)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    profiles: dict[Name, Profile] = Field(default_factory=dict)
    edits: list[AnyEdit] = Field(default_factory=list)
    pipelines: dict[Name, PipelineSettings] = Field(default_factory=dict)
    resilience: dict[Name, ResilienceSettings] = Field(default_factory=dict)
    results: dict[Name, ResultSettings] = Field(default_factory=dict)
    team: TeamSettings | None = None
    evidence: Json = Field(default_factory=dict)
    examples: dict[Name, list[str]] = Field(default_factory=dict)
    precedents: list[SolvedRequest] = Field(default_factory=list)
    learnt_from: list[str] = Field(default_factory=list)
    """Hashes of the cases that shaped the plan, so that an eval can warn of them."""
    fingerprints: dict[Name, Fingerprint] = Field(default_factory=dict)
    instructions: dict[str, str] = Field(default_factory=dict)
    """By server, a hash of the instructions that were accepted."""
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def path(self) -> str | None:
        """The file that it was read from, if any."""
        return self._origin.path

    @property
    def policies(self) -> list[PolicySettings]:
        """The plan's own and each profile's."""
        return [self.policy, *(profile.policy for profile in self.profiles.values())]

    def profile(self, name: str | None) -> Profile:
        """The profile of that name. None gives one that takes nothing away."""
        if name is None:
            return Profile()
        if name not in self.profiles:
            listed = f"Its profiles are: {', '.join(self.profiles)}."
            remedy = listed if self.profiles else "Add it under 'profiles'."
            raise self.error(f"there is no profile named '{name}'", "profiles", remedy=remedy)
        return self.profiles[name]

    def replace(self, **changes: Any) -> Self:
        """A copy with some sections changed. Give them in their final types."""
        return self.model_copy(update=changes)

    def with_edits(self, edits: Iterable[Edit]) -> Self:
        return self.replace(edits=list(edits))

    def edits_of(self, kind: type[E]) -> list[E]:
        return [edit for edit in self.edits if isinstance(edit, kind)]

    def error(self, problem: str, *steps: str | int, remedy: str = "") -> InputError:
        """An error at the line that these keys and indexes lead to."""
        line = self._origin.document and self._origin.document.line(*steps)
        return InputError(problem, path=self.path, line=line, remedy=remedy)

    def to_document(self) -> Json:
        """The plan as plain data, without what is at its default."""
        fields = self.model_dump(
            mode="json", by_alias=True, exclude_defaults=True, exclude={"edits"}
        )
        fields |= {"version": self.version, "edits": [edit.to_document() for edit in self.edits]}
        return {name: fields[name] for name in type(self).model_fields if name in fields}
