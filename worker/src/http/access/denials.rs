//! Writes denied requests to the audit log, at a rate that a flood cannot raise.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use ackwell_engine::base::lock;
use ackwell_store::{
    Store,
    audit::{self, ANONYMOUS, AuditOutcome, NewRow},
    within,
};

const PERIOD: Duration = Duration::from_secs(60);
/// For each caller, so that a flood without a token hides nobody else's denials.
const ENTRIES_PER_PERIOD: u64 = 60;
const MAX_CALLERS: usize = 200;

pub(crate) struct Denials {
    store: Store,
    host: String,
    /// How often each caller was denied in this period.
    counts: Mutex<HashMap<String, u64>>,
}

impl Denials {
    pub fn new(store: Store, host: String) -> Self {
        Self { store, host, counts: Mutex::default() }
    }

    /// Counts one, and says whether it gets an entry of its own.
    fn count(&self, actor: &str) -> bool {
        let mut counts = lock(&self.counts);
        let actor = if counts.len() < MAX_CALLERS || counts.contains_key(actor) { actor } else { ANONYMOUS };
        let count = counts.entry(actor.to_owned()).or_default();
        *count += 1;
        *count <= ENTRIES_PER_PERIOD
    }

    pub(super) async fn record(&self, actor: &str, action: &str, target: &str, detail: &str) {
        if self.count(actor) {
            self.write(NewRow { actor, action, target, outcome: AuditOutcome::Denied, detail: Some(detail) }).await;
        }
    }

    /// Ends a period every minute and at the end of `serving`, with one entry for each caller's excess.
    pub async fn summarize(&self, serving: impl Future<Output = ()>) {
        let periods = async {
            loop {
                tokio::time::sleep(PERIOD).await;
                self.end_period().await;
            }
        };
        tokio::select! {
            () = serving => self.end_period().await,
            () = periods => {}
        }
    }

    async fn end_period(&self) {
        let counts = std::mem::take(&mut *lock(&self.counts));
        for (actor, count) in counts.iter().filter(|(_, count)| **count > ENTRIES_PER_PERIOD) {
            let detail = format!("{} more requests were denied within a minute", count - ENTRIES_PER_PERIOD);
            let entry = NewRow {
                actor,
                action: "http.flood",
                target: &self.host,
                outcome: AuditOutcome::Denied,
                detail: Some(&detail),
            };
            self.write(entry).await;
        }
    }

    /// A denial stands whether or not the database takes it.
    async fn write(&self, entry: NewRow<'_>) {
        let insert = async { audit::record(&mut *self.store.query().await?, entry).await };
        if let Err(error) = within(Duration::from_secs(5), insert).await {
            let NewRow { actor, action, target: request, detail, .. } = entry;
            tracing::warn!(event = "audit.missed", actor, action, request, detail, %error, "cannot record a denial");
        }
    }
}
