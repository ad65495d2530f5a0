//! The demo shop's sagas, and what they do when time passes or an operator asks. No I/O.

use std::collections::BTreeMap;

use ackwell_messages::timeouts::{
    Change, ChangeRequest, Origin, Reason, Report, RequestedChange, SagaCompleted, SagaTimeoutCanceled,
    SagaTimeoutChangeRejected, SagaTimeoutRequested, SagaTimeoutRescheduled, SagaTimeoutTriggered,
};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

use super::TRIAL_TIMEOUT;

/// The endpoint takes requests in both forms, each on its own queue.
pub(super) const SATELLITES: [&str; 2] = ["Demo.Shop.SagaTimeouts", "Demo.Shop.control"];

const REMINDER: &str = "Demo.PaymentReminder";
const DEADLINE: &str = "Demo.PaymentDeadline";
const LOST: &str = "Demo.CheckDelivery";
const MAX_SAGAS: usize = 150;
/// A saga's completion deletes its timeouts, so it waits a while, for people to see how they ended.
const LINGER: TimeDelta = TimeDelta::minutes(5);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sagas(BTreeMap<Uuid, Saga>);

#[derive(Serialize, Deserialize)]
struct Saga {
    id: Uuid,
    saga_type: String,
    correlation: String,
    number: u64,
    changed_at: DateTime<Utc>,
    timeouts: Vec<Timeout>,
}

#[derive(Serialize, Deserialize)]
struct Timeout {
    id: String,
    timeout_type: String,
    version: i64,
    trigger_id: String,
    due: DateTime<Utc>,
    content_type: String,
    payload: Vec<u8>,
    pending: bool,
    /// An operator has moved it, and will want to hear when it fires.
    watched: bool,
}

impl Sagas {
    /// A customer has ordered, and has some time to pay.
    pub fn start_order(&mut self, number: u64, now: DateTime<Utc>) -> Vec<Report> {
        if self.0.len() >= MAX_SAGAS {
            return Vec::new();
        }
        let order = format!("order-{number}");
        let mut saga = Saga::new("Demo.OrderSaga", &order, number, now);
        let (soon, late) = (30 + number * 37 % 240, 1 + number * 7 % 72);
        let reports = vec![
            saga.request(&format!("{order}-reminder"), REMINDER, now + TimeDelta::seconds(soon as i64), now),
            saga.request(&format!("{order}-deadline"), DEADLINE, now + TimeDelta::hours(late as i64), now),
        ];
        self.0.insert(saga.id, saga);
        reports
    }

    /// Makes sure that the timeout which the demo's tips name is pending.
    pub fn start_trial(&mut self, now: DateTime<Utc>) -> Vec<Report> {
        let due = now + TimeDelta::days(14);
        match self.0.values_mut().find(|saga| saga.is_trial()) {
            Some(saga) if saga.timeouts.iter().any(|timeout| timeout.pending && timeout.due > now) => Vec::new(),
            Some(saga) => vec![saga.reschedule(0, due, None, now)],
            None => {
                let mut saga = Saga::new("Demo.TrialSaga", "ada@example.com", 0, now);
                let report = saga.request(TRIAL_TIMEOUT, "Demo.TrialEnds", due, now);
                self.0.insert(saga.id, saga);
                vec![report]
            }
        }
    }

    /// A timeout whose message was lost. It stays overdue until an operator steps in.
    pub fn lose_timeout(&mut self, number: u64, now: DateTime<Utc>) -> Vec<Report> {
        if self.0.values().any(|saga| saga.timeouts.iter().any(Timeout::is_lost)) {
            return Vec::new();
        }
        let (parcel, sent) = (format!("parcel-{number}"), now - TimeDelta::days(3));
        let mut saga = Saga::new("Demo.DeliverySaga", &parcel, number, sent);
        let report = saga.request(&format!("{parcel}-check"), LOST, now - TimeDelta::minutes(47), sent);
        self.0.insert(saga.id, saga);
        vec![report]
    }

