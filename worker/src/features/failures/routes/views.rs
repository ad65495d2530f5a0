//! Failures as the API shows them.

use std::collections::{BTreeMap, HashMap};

use ackwell_messages::{
    Headers, Message,
    failure::{Classifier, Details, replay::shown_headers},
    names, text,
};
use ackwell_store::failures::{
    Hold, Record, Stored,
    replays::{Replay, ReplayOutcome},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// A failure in a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureView {
    pub id: Uuid,
    pub message_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_type: Option<String>,
    pub is_system_message: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_sent: Option<DateTime<Utc>>,
    pub time_of_failure: DateTime<Utc>,
    last_modified: DateTime<Utc>,
    /// `unresolved`, `retryIssued`, `resolved` or `archived`.
    pub status: String,
    /// Where it failed, if it says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_address: Option<String>,
    number_of_processing_attempts: i32,
    /// The start of the error's text, or the line that names the exception if that text is a trace.
    pub summary: String,
    pub exception: FailureException,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sending_endpoint: Option<FailureEndpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receiving_endpoint: Option<FailureEndpoint>,
    /// Whether it is an edit of another failure.
    pub edited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit_of: Option<Uuid>,
    /// The message id of the edit that took its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edited_as: Option<Uuid>,
    /// Why its last replay could not be delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_problem: Option<String>,
    /// Set while it holds back its aggregate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds: Option<FailureHold>,
    /// An equal failure. The broker delivered this one again, and nothing proves whether the two are one message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub possible_duplicate_of: Option<Uuid>,
}

/// By the token of the failure.
pub(super) type Holds = HashMap<Uuid, Hold>;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureHold {
    pub aggregate: String,
    /// The command that failed.
    pub command_id: String,
    /// How many commands wait behind it.
    pub waiting: i64,
}

