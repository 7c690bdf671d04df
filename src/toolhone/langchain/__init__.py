"""Tools from LangChain and to it. LangChain loads only when a conversion needs it."""

from typing import TYPE_CHECKING

from toolhone.core.errors import require_extra
from toolhone.langchain.inbound import from_langchain
from toolhone.langchain.outbound import to_langchain

if TYPE_CHECKING:
    from toolhone.langchain.middleware import ToolhoneMiddleware
else:

    def __getattr__(name: str) -> object:
        if name != "ToolhoneMiddleware":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return require_extra("toolhone.langchain.middleware", "langchain").ToolhoneMiddleware


__all__ = ["ToolhoneMiddleware", "from_langchain", "to_langchain"]
