//! What is to follow a task: the rest of its chain, and its callbacks. Each is a task's signature.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::value::RawValue;

use super::{check_arguments, invalid, unsupported};
use crate::{failure::Cause, flow::quoted, json, time};

/// How far callbacks may have callbacks.
const MAX_DEPTH: usize = 8;

/// The end of one task sends at most this many messages.
const MAX_SIGNATURES: usize = 10_000;

pub(super) type Signatures<'a> = Option<Vec<&'a RawValue>>;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Canvas<'a> {
    #[serde(borrow)]
    pub callbacks: Signatures<'a>,
    pub errbacks: Signatures<'a>,
    /// The last is the next.
    pub chain: Signatures<'a>,
    pub chord: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "a task's signature")]
pub(super) struct Signature<'a> {
    pub task: String,
    #[serde(borrow)]
    pub args: &'a RawValue,
    pub kwargs: &'a RawValue,
    #[serde(default)]
    pub options: Options<'a>,
    subtask_type: Option<String>,
    pub immutable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Options<'a> {
    pub task_id: Option<String>,
    pub reply_to: Option<String>,
    pub ignore_result: Option<bool>,
    pub queue: Option<String>,
    pub exchange: Option<String>,
    pub routing_key: Option<String>,
    pub priority: Option<u8>,
    pub countdown: Option<Moment>,
    pub eta: Option<Moment>,
    pub expires: Option<Moment>,
    pub time_limit: Option<f64>,
    pub soft_time_limit: Option<f64>,
    #[serde(borrow)]
    pub headers: Option<BTreeMap<String, &'a RawValue>>,
    #[serde(deserialize_with = "one_or_several")]
    pub link: Signatures<'a>,
    #[serde(deserialize_with = "one_or_several")]
    pub link_error: Signatures<'a>,
    chord: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected seconds or a time")]
pub(super) enum Moment {
    SecondsFromNow(f64),
    Text(String),
    /// As kombu writes a `datetime`.
    Tagged {
        #[serde(rename = "__value__")]
        value: String,
    },
}

impl Moment {
    pub fn at(&self, now: DateTime<Utc>) -> Result<DateTime<Utc>, Cause> {
        let limit = time::MAX_DURATION.as_secs_f64();
        match self {
            Self::SecondsFromNow(seconds) => {
                Ok(now + TimeDelta::microseconds((seconds.clamp(-limit, limit) * 1e6) as i64))
            }
            Self::Text(value) | Self::Tagged { value } => time::parse(value).map_err(invalid),
        }
    }
}

/// Refuses the built-in tasks that only Celery's worker can run.
pub(super) fn check_name(task: &str) -> Result<(), Cause> {
    match task {
        "celery.chord" | "celery.chord_unlock" => Err(chord()),
        "celery.map" | "celery.starmap" | "celery.chunks" => Err(unsupported(&format!("`{task}`"), "Use a group")),
        _ => Ok(()),
    }
}

fn one_or_several<'de: 'a, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Signatures<'a>, D::Error> {
    match Option::<&RawValue>::deserialize(deserializer)? {
        Some(one) if one.get().starts_with('{') => Ok(Some(vec![one])),
        list => list.map(|list| serde_json::from_str(list.get())).transpose().map_err(D::Error::custom),
    }
}

fn chord() -> Cause {
    unsupported("a chord", "Use a batch, which calls back once all its members have completed")
}

impl<'a> Signature<'a> {
    pub fn decode(signature: &'a RawValue) -> Result<Self, Cause> {
        json::decode(signature.get().as_bytes()).map_err(|error| invalid(format!("a signature in its body: {error}")))
    }

    fn check(&self, depth: usize) -> Result<(), Cause> {
        let options = &self.options;
        match self.subtask_type.as_deref() {
            Some("chord") => return Err(chord()),
            None if options.chord.is_some() => return Err(chord()),
            None => check_name(&self.task).and(check_arguments(self.args, self.kwargs))?,
            Some(other) => {
                let what = format!("a `{}` within a chain or as a callback", quoted(other));
                return Err(unsupported(&what, "Use a plain task there, whose handler sends the rest"));
            }
        }
        let names = [&options.task_id, &options.reply_to, &options.queue, &options.exchange, &options.routing_key];
        if names.into_iter().flatten().any(|name| name.len() > 255 || name.contains('\0')) {
            return Err(invalid("an id or a route in a signature's `options` has a NUL or more than 255 bytes"));
        }
        for moment in [&options.countdown, &options.eta, &options.expires].into_iter().flatten() {
            moment.at(DateTime::UNIX_EPOCH)?;
        }
        check_all(&[&options.link, &options.link_error], depth + 1)
    }
}

impl Canvas<'_> {
    pub fn is_empty(&self) -> bool {
        [&self.callbacks, &self.errbacks, &self.chain].into_iter().flatten().all(Vec::is_empty)
    }

    /// Looks at all that would follow, so that a chain is refused before its first step and not halfway.
    pub fn check(&self) -> Result<(), Cause> {
        match self.chord {
            Some(_) => Err(chord()),
            None => check_all(&[&self.callbacks, &self.errbacks, &self.chain], 0),
        }
    }
}

fn check_all(lists: &[&Signatures<'_>], depth: usize) -> Result<(), Cause> {
    let signatures = || lists.iter().copied().flatten().flatten();
    match signatures().count() {
        1.. if depth > MAX_DEPTH => Err(invalid(format!("its callbacks are nested more than {MAX_DEPTH} deep"))),
        count if count > MAX_SIGNATURES => {
            Err(invalid(format!("more than {MAX_SIGNATURES} tasks follow it in chains and callbacks")))
        }
        _ => signatures().try_for_each(|signature| Signature::decode(signature)?.check(depth)),
    }
}
