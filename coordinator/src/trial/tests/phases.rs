//! A trial in which the agents do as they are asked.

use std::time::Duration;

use refute_history::{OpType, Operation};
use refute_proto::{Answer, Content, Loaded, Request, clock};
use refute_verdict::ProblemKind;

use super::bench::{NODES, trial};
use super::stand_in::Reaction;

#[tokio::test]
async fn no_phase_begins_before_the_slowest_node_has_ended_the_last() {
    let keys = "duration: 300ms, faults: [{type: pause, target: n3, at: 50ms, for: 50ms}]";
    let ended = trial(keys, |agent, _| match agent.name.as_str() {
        "n3" => Reaction::Slow(Duration::from_millis(20)),
        _ => Reaction::Usual,
    })
    .await;
    assert_eq!(ended.problems(), []);
    assert_eq!(
        ended.phases(),
        "prepare, set up, start, connect, load, settle, final reads, stop"
    );
    let order = "open prepare start initialise connect load final-reads end-round close";
    let order = Vec::from_iter(order.split(' '));
    for pair in order.windows(2) {
        ended.assert_order(pair[0], pair[1]);
    }
    ended.assert_order("lift", "final-reads");
    ended.assert_order("await", "final-reads");
    assert_eq!(ended.nodes_asked("initialise"), ["n1"]);
    assert_eq!(ended.nodes_asked("close"), NODES);
    assert_eq!((ended.all("abort").len(), ended.releases), (0, 1));
}

#[tokio::test]
async fn a_trial_is_whole_only_if_every_operation_that_a_node_made_arrives() {
    let lost = vec![(ProblemKind::OperationsLost, Some("n2"))];
    for (made, problems) in [(2, Vec::new()), (3, lost)] {
        let ended = trial("duration: 50ms", move |agent, request| {
            if agent.name != "n2" || !matches!(request, Request::Load { .. }) {
                return Reaction::Usual;
            }
            let add = |process| Operation::invoked(0, process, OpType::Add, clock::now());
            agent.record(Content::Operations(vec![add(0), add(1)]));
            Reaction::Answer(Answer::new(Loaded {
                operations: made,
                ..Loaded::default()
            }))
        })
        .await;
        assert_eq!(ended.problems(), problems);
        assert_eq!(ended.history.lines().count(), 2);
    }
}
