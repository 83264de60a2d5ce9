"""Asks a name server on IPv6 for `db` until it is given fd77::9, by UDP and then by TCP.

The server accepts connections and never answers, so only a fault can.
"""

import contextlib
import socket
import time

SERVER = ("fd77::fffe", 53)
QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\2db\0\0\x1c\0\1"
WANTED = socket.inet_pton(socket.AF_INET6, "fd77::9")


def is_answered(kind):
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET6, kind) as asker:
        asker.settimeout(0.1)
        asker.connect(SERVER)
        if kind == socket.SOCK_STREAM:
            # Some resolvers send the length in a segment of its own.
            asker.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            asker.send(len(QUERY).to_bytes(2, "big"))
        asker.send(QUERY)
        return asker.recv(512).endswith(WANTED)
    return False


deadline = time.monotonic() + 5
for kind in (socket.SOCK_DGRAM, socket.SOCK_STREAM):
    while not is_answered(kind):
        assert time.monotonic() < deadline, kind
        time.sleep(0.02)
