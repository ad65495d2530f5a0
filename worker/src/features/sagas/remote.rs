//! Sagas whose handlers are URLs or programs: the JSON that those get, and the effect `saga`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_engine::{
    base::lock,
    handler::{Context, Handler, HandlerResult, HandlerSpec, Problem},
};
use ackwell_messages::{
    failure::Cause,
    json, names,
    sagas::{Changes, Pointer, SagaName, Timers},
    text,
};
use ackwell_store::{
    Store,
    sagas::{self, Found},
    within,
};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    draft::Draft,
    handler::{self, Body, Handling},
};
use crate::features::{
    message_json::{MessageJson, malformed},
    saga_role::{SagaInput, SagaMemo, SagaRole},
};

/// Makes a remote handler one of a saga's.
pub(crate) fn handler_spec(
    HandlerSpec { command_type, handler, options }: HandlerSpec,
    role: &SagaRole,
) -> HandlerSpec {
    handler::spec(&command_type, role, Remote { handler, tells_version: role.version.is_some() }, options)
}

struct Remote {
    handler: Box<dyn Handler>,
    tells_version: bool,
}

impl Body for Remote {
    fn call(&self, draft: Draft, context: Context) -> BoxFuture<'_, HandlerResult<(Changes, Option<String>)>> {
        Box::pin(async move {
            let input = self.input(&draft, &context).map_err(|cause| Problem::GaveUp(cause).into_error())?;
            context.set_local(SagaInput {
                body: input.into(),
                memo: SagaMemo { id: draft.saga.id, version: draft.version },
            });
            context.set_local(Mutex::new(draft));
            let result = self.handler.call(context.clone()).await?;
            let changes = std::mem::take(&mut lock(&*draft_of(&context)?).changes);
            Ok((changes, result))
        })
    }
}

fn draft_of(context: &Context) -> HandlerResult<Arc<Mutex<Draft>>> {
    context.local().ok_or_else(|| malformed("the handler has no saga"))
}

impl Remote {
    fn input(&self, Draft { saga, stored, version, .. }: &Draft, context: &Context) -> Result<String, Cause> {
        let body = context.message().payload()?;
        let message: &RawValue = json::decode(&body)
            .map_err(|error| Cause::invalid(format!("the body of a saga's message must be JSON: {error}")))?;
        let (state, version) = stored.as_ref().map_or(("null", *version), |state| (&state.json, state.version));
        let version = if self.tells_version { format!(r#","version":{version}"#) } else { String::new() };
        let [saga_type, key] = [saga.saga_type.clone(), text::original(&saga.key)].map(serde_json::Value::from);
        let id = saga.id;
        Ok(format!(
            r#"{{"saga":{{"id":"{id}","type":{saga_type},"key":{key},"state":{state}{version}}},"message":{message}}}"#
        ))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `state`, `timeouts`, `cancel_timeouts` or `complete`")]
struct Effect<'a> {
    #[serde(borrow, default, deserialize_with = "also_null")]
    state: Option<&'a RawValue>,
    #[serde(borrow)]
    timeouts: Option<Vec<BTreeMap<String, &'a RawValue>>>,
    cancel_timeouts: Option<Vec<String>>,
    complete: Option<bool>,
    // A handler may change the object that it was given, and answer with that.
    #[serde(rename = "id")]
    _id: Option<IgnoredAny>,
    #[serde(rename = "type")]
    _type: Option<IgnoredAny>,
    #[serde(rename = "key")]
    _key: Option<IgnoredAny>,
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
}

fn also_null<'de, D: Deserializer<'de>>(from: D) -> Result<Option<&'de RawValue>, D::Error> {
    <&RawValue>::deserialize(from).map(Some)
}

/// Notes a message as handled whose handler has completed it with `ackwell.complete`. The saga is as that handler saw it,
/// since its command is still the head of the aggregate.
pub(crate) fn resume<'a>(
    store: &'a Store,
    SagaMemo { id, version }: SagaMemo,
    effect: Option<&'a RawValue>,
    context: &'a Context,
) -> BoxFuture<'a, HandlerResult> {
    Box::pin(async move {
        let aggregate = context.aggregate().unwrap_or_default();
        let pointer = Pointer::parse(aggregate).ok_or_else(|| malformed("the command belongs to no saga"))?;
        let find = async { sagas::find(&mut *store.connection().await?, &[aggregate.to_owned()]).await };
        let found = within(Duration::from_secs(15), find).await;
        let found = found.map_err(|error| Problem::Outage(error.to_string()).into_error())?.pop().flatten();
        let (id, stored, timers) = match found {
            Some(Found { id, state: state @ Some(_), timers }) => (id, state, timers),
            _ => (id, None, Timers::default()),
        };
        let saga = SagaName { id, saga_type: pointer.saga_type.into(), key: pointer.key.unwrap_or_default().into() };
        let fired = pointer.trigger_of(context.message(), context.header(names::AGGREGATE).as_deref());
        let draft = Draft::new(saga, stored, version, timers, fired);
        let handling = Handling::of(&draft, fired);
        context.set_local(Mutex::new(draft));
        let applied = effect.map_or(Ok(()), |effect| apply(effect, context));
        let changes = std::mem::take(&mut lock(&*draft_of(context)?).changes);
        handling.note(changes, context).and(applied)
    })
}

/// Applies the effect `saga` of a saga's handler.
pub(crate) fn apply(effect: &RawValue, context: &Context) -> HandlerResult {
    let effect: Effect<'_> =
        json::decode(effect.get().as_bytes()).map_err(|error| malformed(format!("`saga`: {error}")))?;
    let draft = draft_of(context)?;
    let mut draft = lock(&draft);
    effect.state.map_or(Ok(()), |state| draft.set_state(state.get().to_owned()))?;
    effect.cancel_timeouts.iter().flatten().for_each(|name| draft.cancel_timeout(name));
    for (index, mut fields) in effect.timeouts.into_iter().flatten().enumerate() {
        // Without its name, a timeout is a message like any other.
        let name = fields.remove("name").and_then(|name| serde_json::from_str(name.get()).ok());
        let name = name.ok_or_else(|| malformed(format!("`saga.timeouts[{index}]` needs a `name`, as text")))?;
        let fields = serde_json::to_vec(&fields).map_err(malformed)?;
        let message: MessageJson<'_> =
            json::decode(&fields).map_err(|error| malformed(format!("`saga.timeouts[{index}]`: {error}")))?;
        draft.set_timeout(context, name, message.into_effect(format_args!("saga.timeouts[{index}]"))?)?;
    }
    draft.changes.complete = effect.complete.unwrap_or_default();
    Ok(())
}
