//! The five classes, their follow-ups, and the limits that keep a soak from growing.

use refute_history::{OpType, Operation, Outcome};
use refute_plan::{Plan, Vars};
use refute_verdict::*;

use crate::bench::*;

struct Soaked {
    result: RunResult,
    soak: SoakResult,
    ledger: SoakLedger,
    /// Each round's purpose and seed, marked `*` where a new system was started for it.
    rounds: String,
}

fn soak(plan: &Plan, seconds: u64, alter: impl FnMut(&mut Trial)) -> Soaked {
    soak_with_gaps(plan, seconds, &[], alter)
}

/// Each round takes a second. The soak is resumed after each round whose number is in `gaps`.
fn soak_with_gaps(
    plan: &Plan,
    seconds: u64,
    gaps: &[u64],
    mut alter: impl FnMut(&mut Trial),
) -> Soaked {
    let mut record = ended_run();
    record.soak_for = format!("{seconds}s").parse().ok();
    let (mut ledger, mut kept, mut rounds) =
        (SoakLedger::new(), Vec::<JudgedTrial>::new(), Vec::new());
    while let Some(Round { spec, reread }) = ledger.next(plan, &record, &Vars::new()) {
        let number = rounds.len() as u64 + 1;
        let first = ledger.first_round_of_system();
        let is_at_hand = |old| {
            old >= first && number - old <= REREAD_REACH as u64 && ledger.kept().contains(&old)
        };
        assert!(
            reread.is_none_or(is_at_hand),
            "round {number} rereads {reread:?}"
        );
        let mark = if first == number { "*" } else { "" };
        rounds.push(format!("{mark}{}{}", &spec.purpose.name()[..1], spec.seed));
        let mut trial = Trial::of(&spec, number);
        alter(&mut trial);
        let judged = trial.judge(plan);
        let usage = Usage {
            elapsed_ms: number * 1000,
            ..Usage::default()
        };
        ledger.add(&judged, usage);
        if gaps.contains(&number) {
            let length = "1m".parse().unwrap();
            ledger.resume(&Gap {
                length,
                aborted: None,
            });
        }
        kept.push(judged);
        kept.retain(|round| ledger.kept().contains(&round.result().number));
    }
    let result = judge_soak(plan, &record, &ledger, &kept);
    Soaked {
        soak: result.soak.clone().unwrap(),
        result,
        ledger,
        rounds: rounds.join(" "),
    }
}

/// The verdict, and the five counts in their order.
fn outcome(soaked: &Soaked) -> String {
    let counts = Class::ALL
        .iter()
        .map(|class| soaked.soak.classes.of(*class).to_string());
    format!("{} {}", soaked.soak.verdict, counts.collect::<String>())
}

fn misfire(trial: &mut Trial) {
    (trial.fault().applied, trial.fault().error) = (None, Some("no single leader".into()));
}

fn wedge_while_starved(trial: &mut Trial) {
    trial.record.seen.recoveries[0].settled_ts = None;
    trial.stall_host(900);
}

#[test]
fn clean_rounds_are_accepted() {
    let soaked = soak(&plan(&[]), 4, |_| {});
    assert_eq!(
        (outcome(&soaked).as_str(), soaked.rounds.as_str()),
        ("ACCEPTED 00000", "*p1 p2 p3 p4")
    );
    assert_eq!(
        (soaked.soak.injections, soaked.result.verdict),
        (4, RunVerdict::Done)
    );
}

#[test]
fn one_verified_witness_is_an_invariant_break_even_where_the_plan_expects_it() {
    let soaked = soak(&plan(&["expect: fail"]), 4, in_trial(2, Trial::read_stale));
    assert_eq!(
        (outcome(&soaked).as_str(), soaked.rounds.as_str()),
        ("NOT-ACCEPTED 10000", "*p1 p2 c2 p3")
    );
    assert_eq!(soaked.result.findings[0].control, Control::FaultNeeded);
}

