//! What a pass rests on.

use refute_verdict::Narrowness::{self, OneFailover, OneFaultKind, SymmetricPartitions};

use crate::bench::{PASS, Trial, altered, summary};

/// Each fault is a partition of that target, a second apart, which cuts n1 from n2 in both directions.
fn rests_on(targets: &[&str], mut alter: impl FnMut(&mut Trial)) -> (String, Vec<Narrowness>) {
    let each = (targets.iter().zip(1..)).map(|(target, at)| {
        format!("{{type: partition, target: {target}, at: {at}s, for: 400ms}}")
    });
    let faults = format!("faults: [{}]", Vec::from_iter(each).join(", "));
    let result = altered(&[&faults], |trial| {
        for fault in &mut trial.record.seen.observations.faults {
            fault.cut = vec![("n1".into(), "n2".into()), ("n2".into(), "n1".into())];
        }
        alter(trial);
    });
    let kinds = result.claims[0].rests_on.iter().map(|it| it.kind);
    (summary(&result), kinds.collect())
}

#[test]
fn a_failover_is_the_only_one_unless_another_fault_may_have_hit_a_leader() {
    for (targets, is_one) in [
        (&["leader"][..], true),
        (&["leader", "follower"], true),
        (&["leader", "leader"], false),
        (&["leader", "one"], false),
        (&["follower"], false),
    ] {
        let (verdict, kinds) = rests_on(targets, |_| {});
        assert_eq!(verdict, PASS);
        assert_eq!(kinds.contains(&OneFailover), is_one, "{targets:?}");
    }
}

#[test]
fn one_partition_in_one_direction_widens_a_pass_and_only_a_pass_is_narrow() {
    assert_eq!(
        rests_on(&["n1"], |_| {}).1,
        [OneFaultKind, SymmetricPartitions]
    );
    let one_way = crate::bench::in_trial(2, |trial| trial.fault().cut.truncate(1));
    assert_eq!(rests_on(&["n1"], one_way).1, [OneFaultKind]);
    assert_eq!(rests_on(&["n1"], Trial::read_stale).1, []);
    assert_eq!(
        rests_on(&["n1"], |trial| trial.fault().evidence.clear()).1,
        []
    );
}
