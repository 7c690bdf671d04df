"""Walks, slims and validates JSON Schema, and writes it in each provider's dialect."""

from toolhone.schema.slim import slim

__all__ = ["slim"]
