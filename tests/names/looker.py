"""A node that keeps looking names up through the C library, and logs each result.

Usage: looker.py LOG NAME...
"""

import socket
import sys
import threading
import time

SLOW_S = 0.5
ERRORS = {socket.EAI_AGAIN: "again", socket.EAI_NONAME: "unknown"}


def look(name):
    try:
        if name[0].isdigit():
            return socket.gethostbyaddr(name)[0]
        return ",".join(
            sorted({entry[4][0] for entry in socket.getaddrinfo(name, None)})
        )
    except OSError as error:
        return ERRORS.get(error.errno, "error")


def keep_looking(log, name):
    while True:
        began = time.monotonic()
        result = look(name)
        if time.monotonic() - began > SLOW_S:
            log.write(f"{name} slow\n".encode())
        log.write(f"{name} {result}\n".encode())
        time.sleep(0.02)


with open(sys.argv[1], "ab", buffering=0) as log:
    for name in sys.argv[2:]:
        threading.Thread(target=keep_looking, args=(log, name), daemon=True).start()
    with socket.create_server(("", 7000)):
        threading.Event().wait()
