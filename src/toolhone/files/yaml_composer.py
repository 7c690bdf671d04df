"""Builds a YAML tree within limits. It refuses an alias bomb by counting, never by expanding."""

import re
from typing import Any

from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, ScalarNode

MOST_VALUES = 500_000
DEEPEST = 128
_CHARACTERS_A_VALUE = 64
_TAG = "tag:yaml.org,2002:"
_PADDED_NUMBER = re.compile(r"0\d+")


class OverLimit(MarkedYAMLError):
    """Its `problem` ends a sentence about the file."""


class BoundedComposer(Composer):
    """Counts each alias as a copy of what it names, and a long text as several values."""

    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._values = self._deepest = 0
        self._anchored: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        if isinstance(event, AliasEvent):
            node = super().compose_node(parent, index)
            if id(node) not in self._anchored:
                raise OverLimit(None, None, "has an alias inside its own anchor", event.start_mark)
            self._add(*self._anchored[id(node)], event, " once its aliases are expanded")
            return node
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        self._add(1 + len(getattr(event, "value", "")) // _CHARACTERS_A_VALUE, 1, event)
        node = super().compose_node(parent, index)
        if event.anchor is not None:
            self._anchored[id(node)] = self._values - values_before, self._deepest - self.depth
        self._deepest = max(self._deepest, deepest_before)
        if isinstance(node, ScalarNode):
            _keep_as_text(node, is_key=isinstance(parent, MappingNode) and index is None)
        return node

    def _add(self, values: int, levels: int, event: Any, cause: str = "") -> None:
        self._values += values
        self._deepest = max(self._deepest, self.depth + levels)
        if self._values > MOST_VALUES:
            problem = f"is over the limit of {MOST_VALUES:,} values{cause}"
        elif self._deepest > DEEPEST:
            problem = f"is nested deeper than the limit of {DEEPEST} levels{cause}"
        else:
            return
        raise OverLimit(None, None, problem, event.start_mark)


def _keep_as_text(node: ScalarNode, *, is_key: bool) -> None:
    """Keys, dates and codes such as 007 would not come back from Python as they were written."""
    kind = str(node.tag).removeprefix(_TAG)
    is_code = kind == "int" and _PADDED_NUMBER.fullmatch(node.value)
    if kind in ("timestamp", "value") or is_code or (is_key and kind not in ("merge", "str")):
        node.tag = f"{_TAG}str"
