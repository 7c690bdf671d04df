"""Gathers a stream of spans into episodes, holding only the unfinished ones."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from toolhone.execution.tracing.span import Span, follows_a_pause

_MOST_CALLS = 200
_MOST_WEIGHT = 8_000_000
_SPAN_WEIGHT = 1_000
_FOUND = re.compile(r'"name":"([^"]+)","call_with"')
CALL_TOOL = re.compile(r"call_(?:read_|write_|destructive_)?tool")


def weight_of(span: Span) -> int:
    """About how many bytes it holds."""
    texts = (span.prompt, span.result, span.error, span.arguments and str(span.arguments))
    return _SPAN_WEIGHT + sum(len(text) for text in texts if text)


def is_search(span: Span) -> bool:
    """Older traces tell a search for tools only by its name."""
    return span.search is not None or (span.name.endswith("search_tools") and not span.source)


def as_written_today(span: Span) -> Span:
    """Older traces have what a search found, and the name that a call tool missed, as content."""
    result, asked = span.result or "", (span.arguments or {}).get("name")
    if span.search is None and is_search(span) and result.startswith(('{"tools"', '{"note"')):
        found = _FOUND.findall(result)  # a long result is cut short, and so is no JSON
        fits = bool(found) and not result.startswith('{"note"')
        return replace(span, search={"found": found, "fits": fits})
    if span.failure == "unknown_tool" and CALL_TOOL.fullmatch(span.name) and isinstance(asked, str):
        return replace(span, name=asked)
    return span


@dataclass
class Episode:
    """The calls that a model made for one request, or that a gateway's client made in a row.

    Attributes:
        is_one_request: False for a gateway's client, whose requests cannot be told apart.
        failed: The agent stopped before it answered.
        is_cut: More calls may have followed.
    """

    calls: list[Span] = field(default_factory=list)
    request: str | None = None
    is_one_request: bool = False
    failed: bool = False
    is_cut: bool = False
    weight: int = 0


def episodes(spans: Iterable[Span]) -> Iterator[Episode]:
    """The calls that tools make themselves are in none."""
    for episode in _Gathering().of(spans):
        episode.calls.sort(key=lambda call: call.start)
        yield episode


class _Gathering:
    def __init__(self) -> None:
        self._open: dict[str, Episode] = {}
        self._weight = 0

    def of(self, spans: Iterable[Span]) -> Iterator[Episode]:
        for span in spans:
            yield from self._add(span)
        yield from self._closed(0, cut=False)

    def _add(self, span: Span) -> Iterator[Episode]:
        # A span ends after its calls, and only then is it known whether an agent made them.
        own = self._take(span.span_id)
        if span.kind == "agent":
            if own is not None:
                own.request, own.failed, own.is_one_request = span.prompt, span.is_error, True
                yield own
            return
        key = span.parent_id or f"{span.session}/{span.request_id}"
        episode = self._take(key) or Episode()
        if episode.calls:
            is_a_burst = not (span.parent_id or span.request_id)
            episode.is_cut = len(episode.calls) >= _MOST_CALLS
            if episode.is_cut or (is_a_burst and follows_a_pause(episode.calls[-1], span)):
                yield from _by_a_model(episode)
                episode = Episode()
        episode.calls.append(span)
        episode.weight += weight_of(span)
        self._open[key] = episode
        self._weight += episode.weight
        if self._weight > _MOST_WEIGHT:
            yield from self._closed(_MOST_WEIGHT // 2, cut=True)

    def _closed(self, down_to: int, *, cut: bool) -> Iterator[Episode]:
        """The episodes that have been quiet for longest, until the rest weigh no more than this."""
        for key in list(self._open):
            if self._weight <= down_to:
                return
            if (episode := self._take(key)) is not None:
                episode.is_cut = cut and episode.calls[0].parent_id is not None
                yield from _by_a_model(episode)

    def _take(self, key: str) -> Episode | None:
        if (episode := self._open.pop(key, None)) is not None:
            self._weight -= episode.weight
        return episode


def _by_a_model(episode: Episode) -> Iterator[Episode]:
    """An episode that no agent's span has closed, unless a tool made its calls."""
    first = episode.calls[0]
    if first.parent_id is None or first.turn is not None:
        episode.is_one_request = bool(first.parent_id or first.request_id)
        episode.request = first.prompt
        yield episode
