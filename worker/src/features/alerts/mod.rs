//! Tells a webhook of new failure groups, and of work that does not move. One worker does so at a time.

mod settings;
mod state;
mod webhook;

use std::{sync::Arc, time::Duration};

use ackwell_engine::base::{
    Health, LeaderLeases, Retry,
    metrics::{Counters, register},
};
use ackwell_messages::{
    failure::{Classifier, Status},
    text,
};
use ackwell_store::{Result, Store, alerts, failures, overview::Reading, within};
use tokio::time::{Instant, sleep};

use self::{
    state::{Alert, State},
    webhook::Webhook,
};
use crate::{
    features::{
        parts::{Ask, Parts},
        timeout_counts::TimeoutCounts,
    },
    http::ApiResult,
    support::setting::SettingsError,
};

pub(crate) use self::settings::AlertSettings;

/// The most failure groups that are watched: the largest.
const MAX_GROUPS: i64 = 1000;
/// The longest wait after a failed delivery, in sample intervals.
const MAX_BACKOFF: u32 = 12;
const NOTICE: &str = "alerts.webhook_url";
const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Alerts {
    pub store: Store,
    pub health: Arc<Health>,
    pub leader_leases: Arc<LeaderLeases>,
    pub settings: AlertSettings,
    pub fleet: String,
    /// The time between two checks.
    pub interval: Duration,
    pub read_fleet: Ask<(Reading, TimeoutCounts)>,
}

impl Alerts {
    pub fn install(self, parts: &mut Parts) -> Result<(), SettingsError> {
        let posts = register(&mut parts.metrics, "webhook_posts", "Attempts to notify the webhook, by outcome");
        if let Some(webhook) = Webhook::new(&self.settings)? {
            parts.support.push(Box::pin(run(self, webhook, posts)));
        }
        Ok(())
    }
}

async fn run(feature: Alerts, webhook: Webhook, posts: Counters) {
    let lease = feature.leader_leases.offer("alerts");
    let (mut checks, mut deliveries) = (Retry::new("check for alerts"), Retry::new("deliver to `alerts.webhook_url`"));
    let mut backoff = 1;
    loop {
        if !lease.is_held() {
            // Another worker delivers now, and reports the state of the webhook itself.
            feature.health.set_notice(NOTICE, None);
        }
        lease.held().await;
        match check_and_tell(&feature, &webhook, &posts).await {
            Ok(delivery) => {
                checks.succeeded();
                let notice = delivery.as_ref().err().map(|error| format!("alerts do not reach the webhook: {error}"));
                feature.health.set_notice(NOTICE, notice);
                backoff = match delivery {
                    Ok(()) => {
                        deliveries.succeeded();
                        1
                    }
                    Err(error) => {
                        drop(deliveries.failed(error));
                        MAX_BACKOFF.min(backoff * 2)
                    }
                };
            }
            Err(error) => drop(checks.failed(error.detail)),
        }
        sleep(feature.interval * backoff).await;
    }
}

/// The outer error is the database's, and the inner one the receiver's.
async fn check_and_tell(feature: &Alerts, webhook: &Webhook, posts: &Counters) -> ApiResult<Result<(), String>> {
    let wrong = what_is_wrong(feature).await?;
    let stored =
        within(DATABASE_TIMEOUT, async { alerts::load(&mut *feature.store.connection().await?).await }).await?;
    let (mut version, loaded) = (stored.version, Instant::now());
    // A state that cannot be read costs one repeated notification, which is better than silence.
    let before: State = serde_json::from_str(&stored.state).unwrap_or_default();
    let mut state = before.clone();
    state.observe(&feature.fleet, &wrong, stored.now, feature.settings.min_interval);
    // Saved before it is sent, so that whoever sends it again gives it the same id.
    if state != before {
        if !within(DATABASE_TIMEOUT, save(feature, version, &state)).await? {
            return Ok(Ok(()));
        }
        version += 1;
    }
    let Some(notification) = &state.unsent else { return Ok(Ok(())) };
    let delivery = webhook.post(notification).await;
    let outcome = if delivery.is_ok() { "delivered" } else { "failed" };
    posts.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
    if delivery.is_ok() {
        tracing::info!(event = "alert.delivered", id = %notification.id, "told the webhook");
        state.delivered(stored.now + loaded.elapsed());
        within(DATABASE_TIMEOUT, save(feature, version, &state)).await?;
    }
    Ok(delivery)
}

async fn save(feature: &Alerts, version: i64, state: &State) -> Result<bool> {
    alerts::save(&mut *feature.store.connection().await?, version, &serde_json::json!(state).to_string()).await
}

async fn what_is_wrong(feature: &Alerts) -> ApiResult<Vec<Alert>> {
    let (fleet, timeouts) = (feature.read_fleet)().await?;
    let mut wrong = Vec::new();
    if fleet.is_stalled(feature.settings.stalled_after) {
        let oldest_waiting_seconds = fleet.oldest_waiting_seconds as i64;
        wrong.push(Alert::StalledBacklog { count: fleet.backlog, oldest_waiting_seconds });
    }
    if let Some(longest) = fleet.blocked_for(feature.settings.stalled_after).next() {
        let (destination, cause) = (longest.name.clone(), text::truncate(&longest.problem, 500).to_owned());
        wrong.push(Alert::BlockedOutbox { count: longest.messages, destination, cause });
    }
    if fleet.held > 0 {
        wrong.push(Alert::HeldAggregates { count: fleet.held, waiting_commands: fleet.held_back });
    }
    if timeouts.overdue > 0 {
        wrong.push(Alert::OverdueTimeouts { count: timeouts.overdue });
    }
    let groups = async {
        let mut db = feature.store.query().await?;
        failures::groups(&mut db, Classifier::Stack, &[Status::Unresolved], None, (0, MAX_GROUPS)).await
    };
    for group in within(DATABASE_TIMEOUT, groups).await? {
        let title = text::truncate(&group.title, 500).to_owned();
        wrong.push(Alert::FailureGroup { group_id: group.id, title, count: group.count });
    }
    Ok(wrong)
}
