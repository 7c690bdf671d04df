"""A shop's help desk. `Shop` is the environment of its tasks, and `tools` the plan's source."""

from toolhone import ToolError, tool

NAMES = "ana ben cleo dani eva fran gus hana ivan jana kim leo mia nico olga pau quim rosa".split()
DEPOTS = "Girona Lugo Teruel Zamora Soria Huesca Cuenca Jaen Burgos".split()


class Shop:
    def __init__(self, task=None):
        numbers = range(len(NAMES))
        customers = {f"{NAMES[n]}@example.com": f"C{410 + 7 * n}" for n in numbers}
        parcels = {f"PK{88210 + 13 * n}": DEPOTS[n % len(DEPOTS)] for n in numbers}
        self.orders = orders = {
            f"A{7300 + 11 * n}": {"customer_id": customer, "parcel": parcel, "address": "home"}
            for n, customer, parcel in zip(numbers, customers.values(), parcels, strict=True)
        }

        def known(table, key, what):
            if key not in table:
                raise ToolError(f"There is no {what} '{key}'.")
            return table[key]

        @tool(read_only=True)
        def find_customer(email: str) -> dict:
            """Find a customer's id by their email address."""
            return {"customer_id": known(customers, email.lower(), "customer with the email")}

        @tool(read_only=True)
        def get_open_order(customer_id: str) -> dict:
            """Get the id and the tracking number of the order that a customer is waiting for."""
            by_customer = {order["customer_id"]: key for key, order in orders.items()}
            order_id = known(by_customer, customer_id, "customer with the id")
            return {"order_id": order_id, "tracking_number": orders[order_id]["parcel"]}

        @tool(read_only=True)
        def track_parcel(tracking_number: str) -> dict:
            """Tell which town a parcel is in now."""
            return {"town": known(parcels, tracking_number, "parcel")}

        @tool(read_only=False, destructive=True)
        def cancel_order(order_id: str) -> str:
            """Cancel an order. It cannot be undone."""
            known(orders, order_id, "order")["cancelled"] = True
            return "Cancelled."

        @tool(read_only=False, destructive=False)
        def change_address(order_id: str, address: str) -> str:
            """Send an order to another address."""
            known(orders, order_id, "order")["address"] = address
            return "Changed."

        self.tools = [find_customer, get_open_order, track_parcel, cancel_order, change_address]

    def state(self):
        return self.orders


tools = Shop().tools
