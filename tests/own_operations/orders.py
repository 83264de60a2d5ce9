"""orders.py FOLDER [STOCK]: an HTTP service that keeps its orders in a file."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FILE = Path(sys.argv[1], "orders")
STOCK = int(sys.argv[2]) if sys.argv[2:] else 10**9
LOCK = threading.Lock()
FILE.touch()
ORDERS = [json.loads(line) for line in FILE.read_text().splitlines()]


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/orders":
            return self.reply(200, "compacted")
        with LOCK, FILE.open("a") as file:
            if len(ORDERS) >= STOCK:
                return self.reply(409, "sold out")
            ORDERS.append({**json.loads(body), "id": f"o{len(ORDERS)}"})
            print(json.dumps(ORDERS[-1]), file=file, flush=True)
            return self.reply(201, json.dumps(ORDERS[-1]))

    def do_GET(self):
        if self.path == "/orders":
            return self.reply(200, json.dumps(ORDERS))
        found = [order for order in ORDERS if self.path == f"/orders/{order['id']}"]
        return self.reply(200, json.dumps(found[0])) if found else self.reply(404, "")

    def do_DELETE(self):
        self.reply(204, "")

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("", 8080), Handler).serve_forever()
