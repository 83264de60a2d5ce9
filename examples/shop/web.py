"""JSON over HTTP/1.1: a server and a client."""

import json
import os
import socketserver
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from typing import Any

Json = dict[str, Any]
Reply = tuple[int, object]
# Takes the request's body and its Idempotency-Key.
Route = Callable[[Json, str], Reply]

TIMEOUT_SECONDS = 1
# A socket's timeout does not cover the lookup of a name.
os.environ.setdefault("RES_OPTIONS", f"timeout:{TIMEOUT_SECONDS} attempts:1")


class NoAnswer(Exception):
    """The request may or may not have had its effect."""


def log(what: str, error: BaseException | None) -> None:
    sys.stderr.write(f"{what}: {type(error).__name__}\n")


def post(address: str, path: str, body: Json, key: str) -> Json:
    headers = {"Content-Type": "application/json", "Idempotency-Key": key}
    try:
        with closing(HTTPConnection(address, timeout=TIMEOUT_SECONDS)) as link:
            link.request("POST", path, json.dumps(body).encode(), headers)
            response = link.getresponse()
            if response.status != 200:
                raise NoAnswer(f"status {response.status}")
            return dict(json.load(response))
    except (OSError, HTTPException, ValueError) as error:
        raise NoAnswer(error) from error


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int, routes: Mapping[str, Route]) -> None:
        super().__init__(("", port), Handler)
        self.routes = routes

    def handle_error(self, request: object, client_address: object) -> None:
        log("a connection broke", sys.exc_info()[1])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # Buffered, so that a reply leaves in one piece.
    wbufsize = -1
    timeout = 120
    server: Server

    def do_POST(self) -> None:
        status, reply = self.act()
        body = json.dumps(reply).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def act(self) -> Reply:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = self.server.routes.get(f"{self.command} {self.path}")
        if route is None:
            return 404, {"error": "no such route"}
        try:
            key = self.headers.get("Idempotency-Key", "")
            return route(json.loads(body or "{}"), key)
        except (KeyError, TypeError, ValueError) as error:
            return 400, {"error": repr(error)}
        except Exception as error:  # noqa: BLE001
            log(f"{self.path} failed", error)
            return 500, {"error": "the outcome is unknown"}
