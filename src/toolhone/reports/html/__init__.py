"""One self-contained HTML page for an audit, an evaluation or a curation."""
