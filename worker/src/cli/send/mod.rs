//! `send`: publishes commands.

mod flow;
mod outlet;
mod wait;

use std::{path::PathBuf, time::Duration};

use ackwell_messages::{MAX_BODY_BYTES, Message, Route, command::Command, names, text, time};
use chrono::{DateTime, Utc};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    body::{Body, Expected},
    exit::{CliResult, Exit, Stop},
    header,
    json::Json,
    lines::Lines,
    output::{self, count, quoted},
    serve::stop_signal,
    target::{Remote, Target},
    when,
};
use flow::FlowOptions;
use outlet::Outlet;

pub(super) const EXAMPLES: &str = r#"Examples:
  ackwell send Orders.Place '{"order": 7}' --aggregate order-7 --wait
  ackwell send Docs.Render @document.json --heavy --delay 2h
  ackwell send Search.Index '{"page": 7}' --tenant acme --key page-7 --delay 5s --max-delay 1m
  jq -c '.[]' orders.json | ackwell send Orders.Place --jsonl - --id import-1"#;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The command's type
    #[arg(value_name = "TYPE")]
    command_type: String,
    /// The body, @FILE, or - for standard input [default: {}]
    #[arg(allow_negative_numbers = true)]
    body: Option<String>,
    /// Send a command for each line of this file, or of standard input for -
    #[arg(long, value_name = "FILE", conflicts_with_all = ["body", "raw", "content_type"])]
    jsonl: Option<PathBuf>,
    /// With --jsonl, begin at this line
    #[arg(long, value_name = "NUMBER", requires = "jsonl")]
    from_line: Option<u64>,
    /// The message id. A command that is sent twice with the same id runs once. With --jsonl, the ids are ID-1, ID-2…
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Commands of one aggregate run one at a time, in order
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    aggregate: Option<String>,
    /// Send to the heavy queue
    #[arg(long)]
    heavy: bool,
    /// Publish to this exchange instead of the fleet's queue
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new(), conflicts_with_all = ["heavy", "wait"])]
    exchange: Option<String>,
    /// With --exchange, the routing key [default: the type]
    #[arg(long, value_name = "KEY", requires = "exchange")]
    routing_key: Option<String>,
    /// Run it this much later, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = when::duration)]
    delay: Option<Duration>,
    /// Run it at this time, such as "tomorrow 09:00" or 2027-03-06T12:00Z
    #[arg(long, value_name = "TIME", value_parser = when::due, conflicts_with = "delay")]
    at: Option<DateTime<Utc>>,
    #[command(flatten)]
    flow: FlowOptions,
    /// Add a header, also as 'NAME: VALUE'; can be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The body's content type [default: detected from the body]
    #[arg(long, value_name = "TYPE")]
    content_type: Option<String>,
    /// Send the body byte for byte, even if it is broken JSON, UTF-16, empty, or the name of a file
    #[arg(long)]
    raw: bool,
    /// Wait for the command to finish, print its result, and exit 0 only if it completed
    #[arg(long)]
    wait: bool,
    /// With --wait, give up after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = when::duration, requires = "wait")]
    timeout: Option<Duration>,
    #[command(flatten)]
    remote: Remote,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = header::split(text).ok_or("expected NAME=VALUE or 'NAME: VALUE'")?;
    match name {
        name if name.is_empty() || name.len() > 255 => Err("a header's name has 1 to 255 bytes"),
        names::MESSAGE_ID => Err("give the id with --id"),
        name => Ok((name.to_owned(), value.to_owned())),
    }
}

pub(super) async fn run(target: &Target, args: Args) -> CliResult {
    args.check_headers()?;
    let found = target.find()?;
    args.remote.check_one_fleet(target, &found)?;
    let client = args.wait.then(|| args.remote.reader(target, &found)).transpose()?;
    let id = args.id.clone().unwrap_or_else(|| Uuid::now_v7().to_string());
    // The worker's own rule, so that it has nothing to refuse.
    let read = Command::decode(&args.message(&id, Body::json("{}")));
    let read = read.map_err(|cause| Exit::BadInput.because(cause.message))?;
    let routing_key = args.routing_key.as_deref().unwrap_or(args.command_type.trim());
    let exchange = args.exchange.as_ref().map(|exchange| Route::event(exchange, routing_key));
    let mut outlet = Outlet::new(&found.settings, args.heavy, exchange)?;
    let waiter = client.as_ref().map(|client| wait::Waiter::new(client, read, args.timeout, args.remote.json));

    let Some(path) = &args.jsonl else {
        let message = args.message(&id, Body::read(args.body.as_deref(), args.expected())?);
        let body = wait::BodyDigest::of(&message.body);
        let sent = outlet.publish(vec![message]).await;
        outlet.close().await;
        sent.map_err(|short| match short.in_doubt {
            true => {
                short.stop.note(format!("It may have arrived. To be safe, send it again with --id {}.", quoted(&id)))
            }
            false => short.stop,
        })?;
        return match waiter {
            Some(waiter) => waiter.one(&id, body).await,
            None => args.print_ids([id]),
        };
    };
    let next_line = args.from_line.unwrap_or(1);
    let mut file =
        FileSend { args: &args, id: &id, skipped: 0, sent: 0, next_line, ends_with_array: false, bodies: Vec::new() };
    let stop = stop_signal()?;
    let checked = stop.run_until_cancelled(Lines::check(path, MAX_BODY_BYTES, next_line)).await;
    checked
        .unwrap_or_else(|| Err(Exit::Interrupted.because("interrupted")))
        .map_err(|stop| stop.note("Nothing was sent."))?;
    let sent = file.send(Lines::open(path, MAX_BODY_BYTES, file.next_line)?, &mut outlet, &stop).await;
    outlet.close().await;
    sent.map_err(|stop| file.how_far(stop))?;
    output::say(format!("Sent {}.", count(file.sent, "command")));
    if file.sent == 1 && file.ends_with_array {
        output::note("its body is an array. For a command for each item, pipe the file through `jq -c '.[]'`");
    }
    let Some(waiter) = waiter else { return Ok(()) };
    let waiting = waiter.many((0..file.sent).map(|index| file.id(index)).zip(file.bodies.iter().copied()), file.sent);
    stop.run_until_cancelled(waiting)
        .await
        .ok_or_else(|| Exit::Interrupted.because("interrupted; the commands will still run"))?
}

