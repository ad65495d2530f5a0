//! A message to be sent, and how it becomes an entry of the outbox.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::{
    MAX_BODY_BYTES, MAX_PROPERTIES_BYTES, Message, Outgoing, Route,
    command::{MAX_NAME_BYTES, aggregate_at},
    flow::Priority,
    names,
    time::{self, Due},
};
use ackwell_store::{
    StoreError,
    outbox::{self, Entry, Purpose},
    queue::{self, Routing},
};
use bytes::Bytes;
use chrono::{DateTime, SecondsFormat, Utc};
use futures_util::future::BoxFuture;
use serde::Serialize;
use sqlx::PgConnection;
use uuid::Uuid;

use super::Command;

/// A message to send, with its destination and delivery options. A reference to a [`Command`] converts into one.
///
/// ```
/// use ackwell::Envelope;
///
/// let mail = Envelope::json("Mail.Send", &serde_json::json!({"to": "a@example.com"})).queue("mail");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Envelope {
    message_type: String,
    content_type: String,
    body: Result<Bytes, String>,
    id: Option<String>,
    queue: Option<String>,
    /// With the routing key.
    exchange: Option<(String, String)>,
    aggregate: Option<String>,
    due: Due,
    heavy: bool,
    headers: Vec<(String, Bytes)>,
}

impl<C: Command + Serialize> From<&C> for Envelope {
    fn from(command: &C) -> Self {
        Self::json(C::TYPE, command)
    }
}

impl Envelope {
    /// A message with a JSON body.
    pub fn json(message_type: impl Into<String>, body: &(impl Serialize + ?Sized)) -> Self {
        let body = serde_json::to_vec(body).map(Bytes::from).map_err(|error| format!("its body is not JSON: {error}"));
        Self { body, ..Self::bytes(message_type, "application/json", Vec::new()) }
    }

    /// A message with any body.
    pub fn bytes(message_type: impl Into<String>, content_type: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        Self {
            message_type: message_type.into(),
            content_type: content_type.into(),
            body: Ok(body.into().into()),
            id: None,
            queue: None,
            exchange: None,
            aggregate: None,
            due: Due::Now,
            heavy: false,
            headers: Vec::new(),
        }
    }

    /// Sets the message id, which is otherwise generated. A fleet runs one command for each id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sends the message to this queue. Without a queue, the message is a command to this fleet.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    /// Publishes the message to this exchange instead of a queue. The exchange must exist, but no queue has to be bound
    /// to it.
    pub fn exchange(self, exchange: impl Into<String>, routing_key: impl Into<String>) -> Self {
        Self { exchange: Some((exchange.into(), routing_key.into())), ..self }
    }

    /// Sets the aggregate. Commands of one aggregate run one at a time, in order.
    pub fn aggregate(self, aggregate: impl Into<String>) -> Self {
        Self { aggregate: Some(aggregate.into()), ..self }
    }

    /// Delays the message by this long.
    pub fn delay(self, delay: Duration) -> Self {
        Self { due: Due::After(delay), ..self }
    }

    /// Delays the message until this time.
    pub fn at(self, time: impl Into<DateTime<Utc>>) -> Self {
        Self { due: Due::At(time.into()), ..self }
    }

