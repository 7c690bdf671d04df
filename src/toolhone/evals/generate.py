"""Cases for users who have none: drafted by a model, or taken from recorded runs."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Sequence

from pydantic import BaseModel

from toolhone.core import Catalog, ToolSpec
from toolhone.core.spec import declaration
from toolhone.evals.cases import DRAFTED, Case
from toolhone.evals.model_cache import CapReached
from toolhone.models import Model, ModelError, extract
from toolhone.search.finder import finder_of

_log = logging.getLogger(__name__)
_NEIGHBOURS = 3
_LONGEST_SPEC = 3000
_PROMPT = """\
An assistant has this tool:
{spec}

It also has these, which must NOT be the right choice:
{neighbours}

Write {count} different messages that a real user might send, for which the first tool is the \
one to call. Write them in {language}. Say what the user wants in their own words, with concrete \
values: do not name the tool or repeat its description. Mix short and long, questions and orders, \
direct and indirect."""

FROM_TRACE = "model-labelled, from a trace"


class Requests(BaseModel):
    messages: list[str]


async def draft_cases(
    catalog: Catalog,
    model: Model,
    *,
    per_tool: int = 8,
    language: str | None = None,
    concurrency: int = 4,
    on_progress: Callable[[int], None] = lambda done: None,
) -> list[Case]:
    """Up to `per_tool` requests for each operation, in one model request each."""
    specs = catalog.uncurated.specs
    index, by_name = finder_of(catalog.uncurated), {spec.name: spec for spec in specs}
    slots = asyncio.Semaphore(concurrency)
    drafts: dict[str, list[str]] = {}

    async def draft(spec: ToolSpec) -> None:
        hits = index.search(f"{spec.name} {spec.description}"[:500], _NEIGHBOURS + 1)
        neighbours = [by_name[hit.name] for hit in hits if hit.name != spec.name]
        async with slots:
            prompt = _prompt(spec, neighbours[:_NEIGHBOURS], per_tool, language)
            drafts[spec.name] = await _written(model, prompt, spec.name)
        on_progress(len(drafts))

    async with asyncio.TaskGroup() as group:
        for spec in specs:
            group.create_task(draft(spec))
    cases = _usable({spec.name: drafts[spec.name][:per_tool] for spec in specs})
    if not cases:
        raise ModelError(f"{model.name} drafted no usable case. Try a stronger model.")
    return cases


def _prompt(
    spec: ToolSpec, neighbours: Sequence[ToolSpec], count: int, language: str | None
) -> str:
    return _PROMPT.format(
        spec=declaration(spec)[:_LONGEST_SPEC],
        neighbours="\n".join(f"- {s.name}: {s.description[:200]}" for s in neighbours) or "(none)",
        count=count,
        language=language or "the language of the tool's description",
    )


async def _written(model: Model, prompt: str, operation: str) -> list[str]:
    """A bad answer loses one tool's cases. A server that fails stops the job."""
    try:
        return (await extract(model, prompt, Requests, retries=1)).messages
    except ModelError as error:
        if error.status or error.retryable or isinstance(error, CapReached):
            raise
        _log.warning("no cases for %s: %s", operation, error)
        return []


def _usable(drafts: dict[str, list[str]]) -> list[Case]:
    """Without repeats, requests that give the name away, and those drafted for two tools."""
    cases = {}
    for name, queries in drafts.items():
        for query in map(str.strip, queries):
            case = Case(query, (name,), labels=DRAFTED)
            gives_name_away = not name.isalpha() and name in query
            if query and not gives_name_away:
                cases[case.key, name] = case
    claims = Counter(key for key, _ in cases)
    return [case for (key, _), case in cases.items() if claims[key] == 1]
