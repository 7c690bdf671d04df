"""What the adapters of all agent frameworks share. An adapter for a new framework starts here.

Outwards, an `Adapter` says which tools to declare, what to show for a conversation, and runs a
call. Inwards, a `FrameworkTool` finds its framework's context in the `FrameworkCall` under way.
"""

import inspect
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from toolhone.core import Catalog, Tool, ToolCall, ToolResult, ToolSpec
from toolhone.core.call import Arguments, parse_arguments
from toolhone.core.errors import DefinitionError, ToolError
from toolhone.core.jsontext import Json
from toolhone.core.loops import in_thread
from toolhone.core.router import Target, operations_of
from toolhone.core.tool import Invocation, Middleware, as_tool, current_invocation
from toolhone.execution.approval import Approval, ApprovalRequest, Approver, approvals_of
from toolhone.execution.tracing.tracer import answering
from toolhone.layouts import kind_of, present
from toolhone.runtime import gather_tools, ranks, runnable
from toolhone.schema.providers import export_tools
from toolhone.schema.validate import SchemaTool

Tools = Catalog | Iterable[Any] | Tool
"""A catalog, one tool, or any number of ours and of a framework's own."""
Approve = Approver | Literal["pause"] | None
"""An approver, or `pause` for the framework's own way of asking a person."""


class Heard(NamedTuple):
    """A framework's message. Only the roles `user` and `assistant` are read."""

    role: str
    text: str = ""
    calls: Sequence[ToolCall] = ()


class Output(NamedTuple):
    """What a framework's tool returned or raised, and the text that middleware saw of it."""

    value: Any
    text: str


@dataclass
class FrameworkCall:
    """A model's call as a framework handed it over.

    Attributes:
        context: What that framework gives its own tools, such as a `RunContext`.
        approved: A person said yes to this call, through the framework.
        outputs: What each of that framework's own tools gave in answer, by operation.
    """

    framework: str
    call: ToolCall
    context: Any = None
    approved: bool = False
    outputs: dict[str, Output] = field(default_factory=dict)
    outer: Invocation | None = field(default_factory=current_invocation.get)

    @property
    def is_running(self) -> bool:
        """Whether the running operation answers this call, and was not called by another."""
        running = current_invocation.get()
        return running is not None and running.parent is self.outer


_handed: ContextVar[FrameworkCall | None] = ContextVar("toolhone_framework", default=None)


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
        handed = _handed.get()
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
        running, handed = current_invocation.get(), _handed.get()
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


