"""What a program that knows only the .proto files can do. Each function is one test's part."""

import sys
from pathlib import Path

import grpc
import results_pb2 as results
import runs_pb2 as api
import runs_pb2_grpc
import values_pb2 as values
from google.protobuf.duration_pb2 import Duration
from submit import connect

PLAN = """
vars: { word: unset }
claims: [{ id: C, category: operational, statement: It works. }]
system: { nodes: 1, start: sleep 600 }
scenarios:
  - { name: says, falsifies: C, command: "echo {{ vars.word }}" }
  - { name: fails, falsifies: C, command: "false" }
  - name: is-paused
    falsifies: C
    command: sleep 0.3
    duration: 300ms
    faults: [{ type: pause, at: 50ms, for: 100ms }]
"""
NOTHING = values.Nothing()


def only(scenario, **more):
    return results.Selection(scenarios=[scenario], **more)


def result_of(request):
    run = runs.Submit(request)
    *_, last = runs.Watch(api.WatchRequest(id=run.id))
    assert last.status.state == api.RUN_STATE_FINISHED, last
    assert last.status == runs.GetRun(api.RunId(id=run.id))
    return last.status, runs.GetResult(api.RunId(id=run.id))


def assert_refused(call, request, code, words):
    try:
        call(request)
    except grpc.RpcError as error:
        assert error.code() == code and words in error.details(), error
    else:
        raise AssertionError(f"it accepted {request}")


def finding():
    """The toy store has lost writes, in the only run so far."""
    (run,) = runs.ListRuns(NOTHING).runs
    assert (run.verdict, run.operator, run.agents) == (
        results.RUN_VERDICT_FAIL,
        "alice",
        ["a"],
    )
    assert run.submitted_at.ToNanoseconds() < run.ended_at.ToNanoseconds()
    result = runs.GetResult(api.RunId(id=run.id))
    assert result.selection.tier == results.TIER_HARDENING
    assert result.claims[0].verdict == results.VERDICT_FAIL_REPRODUCIBLE
    assert result.coverage.injections == results.Share(planned=1, achieved=1)

    found = result.findings[0]
    assert (found.severity, found.blame) == (results.SEVERITY_P0, results.BLAME_SUT)
    assert found.verification.HasField("verified")
    assert found.reproduce.startswith(f"refute run {run.id}/plan.yaml")
    writes = [op for op in found.witness if op.op_type == "write"]
    assert writes and all(
        op.input.HasField("integer") and op.key.text for op in writes
    ), found

    trial = result.scenarios[0].trials[0]
    assert trial.purpose == results.PURPOSE_PLANNED
    assert trial.checks[0].check.result == results.DECISION_INVALID
    assert trial.faults[0].landed and trial.faults[0].record.fault_type == "command"
    pieces = runs.Fetch(api.FetchRequest(id=run.id, path=trial.history))
    lines = b"".join(piece.content for piece in pieces).count(b'"op_type"')
    assert lines == trial.ops.ok + trial.ops.fail + trial.ops.unknown > 0


def settings():
    large = 2**64 - 1
    wanted = api.Settings(
        selection=only("says", tier=results.TIER_SMOKE, seed=large),
        overrides={"word": values.Value(large_integer=large)},
        checkout=results.Checkout(commit="4b82"),
    )
    _, result = result_of(api.SubmitRequest(plan=PLAN, settings=wanted))
    (trial,) = result.scenarios[0].trials
    assert (trial.seed, trial.command.output.strip()) == (large, str(large)), trial
    assert result.scenarios[1].counts_as == results.STANDING_LEFT_OUT
    assert result.provenance.checkout.commit == "4b82"

    length = Duration(nanos=200_000_000)
    soak = api.Settings(
        selection=only("is-paused"), soak=api.Settings.Soak(length=length)
    )
    run, result = result_of(api.SubmitRequest(plan=PLAN, settings=soak))
    assert run.soak and run.soak_verdict == result.soak.verdict != 0
    assert result.soak.planned_ms == 200


def commands():
    plan = PLAN.replace("nodes: 1", "nodes: 1, up: 'prepare {{ trial.seed }}'")
    wanted = api.Settings(selection=only("says", tier=results.TIER_SMOKE))
    run = runs.Submit(api.SubmitRequest(plan=plan, settings=wanted, attended=True))
    for update in runs.Watch(api.WatchRequest(id=run.id, attend=True)):
        for command in update.commands.commands:
            assert (command.template, command.seed) == ("prepare {{ trial.seed }}", 1)
            outcome = values.CommandOutcome(exit_code=0, output="prepared")
            runs.Answer(
                api.AnswerRequest(run=run.id, command=command.id, outcome=outcome)
            )
    (step,) = runs.GetResult(api.RunId(id=run.id)).scenarios[0].trials[0].steps
    assert (step.key, step.outcome.output) == ("up", "prepared")


