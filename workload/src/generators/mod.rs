//! What each client asks for next. Nothing here does any I/O.

mod client_rng;
mod collections;
mod key_pool;
mod locks;
mod own;
mod read_first;
mod registers;
mod script_state;
mod transactions;
mod watches;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use refute_history::units::Period;
use refute_history::{Model, OpType, Operation, OptionError, Options, Value, parse_options};
use schemars::JsonSchema;
use serde::Deserialize;

use self::client_rng::ClientRng;
pub(crate) use self::client_rng::usual_mix;
use self::key_pool::KeyDistribution;
pub(crate) use self::key_pool::KeyPool;
pub use self::own::OwnLoad;
pub(crate) use self::own::{OwnOperations, RememberedResults};
use self::read_first::{ReadFirst, overwritten};
use self::script_state::HeldLocks;
pub(crate) use self::script_state::ScriptState;
use crate::cues::Caution;
use crate::driver::{Request, Step, stored_name};
use crate::spec::Stripe;
use crate::{ClientError, LoadSpec, UsedKey};

/// A replay follows within this many of the client's operations, often at once, as a retry would.
const LONGEST_REPLAY_GAP: u64 = 8;

/// Enough for a mix in which one operation in a hundred is a write.
const MAX_DRAWS_FOR_A_WRITE: usize = 1000;

/// More accounts make transfers that never meet, and reads that grow.
const MAX_ACCOUNTS: u32 = 1000;

/// A longer transaction would hardly ever commit.
const MAX_TRANSACTION_LENGTH: u32 = 100;

/// The options that shape the operations, whichever driver sends them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub(crate) struct Shape {
    /// For `lease`: how long a grant lasts. 2s by default.
    ttl: Option<Period>,
    /// For `lock` and `lease`: one holder in four stalls this long, as if it were paused.
    hold: Option<Period>,
    /// For `ledger`: how many accounts there are, named `a1`, `a2` and so on. 5 by default.
    accounts: Option<u32>,
    /// For `ledger`: what each account starts with. 100 by default.
    balance: Option<u32>,
    /// For `list-append` and `rw-register`: the most steps that a transaction has. 4 by default.
    transaction_length: Option<u32>,
    /// For `list-append` and `rw-register`: after how many writes a key is replaced by a fresh one.
    /// By default 32 for half of the lists and 3 for the others, and never for a register.
    writes_per_key: Option<u32>,
    /// `uniform`, the default, or `exponential`: each key is then used twice as often as the one before.
    key_distribution: Option<KeyDistribution>,
    /// For `register`, with `etcd` or `exec`: one write in four is of null, and deletes its key.
    #[serde(default)]
    deletes: bool,
}

impl Shape {
    pub const KEYS: [(&str, &[Model]); 8] = [
        ("ttl", &[Model::Lease]),
        ("hold", &[Model::Lock, Model::Lease]),
        ("accounts", &[Model::Ledger]),
        ("balance", &[Model::Ledger]),
        (
            "transaction_length",
            &[Model::ListAppend, Model::RwRegister],
        ),
        ("writes_per_key", &[Model::ListAppend, Model::RwRegister]),
        ("key_distribution", Model::BUILT_IN),
        ("deletes", &[Model::Register]),
    ];

    pub fn parse(options: &Options, model: Model) -> Result<Shape, OptionError> {
        for (key, models) in Shape::KEYS {
            if options.contains_key(key) && !models.contains(&model) {
                let message = format!("`{key}` means nothing to the model `{model}`");
                return Err(OptionError::new(key, message).hint("remove it"));
            }
        }
        let shape: Shape = parse_options(options)?;
        if shape.ttl_ms() < 1 {
            return Err(OptionError::new("ttl", "`ttl` must be 1ms or more"));
        }
        if !(2..=MAX_ACCOUNTS).contains(&shape.accounts.unwrap_or(2)) {
            let message = format!("`accounts` must be from 2 to {MAX_ACCOUNTS}");
            return Err(OptionError::new("accounts", message));
        }
        if !(1..=MAX_TRANSACTION_LENGTH).contains(&shape.transaction_length.unwrap_or(1)) {
            let message =
                format!("`transaction_length` must be from 1 to {MAX_TRANSACTION_LENGTH}");
            return Err(OptionError::new("transaction_length", message));
        }
        if shape.writes_per_key == Some(0) {
            let message = "`writes_per_key` must be 1 or more";
            return Err(OptionError::new("writes_per_key", message));
        }
        Ok(shape)
    }

