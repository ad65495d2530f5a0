//! The `[[limits]]` settings.

use ackwell_messages::{
    limit::{Limit, Per},
    text::printable,
};
use serde::Deserialize;

use crate::support::setting::SettingsError;

/// The values are read as text, so that the error for a bad one can name its limit.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LimitSettings {
    name: String,
    concurrency: Option<String>,
    rate: Option<String>,
    burst: Option<String>,
    per: Option<String>,
}

/// The limits that the settings list, with no types yet.
pub(crate) fn declared(settings: &[LimitSettings]) -> Result<Vec<Limit>, SettingsError> {
    let mut limits: Vec<Limit> = Vec::new();
    for (index, LimitSettings { name, concurrency, rate, burst, per }) in settings.iter().enumerate() {
        let wrong = |field: &str, problem: String| {
            SettingsError::of(&format!("limits[{index}]{field}"), format!("the limit `{}`: {problem}", printable(name)))
        };
        let count = |field, written: &Option<String>| {
            let count = written.as_ref().map(|written| written.trim().parse::<u32>()).transpose();
            count.map_err(|_| wrong(field, "expected a whole number of 1 or more, with no unit or separator".into()))
        };
        let limit = Limit {
            name: name.clone(),
            concurrency: count(".concurrency", concurrency)?,
            rate: rate.as_deref().map(str::parse).transpose().map_err(|problem| wrong(".rate", problem))?,
            burst: count(".burst", burst)?.unwrap_or(1),
            per: per.as_deref().map_or(Ok(Per::Fleet), str::parse).map_err(|problem| wrong(".per", problem))?,
            types: Vec::new(),
        };
        limit.check().map_err(|problem| wrong("", problem))?;
        if limits.iter().any(|earlier| earlier.name == *name) {
            return Err(wrong(".name", "an earlier limit has this name".into()));
        }
        limits.push(limit);
    }
    Ok(limits)
}
