//! `send --wait`: follows commands to their end.

use std::time::Duration;

use ackwell_messages::{
    command::Command,
    text::{identifier, printable},
};
use indicatif::ProgressBar;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, sleep_until};

use crate::cli::{
    client::{Client, LONGEST_OUTAGE, segment},
    commands,
    exit::{CliResult, Exit, Stop},
    json::{Answer, Json},
    output::{self, count, quoted},
    view::optional,
};
use crate::features::commands::views::{CommandView, Status};

const LONG_POLL: Duration = Duration::from_secs(30);
/// The first answer comes sooner, to tell the user early what a slow command waits for.
const FIRST_POLL: Duration = Duration::from_secs(2);

/// Tells a body that was sent from that of an earlier command with the same id.
#[derive(Clone, Copy)]
pub(super) struct BodyDigest([u8; 32]);

impl BodyDigest {
    pub fn of(body: &[u8]) -> Self {
        Self(Sha256::digest(body).into())
    }

    fn matches(self, command: &CommandView) -> bool {
        self.0.map(|byte| format!("{byte:02x}")).concat() == optional(&command.body_sha256)
    }
}

pub(super) struct Waiter<'a> {
    client: &'a Client,
    /// What the commands that were sent have in common.
    sent: Command,
    timeout: Option<Duration>,
    json: bool,
}

impl<'a> Waiter<'a> {
    pub fn new(client: &'a Client, sent: Command, timeout: Option<Duration>, json: bool) -> Self {
        Self { client, sent, timeout, json }
    }

    pub async fn one(&self, id: &str, body: BodyDigest) -> CliResult {
        let command = self.end_of(id, body, self.deadline(), &output::progress(None)).await?;
        self.report(id, body, &command, false)
    }

    /// Prints a line for each, in order.
    pub async fn many(&self, sent: impl Iterator<Item = (String, BodyDigest)>, total: u64) -> CliResult {
        let (bar, deadline, mut failed) = (output::progress(Some(total)), self.deadline(), 0);
        for (id, body) in sent {
            let command = self.end_of(&id, body, deadline, &bar).await?;
            if let Err(stop) = bar.suspend(|| self.report(&id, body, &command, true).inspect_err(|stop| stop.show())) {
                failed += u64::from(stop.exit == Exit::Failed);
            }
            bar.inc(1);
        }
        match failed {
            0 => Ok(()),
            _ => Err(Exit::Failed.because(format!("{failed} of {} did not complete", count(total, "command")))),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.timeout.map(|timeout| Instant::now() + timeout)
    }

    /// Returns at once if the id belongs to another command.
    async fn end_of(
        &self,
        id: &str,
        body: BodyDigest,
        deadline: Option<Instant>,
        bar: &ProgressBar,
    ) -> CliResult<Answer<CommandView>> {
        let sent = format!("The command was sent. Follow it with: {} commands show {}", output::program(), quoted(id));
        let path = format!("commands/{}", segment(&identifier(id)).map_err(|stop| stop.note("It was sent."))?);
        let (mut poll, mut lost_at, mut told) = (FIRST_POLL, None::<Instant>, String::new());
        loop {
            let asked = Instant::now();
            let wait = deadline.map_or(poll, |deadline| poll.min(deadline - asked));
            let answer =
                self.client.get::<Answer<CommandView>>(&format!("{path}?wait={}ms", wait.as_millis().max(1))).await;
            let state = match answer {
                Ok(command) if commands::has_ended(&command) || self.check_same(id, body, &command).is_err() => {
                    return Ok(command);
                }
                Ok(command) => commands::state(&command),
                Err(stop) if stop.exit == Exit::NotFound => {
                    "no worker has taken it from the queue yet, or it was stored as a failure without running".into()
                }
                Err(stop) if stop.exit == Exit::Unreachable => {
                    // Not from the last answer, as a long poll may have used up the patience before it broke.
                    let lost_for = lost_at.get_or_insert_with(Instant::now).elapsed();
                    if lost_for >= LONGEST_OUTAGE || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                        return Err(stop.note(sent));
                    }
                    bar.set_message("no worker answers; trying again");
                    sleep(Duration::from_millis(250)).await;
                    continue;
                }
                Err(stop) => return Err(stop.note(sent)),
            };
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Exit::StillWaiting.because(format!("gave up waiting for {id}: {state}")).note(sent));
            }
            if bar.is_hidden() && state != told {
                output::say(format!("{id}: {state}"));
            }
            bar.set_message(printable(&state).into_owned());
            // Someone is watching, so the state is kept fresh.
            (poll, told) = (if bar.is_hidden() { LONG_POLL } else { FIRST_POLL }, state);
            sleep_until(asked + Duration::from_millis(250)).await;
            lost_at = None;
        }
    }

    fn check_same(&self, id: &str, body: BodyDigest, command: &CommandView) -> CliResult {
        let difference = match &command.r#type {
            found if !self.sent.types.contains(found) => format!("of the type {found}"),
            _ if !body.matches(command) => "with another body".to_owned(),
            _ if self.sent.aggregate.is_some() && self.sent.aggregate != command.aggregate => {
                "of another aggregate".to_owned()
            }
            _ => return Ok(()),
        };
        let remedy = format!("This one has not run. It is a failure now: see `{} errors list`.", output::program());
        Err(Exit::Failed.because(format!("the id {id} belongs to an earlier command, {difference}")).note(remedy))
    }

    fn report(&self, id: &str, body: BodyDigest, command: &Answer<CommandView>, keep_lines: bool) -> CliResult {
        self.check_same(id, body, command)?;
        if self.json {
            output::json(&command.json)?;
        } else if keep_lines || command.result.is_some() {
            output::json(&Json::of(&command.result))?;
        } else if command.status == Status::Completed {
            output::say(format!("{id} completed."));
        }
        let error = optional(&command.error);
        match command.status {
            Status::Completed => Ok(()),
            Status::Canceled => Err(canceled(id, command)),
            Status::Rejected => Err(Exit::Failed.because(format!("{id} was rejected: {error}"))),
            Status::Failed | Status::Waiting | Status::Running => {
                Err(Exit::Failed.because(format!("{id} failed: {error}")))
            }
        }
    }
}

fn canceled(id: &str, command: &CommandView) -> Stop {
    let why = commands::cancellation(command);
    let stop = Exit::Failed.because(format!("{id} was canceled{}{why}", if why.is_empty() { "" } else { ": " }));
    command.replaced_by.iter().fold(stop, |stop, successor| {
        stop.note(format!("Follow that one with: {} commands show {}", output::program(), quoted(successor)))
    })
}