    pub fn of(spec: &LoadSpec) -> Result<Shape, ClientError> {
        Shape::parse(&spec.options, spec.model).map_err(ClientError::new)
    }

    pub fn deletes(&self) -> bool {
        self.deletes
    }

    pub fn ttl_ms(&self) -> i64 {
        self.ttl.map_or(2000, |ttl| ttl.nanos() / 1_000_000)
    }

    pub fn accounts(&self) -> Vec<String> {
        let numbers = 1..=self.accounts.unwrap_or(5);
        numbers.map(|number| format!("a{number}")).collect()
    }

    pub fn balance(&self) -> i64 {
        self.balance.unwrap_or(100).into()
    }
}

trait Generator: Send {
    fn next(&mut self, rng: &mut ClientRng) -> Request;

    /// Leaves what it has written so far alone, where sparing a key cannot do that.
    fn spare(&mut self) {}

    fn locks(&self) -> HeldLocks {
        HeldLocks::default()
    }

    fn take_over(&mut self, _locks: HeldLocks) {}

    /// Learns from an outcome, and may ask the client to stall.
    fn observe(&mut self, _operation: &Operation, _dice: &mut ClientRng) -> Option<Duration> {
        None
    }
}

/// One client's requests: its model's, with the tenant and the replays added.
pub(crate) struct Script {
    generator: Box<dyn Generator>,
    rng: ClientRng,
    tenant: Option<String>,
    replays: Option<Replays>,
    /// What a team's own program has chosen as the next operation.
    pub supplied: Option<Request>,
    read_first: ReadFirst,
    /// How many keys are left alone, and how often the generator has spared what it wrote.
    spared: usize,
}

struct Replays {
    share: f64,
    prefix: String,
    numbers: Stripe,
    /// Each with the number of operations that go before it.
    waiting: VecDeque<(u64, Request)>,
}

impl Script {
    pub fn new(
        spec: &LoadSpec,
        client: u32,
        keys: KeyPool,
        own: &Arc<OwnOperations>,
    ) -> Result<Script, ClientError> {
        let tenant = spec.tenant_of(client).map(str::to_owned);
        let shape = Shape::of(spec)?;
        let generator: Box<dyn Generator> = match spec.model {
            Model::Register | Model::Session => Box::new(registers::Register::new(&shape)),
            Model::Kv => Box::new(registers::Kv),
            Model::Counter => Box::new(registers::Counter),
            Model::Lock => Box::new(locks::Lock::new(&shape)),
            Model::Lease => Box::new(locks::Lease::new(&shape)),
            Model::Set => Box::<collections::Set>::default(),
            Model::Queue => Box::new(collections::Queue),
            Model::Log => Box::<collections::Log>::default(),
            Model::Membership => Box::<collections::Membership>::default(),
            Model::Ledger => Box::new(transactions::Ledger::new(&shape)),
            Model::ListAppend => Box::new(transactions::Transactions::new(Step::APPEND, &shape)),
            Model::RwRegister => Box::new(transactions::Transactions::new(Step::WRITE, &shape)),
            Model::Watch => Box::<watches::Watcher>::default(),
            Model::Custom => Box::new(own::Own {
                operations: own.clone(),
                tenant: tenant.clone(),
            }),
        };
        let replays = spec.replay.map(|share| Replays {
            share,
            prefix: spec.key_prefix.clone(),
            numbers: Stripe::new(spec, client),
            waiting: VecDeque::new(),
        });
        Ok(Script {
            generator,
            rng: ClientRng::new(
                spec,
                client,
                keys,
                shape.key_distribution.unwrap_or_default(),
                own.unique_above,
            )?,
            tenant,
            supplied: None,
            replays,
            read_first: ReadFirst::new(spec.model),
            spared: 0,
        })
    }

