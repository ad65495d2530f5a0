//! The demo's schedules: one that can be watched, and one that follows a time zone.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Command, Context, HandlerResult, Schedule, Worker};

pub(super) fn add_schedules(worker: Worker) -> Worker {
    let report = |period: &str| SalesReport { period: period.into() };
    (worker.handle(sales_report))
        .schedule(Schedule::new("live-sales", "*/30 * * * * *", &report("minute")))
        .schedule(Schedule::new("nightly-sales", "30 2 * * *", &report("day")).timezone("Europe/Berlin"))
}

#[derive(Serialize, Deserialize)]
struct SalesReport {
    period: String,
}

impl Command for SalesReport {
    const TYPE: &str = "Demo.SalesReport";
}

async fn sales_report(SalesReport { period }: SalesReport, context: Context) -> HandlerResult<Value> {
    Ok(json!({ "period": period, "until": context.header("ackwell-scheduled-for") }))
}
