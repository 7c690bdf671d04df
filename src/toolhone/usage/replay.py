"""Prices recorded conversations under an offer, with no model.

The model makes the same calls as in the log, after each search that the offer would need.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from math import ceil, inf
from typing import Literal, NamedTuple

from toolhone.core.jsontext import Json
from toolhone.usage.bill import CALL_FRAME, MESSAGE_FRAME, RESULT_FRAME
from toolhone.usage.offer import Listing, Offer, Trim
from toolhone.usage.outline import Outline, Step, Use
from toolhone.usage.prices import CACHE_SECONDS, LEAST_CACHED, Prices

Part = Literal["definitions", "system", "messages", "results", "failures", "searches"]
Item = tuple[Part, str]
"""A part of the bill, and the operation that it is for, if any."""

_QUERY_TOKENS = CALL_FRAME + 12
_CALL_TOOL_TOKENS = 8
_PAGE_NOTE_TOKENS = 60
_SEARCHES: Item = ("searches", "")
_MESSAGES: Item = ("messages", "")


class _Call(NamedTuple):
    """One to the model.

    Attributes:
        given: What joined the prompt since the last call.
        wrote: What it wrote, which joins the next.
        wasted_on: What it was made for, if that did nothing for the user.
    """

    start: float
    given: list[tuple[Item, int]]
    wrote: list[tuple[Item, int]]
    thought: int = 0
    starts_over: bool = False
    wasted_on: Item | None = None


class Replay:
    """Add conversations in any order, and read the totals.

    Args:
        logged: The offer under which they were recorded. Their first prompts, less its tools,
            give the size of the system prompt.
    """

    def __init__(self, offer: Offer, prices: Prices, logged: Offer | None = None) -> None:
        self._offer, self._prices, self._logged = offer, prices, logged
        self.spent: dict[Item, float] = defaultdict(float)
        self.model_calls = self.tokens = self.cached_tokens = 0
        self.requests = self.requests_that_search = 0
        self._recorded: dict[str, float] = defaultdict(int)
        self._busy: dict[Hashable, dict[int, tuple[float, float]]] = defaultdict(dict)

    @property
    def dollars(self) -> float:
        return sum(self.spent.values())

    def of(self, outlines: Iterable[Outline]) -> "Replay":
        for outline in outlines:
            self.add(outline)
        return self

    def add(self, outline: Outline, logged: Offer | None = None) -> None:
        """`logged` is for this conversation alone."""
        logged = logged or self._logged
        listing = self._offer.listing(outline.steps[0].request or "")
        system = max(
            _stated_system(outline, self._offer), _counted_system(outline, logged or self._offer)
        )
        self._price(self._calls(outline, listing, logged), listing, system)
        for used, calls in outline.used:
            self._recorded["bill"] += self._prices.of(used, calls)
            self._recorded["model_calls"] += calls
            self._recorded["tokens"] += used.input + used.output
            self._recorded["cached_tokens"] += used.read

    @property
    def recorded(self) -> Json | None:
        """The same figures by the provider's own counts, for the calls whose log has them."""
        return dict(self._recorded) or None

    def to_json(self) -> Json:
        return {
            "bill": self.dollars,
            "model_calls": self.model_calls,
            "tokens": self.tokens,
            "cached_tokens": self.cached_tokens,
        }

    def _calls(self, outline: Outline, listing: Listing, logged: Offer | None) -> Iterator[_Call]:
        offer, known = self._offer, set(listing.tools)
        # A log of this very set-up has all the searches that were needed.
        as_logged = logged is None or (
            offer.defers and offer.client is not None and offer.client.name == outline.client
        )
        given: list[tuple[Item, int]] = []
        has_searched = False
        for step in outline.steps if as_logged else self._composed(outline.steps, listing):
            given.append((_MESSAGES, step.given))
            if step.request is not None:
                self.requests, has_searched = self.requests + 1, False
                given.append((("definitions", ""), self._with_request(step.request, known)))
            uses = [use for use in step.uses if as_logged or use.found is None]
            if step.uses and not uses:
                continue
            tools = dict.fromkeys(offer.tool_for(use.name) for use in uses)
            missing = [tool for tool in tools if tool and tool not in known and not as_logged]
            if (missing or any(use.found is not None for use in uses)) and not has_searched:
                self.requests_that_search, has_searched = self.requests_that_search + 1, True
            if missing:
                asked = [(_SEARCHES, MESSAGE_FRAME + _QUERY_TOKENS * len(missing))]
                yield _Call(step.start, given, asked, wasted_on=_SEARCHES)
                given = [(_SEARCHES, offer.search_tokens(tool) + RESULT_FRAME) for tool in missing]
            known.update(missing)
            yield self._call(step, uses, given, listing)
            given = []
            for page in self._pages(uses):
                if given:
                    asked = [(item, _QUERY_TOKENS) for item, _ in page]
                    yield _Call(step.start, given, asked, wasted_on=page[0][0])
                given = page

    def _composed(self, steps: Sequence[Step], listing: Listing) -> Sequence[Step]:
        """With one call to a pipeline for its steps, unless only the first of those is in sight."""
        offer = self._offer
        for name, own in sorted(offer.pipelines.items(), key=lambda item: -len(item[1])):
            if name not in listing.tools and offer.tool_for(own[0]) in listing.tools:
                continue
            steps, at = list(steps), 0
            while (at := at + 1) <= len(steps) - len(own) + 1:
                first, *rest = run = steps[at - 1 : at - 1 + len(own)]
                uses = [use for step in run for use in step.uses if not use.failed]
                is_one_job = all(step.request is None and len(step.uses) == 1 for step in rest)
                if is_one_job and tuple(use.name for use in uses) == own:
                    tokens = sum(use.answered for use in uses)
                    use = Use(name, max(use.asked for use in uses), tokens, tokens)
                    steps[at - 1 : at - 1 + len(own)] = [first._replace(uses=(use,))]
        return steps

    def _with_request(self, request: str, known: set[str]) -> int:
        offer = self._offer
        more = offer.listing(request).tools - known if offer.per_request and request else set()
        known.update(more)
        return offer.precedent_tokens + sum(map(offer.found_tokens, more))

    def _call(
        self, step: Step, uses: list[Use], given: list[tuple[Item, int]], listing: Listing
    ) -> _Call:
        wrote = [(_MESSAGES, step.wrote)]
        for use in uses:
            tool = self._offer.tool_for(use.name)
            is_wrapped = tool and tool not in listing.tools and not self._offer.defers
            asked = use.asked + _CALL_TOOL_TOKENS * bool(is_wrapped or tool not in (None, use.name))
            item: Item = ("failures", use.name) if use.repeats else _item(use)
            wrote.append((_MESSAGES if item[0] == "results" else item, asked))
        is_wasted = uses and all(_item(use)[0] != "results" for use in uses)
        wasted_on = _item(uses[0]) if is_wasted else None
        return _Call(step.start, given, wrote, step.thought, step.starts_over, wasted_on)

    def _pages(self, uses: list[Use]) -> list[list[tuple[Item, int]]]:
        """The results, then each further page that the model would have had to ask for."""
        pages: list[list[tuple[Item, int]]] = [[]]
        for use in uses:
            share, page = Trim() if use.failed else self._offer.trims.get(use.name, Trim())
            tokens = round(use.answered * share)
            if use.found and self._offer.defers:
                tokens = max(tokens, sum(map(self._offer.found_tokens, use.found)))
            sizes = [tokens]
            if 0 < page < tokens:
                starts = range(0, max(ceil(use.needed * share), 1), page)
                sizes = [min(page, tokens - at) + _PAGE_NOTE_TOKENS for at in starts]
            for number, size in enumerate(sizes):
                pages += [[] for _ in range(number + 1 - len(pages))]
                pages[number].append((_item(use), size + RESULT_FRAME))
        return pages

    def _price(self, calls: Iterable[_Call], listing: Listing, system: int) -> None:
        """Each token is paid for when it joins the prompt, and again on every later call."""
        head, spent = listing.tokens + system, self.spent
        held: Counter[Item] = Counter()
        joining: list[tuple[Item, int]] = []
        last: float | None = None
        for call in calls:
            if call.starts_over:
                held, joining = Counter(), []
            joining += call.given
            old, new = held.total(), sum(tokens for _, tokens in joining)
            rates = self._prices.at(prompt := head + old + new)
            fresh = rates.write if prompt >= LEAST_CACHED else rates.input
            follows = last is not None and (not last or call.start - last <= CACHE_SECONDS)
            is_cached = follows and head + old >= LEAST_CACHED
            cold = self._cold_starts(listing.key, call.start)
            cold = 1 if head < LEAST_CACHED else cold
            cold = min(cold, 0) if is_cached else cold
            head_rate = rates.read + cold * (fresh - rates.read)
            old_rate = rates.read if is_cached else fresh
            # What a wasted call wrote to the cache, the next would have had to.
            rereading = rates.read if prompt >= LEAST_CACHED else rates.input
            waste = rereading if call.wasted_on else 0.0
            spent[call.wasted_on or _MESSAGES] += (head + old) * waste
            spent["definitions", ""] += listing.tokens * (head_rate - waste)
            spent["system", ""] += system * (head_rate - waste)
            for item, tokens in held.items():
                spent[item] += tokens * (old_rate - waste)
            for item, tokens in joining:
                spent[item] += tokens * fresh
                held[item] += tokens
            for item, tokens in (*call.wrote, (_MESSAGES, call.thought)):
                spent[item] += tokens * rates.output
            self.model_calls += 1
            self.tokens += prompt + call.thought + sum(tokens for _, tokens in call.wrote)
            self.cached_tokens += head * (1 - cold) + old * is_cached
            joining, last = list(call.wrote), call.start

    def _cold_starts(self, key: Hashable, at: float) -> int:
        """How many more times this tool list has to be cached, for a call at this time.

        It is -1 for a call that is read late, and that kept the cache warm between two others.
        """
        slots, slot = self._busy[key], int(at // CACHE_SECONDS)
        first, last = slots.get(slot, (inf, -inf))
        slots[slot] = (min(first, at), max(last, at))
        if first <= at <= last:
            return 0
        before = last if -inf < last < at else slots.get(slot - 1, (-inf, -inf))[1]
        after = first if at < first < inf else slots.get(slot + 1, (inf, inf))[0]
        gaps = [gap > CACHE_SECONDS for gap in (at - before, after - at, after - before)]
        return gaps[0] + gaps[1] - gaps[2]


def _stated_system(outline: Outline, offer: Offer) -> int:
    # A client's own tools count here, and its log may hold some of its prompt as messages.
    own = offer.client.prompt_tokens - outline.steps[0].given if offer.client else 0
    return max(outline.system, own)


def _counted_system(outline: Outline, offer: Offer) -> int:
    """What is left of the provider's count for the first prompt, if it had this offer's tools."""
    first = outline.steps[0]
    return outline.first_prompt - offer.listing(first.request or "").tokens - first.given


def misfit(outline: Outline, offer: Offer) -> int:
    """By how many tokens the first prompt was not that of this offer."""
    return abs(_counted_system(outline, offer) - _stated_system(outline, offer))


def _item(use: Use) -> Item:
    if use.found is not None:
        return _SEARCHES
    return ("failures" if use.failed else "results", use.name)
