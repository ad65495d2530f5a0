//! Takes operators' requests from the fleet's satellite queue, applies them to its sagas, and reports the outcomes.

use std::{collections::HashMap, sync::Arc};

use ackwell_engine::ingest::{Decoded, Sink};
use ackwell_messages::{
    Message,
    failure::{self, Cause},
    sagas::{self, Event, MAX_TIMEOUT_BYTES, SagaName, Timers, Trigger},
    text,
    timeouts::{Change, ChangeRequest, Reason, Report, RequestedChange, SagaTimeoutChangeRejected},
};
use ackwell_store::{
    Db, Result,
    outbox::{self, Entry, Purpose},
    queue::{self, Head, Lane},
    sagas::{answers, open, timers},
};
use chrono::Utc;
use uuid::Uuid;

use super::{
    feature::{Ledger, Sagas},
    history::HistoryEntry,
};

pub(super) struct Satellite(pub Arc<Sagas>);

pub(super) struct Arrival {
    request: ChangeRequest,
    /// If the message is a replay, the acknowledgement that it has now succeeded.
    acknowledgement: Option<Entry>,
}

impl Sink for Satellite {
    type Item = Arrival;
    type Written = ();

    fn decode(&self, message: &Message, _redelivered: bool) -> Decoded<Arrival> {
        match ChangeRequest::decode(message).map_err(|error| error.to_string()).and_then(check_size) {
            Ok(request) => {
                let reply = failure::acknowledgement(message, Utc::now());
                Decoded::Item(Arrival {
                    request,
                    acknowledgement: reply.map(|reply| Entry::new(reply, Purpose::Message)),
                })
            }
            Err(problem) => Decoded::Invalid(Cause::invalid(problem)),
        }
    }

    async fn write(&self, db: &mut Db, arrivals: &[Arrival]) -> Result<()> {
        answer(&self.0, db, &Vec::from_iter(arrivals.iter().map(|arrival| &arrival.request))).await?;
        outbox::add(db, &Vec::from_iter(arrivals.iter().filter_map(|arrival| arrival.acknowledgement.clone()))).await
    }

    fn committed(&self, _: Vec<Arrival>, (): ()) {}
}

fn check_size(request: ChangeRequest) -> Result<ChangeRequest, String> {
    match &request.change {
        Change::Reschedule { payload: Some(payload), .. } if payload.body.len() > MAX_TIMEOUT_BYTES => {
            Err(format!("the timeout's payload has {} bytes; the limit is {MAX_TIMEOUT_BYTES}", payload.body.len()))
        }
        Change::Reschedule { payload: Some(payload), .. } if payload.content_type.len() > 255 => {
            Err("the content type of the timeout's payload has more than 255 bytes".into())
        }
        Change::Reschedule { .. } | Change::Cancel => Ok(request),
    }
}

/// The timeouts that a batch of requests is about.
struct Pending {
    timers: HashMap<Uuid, Timers>,
    messages: HashMap<Uuid, Message>,
    /// The timeouts whose commands are at the heads of their sagas.
    heads: Vec<(Trigger, Head)>,
    /// The ids of the commands for the versions that have been changed. They would only hold their sagas back.
    obsolete: Vec<String>,
}

impl Pending {
    /// Until the transaction ends, none of these timeouts is sent, and no further message of their sagas starts. So a
    /// timeout's handler has either started, or will see the change.
    async fn lock(db: &mut Db, sagas: &HashMap<Uuid, SagaName>, requests: &[&ChangeRequest]) -> Result<Self> {
        let timers = timers::lock(db, &Vec::from_iter(sagas.keys().copied())).await?;
        let lanes = Vec::from_iter(sagas.values().map(|saga| Lane::of(&sagas::aggregate(&saga.saga_type, &saga.key))));
        let heads = queue::freeze_heads(db, &lanes).await?.into_iter();
        let heads = heads.filter_map(|head| Some((Trigger::of(&head.message)?, head))).collect();
        let ids = Vec::from_iter(requests.iter().filter_map(|request| request.timeout_id.parse().ok()));
        Ok(Self { timers, messages: timers::messages(db, &ids).await?, heads, obsolete: Vec::new() })
    }

    fn change(&mut self, request: &ChangeRequest) -> Result<Event, Reason> {
        let id = request.timeout_id.parse().map_err(|_| Reason::TimeoutNotFound)?;
        let found = self.timers.get_mut(&request.saga_id).zip(self.messages.get_mut(&id));
        let (timers, message) = found.ok_or(Reason::TimeoutNotFound)?;
        let expected = Trigger { id, version: request.expected_version };
        let head = self.heads.iter().find(|(trigger, _)| trigger.id == id);
        let running = head.filter(|(_, head)| head.is_leased).map(|(trigger, _)| *trigger);
        let event = timers.change(expected, &request.change, message.clone(), running)?;
        if let Event::Rescheduled(armed) = &event {
            message.clone_from(&armed.message);
        }
        // An edited replay has an id of its own.
        let edited = head.filter(|(trigger, _)| *trigger == expected).map(|(_, head)| head.id.clone());
        self.obsolete.extend([expected.to_string()].into_iter().chain(edited));
        Ok(event)
    }
}

/// Every request gets one report. One that has been answered before gets the same again.
async fn answer(feature: &Sagas, db: &mut Db, requests: &[&ChangeRequest]) -> Result<()> {
    let ids = Vec::from_iter(requests.iter().map(|request| request.saga_id));
    let mut ledger = Ledger::open(feature, db, &ids).await?;
    let sagas = open(db, &ids).await?;
    let mut pending = Pending::lock(db, &sagas, requests).await?;
    let mut answered = answers::find(db, &Vec::from_iter(requests.iter().map(|request| request.operation_id))).await?;
    for request in requests {
        let saga = sagas.get(&request.saga_id);
        if let Some(first) = answered.get(&request.operation_id) {
            ledger.reports.extend(Report::decode(first).ok().flatten());
            continue;
        }
        match saga.ok_or(Reason::SagaNotFound).and_then(|saga| Ok((saga, pending.change(request)?))) {
            Ok((saga, event)) => {
                let entry = HistoryEntry::of_operation(request.operation_id, &event, ledger.now);
                ledger.add(saga, &entry, vec![event]);
            }
            Err(reason) => ledger.reports.push(rejection(&ledger, request, saga, reason)),
        }
        answered.extend(ledger.reports.last().map(|report| (request.operation_id, report.encode())));
    }
    answers::add(db, &answered).await?;
    queue::cancel_unfinished(db, &pending.obsolete).await?;
    ledger.write(db).await
}

fn rejection(ledger: &Ledger<'_>, request: &ChangeRequest, saga: Option<&SagaName>, reason: Reason) -> Report {
    let (requested_change, requested_due_time) = match request.change {
        Change::Reschedule { due_time, .. } => (RequestedChange::Reschedule, Some(due_time)),
        Change::Cancel => (RequestedChange::Cancel, None),
    };
    let saga_type = saga.map_or_else(|| text::storable(&request.saga_type), |saga| saga.saga_type.as_str().into());
    Report::Rejected(SagaTimeoutChangeRejected {
        origin: ledger.origin(request.saga_id, &saga_type, saga.map(|saga| saga.key.as_str())),
        timeout_id: text::identifier(&request.timeout_id).into_owned(),
        requested_change,
        requested_due_time,
        reason,
        operation_id: Some(request.operation_id.to_string()),
    })
}
