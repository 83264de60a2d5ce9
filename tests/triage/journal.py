"""Charges orders, and talks a lot. After a crash it charges its first order again."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

journal = Path("journal")
charges = [int(line) for line in journal.open()] if journal.exists() else []
if sys.argv[1] == "cannot-start":
    sys.exit("cannot open the ledger: permission denied")
print("open for orders", flush=True)
if charges:
    print(f"replaying order {charges[0]} <b>from</b> \x1b[2J the journal", flush=True)
    charges.append(charges[0])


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
        if sys.argv[1] == "refuses":
            return self.reply(503, "closed for the day")
        with journal.open("a") as file:
            print(ref, file=file)
        charges.append(ref)
        for step in range(20):
            print(f"cache warmed to 0.{step}5")
            if step == 10:
                print(f"charged order {ref}")
        sys.stdout.flush()
        self.reply(200, "")

    def do_GET(self):
        if self.path == "/broken":
            return self.reply(500, "")
        self.reply(200, json.dumps([{"ref": ref} for ref in charges]))


HTTPServer(("", 9000), Till).serve_forever()
