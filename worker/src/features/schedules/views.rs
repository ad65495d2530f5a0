//! Schedules as JSON.

use ackwell_store::schedules::{Definition, RunRow, ScheduleRow};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::timetable::Timetable;

const NEXT_TIMES: usize = 5;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Schedule)]
pub(crate) struct ScheduleView {
    pub name: String,
    pub cron: String,
    pub timezone: String,
    /// The type of its message.
    pub r#type: String,
    /// `last`, `all` or `none`.
    pub catch_up: String,
    /// `skip` or `allow`.
    pub overlap: String,
    pub paused: bool,
    /// The next five times of its cron line, in UTC. They are listed during a pause too.
    pub next: Vec<DateTime<Utc>>,
    /// Left out until it has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<RunView>,
    /// The ticks that have not run because the fleet was down, or because the last command had not ended.
    pub skipped: i64,
    /// The missed ticks that are still to be sent.
    pub catching_up: usize,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ScheduleRun)]
pub(crate) struct RunView {
    pub command_id: String,
    pub scheduled_for: DateTime<Utc>,
    pub sent_at: DateTime<Utc>,
    /// Whether an operator started it.
    pub triggered: bool,
    /// Its command's status. A message that was refused is `Failed`, and one that is in the broker or went to another
    /// queue is `Sent`. It is left out once the command has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ScheduleTriggered)]
pub(crate) struct Triggered {
    /// The id of the command.
    pub id: String,
}

impl ScheduleView {
    /// `runs` are newest first, and may be those of other schedules too.
    pub fn new(row: ScheduleRow, runs: &[RunRow], from: Option<DateTime<Utc>>) -> Self {
        let Definition { name, cron, timezone, catch_up, overlap, r#type, .. } = row.definition;
        let next = |timetable: Timetable| timetable.after(from.unwrap_or(row.now)).take(NEXT_TIMES).collect();
        let last = runs.iter().find(|last| last.run.name == name).map(|RunRow { run, status, .. }| RunView {
            command_id: run.command_id.clone(),
            scheduled_for: run.scheduled_for,
            sent_at: run.sent_at,
            triggered: run.is_triggered,
            status: status.clone(),
        });
        Self {
            next: Timetable::new(&cron, &timezone).map(next).unwrap_or_default(),
            last,
            name,
            cron,
            timezone,
            r#type,
            catch_up,
            overlap,
            paused: row.paused,
            skipped: row.skipped,
            catching_up: row.progress.waiting.len(),
        }
    }
}
