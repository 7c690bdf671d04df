"""What every part of a plan has in common."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from toolhone.core.errors import did_you_mean


def clean_key(key: object) -> str:
    """A key as people type it, in its one spelling."""
    return str(key).strip().lower().replace("-", "_").replace(" ", "_")


class Section(BaseModel):
    """Frozen data that refuses an unknown key with a suggestion. An empty key counts as unset."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {info.alias or name: info for name, info in cls.model_fields.items()}
        cleaned = {}
        for key, value in given.items():
            if (name := clean_key(key)) not in fields:
                advice = did_you_mean(name, fields) or f"The keys here are: {', '.join(fields)}."
                details = {"key": key, "advice": advice}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'", details)
            if value is not None or fields[name].annotation is Any:
                cleaned[name] = value
        return cleaned


@dataclass
class Origin:
    """Where a part of a plan was read. It never makes two plans differ."""

    path: str | None = field(default=None, compare=False)
    line: int | None = field(default=None, compare=False)
    document: Any = field(default=None, compare=False, repr=False)
    commented: bool = field(default=False, compare=False)
