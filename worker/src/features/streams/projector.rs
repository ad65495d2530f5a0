//! Brings states up to date with what other services append, and publishes those events.

use std::{sync::Arc, time::Duration};

use ackwell_engine::{
    base::Retry,
    handler::{EventCause, Kind, Position},
};
use ackwell_messages::text;
use ackwell_store::{
    Result,
    notify::Topic,
    outbox,
    streams::{
        self, Head, Key, Recorded, Span,
        backlog::{self, Behind, Progress},
        states::{self, Folded, Status},
    },
    within,
};
use tokio::time::Instant;

use super::feature::{DATABASE_TIMEOUT, EVENTS, POLL, STREAMS, Streams};

/// How often it tries stopped streams again, and looks for states of another version. A new leader, which
/// may have newer code, does so at once.
const REVIEW: Duration = Duration::from_secs(60);
const REVIEW_BATCH: i64 = 10_000;

/// Each kind has a leader lease of its own, as workers may have different aggregates.
pub(super) async fn run(feature: Arc<Streams>, kind: Kind) {
    let (feature, kind) = (&*feature, &kind);
    let lease = feature.leader_leases.offer(format!("projector of {}", kind.name));
    let mut signal = feature.signals.subscribe(Topic::Streams);
    let mut retry = Retry::new(format!("project the streams of the kind `{}`", kind.name));
    let mut next_review = Instant::now();
    loop {
        if !lease.is_held() {
            lease.held().await;
            next_review = Instant::now();
        }
        let round = async {
            let mut has_more = false;
            if next_review <= Instant::now() {
                let outdated = within(DATABASE_TIMEOUT, async {
                    let mut db = feature.store.connection().await?;
                    streams::plain::note_aggregate(&mut db, kind.name).await?;
                    backlog::add_outdated(&mut db, kind.name, kind.version, REVIEW_BATCH).await
                });
                has_more = outdated.await? == REVIEW_BATCH as u64;
                if !has_more {
                    pass(feature, kind, true, || lease.is_held()).await?;
                    next_review = Instant::now() + REVIEW;
                }
            }
            Result::<bool>::Ok(pass(feature, kind, false, || lease.is_held()).await? || has_more)
        };
        match round.await {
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

/// Goes once through the streams that have `stopped`, or through the others, so that a long one holds up no short one.
/// Returns whether any is unfinished.
async fn pass(feature: &Streams, kind: &Kind, stopped: bool, goes_on: impl Fn() -> bool) -> Result<bool> {
    let (mut after, mut has_more) = (Key::nil(), false);
    while goes_on() {
        let next =
            async { backlog::next(&mut *feature.store.connection().await?, kind.name, stopped, after, STREAMS).await };
        let entries = within(DATABASE_TIMEOUT, next).await?;
        let Some(last) = entries.last() else { break };
        after = last.key;
        has_more |= within(DATABASE_TIMEOUT, step(feature, kind, &entries)).await?;
        if entries.len() < STREAMS {
            break;
        }
    }
    Ok(has_more)
}

/// Takes each stream a page further, and returns whether any is unfinished. It holds no lock while it folds. Done twice,
/// it moves no state back, and publishes under the same ids.
async fn step(feature: &Streams, kind: &Kind, entries: &[Behind]) -> Result<bool> {
    let mut db = feature.store.connection().await?;
    let statuses = states::read(&mut db, &Vec::from_iter(entries.iter().map(|entry| (entry.key, true)))).await?;
    let (mut begun, mut spans, mut settled) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        let Some(status) = statuses.get(&entry.key) else {
            settled.push((entry, Progress::Done));
            continue;
        };
        let position = match kind.resume(status) {
            Some(Ok(position)) => position,
            None => kind.start(),
            Some(Err(error)) => {
                let (stream, error) = (text::printable(&status.id), text::printable(&error));
                tracing::warn!(event = "projection.discarded", %stream, %error, "rebuilding an unreadable state");
                states::discard(&mut db, entry.key).await?;
                kind.start()
            }
        };
        let after = if kind.publishes { position.revision.min(status.published) } else { position.revision };
        spans.push(Span { stream: entry.key, first: after + 1, last: status.head.revision.min(after + EVENTS) });
        begun.push((entry, status, position));
    }
    let pages = streams::read(&mut db, &spans).await?;
    drop(db);

    let (mut work, nothing_was_read) = (Work::default(), pages.iter().all(Vec::is_empty));
    for (((entry, status, position), page), span) in begun.into_iter().zip(&pages).zip(&spans) {
        let progress = match page.first().map(|first| first.revision) {
            _ if span.first > span.last => Progress::Done,
            // Other streams' events have filled the read.
            None if !nothing_was_read => continue,
            Some(first) if first == span.first => work.advance(feature, kind, status, position, page),
            _ => Progress::Stopped(format!("event {} of `{}` has been removed", span.first, status.id)),
        };
        if let Progress::Stopped(error) = &progress
            && status.error.as_ref() != Some(error)
        {
            let (stream, error) = (text::printable(&status.id), text::printable(error));
            tracing::warn!(event = "projection.stopped", %stream, %error, "its state stays behind until the code is fixed");
        }
        settled.push((entry, progress));
    }

    let mut tx = feature.store.begin().await?;
    states::save(&mut tx, &work.folded).await?;
    if !work.publications.is_empty() {
        states::note_published(&mut tx, &work.folded).await?;
        outbox::add(&mut tx, &work.publications).await?;
    }
    backlog::settle(&mut tx, &settled).await?;
    tx.commit().await?;
    Ok(settled.len() < entries.len() || settled.iter().any(|(_, progress)| *progress == Progress::Unfinished))
}

/// What a step has to write.
#[derive(Default)]
struct Work {
    folded: Vec<Folded>,
    publications: Vec<outbox::Entry>,
}

impl Work {
    /// Folds and publishes what is new in a page, which has at least one event.
    fn advance(
        &mut self,
        feature: &Streams,
        kind: &Kind,
        status: &Status,
        mut at: Position,
        page: &[Recorded],
    ) -> Progress {
        let Status { id, head, published, .. } = status;
        let new = page.iter().filter(|recorded| recorded.revision > at.revision);
        let events: Vec<_> = new.map(|recorded| &recorded.event).collect();
        let stop = kind.fold(id, &mut at, &events).err();
        let reached = at.revision.min(page[page.len() - 1].revision);
        if reached >= page[0].revision {
            let state = match kind.folded(id, &at.state, Head { revision: at.revision, ..*head }) {
                Ok(state) => state,
                Err(error) => return Progress::Stopped(error),
            };
            self.folded.push(Folded { is_partial: at.revision < head.revision, published: reached, ..state });
            let is_due =
                |recorded: &&Recorded| kind.publishes && (published + 1..=reached).contains(&recorded.revision);
            self.publications.extend(page.iter().filter(is_due).map(|recorded| {
                let cause = EventCause { command_id: recorded.command_id.as_deref(), ..EventCause::default() };
                feature.kinds.publication(id, recorded.revision, &recorded.event, cause)
            }));
        }
        match stop {
            Some(error) => Progress::Stopped(error),
            None if reached < head.revision => Progress::Unfinished,
            None => Progress::Done,
        }
    }
}
