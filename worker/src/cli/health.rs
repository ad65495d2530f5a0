//! `health`: a probe for containers that have no HTTP client.

use std::time::Duration;

use super::{
    exit::{CliResult, Exit},
    json::Answer,
    output,
    target::{Remote, Target},
    when,
};
use crate::http::health::Healthy;

pub(super) const EXAMPLES: &str = r#"`health` needs no token. It always exits 0 or 1, as Docker requires of a probe.

Examples:
  HEALTHCHECK CMD ["ackwell", "health"]
  ackwell health --url http://worker:33333 --wait 1m"#;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Args {
    /// Check only that the process answers, even if it is not ready
    #[arg(long)]
    live: bool,
    /// Retry for up to this long, such as 30s
    #[arg(long, value_name = "DURATION", value_parser = when::duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    remote: Remote,
}

pub(super) async fn run(target: &Target, args: Args) -> CliResult {
    let deadline = tokio::time::Instant::now() + args.wait.unwrap_or_default();
    loop {
        match probe(target, &args).await {
            Err(_) if tokio::time::Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            answer => return answer.map_err(|stop| stop.with_exit(Exit::Failed)),
        }
    }
}

/// The worker is looked for each time, as a `dev` says where it is only once it has started.
async fn probe(target: &Target, args: &Args) -> CliResult {
    let session = args.remote.session(target)?;
    let asking = session.client.health::<Answer<Healthy>>(if args.live { "live" } else { "ready" });
    let answer = tokio::time::timeout(ANSWER_TIMEOUT, asking).await;
    let answer = answer.map_err(|_| Exit::Failed.because(format!("no answer within {ANSWER_TIMEOUT:?}")))??;
    if session.json {
        return output::json(&answer.json);
    }
    answer.notices.iter().for_each(output::note);
    output::print(if args.live { "live\n" } else { "ready\n" })
}