impl Args {
    fn expected(&self) -> Expected {
        let content_type = self.content_type.as_ref().map(|written| written.to_lowercase());
        match content_type.as_deref().and_then(|written| written.split(';').next()) {
            _ if self.raw => Expected::Raw,
            Some(name) if name.trim().ends_with("json") => Expected::Json,
            Some(_) => Expected::Other,
            None => Expected::Unknown,
        }
    }

    /// The header of each option that is given.
    fn option_headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        let own = [
            (names::AGGREGATE, self.aggregate.clone()),
            (names::DELAY, self.delay.map(when::millis)),
            (names::DELIVER_AT, self.at.map(when::iso)),
        ];
        own.into_iter().chain(self.flow.headers()).filter_map(|(name, value)| Some((name, value?)))
    }

    /// A header has one value, so of two, one would be dropped.
    fn check_headers(&self) -> CliResult {
        let headers = self.message("", Body::json("")).headers;
        if [names::DELAY, names::DELIVER_AT].iter().all(|name| headers.get(name).is_some()) {
            return Err(Exit::BadInput.because("a command has one due time: give a delay or a time, not both"));
        }
        for (index, (name, _)) in self.headers.iter().enumerate() {
            if self.option_headers().any(|(own, _)| own.eq_ignore_ascii_case(name))
                || self.headers[..index].iter().any(|(earlier, _)| earlier == name)
            {
                return Err(
                    Exit::BadInput.because(format!("the header `{name}` is given twice, by -H or by an option"))
                );
            }
        }
        Ok(())
    }

    fn message(&self, id: &str, body: Body) -> Message {
        let mut message = Message::json(id, self.command_type.trim(), body.bytes);
        let content_type = self.content_type.as_deref().unwrap_or(body.content_type);
        message.properties.content_type = Some(content_type.to_owned().into());
        let own = [
            (names::CONTENT_TYPE, content_type.to_owned()),
            (names::MESSAGE_INTENT, if self.exchange.is_some() { "Publish" } else { "Send" }.into()),
            (names::TIME_SENT, time::to_wire(Utc::now())),
        ];
        message.headers.extend(own.into_iter().chain(self.option_headers()));
        self.headers.iter().for_each(|(name, value)| message.headers.set(name, value));
        message
    }

    fn print_ids(&self, ids: impl IntoIterator<Item = String>) -> CliResult {
        ids.into_iter().try_for_each(|id| match self.remote.json {
            true => output::json(&Json::of(&json!({ "id": id }))),
            false => output::print(format!("{}\n", text::printable(&id))),
        })
    }
}

/// How far a file has got. Ids count its bodies, so that sending it again, whole or in part, repeats nothing.
struct FileSend<'a> {
    args: &'a Args,
    id: &'a str,
    skipped: u64,
    sent: u64,
    next_line: u64,
    ends_with_array: bool,
    /// One for each line that was sent, if they are waited for.
    bodies: Vec<wait::BodyDigest>,
}

impl FileSend<'_> {
    fn id(&self, index: u64) -> String {
        format!("{}-{}", self.id, self.skipped + index + 1)
    }

    async fn send(&mut self, mut lines: Lines, outlet: &mut Outlet, stop: &CancellationToken) -> CliResult {
        let interrupted = || Exit::Interrupted.because("interrupted");
        while let Some(mut batch) = stop.run_until_cancelled(lines.next_batch()).await.ok_or_else(interrupted)?? {
            self.skipped += batch.extract_if(.., |line| line.number < self.next_line).count() as u64;
            self.ends_with_array = batch.last().is_some_and(|line| line.text.starts_with('['));
            let numbers: Vec<_> = batch.iter().map(|line| line.number).collect();
            if self.args.wait {
                self.bodies.extend(batch.iter().map(|line| wait::BodyDigest::of(line.text.as_bytes())));
            }
            let messages =
                (self.sent..).zip(batch).map(|(index, line)| self.args.message(&self.id(index), Body::json(line.text)));
            let result = outlet.publish(messages.collect()).await;
            let confirmed = result.as_ref().map_or_else(|short| short.confirmed, |()| numbers.len());
            let before = self.sent;
            self.sent += confirmed as u64;
            self.next_line = numbers[..confirmed].last().map_or(self.next_line, |last| last + 1);
            if !self.args.wait {
                self.args.print_ids((before..self.sent).map(|index| self.id(index)))?;
            }
            result.map_err(|short| short.stop.note(format!("That was at line {}.", numbers[confirmed])))?;
        }
        Ok(())
    }

    fn how_far(&self, stop: Stop) -> Stop {
        let again = format!("To continue, run it again with --id {} --from-line {}", quoted(self.id), self.next_line);
        match self.sent {
            0 if stop.exit == Exit::BadInput => stop.note("Nothing was sent."),
            0 => stop.note("No command was confirmed.").note(again),
            sent => {
                stop.note(format!("Sent {}, up to line {}.", count(sent, "command"), self.next_line - 1)).note(again)
            }
        }
    }
}
