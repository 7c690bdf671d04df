"""The kinds of edit. Each names operations as the loaded catalog does."""

import json
from hashlib import sha256
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, PrivateAttr, Tag, model_validator

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json
from toolhone.core.names import is_portable
from toolhone.plan.sections import Name, Origin, Section, clean_key

MergeStyle = Literal["selector", "description", "parameters"]


class Edit(Section):
    kind: ClassVar[str]
    reason: str = ""
    tokens: int | None = None
    """What the edit adds to the rent; a saving is negative."""
    auto: str | None = None
    """A hash of the edit as `curate` wrote it, which shows whether a person has changed it."""
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def subject(self) -> str:
        """What the edit is about: the value of its first key."""
        value = getattr(self, self.kind)
        return value if isinstance(value, str) else ", ".join(value)

    @property
    def operations(self) -> list[str]:
        """The operations that it names. Those of `hide` and `annotate` may be globs."""
        value = getattr(self, self.kind)
        return [value] if isinstance(value, str) else list(value)

    @property
    def by_person(self) -> bool:
        """Whether a person wrote, changed or commented on it. `curate` keeps such edits."""
        return self._origin.commented or self.auto != self._digest()

    def stamped(self, tokens: int | None = None) -> Self:
        """This edit marked as generated, so that the next `curate` may replace it."""
        effect = self.tokens if tokens is None else tokens
        return self.model_copy(update={"auto": self._digest(), "tokens": effect})

    def error(self, problem: str, remedy: str = "") -> InputError:
        return InputError(problem, path=self._origin.path, line=self._origin.line, remedy=remedy)

    def to_document(self) -> Json:
        """The edit as the file holds it: what it does first, then why."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        notes = {key: fields.pop(key) for key in ("reason", "tokens", "auto") if key in fields}
        return fields | notes

    def _digest(self) -> str:
        content = self.model_dump(mode="json", exclude_defaults=True, exclude={"tokens", "auto"})
        # The letter keeps YAML from reading a digest as a number.
        return "a" + sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:7]


class Slim(Edit):
    """Drop from input schemas what validates nothing."""

    kind = "slim"
    slim: Literal["all"] | list[Name]

    @property
    def operations(self) -> list[str]:
        return [] if self.slim == "all" else list(self.slim)


class Describe(Edit):
    """Replace an operation's description, or those of its parameters."""

    kind = "describe"
    describe: Name
    description: str | None = None
    parameters: dict[str, str] = Field(default_factory=dict)
    neighbour: Name | None = None
    """An operation that it is mistaken for. The description then ends by pointing to its tool."""


class Rename(Edit):
    kind = "rename"
    rename: Name
    to: Name
    accepted: bool = True
    """False in a draft, which does nothing."""

    @model_validator(mode="after")
    def _portable(self) -> Self:
        _require_portable(self.to)
        return self


class Absorb(Edit):
    """Send an operation's calls to another that covers it. Does nothing until accepted."""

    kind = "absorb"
    absorb: Name
    into: Name
    accepted: bool
    fixed: Json = Field(default_factory=dict)
    renamed: dict[str, str] = Field(default_factory=dict)

    @property
    def operations(self) -> list[str]:
        return [self.absorb, self.into]


class Merge(Edit):
    """Make several operations one tool, with a selector parameter that picks among them."""

    kind = "merge"
    merge: Name
    description: str = ""
    selector: Name = "action"
    members: dict[Name, Name] = Field(min_length=1)
    """The operation for each selector value."""
    explain: dict[Name, str] = Field(default_factory=dict)
    """What each value does. The default is its operation's description."""
    renamed: dict[Name, dict[str, str]] = Field(default_factory=dict)
    """By operation, the merged tool's name for each parameter whose name changes."""
    parameters: dict[str, str] = Field(default_factory=dict)
    """Descriptions that replace the members' own, by merged parameter."""
    neighbour: Name | None = None
    """As in `Describe`."""
    several: bool = False
    """The selector is a list, and one call runs every member in it."""
    default: Name | None = None
    style: MergeStyle = "selector"
    force: bool = False
    """Allow reads, writes and destructive operations in one tool."""

    @property
    def operations(self) -> list[str]:
        return list(self.members.values())

    def choosing(self, value: str) -> Json:
        """The argument that picks this member."""
        return {self.selector: [value] if self.several else value}

    @model_validator(mode="before")
    @classmethod
    def _listed_members(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(listed := given.get("members"), list):
            return given | {"members": {str(name): name for name in listed}}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _require_portable(self.merge)
        for value in [*self.explain, *([self.default] if self.default else [])]:
            if value not in self.members:
                raise ValueError(f"'{value}' is not one of the values: {', '.join(self.members)}")
        for operation in self.renamed:
            if operation not in self.operations:
                raise ValueError(f"'renamed' lists '{operation}', which is not a member")
        return self


class KeepApart(Edit):
    """Forbid `curate` to merge one operation at all, or any two of several with each other."""

    kind = "keep_apart"
    keep_apart: Name | list[Name]


class Hide(Edit):
    """Take operations away from the model. The plan's pipelines can still use them."""

    kind = "hide"
    hide: Name | list[Name]


class Pin(Edit):
    """Fix arguments, which the model then neither sees nor can change."""

    kind = "pin"
    pin: Name
    arguments: Json = Field(min_length=1)


class Annotate(Edit):
    """Declare operations' risk hints where their source gives none, or wrong ones."""

    kind = "annotate"
    annotate: Name | list[Name]
    read_only: bool | None = None
    destructive: bool | None = None
    idempotent: bool | None = None
    open_world: bool | None = None
    accepted: bool = True
    """False in a draft, which does nothing."""


def _require_portable(name: str) -> None:
    if not is_portable(name):
        raise ValueError(
            f"'{name}' is not a name that every provider takes: use up to 64 letters, digits, "
            "_ and -, starting with a letter"
        )


KINDS = ("slim", "describe", "rename", "absorb", "merge", "keep_apart", "hide", "pin", "annotate")


def _tag(edit: object) -> str | None:
    if isinstance(edit, Edit):
        return f"<{edit.kind}>"
    keys = map(clean_key, edit) if isinstance(edit, dict) else ()
    return next((f"<{key}>" for key in keys if key in KINDS), None)


AnyEdit = Annotated[
    Annotated[Slim, Tag("<slim>")]
    | Annotated[Describe, Tag("<describe>")]
    | Annotated[Rename, Tag("<rename>")]
    | Annotated[Absorb, Tag("<absorb>")]
    | Annotated[Merge, Tag("<merge>")]
    | Annotated[KeepApart, Tag("<keep_apart>")]
    | Annotated[Hide, Tag("<hide>")]
    | Annotated[Pin, Tag("<pin>")]
    | Annotated[Annotate, Tag("<annotate>")],
    Discriminator(_tag),
]
