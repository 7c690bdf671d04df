"""The settings for one tool's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from toolhone.core.catalog import fits, is_glob, matches
from toolhone.core.errors import DefinitionError
from toolhone.core.tool import Tool

TextFormat = Literal["json", "markdown", "xml"]

DEFAULT_MAX_TOKENS = 20_000
# Under this, the note about what was left out would leave no room for the result.
SMALLEST_CAP = 200


@dataclass(frozen=True)
class ResultRule:
    """How a tool's results are shown. None leaves a setting to other rules, or to its default.

    Attributes:
        fields: Dotted paths to keep, such as `issues.status.name`. The tool gains a
            `response_format` parameter, with which a model can ask for `detailed` results.
        format: How JSON data is written. By default it stays as the tool gave it.
        max_tokens: A longer result is cut into pages. The default is 20,000, and 0 means no cap.
        handles: Show short handles in place of UUIDs, and translate them back in arguments.
        page_tool: List a tool for reading pages, for clients that refuse an unlisted argument.
        top_k: Show only the first items of a list. The tool gains a `top_k` parameter with this
            default.
    """

    fields: Sequence[str] | None = None
    format: TextFormat | None = None
    max_tokens: int | None = None
    handles: bool | None = None
    page_tool: bool | None = None
    top_k: int | None = None

    def __post_init__(self) -> None:
        if self.max_tokens and self.max_tokens < SMALLEST_CAP:
            raise DefinitionError(f"max_tokens must be at least {SMALLEST_CAP}, or 0 for no cap")
        if self.top_k is not None and self.top_k < 1:
            raise DefinitionError("top_k must be at least 1")
        if self.format not in (None, *get_args(TextFormat)):
            raise DefinitionError(f"format must be json, markdown or xml, not '{self.format}'")
        if isinstance(self.fields, str) or any("" in path.split(".") for path in self.fields or ()):
            raise DefinitionError("fields must be a list of dotted paths, such as ['owner.name']")

    @property
    def cap(self) -> int:
        return DEFAULT_MAX_TOKENS if self.max_tokens is None else self.max_tokens

    @property
    def reshapes(self) -> bool:
        """Whether results no longer follow the tool's output schema."""
        return bool(self.fields or self.format or self.handles)


def rule_for(operation: Tool, shown_as: str, rules: Mapping[str, ResultRule]) -> ResultRule:
    """The settings of every rule that names the operation or the tool that it is part of.

    Where they differ, the operation's name wins, then the tool's, then the later glob.
    """
    globs = [pattern for pattern in rules if is_glob(pattern)]
    ranked = [each for each in globs if matches(operation, each) or fits(shown_as, each)]
    ranked += [shown_as] if shown_as in rules else []
    ranked += [each for each in rules if each not in globs and matches(operation, each)]
    settings = (item for pattern in ranked for item in vars(rules[pattern]).items())
    return ResultRule(**{key: value for key, value in settings if value is not None})
