"""Makes a coordinator's data folder with many runs, as the first release would have left it.

    python3 scripts/stored_runs.py FOLDER RUNS SCENARIOS

The runs are copies of two real ones, and a coordinator migrates the folder when it first opens it.
"""

import json
import random
import shutil
import sqlite3
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

FIXTURE = Path(__file__).resolve().parent.parent / "tests/fixtures/coordinator-1"
PLANS = 10
SECONDS_APART = 600


def sample(verdict: str, scenarios: int) -> dict[str, Any]:
    files = sorted(FIXTURE.glob("runs/*/result.json"))
    results: list[dict[str, Any]] = [json.loads(file.read_text()) for file in files]
    result = next(it for it in results if it["verdict"] == verdict)
    [scenario] = result["scenarios"]
    copies = [{**scenario, "name": f"s{number}"} for number in range(1, scenarios)]
    return {**result, "scenarios": [scenario, *copies]}


def make(data: Path, count: int, scenarios: int = 5) -> None:
    """The plans `plan-0` to `plan-9` take turns until now, and `plan-0` fails from halfway on."""
    samples = {verdict: sample(verdict, scenarios) for verdict in ("DONE", "FAIL")}
    (data / "runs").mkdir(parents=True)
    shutil.copyfile(FIXTURE / "index.sqlite", data / "index.sqlite")
    rng, now = random.Random(1), int(time.time())
    with closing(sqlite3.connect(data / "index.sqlite")) as index, index:
        index.execute("DELETE FROM runs")
        for number in range(count):
            seconds = now - (count - number) * SECONDS_APART
            at = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))
            bits = seconds * 1000 << 80 | 7 << 76 | 2 << 62 | rng.getrandbits(62)
            run, name = str(uuid.UUID(int=bits)), f"plan-{number % PLANS}"
            verdict = "FAIL" if number % PLANS == 0 and number >= count / 2 else "DONE"
            own = {"run_id": run, "name": name, "started_at": at, "ended_at": at}
            (data / "runs" / run).mkdir()
            result = json.dumps({**samples[verdict], **own})
            (data / "runs" / run / "result.json").write_text(result)
            index.execute(
                "INSERT INTO runs (id, name, soak, operator, state, verdict, submitted_at, ended_at, agents)"
                " VALUES (?, ?, 0, 'alice', 'finished', ?, ?, ?, '[]')",
                (run, name, verdict, at, at),
            )


if __name__ == "__main__":
    make(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
