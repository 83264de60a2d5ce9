"""The shop's API. Each request may be repeated: the order's `ref` makes it idempotent.

POST /orders         {"ref": 7, "sku": "tea", "quantity": 2, "card": "good"}
POST /cancellations  {"ref": 7}  asks for a paid order's refund
POST /refunded       {"ref": 7}  is the provider's callback
GET  /stock
"""

from bugs import BUG, Bug
from db import restock, transaction
from web import Json, Reply, Server

# Orders are refused while the worker is this far behind.
MAX_BACKLOG = 100


def place_order(order: Json, _key: str) -> Reply:
    if order["quantity"] < 1:
        return 400, {"error": "the quantity must be positive"}
    with transaction() as sql:
        sql.execute("SELECT 1 FROM outbox OFFSET %s LIMIT 1", [MAX_BACKLOG])
        if sql.rowcount:
            return 429, {"error": "too many orders are waiting"}
        sql.execute(
            "INSERT INTO orders VALUES (%(ref)s, %(sku)s, %(quantity)s, %(card)s, 'pending')"
            " ON CONFLICT DO NOTHING",
            order,
        )
        if not sql.rowcount:
            sql.execute("SELECT state FROM orders WHERE ref = %(ref)s", order)
            is_sold_out = sql.fetchone() == ("sold-out",)
            return 409 if is_sold_out else 201, {"ref": order["ref"]}
        sql.execute(
            "UPDATE stock SET available = available - %(quantity)s"
            " WHERE sku = %(sku)s AND available >= %(quantity)s",
            order,
        )
        if not sql.rowcount:
            sql.execute(
                "UPDATE orders SET state = 'sold-out' WHERE ref = %(ref)s", order
            )
            return 409, {"ref": order["ref"]}
        if BUG is Bug.OUTBOX_AFTER_COMMIT:
            sql.connection.commit()
        sql.execute(
            "INSERT INTO outbox (ref, action) VALUES (%(ref)s, 'charge')", order
        )
    return 201, {"ref": order["ref"]}


def cancel_order(order: Json, _key: str) -> Reply:
    with transaction() as sql:
        sql.execute(
            "UPDATE orders SET state = 'refunding' WHERE ref = %(ref)s AND state = 'paid'",
            order,
        )
        if sql.rowcount:
            sql.execute(
                "INSERT INTO outbox (ref, action) VALUES (%(ref)s, 'refund')", order
            )
        sql.execute("SELECT state FROM orders WHERE ref = %(ref)s", order)
        is_cancelled = sql.fetchone() in [("refunding",), ("refunded",)]
    return 202 if is_cancelled else 409, {"ref": order["ref"]}


def note_refund(refund: Json, _key: str) -> Reply:
    only_once = "" if BUG is Bug.RESTOCKS_TWICE else "AND state = 'refunding'"
    with transaction() as sql:
        sql.execute(
            f"UPDATE orders SET state = 'refunded' WHERE ref = %(ref)s {only_once}"
            " RETURNING sku, quantity",
            refund,
        )
        for sku, quantity in sql.fetchall():
            restock(sql, sku, quantity)
    return 200, {}


def list_stock(_body: Json, _key: str) -> Reply:
    with transaction() as sql:
        sql.execute("SELECT sku, available FROM stock")
        return 200, dict(sql.fetchall())


if __name__ == "__main__":
    routes = {
        "POST /orders": place_order,
        "POST /cancellations": cancel_order,
        "POST /refunded": note_refund,
        "GET /stock": list_stock,
    }
    Server(8080, routes).serve_forever()
