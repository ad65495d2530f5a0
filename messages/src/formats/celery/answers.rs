//! What a Celery worker would send when a task has ended: its `rpc://` result, and the tasks that follow it.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json, value::RawValue};
use uuid::Uuid;

use super::{
    Body,
    canvas::{Canvas, Moment, Signature},
};
use crate::{HeaderValue, Message, Outgoing, Route, failure::Cause, formats::terms::Ended, json, names, text};

/// A result goes to every step of a chain that will not run, so its error is cut.
const MAX_LATER_ERROR_BYTES: usize = 1000;

pub(in crate::formats) fn answers(message: &Message, queue: &str, ended: &Ended, now: DateTime<Utc>) -> Vec<Outgoing> {
    let Some(id) = message.headers.text("id") else { return Vec::new() };
    let body = message.decoded_body().unwrap_or_default();
    let canvas = Body::decode(&body).ok().and_then(|body| body.2).unwrap_or_default();
    let (task, mut chain) = (Task { message, id: &id, queue, now }, canvas.chain.unwrap_or_default());
    let mut answers = Vec::from_iter(reply_queue(message).map(|reply_to| result(reply_to, &id, ended, true, now)));
    let (callbacks, argument) = match ended {
        Ended::Completed(result) => (canvas.callbacks, result.clone().unwrap_or_else(|| "null".into())),
        Ended::Failed(_) => (canvas.errbacks, Value::from(&*id).to_string()),
        Ended::Canceled(_) | Ended::SetAside(_) => (None, String::new()),
    };
    let callbacks = callbacks.into_iter().flatten().filter_map(|callback| Signature::decode(callback).ok());
    answers.extend(callbacks.map(|callback| task.follower(callback, &argument, Vec::new())));
    if matches!(ended, Ended::Completed(_)) {
        let next = chain.pop().and_then(|next| Signature::decode(next).ok());
        answers.extend(next.map(|next| task.follower(next, &argument, chain)));
    } else {
        // A client waits for the last step of its chain.
        let later = chain.iter().rev().filter_map(|step| Some(Signature::decode(step).ok()?.options));
        let awaited =
            later.filter(|step| step.ignore_result != Some(true)).filter_map(|it| it.reply_to.zip(it.task_id));
        let awaited = awaited.filter(|(reply_to, _)| is_queue(reply_to));
        answers.extend(awaited.map(|(reply_to, id)| result(&reply_to, &id, ended, false, now)));
    }
    answers
}

fn is_queue(name: &str) -> bool {
    (1..=255).contains(&name.len()) && !name.contains('\0')
}

pub(super) fn reply_queue(message: &Message) -> Option<&str> {
    let is_ignored = message.headers.get("ignore_result").is_some_and(|flag| flag.to_string() == "true");
    str::from_utf8(message.properties.reply_to.as_ref()?).ok().filter(|queue| is_queue(queue) && !is_ignored)
}

fn json_message(task_id: &str, body: String) -> Message {
    let mut message = Message { body: body.into(), ..Message::default() };
    let properties = &mut message.properties;
    (properties.content_type, properties.content_encoding) = (Some("application/json".into()), Some("utf-8".into()));
    (properties.correlation_id, properties.delivery_mode) = (Some(task_id.to_owned().into()), Some(2));
    message
}

/// A client names a queue for replies even if it has none, so a result that reaches no queue is no error.
fn result(reply_to: &str, id: &str, ended: &Ended, is_own: bool, now: DateTime<Utc>) -> Outgoing {
    let (status, result, traceback) = match ended {
        Ended::Completed(result) => ("SUCCESS", result.clone().unwrap_or_else(|| "null".into()), Value::Null),
        Ended::Failed(Cause { kind, message, detail }) | Ended::SetAside(Cause { kind, message, detail }) => {
            let message = if is_own { message } else { text::truncate(message, MAX_LATER_ERROR_BYTES) };
            ("FAILURE", exception(kind, message), Some(&**detail).filter(|it| is_own && !it.is_empty()).into())
        }
        Ended::Canceled(why) => {
            ("REVOKED", exception("celery.exceptions.TaskRevokedError", &why.to_lowercase()), Value::Null)
        }
    };
    let (task_id, done) = (Value::from(id), iso(now));
    let body = format!(
        r#"{{"task_id":{task_id},"status":"{status}","result":{result},"traceback":{traceback},"children":[],"date_done":"{done}"}}"#
    );
    Outgoing { route: Route::event("", reply_to), message: json_message(id, body) }
}

