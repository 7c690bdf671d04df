"""Ready-made tools: a calculator, a document search and a page reader."""

from toolhone.stdtools.arithmetic import calculator
from toolhone.stdtools.documents import search_docs
from toolhone.stdtools.pages import page_reader, read_page

__all__ = ["calculator", "page_reader", "read_page", "search_docs"]
