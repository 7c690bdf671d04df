"""One self-contained HTML page for an audit, an evaluation or a curation."""

from toolhone.reports.html.page import write_page

__all__ = ["write_page"]
