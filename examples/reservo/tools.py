"""Reservo's tools: meeting rooms in SQLite, and a search over its policies.

Bookings are kept in the file that RESERVO_DB names, or else in memory.
"""

import os
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolhone import ToolError, stdtools, tool

Tier = Literal["basic", "pro"]
Hours = Annotated[int, Field(ge=1, le=12)]
DISCOUNT_PERCENT = {"basic": 0, "pro": 20}

_lock = threading.Lock()  # calls of one turn run in several threads
_database = sqlite3.connect(os.environ.get("RESERVO_DB", ":memory:"), check_same_thread=False)
_database.executescript("""
    CREATE TABLE IF NOT EXISTS rooms (
        name TEXT PRIMARY KEY COLLATE NOCASE, seats INTEGER, cents_per_hour INTEGER
    );
    CREATE TABLE IF NOT EXISTS bookings (
        id INTEGER PRIMARY KEY, room TEXT REFERENCES rooms, tier TEXT, hours INTEGER, cents INTEGER
    );
    INSERT OR IGNORE INTO rooms VALUES ('Focus', 4, 2500), ('Studio', 8, 4000), ('Forum', 20, 9000);
""")


@dataclass
class Room:
    name: str
    seats: int
    cents_per_hour: int


@dataclass
class Quote:
    room: str
    tier: Tier
    hours: int
    price_cents: int


@dataclass
class Booking:
    booking_id: int
    quote: Quote


@tool(read_only=True)
def list_rooms() -> list[Room]:
    """List the meeting rooms, with their seats and hourly rates."""
    with _lock:
        return [Room(*row) for row in _database.execute("SELECT * FROM rooms ORDER BY seats")]


@tool(read_only=True)
def get_quote(room: str, tier: Tier, hours: Hours) -> Quote:
    """Quote the price of a meeting room. It books nothing.

    Args:
        room: The room's name, such as Focus.
        tier: The customer's plan.
        hours: For how many hours.
    """
    rooms = {each.name.casefold(): each for each in list_rooms()}
    if (found := rooms.get(room.strip().casefold())) is None:
        names = ", ".join(each.name for each in rooms.values())
        raise ToolError(f"There is no room '{room}'. The rooms are: {names}.")
    price = found.cents_per_hour * hours * (100 - DISCOUNT_PERCENT[tier]) // 100
    return Quote(found.name, tier, hours, price)


@tool(destructive=False)
def book_room(room: str, tier: Tier, hours: Hours, price_cents: int) -> Booking:
    """Book a meeting room.

    Args:
        room: The room's name.
        tier: The customer's plan.
        hours: For how many hours.
        price_cents: The price that get_quote gave.
    """
    quote = get_quote(room, tier, hours)
    if price_cents != quote.price_cents:
        raise ToolError("That is not the quoted price. Call get_quote, and pass its price_cents.")
    with _lock, _database:
        row = _database.execute(
            "INSERT INTO bookings VALUES (NULL, ?, ?, ?, ?)", (quote.room, tier, hours, price_cents)
        )
    return Booking(row.lastrowid, quote)


search_docs = stdtools.search_docs(
    Path(__file__).parent / "policies",
    description="Search the policies: cancellation, no-shows, payment, guests and house rules.",
)