impl From<Hold> for FailureHold {
    fn from(Hold { aggregate, command_id, waiting, .. }: Hold) -> Self {
        Self { aggregate, command_id, waiting }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureException {
    pub exception_type: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack_trace: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureEndpoint {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    host_id: Option<Uuid>,
}

impl FailureView {
    pub fn new(record: &Record, latest: &Stored, holds: &Holds) -> Self {
        let (details, headers) = (latest.details(), &latest.message.headers);
        let endpoint = |name: Option<&str>, host: Option<&str>, id_header| {
            let host_id = headers.text(id_header).and_then(|id| id.parse().ok());
            Some(FailureEndpoint { name: name?.to_owned(), host: host.map(str::to_owned), host_id })
        };
        let (sender, machine) =
            (headers.text(names::ORIGINATING_ENDPOINT), headers.text("NServiceBus.OriginatingMachine"));
        Self {
            id: record.id,
            message_id: shown_id(latest, &details),
            is_system_message: headers.get("NServiceBus.ControlMessage").is_some(),
            time_sent: details.sent_at,
            time_of_failure: record.failed_at,
            last_modified: record.modified_at,
            status: record.status.name().into(),
            queue_address: details.queue.as_deref().map(str::to_owned),
            number_of_processing_attempts: record.attempts,
            summary: details.summary().to_owned(),
            exception: FailureException::new(&details, headers),
            sending_endpoint: endpoint(sender.as_deref(), machine.as_deref(), "$.diagnostics.originating.hostid"),
            receiving_endpoint: endpoint(details.endpoint.as_deref(), details.host.as_deref(), "$.diagnostics.hostid"),
            edited: record.edit_of.is_some(),
            edit_of: record.edit_of,
            edited_as: record.edited_as,
            replay_problem: record.problem.clone(),
            holds: record.token.and_then(|token| holds.get(&token)).cloned().map(Into::into),
            possible_duplicate_of: record.possible_duplicate_of,
            message_type: details.message_type,
        }
    }
}

impl FailureException {
    fn new(details: &Details<'_>, headers: &Headers) -> Self {
        let source = headers.text("NServiceBus.ExceptionInfo.Source").or_else(|| headers.text("MT-Fault-ConsumerType"));
        Self {
            exception_type: details.exception_type.to_string(),
            message: details.exception_message.to_string(),
            source: source.map(Into::into),
            stack_trace: details.stack_trace.as_deref().map(str::to_owned),
        }
    }
}

pub(super) fn message_id(attempt: &Stored) -> String {
    shown_id(attempt, &attempt.details())
}

fn shown_id(attempt: &Stored, details: &Details<'_>) -> String {
    match (&details.message_id, attempt.message.id()) {
        (Some(id), _) => id.to_string(),
        (None, Some(id)) => text::storable(id).into_owned(),
        (None, None) => attempt.failure_id.to_string(),
    }
}

/// A failure with its whole history, and all that a list shows of it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureDetail {
    pub unique_message_id: Uuid,
    #[serde(flatten)]
    pub view: FailureView,
    failure_groups: Vec<FailureGroupName>,
    /// Oldest first.
    pub processing_attempts: Vec<FailureAttempt>,
    /// Oldest first.
    pub replays: Vec<ReplayView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureGroupName {
    pub id: Uuid,
    pub title: String,
    #[serde(rename = "type")]
    classifier: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureAttempt {
    pub attempted_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    /// The error or dead-letter queue that it was taken from.
    received_from: String,
    pub message_id: String,
    /// As text, with NUL and invalid UTF-8 written `\xHH`. Credentials are masked, except for admins.
    pub headers: BTreeMap<String, String>,
    /// The AMQP properties, likewise.
    pub properties: BTreeMap<String, String>,
    body_size: i32,
    pub failure_details: FailureCircumstances,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureCircumstances {
    #[serde(skip_serializing_if = "Option::is_none")]
    address_of_failing_endpoint: Option<String>,
    pub time_of_failure: DateTime<Utc>,
    pub exception: FailureException,
}

impl FailureDetail {
    /// `None` if there is no attempt.
    pub fn new(
        record: &Record,
        attempts: &[Stored],
        replays: Vec<Replay>,
        holds: &Holds,
        titles: Vec<(Classifier, String)>,
    ) -> Option<Self> {
        let latest = attempts.last()?;
        let groups = titles.into_iter().map(|(classifier, title)| FailureGroupName {
            id: classifier.group_id(&title),
            title,
            classifier: classifier.name().into(),
        });
        Some(Self {
            unique_message_id: record.id,
            view: FailureView::new(record, latest, holds),
            failure_groups: groups.collect(),
            processing_attempts: attempts.iter().map(FailureAttempt::new).collect(),
            replays: replays.into_iter().map(ReplayView::new).collect(),
        })
    }
}

impl FailureAttempt {
    fn new(attempt: &Stored) -> Self {
        let (details, headers) = (attempt.details(), &attempt.message.headers);
        Self {
            attempted_at: attempt.failed_at,
            received_at: attempt.received_at,
            received_from: attempt.source.clone(),
            message_id: shown_id(attempt, &details),
            headers: shown_headers(headers),
            properties: shown_properties(&attempt.message),
            body_size: attempt.body_size,
            failure_details: FailureCircumstances {
                address_of_failing_endpoint: details.queue.as_deref().map(str::to_owned),
                time_of_failure: attempt.failed_at,
                exception: FailureException::new(&details, headers),
            },
        }
    }
}

fn shown_properties(message: &Message) -> BTreeMap<String, String> {
    let p = &message.properties;
    let shown = |bytes: &Option<bytes::Bytes>| bytes.as_deref().map(|bytes| text::storable(bytes).into_owned());
    let all = [
        ("content_type", shown(&p.content_type)),
        ("content_encoding", shown(&p.content_encoding)),
        ("delivery_mode", p.delivery_mode.map(|mode| mode.to_string())),
        ("priority", p.priority.map(|priority| priority.to_string())),
        ("correlation_id", shown(&p.correlation_id)),
        ("reply_to", shown(&p.reply_to)),
        ("expiration", shown(&p.expiration)),
        ("message_id", shown(&p.message_id)),
        ("timestamp", p.timestamp.map(|seconds| seconds.to_string())),
        ("type", shown(&p.kind)),
        ("user_id", shown(&p.user_id)),
        ("app_id", shown(&p.app_id)),
        ("cluster_id", shown(&p.cluster_id)),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// One replay of a failure.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct ReplayView {
    /// For an edit, also its message id.
    pub id: Uuid,
    pub requested_at: DateTime<Utc>,
    pub requested_by: String,
    /// How many attempts had failed before it.
    after_attempts: i32,
    /// Set if it went to an exchange.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub exchange: String,
    /// The queue, or the routing key at the exchange. Empty if none was known.
    pub destination: String,
    pub edited: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<Uuid>,
    /// `Pending`, `Succeeded`, `FailedAgain`, `Undeliverable`, or `Sent` where no word of success can come.
    #[schema(value_type = String)]
    pub outcome: ReplayOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    settled_at: Option<DateTime<Utc>>,
}

impl ReplayView {
    pub fn new(replay: Replay) -> Self {
        Self {
            id: replay.id,
            requested_at: replay.requested_at,
            requested_by: replay.actor,
            after_attempts: replay.after_attempts,
            exchange: replay.exchange,
            destination: replay.routing_key,
            edited: replay.edited,
            job_id: replay.job_id,
            outcome: replay.outcome,
            reason: replay.reason,
            settled_at: replay.settled_at,
        }
    }

    /// Jobs are not exported, so the result has no position in one.
    pub fn into_replay(self, failure_id: Uuid) -> Replay {
        Replay {
            id: self.id,
            failure_id,
            requested_at: self.requested_at,
            settled_at: self.settled_at,
            job_id: self.job_id,
            job_position: None,
            after_attempts: self.after_attempts,
            edited: self.edited,
            outcome: self.outcome,
            actor: self.requested_by,
            exchange: self.exchange,
            routing_key: self.destination,
            reason: self.reason,
        }
    }
}
