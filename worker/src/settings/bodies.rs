//! Keeps the bodies of the schedules' messages as they were written. Each becomes JSON text, which nothing tidies.

use std::collections::BTreeMap;

use ackwell_messages::text::printable;
use config::{Map, Value, ValueKind};
use serde_json::value::{RawValue, to_raw_value};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

const LIST: &str = "schedules";

fn is_body(key: &str) -> bool {
    key.eq_ignore_ascii_case("body")
}

/// Changes the bodies in `file`, which was read from `toml`. That is read again, as `file` has rounded the numbers.
pub(super) fn keep_in_toml(toml: &str, file: &mut Map<String, Value>) -> Result<(), String> {
    for (list_key, list) in file.iter_mut().filter(|(key, _)| key.eq_ignore_ascii_case(LIST)) {
        let ValueKind::Array(schedules) = &mut list.kind else { continue };
        let written = DeValue::Table(DeTable::parse(toml).map_err(|error| error.message().to_owned())?.into_inner());
        for (index, schedule) in schedules.iter_mut().enumerate() {
            let ValueKind::Table(fields) = &mut schedule.kind else { continue };
            let name = fields.get("name").map(Value::to_string).unwrap_or_default();
            for (key, body) in fields.iter_mut().filter(|(key, _)| is_body(key)) {
                let json =
                    || to_json(written.get(list_key.as_str())?.get_ref().get(index)?.get_ref().get(key.as_str())?);
                let refusal =
                    || format!("the body of the schedule `{}` has inf or nan, which JSON lacks", printable(&name));
                *body = json().ok_or_else(refusal)?.into();
            }
        }
    }
    Ok(())
}

/// Keys keep their order, and decimal numbers their digits. A date becomes text.
fn to_json(value: &Spanned<DeValue<'_>>) -> Option<String> {
    let text = |text: &str| serde_json::Value::from(text).to_string();
    Some(match value.get_ref() {
        DeValue::String(string) => text(string),
        DeValue::Datetime(time) => text(&time.to_string()),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string(),
        DeValue::Float(number) if number.as_str().ends_with(char::is_alphabetic) => return None,
        DeValue::Float(number) => number.as_str().trim_start_matches('+').to_owned(),
        DeValue::Array(items) => format!("[{}]", items.iter().map(to_json).collect::<Option<Vec<_>>>()?.join(",")),
        DeValue::Table(table) => {
            let mut entries = Vec::from_iter(table.iter());
            entries.sort_by_key(|(key, _)| key.span().start);
            let entries = entries.into_iter().map(|(key, value)| Some(text(key.get_ref()) + ":" + &to_json(value)?));
            format!("{{{}}}", entries.collect::<Option<Vec<_>>>()?.join(","))
        }
    })
}

/// Changes the bodies in the JSON of the setting `key`, digit for digit. `None` if it is no list of schedules.
pub(super) fn keep_in_json(key: &str, json: &str) -> Option<String> {
    let mut schedules: Vec<BTreeMap<String, Box<RawValue>>> =
        serde_json::from_str(json).ok().filter(|_| key == LIST)?;
    for (_, body) in schedules.iter_mut().flatten().filter(|(key, _)| is_body(key)) {
        *body = to_raw_value(body.get()).ok()?;
    }
    serde_json::to_string(&schedules).ok()
}