    /// Fires what is due, and completes the sagas that have nothing left to wait for.
    pub fn advance(&mut self, now: DateTime<Utc>) -> Vec<Report> {
        let mut reports = Vec::new();
        self.0.retain(|_, saga| {
            let fires = |timeout: &Timeout| timeout.pending && timeout.due <= now && !timeout.is_lost();
            while let Some(due) = saga.timeouts.iter().position(fires) {
                reports.extend(saga.fire(due, now));
            }
            let is_over = saga.timeouts.iter().all(|timeout| !timeout.pending) && now - saga.changed_at > LINGER;
            if is_over && saga.is_trial() {
                reports.push(saga.reschedule(0, now + TimeDelta::days(14), None, now));
            } else if is_over {
                reports.push(Report::Completed(SagaCompleted { origin: saga.origin(now) }));
                return false;
            }
            true
        });
        reports
    }

    /// Applies an operator's request, or rejects it, as an endpoint's satellite does.
    pub fn answer(&mut self, request: &ChangeRequest, now: DateTime<Utc>) -> Report {
        let operation = Some(request.operation_id.to_string());
        let reject = |origin, reason| {
            let (requested_change, requested_due_time) = match request.change {
                Change::Reschedule { due_time, .. } => (RequestedChange::Reschedule, Some(due_time)),
                Change::Cancel => (RequestedChange::Cancel, None),
            };
            let (timeout_id, operation_id) = (request.timeout_id.clone(), operation.clone());
            let rejected = SagaTimeoutChangeRejected {
                origin,
                timeout_id,
                requested_change,
                requested_due_time,
                reason,
                operation_id,
            };
            Report::Rejected(rejected)
        };
        let Some(saga) = self.0.get_mut(&request.saga_id) else {
            let mut gone = Saga { id: request.saga_id, ..Saga::new(&request.saga_type, "", 0, now) };
            return reject(Origin { correlation_property_value: None, ..gone.origin(now) }, Reason::SagaNotFound);
        };
        let Some(index) = saga.timeouts.iter().position(|timeout| timeout.pending && timeout.id == request.timeout_id)
        else {
            return reject(saga.origin(now), Reason::TimeoutNotFound);
        };
        let timeout = &mut saga.timeouts[index];
        if timeout.version != request.expected_version {
            return reject(saga.origin(now), Reason::VersionMismatch);
        }
        match &request.change {
            Change::Cancel => saga.cancel(index, operation, now),
            Change::Reschedule { due_time, payload } => {
                if let Some(payload) = payload {
                    (timeout.content_type, timeout.payload) = (payload.content_type.clone(), payload.body.to_vec());
                }
                saga.reschedule(index, *due_time, operation, now)
            }
        }
    }
}

impl Timeout {
    fn is_lost(&self) -> bool {
        self.timeout_type == LOST && self.pending && !self.watched
    }
}

impl Saga {
    fn new(saga_type: &str, correlation: &str, number: u64, now: DateTime<Utc>) -> Self {
        let (saga_type, correlation) = (saga_type.to_owned(), correlation.to_owned());
        Self { id: Uuid::new_v4(), saga_type, correlation, number, changed_at: now, timeouts: Vec::new() }
    }

    fn is_trial(&self) -> bool {
        self.timeouts.first().is_some_and(|timeout| timeout.id == TRIAL_TIMEOUT)
    }

    /// Notes a change, and says who made it. Each is later than the last, so that their order shows.
    fn origin(&mut self, now: DateTime<Utc>) -> Origin {
        self.changed_at = now.max(self.changed_at + TimeDelta::microseconds(1));
        Origin {
            endpoint_name: "Demo.Shop".into(),
            saga_type: self.saga_type.clone(),
            saga_id: self.id,
            correlation_property_value: Some(self.correlation.clone()),
            changed_at: self.changed_at,
            host: Some("demo".into()),
            host_id: Some(Uuid::from_u128(1).simple().to_string()),
            management_address: Some(SATELLITES[(self.number % 2) as usize].into()),
        }
    }

    fn request(&mut self, id: &str, timeout_type: &str, due: DateTime<Utc>, now: DateTime<Utc>) -> Report {
        self.timeouts.push(Timeout {
            id: id.into(),
            timeout_type: timeout_type.into(),
            version: 0,
            trigger_id: String::new(),
            due,
            content_type: "application/json".into(),
            payload: json!({ "For": self.correlation }).to_string().into(),
            pending: true,
            watched: false,
        });
        Report::Requested(self.schedule(self.timeouts.len() - 1, due, now))
    }

