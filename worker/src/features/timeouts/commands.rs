//! The three built-in commands, which reach the handler of the HTTP routes from the commands queue.

use std::sync::Arc;

use ackwell_engine::handler::{Context, Handler, HandlerOptions, HandlerResult, HandlerSpec, Problem, result_json};
use ackwell_messages::{failure::Cause, json, text};
use ackwell_store::audit;
use futures_util::future::BoxFuture;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    actions::{self, Action, Order},
    feature::Timeouts,
    params::{ExpectedVersion, Reschedule},
};

/// Reads a command's body, given the timeout's id in it.
struct BuiltIn(fn(&[u8], String) -> Result<Order, String>, Arc<Timeouts>);

pub(crate) fn handlers(feature: &Arc<Timeouts>) -> [HandlerSpec; 3] {
    let spec =
        |command_type, read| HandlerSpec::new(command_type, BuiltIn(read, feature.clone()), HandlerOptions::new());
    [
        spec("Ackwell.RescheduleTimeout", |body, id| decode::<Reschedule>(body)?.order(id).map_err(|it| it.detail)),
        spec("Ackwell.TriggerTimeout", |body, id| Ok(decode::<ExpectedVersion>(body)?.order(id, Action::Trigger))),
        spec("Ackwell.CancelTimeout", |body, id| Ok(decode::<ExpectedVersion>(body)?.order(id, Action::Cancel))),
    ]
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    json::decode(body).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
struct Target {
    timeout_id: String,
}

impl Handler for BuiltIn {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        Box::pin(async move {
            let order = decode(context.body())
                .and_then(|Target { timeout_id }| self.0(context.body(), text::storable(&timeout_id).into_owned()))
                .map_err(|error| Cause::invalid(format!("the body is not a `{}`: {error}", context.command_type())))
                .map_err(|cause| Problem::GaveUp(cause).into_error())?;
            run(&self.1, &context, &order).await
        })
    }
}

async fn run(feature: &Timeouts, context: &Context, order: &Order) -> HandlerResult<Option<String>> {
    let actor = format!("command {}", context.id());
    let of_store = |error| Problem::of_store(error).into_error();
    let (outcome, reason) = if feature.settings.commands.unwrap_or(!feature.auth_is_on) {
        let mut tx = context.bookkeeping_transaction(&feature.store).await?;
        match actions::act_on(feature, &mut tx, &actor, order).await.map_err(of_store)? {
            Ok(operation_id) => return result_json(&serde_json::json!({ "operation_id": operation_id })),
            Err(refusal) => (audit::AuditOutcome::Refused, refusal.to_string()),
        }
    } else {
        let reason = "the built-in commands need no token, and are off: use the HTTP API, or set `timeouts.commands` \
                      to true";
        (audit::AuditOutcome::Denied, reason.to_owned())
    };
    // Nothing of a failed run commits, so the audit entry is written apart, once the saga's lock is free.
    if let Some(own) = context.take_transaction()? {
        own.tx.rollback().await.map_err(|error| of_store(error.into()))?;
    }
    let (action, target) = (order.action.audit_name(), &order.timeout_id);
    let entry = audit::NewRow { actor: &actor, action, target, outcome, detail: Some(&reason) };
    audit::record(&mut *feature.store.connection().await.map_err(of_store)?, entry).await.map_err(of_store)?;
    Err(Problem::GaveUp(Cause::new("Ackwell.TimeoutActionRefused", reason)).into_error())
}
