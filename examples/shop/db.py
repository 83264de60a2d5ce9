"""Transactions on the shop's PostgreSQL, from a small pool of connections."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import LifoQueue

import psycopg2
from bugs import BUG, Bug
from psycopg2.extensions import connection, cursor

POOL_SIZE = 8
# Each attempt costs a recovering server a new process.
RECONNECT_SECONDS = 0.25

# None stands for a connection that is yet to be made.
pool: LifoQueue[connection | None] = LifoQueue()
for _ in range(POOL_SIZE):
    pool.put(None)
next_attempt = 0.0


def connect() -> connection:
    global next_attempt
    if time.monotonic() < next_attempt:
        raise psycopg2.OperationalError("the database was down a moment ago")
    # The server frees the locks of a client that has vanished in mid-transaction.
    options = "-c statement_timeout=2s -c idle_in_transaction_session_timeout=3s"
    if BUG is Bug.ASYNC_COMMIT:
        options += " -c synchronous_commit=off"
    try:
        return psycopg2.connect(
            "host=db user=shop dbname=postgres sslmode=disable gssencmode=disable"
            " connect_timeout=2 tcp_user_timeout=2000 keepalives_idle=1 keepalives_interval=1",
            options=options,
        )
    except psycopg2.OperationalError:
        next_attempt = time.monotonic() + RECONNECT_SECONDS
        raise


@contextmanager
def transaction() -> Iterator[cursor]:
    """Commits at the end of the block. After an error, the commit may or may not have happened."""
    link = pool.get()
    try:
        link = link or connect()
        yield link.cursor()
        link.commit()
    except BaseException:
        if link:
            link.close()
        link = None
        raise
    finally:
        pool.put(link)


def restock(sql: cursor, sku: str, quantity: int) -> None:
    sql.execute(
        "UPDATE stock SET available = available + %s WHERE sku = %s", [quantity, sku]
    )
