//! The JSON in which a handler states its effects. Bodies, data and results stay as they were written, digit for digit.

use std::collections::BTreeMap;

use ackwell_engine::handler::{Context, HandlerError, HandlerResult, result_json};
use ackwell_messages::{MAX_BODY_BYTES, json, streams::Event, text};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{memory::Memory, near_miss};
use crate::features::{
    message_json::{MessageJson, malformed},
    saga_role::SagaInput,
};

/// Room for one message of the largest size, and a result.
pub(super) const MAX_BYTES: usize = MAX_BODY_BYTES + 2 * 1024 * 1024;

/// About what a message or an event takes beyond its JSON, mostly for its headers.
const OVERHEAD_BYTES: usize = 1024;

const KEYS: [&str; 8] = ["send", "reply", "append", "result", "reject", "cancel", "saga", "batch"];

/// The effects that other features read and apply.
pub(crate) struct FeatureEffects {
    pub saga: fn(&RawValue, &Context) -> HandlerResult,
    pub batch: fn(&RawValue, &Context) -> HandlerResult,
}

#[derive(Deserialize)]
pub(super) struct Effects<'a> {
    #[serde(borrow)]
    send: Option<Vec<MessageJson<'a>>>,
    /// It counts only with a message's shape.
    #[serde(borrow)]
    reply: Option<&'a RawValue>,
    /// One [`Append`], or a list of them.
    #[serde(borrow)]
    append: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    /// It counts only as text, since an existing service may have a key of this name.
    #[serde(borrow)]
    reject: Option<&'a RawValue>,
    /// Likewise, it counts only as a list of texts.
    #[serde(borrow)]
    cancel: Option<&'a RawValue>,
    /// It counts only from a saga's handler.
    #[serde(borrow)]
    saga: Option<&'a RawValue>,
    /// It counts only with a batch's shape.
    #[serde(borrow)]
    batch: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `stream` and `events`")]
struct Append {
    stream: String,
    expected_revision: Option<i64>,
    events: Vec<Event>,
}

/// Checks that the bytes are JSON, of whatever shape.
pub(super) fn parse(bytes: &[u8]) -> serde_json::Result<&RawValue> {
    serde_json::from_slice(json::without_bom(bytes))
}

impl<'a> Effects<'a> {
    /// A reply may be meant for other callers too, so other JSON and other keys are no effects.
    pub fn of_reply(json: &'a RawValue, context: &Context) -> HandlerResult<Option<Self>> {
        if !json.get().starts_with('{') {
            return Ok(None);
        }
        let is_saga = context.local::<SagaInput>().is_some();
        if let Some((key, meant)) = near_miss::find(json, is_saga) {
            return Err(malformed(format!("the reply has the key `{key}`, and the effect is spelt `{meant}`")));
        }
        if is_saga && let Some(key) = near_miss::saga_key(json) {
            return Err(malformed(format!("the reply has the key `{key}`, which belongs inside `saga`")));
        }
        let mut effects: Self = json::decode(json.get().as_bytes()).map_err(malformed)?;
        effects.saga.take_if(|_| !is_saga);
        effects.reply.take_if(|reply| !near_miss::is_reply(reply));
        if effects.batch.take_if(|batch| !near_miss::is_batch(batch)).is_some_and(near_miss::lists_batch) {
            return Err(malformed("`batch` must be one object, and not a list"));
        }
        if let Some(key) = effects.batch.and_then(|_| near_miss::callback_key(json)) {
            return Err(malformed(format!("the reply has the key `{key}`, which belongs inside `batch`")));
        }
        // Beside a message or an event, it is evidently meant for Ackwell.
        if effects.send.is_some() || effects.append.is_some() {
            effects.check_shapes(true)?;
        }
        let any = effects.send.is_some()
            || effects.append.is_some()
            || effects.result.or(effects.reply).or(effects.saga).or(effects.batch).is_some();
        Ok((any || effects.rejection().is_some() || !effects.keys_to_cancel().is_empty()).then_some(effects))
    }

