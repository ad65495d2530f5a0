//! Following a job with a progress bar, and turning its end into an exit code.

use std::time::Duration;

use ackwell_store::bulk::Status;
use indicatif::ProgressBar;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{handled, tally};
use crate::bulk::JobView;
use crate::cli::{
    client::LONGEST_OUTAGE,
    exit::{CliResult, Exit, Stop},
    json::Answer,
    listing::Session,
    output,
    serve::stop_signal,
    view::optional,
};

/// Where there is no terminal for a bar, a line this often shows that the job moves.
const LINE_EVERY: Duration = Duration::from_secs(10);

pub(in crate::cli) struct Follow {
    /// How long to wait for answers once the last item is sent. With this, only answers make a success.
    answers: Option<Duration>,
    /// Whoever started a job and presses Ctrl-C wants it to stop, so it is paused.
    is_ours: bool,
    stop: CancellationToken,
}

impl Follow {
    /// To be made before the job is started, so that no Ctrl-C is missed.
    pub fn own_job(answers: Option<Duration>) -> CliResult<Self> {
        Ok(Self { answers, is_ours: true, stop: stop_signal()? })
    }

    pub fn any_job() -> CliResult<Self> {
        Ok(Self { answers: None, is_ours: false, stop: stop_signal()? })
    }

    pub async fn to_the_end(&self, session: &Session, job: Answer<JobView>) -> CliResult {
        let (id, stop) = (job.id, &self.stop);
        let command = |verb: &str| format!("{} jobs {verb} {id}", output::program());
        let goes_on = |stop: Stop| stop.note(format!("The job continues. Follow it with: {}", command("watch")));
        let bar = output::progress(Some(job.total.unsigned_abs()));
        let watched = stop.run_until_cancelled(self.watch(session, job, &bar)).await;
        drop(bar);
        let job = match watched {
            Some(job) => job.map_err(goes_on)?,
            None if self.is_ours => match session.client.post(&format!("jobs/{id}/pause"), &json!({})).await {
                Err(over) if over.exit == Exit::Refused => session.client.get(&format!("jobs/{id}")).await?,
                paused => paused.map_err(goes_on)?,
            },
            None => return Err(goes_on(Exit::Interrupted.because("interrupted"))),
        };
        if session.json {
            output::json(&job.json)?;
        }
        let (tally, reason) = (tally(&job), optional(&job.reason));
        let items = |outcome| format!("See which with: {} --outcome {outcome}", command("items"));
        let short = match job.status {
            Status::Paused => (Exit::Failed.because(format!("the job is paused ({reason}): {tally}")))
                .note(format!("Go on with: {}", command("resume")))
                .note(format!("Or end it with: {}", command("stop"))),
            Status::Stopped => Exit::Failed.because(format!("the job was stopped ({reason}): {tally}")),
            Status::Running | Status::Completed if self.answers.is_some() && job.failed > 0 => {
                Exit::Failed.because(tally).note(items("failed"))
            }
            Status::Running | Status::Completed if self.answers.is_some() && job.sent > 0 => {
                Exit::StillWaiting.because(format!("gave up waiting: {tally}")).note(items("sent"))
            }
            Status::Running | Status::Completed => {
                output::say(format!("Done: {tally}."));
                if job.succeeded < job.total {
                    output::say(format!("See the outcome of each with: {}", command("items")));
                }
                return Ok(());
            }
        };
        Err(if stop.is_cancelled() { short.with_exit(Exit::Interrupted) } else { short })
    }

    async fn watch(
        &self,
        session: &Session,
        mut job: Answer<JobView>,
        bar: &ProgressBar,
    ) -> CliResult<Answer<JobView>> {
        let path = format!("jobs/{}", job.id);
        let (mut heard, mut told, mut all_sent) = (Instant::now(), Instant::now(), None);
        let mut pause = Duration::from_millis(20);
        loop {
            let is_over = match job.status {
                Status::Running => false,
                Status::Completed if job.sent > 0 => {
                    all_sent.get_or_insert_with(Instant::now).elapsed() >= self.answers.unwrap_or_default()
                }
                Status::Completed | Status::Paused | Status::Stopped => true,
            };
            if is_over {
                return Ok(job);
            }
            bar.set_position(handled(&job));
            bar.set_message(tally(&job));
            if bar.is_hidden() && told.elapsed() >= LINE_EVERY {
                told = Instant::now();
                output::say(tally(&job));
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
            match session.client.get(&path).await {
                Ok(latest) => (job, heard) = (latest, Instant::now()),
                Err(stop) if stop.exit == Exit::Unreachable && heard.elapsed() < LONGEST_OUTAGE => {}
                Err(stop) => return Err(stop),
            }
        }
    }
}
