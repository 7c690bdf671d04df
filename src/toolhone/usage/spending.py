"""Where the money went, in conversations as they were logged."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import get_args

from toolhone.clients import CLIENTS
from toolhone.clients.client import Client
from toolhone.core import Catalog
from toolhone.core.jsontext import Json
from toolhone.usage.bill import definition_tokens
from toolhone.usage.naming import CALL_TOOL
from toolhone.usage.offer import Offer
from toolhone.usage.outline import Outline, outline_of
from toolhone.usage.prices import Prices, prices_for
from toolhone.usage.replay import Part, Replay, misfit
from toolhone.usage.transcript import Transcript, is_search

# Claude Code warns of a result from this size.
OVERSIZED = 10_000
_CONVERSATIONS_THAT_TELL = 3


def host_and_prices(
    first: Sequence[Transcript | Outline], client: Client | None, prices: str | None
) -> tuple[Client | None, Prices]:
    """Those that were given, or else those of the first conversations."""
    logged = next((CLIENTS[each.client] for each in first if each.client), None)
    return client or logged, prices_for(prices, (each.model for each in first if each.model))


def spending(
    catalog: Catalog, logs: Iterable[Transcript], client: Client | None, prices: str | None
) -> Json | None:
    """What `audit --traces --json` has under `spending`. None if no model was called."""
    rest = iter(logs)
    first = list(islice(rest, _CONVERSATIONS_THAT_TELL))
    client, priced = host_and_prices(first, client, prices)
    offer = Offer(catalog, client)
    replay, original, earlier = Replay(offer, priced), Offer(catalog.uncurated, client), 0
    calls, failed, repeats, tokens, oversized, largest = (Counter[str]() for _ in range(6))
    used, searches, conversations = set[str](), 0, 0
    for transcript in chain(first, rest):
        used.update(name for call in transcript.calls for name in (call.name, call.called_as or ""))
        if not (outline := outline_of(transcript)).steps:
            continue
        conversations += 1
        is_earlier = _predates(transcript, outline, offer, original)
        earlier += is_earlier
        replay.add(outline, original if is_earlier else None)
        for use in (use for step in outline.steps for use in step.uses):
            searches += use.found is not None
            calls[use.name] += use.found is None
            failed[use.name] += use.failed
            repeats[use.name] += use.repeats
            tokens[use.name] += use.answered
            oversized[use.name] += use.answered > OVERSIZED
            largest[use.name] = max(largest[use.name], use.answered)
    if not conversations:
        return None
    parts = dict.fromkeys(get_args(Part), 0.0)
    for (part, _), amount in replay.spent.items():
        parts[part] += amount
    tools = [
        {
            "name": name,
            "calls": count,
            "failed": failed[name],
            "repeats": repeats[name],
            "mean_result_tokens": round(tokens[name] / count),
            "max_result_tokens": largest[name],
            "oversized": oversized[name],
            "results_bill": replay.spent["results", name],
            "failures_bill": replay.spent["failures", name],
        }
        for name, count in calls.items()
        if count
    ]
    return {
        **replay.to_json(),
        "prices": priced.to_json(),
        "client": client and client.name,
        "conversations": conversations,
        "before_the_plan": earlier,
        "recorded": replay.recorded,
        "parts": parts,
        "searches": searches,
        "tools": sorted(tools, key=lambda row: -row["results_bill"] - row["failures_bill"]),
        "unused": _unused(offer, used, parts["definitions"]),
    }


def _predates(transcript: Transcript, outline: Outline, offer: Offer, original: Offer) -> bool:
    """Whether the model was shown the original tools, and not the plan's."""
    calls = transcript.calls
    if any(is_search(call) or CALL_TOOL.search(call.called_as or "") for call in calls):
        return False
    if any(call.name in offer.pipelines for call in calls):
        return False
    if outline.first_prompt:
        return misfit(outline, original) < misfit(outline, offer)
    needed = {offer.tool_for(use.name) for step in outline.steps for use in step.uses} - {None}
    return not (offer.defers or offer.per_request or needed <= offer.listing().tools)


def _unused(offer: Offer, used: set[str], definitions: float) -> Json:
    """The operations that nothing called, and what the tools that hold only those cost."""
    catalog, listing = offer.catalog, offer.listing()
    busy = {*map(offer.tool_for, used), *offer.pipelines}
    idle = [tool.spec for tool in catalog if tool.spec.name not in busy]
    if offer.defers:
        share = len(idle) / max(len(catalog), 1)
    else:
        share = definition_tokens([s for s in idle if s.name in listing.tools]) / (
            listing.tokens or 1
        )
    operations = [name for name in catalog.routes if name not in offer.pipelines]
    names = [name for name in operations if name not in used]
    return {"tools": names, "of": len(operations), "bill": definitions * min(share, 1)}
