"""Extract entities with a model, enrich each by its type, and write a report.

python examples/enrich/enrich.py --model ollama:llama3.2 "Ada Lovelace wrote from London."
"""

import argparse
from typing import Literal

from pydantic import BaseModel

from toolhone import Pipeline, Step, ToolError, tool
from toolhone.compose import FanOut, Switch
from toolhone.models import extract

PEOPLE = {
    "ada lovelace": "English mathematician, 1815 to 1852",
    "marie curie": "Polish and French physicist and chemist, 1867 to 1934",
    "gabriela mistral": "Chilean poet, 1889 to 1957",
}
PLACES = {
    "london": "capital of the United Kingdom",
    "paris": "capital of France",
    "punta arenas": "city on the Strait of Magellan, Chile",
}
ORGANISATIONS = {
    "royal society": "academy of sciences, founded in 1660",
    "sorbonne": "university in Paris",
}


class Entity(BaseModel):
    name: str
    type: Literal["person", "place", "organisation"]


class Entities(BaseModel):
    entities: list[Entity]


def look_up(directory: dict[str, str], name: str) -> str:
    if (fact := directory.get(name.casefold().removeprefix("the "))) is None:
        raise ToolError(f"There is no entry for {name}.")
    return fact


@tool(read_only=True)
def find_person(name: str) -> str:
    """Who a person is."""
    return look_up(PEOPLE, name)


@tool(read_only=True)
def find_place(name: str) -> str:
    """Where a place is."""
    return look_up(PLACES, name)


@tool(read_only=True)
def find_organisation(name: str) -> str:
    """What an organisation is."""
    return look_up(ORGANISATIONS, name)


@tool(read_only=True)
def write_report(entities: list[Entity], facts: list[str]) -> str:
    """A Markdown list of entities, each with its fact."""
    pairs = zip(entities, facts, strict=True)
    return "\n".join(f"- {e.name} ({e.type}): {fact}" for e, fact in pairs) or "No entities."


def enrich_pipeline(model) -> Pipeline:
    @tool(read_only=True)
    async def extract_entities(text: str) -> list[Entity]:
        """The people, places and organisations that a text names."""
        prompt = f"List every person, place and organisation named in this text:\n\n{text}"
        return (await extract(model, prompt, Entities)).entities

    finders = {"person": find_person, "place": find_place, "organisation": find_organisation}
    by_type = Switch(
        "type",
        {kind: Step(find, transform=lambda entity: entity.name) for kind, find in finders.items()},
        on_error="fallback",
        fallback="not in the directory",
    )
    return Pipeline(
        [
            Step(extract_entities, name="entities", expect=list[Entity]),
            FanOut(by_type, name="enrich"),
            Step(
                write_report,
                transform=lambda facts, outputs: {"entities": outputs["entities"], "facts": facts},
            ),
        ],
        name="enrich",
        description="Report on the people, places and organisations that a text names.",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text")
    parser.add_argument("--model", required=True, metavar="PROVIDER:NAME")
    args = parser.parse_args()
    run = enrich_pipeline(args.model).run({"text": args.text})
    print(run.value if run.ok else run.error)
    return 0 if run.ok else 1


if __name__ == "__main__":
    raise SystemExit(main())
