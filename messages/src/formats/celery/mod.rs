//! Celery's message protocol 2, with JSON bodies.

mod answers;
mod canvas;

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

pub(super) use self::answers::answers;
use self::canvas::Canvas;
use super::terms::Description;
use crate::{HeaderValue, Message, command::bad_header, failure::Cause, flow::quoted, json, names, time};

/// The arguments, the keyword arguments, and what is to follow the task.
#[derive(Deserialize)]
#[serde(expecting = "a list of `args`, `kwargs` and the canvas")]
struct Body<'a>(
    #[serde(borrow)] &'a RawValue,
    #[serde(borrow)] &'a RawValue,
    #[serde(borrow, default)] Option<Canvas<'a>>,
);

fn invalid(problem: impl std::fmt::Display) -> Cause {
    Cause::invalid(format!("the message is not a Celery task: {problem}"))
}

fn unsupported(what: &str, remedy: &str) -> Cause {
    Cause::new("Ackwell.Unsupported", format!("{what} is not supported, so the task was not run. {remedy}"))
}

impl<'a> Body<'a> {
    fn decode(body: &'a [u8]) -> Result<Self, Cause> {
        let body: Self = json::decode(body).map_err(|error| invalid(format!("its body: {error}")))?;
        check_arguments(body.0, body.1).map(|()| body)
    }
}

fn check_arguments(args: &RawValue, kwargs: &RawValue) -> Result<(), Cause> {
    match (args.get().starts_with('['), kwargs.get().starts_with('{')) {
        (false, _) => Err(invalid("`args` must be a list")),
        (_, false) => Err(invalid("`kwargs` must be an object")),
        _ => Ok(()),
    }
}

pub(super) fn describe(message: &Message, body: &[u8]) -> Result<Description, Cause> {
    match message.media_type().as_deref() {
        None | Some("application/json") => {}
        Some(other) => {
            let name = if other == "application/x-python-serialize" { "pickle".into() } else { quoted(other) };
            return Err(unsupported(&format!("the serializer `{name}`"), "Set `task_serializer = \"json\"`"));
        }
    }
    let header = |name| message.headers.text(name).map(String::from);
    let task = header("task").ok_or_else(|| match json::value_at(body, "/task") {
        Ok(Some(_)) => unsupported("Celery's protocol 1", "Set `task_protocol = 2`"),
        _ => invalid("it has no header `task`"),
    })?;
    let id = header("id").ok_or_else(|| invalid("it has no header `id`"))?;
    if message.headers.get("compression").is_some_and(|value| value.kind() != b'V') && !message.is_compressed() {
        return Err(unsupported("its `compression`", "Use gzip, zlib or bzip2"));
    }
    canvas::check_name(&task)?;
    let canvas = Body::decode(body)?.2.unwrap_or_default();
    canvas.check()?;
    let date = |name| {
        let Some(value) = message.headers.get(name).filter(|value| value.kind() != b'V') else { return Ok(None) };
        let written = value.to_string();
        time::parse(&written).map(|_| Some(written)).map_err(|error| bad_header(name, error))
    };

    let mut description =
        Description { id: Some(id.into()), types: Some(task.into()), is_wrapped: true, headers: Vec::new() };
    description.add(names::DELIVER_AT, date("eta")?);
    description.add(names::EXPIRES, date("expires")?);
    description.add(names::TIME_LIMIT, time_limit(message)?.map(|limit| format!("{}ms", limit.as_millis().max(1))));
    description.add(names::RELATED_TO, header("parent_id"));
    description.add(names::CORRELATION_ID, header("root_id"));
    // A Celery worker sends each retry under the same id.
    description.add(names::ID_SCOPE, header("retries").filter(|count| count != "0").map(|n| format!("retry-{n}")));
    description.add(names::AWAITED, (answers::reply_queue(message).is_some() || !canvas.is_empty()).then_some("true"));
    Ok(description)
}

/// The hard limit, or else the soft one. Celery's documentation lists them the other way round from how it sends them.
fn time_limit(message: &Message) -> Result<Option<Duration>, Cause> {
    let limits = message.headers.get("timelimit").into_iter().flat_map(HeaderValue::items);
    for limit in limits.filter(|limit| limit.kind() != b'V') {
        let seconds = limit.to_string().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let limit = seconds.ok_or_else(|| bad_header("timelimit", "must have seconds, or nothing"))?;
        if !limit.is_zero() {
            return Ok(Some(limit.min(time::MAX_DURATION)));
        }
    }
    Ok(None)
}

pub(super) fn open(body: &[u8]) -> Result<Bytes, Cause> {
    let Body(args, kwargs, _) = Body::decode(body)?;
    Ok(format!(r#"{{"args":{args},"kwargs":{kwargs}}}"#).into())
}
