"""checker.py check|plant HISTORY: a user's own checker of the `set` model, and its canary."""

import json
import sys

from switches import crash_if

action, path = sys.argv[1:]
with open(path) as file:
    history = [json.loads(line) for line in file]
served = [op for op in history if op["outcome"] == "ok"]
added = {op["input"] for op in served if op["op_type"] == "add"}
final_reads = [op for op in served if op.get("final")]

if action == "plant":
    for read in final_reads:
        read["output"] = []
    print("\n".join(map(json.dumps, history)))
    sys.exit(0)

crash_if("checker-crashes")
# Python exits with 1 after a crash, which looks as if the canary had been caught.
crash_if("checker-crashes-on-the-canary", not final_reads[-1]["output"])
if lost := added - set(final_reads[-1]["output"]):
    print(f"{len(lost)} acknowledged elements are lost")
    sys.exit(1)
