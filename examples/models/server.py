"""One key with versions, kept in a file: server.py ADDRESS DATA_FILE forget|remember

With `forget`, a restart keeps the value and counts its versions afresh.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FILE = Path(sys.argv[2])
KEEPS_VERSIONS = sys.argv[3] == "remember"


class Handler(BaseHTTPRequestHandler):
    value: object = None
    version = 0

    def do_GET(self) -> None:
        self.reply(None if self.value is None else [self.value, self.version])

    def do_PUT(self) -> None:
        self.store(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply(self.version)

    def do_DELETE(self) -> None:
        existed = self.value is not None
        if existed:
            self.store(None)
        self.reply(existed)

    def store(self, value: object) -> None:
        Handler.value, Handler.version = value, self.version + 1
        draft = FILE.with_suffix(".new")
        draft.write_text(json.dumps([self.value, self.version]))
        draft.replace(FILE)

    def reply(self, body: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if FILE.exists():
    Handler.value, Handler.version = json.loads(FILE.read_text())
    if not KEEPS_VERSIONS:
        Handler.version = 0 if Handler.value is None else 1
HTTPServer((sys.argv[1], 8080), Handler).serve_forever()
