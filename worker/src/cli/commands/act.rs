//! Canceling, rescheduling and rerunning.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{filter::Filter, state};
use crate::{
    cli::{
        client::segment,
        exit::{CliResult, Exit},
        jobs::{Bulk, Order, Pace},
        json::{Answer, Json},
        listing::Session,
        output::count,
        view, when,
    },
    features::commands::{
        act::{CommandAction, SentCommand},
        views::{CommandView, Status},
    },
};

#[derive(clap::Args)]
pub(in crate::cli) struct Selection {
    /// The message ids. Alternatively, give a filter or --all
    #[arg(value_name = "ID", conflicts_with_all = ["Filter", "all"])]
    ids: Vec<String>,
    #[command(flatten)]
    bulk: Bulk,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Reschedule {
    /// The new due time, or how long from now
    #[arg(long, aliases = ["at", "in"], value_name = "TIME", value_parser = when::due, allow_hyphen_values = true)]
    to: DateTime<Utc>,
    #[command(flatten)]
    selection: Selection,
}

impl Selection {
    /// The id and the path of the command, if it is just one and needs no job.
    fn only(&self) -> CliResult<Option<(&str, String)>> {
        match &self.ids[..] {
            [id] if !self.bulk.dry_run && !self.bulk.detach => Ok(Some((id, format!("commands/{}", segment(id)?)))),
            _ => Ok(None),
        }
    }

    async fn in_a_job(self, session: &Session, verb: &'static str, mut request: Value) -> CliResult {
        if self.ids.is_empty() {
            let filter = self.bulk.filter(self.filter.query(), verb)?;
            request["filter"] = if filter == json!({}) { json!({ "until": "now" }) } else { filter };
        } else {
            request["ids"] = self.ids.into();
        }
        self.pace.add_to(&mut request);
        // Only a rerun has answers to wait for, which are those of its replays.
        let answers = (verb != "Rerun").then_some(Duration::ZERO);
        let order = Order { path: "commands/actions", noun: "command", verb, request, details, preview, answers };
        self.bulk.run(session, order).await.map(drop)
    }
}

fn preview(plan: &CommandAction) -> String {
    view::table(["TYPE", "COUNT"], plan.types.iter().flatten().map(|one| [one.r#type.clone(), one.count.to_string()]))
}

fn details(request: &Value, plan: &CommandAction) -> String {
    let types = match plan.types.as_deref().unwrap_or_default() {
        [only] => format!("the type {}", only.r#type),
        several => count(several.len(), "type"),
    };
    format!(" of {types}{}", request["due_time"].as_str().map(|time| format!(" to {time}")).unwrap_or_default())
}

/// A running handler takes a moment to stop, and may finish first.
pub(super) async fn cancel(session: &Session, selection: Selection) -> CliResult {
    let Some((id, path)) = selection.only()? else { return selection.in_a_job(session, "Cancel", json!({})).await };
    session.client.post::<Json>(&format!("{path}/cancel"), &json!({})).await?;
    let command: Answer<CommandView> = session.client.get(&format!("{path}?wait=30s")).await?;
    match command.status {
        Status::Canceled => session.done(&command.json, format!("Canceled {id}.")),
        Status::Completed | Status::Failed | Status::Rejected => {
            Err(Exit::Refused.because(format!("too late: {id} has ended as {:?}", command.status)))
        }
        Status::Waiting | Status::Running => {
            Err(Exit::StillWaiting.because(format!("{id} has been told to stop, and is still {}", state(&command))))
        }
    }
}

pub(super) async fn reschedule(session: &Session, Reschedule { to, selection }: Reschedule) -> CliResult {
    move_to(session, selection, &when::iso(to), &when::full(to)).await
}

pub(super) async fn run_now(session: &Session, selection: Selection) -> CliResult {
    move_to(session, selection, "now", "now").await
}

async fn move_to(session: &Session, selection: Selection, due_time: &str, in_words: &str) -> CliResult {
    let request = json!({ "due_time": due_time });
    let Some((id, path)) = selection.only()? else { return selection.in_a_job(session, "Reschedule", request).await };
    session.client.post::<Json>(&format!("{path}/reschedule"), &request).await?;
    session.done(&session.client.get(&path).await?, format!("{id} is due {in_words}."))
}

pub(super) async fn rerun(session: &Session, selection: Selection) -> CliResult {
    let Some((id, path)) = selection.only()? else { return selection.in_a_job(session, "Rerun", json!({})).await };
    let sent: Answer<SentCommand> = session.client.post(&format!("{path}/rerun"), &json!({})).await?;
    let sentence = if sent.id == id { format!("Replayed {id}.") } else { format!("{id} runs again as {}.", sent.id) };
    session.done(&sent.json, sentence)
}
