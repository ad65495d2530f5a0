//! The reports that a timeout has seen.

use serde::{Deserialize, Serialize};

use super::{Reason, Report, RequestedChange, Ticks};

/// The most entries that a timeout keeps.
pub const MAX_HISTORY: usize = 100;

/// Which report. Of reports with one `ChangedAt`, the later kind here is the newer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Kind {
    Requested,
    Rescheduled,
    Canceled,
    Triggered,
    Rejected,
}

/// Who caused a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// The report has no operation id.
    Saga,
    /// The report has an operation id.
    Operator,
}

impl Source {
    pub(super) fn of(operation_id: Option<&str>) -> Self {
        if operation_id.is_some() { Self::Operator } else { Self::Saga }
    }
}

/// Orders reports from oldest to newest: `ChangedAt`, the kind, and the version or the change that was rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Stamp(Ticks, Kind, i64);

impl Stamp {
    fn has_key_of(self, other: Self) -> bool {
        (self.1, self.2) == (other.1, other.2) && (self.1 != Kind::Rejected || self.0 == other.0)
    }
}

/// One report in a timeout's history. The short names are those of the stored form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryItem {
    /// Which report.
    #[serde(rename = "k")]
    pub kind: Kind,
    /// 0 for a rejection.
    #[serde(rename = "v")]
    pub version: i64,
    /// When it happened, on the endpoint's clock.
    #[serde(rename = "c")]
    pub changed_at: Ticks,
    /// When the report first arrived.
    #[serde(rename = "r")]
    pub received_at: Ticks,
    /// The trigger id, if the report has one.
    #[serde(rename = "t", skip_serializing_if = "Option::is_none")]
    pub trigger_id: Option<String>,
    /// The due time of a request or a reschedule.
    #[serde(rename = "d", skip_serializing_if = "Option::is_none")]
    pub due_time: Option<Ticks>,
    /// The operation that the report answers.
    #[serde(rename = "o", skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<String>,
    /// What was rejected.
    #[serde(rename = "rc", skip_serializing_if = "Option::is_none")]
    pub requested_change: Option<RequestedChange>,
    /// The due time that was rejected.
    #[serde(rename = "rd", skip_serializing_if = "Option::is_none")]
    pub requested_due_time: Option<Ticks>,
    /// Why it was rejected.
    #[serde(rename = "why", skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl HistoryItem {
    /// The entry for a report about a timeout.
    pub fn of(report: &Report, received_at: Ticks) -> Option<Self> {
        let (kind, version, rejection) = match report {
            Report::Requested(report) => (Kind::Requested, report.version, None),
            Report::Rescheduled(report) => (Kind::Rescheduled, report.schedule.version, None),
            Report::Canceled(report) => (Kind::Canceled, report.version, None),
            Report::Triggered(report) => (Kind::Triggered, report.version, None),
            Report::Rejected(report) => (Kind::Rejected, 0, Some(report)),
            Report::Completed(_) => return None,
        };
        Some(Self {
            kind,
            version,
            changed_at: report.origin().changed_at.into(),
            received_at,
            trigger_id: report.trigger_id().map(Into::into),
            due_time: report.schedule().map(|schedule| schedule.due_time.into()),
            operation_id: report.operation_id().map(Into::into),
            requested_change: rejection.map(|rejection| rejection.requested_change),
            requested_due_time: rejection.and_then(|rejection| rejection.requested_due_time).map(Into::into),
            reason: rejection.map(|rejection| rejection.reason),
        })
    }

    /// Who caused it.
    pub fn source(&self) -> Source {
        Source::of(self.operation_id.as_deref())
    }

    pub(super) fn stamp(&self) -> Stamp {
        Stamp(self.changed_at, self.kind, self.requested_change.map_or(self.version, |change| change as i64))
    }
}

/// The Requested entry and the newest others, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct History {
    pub entries: Vec<HistoryItem>,
    pub cut: bool,
}

impl History {
    pub fn knows(&self, stamp: Stamp) -> bool {
        self.entries.iter().any(|entry| entry.stamp().has_key_of(stamp))
    }

    /// Should a sender report several requests, the one with the lowest version.
    pub fn requested(&self) -> Option<&HistoryItem> {
        self.entries.iter().filter(|entry| entry.kind == Kind::Requested).min_by_key(|entry| entry.version)
    }

    pub fn add(&mut self, entry: HistoryItem) {
        let place = self.entries.partition_point(|other| other.stamp() < entry.stamp());
        self.entries.insert(place, entry);
        if self.entries.len() > MAX_HISTORY {
            let starts_with_request = self.requested() == self.entries.first();
            self.entries.remove(usize::from(starts_with_request));
            self.cut = true;
        }
    }
}
