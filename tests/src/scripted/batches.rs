//! What a script does with batches.

use std::collections::BTreeMap;

use ackwell::{Batch, Context, Envelope, HandlerResult};
use serde::Deserialize;
use serde_json::{Value, json};

use super::STEP;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct BatchScript {
    /// With none, it adds to the batch of which its command is a member.
    id: Option<String>,
    members: Vec<Step>,
    /// So many more members, which do nothing.
    more: usize,
    then: Option<Step>,
    on_failure: Option<Step>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    id: Option<String>,
    r#type: Option<String>,
    queue: Option<String>,
    #[serde(default)]
    heavy: bool,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    script: Option<Value>,
}

impl From<Step> for Envelope {
    fn from(Step { id, r#type, queue, heavy, headers, script }: Step) -> Self {
        let envelope = Self::json(r#type.unwrap_or(STEP.into()), &script.unwrap_or(json!({})));
        let envelope = queue.into_iter().fold(id.into_iter().fold(envelope, Self::id), Self::queue);
        let envelope = if heavy { envelope.heavy() } else { envelope };
        headers.into_iter().fold(envelope, |envelope, (name, value)| envelope.header(name, value))
    }
}

impl BatchScript {
    pub(super) fn send(self, context: &Context) -> HandlerResult {
        let more = std::iter::repeat_n(Envelope::json(STEP, &json!({"unrecorded": true})), self.more);
        let members = self.members.into_iter().map(Envelope::from).chain(more);
        let Some(id) = self.id else { return Batch::add(context, members) };
        let batch = self.then.into_iter().fold(Batch::new(id).members(members), Batch::then);
        self.on_failure.into_iter().fold(batch, Batch::on_failure).send(context)
    }
}

pub(super) async fn read(what: &str, context: &Context) -> HandlerResult<Value> {
    if what == "results" {
        return Ok(Batch::results::<Value>(context).await?.into());
    }
    Ok(Batch::failures(context).await?.into_iter().map(|member| json!([member.id, member.error])).collect())
}
