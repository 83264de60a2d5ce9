"""Just enough HTTP: one POST of JSON on each connection. `http.server` is slow to import."""

import json
import socket

PORT = 8080
OK, NOT_FOUND, MISMATCH, ERROR, REFUSED, TIMED_OUT = 200, 404, 409, 500, 503, 504


class Rejected(Exception):
    """Ends a request with a status. Only MISMATCH and REFUSED promise that it had no effect."""

    def __init__(self, status):
        self.status = status


def send(connection, first_line, message):
    body = json.dumps(message)
    head = f"{first_line}\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall((head + body).encode())


def receive(connection):
    """Gives the second word of the first line, which is the path or the status, and the body."""
    with connection.makefile("rb") as stream:
        words, length = stream.readline().split(), 0
        while line := stream.readline().strip():
            name, _, value = line.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
        body = stream.read(length)
    if len(words) < 2 or not body or len(body) < length:
        raise ConnectionResetError("the message was cut short")
    return words[1].decode(), json.loads(body)


def call(address, path, message, timeout):
    with socket.socket() as connection:
        connection.settimeout(timeout)
        try:
            connection.connect((address, PORT))
            send(connection, f"POST {path} HTTP/1.1", message)
            status, reply = receive(connection)
        except ConnectionRefusedError:
            raise Rejected(REFUSED) from None
        except OSError:
            raise Rejected(TIMED_OUT) from None
    if int(status) != OK:
        raise Rejected(int(status))
    return reply
