//! Checks a worker's schedules, and makes the message of a tick.

use std::collections::HashMap;

use ackwell_engine::handler::{Envelope, Sender};
use ackwell_messages::{
    Message,
    command::Command,
    failure::deterministic_id,
    flow::Expiry,
    names,
    text::{printable, truncate},
    time::{self, Due},
};
use ackwell_store::{outbox::Entry, schedules::Definition};
use chrono::{DateTime, SecondsFormat, Utc};

use super::{rule::Rule, schedule::Schedule, timetable::Timetable};

const MAX_SCHEDULES: usize = 1000;
const MAX_NAME_BYTES: usize = 100;
/// One transaction may send hundreds of ticks.
const MAX_BODY_BYTES: usize = 64 * 1024;

/// A schedule that has been checked.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub(super) definition: Definition,
    pub(super) rule: Rule,
    pub(super) message: Envelope,
}

impl Declared {
    /// The error has the field that is wrong, or an empty text, and the cause.
    pub(super) fn new(schedule: Schedule) -> Result<Self, (&'static str, String)> {
        let Schedule { name, cron, timezone, catch_up, overlap, message } = schedule;
        let is_plain = |character: char| character.is_alphanumeric() || "-_.".contains(character);
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) || name.len() > MAX_NAME_BYTES {
            let problem = format!(
                "a name has up to {MAX_NAME_BYTES} bytes of letters, digits, `-`, `_` and `.`, and begins with a letter \
                 or a digit"
            );
            return Err(("name", problem));
        }
        let (cron, timezone) = (Vec::from_iter(cron.split_whitespace()).join(" "), timezone.trim().to_owned());
        let rule = Rule { timetable: Timetable::new(&cron, &timezone)?, catch_up, overlap };
        let (r#type, sample) = check_message(&message)?;
        let (catch_up, overlap) = (catch_up.name().to_owned(), overlap.name().to_owned());
        let (route, due, sample) = (&sample.outgoing.route, sample.due, &sample.outgoing.message);
        let delay = if let Due::After(delay) = due { delay.as_millis() } else { 0 };
        let all = [&cron, &timezone, &catch_up, &overlap, &route.exchange, &route.routing_key, &delay.to_string()];
        let digest = deterministic_id(&[
            all.map(String::as_str).join("\0").as_bytes(),
            &sample.encode_properties(),
            &comparable(&sample.body),
        ]);
        Ok(Self { definition: Definition { name, digest, cron, timezone, catch_up, overlap, r#type }, rule, message })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn name(&self) -> &str {
        &self.definition.name
    }

    /// The type of its message, if that is a command to this fleet.
    #[cfg(feature = "cli")]
    pub(crate) fn command_type(&self) -> Option<&str> {
        (!self.message.leaves_fleet()).then_some(&self.definition.r#type)
    }

    /// The first tick after a time, with its message. This is for a clock that a test moves, so `catch_up` and `overlap`
    /// play no part.
    pub(crate) fn tick_after(&self, time: DateTime<Utc>) -> Option<(DateTime<Utc>, Envelope)> {
        let tick = self.rule.timetable.after(time).next()?;
        Some((tick, self.message.clone().header(names::SCHEDULED_FOR, header_of(tick))))
    }
}

/// JSON with its keys in order. A program may write them in another order at each start, which is no edit.
fn comparable(body: &[u8]) -> Vec<u8> {
    let Ok(mut json) = serde_json::from_slice::<serde_json::Value>(body) else { return body.to_vec() };
    json.sort_all_objects();
    json.to_string().into_bytes()
}

/// Refuses a message that cannot be sent, or only once. Returns its type, and a copy that is the same on every worker.
fn check_message(envelope: &Envelope) -> Result<(String, Entry), (&'static str, String)> {
    let (fleet, commands_queue, heavy_queue) = ("fleet".into(), "commands".into(), "heavy".into());
    let sender = Sender { fleet, commands_queue, heavy_queue, routings: HashMap::new() };
    let seal = || sender.seal(envelope.clone(), &[], None).map_err(|problem| ("", printable(&problem).into_owned()));
    let (mut sample, other) = (seal()?, seal()?);
    let message = &mut sample.outgoing.message;
    // Sealing generates a new id each time, unless the message has its own.
    if message.id() == other.outgoing.message.id() {
        return Err(("id", "its message cannot have an id, as the fleet runs only one command for each id".into()));
    }
    let command = Command::decode(message).map_err(|cause| ("", printable(&cause.message).into_owned()))?;
    if matches!(command.due, Due::At(_)) || matches!(sample.due, Due::At(_)) {
        return Err(("at", "its message cannot have a fixed time, as the cron line says when it is sent".into()));
    }
    if matches!(command.flow.expiry, Some(Expiry::At(_))) {
        return Err(("expires", "every tick after a fixed time would expire; give a duration, such as 10m".into()));
    }
    if matches!((command.due, command.flow.expiry), (Due::After(delay), Some(Expiry::After(expiry))) if expiry <= delay)
    {
        return Err(("expires", "every tick would expire before its delay has passed".into()));
    }
    if message.body.len() > MAX_BODY_BYTES {
        return Err(("body", format!("its body has {} bytes; the limit is {MAX_BODY_BYTES}", message.body.len())));
    }
    stamp(message, "", DateTime::UNIX_EPOCH, DateTime::UNIX_EPOCH);
    Ok((command.types[0].clone(), sample))
}

/// Makes a copy of a schedule's message into the one for a run.
pub(super) fn stamp(message: &mut Message, id: &str, scheduled_for: DateTime<Utc>, now: DateTime<Utc>) {
    message.properties.message_id = Some(id.to_owned().into());
    message.headers.extend([
        (names::MESSAGE_ID, id),
        (names::TIME_SENT, &time::to_wire(now)),
        (names::SCHEDULED_FOR, &header_of(scheduled_for)),
    ]);
}

fn header_of(tick: DateTime<Utc>) -> String {
    tick.to_rfc3339_opts(SecondsFormat::Secs, true)
}

pub(super) fn problem_of(name: &str, problem: &str) -> String {
    format!("the schedule `{}`: {problem}", printable(truncate(name, 2 * MAX_NAME_BYTES)))
}

/// The schedules that a worker declares. One from the settings takes the place of the program's with the same name. The
/// error names what is wrong.
pub(crate) fn declare(of_program: Vec<Schedule>, of_settings: Vec<Declared>) -> Result<Vec<Declared>, String> {
    let (mut schedules, mut names) = (of_settings, Vec::new());
    for schedule in of_program {
        let name = schedule.name.clone();
        let schedule = Declared::new(schedule).map_err(|(_, problem)| problem_of(&name, &problem))?;
        if names.contains(&name) {
            return Err(problem_of(&name, "the program declares it twice"));
        }
        if schedules.iter().all(|other| other.definition.name != name) {
            schedules.push(schedule);
        }
        names.push(name);
    }
    if schedules.len() > MAX_SCHEDULES {
        return Err(format!("a worker can have {MAX_SCHEDULES} schedules, and this one has {}", schedules.len()));
    }
    Ok(schedules)
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    fn with_body(body: &str) -> Schedule {
        Schedule::new("nightly", "30 2 * * *", Envelope::json("Report", &RawValue::from_string(body.into()).unwrap()))
    }

    #[test]
    fn only_an_edit_changes_the_digest() {
        let digest = |schedule| Declared::new(schedule).unwrap().definition.digest;
        let schedule = || with_body(r#"{"a":1,"b":2}"#);
        let with_message = |message| Schedule { message, ..schedule() };
        for same in [with_body(r#"{"b":2, "a":1}"#), Schedule { cron: " 30  2 * * * ".into(), ..schedule() }] {
            assert_eq!(digest(same), digest(schedule()));
        }
        for edited in [
            with_body(r#"{"a":1,"b":3}"#),
            schedule().timezone("Asia/Tokyo"),
            schedule().catch_up(crate::CatchUp::All),
            with_message(schedule().message.heavy()),
            with_message(schedule().message.tenant("north")),
        ] {
            assert_ne!(digest(edited), digest(schedule()));
        }
    }
}
