// A batch with one heavy command for each page of a document, and one more step when all are done. However many pages
// wait, the fleet runs at most `heavy.cluster_limit` at once, and ordinary commands do not wait behind them.
//
//     cargo run --example documents dev
//     cargo run --example documents send Docs.Split '{"id": "a", "pages": ["<p>To be, or not", "to be</p>"]}'
//     cargo run --example documents commands show a-rank
//
// These documents travel in the messages. Large ones belong in a store, with only their keys in the messages.

use std::{cmp::Reverse, collections::BTreeMap, process::ExitCode};

use ackwell::{Batch, Command, Context, Envelope, HandlerError, HandlerOptions, HandlerResult, Worker};
use serde::{Deserialize, Serialize};

type Counts = BTreeMap<String, u32>;

#[derive(Deserialize)]
struct Split {
    id: String,
    pages: Vec<String>,
}

impl Command for Split {
    const TYPE: &str = "Docs.Split";
}

#[derive(Serialize, Deserialize)]
struct Count {
    html: String,
}

impl Command for Count {
    const TYPE: &str = "Docs.Count";
}

#[derive(Serialize, Deserialize)]
struct Rank {}

impl Command for Rank {
    const TYPE: &str = "Docs.Rank";
}

#[derive(Serialize, Deserialize)]
struct Report {}

impl Command for Report {
    const TYPE: &str = "Docs.Report";
}

/// The batch starts if, and only if, this command completes. The ids of its callbacks let a caller wait for them.
async fn split(Split { id, pages }: Split, context: Context) -> HandlerResult {
    let member = |(html, number)| Envelope::from(&Count { html }).id(format!("{id}-page-{number}"));
    Batch::new(&id)
        .members(pages.into_iter().zip(1..).map(member))
        .then(Envelope::from(&Rank {}).id(format!("{id}-rank")))
        .on_failure(Envelope::from(&Report {}).id(format!("{id}-report")))
        .send(&context)
}

/// The batch keeps each member's result.
async fn count(Count { html }: Count, context: Context) -> HandlerResult<Counts> {
    // Work for the CPU gets a thread of its own, so that it does not block other commands.
    let counts = context.blocking(move |context| {
        let mut counts = Counts::new();
        // Nothing of a canceled run commits, so it can simply stop.
        for between_tags in html.split(['<', '>']).step_by(2).take_while(|_| !context.is_cancelled()) {
            for word in between_tags.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
                *counts.entry(word.to_lowercase()).or_default() += 1;
            }
            context.progress(format!("{} different words so far", counts.len()));
        }
        counts
    });
    let counts = counts.await;
    if counts.is_empty() { Err(HandlerError::give_up("the page has no text")) } else { Ok(counts) }
}

/// It runs once, when every page has been counted. The result is the three most frequent words.
async fn rank(_: Rank, context: Context) -> HandlerResult<Vec<(String, u32)>> {
    let mut total = Counts::new();
    for (word, count) in Batch::results::<Counts>(&context).await?.into_iter().flatten() {
        *total.entry(word).or_default() += count;
    }
    let mut ranking = Vec::from_iter(total);
    ranking.sort_by_key(|(_, count)| Reverse(*count));
    ranking.truncate(3);
    Ok(ranking)
}

/// It runs once, when the first page has failed. If an operator edits and replays that page, `rank` still follows.
async fn report(_: Report, context: Context) -> HandlerResult<Vec<String>> {
    Ok(Batch::failures(&context).await?.into_iter().map(|page| format!("{}: {}", page.id, page.error)).collect())
}

fn worker() -> Worker {
    Worker::new().handle(split).handle_with(count, HandlerOptions::new().heavy()).handle(rank).handle(report)
}

#[tokio::main]
async fn main() -> ExitCode {
    worker().run_cli().await
}