    pub fn next(&mut self, caution: Option<Caution>) -> Request {
        let deferred = self.read_first.deferred.take();
        let mut request = deferred.unwrap_or_else(|| self.draw(caution));
        // Another write takes its place, so that thresholds are still measured on the plan's mix.
        if self.hits_spare_key(&request) {
            request = self.draw_write(caution).unwrap_or(request);
        }
        self.admit(request, caution)
    }

    /// The next write, or the read that must go before it. None if the mix has no writes.
    pub fn next_write(&mut self, caution: Option<Caution>) -> Option<Request> {
        let deferred = self.read_first.deferred.take();
        let request = deferred.or_else(|| self.draw_write(caution))?;
        Some(self.admit(request, caution))
    }

    fn admit(&mut self, request: Request, caution: Option<Caution>) -> Request {
        match caution.and_then(|caution| caution.healed_ts) {
            Some(healed_ts) => self.read_first.admit(request, healed_ts),
            None => request,
        }
    }

    /// One read shows only one node at one moment. A key that is left alone is seen by every
    /// node's final read.
    fn hits_spare_key(&self, request: &Request) -> bool {
        self.spared > 0 && overwritten(request).any(|key| self.rng.is_spare(key, self.spared))
    }

    fn draw_write(&mut self, caution: Option<Caution>) -> Option<Request> {
        (0..MAX_DRAWS_FOR_A_WRITE).find_map(|_| {
            let request = self.draw(caution);
            (request.is_write() && !self.hits_spare_key(&request)).then_some(request)
        })
    }

    fn draw(&mut self, caution: Option<Caution>) -> Request {
        let spared = caution.map_or(0, |caution| caution.spared);
        if std::mem::replace(&mut self.spared, spared) < spared {
            self.generator.spare();
        }
        if let Some(again) = self.replays.as_mut().and_then(Replays::due) {
            return again;
        }
        let supplied = self.supplied.take();
        let mut request = supplied.unwrap_or_else(|| self.generator.next(&mut self.rng));
        request.tenant.clone_from(&self.tenant);
        if let (Some(replays), true) = (&mut self.replays, request.mutates()) {
            replays.enrol(&mut request, &mut self.rng);
        }
        request
    }

    pub fn observe(&mut self, operation: &Operation) -> Option<Duration> {
        self.read_first.observe(operation);
        self.generator.observe(operation, &mut self.rng)
    }

    pub fn state(&self) -> ScriptState {
        ScriptState {
            values: self.rng.values,
            idempotency_keys: self.replays.as_ref().map(|it| it.numbers),
            locks: self.generator.locks(),
        }
    }

    pub fn resume(&mut self, state: ScriptState) {
        self.rng.values = state.values;
        if let Some((replays, numbers)) = self.replays.as_mut().zip(state.idempotency_keys) {
            replays.numbers = numbers;
        }
        self.generator.take_over(state.locks);
    }

    pub fn unique(&mut self) -> i64 {
        self.rng.unique()
    }

    pub fn highest_unique(&self) -> u64 {
        self.rng.highest_unique()
    }

    pub fn own_final_reads(&mut self, own: &OwnOperations, tenant: Option<&str>) -> Vec<Request> {
        own.final_reads(tenant, &mut self.rng)
    }

    pub fn used_keys(&self) -> impl Iterator<Item = UsedKey> {
        self.rng.used_keys()
    }
}

