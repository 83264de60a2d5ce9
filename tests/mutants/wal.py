"""A node's write-ahead log: one line for each entry, with a checksum."""

import json
import os
import sys
import time
import zlib

from switches import fires

PATH = "log"

# Under the delay of scripts/mutants's `io-delay`.
SLOW_SYNC_SECONDS = 0.15


def create(path):
    for opened in (os.open(path, os.O_CREAT | os.O_WRONLY), os.open(".", os.O_RDONLY)):
        os.fsync(opened)
        os.close(opened)


class Log:
    def __init__(self):
        self.file = os.open(PATH, os.O_RDWR)
        self.length = 0

    def recover(self):
        """Gives the entries up to the first that is torn, and cuts off the rest."""
        entries = []
        with open(PATH, "rb") as file:
            for line in file:
                if line != encode_line(line[9:-1]):
                    if fires("refuses-a-damaged-log"):
                        sys.exit("the log is damaged")
                    break
                entries.append(json.loads(line[9:]))
                self.length += len(line)
        os.ftruncate(self.file, self.length)
        os.fsync(self.file)
        return entries

    def append(self, entries):
        """After an error the length stays as it was, so the next append overwrites the remains."""
        lines = b"".join(encode_line(json.dumps(entry).encode()) for entry in entries)
        began = time.monotonic()
        if os.pwrite(self.file, lines, self.length) < len(lines):
            raise OSError("the write was cut short")
        if not fires("never-syncs"):
            os.fsync(self.file)
        if fires("exits-on-a-slow-disk", time.monotonic() - began > SLOW_SYNC_SECONDS):
            os._exit(1)
        self.length += len(lines)


def encode_line(payload):
    return b"%08x %s\n" % (zlib.crc32(payload), payload)
