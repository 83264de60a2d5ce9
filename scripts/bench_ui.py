"""The rows of scripts/bench-run for `refute ui`."""

import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from bench_fleet import STORED_RUNS, Rows, with_stored_runs
from stored_runs import PLANS

FIXTURE = Path(__file__).resolve().parent.parent / "tests/fixtures/run-1"
STARTS = 5
DIRECTLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def make_folder(folder: Path, count: int) -> None:
    """Copies of a real run's record and result, which are all that a listing reads."""
    record, result = (
        json.loads((FIXTURE / name).read_text()) for name in ("run.json", "result.json")
    )
    for number in range(count):
        run, plan = folder / f"run-{number}", f"plan-{number % PLANS}"
        at = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(number * 600))
        times = {"started_at": at, "ended_at": at}
        provenance = {**record["provenance"], "plan_sha256": plan}
        run.mkdir()
        own = {**record, **times, "provenance": provenance}
        (run / "run.json").write_text(json.dumps(own))
        (run / "result.json").write_text(json.dumps({**result, **times, "name": plan}))


def load_times(command: list[str]) -> Iterator[float]:
    """From a new server: the page with its first listing, a refresh, and the choice of a plan."""
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=quiet) as server:
        try:
            assert server.stdout
            base, token = server.stdout.readline().decode().strip().split("/?")
            for paths, runs in [
                (["?", "page.css?", "page.js?", "overview?"], STORED_RUNS),
                (["overview?"], STORED_RUNS),
                (["overview?plan=plan-0&"], len(range(0, STORED_RUNS, PLANS))),
            ]:
                began = time.monotonic()
                bodies = [DIRECTLY.open(f"{base}/{it}{token}").read() for it in paths]
                yield time.monotonic() - began
                overview = json.loads(bodies[-1])["overview"]
                assert overview["matching"] == runs and overview["trends"]["trends"]
        finally:
            server.terminate()


def measure(where: str, command: list[str]) -> tuple[str, str]:
    starts = [list(load_times(command)) for _ in range(STARTS)]
    first, refresh, plan = map(statistics.median, zip(*starts, strict=True))
    return (
        f"`refute ui`, with {STORED_RUNS:,} runs {where}",
        f"{first:.2f} s for the first view, {refresh:.2f} s for a refresh, {plan:.2f} s to choose a plan",
    )


def rows(binary: str) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        make_folder(Path(folder), STORED_RUNS)
        yield measure("in a folder", [binary, "ui", folder])
    with with_stored_runs(binary) as (fleet, _):
        yield measure("on a coordinator", fleet.command("ui"))
