"""A client for the `counter` model, on Redis: one function for each operation."""

import socket
import sys

from refute_client import Op, Unknown, before_sending, operation, serve


def increase(key: str, amount: int) -> int:
    with before_sending():
        connection = socket.create_connection((sys.argv[1], 6379))
    # From here on it may have happened. Never try again: that would make one operation two.
    with connection:
        connection.sendall(f"INCRBY {key} {amount}\r\n".encode())
        reply = connection.makefile().readline()
    if not reply.startswith(":") or not reply.endswith("\n"):
        raise Unknown(reply.strip() or "the connection was closed")
    return int(reply[1:])


@operation
def add(op: Op) -> None:
    increase(op.key, op.input)


@operation
def read(op: Op) -> int:
    return increase(op.key, 0)


serve()