def refusals():
    second = Duration(seconds=1)
    for words, wanted in [
        ("did you mean `says`?", {"selection": only("say")}),
        ("`wrod`", {"overrides": {"wrod": values.Value(flag=True)}}),
        ("`settings.overrides` is empty", {"overrides": {"word": values.Value()}}),
        ("`settings.selection.tier` has the value 9", {"selection": {"tier": 9}}),
        ("`3/2` is not a shard", {"selection": {"shard": {"index": 3, "count": 2}}}),
        ("is negative", {"check_timeout": Duration(seconds=-1)}),
        ("`settings.soak.length` is missing", {"soak": {}}),
        ("no time for a trial", {"explore": {"length": Duration()}}),
        (
            "no smoke tier",
            {"soak": {"length": second}, "selection": {"tier": "TIER_SMOKE"}},
        ),
    ]:
        request = api.SubmitRequest(plan=PLAN, settings=wanted)
        assert_refused(runs.Submit, request, grpc.StatusCode.INVALID_ARGUMENT, words)
    # Field 99, as a later release might send it.
    newer = api.Settings.FromString(b"\x98\x06\x01")
    for words, request in [
        ("`plan` is missing", {}),
        (
            "line 12: unknown fault type `paws`",
            {"plan": PLAN.replace("pause,", "paws,")},
        ),
        ("must be a UUID", {"plan": PLAN, "id": "mine"}),
        ("`attended`", {"plan": PLAN.replace("nodes: 1", "nodes: 1, up: x")}),
        (
            "does not know",
            {"plan": PLAN, "settings": newer, "settings_size": newer.ByteSize()},
        ),
    ]:
        request = api.SubmitRequest(**request)
        assert_refused(runs.Submit, request, grpc.StatusCode.INVALID_ARGUMENT, words)
    assert not runs.ListRuns(NOTHING).runs
    assert_refused(
        runs.GetResult, api.RunId(id="x"), grpc.StatusCode.NOT_FOUND, "no run `x`"
    )

    # There is no agent, so it waits.
    run = api.RunId(id=runs.Submit(api.SubmitRequest(plan=PLAN)).id)
    runs.Cancel(run)
    *_, last = runs.Watch(api.WatchRequest(id=run.id))
    assert last.status.state == api.RUN_STATE_CANCELLED and not last.status.HasField(
        "verdict"
    )
    assert_refused(runs.GetResult, run, grpc.StatusCode.NOT_FOUND, "it is cancelled")

    as_agent = runs_pb2_grpc.RunsStub(connect(sys.argv[1], Path("pki/a")))
    for call in [as_agent.GetRun, as_agent.GetResult, as_agent.Cancel]:
        assert_refused(
            call, run, grpc.StatusCode.PERMISSION_DENIED, "needs the role operator"
        )


def overview():
    hold = runs.CancelAll(NOTHING).hold
    word = {"word": values.Value(text="yes")}
    run = runs.Submit(api.SubmitRequest(plan=PLAN, settings={"overrides": word}))
    wanted = api.RunFilter(states=[api.RUN_STATE_QUEUED], ids=[run.id[-6:]])
    listing = runs.FindRuns(api.FindRunsRequest(filter=wanted))
    [listed] = listing.runs
    assert listing.hold == hold and hold.operator == "alice", listing
    assert listed.overrides == word and listed.kind == api.RUN_KIND_RUN, listed
    assert runs.GetRun(api.RunId(id=listed.short_id)).id == run.id
    assert not runs.ListTrends(api.ListTrendsRequest()).trends

    newer = api.RunFilter.FromString(b"\x98\x06\x01")
    for words, request in [
        ("`limit` is 0", {"filter": {"limit": 0}}),
        ("`filter.states` has the value 9", {"filter": {"states": [9]}}),
        ("does not know", {"filter": newer, "filter_size": newer.ByteSize()}),
    ]:
        request = api.FindRunsRequest(**request)
        assert_refused(runs.FindRuns, request, grpc.StatusCode.INVALID_ARGUMENT, words)
    as_agent = runs_pb2_grpc.RunsStub(connect(sys.argv[1], Path("pki/a")))
    for call in [as_agent.CancelAll, as_agent.Release]:
        assert_refused(call, NOTHING, grpc.StatusCode.PERMISSION_DENIED, "operator")
    assert runs.Release(NOTHING) == api.Released(hold=hold, queued=1)


runs = runs_pb2_grpc.RunsStub(connect(sys.argv[1], Path("pki/alice")))
for name in sys.argv[2:]:
    globals()[name]()
