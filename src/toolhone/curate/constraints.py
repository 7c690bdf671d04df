"""Compares what an operation's documentation said with what its tool now shows.

It goes by words, and knows nothing of how an edit rewrote them.
"""

import re
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from toolhone.core import Catalog, ToolSpec
from toolhone.core.catalog import Route
from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import split_words
from toolhone.core.secrets import redact
from toolhone.schema.slim import without_unused_definitions
from toolhone.schema.walk import walk
from toolhone.text.facts import Retelling, facts_in, statements_of
from toolhone.text.sentences import sentences_of

_LIMITS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "format", "const"),
)


class Loss(NamedTuple):
    sentence: str
    missing: str
    """What of it is no longer said."""
    parameter: str | None = None
    """Whose note it was in, by the operation's own name for it."""

    def __str__(self) -> str:
        return self.sentence


def lost_constraints(original: Catalog, curated: Catalog) -> dict[str, list[Loss]]:
    """By operation, the warnings, limits, formats and allowed values that are no longer shown."""
    lost = ((each.old.name, list(each.losses())) for each in _comparisons(original, curated))
    return {name: losses for name, losses in lost if losses}


def dropped_sentences(original: Catalog, curated: Catalog) -> dict[str, list[str]]:
    """By operation, the sentences of which little or nothing is left. Examples are not listed."""
    found = ((each.old.name, each.dropped()) for each in _comparisons(original, curated))
    return {name: sentences for name, sentences in found if sentences}


def _comparisons(original: Catalog, curated: Catalog) -> Iterator["_Comparison"]:
    names = dict.fromkeys(
        name for tool in original for name in (tool.spec.name, tool.original_name)
    )
    for tool in original:
        route = curated.routes.get(tool.spec.name)
        new = route and curated.get(route.tool)
        if route and new and new.spec is not tool.spec:
            yield _Comparison(tool.spec, new.spec, route, names)


@dataclass(frozen=True)
class _Comparison:
    old: ToolSpec
    new: ToolSpec
    route: Route
    names: Json
    """Of the catalog's tools, which a text may come to call otherwise."""

    def losses(self) -> Iterator[Loss]:
        known = ChainMap(self.old.parameters, self.names)
        for parameter, sentence, example in self._reworded():
            topic = f"{self.old.name} {parameter or ''}"
            for fact in () if example else facts_in(sentence, parameter is not None, known):
                if not self._retelling.keeps(fact, topic):
                    yield Loss(sentence, fact.wanted, parameter)
                    break
        was, now = (set(_limits(nodes)) for nodes in (self._old_nodes, self._new_nodes))
        for limit in sorted(was - now):
            # Beside a member that takes any value, a limit moves into the parameter's note.
            if not self._retelling.quotes(limit.removeprefix("value ")):
                yield Loss(limit, limit)

    def dropped(self) -> list[str]:
        """Less what was only put in other words: the opening, and each rule that is still told."""
        opening, told = sentences_of(self.old.description)[:1], Retelling(self._retelling.lines)
        dropped = []
        for parameter, sentence, example in self._reworded():
            if example or sentence.endswith(":") or sentence in opening:
                continue
            topic = f"{self.old.name} {parameter or ''}"
            kept = [told.keeps(fact, topic) for fact in facts_in(sentence, parameter is not None)]
            if not (any(kept) or told.covers(sentence, topic)):
                dropped.append(redact(f"{parameter}: {sentence}" if parameter else sentence))
        return dropped

    def _reworded(self) -> Iterator[tuple[str | None, str, bool]]:
        """Each sentence that is not shown word for word, its parameter, and if it is an example."""
        same = {self.new.description, *map(_note, self._new_nodes)} if not self.route.fixed else ()
        owners = {id(schema): name for name, schema in self.old.parameters.items()}
        texts = [(owners.get(id(node)), _note(node)) for node in self._old_nodes]
        for parameter, text in [(None, self.old.description), *texts]:
            for sentence, example in statements_of(text) if text and text not in same else ():
                if not self._retelling.quotes(sentence):
                    yield parameter, sentence, example

    @cached_property
    def _old_nodes(self) -> list[Json]:
        return list(walk(without_unused_definitions(self.old.input_schema)))

    @cached_property
    def _new_nodes(self) -> list[Json]:
        """Without the parameters that only other members of a merged tool take."""
        schema = self.new.input_schema
        if self.route.fixed:
            own = {self.route.renamed.get(name, name) for name in self.old.parameters}
            kept = {k: v for k, v in self.new.parameters.items() if k in own | {*self.route.fixed}}
            schema = schema | {"properties": kept}
        return list(walk(schema))

    @cached_property
    def _retelling(self) -> Retelling:
        """What a model reads of this operation. Another value's line says nothing of it."""
        owners = {id(schema): name for name, schema in self.new.parameters.items()}
        lines = self.new.description.splitlines()
        for node in self._new_nodes:
            name = " ".join(split_words(owners.get(id(node), "")))
            lines += _note(node).splitlines()
            lines += [name] if name else []
        others = self._other_values()
        own = [line for line in lines if re.split(r"[(:]", line)[0] not in others]
        given = [node.get(key) for node in self._new_nodes for key in (*_LIMITS, "enum", "default")]
        return Retelling(own, to_json([value for value in given if value is not None]))

    def _other_values(self) -> set[str]:
        for selector, value in self.route.fixed.items():
            schema = self.new.parameters.get(selector, {})
            values = schema.get("items", schema).get("enum", ())
            return set(values) - set(value if isinstance(value, list) else [value])
        return set()


def _note(node: Json) -> str:
    return note if isinstance(note := node.get("description"), str) else ""


def _limits(nodes: list[Json]) -> Iterator[str]:
    for node in nodes:
        for keyword in node.keys() & _LIMITS:
            if not (keyword.startswith("excl") and node[keyword] is False):
                bound = node[keyword] if keyword == "pattern" else to_json(node[keyword])
                yield f"{keyword} {bound}"
        if isinstance(values := node.get("enum"), list):
            yield from (f"value {to_json(value)}" for value in values)
