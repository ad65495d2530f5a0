//! One command, its body, and the figures of a type.

use std::time::Duration;

use super::{cancellation, progress, unusual_priority, waiting_for};
use crate::{
    cli::{
        client::segment,
        exit::CliResult,
        json::Answer,
        listing::Session,
        output,
        view::{Page, optional},
        when,
    },
    features::{
        commands::views::CommandView,
        overview::types::{Percentiles, TypePoint, TypeSeries},
    },
};

async fn fetch_body(session: &Session, id: &str, decompress: bool) -> CliResult<Vec<u8>> {
    session.client.get_bytes(&format!("commands/{}/body?decompress={decompress}", segment(id)?)).await
}

pub(super) async fn body(session: &Session, id: &str, raw: bool) -> CliResult {
    output::body(&fetch_body(session, id, !raw).await?)
}

pub(super) async fn show(session: &Session, id: &str) -> CliResult {
    let command: Answer<CommandView> = session.client.get(&format!("commands/{}", segment(id)?)).await?;
    if session.json {
        return output::json(&command.json);
    }
    // Whoever gets the headers may see the body too.
    let body =
        if command.headers.is_some() && !command.erased { fetch_body(session, id, true).await? } else { Vec::new() };
    let unless_zero = |count: i32| optional(&Some(count).filter(|count| *count != 0));
    let (mut page, runs) = (Page::default(), command.runs.as_deref().unwrap_or_default());
    page.fields([
        ("Id", command.id.clone()),
        ("Type", command.r#type.clone()),
        ("Status", format!("{:?}", command.status)),
        ("Waiting for", waiting_for(&command)),
        ("Canceled", cancellation(&command)),
        ("Erased", optional(&command.erased.then_some("its message, result and errors"))),
        ("Progress", progress(&command)),
        ("Aggregate", optional(&command.aggregate)),
        ("Tenant", optional(&command.tenant)),
        ("Priority", unusual_priority(&command)),
        ("Key", optional(&command.key)),
        ("Heavy", optional(&command.heavy.then_some("yes"))),
        ("Attempts", command.attempts.to_string()),
        ("Conflicts", unless_zero(command.conflicts)),
        ("Crashes", unless_zero(command.crashes)),
        ("Received", when::full(command.received_at)),
        ("Due", when::full(command.due_time)),
        ("Expires", when::full(command.expires_at)),
        ("Finished", when::full(command.finished_at)),
        ("Sent by", optional(&command.parent_id)),
        ("Batch", optional(&command.batch_id)),
        ("Correlation", optional(&command.correlation_id)),
        ("Failure", optional(&command.failure_id)),
    ]);
    let rows = runs.iter().map(|run| {
        let took = run.ended_at.zip(run.started_at).map(|(end, start)| when::length((end - start).as_seconds_f64()));
        [when::full(run.started_at), run.outcome.clone(), optional(&took), optional(&run.host), optional(&run.error)]
    });
    page.table("Runs", ["STARTED", "OUTCOME", "TOOK", "HOST", "ERROR"], rows.collect());
    let mut stacks = Vec::from_iter((1..).zip(runs).filter_map(|(number, run)| Some((number, run.stack.as_ref()?))));
    stacks.dedup_by_key(|(_, stack)| *stack);
    for (number, stack) in stacks {
        page.block(&format!("Stack of run {number}"), stack);
    }
    page.block("Error", optional(&command.error)).block("Result", optional(&command.result));
    if let Some(headers) = command.headers.as_ref().filter(|headers| !headers.is_empty()) {
        page.heading("Headers").fields(headers.clone());
    }
    page.block("Body", body).print()
}

pub(super) fn stats(TypeSeries { total, points, .. }: &TypeSeries) -> CliResult {
    let times = |times: Option<Percentiles>| {
        optional(&times.map(|it| format!("{} / {}", when::length(it.median_seconds), when::length(it.p95_seconds))))
    };
    let throughput = |point: &TypePoint| format!("{:.2}/s", point.completed as f64 / point.seconds);
    let failure_rate = |point: &TypePoint| {
        let decided = point.completed + point.failed;
        optional(&(decided > 0).then(|| format!("{:.1}%", 100.0 * point.failed as f64 / decided as f64)))
    };
    let rows = points.iter().filter(|point| point.ended + point.failed_attempts > 0).map(|point| {
        [when::exact(point.at), throughput(point), failure_rate(point), times(point.waiting), times(point.running)]
    });
    Page::default()
        .fields([
            ("Range", humantime::format_duration(Duration::from_secs(total.seconds as u64)).to_string()),
            ("Completed", format!("{} ({})", total.completed, throughput(total))),
            ("Failed", total.failed.to_string()),
            ("Failure rate", failure_rate(total)),
            ("Failed attempts", total.failed_attempts.to_string()),
            ("Waiting (median / 95%)", times(total.waiting)),
            ("Running (median / 95%)", times(total.running)),
        ])
        .table("Over time", ["UNTIL", "COMPLETED", "FAILURE RATE", "WAITING", "RUNNING"], rows.collect())
        .print()
}
