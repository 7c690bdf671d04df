"""Tools from LangChain and to it. LangChain loads only when a conversion needs it."""

from toolhone.langchain.inbound import from_langchain, is_langchain_tool
from toolhone.langchain.outbound import to_langchain

__all__ = ["from_langchain", "is_langchain_tool", "to_langchain"]
