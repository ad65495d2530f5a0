//! The handlers and limits that [`flow`](crate::flow) measures. Only its workers have them.

use std::{
    fs::{File, OpenOptions},
    io::Write,
    path::Path,
    time::Duration,
};

use ackwell::{Command, Context, HandlerOptions, HandlerResult, Limit, Worker};
use serde::Deserialize;

use crate::handlers::now;

/// The variable that names the file for the starts, and so gives a worker these handlers.
pub const STARTS: &str = "BENCH_STARTS";

/// Empty, with no limit.
pub const FREE: &str = "Bench.Free";
/// Empty, under a limit for each tenant that is never reached.
pub const WIDE: &str = "Bench.Wide";
/// Empty, under [`RATE`].
pub const RATED: &str = "Bench.Rated";
/// Takes [`HANDLER_TIME`], with no limit.
pub const TIMED: &str = "Bench.Timed";
/// The same, under a limit of as many as a worker has slots.
pub const SLOTS_WIDE: &str = "Bench.SlotsWide";
/// The same, under a limit of two for each tenant.
pub const NARROW: &str = "Bench.Narrow";

/// Starts a second.
pub const RATE: u32 = 1000;
pub const HANDLER_TIME: Duration = Duration::from_millis(20);

/// The default of `commands.concurrency`.
const SLOTS: u32 = 64;

/// `n` is the time of publishing, or 0 for a command whose start is not noted.
#[derive(Deserialize)]
struct Body<const KIND: usize> {
    n: i64,
}

impl<const KIND: usize> Command for Body<KIND> {
    const TYPE: &str = [FREE, WIDE, RATED, TIMED, SLOTS_WIDE, NARROW][KIND];
}

/// Both are times of [`now`].
pub struct Start {
    pub at: i64,
    pub published: i64,
}

pub fn add_to(worker: Worker, starts: &Path) -> Worker {
    let under = |limit| HandlerOptions::new().limit(limit);
    worker
        .state(OpenOptions::new().append(true).open(starts).expect("opening the file for the starts"))
        .limit(Limit::new("wide").concurrency(1000).per_tenant())
        .limit(Limit::new("rate").rate(RATE, Duration::from_secs(1)))
        .limit(Limit::new("slots").concurrency(SLOTS))
        .limit(Limit::new("narrow").concurrency(2).per_tenant())
        .handle(empty::<0>)
        .handle_with(empty::<1>, under("wide"))
        .handle_with(empty::<2>, under("rate"))
        .handle(timed::<3>)
        .handle_with(timed::<4>, under("slots"))
        .handle_with(timed::<5>, under("narrow"))
}

/// Notes the start with one write, so that the lines of several processes never mix.
async fn empty<const KIND: usize>(body: Body<KIND>, context: Context) -> HandlerResult {
    if body.n != 0 {
        let line = format!("{} {}\n", now(), body.n);
        (&*context.state::<File>()?).write_all(line.as_bytes())?;
    }
    Ok(())
}

async fn timed<const KIND: usize>(body: Body<KIND>, context: Context) -> HandlerResult {
    empty(body, context).await?;
    tokio::time::sleep(HANDLER_TIME).await;
    Ok(())
}

/// The starts whose lines are complete.
pub fn read_starts(path: &Path) -> Vec<Start> {
    let start = |line: &str| {
        let (at, published) = line.strip_suffix('\n')?.split_once(' ')?;
        Some(Start { at: at.parse().ok()?, published: published.parse().ok()? })
    };
    std::fs::read_to_string(path).expect("reading the starts").split_inclusive('\n').filter_map(start).collect()
}
