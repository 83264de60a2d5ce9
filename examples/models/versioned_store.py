"""A model of one key of a store with deletes and versions.

`put` takes a value, and returns the key's next version. `delete` returns whether the key existed,
and then takes a version too. `get` returns [value, version], or null if the key does not exist.
"""

import json
import sys
from typing import Any

State = dict[str, Any]


def apply(state: State, op_type: str, value: object) -> tuple[State, object]:
    """Return the next state and the output."""
    exists, version = "value" in state, state["version"]
    if op_type == "put":
        return {"value": value, "version": version + 1}, version + 1
    if op_type == "delete":
        return {"version": version + exists}, exists
    if op_type == "get":
        return state, [state["value"], version] if exists else None
    sys.exit(f"the store has no operation {op_type}")


def step(op: dict[str, Any]) -> list[State]:
    after, output = apply(op["state"], op["op_type"], op["input"])
    # An operation whose outcome is unknown has no output, and may have returned anything.
    return [after] if op.get("output", output) == output else []


for line in sys.stdin:
    asked = json.loads(line)
    states = [{"version": 0}] if "init" in asked else step(asked)
    print(json.dumps({"id": asked["id"], "states": states}), flush=True)
