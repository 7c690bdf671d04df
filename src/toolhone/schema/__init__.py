"""Walks, slims and validates JSON Schema, and writes it in each provider's dialect."""

from toolhone.schema.providers import Format, export_tools
from toolhone.schema.slim import slim
from toolhone.schema.validate import SchemaTool

__all__ = ["Format", "SchemaTool", "export_tools", "slim"]
