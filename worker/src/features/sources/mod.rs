//! Sources: further queues whose messages become commands, in other frameworks' formats too.
//!
//! The engine consumes them. This feature has their settings, and sends the answers that their publishers wait for.

mod settings;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ackwell_engine::{
    base::{LeaderLeases, Signals},
    commands::Dispatcher,
    ingest::Source,
};
use ackwell_messages::formats::Mapping;
use ackwell_store::{
    Result, Store,
    notify::Topic,
    outbox::{Entry, Purpose},
    queue::answers,
};
use chrono::Utc;

pub(crate) use self::settings::{SourceSettings, declared};
use crate::features::{drain::Drain, parts::Parts};

const ANSWERS_AT_ONCE: i64 = 500;

/// A transaction takes no more answers after this long, as a small message can be large once it is decompressed.
const MOST_TIME: Duration = Duration::from_millis(50);

pub(crate) struct Sources {
    pub store: Store,
    pub declared: Vec<(Source, Mapping)>,
}

impl Sources {
    /// Returns the sources, for the engine to consume. A worker that has none still sends answers, as it may run their
    /// commands.
    pub fn install(
        self,
        leader_leases: Arc<LeaderLeases>,
        signals: &Signals,
        parts: &mut Parts,
    ) -> Vec<(Source, Mapping)> {
        let Self { store, declared } = self;
        parts.queues.extend(declared.iter().map(|(source, _)| ("source", source.clone())));
        let signal = signals.subscribe(Topic::Answers);
        let drain = Drain { name: "answers", action: "answer the publishers of commands", leader_leases, signal };
        parts.dispatch(|dispatcher| async move { drain.run(|| answer(&store, &dispatcher)).await });
        declared
    }
}

async fn answer(store: &Store, dispatcher: &Dispatcher) -> Result<bool> {
    if !answers::any(&mut *store.connection().await?).await? {
        return Ok(false);
    }
    let (mut tx, mut numbers, mut entries) = (store.begin().await?, Vec::new(), Vec::new());
    let (ends, began) = (answers::first(&mut tx, ANSWERS_AT_ONCE).await?, Instant::now());
    for (number, message, ended) in ends {
        let answers = message.envelope().answers(&message, &message.source().unwrap_or_default(), &ended, Utc::now());
        entries.extend(answers.into_iter().map(|answer| Entry::new(answer, Purpose::Message)));
        numbers.push(number);
        if began.elapsed() > MOST_TIME {
            break;
        }
    }
    answers::remove(&mut tx, &numbers).await?;
    dispatcher.commit(tx, &entries).await.map(|()| true)
}
