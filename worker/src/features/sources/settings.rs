//! The `[[sources]]` settings.

use ackwell_amqp::Binding;
use ackwell_engine::ingest::{Owner, Source};
use ackwell_messages::{
    formats::{Format, Mapping, Selector},
    text,
};
use serde::Deserialize;

use crate::{
    features::queues::Queues,
    support::setting::{SettingsError, keyword, list},
};

/// A quorum queue of someone else's drops a message after twenty deliveries, so it is republished before that.
const REQUEUE_AFTER: i64 = 12;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SourceSettings {
    pub queue: String,
    #[serde(default, deserialize_with = "keyword")]
    format: Format,
    exchange: Option<String>,
    exchange_type: Option<String>,
    #[serde(default, deserialize_with = "list")]
    routing_keys: Vec<String>,
    #[serde(rename = "type")]
    command_type: Option<Written>,
    id: Option<Written>,
    aggregate: Option<Written>,
    tenant: Option<Written>,
    body: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"expected text, { header = "NAME" }, { pointer = "/path" } or { routing_key = true }"#)]
enum Written {
    Text(String),
    Header { header: String },
    Pointer { pointer: String },
    RoutingKey { routing_key: bool },
}

type Checked<T> = Result<T, (&'static str, String)>;

fn selector(key: &'static str, written: &Option<Written>) -> Checked<Option<Selector>> {
    let problem = match written.clone() {
        None => return Ok(None),
        Some(Written::Text(text)) if text.starts_with('/') => {
            format!(
                r#"this would be the same text for every message: write {{ pointer = "{}" }}"#,
                text::printable(&text)
            )
        }
        Some(Written::Text(_)) if key == "id" => "all messages would have this id, and only one would run".into(),
        Some(Written::Text(text) | Written::Header { header: text }) if text.is_empty() || text.trim() != text => {
            "expected text with no leading or trailing space".into()
        }
        Some(Written::Pointer { pointer }) if !pointer.starts_with('/') => {
            "expected a JSON pointer, such as /order/id".into()
        }
        Some(Written::RoutingKey { routing_key: false }) => {
            "write `routing_key = true`, or leave the setting out".into()
        }
        Some(Written::Text(text)) => return Ok(Some(Selector::Text(text))),
        Some(Written::Header { header }) => return Ok(Some(Selector::Header(header))),
        Some(Written::Pointer { pointer }) => return Ok(Some(Selector::Pointer(pointer))),
        Some(Written::RoutingKey { routing_key: true }) => return Ok(Some(Selector::RoutingKey)),
    };
    Err((key, problem))
}

impl SourceSettings {
    fn mapping(&self) -> Checked<Mapping> {
        if self.body.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
            return Err(("body", "expected a JSON pointer, such as /data".into()));
        }
        Ok(Mapping {
            queue: self.queue.clone(),
            format: self.format,
            command_type: selector("type", &self.command_type)?,
            id: selector("id", &self.id)?,
            aggregate: selector("aggregate", &self.aggregate)?,
            tenant: selector("tenant", &self.tenant)?,
            body: self.body.clone(),
        })
    }

    fn binding(&self) -> Checked<Option<Binding>> {
        let Some(exchange) = self.exchange.clone() else {
            let given =
                [("routing_keys", !self.routing_keys.is_empty()), ("exchange_type", self.exchange_type.is_some())];
            let needless = given.into_iter().find(|(_, is_given)| *is_given);
            return needless.map_or(Ok(None), |(key, _)| Err((key, "it has no effect without `exchange`".into())));
        };
        let is_sound = |name: &String| name.len() <= 255 && !name.contains(char::is_control);
        if exchange.is_empty() || exchange.trim() != exchange || !is_sound(&exchange) {
            return Err((
                "exchange",
                "a name has 1 to 255 bytes, no control characters and no leading or trailing space".into(),
            ));
        }
        if !self.routing_keys.iter().all(is_sound) {
            return Err(("routing_keys", "a key has up to 255 bytes, and no control characters".into()));
        }
        let kind = self.exchange_type.as_ref().map(|written| {
            let kind = ["topic", "fanout", "direct"].into_iter().find(|kind| written.trim().eq_ignore_ascii_case(kind));
            kind.ok_or(("exchange_type", "expected topic, fanout or direct".into()))
        });
        let kind = kind.transpose()?;
        let routing_keys = match &self.routing_keys[..] {
            [] if kind == Some("direct") => {
                return Err(("routing_keys", "a direct exchange needs at least one".into()));
            }
            [] => vec!["#".into()],
            keys => keys.to_vec(),
        };
        Ok(Some(Binding { exchange, kind, routing_keys }))
    }

    fn declared(&self, queues: &Queues) -> Checked<(Source, Mapping)> {
        // After the commands queue, because no two fleets share that, whatever their names.
        let lock = format!("{}.lock.{:016x}", text::truncate(&queues.commands, 200), text::short_key(&self.queue));
        let source = Source::new(&self.queue, Owner::Publishers { lock, binding: self.binding()? });
        Ok((Source { in_order: true, ..source.requeue(REQUEUE_AFTER, &self.queue) }, self.mapping()?))
    }
}

/// The sources that the settings list.
pub(crate) fn declared(settings: &[SourceSettings], queues: &Queues) -> Result<Vec<(Source, Mapping)>, SettingsError> {
    let declared = |(index, source): (usize, &SourceSettings)| {
        source.declared(queues).map_err(|(key, problem)| SettingsError::of(&format!("sources[{index}].{key}"), problem))
    };
    settings.iter().enumerate().map(declared).collect()
}
