//! Tells a webhook of new failure groups, and of work that does not move. One worker does so at a time.

mod settings;
mod state;
mod webhook;

use std::{sync::Arc, time::Duration};

use ackwell_engine::base::Retry;
use ackwell_messages::{
    failure::{Classifier, Status},
    text,
};
use ackwell_store::{Result, alerts, failures, within};
use tokio::time::{Instant, sleep};

use self::state::{Alert, State};
use crate::{features::overview, http::ApiResult, runtime::Node};

pub(crate) use self::{settings::AlertSettings, webhook::Webhook};

/// The most failure groups that are watched: the largest.
const MAX_GROUPS: i64 = 1000;
/// The longest wait after a failed delivery, in sample intervals.
const MAX_BACKOFF: u32 = 12;
const NOTICE: &str = "alerts.webhook_url";
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) async fn run(node: Arc<Node>) {
    let Some(webhook) = &node.webhook else { return };
    let (duty, interval) = (node.leader_leases.offer("alerts"), node.settings.metrics.sample_interval);
    let (mut checks, mut deliveries) = (Retry::new("check for alerts"), Retry::new("deliver to `alerts.webhook_url`"));
    let mut backoff = 1;
    loop {
        if !duty.is_held() {
            // The worker that delivers now knows better.
            node.health.set_notice(NOTICE, None);
        }
        duty.held().await;
        match check_and_tell(&node, webhook).await {
            Ok(delivery) => {
                checks.succeeded();
                let notice = delivery.as_ref().err().map(|error| format!("alerts do not reach the webhook: {error}"));
                node.health.set_notice(NOTICE, notice);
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
        sleep(interval * backoff).await;
    }
}

/// The outer error is the database's, and the inner one the receiver's.
async fn check_and_tell(node: &Node, webhook: &Webhook) -> ApiResult<Result<(), String>> {
    let wrong = what_is_wrong(node).await?;
    let stored = within(PATIENCE, async { alerts::load(&mut *node.store.connection().await?).await }).await?;
    let (mut version, loaded) = (stored.version, Instant::now());
    // A state that cannot be read costs one repeated notification, which is better than silence.
    let before: State = serde_json::from_str(&stored.state).unwrap_or_default();
    let mut state = before.clone();
    state.observe(&node.settings.fleet, &wrong, stored.now, node.settings.alerts.min_interval);
    // Saved before it is sent, so that whoever sends it again gives it the same id.
    if state != before {
        if !within(PATIENCE, save(node, version, &state)).await? {
            return Ok(Ok(()));
        }
        version += 1;
    }
    let Some(notification) = &state.unsent else { return Ok(Ok(())) };
    let delivery = webhook.post(notification).await;
    node.metrics.webhook_posted(delivery.is_ok());
    if delivery.is_ok() {
        tracing::info!(event = "alert.delivered", id = %notification.id, "told the webhook");
        state.delivered(stored.now + loaded.elapsed());
        within(PATIENCE, save(node, version, &state)).await?;
    }
    Ok(delivery)
}

async fn save(node: &Node, version: i64, state: &State) -> Result<bool> {
    alerts::save(&mut *node.store.connection().await?, version, &serde_json::json!(state).to_string()).await
}

async fn what_is_wrong(node: &Node) -> ApiResult<Vec<Alert>> {
    let snapshot = overview::snapshot(node).await;
    let (fleet, timeouts) = snapshot.stored.as_ref().map_err(Clone::clone)?;
    let mut wrong = Vec::new();
    if overview::is_stalled(node, fleet) {
        let oldest_waiting_seconds = fleet.oldest_waiting_seconds as i64;
        wrong.push(Alert::StalledBacklog { count: fleet.backlog, oldest_waiting_seconds });
    }
    if let Some(longest) = overview::blocked_for(fleet, node.settings.alerts.stalled_after).next() {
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
        let mut db = node.store.query().await?;
        failures::groups(&mut db, Classifier::Stack, &[Status::Unresolved], None, (0, MAX_GROUPS)).await
    };
    for group in within(PATIENCE, groups).await? {
        let title = text::truncate(&group.title, 500).to_owned();
        wrong.push(Alert::FailureGroup { group_id: group.id, title, count: group.count });
    }
    Ok(wrong)
}
