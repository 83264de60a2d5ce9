//! Histories of `rw-register` from a simulated store with snapshots, in which the first committer wins.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub struct RegisterTransactions {
    pub transactions: usize,
    pub clients: usize,
    pub keys: usize,
    pub steps: usize,
    /// So many different values are written. Zero makes them all different.
    pub values: usize,
    /// A snapshot may lack so many of the latest commits, the client's own among them.
    pub lag: usize,
    /// A writer also fails if what it read has changed, which makes the store serializable.
    pub validates: bool,
    /// In Plume's text and one session after another, and not as Jepsen's events.
    pub plume: bool,
    pub seed: u64,
}

struct Transaction {
    /// How many commits it sees.
    snapshot: usize,
    /// Whether it reads, the key, and the value, of which zero is the initial one.
    steps: Vec<(bool, usize, usize)>,
}

impl RegisterTransactions {
    pub fn generate(&self) -> String {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        // By key, each value with the number of the commit that wrote it.
        let mut versions = vec![vec![(0, 0)]; self.keys];
        let mut running: Vec<Option<Transaction>> = (0..self.clients).map(|_| None).collect();
        let mut texts = vec![String::new(); self.clients];
        let (mut left, mut commits, mut fresh) = (self.transactions, 0usize, 0);
        while left > 0 || running.iter().any(Option::is_some) {
            let client = rng.random_range(0..self.clients);
            let text = &mut texts[if self.plume { client } else { 0 }];
            if let Some(txn) = running[client].take() {
                let validates = self.validates && txn.steps.iter().any(|step| !step.0);
                let mut guarded = txn.steps.iter().filter(|step| validates || !step.0);
                let is_ok =
                    guarded.all(|step| versions[step.1].last() < Some(&(txn.snapshot + 1, 0)));
                commits += usize::from(is_ok);
                for (_, key, value) in txn.steps.iter().filter(|step| is_ok && !step.0) {
                    versions[*key].push((commits, *value));
                }
                self.log(text, client, &txn, Some(is_ok.then_some(commits)));
            } else if left > 0 {
                left -= 1;
                let snapshot = commits.saturating_sub(rng.random_range(0..=self.lag));
                let mut steps: Vec<(bool, usize, usize)> = Vec::new();
                for _ in 0..rng.random_range(1..2 * self.steps) {
                    let (is_read, key) = (rng.random(), rng.random_range(0..self.keys));
                    let own = steps.iter().rfind(|step| !step.0 && step.1 == key);
                    let stored = versions[key].iter().rfind(|version| version.0 <= snapshot);
                    fresh += 1;
                    let value = match (is_read, self.values) {
                        (true, _) => own.map_or(stored.map_or(0, |it| it.1), |it| it.2),
                        (false, 0) => fresh,
                        (false, values) => rng.random_range(1..=values),
                    };
                    steps.push((is_read, key, value));
                }
                self.log(
                    text,
                    client,
                    running[client].insert(Transaction { snapshot, steps }),
                    None,
                );
            }
        }
        texts.concat()
    }

    /// `end` is absent at the invocation, and has the number of the commit if there was one.
    fn log(&self, text: &mut String, client: usize, txn: &Transaction, end: Option<Option<usize>>) {
        let steps = txn.steps.iter();
        let steps =
            steps.map(|(is_read, key, value)| (if *is_read { 'r' } else { 'w' }, key, *value));
        if self.plume {
            let id = end.flatten().map_or(-1, |commit| commit as i64);
            for (f, key, value) in steps.filter(|step| end.is_some() && (id > 0 || step.0 == 'w')) {
                let _ = writeln!(text, "{f}({key},{value},{client},{id})");
            }
            return;
        }
        let phase = end.map_or("invoke", |end| end.map_or("fail", |_| "ok"));
        let steps = steps.map(
            |(f, key, value)| match value == 0 || (f == 'r' && phase != "ok") {
                true => format!(r#"["{f}",{key},null]"#),
                false => format!(r#"["{f}",{key},{value}]"#),
            },
        );
        let steps = Vec::from_iter(steps).join(",");
        let _ = writeln!(
            text,
            r#"{{"process":{client},"type":"{phase}","f":"txn","value":[{steps}]}}"#
        );
    }
}