class Adapter:
    """A catalog made ready for a framework. Any number of conversations can share it.

    Args:
        query: The one request to select for, where no conversation will be read.
        per_turn: `shown` will choose among the declared tools.
    """

    def __init__(
        self,
        tools: Tools,
        approve: Approve = None,
        middleware: Sequence[Middleware] = (),
        *,
        query: str | None = None,
        per_turn: bool = True,
    ) -> None:
        if isinstance(approve, str) and approve != "pause":
            raise DefinitionError(f"approve takes a function or 'pause', not {approve!r}.")
        one = as_tool(tools)
        self.whole = gather_tools([one] if isinstance(one, Tool) or callable(one) else one)
        self.catalog = self.whole.for_model
        self._pauses = isinstance(approve, str)
        approver = _approved_in_framework if isinstance(approve, str) else approve
        approvals: list[Middleware] = [Approval(approver)] if approver else []
        # Any request yields top k's own tools, and an executor that answers to every name.
        query = next(iter(self.catalog.names), None) if per_turn else query
        ready = runnable(self.catalog, query=query, middleware=[*approvals, *middleware])
        self.executor = ready.executor
        listed = dict(zip(ready.catalog.names, ready.catalog, strict=True))
        self._always = list(listed)
        old: list[Tool] = []
        if per_turn:
            listed = dict(zip(self.catalog.names, self.catalog, strict=True)) | listed
            aliases = self.catalog.aliases.items()
            old = [tool for name, tool in aliases if name not in listed and name == tool.spec.name]
        declared = _declared([*listed.values(), *old], self.catalog)
        self.tools = {each.name: each for each in declared[: len(listed)]}
        self.old_names = {each.name: each for each in declared[len(listed) :]}
        self._declared_as = {each.tool.spec.name: each.name for each in declared}
        self._own_name = {each.name: each.tool.spec.name for each in declared}
        if kind_of(self.catalog).per_request:
            self._always = [
                name
                for name in self._always
                if name not in self.catalog or name in self.catalog.layout.pinned
            ]

    def declared_name(self, own_name: str) -> str:
        return self._declared_as.get(own_name, own_name)

    def own_name(self, declared_name: str) -> str:
        return self._own_name.get(declared_name, declared_name)

    def shown(self, messages: Sequence[Heard]) -> list[str]:
        """The declared names to offer for a conversation, in order. It blocks while it ranks."""
        names = self._always
        if kind_of(self.catalog).per_request:
            from toolhone.layouts.conversation import select_by

            query, in_use = select_by(self.catalog, self._said(messages))
            if query:
                names = present(self.catalog, query, in_use=in_use).names
            elif set(names) <= set(self.catalog.names):  # too few tools to need a search
                names = self.catalog.names
        return [self._declared_as[name] for name in names]

    def requests(self, messages: Sequence[Heard]) -> dict[int, str]:
        """Each request that has precedents, after them, by its place. It blocks while it ranks."""
        if not self.catalog.layout.precedents:
            return {}
        from toolhone.layouts.conversation import requests_as_shown

        return requests_as_shown(self.catalog, self._said(messages))

    async def ashown(self, messages: Sequence[Heard]) -> list[str]:
        if ranks(self.catalog):
            return await in_thread(self.shown, messages)
        return self.shown(messages)

    async def arequests(self, messages: Sequence[Heard]) -> dict[int, str]:
        return await in_thread(self.requests, messages) if self.catalog.layout.precedents else {}

    def _said(self, messages: Sequence[Heard]) -> list[Any]:
        from toolhone.layouts.conversation import said_with_calls

        return [
            said_with_calls(self.catalog, role, text, map(self._under_own_name, calls))
            for role, text, calls in messages
        ]

    def _under_own_name(self, call: ToolCall) -> ToolCall:
        return replace(call, name=self.own_name(call.name))

    def targets(self, name: str, arguments: Arguments) -> list[Target]:
        """The operations that a call would run. None, for a call that cannot be routed."""
        try:
            return self.executor.catalog.resolve(self.own_name(name), arguments)
        except ToolError:
            return []

    def rerouted(self, name: str, arguments: Arguments, offered: Sequence[str]) -> ToolCall | None:
        """A call to a tool that is not on offer, as the same call to one that is."""
        if name in offered or not (targets := self.targets(name, arguments)):
            return None
        own, given = self.own_name(name), parse_arguments(name, arguments)
        ways = [(each, {"name": own, "arguments": given}) for each in offered]
        ways = [way for way in ways if self.own_name(way[0]) not in self.catalog]
        if (route := self.catalog.routes.get(own)) is not None:
            ways.insert(0, (self.declared_name(route.tool), route.arguments_for(given)))
        same = (way for way in ways if way[0] in offered and self.targets(*way) == targets)
        return next((ToolCall("", *way) for way in same), None)

    def must_pause(self, name: str, arguments: Arguments) -> bool:
        """Whether `approve="pause"` asks about this call."""
        targets = self.targets(name, arguments) if self._pauses else []
        return any(is_valid(each) and not each.tool.spec.hints.read_only for each in targets)

    async def run(
        self, handed: FrameworkCall, request: str | None = None, request_id: str = ""
    ) -> ToolResult:
        """Run a call. A trace ties it to the user's request."""
        token = _handed.set(handed)
        try:
            with answering(request, request_id):
                return (await self.executor.arun([self._under_own_name(handed.call)]))[0]
        finally:
            _handed.reset(token)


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


def last_request(messages: Sequence[Heard]) -> str | None:
    return next((each.text for each in reversed(messages) if each.role == "user"), None) or None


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


def _declared(tools: Sequence[Tool], catalog: Catalog) -> list[Declared]:
    functions = [entry["function"] for entry in export_tools([t.spec for t in tools], "openai")]
    return [
        Declared(tool, f["name"], f["description"], f["parameters"], tool.spec.name in catalog)
        for tool, f in zip(tools, functions, strict=True)
    ]


async def _approved_in_framework(request: ApprovalRequest) -> bool:
    handed = _handed.get()
    return handed is not None and handed.approved
