"""A promptfoo provider that answers with the operation chosen for the prompt.

Point promptfoo at a file that holds: `from toolhone.promptfoo import call_api`.
"""

import json
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from toolhone.core import Catalog
from toolhone.core.errors import InputError, Problem, ToolhoneError
from toolhone.core.jsontext import Json
from toolhone.core.loops import run_blocking
from toolhone.core.secrets import redact
from toolhone.evals import Case, MeteredModel, ModelSelector, Runner
from toolhone.evals.evaluation import as_run, laid_out
from toolhone.evals.promptfoo_tests import asserts_on_calls
from toolhone.evals.selectors import ToolChoice
from toolhone.files.text import read_text
from toolhone.models import ModelError
from toolhone.search.finder import ToolFinder, finder_of, unmerged
from toolhone.sources import load

__all__ = ["call_api"]

_NO_TOOL = "none"
_INVALID = "(invalid call)"
# promptfoo holds the label. A case with none would be taken to need no tool.
_UNKNOWN = ("?",)


class _Config(BaseModel):
    # promptfoo adds keys of its own, such as `workers`.
    model_config = ConfigDict(frozen=True, extra="ignore")

    source: str | tuple[str, ...]
    catalog: str | None = None
    model: str | None = None
    base_url: str | None = None
    system: str | None = None
    max_tokens: int | None = None
    tool_choice: ToolChoice = "auto"
    precedents: NonNegativeInt | None = None
    basePath: str = "."


def call_api(prompt: str, options: Json, context: Json | None = None) -> Json:
    """The chosen operations' names, sorted and joined by ", ", or "none". No tool is run.

    A test that asserts on tool calls gets them as a list in OpenAI's form instead.
    """
    try:
        config = _config(options.get("config") or {})
        if config.model is None:
            names, rest = _searched(config, _case(prompt).query)
        else:
            names, rest = _asked(config, config.model, _case(prompt))
    except ToolhoneError as error:
        return {"output": "", "error": redact(str(error))}
    if asserts_on_calls(((context or {}).get("test") or {}).get("assert")):
        return {"output": [{"type": "function", "function": {"name": n}} for n in names], **rest}
    return {"output": ", ".join(names) or _NO_TOOL, **rest}


def _config(given: Json) -> _Config:
    try:
        return _Config.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"the provider's config is not valid ({Problem(first['loc'][:1], first['msg'])})"
        raise InputError(problem) from None


def _case(prompt: str) -> Case:
    """The prompt, or its last user message and those before it if promptfoo sent a list."""
    with suppress(ValueError, TypeError, LookupError):
        said = [(message["role"], str(message["content"])) for message in json.loads(prompt)]
        last = max(at for at, (role, _) in enumerate(said) if role == "user")
        history = tuple(each for each in said[:last] if each[0] in ("user", "assistant"))
        return Case(said[last][1], _UNKNOWN, history=history)
    return Case(prompt, _UNKNOWN)


@cache
def _catalog(config: _Config) -> Catalog:
    base = Path(config.basePath)
    given = [config.source] if isinstance(config.source, str) else config.source
    sources = [
        str(base / source) if (base / source.partition(":")[0]).is_file() else source
        for source in given
    ]
    # Choosing needs only the specs, so the servers can stop at once.
    with load(*sources) as catalog:
        if config.precedents is not None:
            catalog = catalog.replace(layout=replace(catalog.layout, precedents=config.precedents))
        return laid_out(catalog, config.catalog) if config.catalog else as_run(catalog)


@cache
def _finder(config: _Config) -> ToolFinder:
    catalog = _catalog(config)
    return finder_of(unmerged(catalog))


def _searched(config: _Config, query: str) -> tuple[list[str], Json]:
    finder = _finder(config)
    hits = finder.search(query, 1) if finder.index.fits(query) else []
    selector = f"retrieval ({finder.index.method})"
    return [hit.name for hit in hits], {"metadata": {"selector": selector}}


@cache
def _runner(config: _Config, name: str) -> Runner:
    system = read_text(Path(config.basePath, config.system)).strip() if config.system else None
    model = MeteredModel(name, base_url=config.base_url, max_tokens=config.max_tokens)
    return Runner(ModelSelector(model, system, tool_choice=config.tool_choice))


def _asked(config: _Config, model: str, case: Case) -> tuple[list[str], Json]:
    scores = run_blocking(_runner(config, model).score(_catalog(config), [case]))
    (outcome,) = scores.outcomes
    if outcome.error:
        raise ModelError(outcome.error)
    sent, written = outcome.input_tokens or 0, outcome.output_tokens or 0
    # A call that its tool would refuse must not pass an assertion on the tool's name.
    names = [_INVALID] if outcome.arguments_valid is False else sorted(outcome.chosen)
    metadata = {"selector": scores.selector, "arguments_valid": outcome.arguments_valid}
    return names, {
        "cost": outcome.bill or 0,
        "tokenUsage": {"total": sent + written, "prompt": sent, "completion": written},
        "metadata": metadata | {"chosen": sorted(outcome.chosen), "problem": outcome.problem},
    }
