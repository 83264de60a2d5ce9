"""Plays the first release's agent and command line, from the messages that they sent in a run.

The fixture has one gRPC message on each line, without heartbeats and fetched files.
"""

import base64
import json
import queue
import sys
import threading
import time
from pathlib import Path

import agents_pb2 as agents
import operators_pb2 as operators
from runs_pb2 import Piece
from submit import connect

FIXTURE = Path(__file__).parent.parent / "fixtures/released-messages-1.jsonl"
LINES = [json.loads(line) for line in FIXTURE.read_text().splitlines()]


def recorded(method, sender, kind=bytes):
    """Each message with its time in seconds."""
    read = getattr(kind, "FromString", kind)
    return [
        (line["ms"] / 1000, read(base64.b64decode(line["message"])))
        for line in LINES
        if line["method"].endswith(method) and line["from"] == sender
    ]


def name_of(request):
    return request if isinstance(request, str) else next(iter(request))


def keys_of(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path)}
    if isinstance(value, dict):
        inner = (keys_of(item, f"{path}/{name}") for name, item in value.items())
        return {path}.union(*inner)
    return {path}


class Agent:
    def __init__(self, channel):
        said = recorded("Agents/Control", "peer", agents.FromAgent)
        replies = {it.reply.id: (at, it) for at, it in said if it.HasField("reply")}
        self.exchanges = {}
        for at, it in recorded("Agents/Control", "coordinator", agents.ToAgent):
            if it.HasField("call"):
                request = json.loads(it.call.request)
                exchange = (request, at, *replies[it.call.id])
                self.exchanges.setdefault(name_of(request), []).append(exchange)
        self.entries = recorded("Agents/Record", "peer", agents.Entry)
        at, pong = next((at, it.pong) for at, it in said if it.HasField("pong"))
        self.clock_at_zero = pong.agent_ns / 1e9 - at
        self.lag = time.monotonic()
        self.control, self.record = queue.Queue(), queue.Queue()
        self.lock, self.errors = threading.Lock(), []

        hello = said[0][1]
        # Its times are not those of this machine's clock.
        hello.hello.clock = "recorded"
        self.control.put(hello.SerializeToString())
        control = channel.stream_stream("/refute.v1.Agents/Control")
        self.inbound = control(iter(self.control.get, None))
        assert agents.ToAgent.FromString(next(self.inbound)).HasField("welcome")
        record = channel.stream_stream("/refute.v1.Agents/Record")
        self.acks = record(iter(self.record.get, None))
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self):
        for message in map(agents.ToAgent.FromString, self.inbound):
            if message.HasField("call"):
                threading.Thread(target=self.answer, args=[message.call]).start()
                continue
            now = int((self.clock_at_zero + time.monotonic() - self.lag) * 1e9)
            pong = agents.Pong(sent_ns=message.heartbeat.sent_ns, agent_ns=now)
            self.control.put(agents.FromAgent(pong=pong).SerializeToString())

    def answer(self, call):
        try:
            reply = self.recorded_reply(call)
        except (AssertionError, KeyError, ValueError) as error:
            self.errors.append(f"{error!r} in {call}")
            reply = agents.FromAgent(reply={"refusal": {"message": "unreadable"}})
        reply.reply.id = call.id
        self.control.put(reply.SerializeToString())

    def recorded_reply(self, call):
        request = json.loads(call.request)
        with self.lock:
            alike = self.exchanges[name_of(request)]
            understood, asked_at, at, reply = alike.pop(0) if alike[1:] else alike[0]
        # That agent refuses a key that it does not know.
        assert keys_of(request) == keys_of(understood)
        time.sleep(at - asked_at)
        with self.lock:
            while self.entries and (
                self.entries[0][0] <= at
                or self.entries[0][1].sequence <= reply.reply.spooled
            ):
                _, entry = self.entries.pop(0)
                content = agents.Recorded.FromString(entry.recorded)
                content.session = call.session
                entry.recorded = content.SerializeToString()
                self.record.put(entry.SerializeToString())
        return agents.FromAgent.FromString(reply.SerializeToString())


def shapes(updates):
    """The keys of each kind of JSON that a watcher was sent."""
    found = set()
    for update in updates:
        kind = update.WhichOneof("update")
        if kind == "event":
            event = json.loads(update.event)
            found |= keys_of(event, event["event"])
        elif kind == "errands":
            found |= keys_of(json.loads(update.errands), kind)
    return found


def main():
    agent = Agent(connect(sys.argv[1], Path("pki/a")))
    channel = connect(sys.argv[1], Path("pki/alice"))

    def call(method, message=None):
        message = message or recorded(f"Operators/{method}", "peer")[0][1]
        return channel.unary_stream(f"/refute.v1.Operators/{method}")(message)

    (queued,) = map(operators.Run.FromString, call("Submit"))
    assert queued.state == "queued"
    updates = []
    for update in map(operators.Update.FromString, call("Watch")):
        updates.append(update)
        for errand in json.loads(update.errands or "[]"):
            _, answer = recorded("Answer", "peer", operators.ErrandOutcome)[0]
            answer.errand = errand["id"]
            list(call("Answer", answer.SerializeToString()))
    assert not agent.errors, agent.errors
    assert updates[-1].run.state == "finished", updates[-1]

    understood = recorded("Watch", "coordinator", operators.Update)
    lacking = shapes(it for _, it in understood) - shapes(updates)
    # This one is not replayed, and depends on timing.
    assert all(key.startswith("operations") for key in lacking), lacking

    # It fetches the directory, and then the result that it prints.
    results = []
    for _, request in recorded("Fetch", "peer"):
        pieces = map(Piece.FromString, call("Fetch", request))
        parts = (it.content for it in pieces if it.path == "result.json")
        results.append(json.loads(b"".join(parts)))
    print(json.dumps(results))


main()