    fn reschedule(
        &mut self,
        index: usize,
        due: DateTime<Utc>,
        operation: Option<String>,
        now: DateTime<Utc>,
    ) -> Report {
        self.timeouts[index].watched = operation.is_some();
        Report::Rescheduled(SagaTimeoutRescheduled {
            schedule: self.schedule(index, due, now),
            operation_id: operation,
        })
    }

    fn schedule(&mut self, index: usize, due: DateTime<Utc>, now: DateTime<Utc>) -> SagaTimeoutRequested {
        let (origin, timeout) = (self.origin(now), &mut self.timeouts[index]);
        (timeout.version, timeout.due, timeout.pending) = (timeout.version + 1, due, true);
        timeout.trigger_id = Uuid::new_v4().simple().to_string();
        SagaTimeoutRequested {
            origin,
            timeout_id: timeout.id.clone(),
            timeout_type: timeout.timeout_type.clone(),
            version: timeout.version,
            trigger_id: timeout.trigger_id.clone(),
            due_time: due,
            payload_content_type: Some(timeout.content_type.clone()),
            payload: timeout.payload.clone().into(),
        }
    }

    fn cancel(&mut self, index: usize, operation_id: Option<String>, now: DateTime<Utc>) -> Report {
        let (origin, timeout) = (self.origin(now), &mut self.timeouts[index]);
        timeout.pending = false;
        let (timeout_id, timeout_type) = (timeout.id.clone(), timeout.timeout_type.clone());
        Report::Canceled(SagaTimeoutCanceled {
            origin,
            timeout_id,
            timeout_type,
            version: timeout.version,
            operation_id,
        })
    }

    /// Most customers pay when they are reminded. The others get ten more minutes.
    fn fire(&mut self, index: usize, now: DateTime<Utc>) -> Vec<Report> {
        let (origin, timeout) = (self.origin(now), &mut self.timeouts[index]);
        timeout.pending = false;
        if timeout.watched {
            tracing::info!(event = "demo.fired", "the shop's timeout {} has fired", timeout.id);
        }
        let was_reminder = timeout.timeout_type == REMINDER;
        let fired = Report::Triggered(SagaTimeoutTriggered {
            origin,
            timeout_id: timeout.id.clone(),
            timeout_type: timeout.timeout_type.clone(),
            version: timeout.version,
            trigger_id: timeout.trigger_id.clone(),
        });
        // What an operator has moved stays where they put it.
        let deadline = self.timeouts.iter().position(|other| was_reminder && other.pending && !other.watched);
        let next = deadline.map(|deadline| match self.number % 3 {
            0 => self.reschedule(deadline, now + TimeDelta::minutes(10), None, now),
            _ => self.cancel(deadline, None, now),
        });
        [fired].into_iter().chain(next).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_applies_once_and_only_to_its_version() {
        let (mut sagas, now) = (Sagas::default(), Utc::now());
        let origin = sagas.start_trial(now)[0].origin().clone();
        let request = ChangeRequest {
            operation_id: Uuid::new_v4(),
            saga_type: origin.saga_type,
            saga_id: origin.saga_id,
            timeout_id: TRIAL_TIMEOUT.into(),
            expected_version: 1,
            change: Change::Reschedule { due_time: now, payload: None },
        };
        let reason = |report| if let Report::Rejected(rejected) = report { Some(rejected.reason) } else { None };
        assert_eq!(sagas.answer(&request, now).schedule().map(|schedule| schedule.version), Some(2));
        assert_eq!(reason(sagas.answer(&request, now)), Some(Reason::VersionMismatch));
        assert!(matches!(&sagas.advance(now)[..], [Report::Triggered(fired)] if fired.version == 2));
        assert_eq!(reason(sagas.answer(&request, now)), Some(Reason::TimeoutNotFound));
        assert_eq!(reason(Sagas::default().answer(&request, now)), Some(Reason::SagaNotFound));
    }

    #[test]
    fn orders_are_bounded_and_every_one_ends() {
        let (mut sagas, start) = (Sagas::default(), Utc::now());
        (0..1000).for_each(|number| drop(sagas.start_order(number, start)));
        assert_eq!(sagas.0.len(), MAX_SAGAS);
        let reports = (1..=30).flat_map(|minutes| sagas.advance(start + TimeDelta::minutes(minutes)));
        assert_eq!(reports.filter(|report| matches!(report, Report::Completed(_))).count(), MAX_SAGAS);
    }
}
