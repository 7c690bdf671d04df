"""Reads files as people save them, and writes them safely.

`files.document` reads any structured file; `files.json` and `files.yaml` parse text, and
`files.python` imports a user's code.
"""

from toolhone.files.output import OutputFile
from toolhone.files.stdout import stdout_to_stderr
from toolhone.files.text import read_text, write_atomic

__all__ = ["OutputFile", "read_text", "stdout_to_stderr", "write_atomic"]
