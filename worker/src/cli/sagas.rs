//! `sagas`: the fleet's own sagas, each with its state and timeline.

use ackwell_messages::sagas::Trigger;
use clap::Subcommand;
use uuid::Uuid;

use super::{
    exit::{CliResult, Exit},
    json::Json,
    listing::{Columns, Limit, Session},
    output::{self, quoted},
    view::{Page, optional},
    when,
};
use crate::features::sagas::{
    history::{EntryKind, HistoryEntry, TimeoutChange, TimeoutEntry},
    views::{SagaDetail, SagaItem, SagaMessage, SagaMessageStatus, SagaTimeout},
};

pub(super) const EXAMPLES: &str = "\
To reschedule, trigger or cancel a saga's timeouts, use `timeouts`.

Examples:
  ackwell sagas list --type Order
  ackwell sagas list --key order-7 --status all
  ackwell sagas show Order order-7";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List sagas, newest first
    List {
        /// Only those of this type
        #[arg(long = "type", value_name = "TYPE")]
        saga_type: Option<String>,
        /// Only those with this key
        #[arg(long)]
        key: Option<String>,
        /// Only those with this status [default: open]
        #[arg(long, ignore_case = true, value_parser = ["open", "completed", "all"])]
        status: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a saga: its state, and its messages and timeouts on one timeline
    Show {
        /// The saga's id, or its type if a key follows
        #[arg(value_name = "ID|TYPE")]
        id_or_type: String,
        /// The saga's key. If several sagas have had this key, the newest is shown
        key: Option<String>,
    },
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { saga_type, key, status, limit } => {
            let is_open = status.as_ref().is_none_or(|status| status.eq_ignore_ascii_case("open"));
            let noun = if is_open { "open saga" } else { "saga" };
            let query = vec![("type", saga_type), ("key", key), ("status", status)];
            let header = ["ID", "TYPE", "KEY", "STATUS", "STARTED", "CHANGED", "NEXT TIMEOUT?"];
            session.list("sagas", &query, &limit, Columns { noun, header, row }).await
        }
        Action::Show { id_or_type, key } => {
            let id = match key {
                Some(key) => newest(session, &id_or_type, &key).await?,
                None => id_or_type.parse().map_err(|_| {
                    let stop = Exit::BadInput.because(format!("`{id_or_type}` is not a saga id, which is a GUID"));
                    stop.note("Give the id, or the type and the key.")
                })?,
            };
            session.show(&format!("sagas/{id}"), show).await
        }
    }
}

async fn newest(session: &Session, saga_type: &str, key: &str) -> CliResult<Uuid> {
    let query = [("type", saga_type), ("key", key), ("status", "all")].map(|(name, value)| (name, Some(value.into())));
    let found = session.client.list::<SagaItem>("sagas", &query.into(), 1).await?.items;
    // The API takes an empty parameter for none, so what it has found may have another type or key.
    let saga = found.iter().find(|saga| saga.r#type == saga_type && saga.key == key);
    let missing = || Exit::NotFound.because(format!("there is no saga of the type `{saga_type}` with the key `{key}`"));
    saga.map(|saga| saga.id).ok_or_else(missing)
}

fn row(saga: &SagaItem) -> [String; 7] {
    let [started, changed, next] =
        [Some(saga.started_at), Some(saga.changed_at), saga.next_timeout].map(when::relative);
    [saga.id.to_string(), saga.r#type.clone(), saga.key.clone(), format!("{:?}", saga.status), started, changed, next]
}

fn show(saga: &SagaDetail) -> CliResult {
    let failed = saga.unfinished.iter().find(|message| message.status == SagaMessageStatus::Failed);
    let title = match saga.history_omitted {
        0 => "Timeline".into(),
        omitted => format!("Timeline (without its first {})", output::count(omitted, "step")),
    };
    Page::default()
        .fields([
            ("Id", saga.id.to_string()),
            ("Type", saga.r#type.clone()),
            ("Key", saga.key.clone()),
            ("Status", format!("{:?}", saga.status)),
            ("Held by", optional(&failed.map(|message| format!("the failed message {}", message.id)))),
            ("Started", when::full(saga.started_at)),
            ("Changed", when::full(saga.changed_at)),
            ("Completed", when::full(saga.completed_at)),
            ("State version", saga.version.to_string()),
        ])
        .block("State", Json::from(&*saga.state).layout(false))
        .table(&title, ["COMMAND OR TIMEOUT", "WHEN", "EVENT", "TYPE", "DETAIL"], timeline(saga))
        .block("Error", optional(&failed.and_then(|message| message.error.as_ref())))
        .print()?;
    if let Some(SagaMessage { id, .. }) = failed {
        let command = format!("{} errors show {}", output::program(), quoted(id));
        output::say(format!("The saga continues once that message is replayed or archived. See it with: {command}"));
    }
    Ok(())
}

type Step = [String; 5];

/// What has happened, the messages that have not ended, and the timeouts that are still to fire.
fn timeline(saga: &SagaDetail) -> Vec<Step> {
    let has_fired = |timeout: &&SagaTimeout| {
        let command_id = Trigger { id: timeout.id, version: timeout.version }.to_string();
        saga.unfinished.iter().any(|message| message.id == command_id)
    };
    let pending = saga.timeouts.iter().filter(|timeout| !has_fired(timeout)).map(|timeout| {
        let detail = format!("{} fires at {}", timeout.name, when::exact(timeout.due_time));
        [timeout.id.to_string(), when::relative(timeout.due_time), "Pending".into(), timeout.r#type.clone(), detail]
    });
    let unfinished = saga.unfinished.iter().map(|SagaMessage { id, r#type, received_at, status, error }| {
        [id.clone(), when::relative(*received_at), format!("{status:?}"), r#type.clone(), optional(error)]
    });
    saga.history.iter().flat_map(steps).chain(unfinished).chain(pending).collect()
}

/// The entry's message, and then each timeout that it changed. A timeout that fired is the message itself.
fn steps(entry: &HistoryEntry) -> Vec<Step> {
    let at = when::relative(entry.at);
    let (fired, changed): (Vec<_>, Vec<_>) = entry.timeouts.iter().partition(|it| it.change == TimeoutChange::Fired);
    let message = entry.command_id.clone().map(|id| {
        let event = if fired.is_empty() { format!("{:?}", entry.kind) } else { "Fired".into() };
        let notes = [
            fired.first().map(|timeout| timeout.name.as_str()),
            (entry.kind == EntryKind::Rejected && !fired.is_empty()).then_some("rejected"),
            entry.state_changed.then_some("changed the state"),
            entry.completes.then_some("completed the saga"),
        ];
        [id, at.clone(), event, optional(&entry.command_type), Vec::from_iter(notes.into_iter().flatten()).join(", ")]
    });
    let timeout = |TimeoutEntry { change, id, name, r#type, due_time }: &TimeoutEntry| {
        let due = optional(&due_time.map(|due| format!(" to {}", when::exact(due))));
        let by = if entry.kind == EntryKind::Operator { ", by an operator" } else { "" };
        [id.to_string(), at.clone(), format!("{change:?}"), r#type.clone(), format!("{name}{due}{by}")]
    };
    message.into_iter().chain(changed.into_iter().map(timeout)).collect()
}
