//! What the parts of the sagas feature work with, and the one way in which they change sagas.

use std::{collections::HashMap, sync::Arc};

use ackwell_engine::base::{FleetSettings, Identity};
use ackwell_messages::{
    Outgoing, Route,
    sagas::{Event, SagaName},
    timeouts::{Origin, Report},
};
use ackwell_store::{
    Db, Result, Store,
    notify::{self, Topic},
    outbox::{self, Entry, Purpose},
    sagas::{self, Update, timers},
};
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use uuid::Uuid;

use super::{history::HistoryEntry, settings::SagaSettings, timers::POLL};

/// Folds reports, in the transaction that makes them true.
pub(crate) type OnReports =
    Box<dyn for<'a> Fn(&'a mut Db, &'a [&'a Report]) -> BoxFuture<'a, Result<()>> + Send + Sync>;

pub(crate) struct Sagas {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub settings: SagaSettings,
    pub fleet_settings: FleetSettings,
    pub on_reports: OnReports,
}

/// The queue that takes operators' requests to change the timeouts of a fleet's sagas.
pub(crate) fn satellite_queue(fleet: &str) -> String {
    format!("{fleet}.SagaTimeouts")
}

/// What one transaction does to sagas whose locks it holds.
pub(super) struct Ledger<'a> {
    feature: &'a Sagas,
    pub now: DateTime<Utc>,
    updates: HashMap<Uuid, Update<'a>>,
    events: Vec<(Uuid, Event)>,
    pub reports: Vec<Report>,
}

impl<'a> Ledger<'a> {
    /// Takes the locks of these sagas.
    pub async fn open(feature: &'a Sagas, db: &mut Db, ids: &[Uuid]) -> Result<Self> {
        ackwell_store::timeouts::records::lock_sagas(db, ids).await?;
        let now = sagas::now(db).await?;
        Ok(Self { feature, now, updates: HashMap::new(), events: Vec::new(), reports: Vec::new() })
    }

    pub fn origin(&self, id: Uuid, saga_type: &str, key: Option<&str>) -> Origin {
        let Identity { fleet, host, .. } = &*self.feature.identity;
        Origin {
            endpoint_name: fleet.clone(),
            saga_type: saga_type.to_owned(),
            saga_id: id,
            correlation_property_value: key.map(str::to_owned),
            changed_at: self.now,
            host: Some(host.clone()),
            host_id: None,
            management_address: Some(satellite_queue(fleet)),
        }
    }

    /// Adds an entry to a saga's history, and the events that go with it. Returns the saga's update, to add more to.
    pub fn add(&mut self, saga: &'a SagaName, entry: &HistoryEntry, events: Vec<Event>) -> &mut Update<'a> {
        for event in events {
            let origin = self.origin(saga.id, &saga.saga_type, Some(&saga.key));
            self.reports.push(event.report(origin, entry.operation_id));
            self.events.push((saga.id, event));
        }
        let new = Update { saga, starts: false, state: None, completes: false, entries: Vec::new() };
        let update = self.updates.entry(saga.id).or_insert(new);
        update.entries.push(serde_json::to_string(entry).expect("an entry is JSON"));
        update
    }

    pub async fn write(self, db: &mut Db) -> Result<()> {
        let Self { feature, now, updates, events, reports } = self;
        sagas::save(db, &Vec::from_iter(updates.into_values()), now).await?;
        timers::save(db, &events).await?;
        // A later one is found by a poll before it is due.
        if reports.iter().filter_map(Report::schedule).any(|timeout| timeout.due_time < now + 2 * POLL) {
            notify::send(db, Topic::Timers).await?;
        }
        (feature.on_reports)(db, &Vec::from_iter(&reports)).await?;
        let Some(queue) = &feature.settings.report_to else { return Ok(()) };
        let copy = |report: &Report| {
            Entry::new(Outgoing { route: Route::queue(queue), message: report.encode() }, Purpose::Message)
        };
        outbox::add(db, &Vec::from_iter(reports.iter().map(copy))).await
    }
}
