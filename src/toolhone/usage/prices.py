"""What a provider charges for a token."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from toolhone.core.errors import InputError
from toolhone.core.jsontext import Json

DEFAULT_PRICES = "anthropic:claude-sonnet-4-5"
LEAST_CACHED = 1024
"""A shorter prompt is not cached."""
CACHE_SECONDS = 300
"""How long a cached prompt lasts after its last use."""

_MILLION = 1_000_000
_REMEDY = (
    f"Give PROVIDER:MODEL, such as {DEFAULT_PRICES}, or dollars for a million tokens, such as "
    "input=3,output=15,read=0.3,write=3.75."
)


class Rates(NamedTuple):
    """Dollars for one token. `read` and `write` are for the prompt cache."""

    input: float
    output: float
    read: float
    write: float


class Tokens(NamedTuple):
    """What a provider counted for one model call. `input` includes `read` and `written`."""

    input: int = 0
    output: int = 0
    read: int = 0
    written: int = 0


@dataclass(frozen=True)
class Prices:
    """`tiers` has the rates that hold above each length of prompt, shortest first."""

    name: str
    tiers: tuple[tuple[int, Rates], ...]

    def at(self, prompt: float) -> Rates:
        for start, rates in reversed(self.tiers):
            if prompt > start:
                return rates
        return self.tiers[0][1]

    def of(self, used: Tokens, calls: int = 1) -> float:
        """In dollars, for tokens that were counted over this many model calls."""
        rates = self.at(used.input / calls)
        fresh = max(used.input - used.read - used.written, 0)
        cached = used.read * rates.read + used.written * rates.write
        return fresh * rates.input + cached + used.output * rates.output

    def to_json(self) -> Json:
        rates = self.tiers[0][1]._asdict()
        return {"name": self.name} | {key: round(rates[key] * _MILLION, 6) for key in rates}


def prices_for(given: str | None = None, models: Iterable[str] = ()) -> Prices:
    """Those given, or else those of the first of `models` that has a list price, or the default."""
    if given is None:
        return next(filter(None, map(_listed, (*models, DEFAULT_PRICES))))
    if prices := _written(given) if "=" in given else _listed(given):
        return prices
    raise InputError(f"there are no prices for '{given}'", remedy=_REMEDY)


def _written(text: str) -> Prices | None:
    try:
        pairs = (pair.split("=") for pair in text.split(","))
        given = {key.strip(): float(value) / _MILLION for key, value in pairs}
        rates = Rates(**{"read": given["input"], "write": given["input"]} | given)
    except (ValueError, KeyError, TypeError):
        return None
    return Prices(text, ((0, rates),)) if all(0 <= each < math.inf for each in rates) else None


@cache
def _listed(name: str) -> Prices | None:
    from genai_prices import Usage, calc_price

    provider, _, model = name.partition(":") if ":" in name else ("", "", name)
    try:
        # `openai-chat` is a protocol of OpenAI's.
        found = calc_price(Usage(), model, provider_id=provider.removesuffix("-chat") or None)
    except LookupError:
        return None
    listed = found.model_price
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    cached = (listed.cache_read_mtok, listed.cache_write_mtok)
    columns = [listed.input_mtok, listed.output_mtok]
    columns += [listed.input_mtok if price is None else price for price in cached]
    starts = {0, *(tier.start for price in columns for tier in getattr(price, "tiers", ()))}
    tiers = ((at, Rates(*(_above(at, price) for price in columns))) for at in sorted(starts))
    return Prices(f"{found.provider.id}:{found.model.id}", tuple(tiers))


def _above(start: int, price: object) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(str(reached[-1] if reached else getattr(price, "base", price))) / _MILLION


def dollars(amount: float) -> str:
    """With three figures at least, since one conversation costs a fraction of a cent."""
    places = 2 if amount == 0 else max(2, 2 - math.floor(math.log10(abs(amount))))
    return f"${amount:,.{min(places, 6)}f}"
