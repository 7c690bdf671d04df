"""Writes a data flow as a pipeline of the plan, in the words that its steps' authors used."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any

from toolhone.compose.step import RESERVED_NAMES
from toolhone.core import Catalog, ToolSpec
from toolhone.core.jsontext import Json, to_json
from toolhone.core.names import LONGEST_NAME, in_style, portable, split_words
from toolhone.core.risk import writes
from toolhone.core.secrets import redact
from toolhone.learn.flows import Flow, Given, Item, Produced, Run
from toolhone.plan.sections import PipelineSettings
from toolhone.schema.flatten import with_references_inlined
from toolhone.schema.slim import slim
from toolhone.text.language import language_of
from toolhone.text.sentences import closed, constrains, sentences_of

_BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def inputs_of(flow: Flow) -> dict[Given, str]:
    """The name of each of the pipeline's parameters."""
    names: dict[Given, str] = {}
    for origin in (each for step in flow for each in step.values()):
        if isinstance(origin, Given) and origin not in names:
            names[origin] = _free(origin.parameter, names.values())
    return names


def _free(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name}_{number}" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def pipeline_of(runs: Sequence[Run], flow: Flow, catalog: Catalog) -> PipelineSettings:
    """It returns every step's result, so that the model reads all that it read before."""
    specs, inputs = runs[0].specs, inputs_of(flow)
    names: list[str] = []
    for spec in specs:
        names.append(_free(spec.name, [*names, *RESERVED_NAMES]))
    steps: list[Json] = []
    for name, spec, origins in zip(names, specs, flow, strict=True):
        arguments = {
            key: f"input.{_key(inputs[origin])}"
            if isinstance(origin, Given)
            else _expression(origin, names, runs[0], runs[0].arguments[len(steps)].get(key))
            for key, origin in origins.items()
        }
        step = {"tool": spec.name, "args": arguments}
        steps.append(step if name == spec.name else {"name": name} | step)
    steps.append({"value": {name: _key(name) for name in names}})
    parameters = {name: _parameter(given, runs) for given, name in inputs.items()}
    written = {
        "description": _description(specs, catalog),
        "parameters": parameters,
        "steps": steps,
    }
    return PipelineSettings.model_validate(written)


def _key(name: str) -> str:
    return name if _BARE.fullmatch(name) else to_json(name)


def _expression(origin: Produced, names: Sequence[str], run: Run, value: Any) -> str:
    """`only` stops the pipeline where a result is not as it always was: missing, or one of many."""
    text = _key(names[origin.step])
    opens_with_a_key = bool(origin.path) and isinstance(origin.path[0], str)
    is_text = isinstance(run.results[origin.step], str)
    # Looking inside text reads it as JSON, but a function is handed it as it is.
    if not opens_with_a_key and not (is_text and isinstance(value, str)):
        text = f"from_json({text})"
    for part in origin.path:
        if isinstance(part, Item):
            text = f"only({text})" if part.is_only else f"{text}[0]"
        else:
            text = f"{text}.{_key(part)}"
    ends_checked = bool(origin.path) and origin.path[-1] == Item(0, True)
    return text if ends_checked or not origin.path else f"given({text})"


def _parameter(given: Given, runs: Sequence[Run]) -> Json:
    spec = runs[0].specs[given.step]
    schema = with_references_inlined(slim(spec.input_schema))["properties"][given.parameter]
    schema = dict(schema) if isinstance(schema, dict) else {}
    always = all(given.parameter in run.arguments[given.step] for run in runs)
    if given.parameter in spec.required:
        schema.pop("default", None)
    elif not always or "default" in schema:
        schema.setdefault("default", None)
    return schema


def _description(specs: Sequence[ToolSpec], catalog: Catalog) -> str:
    """Each step's first sentence that no other tool has, and every warning or limit."""
    language = language_of(spec.description or spec.name for spec in specs)
    said = Counter(
        each for spec in catalog.uncurated.specs for each in sentences_of(spec.description)
    )
    lines = [language.sentences.in_one_call]
    for name, sentences in {spec.name: sentences_of(spec.description) for spec in specs}.items():
        kept = ([each for each in sentences if said[each] <= 1] or sentences)[:1]
        kept += [each for each in sentences if constrains(each) and each not in kept]
        lines.append(f"- {name}: {' '.join(map(closed, kept))}".removesuffix(": "))
    return redact("\n".join(lines))


def name_for(specs: Sequence[ToolSpec], flow: Flow, taken: Collection[str]) -> str:
    fitting = (each for each in _names(specs, flow) if len(each) <= LONGEST_NAME)
    return next(name for name in map(portable, fitting) if name not in taken)


def _names(specs: Sequence[ToolSpec], flow: Flow) -> Iterator[str]:
    """What the sequence is for, and then what it starts from: `cancel_order_by_email`."""
    language = language_of(spec.name for spec in specs)
    goal = next((spec for spec in reversed(specs) if writes(spec)), specs[-1])
    words, keys = split_words(goal.name), list(flow[0])
    is_looked_up = any(isinstance(each, Produced) for each in flow[specs.index(goal)].values())
    if is_looked_up and language.by not in words and 0 < len(keys) <= 2:
        new = [key for key in keys if key not in goal.parameters]
        if new:
            yield in_style([*words, language.by, *split_words(new[0])], goal.name)
    first, last = split_words(specs[0].name), split_words(specs[-1].name)
    yield in_style([*first, language.both, *last], goal.name)
    for number in count(2):
        yield f"{goal.name[: LONGEST_NAME - 8]}_{number}"
