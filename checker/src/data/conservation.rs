//! Transfers move money between accounts, and every read sees all of it.

use refute_history::{Category, CheckerName, Model, Nanos, OpType, Operation, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::oracle::{
    Checked, Coverage, Findings, Object, Rejection, Witness, anomaly, answering, build,
    check_objects, integer, named, objects, pairs, replacing, require, showing,
};
use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Conservation.name(),
    models: &[Model::Ledger],
    categories: &[Category::Safety, Category::Isolation],
    catches: "a read whose balances do not add up to the total, and negative or missing balances",
    blind_spots: "a transfer that is lost, or applied twice, as a whole",
    anomalies: &[
        "wrong-total",
        "negative-balance",
        "missing-balance",
        "unexpected-account",
    ],
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(Conservation),
    build: build::<Conservation>,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Conservation {
    /// The sum of all balances. Without it, that of the first read.
    total: Option<i64>,
    /// Without `total`: the total if some read adds up to it, or there is no other to compare with.
    usual_total: Option<i64>,
    /// Whether an account may be overdrawn.
    negative_balances: bool,
    /// The only accounts that a read may show. Without it, any.
    accounts: Option<Vec<Value>>,
}

impl Conservation {
    fn judge(&self, ledger: &Object<'_>, findings: &mut Findings) -> Result<Coverage, Malformed> {
        let total = self.total.or_else(|| self.assumed_total(ledger));
        let mut expected = total.map(|total| (i128::from(total), None));
        let mut compared = Vec::new();
        let is_empty = |read: &&Operation| read.output.as_map().is_none_or(<[_]>::is_empty);
        for read in ledger.ok(OpType::Read) {
            let sum = self.add_up(read, findings)?;
            let Some((total, first)) = expected else {
                // A ledger that does not exist yet says nothing of its total.
                expected = (!is_empty(&read)).then_some((sum, Some(read)));
                continue;
            };
            compared.push(read);
            if sum != total {
                findings.report("wrong-total", |kind| {
                    let mut text = format!("{} adds up to {sum}, not {total}", named(read));
                    text.extend(first.map(|first| format!(" as {} did", named(first))));
                    let witness: Vec<_> = [read].into_iter().chain(first).collect();
                    anomaly(kind, &witness, text)
                });
            }
        }
        findings.count("reads added up", compared.len());
        let Some(first_transfer) = ledger.ok(OpType::Transfer).next() else {
            return Ok(Coverage::Idle);
        };
        let telling = |read: &&Operation| {
            !read.precedes(first_transfer) && read.is_final == ledger.marks_finals
        };
        let reads = || ledger.ok(OpType::Read);
        let are_all_empty = reads().next().is_some() && reads().all(|read| is_empty(&read));
        Ok(match compared.iter().any(telling) {
            _ if are_all_empty => {
                Coverage::Undecided(format!("no read{} shows an account", ledger.of_key()))
            }
            true => Coverage::Decided,
            false if compared.is_empty() && expected.is_some_and(|(_, first)| first.is_some()) => {
                Coverage::Undecided("one read has nothing to be compared with; give `total`".into())
            }
            false => ledger.lacks_final(OpType::Read),
        })
    }

    fn assumed_total(&self, ledger: &Object<'_>) -> Option<i64> {
        let usual = self.usual_total?;
        let reads = ledger
            .ok(OpType::Read)
            .filter_map(|read| read.output.as_map());
        let sums = Vec::from_iter(reads.filter(|it| !it.is_empty()).map(|accounts| {
            let balances = accounts.iter().filter_map(|(_, balance)| balance.as_int());
            balances.map(i128::from).sum::<i128>()
        }));
        (sums.len() == 1 || sums.contains(&usual.into())).then_some(usual)
    }

    /// JSON makes text of a map's keys, so accounts are compared as text.
    fn has(&self, account: &Value) -> bool {
        let is_it = |known: &Value| known == account || known.to_plain() == account.to_plain();
        self.accounts
            .as_ref()
            .is_none_or(|all| all.iter().any(is_it))
    }

    fn add_up(&self, read: &Operation, findings: &mut Findings) -> Result<i128, Malformed> {
        let mut sum = 0;
        for (account, balance) in pairs(read)? {
            let amount = match balance {
                Value::Null => None,
                balance => Some(integer(read, "each balance", balance)?),
            };
            sum += i128::from(amount.unwrap_or(0));
            let kind = match amount {
                _ if !self.has(account) => "unexpected-account",
                None => "missing-balance",
                Some(..0) if !self.negative_balances => "negative-balance",
                Some(_) => continue,
            };
            findings.report(kind, |kind| {
                let text = format!(
                    "{} shows {balance} in account {}",
                    named(read),
                    account.to_plain()
                );
                showing(std::slice::from_ref(account), anomaly(kind, &[read], text))
            });
        }
        Ok(sum)
    }
}

impl Checker for Conservation {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        let judge = |ledger: &Object<'_>, findings: &mut Findings| self.judge(ledger, findings);
        let findings = check_objects(subject, budget, ENTRY.anomalies, judge)?;
        Ok(findings.finish("no transfer succeeded"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| verify(witness, self))
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        objects(subject.ops).iter().find_map(|ledger| {
            let read = ledger
                .ok(OpType::Read)
                .filter(|read| read.invoke_ts > after_ts)
                .last()?;
            let mut balances = read.output.as_map()?.to_vec();
            let (_, balance) = balances.first_mut()?;
            *balance = balance.as_int()?.wrapping_add(1).into();
            let description = format!("showed {} a credit without its debit", named(read));
            replacing(
                subject,
                description,
                [answering(read, Value::map(balances))],
            )
        })
    }
}

fn verify(witness: Witness<'_>, options: &Conservation) -> Checked {
    let balances = |place| -> Checked<Vec<Option<i64>>> {
        let accounts = witness
            .ok(place, &[OpType::Read])?
            .output
            .as_map()
            .unwrap_or_default();
        Ok(accounts
            .iter()
            .map(|(_, balance)| balance.as_int())
            .collect())
    };
    let sum =
        |place| balances(place).map(|all| all.into_iter().flatten().map(i128::from).sum::<i128>());
    match witness.kind() {
        "wrong-total" => {
            let usual = options.usual_total.filter(|_| witness.op(1).is_err());
            let total =
                (options.total.or(usual)).map_or_else(|| sum(1), |total| Ok(total.into()))?;
            require(sum(0)? != total, "the balances add up")
        }
        "negative-balance" => {
            require(!options.negative_balances, "negative balances are allowed")?;
            let overdrawn = balances(0)?
                .into_iter()
                .flatten()
                .any(|balance| balance < 0);
            require(overdrawn, "no balance is negative")
        }
        "missing-balance" => require(balances(0)?.contains(&None), "every account has a balance"),
        "unexpected-account" => {
            let known =
                (options.accounts.as_deref()).ok_or(Rejection::Unmet("any account may exist"))?;
            let known = Vec::from_iter(known.iter().map(Value::to_plain));
            let shown = witness.ok(0, &[OpType::Read])?.output.as_map();
            let mut names = shown
                .unwrap_or_default()
                .iter()
                .map(|(name, _)| name.to_plain());
            require(
                names.any(|name| !known.contains(&name)),
                "every account is known",
            )
        }
        _ => witness.foreign(),
    }
}
