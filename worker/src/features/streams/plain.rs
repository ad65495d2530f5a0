//! Publishes the events of plain streams: those of a kind that the fleet has no aggregate for.

use std::{collections::BTreeSet, sync::Arc};

use ackwell_engine::{
    base::Retry,
    handler::{EventCause, MAX_LINEAGE_BYTES},
};
use ackwell_store::{
    Result,
    notify::Topic,
    outbox,
    streams::{
        self, Span,
        backlog::Progress,
        plain::{self, Waiting},
        states,
    },
    within,
};

use super::feature::{DATABASE_TIMEOUT, EVENTS, POLL, STREAMS, Streams};

pub(super) async fn run(feature: Arc<Streams>) {
    let lease = feature.leader_leases.offer("plain streams");
    let mut signal = feature.signals.subscribe(Topic::Streams);
    let mut retry = Retry::new("publish the events of plain streams");
    loop {
        lease.held().await;
        match pass(&feature, || lease.is_held()).await {
            Ok(has_more) => {
                retry.succeeded();
                if !has_more && lease.is_held() {
                    signal.wait(POLL).await;
                }
            }
            Err(error) => retry.failed(error).await,
        }
    }
}

/// Goes once through the streams, so that a long one holds up no short one. Returns whether any is unfinished.
async fn pass(feature: &Streams, goes_on: impl Fn() -> bool) -> Result<bool> {
    let own: Vec<_> = feature.kinds.all().map(|kind| kind.name).collect();
    let (mut after, mut has_more) = (None, false);
    while goes_on() {
        let next = async { plain::next(&mut *feature.store.connection().await?, &own, after.as_ref(), STREAMS).await };
        let mut waiting = within(DATABASE_TIMEOUT, next).await?;
        has_more |= !waiting.is_empty() && within(DATABASE_TIMEOUT, step(feature, &waiting)).await?;
        if waiting.len() < STREAMS {
            break;
        }
        after = waiting.pop();
    }
    Ok(has_more)
}

/// Publishes a page of each stream, and returns whether any is unfinished. Done twice, it publishes under the same ids.
async fn step(feature: &Streams, waiting: &[Waiting]) -> Result<bool> {
    let mut db = feature.store.connection().await?;
    let statuses = states::read(&mut db, &Vec::from_iter(waiting.iter().map(|one| (one.entry.key, false)))).await?;
    let (mut begun, mut spans, mut settled) = (Vec::new(), Vec::new(), Vec::new());
    for Waiting { entry, .. } in waiting {
        match statuses.get(&entry.key).filter(|status| status.published < status.head.revision) {
            Some(status) => {
                let (first, last) = (status.published + 1, status.head.revision.min(status.published + EVENTS));
                spans.push(Span { stream: entry.key, first, last });
                begun.push((entry, status));
            }
            None => settled.push((entry, Progress::Done)),
        }
    }
    let pages = streams::read(&mut db, &spans).await?;
    let commands: BTreeSet<_> = pages.iter().flatten().filter_map(|recorded| recorded.command_id.as_deref()).collect();
    let correlations = plain::correlation_ids(&mut db, &Vec::from_iter(commands), MAX_LINEAGE_BYTES as i32 + 1).await?;
    drop(db);

    let (mut publications, mut published, nothing_was_read) = (Vec::new(), Vec::new(), pages.iter().all(Vec::is_empty));
    for (((entry, status), page), span) in begun.into_iter().zip(&pages).zip(&spans) {
        let reached = match page.last() {
            Some(last) => last.revision,
            // Someone has removed these events.
            None if nothing_was_read => span.last,
            // Other streams' events have filled the read.
            None => status.published,
        };
        publications.extend(page.iter().map(|recorded| {
            let command_id = recorded.command_id.as_deref();
            let correlation_id = command_id.and_then(|id| correlations.get(id)).map(String::as_str);
            let cause = EventCause { command_id, correlation_id, ..EventCause::default() };
            feature.kinds.publication(&status.id, recorded.revision, &recorded.event, cause)
        }));
        published.push((status.id.as_str(), reached));
        settled.push((entry, if reached < status.head.revision { Progress::Unfinished } else { Progress::Done }));
    }

    let mut tx = feature.store.begin().await?;
    plain::note_published(&mut tx, &published).await?;
    outbox::add(&mut tx, &publications).await?;
    streams::backlog::settle(&mut tx, &settled).await?;
    tx.commit().await?;
    Ok(settled.iter().any(|(_, progress)| *progress == Progress::Unfinished))
}
