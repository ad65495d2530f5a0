//! `send --wait`: follows commands to their end.

use std::time::Duration;

use ackwell_messages::{
    command::Command,
    text::{identifier, printable},
};
use chrono::{DateTime, SubsecRound, Utc};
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
use crate::features::{
    commands::views::{CommandView, Status},
    failures::routes::views::FailureView,
};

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

enum End {
    Command(Box<Answer<CommandView>>),
    /// The message never became a command.
    Refused(Box<FailureView>),
}

pub(super) struct Waiter<'a> {
    client: &'a Client,
    /// What the commands that were sent have in common.
    sent: Command,
    /// No message was sent before this time, which is as precise as a header's.
    started: DateTime<Utc>,
    timeout: Option<Duration>,
    json: bool,
}

impl<'a> Waiter<'a> {
    pub fn new(client: &'a Client, sent: Command, timeout: Option<Duration>, json: bool) -> Self {
        Self { client, sent, started: Utc::now().trunc_subsecs(6), timeout, json }
    }

    pub async fn one(&self, id: &str, body: BodyDigest) -> CliResult {
        let end = self.end_of(id, body, false, self.deadline(), &output::progress(None)).await?;
        self.report(id, body, &end, false)
    }

    /// Prints a line for each, in order.
    pub async fn many(&self, sent: impl Iterator<Item = (String, BodyDigest)>, total: u64) -> CliResult {
        let (bar, deadline, mut failed) = (output::progress(Some(total)), self.deadline(), 0);
        let mut was_refused = false;
        for (id, body) in sent {
            let end = self.end_of(&id, body, was_refused, deadline, &bar).await?;
            was_refused = matches!(end, End::Refused(_));
            if let Err(stop) = bar.suspend(|| self.report(&id, body, &end, true).inspect_err(|stop| stop.show())) {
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

    /// The failure of a message with this id that was sent just now. A caller may lack the permission to read failures.
    async fn failure_of(&self, id: &str) -> Option<FailureView> {
        let query = vec![("message_id", Some(id.to_owned())), ("sort", Some("time_sent".to_owned()))];
        let latest = self.client.list::<FailureView>("errors", &query, 1).await.ok()?.items.pop();
        latest.filter(|failure| failure.time_sent >= Some(self.started))
    }

    /// Returns immediately if the id belongs to another command.
    async fn end_of(
        &self,
        id: &str,
        body: BodyDigest,
        mut may_be_refused: bool,
        deadline: Option<Instant>,
        bar: &ProgressBar,
    ) -> CliResult<End> {
        let sent = format!("The command was sent. Follow it with: {} commands show {}", output::program(), quoted(id));
        let path = format!("commands/{}", segment(&identifier(id)).map_err(|stop| stop.note("It was sent."))?);
        let (mut poll, mut lost_at, mut told) = (FIRST_POLL, None::<Instant>, String::new());
        loop {
            // A command that ran has a failure too. So it is a refusal only if there is no command after it was read.
            let failure = if may_be_refused { self.failure_of(id).await } else { None };
            let asked = Instant::now();
            let wait = if failure.is_some() { Duration::ZERO } else { poll };
            let wait = deadline.map_or(wait, |deadline| wait.min(deadline - asked));
            let answer =
                self.client.get::<Answer<CommandView>>(&format!("{path}?wait={}ms", wait.as_millis().max(1))).await;
            may_be_refused = answer.as_ref().is_err_and(|stop| stop.exit == Exit::NotFound);
            let state = match answer {
                Ok(command) if commands::has_ended(&command) || self.check_same(id, body, &command).is_err() => {
                    return Ok(End::Command(command.into()));
                }
                Ok(command) => commands::state(&command),
                Err(stop) if stop.exit == Exit::NotFound => match failure {
                    Some(failure) => return Ok(End::Refused(failure.into())),
                    None => "no worker has stored it as a command yet".into(),
                },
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
            // The state is kept fresh for someone who watches, and a refusal does not end a long poll.
            (poll, told) = (if bar.is_hidden() && !may_be_refused { LONG_POLL } else { FIRST_POLL }, state);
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

    fn report(&self, id: &str, body: BodyDigest, end: &End, keep_lines: bool) -> CliResult {
        let command = match end {
            End::Command(command) => command,
            End::Refused(failure) if keep_lines => return output::print("null\n").and(Err(refused(id, failure))),
            End::Refused(failure) => return Err(refused(id, failure)),
        };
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

fn refused(id: &str, FailureView { id: failure, exception, .. }: &FailureView) -> Stop {
    let cause = format!("{id} failed without running: {}: {}", exception.exception_type, exception.message);
    Exit::Failed.because(cause).note(format!("See the message with: {} errors show {failure}", output::program()))
}

fn canceled(id: &str, command: &CommandView) -> Stop {
    let why = commands::cancellation(command);
    let stop = Exit::Failed.because(format!("{id} was canceled{}{why}", if why.is_empty() { "" } else { ": " }));
    command.replaced_by.iter().fold(stop, |stop, successor| {
        stop.note(format!("Follow that one with: {} commands show {}", output::program(), quoted(successor)))
    })
}