    /// Sends the message to this fleet's heavy queue.
    pub fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }

    /// Sets the tenant, which is otherwise inherited from the sender. Tenants share the workers fairly.
    pub fn tenant(self, tenant: impl AsRef<str>) -> Self {
        self.only_header(names::TENANT, tenant.as_ref())
    }

    /// Sets the priority, overriding that of the command's handler and that of its sender.
    pub fn priority(self, priority: Priority) -> Self {
        self.only_header(names::PRIORITY, priority.name())
    }

    /// Cancels the command if it has not started within this time of being recorded.
    pub fn expires_in(self, duration: Duration) -> Self {
        self.only_header(names::EXPIRES, &format!("{}ms", duration.min(time::MAX_DURATION).as_millis()))
    }

    /// Cancels the command if it has not started by this time.
    pub fn expires_at(self, time: impl Into<DateTime<Utc>>) -> Self {
        self.only_header(names::EXPIRES, &time.into().to_rfc3339_opts(SecondsFormat::Micros, true))
    }

    /// Sets a key. The command replaces the waiting command that has the same key and tenant, or runs after a running
    /// one. With [`Envelope::delay`], this is a debounce.
    pub fn key(self, key: impl AsRef<str>) -> Self {
        self.only_header(names::KEY, key.as_ref())
    }

    /// If a command with its [key](Envelope::key) is waiting or running, cancels this new command instead of replacing
    /// the earlier one.
    pub fn keep_first(self) -> Self {
        self.only_header(names::KEEP_FIRST, "true")
    }

    /// Caps a debounce. However often commands with this [key](Envelope::key) replace each other, one falls due at most
    /// this long after the first arrived.
    pub fn max_delay(self, delay: Duration) -> Self {
        self.only_header(names::MAX_DELAY, &format!("{}ms", delay.min(time::MAX_DURATION).as_millis()))
    }

    /// Counts its delay from this time, and not from when it is recorded.
    #[doc(hidden)]
    pub fn sent_at(self, time: DateTime<Utc>) -> Self {
        if let Due::After(delay) = self.due { self.at(time + delay) } else { self }
    }

    /// Whether it names a queue or an exchange, and so is no command to this fleet.
    #[doc(hidden)]
    pub fn leaves_fleet(&self) -> bool {
        self.queue.is_some() || self.exchange.is_some()
    }

    /// Whether it goes anywhere but to the fleet's commands queue.
    #[doc(hidden)]
    pub fn names_destination(&self) -> bool {
        self.leaves_fleet() || self.heavy
    }

    #[doc(hidden)]
    pub fn only_header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(other, _)| !names::matches(other.as_bytes(), name));
        self.header(name, value)
    }

    /// Adds a text header.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.into(), Bytes::copy_from_slice(value.as_ref())));
        self
    }

    fn check(&self) -> Result<(), String> {
        let length = |text: &Option<String>| text.as_ref().map(String::len);
        let (exchange, routing_key) = self.exchange.clone().unzip();
        let lengths = [
            ("type", Some(self.message_type.trim().len()), MAX_NAME_BYTES),
            ("id", length(&self.id), MAX_NAME_BYTES),
            ("aggregate", length(&self.aggregate), MAX_NAME_BYTES),
            ("queue", length(&self.queue), 255),
            ("exchange", length(&exchange), 255),
            ("routing key", length(&routing_key).filter(|length| *length > 0), 255),
            ("content type", Some(self.content_type.len()), 255),
        ];
        let header_names = self.headers.iter().map(|(name, _)| ("header name", Some(name.len()), 255));
        for (what, length, limit) in lengths.into_iter().chain(header_names) {
            if let Some(length) = length.filter(|length| !(1..=limit).contains(length)) {
                return Err(format!("its {what} has {length} bytes, and must have from 1 to {limit}"));
            }
        }
        match (self.body.as_ref()?.len(), self.due) {
            (length, _) if length > MAX_BODY_BYTES => {
                Err(format!("its body has {length} bytes; the limit is {MAX_BODY_BYTES}"))
            }
            (_, Due::After(delay)) if delay > time::MAX_DURATION => Err("its delay is over 100 years".into()),
            _ if self.heavy && self.queue.is_some() => Err("`heavy` names a queue already".into()),
            _ if exchange.is_some() && (self.heavy || self.queue.is_some()) => {
                Err("a message for an exchange cannot have `queue` or `heavy`".into())
            }
            _ if self.queue.iter().chain(&exchange).chain(&routing_key).any(|name| name.contains('\0')) => {
                Err("its queue, exchange or routing key has a NUL".into())
            }
            _ => Ok(()),
        }
    }
}

/// The fleet, as the sender of messages.
#[derive(Debug)]
pub struct Sender {
    pub fleet: String,
    pub commands_queue: String,
    pub heavy_queue: String,
    /// What is known of the fleet's own types, by name.
    pub routings: HashMap<String, Routing>,
}

impl Sender {
    /// Whether the message is for this fleet's commands queue, so that it can be recorded with no broker in between.
    pub(crate) fn is_own_command(&self, entry: &Entry) -> bool {
        let Route { exchange, routing_key, .. } = &entry.outgoing.route;
        exchange.is_empty()
            && *routing_key == self.commands_queue
            && (entry.purpose, entry.due) == (Purpose::Message, Due::Now)
    }

