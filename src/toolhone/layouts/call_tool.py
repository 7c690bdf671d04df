"""The tool by which a model calls one that is not listed."""

from collections.abc import Callable, Sequence

from toolhone.core import Catalog, Tool, ToolSpec
from toolhone.core.call import parse_arguments
from toolhone.core.errors import ArgumentError, Problem, ToolError
from toolhone.core.jsontext import Json, to_json
from toolhone.core.risk import Risk, risk_of
from toolhone.core.router import Router, Target, operations_of

_USAGE = 'Expected: {"name": the tool\'s name, "arguments": an object with its arguments}.'


def call_class(tool: Tool, *, guess: bool = False) -> Risk:
    """The class of a tool's riskiest operation. Only a declaration, or `guess`, makes a read."""
    classes = [risk_of(operation.spec) for operation in operations_of(tool)]
    risks = [
        Risk.WRITE if guessed and not guess and risk is Risk.READ else risk
        for risk, guessed in classes
    ]
    return max(risks, key=lambda risk: risk.level, default=Risk.WRITE)


class CallTool(Router):
    """Calls any tool of the catalog by name, up to a class of risk.

    `caller` gives the name of the call tool that suits a tool, for the refusal of a riskier one.
    """

    def __init__(
        self,
        spec: ToolSpec,
        catalog: Catalog,
        ceiling: Risk,
        caller: Callable[[Tool], str],
        *,
        guess: bool = False,
    ) -> None:
        self.spec, self._guess = spec, guess
        self._catalog, self._ceiling, self._caller = catalog, ceiling, caller

    @property
    def members(self) -> Sequence[Tool]:
        return list(filter(self._admits, (*self._catalog, *self._catalog.aliases.values())))

    def select(self, arguments: Json) -> Sequence[Target]:
        name, inner = self._read(arguments)
        if (tool := self._catalog.get(name)) is None:
            raise self._catalog.unknown(name)
        if not self._admits(tool):
            raise ToolError(
                f"{self.spec.name} cannot call {name}, which is in a riskier class. "
                f"Call it with {self._caller(tool)}. {_schema_of(tool)}",
                failure="denied",
            )
        try:
            return [Target(tool, parse_arguments(name, inner))]
        except ArgumentError as error:
            raise self.explain(Target(tool, {}), error) from None

    def explain(self, target: Target, error: ArgumentError) -> ArgumentError:
        return ArgumentError(target.tool.spec.name, error.problems, _schema_of(target.tool))

    def _admits(self, tool: Tool) -> bool:
        return call_class(tool, guess=self._guess).level <= self._ceiling.level

    def _read(self, arguments: Json) -> tuple[str, Json | str | None]:
        name = arguments.get("name")
        if not isinstance(name, str):
            raise ArgumentError(self.spec.name, [Problem(("name",), "must be a string")], _USAGE)
        if stray := [key for key in arguments if key not in ("name", "arguments")]:
            problems = [Problem((key,), "belongs inside 'arguments'") for key in stray]
            tool = self._catalog.get(name)
            advice = f"{_USAGE} {_schema_of(tool)}" if tool else _USAGE
            raise ArgumentError(self.spec.name, problems, advice)
        return name, arguments.get("arguments")


def _schema_of(tool: Tool) -> str:
    return f"The input schema of {tool.spec.name}: {to_json(tool.spec.input_schema)}"
