"""client.py ADDRESS PRIMARY FOLDER: the test store's client for the `exec` driver."""

import json
import os
import socket
import sys
import time

from models import is_write
from switches import ON, crash_if, fires
from wire import MISMATCH, PORT, REFUSED, Rejected, call

ADDRESS, PRIMARY, FOLDER = sys.argv[1:]

# Under the workload's timeout, so that Refute never has to replace a sound client.
TIMEOUT_SECONDS = 1.5

# The request that a one-off bug picks.
CHOSEN_REQUEST = 5


def sees_a_fault():
    """Whether the node is paused or cut off. It sends the node nothing to find out."""
    with open(f"{FOLDER}/pid") as pid, open(f"/proc/{pid.read()}/stat") as stat:
        if stat.read().split()[2] == "T":
            return True
    if ADDRESS == PRIMARY:
        return False
    with socket.socket() as probe:
        probe.settimeout(0.1)
        return probe.connect_ex((PRIMARY, PORT)) != 0


class CircuitBreaker:
    """Opens before the fault and closes after it, so that no request is in flight at either end."""

    def __init__(self):
        self.opens_at = time.monotonic() + 0.25
        self.closes_at = float("inf")

    def is_open(self):
        now = time.monotonic()
        if now >= self.opens_at and sees_a_fault():
            self.closes_at = time.monotonic() + 0.15
        return self.opens_at <= now < self.closes_at


def perform(request):
    try:
        reply = call(ADDRESS, "/op", request, TIMEOUT_SECONDS)
    except Rejected as rejected:
        if rejected.status == MISMATCH:
            return {"outcome": "fail", "error": "mismatch"}
        crash_if("client-crashes-on-an-error")
        outcome = "fail" if rejected.status == REFUSED else "unknown"
        return {"outcome": outcome, "error": f"status {rejected.status}"}
    crash_if("client-crashes-on-data", not is_write(request) and reply["output"])
    if fires("client-omits-outputs"):
        return {"outcome": "ok"}
    return {"outcome": "ok", **reply}


def main():
    crash_if("client-cannot-start")
    crash_if("client-cannot-start-on-replicas", ADDRESS != PRIMARY)
    breaker = None
    for number, line in enumerate(sys.stdin, 1):
        request = json.loads(line)
        is_read = request["op_type"] == "drain" or not is_write(request)
        crash_if("client-crashes-on-reads", is_read)
        crash_if("client-crashes-on-writes", not is_read)
        if number == CHOSEN_REQUEST:
            # A new process counts from 1 again, and must not crash too.
            crash_if("client-crashes-once", not os.path.exists(f"{FOLDER}/crashed"))
            if fires("client-exits-quietly"):
                return
            if fires("client-prints-a-stray-line"):
                print("connected", flush=True)
            if fires("client-mixes-up-replies"):
                request["op_id"] += 1
        if "client-fails-without-sending" in ON:
            breaker = breaker or CircuitBreaker()
        if fires("client-fails-without-sending", breaker and breaker.is_open()):
            reply = {"outcome": "fail", "error": "the circuit breaker is open"}
        else:
            reply = perform(request)
        print(json.dumps({"op_id": request["op_id"], **reply}), flush=True)


try:
    main()
except RuntimeError:
    os.close(os.open(f"{FOLDER}/crashed", os.O_CREAT | os.O_WRONLY))
    raise
