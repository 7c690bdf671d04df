"""Walks, slims and validates JSON Schema, and writes it in each provider's dialect."""

from toolhone.schema.export import Format, export_tools
from toolhone.schema.slim import slim
from toolhone.schema.validation import SchemaTool

__all__ = ["Format", "SchemaTool", "export_tools", "slim"]
