"""A payment provider. It has no bugs to switch on, and keeps its journal in the current folder.

POST /charges  {"ref": 7, "amount": 8, "card": "good"}  declines the card "expired"
POST /refunds  {"ref": 7, "amount": 8}                  calls the shop back, at least once
GET  /payments                                          lists the charges and the refunds

It acts once on each Idempotency-Key.
"""

import json
import os
import threading
import time
from queue import SimpleQueue

from web import Json, NoAnswer, Reply, Server, log, post

SHOP = "api:8080"
RETRY_SECONDS = 0.1


class Provider:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.payments: dict[str, Json] = {}
        self.callbacks: SimpleQueue[Json] = SimpleQueue()
        self.journal = open("journal", "a+b")  # noqa: SIM115
        self.recover()

    def recover(self) -> None:
        self.journal.seek(0)
        intact = 0
        # A crash can tear only the last record, which nobody was told of.
        for line in self.journal.read().split(b"\n")[:-1]:
            try:
                self.apply(json.loads(line.decode()))
            except ValueError:
                break
            intact += len(line) + 1
        self.journal.truncate(intact)
        # A killed process may have left a record unsynced, and a retry would now be told of it.
        os.fsync(self.journal.fileno())
        folder = os.open(".", os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    def apply(self, payment: Json) -> None:
        self.payments[payment["key"]] = payment
        if payment["kind"] == "refund":
            self.callbacks.put(payment)

    def record(self, kind: str, request: Json, key: str) -> None:
        if not key:
            raise KeyError("Idempotency-Key")
        ref, amount = request["ref"], request["amount"]
        payment = {"key": key, "kind": kind, "ref": ref, "amount": amount}
        with self.lock:
            if key in self.payments:
                return
            try:
                self.journal.write(json.dumps(payment).encode() + b"\n")
                self.journal.flush()
                os.fsync(self.journal.fileno())
            except OSError as error:
                # Only a recovery can tell what the file holds now.
                log("the journal failed", error)
                os._exit(1)
            self.apply(payment)

    def charge(self, request: Json, key: str) -> Reply:
        if request["card"] == "expired":
            return 200, {"paid": False}
        self.record("charge", request, key)
        return 200, {"paid": True}

    def refund(self, request: Json, key: str) -> Reply:
        self.record("refund", request, key)
        return 200, {}

    def list_payments(self, _body: Json, _key: str) -> Reply:
        with self.lock:
            return 200, list(self.payments.values())

    def call_back_forever(self) -> None:
        """Deliveries are not recorded, so a restart repeats them all."""
        while True:
            refund = self.callbacks.get()
            try:
                post(SHOP, "/refunded", {"ref": refund["ref"]}, refund["key"])
            except NoAnswer as error:
                log("a callback got no answer", error.__cause__ or error)
                self.callbacks.put(refund)
                time.sleep(RETRY_SECONDS)


if __name__ == "__main__":
    provider = Provider()
    threading.Thread(target=provider.call_back_forever, daemon=True).start()
    routes = {
        "POST /charges": provider.charge,
        "POST /refunds": provider.refund,
        "GET /payments": provider.list_payments,
    }
    Server(9000, routes).serve_forever()
