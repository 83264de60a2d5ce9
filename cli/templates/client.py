"""A client for the `register` model: one function for each operation.

A function that returns is `ok`. Raise `Fail` only where the system guarantees that nothing
happened; any other exception is `unknown`. Never retry inside a function, and switch off your
library's own retries: that would make one operation two.

With `model: custom`, name the functions after your own `operations` instead.
"""

import sys

from refute_client import Op, operation, serve

ADDRESS = sys.argv[1]


@operation
def read(op: Op) -> int | None:
    """FILL IN: the value of `op.key`, or None if it was never written."""
    raise NotImplementedError("fill in read in client.py")


@operation
def write(op: Op) -> None:
    """FILL IN: sets `op.key` to `op.input`, and returns once the system has acknowledged it."""
    raise NotImplementedError("fill in write in client.py")


@operation
def cas(op: Op) -> None:
    """FILL IN: `op.input` is [old, new]. Raise `Mismatch` if the key held another value.

    Without such an operation, put `ops: [read, write]` in the workload.
    """
    raise NotImplementedError("fill in cas in client.py")


serve()
