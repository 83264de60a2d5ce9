"""The client's side of Refute's `exec` driver. You write one function for each operation.

    from refute_client import Fail, Op, operation, serve

    @operation
    def place_order(op: Op) -> object:  # also serves the name `place-order`
        reply = post("/orders", op.input)
        if reply.status == 409:
            raise Fail("sold out")
        return reply.json()

    serve()

Return, and the operation is `ok`, with that value as its output. Raise `Fail`, and it is `fail`.
Any other exception is `unknown`. Never retry inside a function, and switch off your library's own
retries: that would make one operation two.
"""

import json
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

__all__ = ["Fail", "Mismatch", "Op", "Unknown", "before_sending", "operation", "serve"]


@dataclass(frozen=True)
class Op:
    """One request of Refute's."""

    name: str
    input: Any
    key: Any
    tenant: "str | None"
    idempotency_key: "str | None"


class Fail(Exception):
    """The operation certainly had no effect, and never will. In doubt, do not raise this."""


class Mismatch(Fail):
    """A `cas` found another value than the one that it expected."""

    def __init__(self) -> None:
        super().__init__("mismatch")


class Unknown(Exception):
    """The operation may have had an effect, or may still have one."""


_Function = TypeVar("_Function", bound=Callable[[Op], object])

# No reply of a server causes these, so the client's own code is wrong.
_BUGS = (NameError, ImportError, SyntaxError, NotImplementedError)

# A garbled reply can cause these, but not every time while other operations work.
_LIKELY_BUGS = (
    TypeError,
    AttributeError,
    LookupError,
    ValueError,
    ArithmeticError,
    AssertionError,
)
_MAX_LIKELY_BUGS = 5

_functions: dict[str, Callable[[Op], object]] = {}
_worked: set[str] = set()
_logged: set[tuple[str, type]] = set()
# The operations that raised a likely bug since the last success, and how often each has been here.
_suspects: set[str] = set()
_strikes: Counter[str] = Counter()

# The protocol moves to descriptors of its own, which no print, library or child process can reach.
# That happens on import, so import this module before anything that writes to standard output.
_requests = os.fdopen(os.dup(0), encoding="utf-8")
_replies = os.fdopen(os.dup(1), "w", encoding="utf-8")
os.dup2(2, 1)
with open(os.devnull, "rb") as _nothing:
    os.dup2(_nothing.fileno(), 0)
sys.stdout = sys.stderr


def operation(function: _Function) -> _Function:
    """Serves the operation of the function's name. `a_b` also serves `a-b`, and `del_` `del`."""
    name = function.__name__.removesuffix("_")
    if name in _functions:
        raise NameError(f"two functions serve the operation `{name}`")
    _functions[name] = function
    return function


@contextmanager
def before_sending() -> Iterator[None]:
    """Makes an `OSError` a `Fail`. Put only the connecting inside, before anything is sent."""
    try:
        yield
    except OSError as error:
        raise Fail(_describe(error)) from error


def serve() -> None:
    """Answers Refute's requests until it closes the input."""
    for line in _requests:
        request = json.loads(line)
        op = Op(
            request["op_type"],
            request.get("input"),
            request.get("key"),
            request.get("tenant"),
            request.get("idempotency_key"),
        )
        # An output that is no JSON ends the client here, and Refute blames the harness.
        reply = json.dumps({"op_id": request["op_id"], **_perform(op)}, allow_nan=False)
        print(reply, file=_replies, flush=True)


def _perform(op: Op) -> dict[str, object]:
    name = op.name.replace("-", "_").removesuffix("_")
    if name not in _functions:
        sys.exit(f"the client has no function `{name}` with `@operation`")
    try:
        output = _functions[name](op)
    except Fail as error:
        return {"outcome": "fail", "error": str(error) or "failed"}
    except Exception as error:
        if _is_bug(name, error):
            raise
        return {"outcome": "unknown", "error": _describe(error)}
    _worked.add(name)
    _strikes.update(_suspects)
    _suspects.clear()
    return {"outcome": "ok", "output": output}


def _is_bug(name: str, error: Exception) -> bool:
    """Also logs where each kind of error first came from, which `unknown` would hide."""
    if isinstance(error, _BUGS):
        return True
    if isinstance(error, (Unknown, OSError)):
        return False
    if (name, type(error)) not in _logged:
        _logged.add((name, type(error)))
        place = traceback.extract_tb(error.__traceback__)[-1]
        print(
            f"{name}: {_describe(error)}, at {place.filename}:{place.lineno}",
            file=sys.stderr,
        )
    if name in _worked or not isinstance(error, _LIKELY_BUGS):
        return False
    _suspects.add(name)
    return _strikes[name] >= _MAX_LIKELY_BUGS


def _describe(error: Exception) -> str:
    return (
        str(error) if isinstance(error, Unknown) else f"{type(error).__name__}: {error}"
    )
