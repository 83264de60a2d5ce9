//! Trials that are cut short. Their loads and faults would otherwise last for minutes.

use refute_proto::{Answer, Closed, Readiness, Refusal, Request};
use refute_verdict::ProblemKind;

use super::bench::{NODES, trial};
use super::stand_in::Reaction;

const LONG_FAULTS: &str = "duration: 10m, faults: [\
    {type: partition, target: n1, at: 50ms, for: 5m}, {type: partition, target: n2, at: 6m, for: 1m}]";

#[tokio::test]
async fn a_cancelled_trial_lifts_its_fault_starts_no_other_and_closes_every_node() {
    let ended = trial(LONG_FAULTS, |agent, request| {
        if let Request::Lift { .. } = request {
            agent.cancel_the_run();
        }
        Reaction::Usual
    })
    .await;
    assert_eq!(ended.problems(), [(ProblemKind::Interrupted, None)]);
    for request in ["arm", "fire", "abort", "lift", "close"] {
        assert_eq!(ended.nodes_asked(request), NODES, "{request}");
    }
    ended.assert_order("lift", "close");
    let [fault] = ended.faults() else {
        panic!("{:?}", ended.faults());
    };
    assert!(fault.healed && fault.lifted.unwrap().to_ts < fault.due.unwrap().to_ts);
    assert!(ended.all("final-reads").is_empty());
    assert_eq!((ended.seen.residue.len(), ended.releases), (0, 1));
}

#[tokio::test]
async fn an_agent_that_is_lost_during_a_fault_ends_the_trial_and_the_others_are_healed() {
    let ended = trial(LONG_FAULTS, |agent, request| match request {
        Request::Lift { .. } if agent.name == "n3" => Reaction::Vanish,
        _ => Reaction::Usual,
    })
    .await;
    assert_eq!(ended.problems(), [(ProblemKind::AgentLost, Some("n3"))]);
    for request in ["abort", "close"] {
        assert_eq!(ended.nodes_asked(request), ["n1", "n2"], "{request}");
    }
    let fault = &ended.faults()[0];
    assert!(fault.lifted.is_some() && !fault.landed(), "{fault:?}");
    assert_eq!(
        fault.notes,
        ["its undo on n3 was left to the lease and the journal"]
    );
    assert_eq!((ended.seen.residue.len(), ended.releases), (0, 1));
}

#[tokio::test]
async fn a_node_that_never_becomes_ready_gets_no_load_and_every_node_is_closed() {
    let ended = trial(LONG_FAULTS, |agent, request| match request {
        Request::Await(_) if agent.name == "n2" => Reaction::Answer(Answer::new(Readiness {
            reached: Err("the port is closed".into()),
            running: false,
        })),
        _ => Reaction::Usual,
    })
    .await;
    assert_eq!(ended.problems(), [(ProblemKind::NeverReady, Some("n2"))]);
    assert!(ended.all("load").is_empty() && ended.all("arm").is_empty());
    assert_eq!(ended.nodes_asked("close"), NODES);
    assert_eq!(ended.releases, 1);
}

#[tokio::test]
async fn what_an_agent_finds_at_the_end_is_residue_and_so_is_a_node_that_was_not_inspected() {
    let ended = trial("duration: 50ms", |agent, request| {
        match (agent.name.as_str(), request) {
            ("n1", Request::Close) => Reaction::Answer(Answer::new(Closed {
                residue: vec!["a rule".into()],
            })),
            ("n3", Request::Close) => Reaction::Refuse(Refusal::failed("it is busy")),
            _ => Reaction::Usual,
        }
    })
    .await;
    assert_eq!(
        ended.seen.residue,
        [
            "n1: a rule",
            "n3: unknown, since it was not inspected: it is busy"
        ]
    );
}
