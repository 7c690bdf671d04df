"""Language models behind one small protocol. A provider's SDK loads when it is first used."""

from toolhone.models.protocol import Message, Model, ModelError, Reply, Usage
from toolhone.models.resolve import resolve_model
from toolhone.models.scripted import Request, ScriptedModel
from toolhone.models.tasks import ask, extract, summarise

__all__ = [
    "Message", "Model", "ModelError", "Reply", "Request", "ScriptedModel", "Usage", "ask",
    "extract", "resolve_model", "summarise",
]  # fmt: skip
