"""A wholesaler's back office: six tools for each of its 14 kinds of record, over made-up data."""

import random
from inspect import Parameter, Signature
from typing import Annotated, Literal

from pydantic import Field

from toolhone import ToolError, tool

TEXT, MONEY, COUNT, DAY = "text", "money", "count", "day"
CUSTOMER = ("CUS", "The customer, by an id such as CUS-12.")
ORDER = ("ORD", "The order, by an id such as ORD-12.")
PRODUCT = ("PRO", "The product, by an id such as PRO-12.")
SUPPLIER = ("SUP", "The supplier, by an id such as SUP-12.")
NOTE = (TEXT, "A remark for the staff, which the customer does not see.")

# Each kind of record: what it is, its states, and its fields.
KINDS = {
    "customer": ("a shop or restaurant that buys from us", "active blocked", {
        "name": (TEXT, "The trading name."),
        "credit_limit": (MONEY, "The most that they may owe, in euros."), "note": NOTE}),
    "order": ("goods that a customer has asked for", "open packed shipped cancelled", {
        "customer": CUSTOMER, "product": PRODUCT, "quantity": (COUNT, "How many boxes."),
        "wanted_by": (DAY, "The day on which it should arrive.")}),
    "invoice": ("what a customer owes for an order", "draft sent paid overdue", {
        "customer": CUSTOMER, "order": ORDER, "total": (MONEY, "With tax, in euros."),
        "due": (DAY, "The last day to pay.")}),
    "shipment": ("an order on its way", "waiting on_the_road delivered lost", {
        "order": ORDER, "carrier": (TEXT, "The company that drives it."),
        "expected": (DAY, "The day that the carrier has promised.")}),
    "product": ("something that we sell by the box", "on_sale withdrawn", {
        "name": (TEXT, "As the catalogue prints it."), "price": (MONEY, "For a box, in euros."),
        "stock": (COUNT, "The boxes in the warehouse."), "supplier": SUPPLIER}),
    "ticket": ("a customer's question or complaint", "new waiting solved", {
        "customer": CUSTOMER, "subject": (TEXT, "The matter, in one line."), "note": NOTE}),
    "refund": ("money that goes back to a customer", "requested approved paid", {
        "order": ORDER, "amount": (MONEY, "In euros, and no more than the order cost."),
        "reason": (TEXT, "Why, as the customer put it.")}),
    "payment": ("money that a customer has sent", "received matched bounced", {
        "customer": CUSTOMER, "amount": (MONEY, "In euros."), "day": (DAY, "When it came.")}),
    "supplier": ("a company that we buy from", "active paused", {
        "name": (TEXT, "The legal name."), "lead_days": (COUNT, "How long a delivery takes.")}),
    "purchase": ("goods that we have asked a supplier for", "draft placed received", {
        "supplier": SUPPLIER, "product": PRODUCT, "quantity": (COUNT, "How many boxes.")}),
    "quote": ("a price that we have offered a customer", "draft sent accepted expired", {
        "customer": CUSTOMER, "total": (MONEY, "Before tax, in euros."),
        "valid_until": (DAY, "The last day on which it holds.")}),
    "coupon": ("a discount that customers can claim", "live ended", {
        "code": (TEXT, "What the customer types."), "percent": (COUNT, "The discount, 1 to 90.")}),
    "expense": ("a cost that an employee claims", "claimed approved refused", {
        "amount": (MONEY, "In euros."), "day": (DAY, "When it was spent."), "note": NOTE}),
    "vehicle": ("a van of our own", "ready in_repair", {
        "model": (TEXT, "The make and model."), "inspection": (DAY, "When the next is due.")}),
}  # fmt: skip
_TYPES = {MONEY: float, COUNT: int}
_draw = random.Random(0)


def _made_up(name, kind):
    values = {
        TEXT: f"{name} {_draw.randrange(100)}",
        MONEY: _draw.randrange(2000, 90000) / 100,
        COUNT: _draw.randrange(1, 80),
        DAY: f"2026-11-{_draw.randrange(1, 29):02}",
    }
    return values.get(kind, f"{kind}-{_draw.randrange(1, 41)}")


def _tools(thing, meaning, states, fields):
    prefix, states = thing[:3].upper(), states.split()
    records = {
        (key := f"{prefix}-{number}"): {"id": key, "status": _draw.choice(states)}
        | {name: _made_up(name, kind) for name, (kind, _) in fields.items()}
        for number in range(1, 41)
    }

    def get(id):
        if id not in records:
            raise ToolError(f"There is no {thing} {id}.")
        return records[id]

    def find(limit=20, **wanted):
        wanted = {key: value for key, value in wanted.items() if value is not None}
        return [each for each in records.values() if wanted.items() <= each.items()][:limit]

    def create(**given):
        key = f"{prefix}-{len(records) + 1}"
        return records.setdefault(key, {"id": key, "status": states[0]} | given)

    def update(id, **given):
        get(id).update({key: value for key, value in given.items() if value is not None})
        return get(id)

    def history(id):
        return [{"day": "2026-10-30", "change": f"became {get(id)['status']}"}]

    def parameter(name, kind, about, default=Parameter.empty):
        about += " As YYYY-MM-DD." * (kind == DAY)
        hint = Literal[tuple(kind)] if isinstance(kind, list) else _TYPES.get(kind, str)
        hint = Annotated[hint, Field(description=about)]
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint)

    def made(name, action, about, parameters, **hints):
        def run(**given):
            return action(**given)

        run.__name__, run.__doc__ = name, f"{about} {article.title()} {thing} is {meaning}."
        run.__signature__ = Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return tool(run, **hints)

    article = "an" if thing[0] in "aeiou" else "a"
    key = parameter("id", TEXT, f"The {thing}'s id, such as {prefix}-12.")
    status = parameter("status", states, f"The state that the {thing} is in.", None)
    needed = [parameter(name, *field) for name, field in fields.items()]
    optional = [parameter(name, *field, None) for name, field in fields.items()]
    links = [each for each in optional if fields[each.name][0].isupper()]
    limit = parameter("limit", COUNT, "The most to return.", 20)
    reads, writes = {"read_only": True}, {"read_only": False, "destructive": False}
    return [
        made(f"get_{thing}", get, f"Get all the fields of one {thing}.", [key], **reads),
        made(
            f"list_{thing}s",
            find,
            f"List the {thing}s that match.",
            [status, *links, limit],
            **reads,
        ),
        made(
            f"get_{thing}_history",
            history,
            f"List the changes made to one {thing}.",
            [key],
            **reads,
        ),
        made(f"create_{thing}", create, f"Record a new {thing}.", needed, **writes),
        made(
            f"update_{thing}",
            update,
            f"Change the given fields of one {thing}.",
            [key, status, *optional],
            **writes,
        ),
        made(
            f"delete_{thing}",
            lambda id: records.pop(get(id)["id"]),
            f"Delete one {thing} for good.",
            [key],
            destructive=True,
        ),
    ]


tools = [each for thing, kind in KINDS.items() for each in _tools(thing, *kind)]