    /// `lineage` has headers that the envelope's own override. A message with no aggregate of its own keeps its order
    /// with the others that were sent for `ordered_by`.
    pub fn seal(
        &self,
        envelope: Envelope,
        lineage: &[(&str, &[u8])],
        ordered_by: Option<&str>,
    ) -> Result<Entry, String> {
        let refusal = |problem: String| format!("cannot send a `{}`: {problem}", envelope.message_type);
        envelope.check().map_err(refusal)?;
        let id = envelope.id.clone().unwrap_or_else(|| Uuid::now_v7().to_string());
        let mut message = Message::json(&id, &envelope.message_type, envelope.body.clone()?);
        message.properties.content_type = Some(envelope.content_type.clone().into());
        message.headers.extend([
            (names::CONTENT_TYPE, envelope.content_type.as_str()),
            (names::MESSAGE_INTENT, if envelope.exchange.is_some() { "Publish" } else { "Send" }),
            (names::ORIGINATING_ENDPOINT, &self.fleet),
            (names::TIME_SENT, &time::to_wire(Utc::now())),
        ]);
        // A `tracestate` belongs to the `traceparent` that it came with.
        let has_own_trace = envelope.headers.iter().any(|(name, _)| name == names::TRACEPARENT);
        message
            .headers
            .extend(lineage.iter().copied().filter(|(name, _)| !(has_own_trace && *name == names::TRACESTATE)));
        message.headers.extend(envelope.headers.iter().map(|(name, value)| (name.as_str(), value)));
        message.headers.extend(envelope.aggregate.iter().map(|aggregate| (names::AGGREGATE, aggregate)));
        let correlation = message.header_or(names::CORRELATION_ID, &None).filter(|id| id.len() <= 255);
        message.properties.correlation_id = correlation.map(Bytes::copy_from_slice);

        let routing = self.routings.get(&envelope.message_type).filter(|_| !envelope.leaves_fleet());
        let heavy = envelope.heavy || routing.is_some_and(|routing| routing.heavy);
        let queue = envelope.queue.as_ref().unwrap_or(if heavy { &self.heavy_queue } else { &self.commands_queue });
        let route =
            envelope.exchange.as_ref().map_or_else(|| Route::queue(queue), |(name, key)| Route::event(name, key));
        // The fleet holds back its own commands, where they can be seen and canceled. Others wait in the outbox.
        let mut due = Due::Now;
        match (envelope.due, !envelope.leaves_fleet()) {
            (Due::Now, _) => {}
            (Due::After(delay), true) => message.headers.set(names::DELAY, format!("{}ms", delay.as_millis())),
            (Due::At(at), true) => {
                message.headers.set(names::DELIVER_AT, at.to_rfc3339_opts(SecondsFormat::Micros, true))
            }
            // PostgreSQL cannot store every time that has passed.
            (Due::At(at), false) => due = Due::At(at.max(DateTime::UNIX_EPOCH)),
            (Due::After(delay), false) => due = Due::After(delay),
        }
        let properties = message.encode_properties().len();
        if properties > MAX_PROPERTIES_BYTES {
            return Err(refusal(format!("its headers have {properties} bytes; the limit is {MAX_PROPERTIES_BYTES}")));
        }
        let pointed_at = || aggregate_at(&message.body, routing?.aggregate_pointer.as_ref()?).ok()?;
        let aggregate = envelope.aggregate.clone().or_else(pointed_at);
        let entry = Entry { due, ..Entry::new(Outgoing { route, message }, Purpose::Message) };
        Ok(match aggregate.as_deref().or(ordered_by).filter(|_| !heavy) {
            Some(aggregate) => entry.in_order_of(aggregate),
            None => entry,
        })
    }
}

/// Why [`enqueue`] failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EnqueueError {
    /// The message cannot be sent as it is. The transaction can still be used.
    #[error("{0}")]
    Invalid(String),
    /// The database refused, perhaps because no worker has set up Ackwell's schema in it.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

/// Sends a message if, and when, the application's own transaction commits. Returns its id.
///
/// The transaction must be on the fleet's database. No broker is needed: a worker relays the message within a second.
///
/// ```no_run
/// # async fn place(pool: sqlx::PgPool) -> Result<(), Box<dyn std::error::Error>> {
/// let mut tx = pool.begin().await?;
/// sqlx::query("insert into orders (id) values (7)").execute(&mut *tx).await?;
/// ackwell::enqueue(&mut tx, ackwell::Envelope::json("Shop.Ship", &7).aggregate("order-7")).await?;
/// tx.commit().await?;
/// # Ok(()) }
/// ```
pub async fn enqueue(db: &mut PgConnection, message: impl Into<Envelope>) -> Result<String, EnqueueError> {
    boxed_enqueue(db, message.into()).await
}

fn boxed_enqueue(db: &mut PgConnection, envelope: Envelope) -> BoxFuture<'_, Result<String, EnqueueError>> {
    Box::pin(add_to_outbox(db, envelope))
}

async fn add_to_outbox(db: &mut PgConnection, mut envelope: Envelope) -> Result<String, EnqueueError> {
    let failed = |error| match error {
        StoreError::Database(error) => EnqueueError::Database(error),
        other => EnqueueError::Invalid(other.to_string()),
    };
    let id = envelope.id.get_or_insert_with(|| Uuid::now_v7().to_string()).clone();
    let (fleet, commands_queue, heavy_queue) = queue::fleet_queues(db).await.map_err(failed)?;
    // With its type's pointer, a command keeps the order of the aggregate in its body while it is in the outbox.
    let routing = match (envelope.leaves_fleet(), &envelope.aggregate) {
        (false, None) => queue::routings(db, &[&envelope.message_type]).await.map_err(failed)?.pop(),
        _ => None,
    };
    let routings = routing.into_iter().map(|routing| (routing.name.clone(), routing)).collect();
    let sender = Sender { fleet, commands_queue, heavy_queue, routings };
    let entry = sender.seal(envelope, &[], None).map_err(EnqueueError::Invalid)?;
    outbox::add_unannounced(db, &[entry]).await.map_err(failed)?;
    Ok(id)
}
