//! Ingests the reports queue.

use std::sync::Arc;

use ackwell_engine::ingest::{Decoded, Sink};
use ackwell_messages::{
    Message,
    failure::{self, Cause},
    text,
    timeouts::{Report, Status, fold},
};
use ackwell_store::{
    Db, Result,
    outbox::{self, Entry, Purpose},
    timeouts::{operations, records},
};
use chrono::Utc;
use prometheus_client::metrics::counter::Counter;
use uuid::Uuid;

use super::{events::Notifications, feature::Timeouts};

pub(super) struct Reports {
    pub feature: Arc<Timeouts>,
    pub other_traffic: Counter,
}

pub(super) struct Arrival {
    /// None for other traffic, such as a heartbeat.
    report: Option<Report>,
    /// If the message is a replay, the acknowledgement that it has now succeeded.
    acknowledgement: Option<Box<Entry>>,
}

impl Sink for Reports {
    type Item = Arrival;
    type Written = ();

    fn decode(&self, message: &Message, _redelivered: bool) -> Decoded<Arrival> {
        match Report::decode(message) {
            Ok(report) => {
                let reply = failure::acknowledgement(message, Utc::now());
                let acknowledgement = reply.map(|reply| Box::new(Entry::new(reply, Purpose::Message)));
                Decoded::Item(Arrival { report, acknowledgement })
            }
            Err(error) => Decoded::Invalid(Cause::invalid(error.to_string())),
        }
    }

    fn side(&self, arrival: &Arrival) -> Option<bool> {
        Some(arrival.report.as_ref().is_some_and(|report| records::lock_side(&report.origin().saga_id)))
    }

    async fn write(&self, db: &mut Db, arrivals: &[Arrival]) -> Result<()> {
        let reports: Vec<_> = arrivals.iter().filter_map(|arrival| arrival.report.as_ref()).collect();
        reports_arrived(&self.feature, db, &reports).await?;
        let acknowledgements = arrivals.iter().filter_map(|arrival| arrival.acknowledgement.as_deref().cloned());
        outbox::add(db, &Vec::from_iter(acknowledgements)).await
    }

    fn committed(&self, arrivals: Vec<Arrival>, (): ()) {
        let others = arrivals.iter().filter(|arrival| arrival.report.is_none()).count();
        self.other_traffic.inc_by(others as u64);
    }
}

/// Folds reports into their timeouts, and ends the operations that they answer.
pub(crate) async fn reports_arrived(feature: &Timeouts, db: &mut Db, reports: &[&Report]) -> Result<()> {
    if reports.is_empty() {
        return Ok(());
    }
    let mut notifications = Notifications::new(feature);
    let sagas: Vec<_> = reports.iter().map(|report| report.origin().saga_id).collect();
    let keys: Vec<_> = reports.iter().filter_map(|report| report.timeout_id().map(text::key)).collect();
    records::lock_sagas(db, &sagas).await?;
    let (known, completed) = records::load(db, &keys, &sagas).await?;
    let mut folded = fold(reports, known, completed, Utc::now().into());
    records::save(db, &mut folded.changed).await?;
    let dropped = records::complete_sagas(db, &folded.completed).await?;

    // Answers come from every report, as a completed saga's last reports and a duplicate may carry one too.
    let answers: Vec<_> = reports.iter().filter_map(|report| answer(report)).collect();
    notifications.operations_ended(&operations::settle(db, &answers).await?);
    let finished = folded.changed.iter().filter(|changed| changed.before == Some(Status::Pending));
    let finished = finished.filter_map(|changed| match changed.timeout.status() {
        Status::Triggered => Some((&changed.timeout, "the timeout fired first")),
        Status::Canceled => Some((&changed.timeout, "the timeout was canceled first")),
        Status::Pending | Status::Unknown => None,
    });
    let ended = finished.chain(dropped.iter().map(|timeout| (timeout, "the saga completed first")));
    let ended: Vec<_> = ended.map(|(timeout, reason)| (text::key(timeout.id()), reason)).collect();
    notifications.operations_ended(&operations::supersede(db, &ended).await?);

    folded.moves.iter().for_each(|moved| notifications.moved(*moved));
    notifications.sagas_completed(reports, &dropped);
    notifications.write(db).await
}

/// The operation that a report answers, and the reason if it is a rejection.
fn answer(report: &Report) -> Option<(Uuid, Option<String>)> {
    let operation = report.operation_id()?.parse().ok()?;
    let Report::Rejected(rejection) = report else { return Some((operation, None)) };
    Some((operation, Some(format!("{:?}", rejection.reason))))
}
