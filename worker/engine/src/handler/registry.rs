//! The handlers of one worker, and what it has learnt of them.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_messages::{command::MAX_NAME_BYTES, text, type_name};
use ackwell_store::queue::Routing;
use tokio::time::Instant;

use super::{
    Defaults, Environment, Handler, HandlerOptions, Kinds, Policy, Sender, States, circuit::Circuit,
    throttled::Throttled,
};
use crate::base::lock;

/// A handler that has not been checked yet.
pub struct HandlerSpec {
    pub command_type: String,
    pub handler: Box<dyn Handler>,
    pub options: HandlerOptions,
}

impl HandlerSpec {
    pub fn new(command_type: &str, handler: impl Handler, options: HandlerOptions) -> Self {
        Self { command_type: command_type.to_owned(), handler: Box::new(handler), options }
    }
}

pub struct Registration {
    pub name: Arc<str>,
    pub key: i64,
    pub handler: Box<dyn Handler>,
    pub policy: Policy,
    circuit: Mutex<Circuit>,
    throttled: Mutex<Throttled>,
    /// A moving average of how long its runs keep a slot, in microseconds. It is 0 until one has ended.
    pace: AtomicU64,
    /// Whether its last success had SQL.
    has_sql: AtomicBool,
    /// As of the last look at the queue.
    is_paused: AtomicBool,
}

impl Registration {
    pub(crate) fn circuit(&self) -> MutexGuard<'_, Circuit> {
        lock(&self.circuit)
    }

    pub(crate) fn throttled(&self) -> MutexGuard<'_, Throttled> {
        lock(&self.throttled)
    }

    /// The time until the type, or one of its tenants, is due to be probed.
    pub(crate) fn next_probe_in(&self, now: Instant) -> Option<Duration> {
        let of_type = self.circuit().next_probe_in(now);
        of_type.into_iter().chain(self.throttled().next_probe_in(now)).min()
    }

    /// Whether its handler is unavailable, so that only probes start.
    pub(crate) fn is_resting(&self) -> bool {
        self.circuit().is_resting()
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused.load(Relaxed)
    }

    pub(crate) fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused, Relaxed);
    }

    pub(crate) fn can_start(&self) -> bool {
        !self.is_paused() && !self.is_resting()
    }

    /// Whether its heavy commands count against a pool. Those that wait for something other than a heavy permit must not,
    /// or they would keep other types' commands in the queue.
    pub(crate) fn is_pooled(&self) -> bool {
        self.can_start() && self.policy.limits.is_empty() && self.throttled().resting(Instant::now()).next().is_none()
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.name.starts_with("Ackwell.")
    }

    pub(crate) fn pace(&self) -> Option<Duration> {
        Some(Duration::from_micros(self.pace.load(Relaxed))).filter(|pace| !pace.is_zero())
    }

    pub(crate) fn note_run(&self, took: Duration) {
        let pace = self.pace().map_or(took, |pace| (pace * 7 + took) / 8);
        self.pace.store((pace.as_micros() as u64).max(1), Relaxed);
    }

    pub(crate) fn note_sql(&self, has_sql: bool) {
        self.has_sql.store(has_sql, Relaxed);
    }

    /// Whether its commands usually start before those in front of them have committed.
    pub(crate) fn runs_ahead(&self) -> bool {
        self.handler.is_in_process() && !self.has_sql.load(Relaxed)
    }

    pub(crate) fn routing(&self) -> Routing {
        Routing {
            name: self.name.to_string(),
            heavy: self.policy.heavy,
            aggregate_pointer: self.policy.aggregate.clone(),
            hold_after_failure: self.policy.hold_after_failure,
            tenant_pointer: self.policy.tenant.clone(),
            priority: self.policy.priority,
        }
    }
}

pub struct Registry {
    by_name: BTreeMap<String, Arc<Registration>>,
    by_key: HashMap<i64, Arc<Registration>>,
    states: States,
    kinds: Arc<Kinds>,
}

impl Registry {
    /// Checks the handlers, or says what is wrong with one.
    pub fn new(
        handler_specs: Vec<HandlerSpec>,
        states: States,
        kinds: Arc<Kinds>,
        defaults: &Defaults,
    ) -> Result<Self, String> {
        let mut by_name = BTreeMap::new();
        for HandlerSpec { command_type, handler, options } in handler_specs {
            let wrong = |problem| format!("the handler for `{command_type}`: {problem}");
            let is_full_name = type_name::full_names(&command_type).next() == Some(&command_type);
            if !is_full_name || command_type.len() > MAX_NAME_BYTES {
                return Err(wrong("its type must be one name, with no assembly and no space around it"));
            }
            // The form in which a message's type is stored.
            let name = text::identifier(&command_type).into_owned();
            let registration = Registration {
                name: name.as_str().into(),
                key: text::short_key(&name),
                handler,
                policy: options.resolve(defaults).map_err(wrong)?,
                circuit: Mutex::default(),
                throttled: Mutex::default(),
                pace: 0.into(),
                has_sql: false.into(),
                is_paused: false.into(),
            };
            if by_name.insert(name, Arc::new(registration)).is_some() {
                return Err(wrong("that type already has a handler"));
            }
        }
        let by_key = by_name.values().map(|handler| (handler.key, handler.clone())).collect();
        Ok(Self { by_name, by_key, states, kinds })
    }

    /// What the runs of these handlers share, in a fleet with this name and these queues. It has no participants.
    pub fn environment(&self, fleet: &str, commands_queue: &str, heavy_queue: &str) -> Environment {
        let routings = self.iter().map(|handler| (handler.name.to_string(), handler.routing())).collect();
        let sender = Sender {
            fleet: fleet.into(),
            commands_queue: commands_queue.into(),
            heavy_queue: heavy_queue.into(),
            routings,
        };
        Environment { sender, states: self.states.clone(), kinds: self.kinds.clone(), participants: Vec::new() }
    }

    pub fn types(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    pub fn unreachable_types(&self) -> Vec<String> {
        self.iter().filter(|handler| handler.is_resting()).map(|handler| handler.name.to_string()).collect()
    }

    /// The tenants that rest, each for one type.
    pub fn throttled_tenants(&self) -> Vec<i64> {
        let mut tenants = Vec::new();
        for handler in self.iter() {
            tenants.extend(handler.throttled().resting(Instant::now()).map(|(tenant, _)| tenant.of_type(handler.key)));
        }
        tenants
    }

    /// The handler of the first of a message's types that has one.
    pub fn first_of(&self, types: &[String]) -> Option<&Arc<Registration>> {
        types.iter().find_map(|name| self.named(name))
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Arc<Registration>> {
        self.by_name.get(name)
    }

    pub(crate) fn get(&self, type_key: i64) -> Option<&Arc<Registration>> {
        self.by_key.get(&type_key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Registration> {
        self.by_name.values().map(Arc::as_ref)
    }

    pub(crate) fn keys(&self, is_wanted: impl Fn(&Registration) -> bool) -> Vec<i64> {
        self.iter().filter(|handler| is_wanted(handler)).map(|handler| handler.key).collect()
    }

    /// Whether this worker would claim a command of that type, given room.
    pub(crate) fn can_start(&self, type_key: i64) -> bool {
        self.get(type_key).is_some_and(|handler| handler.can_start())
    }

    pub(crate) fn routings(&self) -> Vec<Routing> {
        self.iter().map(Registration::routing).collect()
    }
}
