"""Submits a plan to a coordinator, follows the run, prints its findings and fetches its files."""

import argparse
import os
import sys
from pathlib import Path

import grpc
import results_pb2
import runs_pb2
import runs_pb2_grpc


def connect(address: str, pki: Path) -> grpc.Channel:
    credentials = grpc.ssl_channel_credentials(
        root_certificates=(pki / "ca.crt").read_bytes(),
        private_key=(pki / "tls.key").read_bytes(),
        certificate_chain=(pki / "tls.crt").read_bytes(),
    )
    # The result of a long run is larger than gRPC's usual limit of 4 MiB.
    return grpc.secure_channel(
        address, credentials, [("grpc.max_receive_message_length", -1)]
    )


def shipped(folder: Path, name: str) -> runs_pb2.File:
    path = folder / name
    return runs_pb2.File(
        path=name, content=path.read_bytes(), executable=os.access(path, os.X_OK)
    )


def follow(runs: runs_pb2_grpc.RunsStub, run_id: str) -> None:
    for update in runs.Watch(runs_pb2.WatchRequest(id=run_id, replay=True)):
        if update.HasField("status"):
            print(runs_pb2.RunState.Name(update.status.state), update.status.reason)
        elif update.event.HasField("trial_ended"):
            trial = update.event.trial_ended
            print(
                f"trial {trial.number}:", results_pb2.TrialOutcome.Name(trial.outcome)
            )


def show(result: results_pb2.RunResult) -> None:
    print(results_pb2.RunVerdict.Name(result.verdict), result.reason)
    for finding in result.findings:
        print(finding.id, results_pb2.Severity.Name(finding.severity), finding.symptom)
        for operation in finding.witness:
            print("   ", operation.text)


def fetch(runs: runs_pb2_grpc.RunsStub, run_id: str, out: Path) -> None:
    out.mkdir()
    for piece in runs.Fetch(runs_pb2.FetchRequest(id=run_id)):
        path = out / piece.path
        if not path.resolve().is_relative_to(out.resolve()):
            sys.exit(f"{piece.path} is no part of a run")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(piece.content)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coordinator", help="HOST:PORT")
    parser.add_argument("pki", type=Path, help="the folder of an operator's identity")
    parser.add_argument("plan", type=Path)
    parser.add_argument("out", type=Path, help="a new folder for the run's files")
    parser.add_argument("files", nargs="*", help="the files that `system.files` names")
    parser.add_argument(
        "--env", action="append", default=[], help="a variable that `system.env` names"
    )
    arguments = parser.parse_args()
    if unset := [name for name in arguments.env if name not in os.environ]:
        parser.error(f"{unset[0]} is not set")
    env = {name: os.environ[name] for name in arguments.env}

    files = [shipped(arguments.plan.parent, name) for name in arguments.files]
    with connect(arguments.coordinator, arguments.pki) as channel:
        runs = runs_pb2_grpc.RunsStub(channel)  # type: ignore[no-untyped-call, unused-ignore]
        run = runs.Submit(
            runs_pb2.SubmitRequest(
                plan=arguments.plan.read_text(), files=files, env=env
            )
        )
        follow(runs, run.id)
        result = runs.GetResult(runs_pb2.RunId(id=run.id))
        show(result)
        fetch(runs, run.id, arguments.out)
    is_sound = not result.failures and not result.residue
    return 0 if result.verdict == results_pb2.RUN_VERDICT_DONE and is_sound else 1


if __name__ == "__main__":
    sys.exit(main())
