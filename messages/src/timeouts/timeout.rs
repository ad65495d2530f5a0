//! One timeout, as its reports describe it. Every part keeps the greatest of what it is offered, by an order of its
//! own, which is why the order and the number of deliveries make no difference.

use std::cmp::Reverse;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{HistoryItem, Kind, Report, Source, Ticks, facts::Facts, history::History};
use crate::erasure::{Eraser, pseudonym};

/// Where a timeout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// Only a rejection has mentioned it.
    Unknown,
    /// It has not fired yet.
    Pending,
    /// It fired.
    Triggered,
    /// It will not fire.
    Canceled,
}

impl From<Kind> for Status {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Requested | Kind::Rescheduled => Self::Pending,
            Kind::Canceled => Self::Canceled,
            Kind::Triggered => Self::Triggered,
            Kind::Rejected => Self::Unknown,
        }
    }
}

/// The report that decides a timeout's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// Which report.
    #[serde(rename = "k")]
    pub kind: Kind,
    /// Its version.
    #[serde(rename = "v")]
    pub version: i64,
    /// When it happened.
    #[serde(rename = "c")]
    pub changed_at: Ticks,
    /// Who caused it.
    #[serde(rename = "s")]
    pub source: Source,
}

impl Step {
    /// Version, then rank. Of two ends of one version the earlier stands, then the cancel.
    fn order(self) -> impl Ord {
        let end = (Status::from(self.kind) != Status::Pending).then_some(Reverse((self.changed_at, self.kind)));
        (self.version, end, self.kind)
    }
}

/// A value from the report with the highest version and kind so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Highest<T>(i64, Kind, T);

fn raise<T: Clone>(highest: &mut Option<Highest<T>>, entry: &HistoryItem, value: Option<&T>) {
    if let Some(value) = value
        && highest.as_ref().is_none_or(|known| (entry.version, entry.kind) > (known.0, known.1))
    {
        *highest = Some(Highest(entry.version, entry.kind, value.clone()));
    }
}

/// The payload of one version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionPayload {
    /// The version.
    #[serde(rename = "v")]
    pub version: i64,
    /// Should a request and a reschedule have the same version, the reschedule counts.
    #[serde(rename = "r")]
    pub rescheduled: bool,
    /// The content type.
    #[serde(rename = "t")]
    pub content_type: Option<String>,
    /// The bytes.
    #[serde(rename = "b", with = "crate::base64_bytes")]
    pub body: Bytes,
}

/// All that is known of one timeout. Its serde form is what the store keeps, so a field may be added, with a default,
/// and never renamed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeout {
    id: String,
    #[serde(rename = "f")]
    facts: Facts,
    #[serde(rename = "s")]
    step: Option<Step>,
    #[serde(rename = "d")]
    due: Option<Highest<Ticks>>,
    #[serde(rename = "t")]
    trigger: Option<Highest<String>>,
    #[serde(rename = "h")]
    history: History,
    #[serde(rename = "p")]
    payloads: Vec<VersionPayload>,
}

impl Timeout {
    /// A timeout that has seen no report.
    pub fn new(id: impl Into<String>) -> Self {
        let (facts, history) = Default::default();
        Self { id: id.into(), facts, step: None, due: None, trigger: None, history, payloads: Vec::new() }
    }

    /// Folds in a report about this timeout. Returns `false` for a known duplicate, which changes nothing.
    pub fn apply(&mut self, report: &Report, received_at: Ticks) -> bool {
        let Some(entry) = HistoryItem::of(report, received_at).filter(|entry| !self.history.knows(entry.stamp()))
        else {
            return false;
        };
        self.facts.learn(report, entry.stamp());
        let HistoryItem { kind, version, changed_at, .. } = entry;
        let step = Step { kind, version, changed_at, source: entry.source() };
        if kind != Kind::Rejected && self.step.is_none_or(|known| step.order() > known.order()) {
            self.step = Some(step);
        }
        raise(&mut self.due, &entry, entry.due_time.as_ref());
        raise(&mut self.trigger, &entry, entry.trigger_id.as_ref());
        if let Some(schedule) = report.schedule() {
            let rescheduled = kind == Kind::Rescheduled;
            let found = self.payloads.binary_search_by_key(&(version, rescheduled), |p| (p.version, p.rescheduled));
            if let Err(place) = found {
                let (content_type, body) = (schedule.payload_content_type.clone(), schedule.payload.clone());
                self.payloads.insert(place, VersionPayload { version, rescheduled, content_type, body });
            }
        }
        self.history.add(entry);
        true
    }

