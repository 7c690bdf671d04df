"""Proposes edits to a plan from traces of its use."""
