//! A schedule, as a program declares it.

use ackwell_engine::handler::Envelope;

use super::rule::{CatchUp, Overlap};

/// A message that the fleet sends at the times of a cron line. Give it to [`Worker::schedule`](crate::Worker::schedule).
///
/// Each tick is sent once, however many workers have the schedule, and has its time in the header
/// `ackwell-scheduled-for`. A bad cron line, zone or message stops the worker's start.
///
/// ```
/// use ackwell::{CatchUp, Envelope, Schedule, Worker};
///
/// let report = Envelope::json("Report.Nightly", &serde_json::json!({"format": "pdf"}));
/// let nightly = Schedule::new("nightly", "30 2 * * *", report).timezone("Europe/Berlin").catch_up(CatchUp::All);
/// let worker = Worker::new().schedule(nightly);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Schedule {
    pub(super) name: String,
    pub(super) cron: String,
    pub(super) timezone: String,
    pub(super) catch_up: CatchUp,
    pub(super) overlap: Overlap,
    pub(super) message: Envelope,
}

impl Schedule {
    /// `cron` has five fields, or six with seconds first. `message` is an [`Envelope`] or a reference to a
    /// [`Command`](crate::Command). As it is sent again and again, it can have no id and no fixed time.
    pub fn new(name: impl Into<String>, cron: impl Into<String>, message: impl Into<Envelope>) -> Self {
        Self {
            name: name.into(),
            cron: cron.into(),
            timezone: "UTC".into(),
            catch_up: CatchUp::default(),
            overlap: Overlap::default(),
            message: message.into(),
        }
    }

    /// The zone whose clocks the cron line follows, such as `Europe/Berlin`. The default is UTC.
    pub fn timezone(self, name: impl Into<String>) -> Self {
        Self { timezone: name.into(), ..self }
    }

    /// Sets which missed ticks run after the fleet was down. By default only the latest one runs.
    pub fn catch_up(self, catch_up: CatchUp) -> Self {
        Self { catch_up, ..self }
    }

    /// Whether a tick runs while the previous tick's command has not finished. By default it is skipped.
    pub fn overlap(self, overlap: Overlap) -> Self {
        Self { overlap, ..self }
    }
}
