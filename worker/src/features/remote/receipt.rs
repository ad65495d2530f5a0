//! The effects that a handler has given to `ackwell.complete`.
//!
//! That function has checked them and appended their events, and the handler has committed. So nothing here fails the
//! command: an effect that cannot be buffered after all becomes a failure of its own.

use std::{sync::Arc, time::Duration};

use ackwell_engine::{
    base::Identity,
    handler::{Context, HandlerResult, Interpreter, Problem},
};
use ackwell_messages::json;
use ackwell_store::{
    Store,
    notify::{self, Topic},
    within,
};
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::effects;
use crate::features::{
    message_json::{MessageJson, malformed, unsendable},
    saga_role::SagaMemo,
};

/// Notes a message of a saga as handled, with its effect `saga` if it has one.
type ResumeSaga = for<'a> fn(&'a Store, SagaMemo, Option<&'a RawValue>, &'a Context) -> BoxFuture<'a, HandlerResult>;

pub(crate) struct ReceiptEffects {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub saga: ResumeSaga,
    pub batch: fn(&RawValue, &Context) -> HandlerResult,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Effects<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    send: Option<Vec<&'a RawValue>>,
    reply: Option<&'a RawValue>,
    append: Option<&'a RawValue>,
    cancel: Option<Vec<String>>,
    saga: Option<&'a RawValue>,
    batch: Option<&'a RawValue>,
}

impl Interpreter for ReceiptEffects {
    fn buffer<'a>(
        &'a self,
        effects: &'a str,
        memo: &'a str,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Option<String>, Problem>> {
        Box::pin(self.read(effects, memo, context))
    }
}

impl ReceiptEffects {
    async fn read(&self, written: &str, memo: &str, context: &Context) -> Result<Option<String>, Problem> {
        let keep = |json: &str, buffered: HandlerResult| {
            if let Err(error) = buffered {
                let problem = format!("the command `{}` has completed without this effect: {error}", context.id());
                context.effects().add_own(unsendable(&self.identity, context.commands_queue(), json, problem));
            }
        };
        let effects = json::decode(written.as_bytes()).unwrap_or_else(|error| {
            keep(written, Err(malformed(error)));
            Effects::default()
        });
        if effects.append.is_some() {
            // The handler's transaction has not notified. If this fails, the next poll finds the events.
            let announce = async { notify::send(&mut *self.store.connection().await?, Topic::Streams).await };
            let _ = within(Duration::from_secs(1), announce).await;
        }
        for key in effects.cancel.iter().flatten() {
            keep(key, context.cancel_key(key));
        }
        for (index, message) in effects.send.iter().flatten().enumerate() {
            keep(message.get(), send(index, message, context));
        }
        effects.reply.iter().for_each(|message| keep(message.get(), effects::reply(message, context)));
        effects.batch.iter().for_each(|batch| keep(batch.get(), (self.batch)(batch, context)));
        if let Some(memo) = SagaMemo::find(memo) {
            match (self.saga)(&self.store, memo, effects.saga, context).await {
                Err(error) if matches!(*error.problem, Problem::Outage(_)) => return Err(*error.problem),
                buffered => keep(effects.saga.map_or("null", RawValue::get), buffered),
            }
        }
        Ok(effects.result.map(|result| result.get().to_owned()))
    }
}

fn send(index: usize, message: &RawValue, context: &Context) -> HandlerResult {
    let message: MessageJson<'_> = json::decode(message.get().as_bytes()).map_err(malformed)?;
    context.send(message.into_effect(format_args!("send[{index}]"))?)
}