    /// The timeout's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        self.step.map_or(Status::Unknown, |step| step.kind.into())
    }

    /// 0 while it is unknown.
    pub fn version(&self) -> i64 {
        self.step.map_or(0, |step| step.version)
    }

    /// The report that decides its state.
    pub fn last_change(&self) -> Option<Step> {
        self.step
    }

    /// The due time of the highest version that was requested or rescheduled.
    pub fn due_time(&self) -> Option<Ticks> {
        self.due.as_ref().map(|due| due.2)
    }

    /// The version that the due time and the current payload belong to.
    pub fn scheduled_version(&self) -> Option<i64> {
        self.due.as_ref().map(|due| due.0)
    }

    /// The trigger id of the highest version that has one.
    pub fn trigger_id(&self) -> Option<&str> {
        self.trigger.as_ref().map(|trigger| trigger.2.as_str())
    }

    /// The value of [`super::TRIGGER_HEADER`] on the message that a pending timeout waits for.
    pub fn awaited_trigger(&self) -> Option<String> {
        let trigger_id = self.trigger_id().filter(|_| self.status() == Status::Pending)?;
        Some([&self.id, "-", trigger_id].concat())
    }

    /// When the saga asked for it.
    pub fn requested_at(&self) -> Option<Ticks> {
        self.history.requested().map(|entry| entry.changed_at)
    }

    /// The Requested entry and the newest others, oldest first.
    pub fn history(&self) -> &[HistoryItem] {
        &self.history.entries
    }

    /// Whether the history has ever been cut.
    pub fn history_truncated(&self) -> bool {
        self.history.cut
    }

    /// The payloads that have not been taken out, by version.
    pub fn payloads(&self) -> &[VersionPayload] {
        &self.payloads
    }

    /// Takes the payloads out, for a caller that keeps them elsewhere.
    pub fn take_payloads(&mut self) -> Vec<VersionPayload> {
        std::mem::take(&mut self.payloads)
    }

    /// Removes a text from its correlation value and its payloads. Its ids and names stay as they are.
    pub fn redact(&mut self, eraser: &Eraser) {
        if let Some(value) = self.facts.correlation_value.value_mut().filter(|value| eraser.is_in(value)) {
            *value = pseudonym(value);
        }
        self.payloads.iter_mut().for_each(|payload| payload.body = eraser.redact_body(&payload.body));
    }

    /// The saga's id.
    pub fn saga_id(&self) -> Uuid {
        self.facts.saga_id
    }

    /// The endpoint that runs the saga.
    pub fn endpoint_name(&self) -> &str {
        &self.facts.endpoint_name
    }

    /// The saga's full type name.
    pub fn saga_type(&self) -> &str {
        &self.facts.saga_type
    }

    /// The type of the timeout's message.
    pub fn timeout_type(&self) -> Option<&str> {
        self.facts.timeout_type.get()
    }

    /// The value by which messages find the saga.
    pub fn correlation_value(&self) -> Option<&str> {
        self.facts.correlation_value.get()
    }

    /// The machine that reported last.
    pub fn host(&self) -> Option<&str> {
        self.facts.host.get()
    }

    /// The id of the instance that reported last.
    pub fn host_id(&self) -> Option<&str> {
        self.facts.host_id.get()
    }

    /// The queue that takes requests.
    pub fn management_address(&self) -> Option<&str> {
        self.facts.management_address.get()
    }
}
