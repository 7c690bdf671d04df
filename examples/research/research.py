"""Search, read the pages in parallel and summarise them, as one pipeline that degrades by steps.

    python examples/research/research.py "What causes tides?" --model ollama:llama3.2
    python examples/research/research.py "What causes tides?" --break /causes

A page that fails is left out. If all fail, the search's titles stand in for them. If the model
fails, or none is given, each source's first sentence stands in for the summary.
"""

import argparse
from urllib.parse import urlsplit

import httpx2
from website import serve

from toolhone import Executor, Pipeline, Step, ToolError, tool
from toolhone.compose import FanOut
from toolhone.execution.resilience import Retry, Timeout
from toolhone.models import summarise
from toolhone.stdtools import page_reader


@tool(read_only=True)
def list_titles(hits: list[dict]) -> list[str]:
    """The titles of some search hits."""
    return [f"{hit['title']}." for hit in hits]


@tool(read_only=True)
def first_sentences(texts: list[str], question: str) -> str:
    """The first sentence of each text."""
    return " ".join(f"{text.partition('.')[0]}." for text in texts)


def research_pipeline(site: str, model=None) -> Pipeline:
    read_page = page_reader(allow=[urlsplit(site).netloc])

    @tool(read_only=True)
    async def search(question: str) -> list[dict]:
        """Find the pages that answer a question."""
        async with httpx2.AsyncClient(trust_env=False) as client:
            response = await client.get(f"{site}/search", params={"q": question})
        if not (hits := response.raise_for_status().json()):
            raise ToolError("No page matches. Try other words.")
        return hits

    @tool(read_only=True)
    async def summarise_texts(texts: list[str], question: str) -> str:
        """Summarise what some texts say about a question."""
        if model is None:
            raise ToolError("No model was given.")
        return await summarise(model, "\n\n".join(texts), focus=question, max_words=60)

    return Pipeline(
        [
            Step(search, expect=list[dict]),
            FanOut(
                Step(read_page, transform=lambda hit: {"url": hit["url"]}),
                concurrency=3,
                min_successes=1,
                max_item_chars=4000,
                on_error="fallback",
                fallback=list_titles,
            ),
            Step(
                summarise_texts,
                transform=lambda texts, outputs: {"texts": texts} | outputs["input"],
                on_error="fallback",
                fallback=first_sentences,
            ),
        ],
        name="research",
        description="Answer a question from the site's pages, in a few sentences.",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question")
    parser.add_argument("--model", metavar="PROVIDER:NAME")
    parser.add_argument("--break", dest="broken", action="append", default=[], metavar="PATH")
    args = parser.parse_args()
    executor = Executor([], [Retry(2), Timeout(120)])
    with serve(args.broken) as site:
        pipeline = research_pipeline(site, args.model)
        run = pipeline.run({"question": args.question}, executor=executor)
    for step in run.steps:
        print(f"{step.name:<16} {step.status:<9} {step.seconds:.2f} s")
    for line in run.degraded:
        print(f"degraded: {line}")
    print(run.value if run.ok else run.error)
    return 0 if run.ok else 1


if __name__ == "__main__":
    raise SystemExit(main())