/// The client raises the class that this names if it has that, and else makes one up.
fn exception(kind: &str, message: &str) -> String {
    let (module, name) = match kind.rsplit_once('.') {
        Some(parts) => parts,
        // It refuses a name of `builtins` that is no exception.
        None if kind.ends_with("Error") || kind.ends_with("Exception") => ("builtins", kind),
        None => ("Ackwell", kind),
    };
    json!({ "exc_type": name, "exc_module": module, "exc_message": [message] }).to_string()
}

fn iso(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, false)
}

/// The task that has ended.
struct Task<'a> {
    message: &'a Message,
    id: &'a str,
    queue: &'a str,
    now: DateTime<Utc>,
}

impl Task<'_> {
    /// The message for a signature, with the JSON `argument` before its own unless it is immutable.
    fn follower(&self, signature: Signature<'_>, argument: &str, chain: Vec<&RawValue>) -> Outgoing {
        let Signature { task, args, kwargs, options, immutable, .. } = signature;
        let args = match args.get().strip_prefix('[').filter(|_| immutable != Some(true)).map(str::trim_start) {
            Some("]") => format!("[{argument}]"),
            Some(rest) => format!("[{argument},{rest}"),
            None => args.get().to_owned(),
        };
        let canvas = Canvas { callbacks: options.link, errbacks: options.link_error, chain: Some(chain), chord: None };
        let canvas = serde_json::to_string(&canvas).expect("it is made of JSON");
        let id = options.task_id.unwrap_or_else(|| Uuid::new_v4().to_string());
        let mut message = json_message(&id, format!("[{args},{kwargs},{canvas}]"));
        (message.properties.reply_to, message.properties.priority) =
            (options.reply_to.map(Into::into), options.priority);

        // These name it in the list of failures, if it reaches no queue.
        message.properties.message_id = Some(id.clone().into());
        message.properties.kind = Some(text::truncate(&task, 255).to_owned().into());

        let (own, headers) = (&self.message.headers, &mut message.headers);
        let inherited = [names::TENANT, names::TRACEPARENT, names::TRACESTATE];
        headers.extend(inherited.into_iter().filter_map(|name| Some((name, own.get(name)?.bytes()?))));
        headers.extend(options.headers.iter().flatten().filter_map(|(name, it)| Some((&**name, json::scalar(it)?))));
        let at = |moment: Option<Moment>| moment?.at(self.now).ok().map(iso);
        let dates = [("eta", at(options.countdown.or(options.eta))), ("expires", at(options.expires))];
        headers.extend(dates.into_iter().filter_map(|(name, date)| Some((name, date?))));
        let root_id = own.text("root_id").unwrap_or(self.id.into());
        headers.extend([("lang", "py"), ("task", &task), ("id", &id), ("parent_id", self.id), ("root_id", &root_id)]);
        let limits = [options.time_limit, options.soft_time_limit].map(|limit| match limit {
            Some(seconds) => [&b"d"[..], &seconds.to_be_bytes()].concat(),
            None => b"V".to_vec(),
        });
        let is_ignored = [u8::from(options.ignore_result == Some(true))];
        for (name, kind, content) in [
            ("timelimit", b'A', &limits.concat()[..]),
            ("retries", b'I', &[0; 4]),
            ("ignore_result", b't', &is_ignored),
        ] {
            headers.set_value(name.as_bytes(), HeaderValue::new(kind, content).expect("the content fits its type"));
        }

        let route = match (options.queue, options.exchange.filter(|name| !name.is_empty()), options.routing_key) {
            (_, Some(exchange), key) => Route { exchange, routing_key: key.unwrap_or_default(), mandatory: true },
            (queue, None, key) => Route::queue(queue.or(key).unwrap_or_else(|| self.queue.to_owned())),
        };
        Outgoing { route, message }
    }
}
