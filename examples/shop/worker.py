"""Carries out the outbox's jobs at the payment provider.

A job stays locked during the call, and is deleted in the transaction that records the answer.
After any trouble it is tried again under the same key, so the provider acts on it once.
"""

import threading
import time
import uuid
from typing import NamedTuple

import psycopg2
from bugs import BUG, Bug
from db import restock, transaction
from psycopg2.extensions import cursor
from web import NoAnswer, log, post

PROVIDER = "pay:9000"
THREADS = 3
POLL_SECONDS = 0.1

NEXT_JOB = """
    SELECT id, action, attempts, ref, sku, quantity, card, quantity * price
    FROM outbox JOIN orders USING (ref) JOIN stock USING (sku)
    ORDER BY attempts, id LIMIT 1 FOR UPDATE OF outbox SKIP LOCKED
"""


class Job(NamedTuple):
    id: int
    action: str
    attempts: int
    ref: int
    sku: str
    quantity: int
    card: str
    amount: int


random_keys: dict[int, str] = {}


def charge_key(job: Job) -> str:
    if BUG is Bug.KEY_IN_MEMORY:
        return random_keys.setdefault(job.ref, str(uuid.uuid4()))
    if BUG is Bug.NEW_KEY_ON_RETRY:
        return f"charge-{job.ref}-{job.attempts}"
    return f"charge-{job.ref}"


def charge(sql: cursor, job: Job) -> None:
    request = {"ref": job.ref, "amount": job.amount, "card": job.card}
    try:
        is_paid = post(PROVIDER, "/charges", request, charge_key(job))["paid"]
    except NoAnswer:
        if BUG is not Bug.TIMEOUT_MEANS_DECLINED:
            raise
        is_paid = False
    state = "paid" if is_paid else "declined"
    sql.execute("UPDATE orders SET state = %s WHERE ref = %s", [state, job.ref])
    if not is_paid:
        restock(sql, job.sku, job.quantity)


def refund(job: Job) -> None:
    """The provider calls the API back once the money has been returned."""
    request = {"ref": job.ref, "amount": job.amount}
    post(PROVIDER, "/refunds", request, f"refund-{job.ref}")


def finish_next_job() -> bool:
    with transaction() as sql:
        sql.execute(NEXT_JOB)
        if (row := sql.fetchone()) is None:
            return False
        job = Job(*row)
        if BUG is Bug.DONE_BEFORE_CHARGE and job.action == "charge":
            sql.execute("DELETE FROM outbox WHERE id = %s", [job.id])
            sql.connection.commit()
        try:
            if job.action == "charge":
                charge(sql, job)
            else:
                refund(job)
        except NoAnswer as error:
            log(f"a {job.action} got no answer", error.__cause__ or error)
            sql.execute(
                "UPDATE outbox SET attempts = attempts + 1 WHERE id = %s", [job.id]
            )
            return False
        sql.execute("DELETE FROM outbox WHERE id = %s", [job.id])
        return True


def work_forever() -> None:
    while True:
        try:
            while finish_next_job():
                pass
        except psycopg2.Error as error:
            log("the database failed", error)
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    for _ in range(THREADS):
        threading.Thread(target=work_forever).start()
