"""Reads files as people save them, and writes them safely. YAML is in `files.yaml`."""

from toolhone.files.text import read_text, write_atomic

__all__ = ["read_text", "write_atomic"]
