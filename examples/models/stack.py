"""A model of a stack: `push` a value, and `pop` the top one, or null if there is none."""

import json
import sys
from typing import Any


def step(stack: list[Any], op: dict[str, Any]) -> list[list[Any]]:
    """Return every state that the operation may leave."""
    if op["op_type"] == "push":
        return [[*stack, op["input"]]]
    if op["op_type"] == "pop":
        top = stack[-1] if stack else None
        # An operation whose outcome is unknown has no output, and may have returned anything.
        return [stack[:-1]] if op.get("output", top) == top else []
    sys.exit(f"a stack has no operation {op['op_type']}")


for line in sys.stdin:
    asked = json.loads(line)
    states = [[]] if "init" in asked else step(asked["state"], asked)
    print(json.dumps({"id": asked["id"], "states": states}), flush=True)
