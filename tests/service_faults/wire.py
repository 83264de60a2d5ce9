"""Both ends of conversations whose every byte is known: `serve`, or `call ADDRESS`."""

import os
import socket
import sys
import threading
import time

FIRST_PORT = 9100
GET = b"GET /a HTTP/1.1\r\nhOsT:  x \r\n\r\n"
OK = b"HTTP/1.1 200 Fine\r\ncontent-LENGTH: 2\r\n\r\nok"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"
EXPECT = b"PUT /a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
LARGE = bytes(range(256)) * 20_000
HIT = b"GET /hit HTTP/1.1\r\n\r\n"
FALSE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: keep-alive\r\n\r\n"

# Who sends what. Empty bytes close that direction. Only the caller takes part in a step in capitals.
Steps = list[tuple[str, bytes]]
# The fault's answer shows that the proxy still knows where a request begins.
IN_STEP: Steps = [("CALLER", HIT), ("SERVER", FALSE)]
CONVERSATIONS: dict[str, Steps] = {
    "keep-alive": [("caller", GET), ("server", OK)] * 3 + IN_STEP,
    "pipelining": [
        ("CALLER", GET + HIT + GET),
        *[("only-read", GET), ("only-send", OK)] * 2,
        ("SERVER", OK + FALSE + OK),
    ],
    "chunks": [
        ("caller", b"POST /a HTTP/1.1\r\n" + CHUNKED + b"3;x\r\nabc\r\n"),
        ("caller", b"0\r\nSum: 1\r\n\r\n"),
        ("server", b"HTTP/1.1 200 OK\r\n" + CHUNKED + b"2\r\no"),
        ("server", b"k\r\n0\r\n\r\n"),
        *IN_STEP,
    ],
    "head": [("caller", b"HEAD /a HTTP/1.1\r\n\r\n"), ("server", OK[:-2]), *IN_STEP],
    "continue": [
        ("caller", EXPECT),
        ("server", b"HTTP/1.1 100 Continue\r\n\r\n"),
        ("caller", b"body"),
        ("server", b"HTTP/1.1 204 No Content\r\n\r\n"),
        *IN_STEP,
    ],
    "early-answer": [
        ("caller", EXPECT),
        ("server", OK),
        ("caller", GET),
        ("server", OK),
    ],
    "upgrade": [
        ("caller", b"GET /a HTTP/1.1\r\nUpgrade: x\r\nConnection: upgrade\r\n\r\n"),
        ("server", b"HTTP/1.1 101 Switching\r\n\r\nhello"),
        ("caller", HIT),
        ("server", b"\0"),
    ],
    "half-close": [("caller", GET), ("caller", b""), ("server", OK), ("server", b"")],
    "server-closes-first": [
        ("server", b""),
        ("caller", b"\1last words"),
        ("caller", b""),
    ],
    "no-length": [
        ("caller", GET),
        ("server", b"HTTP/1.0 200 OK\r\n\r\n" + LARGE),
        ("server", b""),
    ],
    "large": [
        (
            "caller",
            b"PUT /a HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(LARGE) + LARGE,
        ),
        ("server", OK),
        *IN_STEP,
    ],
    "server-first": [
        ("server", b"220 hello\r\n"),
        ("caller", b"EHLO"),
        ("server", b"250\r\n"),
    ],
    "no-line-end": [("caller", b"PING"), ("server", b"PONG")],
    "binary": [("caller", b"\x16\x03\x01\0\1\1"), ("server", LARGE), ("caller", LARGE)],
}


def converse(own: str, connection: socket.socket, steps: Steps) -> None:
    connection.settimeout(10)
    incoming = connection.makefile("rb")
    for sender, data in steps:
        if (sender.isupper() and own == "server") or (
            "only" in sender and own == "caller"
        ):
            continue
        if sender.lower() not in (own, "only-send"):
            if incoming.read(len(data) or 1) != data:
                raise ValueError(f"other bytes than {data[:40]!r}")
        elif data:
            connection.sendall(data)
        else:
            connection.shutdown(socket.SHUT_WR)
    if own == "server" and incoming.read():
        raise ValueError("bytes after the end")


def take_part(name: str, port: int, listener: socket.socket | None) -> None:
    own = "server" if listener else "caller"
    try:
        if listener:
            connection = listener.accept()[0]
        else:
            while not os.path.exists("go"):
                time.sleep(0.02)
            connection = socket.create_connection((sys.argv[2], port))
        with connection:
            converse(own, connection, CONVERSATIONS[name])
        outcome = "whole"
    except (OSError, ValueError) as error:
        outcome = f"broken: {error}"
    os.write(1, f"{name} {outcome}\n".encode())


threads = []
for port, name in enumerate(CONVERSATIONS, FIRST_PORT):
    listener = socket.create_server(("", port)) if sys.argv[1] == "serve" else None
    threads.append(threading.Thread(target=take_part, args=(name, port, listener)))
    threads[-1].start()
open("listening", "w").close()
for thread in threads:
    thread.join()
os.write(1, b"all done\n")
time.sleep(600)
