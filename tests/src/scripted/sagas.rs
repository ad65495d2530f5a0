//! A saga whose handlers do what each message's body says. Its state lists the messages that it has seen.

use std::{error::Error, time::Duration};

use ackwell::{Command, Context, Envelope, HandlerResult, Instance, NotFound, Saga, SagaOptions, Worker};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Script, Scripted, follow};

/// The saga's type.
pub const SAGA: &str = "Tally";
/// Starts it.
pub const START: &str = "Tally.Start";
/// Waits for its start.
pub const NEXT: &str = "Tally.Next";
/// Is ignored if there is none.
pub const OPTIONAL: &str = "Tally.Optional";
/// Fails if there is none.
pub const STRICT: &str = "Tally.Strict";
/// Arrives only as a timeout.
pub const DUE: &str = "Tally.Due";

#[derive(Default, Serialize, Deserialize)]
struct Tally<const VERSION: u32> {
    /// The name of each message, or else its id, and each upgrade.
    seen: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    padding: String,
    #[serde(default)]
    ratio: f64,
}

impl<const VERSION: u32> Saga for Tally<VERSION> {
    const TYPE: &str = SAGA;
    const VERSION: u32 = VERSION;

    fn upgrade(from: u32, mut state: Value) -> Result<Value, Box<dyn Error + Send + Sync>> {
        state["seen"].as_array_mut().ok_or("`seen` is no list")?.push(format!("from {from}").into());
        Ok(state)
    }
}

/// The steps happen in the order of the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SagaScript {
    #[serde(rename = "key")]
    _key: Value,
    name: Option<String>,
    padding: usize,
    /// A numerator and a denominator.
    ratio: Option<(f64, f64)>,
    cancel: Vec<String>,
    /// Timeouts, as `[name, milliseconds, body]`, and their type if that is not [`DUE`].
    set: Vec<(String, u64, Value)>,
    set_type: Option<String>,
    complete: bool,
    script: Script,
}

#[derive(Deserialize)]
struct Told<const KIND: usize>(SagaScript);

impl<const KIND: usize> Command for Told<KIND> {
    const TYPE: &str = [START, NEXT, OPTIONAL, STRICT, DUE][KIND];
}

/// Adds the saga's handlers. The program `scripted` has them if `SCRIPTED_SAGAS` is set.
pub fn with_sagas<const VERSION: u32>(worker: Worker) -> Worker {
    worker
        .handle_saga(act::<0, VERSION>, SagaOptions::starts("/key"))
        .handle_saga(act::<1, VERSION>, SagaOptions::key("/key"))
        .handle_saga(act::<2, VERSION>, SagaOptions::key("/key").not_found(NotFound::Ignore))
        .handle_saga(act::<3, VERSION>, SagaOptions::key("/key").not_found(NotFound::Fail))
        .handle_saga(act::<4, VERSION>, SagaOptions::timeout())
}

async fn act<const KIND: usize, const VERSION: u32>(
    Told(message): Told<KIND>,
    tally: &mut Instance<Tally<VERSION>>,
    context: Context,
) -> HandlerResult<Value> {
    tally.seen.push(message.name.unwrap_or_else(|| context.id().to_owned()));
    tally.padding = "x".repeat(message.padding);
    tally.ratio = message.ratio.map_or(tally.ratio, |(numerator, denominator)| numerator / denominator);
    message.cancel.iter().for_each(|name| tally.cancel_timeout(name));
    for (name, millis, body) in message.set {
        let timeout = Envelope::json(message.set_type.as_deref().unwrap_or(DUE), &body);
        tally.set_timeout(name, Duration::from_millis(millis), timeout)?;
    }
    if message.complete {
        tally.complete();
    }
    follow(Scripted::<0>(message.script), context).await
}
