"""Takes orders, and charges each a moment later. Its argument names a bug."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

bug = sys.argv[1]
charges = []
orders = []
# Truncated at each start, as the Go SDK does.
sdk = Path(os.environ.get("ANTITHESIS_SDK_LOCAL_OUTPUT", os.devnull))
sdk.write_text("")
is_first_start = not os.path.exists("started")
Path("started").touch()
print("till is open", flush=True)


def check(kind, message, condition):
    line = {
        "assert_type": kind,
        "message": message,
        "condition": condition,
        "hit": True,
        "must_hit": True,
    }
    with sdk.open("a") as file:
        file.write(json.dumps({"antithesis_assert": line}) + "\n")


class Till(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        ref = int(self.rfile.read(int(self.headers["content-length"])))
        orders.append(ref)
        is_odd_one = len(orders) == 3
        times = {"twice": 2, "never": 0}.get(bug, 1) if is_odd_one else 1
        threading.Timer(0.3, charges.extend, [[ref] * times]).start()
        if bug == "late" and is_odd_one:
            threading.Timer(4.5, charges.append, [ref]).start()
        if bug == "blip" and is_odd_one:
            charges.append(-1)
            threading.Timer(0.5, charges.remove, [-1]).start()
        if bug == "complains" and is_odd_one:
            print("the books are <b>wrong</b>", flush=True)
        check("always", "the books add up", not (bug == "asserts" and is_first_start))
        check("sometimes", "a large order came", bug != "narrow")
        self.reply(200, "")

    def do_GET(self):
        broken = {"fails": (500, "[]"), "garbles": (200, "Service unavailable")}
        if bug == "floods":
            return self.reply(200, "[" + " " * (17 << 20) + "]")
        if bug == "apologises":
            return self.reply(200, '{"error": "try later"}' if orders else "[0]")
        self.reply(*broken.get(bug, (200, json.dumps(charges))))


ThreadingHTTPServer(("", 9000), Till).serve_forever()
