"""The rows of scripts/bench-run that need a long-lived coordinator."""

import ctypes
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import stored_runs

Rows = Iterator[tuple[str, str]]

STORED_RUNS = int(os.environ.get("BENCH_RUNS", "10000"))
AGENTS = int(os.environ.get("BENCH_AGENTS", "20"))
PROBE_PORT = 7711
WAIT_SECONDS = 120


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"timed out waiting until {what}")
        time.sleep(0.005)


@dataclass
class Fleet:
    """A coordinator, the operator `operator`, and whatever else is started in their folder."""

    binary: str
    folder: Path
    stack: ExitStack
    # What runs a command on the coordinator's host.
    home: list[str] = field(default_factory=list)
    url: str = ""

    def start(self, *command: str) -> subprocess.Popen[bytes]:
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        process = subprocess.Popen(
            command, cwd=self.folder, stdin=pipe, stdout=pipe, stderr=quiet
        )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def pki(self, words: str) -> None:
        command = [self.binary, "pki", *words.split(), "--dir=ca"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def serve(self, host: str) -> None:
        self.pki("init")
        self.pki(f"issue --role coordinator --name c --host {host} --out c")
        self.pki("issue --role operator --name operator --out operator")
        serve = f"serve --json --listen {host}:0 --pki c --data data".split()
        listening = self.start(*self.home, self.binary, *serve).stdout
        assert listening
        self.url = f"https://{json.loads(listening.readline())['listen']}"

    def command(self, *words: str) -> list[str]:
        flags = [f"--coordinator={self.url}", f"--pki={self.folder}/operator"]
        return [*self.home, self.binary, *words, *flags]

    def ask(self, *words: str) -> Any:
        command = self.command(*words, "--json")
        return json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))


@contextmanager
def new_fleet(binary: str) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        yield Fleet(binary, Path(folder), stack)


@contextmanager
def with_stored_runs(binary: str) -> Iterator[tuple[Fleet, float]]:
    """A coordinator on loopback with `STORED_RUNS` runs, and the seconds that it took to migrate them."""
    with new_fleet(binary) as fleet:
        stored_runs.make(fleet.folder / "data", STORED_RUNS)
        began = time.monotonic()
        fleet.serve("127.0.0.1")
        yield fleet, time.monotonic() - began


def runs(binary: str) -> Rows:
    with with_stored_runs(binary) as (fleet, migration):
        stored = f"{STORED_RUNS:,} stored runs"
        yield f"The first start on the first release's {stored}", f"{migration:.1f} s"
        filtered = "runs --plan plan-3 --state finished --since 30d"
        for words in ("runs", filtered, "trends"):
            times = []
            for _ in range(5):
                began = time.monotonic()
                command = fleet.command(*words.split())
                subprocess.run(command, check=True, capture_output=True)
                times.append(time.monotonic() - began)
            took, rows = statistics.median(times), len(fleet.ask(*words.split()))
            yield f"`refute {words}`, with {stored}", f"{took:.2f} s for {rows:,} rows"


def new_namespace(fleet: Fleet) -> str:
    """It lasts as long as the fleet."""
    keeper = fleet.start("unshare", "--net", "cat")
    path = f"/proc/{keeper.pid}/ns/net"
    own = os.readlink("/proc/self/ns/net")
    wait_until("a namespace exists", lambda: os.readlink(path) != own)
    return path


def ip(namespace: str, *commands: str) -> None:
    batch = ["nsenter", f"--net={namespace}", "ip", "-batch", "-"]
    subprocess.run(batch, input="\n".join(commands), text=True, check=True)


def probe_in(namespace: str, address: str) -> socket.socket:
    def enter() -> socket.socket:
        with open(namespace) as file:
            if ctypes.CDLL(None).setns(file.fileno(), 0) != 0:
                raise OSError(f"cannot enter {namespace}")
        probe = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        probe.bind((address, PROBE_PORT))
        return probe

    # A namespace is entered by one thread, which then ends.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter).result()


Links = set[tuple[str, str]]


