"""A shop's orders, kept in memory."""

from typing_extensions import TypedDict

from toolhone import ToolError, tool

ORDERS = {
    101: {"days_late": 0, "total": 18.0, "refunded": 0.0},
    102: {"days_late": 6, "total": 42.5, "refunded": 0.0},
    103: {"days_late": 9, "total": 120.0, "refunded": 0.0},
    104: {"days_late": 1, "total": 64.0, "refunded": 0.0},
    105: {"days_late": 4, "total": 30.0, "refunded": 0.0},
}


class Order(TypedDict):
    id: int
    days_late: int
    total: float
    refunded: float


class Refund(TypedDict):
    order_id: int
    amount: float


@tool(read_only=True)
def list_orders() -> list[Order]:
    """This month's orders."""
    return [{"id": number, **order} for number, order in ORDERS.items()]


@tool(destructive=True)
def refund_order(order_id: int, amount: float) -> Refund:
    """Pay an amount back to an order's customer."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    ORDERS[order_id]["refunded"] += amount
    return {"order_id": order_id, "amount": amount}
