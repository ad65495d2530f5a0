//! `streams`.

use ackwell_messages::json;
use clap::Subcommand;
use serde::Serialize;
use serde_json::{json, value::RawValue};

use super::{
    body::Body,
    client::segment,
    exit::{CliResult, Exit},
    json::{Answer, Json},
    listing::Session,
    output::{self, count},
    view::{Page, optional},
    when,
};
use crate::features::streams::routes::{Appended, Rebuilding, StreamEventView, StreamView};

pub(super) const EXAMPLES: &str = r#"Examples:
  ackwell streams show account-7
  ackwell streams append account-7 Credited '{"cents": 500}' --expected-revision 3
  ackwell streams rebuild --kind account"#;

#[derive(Subcommand)]
pub(super) enum Action {
    /// Show a stream: its read model and its latest events
    Show {
        /// The stream's id, such as account-7
        id: String,
        /// Show the events from this revision on
        #[arg(long, value_name = "REVISION")]
        from: Option<u64>,
        /// Show at most this many events
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..=1000))]
        limit: u64,
    },
    /// Append an event, as another service would
    Append {
        /// The stream's id
        id: String,
        #[arg(value_name = "TYPE")]
        event_type: String,
        /// JSON, @FILE, or - for standard input [default: {}]
        data: Option<String>,
        /// Append only if the stream is at this revision; -1 for a new stream
        #[arg(long, value_name = "REVISION", allow_negative_numbers = true)]
        expected_revision: Option<i64>,
    },
    /// Rebuild read models from their events
    Rebuild {
        /// The stream's id
        #[arg(required_unless_present = "kind", conflicts_with = "kind")]
        id: Option<String>,
        /// All streams of this kind, such as account
        #[arg(long)]
        kind: Option<String>,
    },
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::Show { id, from, limit } => show(session, &id, from, limit).await,
        Action::Append { id, event_type, data, expected_revision } => {
            append(session, &id, &event_type, data.as_deref(), expected_revision).await
        }
        Action::Rebuild { id, kind } => {
            let route = if kind.is_some() { "aggregates" } else { "streams" };
            let path = format!("{route}/{}/rebuild", segment(&kind.or(id).unwrap_or_default())?);
            let answer: Answer<Rebuilding> = session.client.post(&path, &json!({})).await?;
            session.done(&answer.json, format!("The projector will rebuild {}.", count(answer.streams, "stream")))
        }
    }
}

async fn show(session: &Session, id: &str, from: Option<u64>, limit: u64) -> CliResult {
    let path = format!("streams/{}", segment(id)?);
    let page = async |from: u64| session.client.get(&format!("{path}?from={from}&per_page={limit}")).await;
    let mut stream: Answer<StreamView> = page(from.unwrap_or(0)).await?;
    if stream.revision < 0 {
        let stop = Exit::NotFound.because(format!("the stream {id} has no events"));
        return Err(stop.note("The id of an aggregate's stream starts with its kind, as in account-7."));
    }
    let total = stream.revision.unsigned_abs() + 1;
    if from.is_none() && total > limit {
        stream = page(total - limit).await?;
    }
    if session.json {
        return output::json(&stream.json);
    }
    let (events, mut page) = (&stream.events, Page::default());
    let row = |event: &StreamEventView| {
        let (recorded, data) = (when::relative(event.recorded_at), Json::from(&*event.data).layout(false));
        [event.revision.to_string(), event.r#type.clone(), recorded, optional(&event.command_id), data]
    };
    page.fields([("Id", stream.id.clone()), ("Revision", stream.revision.to_string())]);
    page.block("Projection stopped", optional(&stream.projection_error));
    if let Some(model) = &stream.read_model {
        page.block(&format!("Read model at revision {}", model.revision), Json::from(&*model.state).layout(false));
    }
    page.table("Events", ["REVISION", "TYPE", "RECORDED", "COMMAND", "DATA"], events.iter().map(row).collect())
        .print()?;
    if total > events.len() as u64 {
        output::say(format!("{} of {}; see others with --from and --limit", events.len(), count(total, "event")));
    }
    Ok(())
}

async fn append(session: &Session, id: &str, event_type: &str, data: Option<&str>, expected: Option<i64>) -> CliResult {
    // A `Value` would round the numbers in the data.
    #[derive(Serialize)]
    struct Request<'a> {
        expected_revision: Option<i64>,
        events: [Event<'a>; 1],
    }
    #[derive(Serialize)]
    struct Event<'a> {
        r#type: &'a str,
        data: &'a RawValue,
    }
    let data = Body::read_json(data)?;
    let data = json::decode(data.as_bytes()).map_err(|error| Exit::BadInput.because(error))?;
    let request = Request { expected_revision: expected, events: [Event { r#type: event_type, data }] };
    let answer: Answer<Appended> = session.client.post(&format!("streams/{}", segment(id)?), &request).await?;
    session.done(&answer.json, format!("Appended {event_type} to {id} as revision {}.", answer.revision))
}
