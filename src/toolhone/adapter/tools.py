"""A framework's tools as ours, and ours as a framework declares them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from toolhone.core import Catalog, Tool, ToolCall, ToolResult, ToolSpec
from toolhone.core.errors import ToolError
from toolhone.core.jsontext import Json
from toolhone.core.router import Target, operations_of
from toolhone.core.tool import Invocation, current_invocation
from toolhone.execution.approval import Approver, approvals_of
from toolhone.schema.providers import export_tools
from toolhone.schema.validate import SchemaTool
from toolhone.text.language import ENGLISH, SPANISH

Tools = Catalog | Iterable[Any] | Tool
"""A catalog, one tool, or any number of ours and of a framework's own."""
Approve = Approver | Literal["pause"] | None
"""An approver, or `pause` for the framework's own way of asking a person."""


class Heard(NamedTuple):
    """A framework's message. Of the roles, only `user` and `assistant` are told apart.

    Attributes:
        answers: The text of each result in it, by its call's id.
        made: The model's own `name` and `args`, for each call that was changed for the host.
    """

    role: str
    text: str = ""
    calls: Sequence[ToolCall] = ()
    answers: Mapping[str, str] = MappingProxyType({})
    made: Mapping[str, Json] = MappingProxyType({})


class Output(NamedTuple):
    """What a framework's tool returned or raised, and the text that middleware saw of it."""

    value: Any
    text: str


@dataclass
class FrameworkCall:
    """A model's call as a framework handed it over.

    Attributes:
        context: What that framework gives its own tools, such as a `RunContext`.
        history: The conversation so far.
        conversation: Its id, if the framework has one.
        refused: Whether a person said no to a call that was made together with this one.
        approved: A person said yes to this call, through the framework.
        is_step: A program asked for it, and not a model.
        runs_operations: The host's guards have seen it under its operation's name.
        opened: The arguments of the program that it started.
        outputs: What each of that framework's own tools gave in answer, by operation.
    """

    framework: str
    call: ToolCall
    context: Any = None
    history: Sequence[Heard] = ()
    conversation: str = ""
    request_id: str = ""
    turn: int | None = None
    refused: Callable[[ToolCall], bool] = lambda call: False
    approved: bool = False
    is_step: bool = False
    runs_operations: bool = False
    opened: Json | None = None
    outputs: dict[str, Output] = field(default_factory=dict)
    outer: Invocation | None = field(default_factory=current_invocation.get)

    @property
    def is_running(self) -> bool:
        """Whether the running operation answers this call, and was not called by another."""
        running = current_invocation.get()
        return running is not None and running.parent is self.outer


handed_over: ContextVar[FrameworkCall | None] = ContextVar("toolhone_framework", default=None)


class FrameworkTool(SchemaTool):
    """A framework's own tool as one of ours."""

    framework: ClassVar[str]
    lost_in_a_step = ""
    """What it does only when a model calls it, and not as a pipeline's step."""

    def __init__(self, native: Any, spec: ToolSpec, **traits: object) -> None:
        super().__init__(spec)
        self.native = native
        self.traits = {name: value for name, value in traits.items() if value}

    def handed(self) -> FrameworkCall | None:
        """The call under way, if this tool's framework made it."""
        handed = handed_over.get()
        return handed if handed is not None and handed.framework == self.framework else None

    def answered(self) -> FrameworkCall | None:
        """The same, if this tool's result is the answer to it."""
        handed = self.handed()
        return handed if handed is not None and handed.is_running else None

    def unavailable(self, needs: str) -> ToolError:
        return ToolError(
            f"{self.spec.name} needs {needs} from a {self.framework} run, and this is not one.",
            failure="unavailable",
        )

    def require_approval(self) -> None:
        """For a call that its author wants approved. Raises unless somebody has said yes."""
        running, handed = current_invocation.get(), handed_over.get()
        if handed is not None and handed.approved and handed.is_running:
            return
        askers = running and approvals_of(running.executor, running.outer_guards)
        if running is None or not askers or running.tool.spec.hints.read_only:
            message = f"{self.spec.name} needs a person's approval, and nobody was asked."
            raise ToolError(message, failure="denied")

    def gave(self, output: object, result: ToolResult) -> ToolResult:
        """`result`, which stands for `output` on its way through the middleware."""
        if (handed := self.answered()) is not None:
            result.native = handed.outputs[self.spec.name] = Output(output, result.text)
        return result

    def raised(self, error: Exception, told: ToolError | None = None) -> ToolResult:
        """The result of a native tool that raised. `told` is the error as a model reads it."""
        if isinstance(error, ToolError):
            # It came from a nested call, and means nothing to the framework.
            raise error
        return self.gave(error, ToolResult.from_exception(told or error))


Kind = TypeVar("Kind", bound=FrameworkTool)


class Declared(NamedTuple):
    """A tool as providers take it, where an illegal name or key has an alias."""

    tool: Tool
    name: str
    description: str
    schema: Json
    is_catalogs: bool
    """False for a layout's own tools, which stand for no operation in particular."""

    def sole(self, kind: type[Kind]) -> Kind | None:
        """The framework's tool that this stands for, if it is just one."""
        behind = [each.base for each in operations_of(self.tool)]
        is_one = len(behind) == 1 and self.is_catalogs
        return behind[0] if is_one and isinstance(behind[0], kind) else None

    def traits(self, kind: type[FrameworkTool]) -> Json:
        """Those that all its operations share."""
        behind = [each.base for each in operations_of(self.tool)]
        found = [each.traits if isinstance(each, kind) else {} for each in behind]
        if not (found and self.is_catalogs):
            return {}
        return {
            name: value
            for name, value in found[0].items()
            if all(each.get(name) == value for each in found)
        }


def is_valid(target: Target) -> bool:
    """Nobody is asked about a call that would be refused anyway."""
    try:
        target.tool.prepare(target.arguments)
    except ToolError:
        return False
    return True


async def settled(value: Any) -> Any:
    """What a user's callback gave, whether it is async or not."""
    return await value if inspect.isawaitable(value) else value


def with_images(text: str, images: Iterable[tuple[str, str]]) -> tuple[Json, ...]:
    """A result's `content`, from each image's media type and base64 data."""
    blocks = [{"type": "image", "data": data, "mimeType": kind} for kind, data in images]
    return ({"type": "text", "text": text}, *blocks) if blocks else ()


def images_in(result: ToolResult) -> list[tuple[str, str]]:
    """The media type and the base64 data of each."""
    blocks = (block for block in result.content if block.get("type") == "image")
    return [(block["mimeType"], block["data"]) for block in blocks]


def artifact_of(result: ToolResult) -> Json | None:
    """What a result holds beside its text, as wire data that a checkpoint can store."""
    parts = {"structured": result.structured, "content": list(result.content) or None}
    return {name: part for name, part in parts.items() if part is not None} or None


def declared(tools: Sequence[Tool], catalog: Catalog) -> list[Declared]:
    functions = [entry["function"] for entry in export_tools([t.spec for t in tools], "openai")]
    return [
        Declared(tool, f["name"], f["description"], f["parameters"], tool.spec.name in catalog)
        for tool, f in zip(tools, functions, strict=True)
    ]


def beside(shown: str) -> str:
    """What stands before a request, as a part of its own for a message that has several."""
    lines = shown.split("\n")
    labels = tuple(f"{language.labels.request} " for language in (ENGLISH, SPANISH))
    end = next(
        at for at in range(1, len(lines)) if not lines[at - 1] and lines[at].startswith(labels)
    )
    return "\n".join(lines[: end - 1])
