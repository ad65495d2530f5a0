//! The handlers of one worker.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use ackwell_messages::{command::MAX_NAME_BYTES, text, type_name};
use ackwell_store::commands::Routing;

use super::{Defaults, Handler, HandlerOptions, Kinds, Policy, States, circuit::Circuit};
use crate::base::lock;

/// A handler that has not been checked yet.
pub struct Offer {
    pub command_type: String,
    pub handler: Box<dyn Handler>,
    pub options: HandlerOptions,
}

impl Offer {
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
}

impl Registration {
    pub fn circuit(&self) -> MutexGuard<'_, Circuit> {
        lock(&self.circuit)
    }
}

pub struct Registry {
    pub handlers: BTreeMap<String, Arc<Registration>>,
    pub states: States,
    pub kinds: Arc<Kinds>,
}

impl Registry {
    /// Checks the handlers, or says what is wrong with one.
    pub fn new(offers: Vec<Offer>, states: States, kinds: Arc<Kinds>, defaults: &Defaults) -> Result<Self, String> {
        let mut handlers = BTreeMap::new();
        for Offer { command_type, handler, options } in offers {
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
            };
            if handlers.insert(name, Arc::new(registration)).is_some() {
                return Err(wrong("that type has a handler already"));
            }
        }
        Ok(Self { handlers, states, kinds })
    }

    pub fn types(&self) -> Vec<String> {
        self.handlers.keys().cloned().collect()
    }

    pub fn unreachable_types(&self) -> Vec<String> {
        let unreachable = self.handlers.iter().filter(|(_, handler)| handler.circuit().is_resting());
        unreachable.map(|(name, _)| name.clone()).collect()
    }

    pub fn routings(&self) -> Vec<Routing> {
        let routing = |(name, handler): (&String, &Arc<Registration>)| Routing {
            name: name.clone(),
            heavy: handler.policy.heavy,
            aggregate_pointer: handler.policy.aggregate.clone(),
            hold_after_failure: handler.policy.hold_after_failure,
        };
        self.handlers.iter().map(routing).collect()
    }
}
