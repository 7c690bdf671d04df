version: 1

sources:
  - shop.py:tools

edits: []
