//! `doctor`: examines the settings, the database and the broker, and changes nothing.

mod broker;
mod database;
mod findings;
mod fleet;
mod settings;
mod sources;

use std::{fmt::Write, io::stdout};

use ackwell_messages::text::printable;

use self::findings::{Findings, Level};
use super::{
    exit::{CliResult, Exit},
    json::Json,
    output::{self, CYAN, GREEN, RED, YELLOW, count, paint},
    target::Target,
};
use crate::{Worker, settings::Values};

pub(super) const EXAMPLES: &str = r#"`doctor` changes nothing. It exits 1 on a problem, and 0 if it has only advice.

Examples:
  ackwell doctor --config production.toml
  ackwell doctor --json | jq '.[] | select(.level != "ok")'"#;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(worker: Worker, target: &Target, args: Args) -> CliResult {
    let mut findings = Findings::default();
    let spinner = output::progress(None).with_message("Examining");
    if let Some(fleet) = findings.setting(spinner.suspend(|| target.find())) {
        examine(&mut findings, worker, &fleet.settings).await;
    }
    drop(spinner);
    if args.json { output::json(&Json::of(&findings.0)) } else { output::print(page(&findings)) }?;
    match findings.0.iter().filter(|finding| finding.level == Level::Problem).count() {
        0 => {
            output::say("No problems found.");
            Ok(())
        }
        problems => Err(Exit::Failed.because(format!("found {}", count(problems as u64, "problem")))),
    }
}

async fn examine(findings: &mut Findings, worker: Worker, values: &Values) {
    settings::examine(findings, worker.into_program(), values);
    // If a connection's settings are wrong, a mistake in the settings is among the findings already.
    let known = match values.connect_store() {
        Ok(store) => database::examine(findings, &store, values).await,
        Err(_) => None,
    };
    if let Ok(broker) = values.connect_broker("ackwell doctor") {
        broker::examine(findings, &broker, values, known.as_ref()).await;
    }
}

fn page(findings: &Findings) -> String {
    let (out, mut page) = (&stdout(), String::new());
    let width = findings.0.iter().map(|finding| finding.check.len()).max().unwrap_or(0);
    for finding in &findings.0 {
        let level = match finding.level {
            Level::Ok => paint(out, GREEN, "ok     "),
            Level::Advice => paint(out, YELLOW, "advice "),
            Level::Problem => paint(out, RED, "problem"),
        };
        let _ = writeln!(page, "{level}  {:width$}  {}", finding.check, printable(&finding.summary));
        if let Some(remedy) = &finding.remedy {
            let _ = writeln!(page, "{:9}{:width$}  {}", "", "", paint(out, CYAN, &format!("→ {remedy}")));
        }
    }
    page
}