#[test]
fn a_wedge_is_a_product_path_failure_and_gets_a_second_sample_on_a_new_system() {
    let soaked = soak(&plan(&[]), 4, |trial| {
        if trial.record.seed == 2 {
            trial.wedge();
        }
    });
    assert_eq!(
        (outcome(&soaked).as_str(), soaked.rounds.as_str()),
        ("NOT-ACCEPTED 02000", "*p1 p2 *r2 *p3")
    );
    assert_eq!(
        soaked.soak.incidents[0].evidence[1],
        "Round 3 is a second sample of it."
    );
    assert_eq!(soaked.result.verdict, RunVerdict::Fail);
}

#[test]
fn a_wedge_that_makes_the_next_injection_misfire_is_no_race() {
    let wedge = |trial: &mut Trial| {
        trial.wedge();
        let landed = trial.fault().clone();
        misfire(trial);
        trial.record.seen.observations.faults.insert(0, landed);
    };
    let soaked = soak(&plan(&[]), 4, in_trial(2, wedge));
    assert_eq!(outcome(&soaked), "NOT-ACCEPTED 01000");
}

#[test]
fn a_race_needs_an_injection_of_the_same_kind_after_which_the_system_recovered() {
    let first = soak(&plan(&[]), 3, in_trial(1, misfire));
    assert_eq!(
        (outcome(&first).as_str(), first.rounds.as_str()),
        ("ACCEPTED 00100", "*p1 r1 p2")
    );
    assert_eq!(first.soak.caveats[0].owner, Owner::Harness);
    let later = soak(&plan(&[]), 3, in_trial(2, misfire));
    assert_eq!(
        (outcome(&later).as_str(), later.rounds.as_str()),
        ("ACCEPTED 00100", "*p1 p2 p3")
    );
    assert_eq!(outcome(&soak(&plan(&[]), 1, misfire)), "NOT-ACCEPTED 00004");
}

#[test]
fn a_cascade_needs_a_control_that_recovers_in_the_usual_time() {
    let soaked = soak(&plan(&[]), 2, in_trial(2, wedge_while_starved));
    assert_eq!(
        (outcome(&soaked).as_str(), soaked.rounds.as_str()),
        ("ACCEPTED 00010", "*p1 p2 r2")
    );
    assert_eq!(soaked.soak.caveats[0].owner, Owner::Environment);

    let slow_control = soak(&plan(&[]), 2, |trial| match trial.record.number {
        2 => wedge_while_starved(trial),
        3.. => trial.record.seen.recoveries[0].settled_ts = Some(9000 * MS),
        _ => {}
    });
    assert_eq!(outcome(&slow_control), "NOT-ACCEPTED 00001");
}

#[test]
fn a_wedge_that_outlasts_the_outside_event_is_the_products() {
    let soaked = soak(&plan(&[]), 2, |trial| match trial.record.number {
        2 => wedge_while_starved(trial),
        3 => trial.wedge(),
        _ => {}
    });
    assert_eq!(soaked.soak.classes.product_path_failure, 1);
    assert_eq!(soaked.soak.verdict, SoakVerdict::NotAccepted);
}

#[test]
fn a_gap_does_not_wash_a_wedge_away() {
    let soaked = soak_with_gaps(&plan(&[]), 3, &[2], |trial| {
        if trial.record.number == 2 {
            wedge_while_starved(trial);
        }
    });
    assert_eq!(outcome(&soaked), "NOT-ACCEPTED 00001");
}

#[test]
fn gaps_are_one_caveat_and_cost_no_recent_round() {
    let soaked = soak_with_gaps(&plan(&[]), 5, &[1, 2, 3, 4], |_| {});
    assert_eq!(soaked.rounds, "*p1 *p2 *p3 *p4 *p5");
    assert_eq!(outcome(&soaked), "ACCEPTED 00000");
    assert_eq!(Vec::from_iter(soaked.ledger.kept()), [2, 3, 4, 5]);
    let [caveat] = &soaked.soak.caveats[..] else {
        panic!("{:?}", soaked.soak.caveats);
    };
    assert!(
        caveat
            .text
            .contains("4 gaps, the last of 1m after 4 rounds")
    );
}

