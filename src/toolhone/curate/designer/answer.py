"""What a designer answers."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field


class Member(BaseModel):
    name: str
    value: str = ""
    explain: str = ""
    renamed: dict[str, str] = {}


class DesignedTool(BaseModel):
    name: str
    domain: str = ""
    risk: Literal["read", "write", "destructive"] | None = None
    description: str
    operations: list[
        Annotated[Member, BeforeValidator(lambda op: {"name": op} if isinstance(op, str) else op)]
    ] = Field(min_length=1)
    selector: str = ""
    several: bool = False
    parameters: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.operations]

    @property
    def texts(self) -> list[str]:
        explained = (member.explain for member in self.operations)
        return [self.description, *explained, *self.parameters.values()]

    def reworded(self, change: Callable[[str], str]) -> "DesignedTool":
        members = [m.model_copy(update={"explain": change(m.explain)}) for m in self.operations]
        notes = {name: change(note) for name, note in self.parameters.items()}
        texts = {"description": change(self.description), "parameters": notes}
        return self.model_copy(update=texts | {"operations": members})


class Design(BaseModel):
    domains: dict[str, str] = {}
    tools: list[DesignedTool]


class Domain(BaseModel):
    name: str
    description: str = ""
    operations: list[str]


class Division(BaseModel):
    domains: list[Domain]
