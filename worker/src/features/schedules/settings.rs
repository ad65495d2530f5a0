//! The `[[schedules]]` settings.

use std::collections::BTreeMap;

use ackwell_engine::handler::Envelope;
use ackwell_messages::{json, text::printable};
use serde::Deserialize;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    declared::{Declared, problem_of},
    rule::{CatchUp, Overlap},
    schedule::Schedule,
};
use crate::{features::message_json::MessageJson, support::setting::SettingsError};

/// The values are read loosely, so that the error for a bad one can name its schedule.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ScheduleSettings {
    name: String,
    cron: Option<String>,
    timezone: Option<String>,
    catch_up: Option<String>,
    overlap: Option<String>,
    /// As JSON, which the reader of the settings has made of it.
    body: Option<String>,
    /// The message's other keys.
    #[serde(flatten)]
    message: BTreeMap<String, Value>,
}

type Checked<T> = Result<T, (&'static str, String)>;

impl ScheduleSettings {
    fn check(&self) -> Checked<Declared> {
        let message = self.envelope()?;
        let cron = self.cron.as_deref().ok_or(("cron", "it needs a cron line, such as \"30 2 * * *\"".into()))?;
        let mut schedule = Schedule::new(&self.name, cron, message);
        if let Some(zone) = &self.timezone {
            schedule = schedule.timezone(zone);
        }
        if let Some(written) = &self.catch_up {
            schedule = schedule.catch_up(CatchUp::parse(written).map_err(|problem| ("catch_up", problem))?);
        }
        if let Some(written) = &self.overlap {
            schedule = schedule.overlap(Overlap::parse(written).map_err(|problem| ("overlap", problem))?);
        }
        Declared::new(schedule)
    }

    fn envelope(&self) -> Checked<Envelope> {
        let text = || {
            let mut fields = BTreeMap::new();
            for (key, value) in &self.message {
                fields.insert(key.as_str(), to_raw_value(value)?);
            }
            if let Some(body) = &self.body {
                fields.insert("body", RawValue::from_string(body.clone())?);
            }
            serde_json::to_vec(&fields)
        };
        let text = text().map_err(|error| ("body", error.to_string()))?;
        let message: MessageJson = json::decode(&text).map_err(|error| ("", in_words(&error.to_string())))?;
        message.into_envelope()
    }
}

/// The position in JSON that nobody wrote is left out, and the keys of a message are not all that a schedule can have.
fn in_words(error: &str) -> String {
    let error = printable(error.rsplit_once(" at line ").map_or(error, |(cause, _)| cause));
    match error.split_once("unknown field ") {
        Some((_, rest)) => {
            let own = "expected one of `name`, `cron`, `timezone`, `catch_up`, `overlap`, ";
            format!("there is no key {}", rest.replacen(", expected one of ", &format!("; {own}"), 1))
        }
        None => error.into_owned(),
    }
}

/// The schedules that the settings list.
pub(crate) fn declared(settings: &[ScheduleSettings]) -> Result<Vec<Declared>, SettingsError> {
    let mut schedules: Vec<Declared> = Vec::new();
    for (index, written) in settings.iter().enumerate() {
        let wrong = |(field, problem): (&str, String)| {
            let key = format!("schedules[{index}].{field}");
            SettingsError::of(key.trim_end_matches('.'), problem_of(&written.name, &problem))
        };
        if schedules.iter().any(|earlier| earlier.definition.name == written.name) {
            return Err(wrong(("name", "an earlier schedule has this name".into())));
        }
        schedules.push(written.check().map_err(wrong)?);
    }
    Ok(schedules)
}