def still_cut(probes: dict[str, socket.socket], links: Links) -> Links:
    """Sends a datagram over each link, and gives those over which none has arrived."""
    for source, target in links:
        with suppress(OSError):
            probes[source].sendto(b"", (target, PROBE_PORT))
    arrived = set()
    for target, probe in probes.items():
        with suppress(BlockingIOError):
            while True:
                arrived.add((probe.recvfrom(1)[1][0], target))
    return links - arrived


def add_agents(fleet: Fleet, switch: str) -> dict[str, socket.socket]:
    """Each agent has a host of its own on the switch, and a probe there."""
    policy = "{ faults: [partition], max_duration: 10m, allow_commands: true }"
    (fleet.folder / "policy.yaml").write_text(policy)
    probes = {}
    for number in range(1, AGENTS + 1):
        host, name, address = new_namespace(fleet), f"n{number}", f"10.89.1.{number}"
        port = f"link add {name} up master switch type veth peer name eth0 netns {host}"
        ip(switch, port)
        up = ["link set lo up", "link set eth0 up"]
        ip(host, f"address add {address}/16 dev eth0", *up)
        fleet.pki(f"issue --role agent --name {name} --out {name}")
        flags = f"--coordinator={fleet.url} --pki={name} --state=state/{name} --policy=policy.yaml"
        fleet.start("nsenter", f"--net={host}", fleet.binary, "agent", *flags.split())
        probes[address] = fleet.stack.enter_context(probe_in(host, address))
    wait_until("the agents have joined", lambda: len(fleet.ask("agents")) == AGENTS)
    return probes


def time_cancel(fleet: Fleet, probes: dict[str, socket.socket]) -> tuple[float, float]:
    """The seconds until every cut link carries a datagram again, and until the command ends."""
    for _ in range(3):
        fleet.ask("run", str(fleet.folder / "plan.yaml"), "--detach")
    wait_until(
        "the partition is in force",
        lambda: any(run["faults"] for run in fleet.ask("runs", "--state=running")),
    )
    time.sleep(2)
    cut = {(a, b) for a in probes for b in probes if a != b}
    for _ in range(5):
        cut = still_cut(probes, cut)
        time.sleep(0.05)
    if len({source for source, _ in cut}) != AGENTS:
        sys.exit("the partition does not reach every agent")

    def is_healed() -> bool:
        cut.intersection_update(still_cut(probes, cut))
        return not cut

    began = time.monotonic()
    cancelling = fleet.start(*fleet.command("cancel", "--all"))
    wait_until("every link is healed", is_healed)
    healed = time.monotonic() - began
    if cancelling.wait() != 0:
        sys.exit("`cancel --all` failed")
    ended = time.monotonic() - began
    fleet.ask("release")
    return healed, ended


def cancel(binary: str) -> Rows:
    """It needs root, and acts only in network namespaces of its own."""
    fault = {"type": "partition", "shape": "halves", "at": "0s", "for": "5m"}
    scenario = {"faults": [fault], "command": "sleep 360", "duration": "6m"}
    plan = {
        "system": {"nodes": AGENTS, "start": "sleep 600"},
        "claims": [{"id": "C", "category": "operational", "statement": "It stops."}],
        "scenarios": [{"name": "s", "falsifies": "C", **scenario}],
    }
    with new_fleet(binary) as fleet:
        (fleet.folder / "plan.yaml").write_text(json.dumps(plan))
        switch = new_namespace(fleet)
        bridge = ["link set lo up", "link add switch up type bridge"]
        ip(switch, *bridge, "address add 10.89.0.1/16 dev switch")
        fleet.home = ["nsenter", f"--net={switch}"]
        fleet.serve("10.89.0.1")
        probes = add_agents(fleet, switch)
        times = [time_cancel(fleet, probes) for _ in range(5)]
    healed, ended = zip(*times, strict=True)
    yield (
        f"From `refute cancel --all` until the last link of a partition across {AGENTS} agents carries packets",
        (
            f"{statistics.median(healed):.2f} s at the median of 5, {max(healed):.2f} s at worst; "
            f"the runs have ended after {statistics.median(ended):.1f} s"
        ),
    )