#[test]
fn a_round_that_proves_too_little_blocks_acceptance_without_an_incident() {
    let undecided = soak(&plan(&[]), 9, in_trial(1, |trial| trial.budget.expire()));
    assert_eq!(outcome(&undecided), "NOT-ACCEPTED 00000");
    let never_landed = soak(&plan(&[]), 3, |trial| trial.fault().evidence.clear());
    assert_eq!(
        never_landed.soak.reason,
        "no injection is proven to have landed"
    );
    let garbled = soak(
        &plan(&[]),
        3,
        in_trial(2, |trial| trial.meet(ProblemKind::Client)),
    );
    assert_eq!(outcome(&garbled), "NOT-ACCEPTED 00001");
}

#[test]
fn a_soak_gives_up_on_a_system_that_never_starts_or_always_fails() {
    let never = soak(&plan(&[]), 100, |trial| trial.meet(ProblemKind::NeverReady));
    assert_eq!(
        (never.soak.rounds, never.result.verdict),
        (1, RunVerdict::Blocked)
    );
    assert_eq!(soak(&plan(&[]), 100, Trial::wedge).soak.rounds, 8);
}

#[test]
fn the_ledger_and_the_kept_rounds_do_not_grow() {
    let plan = plan(&[
        "duration: 500ms",
        "faults: [{type: pause, at: 100ms, for: 100ms}]",
    ]);
    let racy = |trial: &mut Trial| {
        if trial.record.number.is_multiple_of(2) {
            misfire(trial);
        }
    };
    let (short, long) = (soak(&plan, 480, racy), soak(&plan, 1920, racy));
    let size = |soaked: &Soaked| serde_json::to_string(&soaked.ledger).unwrap().len();
    assert!(
        size(&long) < size(&short) * 21 / 20,
        "{} and {}",
        size(&short),
        size(&long)
    );
    assert_eq!(long.ledger.kept().len(), short.ledger.kept().len());
    assert_eq!(outcome(&long), "ACCEPTED 0096000");
    assert_eq!(
        long.soak
            .timeline
            .iter()
            .map(|stretch| stretch.rounds)
            .sum::<u64>(),
        1920
    );
}

#[test]
fn a_value_of_an_earlier_round_that_has_gone_is_an_invariant_break() {
    let plan = plan(&[]);
    let with_reread = |output: Option<i64>, outcome| {
        let mut earlier = Vec::new();
        soak(&plan, 2, move |trial| {
            if trial.record.number == 1 {
                earlier = trial.ops.clone();
            } else if trial.record.number == 2 {
                let mut read = Operation::invoked(900, 0, OpType::Read, 4000 * MS);
                (read.key, read.output, read.is_final) = ("k1".into(), output.into(), true);
                (read.outcome, read.complete_ts) = (outcome, 4001 * MS);
                read.node_seen = Some("n1".into());
                trial.ops.push(read);
                trial.reread = split_reread(&mut trial.ops, &earlier).unwrap();
                let history = StoredFile {
                    path: String::new(),
                    sha256: String::new(),
                };
                trial.record.reread = Some(Reread { round: 1, history });
            }
        })
    };
    assert_eq!(
        outcome(&with_reread(Some(31), Outcome::Ok)),
        "ACCEPTED 00000"
    );
    let unanswered = with_reread(None, Outcome::Unknown);
    assert_eq!(outcome(&unanswered), "NOT-ACCEPTED 01000");
    assert!(unanswered.soak.reason.contains("answered no reread"));
    let lost = with_reread(None, Outcome::Ok);
    assert_eq!(outcome(&lost), "NOT-ACCEPTED 10000");
    assert!(
        lost.result.findings[0]
            .symptom
            .starts_with("On rereading round 1's keys")
    );
}

#[test]
fn each_round_of_a_soak_draws_from_the_ranges_anew() {
    let plan = plan(&["faults: [{type: partition, target: n1, at: 1s..1500ms, for: 1s}]"]);
    let mut starts = std::collections::BTreeSet::new();
    let soaked = soak(&plan, 6, |trial| {
        starts.insert(trial.record.schedule[0].at);
    });
    assert_eq!((soaked.soak.rounds, starts.len()), (6, 6));
}
