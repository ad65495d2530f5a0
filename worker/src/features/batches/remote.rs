//! The effect `batch` of handlers that are URLs or programs.

use ackwell_engine::handler::{Context, HandlerResult};
use ackwell_messages::json;
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use super::{Batch, commit::Admitted, escaped::unescape};
use crate::features::message_json::{MessageJson, Text, malformed};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `id`, `send`, `then` and `on_failure`")]
struct Effect<'a> {
    id: Option<Text>,
    #[serde(borrow)]
    send: Option<Vec<MessageJson<'a>>>,
    #[serde(borrow)]
    then: Option<MessageJson<'a>>,
    #[serde(borrow)]
    on_failure: Option<MessageJson<'a>>,
}

/// For the effect in a receipt, which nothing may refuse any more.
pub(crate) fn apply_admitted(effect: &RawValue, context: &Context) -> HandlerResult {
    context.set_local(Admitted);
    apply(effect, context)
}

/// A member adds to its own batch by naming no callback, and that batch or none. Anything else starts a batch.
pub(crate) fn apply(effect: &RawValue, context: &Context) -> HandlerResult {
    let Effect { id, send, then, on_failure } =
        json::decode(effect.get().as_bytes()).map_err(|error| malformed(format!("`batch`: {error}")))?;
    let members = send.into_iter().flatten().enumerate();
    let members = members.map(|(index, member)| member.into_effect(format_args!("batch.send[{index}]")));
    let members = members.collect::<HandlerResult<Vec<_>>>()?;
    let id = id.map(|Text(id)| id);
    let is_own =
        Batch::of_member(context).is_some_and(|own| id.as_ref().is_none_or(|id| *id == own || unescape(id) == own));
    if is_own && then.is_none() && on_failure.is_none() {
        return Batch::add(context, members);
    }
    let mut batch = Batch::new(id.unwrap_or_else(|| Uuid::now_v7().to_string())).members(members);
    if let Some(message) = then {
        batch = batch.then(message.into_effect(format_args!("batch.then"))?);
    }
    if let Some(message) = on_failure {
        batch = batch.on_failure(message.into_effect(format_args!("batch.on_failure"))?);
    }
    batch.send(context)
}
