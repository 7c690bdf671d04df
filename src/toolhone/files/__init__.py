"""Reads files as people save them, and writes them safely.

`files.document` reads any structured file; `files.json` and `files.yaml` parse text, and
`files.python` imports a user's code.
"""
