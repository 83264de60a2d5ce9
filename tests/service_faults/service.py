"""A server and its caller, which both log what they saw: `serve`, or `call ADDRESS PORT PATH...`."""

import http.client
import http.server
import itertools
import os
import resource
import socket
import ssl
import sys
import threading
import time

HERE = os.path.dirname(os.path.abspath(__file__))
PLAIN, TLS = 9000, 9443
ANSWERED: set[tuple[str, bytes]] = set()


def log(line: str) -> None:
    os.write(1, f"{line}\n".encode())


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        caller = self.client_address[0].removeprefix("::ffff:")
        log(f"got {self.path.split('?')[0]} {body.decode()} {caller}")
        is_copy = (self.path, body) in ANSWERED
        ANSWERED.add((self.path, body))
        if "slow" in self.path or ("stuck" in self.path and is_copy):
            time.sleep(600 if is_copy else 0.3)
        self.send_response(201)
        self.send_header("Content-Length", str(len(body)))
        if "closing" in self.path:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"[1]")

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 128

    def server_bind(self) -> None:
        # The usual one looks up the host's name.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def handle_error(self, request: object, client_address: object) -> None:
        pass


def serve() -> None:
    log(f"descriptors {resource.getrlimit(resource.RLIMIT_NOFILE)[0]}")
    if os.path.exists(f"{HERE}/key.pem"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{HERE}/cert.pem", f"{HERE}/key.pem")
        secure = Server(("::", TLS), Handler)
        secure.socket = context.wrap_socket(
            secure.socket, True, do_handshake_on_connect=False
        )
        threading.Thread(target=secure.serve_forever).start()
    Server(("::", PLAIN), Handler).serve_forever()


def call(address: str, port: int, path: str) -> None:
    """Keeps one connection for as long as it works."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if "old" in path:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    secure = http.client.HTTPSConnection(address, port, timeout=5, context=context)
    connection = (
        secure if port == TLS else http.client.HTTPConnection(address, port, timeout=5)
    )
    if "slow" in path:
        connection.timeout = 0.1
    for number in itertools.count():
        began = time.monotonic()
        try:
            connection.request("POST", f"{path}?n={number}", str(number).encode())
            answer = connection.getresponse()
            is_own = answer.read() == str(number).encode()
            outcome = (
                str(answer.status) if is_own or answer.status != 201 else "mixed-up"
            )
        except ConnectionRefusedError:
            outcome = "refused"
        except (OSError, http.client.HTTPException):
            outcome = "broken"
        if not outcome.isdigit():
            connection.close()
        log(
            f"called {path} {number} {outcome} {int((time.monotonic() - began) * 1000)}"
        )
        time.sleep(0.03)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve()
    for each in sys.argv[4:]:
        threading.Thread(
            target=call, args=(sys.argv[2], int(sys.argv[3]), each)
        ).start()
