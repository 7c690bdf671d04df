"""One operation as part of a merged tool."""

from dataclasses import dataclass
from functools import cached_property

from toolhone.core.jsontext import Json
from toolhone.core.tool import Tool
from toolhone.plan.edits import Merge
from toolhone.schema.aliases import rename_parameters


@dataclass(frozen=True)
class Member:
    value: str
    """The selector value that picks it."""
    tool: Tool
    renamed: dict[str, str]
    """The merged tool's name for each parameter whose name changes."""

    @classmethod
    def of(cls, edit: Merge, value: str, tool: Tool) -> "Member":
        own = tool.spec.parameters
        wanted = edit.renamed.get(edit.members[value], {})
        renamed = {old: new for old, new in wanted.items() if old in own and old != new}
        for name in own:
            while renamed.get(name, name) == edit.selector or (
                name in renamed and name not in wanted and renamed[name] in own
            ):
                renamed[name] = f"{value}_{renamed.get(name, name)}"
        names = [renamed.get(name, name) for name in own]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise edit.error(
                f"two parameters of '{tool.spec.name}' would both be named '{twice}'",
                "Give them different names under 'renamed'.",
            )
        return cls(value, tool, renamed)

    @cached_property
    def schema(self) -> Json:
        """Its input schema in the merged tool's names."""
        return rename_parameters(self.tool.spec.input_schema, self.renamed)

    @property
    def parameters(self) -> Json:
        return self.schema.get("properties") or {}

    @property
    def required(self) -> list[str]:
        return self.schema.get("required") or []