    /// The file has no other use, so all that is in it was meant as effects.
    pub fn of_file(bytes: &'a [u8], context: &Context) -> HandlerResult<Self> {
        let json = parse(bytes).map_err(|error| malformed(format!("the effects file is not JSON: {error}")))?;
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(json.get())
            .map_err(|_| malformed(r#"the effects file must hold a JSON object, such as {"send": […]}"#))?;
        if let Some(key) = members.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let (key, known) = (text::truncate(key, 100), KEYS.join("`, `"));
            return Err(malformed(format!("the effects file has the key `{key}`, which is none of `{known}`")));
        }
        let effects: Self = json::decode(json.get().as_bytes()).map_err(malformed)?;
        if effects.saga.is_some() && context.local::<SagaInput>().is_none() {
            return Err(malformed(
                "the effects file has the key `saga`, but the handler has no `saga` in the settings",
            ));
        }
        effects.check_shapes(false).map(|()| effects)
    }

    fn check_shapes(&self, may_be_false: bool) -> HandlerResult {
        let is_stated = |raw: &&RawValue| !(may_be_false && raw.get() == "false");
        if self.reject.filter(is_stated).is_some() && self.rejection().is_none() {
            return Err(malformed("`reject` must be text that gives the reason"));
        }
        match self.cancel.filter(is_stated).map(near_miss::keys_to_cancel) {
            Some(None) => Err(malformed(r#"`cancel` must be a list of keys as text, such as ["reminder-7"]"#)),
            _ => Ok(()),
        }
    }

    fn keys_to_cancel(&self) -> Vec<String> {
        self.cancel.and_then(near_miss::keys_to_cancel).unwrap_or_default()
    }

    fn appends(&self) -> HandlerResult<Vec<Append>> {
        #[derive(Deserialize)]
        struct Effect<T> {
            append: T,
        }
        let Some(append) = self.append.map(RawValue::get) else { return Ok(Vec::new()) };
        // Under its key again, so that an error has the whole path.
        let effect = format!(r#"{{"append":{append}}}"#);
        let appends = match append.starts_with('[') {
            true => json::decode(effect.as_bytes()).map(|Effect { append }| append),
            false => json::decode(effect.as_bytes()).map(|Effect { append }| vec![append]),
        };
        appends.map_err(malformed)
    }

    fn rejection(&self) -> Option<String> {
        let raw = self.reject?.get();
        // A lone surrogate is no text, but the handler has still said no.
        raw.starts_with('"').then(|| serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()))
    }

    /// Waits for memory, buffers them in the context, and returns the result. `size` is that of their JSON.
    pub async fn apply(self, size: usize, memory: &Memory, context: &Context) -> HandlerResult<Option<String>> {
        if let Some(reason) = self.rejection() {
            return Err(HandlerError::reject(reason));
        }
        let appends = self.appends()?;
        let count = self.send.as_ref().map_or(0, Vec::len) + appends.iter().map(|it| it.events.len()).sum::<usize>();
        let count = count + self.batch.map_or(0, near_miss::batch_size);
        let reservation = memory.effects.reserve(size + count * OVERHEAD_BYTES, context).await;
        context.effects().memory = reservation.permit;
        self.keys_to_cancel().into_iter().try_for_each(|key| context.cancel_key(key))?;
        for (index, message) in self.send.into_iter().flatten().enumerate() {
            context.send(message.into_effect(format_args!("send[{index}]"))?)?;
        }
        self.reply.map_or(Ok(()), |message| reply(message, context))?;
        let features = context.state::<FeatureEffects>()?;
        self.saga.map_or(Ok(()), |saga| (features.saga)(saga, context))?;
        self.batch.map_or(Ok(()), |batch| (features.batch)(batch, context))?;
        for Append { stream, expected_revision, events } in appends {
            context.append(&stream, expected_revision, events)?;
        }
        result_json(&self.result)
    }
}

/// Buffers the effect `reply`.
pub(super) fn reply(message: &RawValue, context: &Context) -> HandlerResult {
    let message: MessageJson<'_> =
        json::decode(message.get().as_bytes()).map_err(|error| malformed(format!("`reply`: {error}")))?;
    context.reply(message.into_effect(format_args!("reply"))?)
}

pub(super) fn too_large(what: &str) -> HandlerError {
    HandlerError::failed("Ackwell.InvalidEffect", format!("{what} is over the limit of {} MiB", MAX_BYTES >> 20))
}