impl Replays {
    fn due(&mut self) -> Option<Request> {
        if let Some(place) = self.waiting.iter().position(|(gap, _)| *gap == 0) {
            return self.waiting.remove(place).map(|(_, request)| request);
        }
        self.waiting.iter_mut().for_each(|(gap, _)| *gap -= 1);
        None
    }

    fn enrol(&mut self, request: &mut Request, rng: &mut ClientRng) {
        use OpType::{Acquire, Dequeue, Release, Renew, Use};
        request.idempotency_key = Some(format!("{}-i{}", self.prefix, self.numbers.draw()));
        // These take or give up possession, so a later copy would not be the same request.
        let possessive = matches!(request.op_type, Acquire | Renew | Release | Use | Dequeue);
        if !possessive && rng.chance(self.share) {
            let gap = rng.below(LONGEST_REPLAY_GAP);
            self.waiting.push_back((gap, request.clone()));
        }
    }
}

/// Each tenant with each key that a load starts with. Only `kv` and transactions go on to others.
pub(crate) fn first_keys(spec: &LoadSpec) -> Vec<(Option<&str>, String)> {
    let keys = || (0..key_pool::key_count(spec)).map(|n| key_pool::key_name(&spec.key_prefix, n));
    let of_tenant = |tenant| keys().map(move |key| (tenant, key));
    spec.each_tenant().into_iter().flat_map(of_tenant).collect()
}

/// One of the keys that the load starts with, as the plan's commands and a shared store name it.
/// Any number chooses one, and 0 the first.
#[doc(hidden)]
pub fn nth_key(spec: &LoadSpec, number: u64) -> (String, String) {
    let (count, tenants) = (key_pool::key_count(spec).max(1) as u64, spec.each_tenant());
    let key = key_pool::key_name(&spec.key_prefix, (number % count) as usize);
    let tenant = tenants[(number / count % tenants.len() as u64) as usize];
    let stored = stored_name(tenant, &key);
    (key, stored)
}

/// What must exist before a `ledger` load. It is empty for every other model.
#[derive(Default)]
pub(crate) struct InitialAccounts {
    /// As a shared store names them.
    pub ledgers: Vec<String>,
    pub accounts: Vec<String>,
    pub balance: i64,
}

impl InitialAccounts {
    pub fn of(spec: &LoadSpec) -> Result<InitialAccounts, ClientError> {
        if spec.model != Model::Ledger {
            return Ok(InitialAccounts::default());
        }
        let shape = Shape::of(spec)?;
        let stored = |(tenant, key): (_, String)| stored_name(tenant, &key);
        Ok(InitialAccounts {
            ledgers: first_keys(spec).into_iter().map(stored).collect(),
            accounts: shape.accounts(),
            balance: shape.balance(),
        })
    }
}

/// The kind of operation that shows what a key holds in the end. Locks hold nothing.
pub(crate) fn final_op_type(model: Model) -> Option<OpType> {
    match model {
        Model::Lock | Model::Lease | Model::Custom => None,
        Model::Kv => Some(OpType::Get),
        Model::Queue => Some(OpType::Drain),
        Model::Membership => Some(OpType::View),
        Model::Watch => Some(OpType::Watch),
        Model::ListAppend | Model::RwRegister => Some(OpType::Txn),
        _ => Some(OpType::Read),
    }
}

pub(crate) fn final_read(model: Model, key: &UsedKey, tenant: Option<&str>) -> Option<Request> {
    let (op_type, key) = (final_op_type(model)?, Value::from(key.0.as_str()));
    let mut request = if op_type == OpType::Txn {
        let step = Value::list([Step::READ.into(), key, Value::Null]);
        Request::new(op_type, Value::Null, Value::list([step]))
    } else {
        let from = matches!(model, Model::Log | Model::Watch).then_some(0);
        Request::new(op_type, key, from)
    };
    request.tenant = tenant.map(str::to_owned);
    Some(request)
}
