//! Expiry and other upkeep, done by one worker at a time and in small batches.

use std::{sync::Arc, time::Duration};

use ackwell_store::{Result, within};
use futures_util::future::BoxFuture;

use super::{Node, Retry};
use crate::{access, commands, errors, jobs, timeouts};

/// The most rows that one step of a sweep takes.
pub(crate) const SWEEP_BATCH: i64 = 1000;

/// One bounded step. It returns whether there is more to do right away.
type Sweep = for<'a> fn(&'a Node) -> BoxFuture<'a, Result<bool>>;

const SWEEPS: [(&str, Sweep); 5] = [
    ("commands", |node| Box::pin(commands::sweep(node))),
    ("timeouts", |node| Box::pin(timeouts::sweep(node))),
    ("failures", |node| Box::pin(errors::sweep(node))),
    ("jobs", |node| Box::pin(jobs::sweep(node))),
    ("logs", |node| Box::pin(access::sweep(node))),
];

pub(super) async fn run(node: Arc<Node>) {
    let settings = &node.settings;
    let shortest = [
        settings.retention.commands,
        settings.retention.errors,
        settings.retention.audit,
        settings.timeouts.operation_timeout,
        settings.timeouts.overdue_after,
        settings.commands.unavailable_after,
    ];
    let interval =
        (shortest.into_iter().min().unwrap_or_default() / 4).clamp(Duration::from_millis(250), Duration::from_secs(15));
    let duty = node.duties.offer("sweeps");
    let mut retries = SWEEPS.map(|(name, _)| Retry::new(format!("sweep {name}")));
    loop {
        // Sweeps take turns, so that a long one starves no other, and none gets more than a turn without a pause.
        let mut unfinished = [true; SWEEPS.len()];
        let began = tokio::time::Instant::now();
        while unfinished.contains(&true) && began.elapsed() < interval {
            for (((_, sweep), retry), more) in SWEEPS.iter().zip(&mut retries).zip(&mut unfinished) {
                if !*more {
                    continue;
                }
                duty.held().await;
                let step = within(Duration::from_secs(30), sweep(&node)).await;
                *more = matches!(step, Ok(true));
                match step {
                    Ok(_) => retry.succeeded(),
                    Err(error) => retry.failed(error).await,
                }
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        tokio::time::sleep_until(began + interval).await;
    }
}
