//! Finds variables that are surely meant as settings, but name none and so would be ignored.

use config::Config;

use super::{Values, sources};
use crate::support::setting::SettingsError;

/// Kubernetes sets variables such as `ACKWELL_HTTP_PORT` for a Service whose name starts with `ackwell-`.
fn is_from_kubernetes(words: &[&str]) -> bool {
    words.contains(&"port") || words.ends_with(&["service", "host"])
}

/// `variable` gives no setting.
pub(super) fn check(variable: &str, value: &str) -> Result<(), SettingsError> {
    let Some(flat) = sources::key_of(variable).filter(|_| !value.trim().is_empty()) else { return Ok(()) };
    let words: Vec<_> = flat.split('_').collect();
    if is_from_kubernetes(&words) {
        return Ok(());
    }
    let letters = |key: &str| key.replace(['_', '.'], "");
    let (stem, suffix) = flat.strip_suffix("_file").map_or((flat.as_str(), ""), |stem| (stem, "_FILE"));
    let keys = keys_under("");
    let distances = keys.iter().flat_map(|key| {
        let distance = |written| strsim::damerau_levenshtein(&letters(key), &letters(written));
        // `ACKWELL_CLUSTER_LIMIT` lacks only its table's name.
        let is_last_part = words.len() > 1 && key.ends_with(&format!(".{stem}"));
        [(distance(&flat), key, ""), (if is_last_part { 1 } else { distance(stem) }, key, suffix)]
    });
    let name = ackwell_messages::text::printable(variable);
    if let Some((_, key, suffix)) = distances.filter(|(distance, key, _)| *distance <= 1 + key.len() / 12).min() {
        let right = format!("ACKWELL_{}{suffix}", key.replace('.', "__").to_uppercase());
        return Err(SettingsError::of(key, format!("{name} would be ignored: write {right}")));
    }
    let table = format!("{}.", words[0]);
    let of_table: Vec<_> = keys.iter().filter_map(|key| key.strip_prefix(&table)).collect();
    if of_table.is_empty() {
        return Ok(());
    }
    let start = words[0].to_uppercase();
    let names = of_table.join(", ").replace('.', "__").to_uppercase();
    Err(SettingsError::new(format!("{name} names no setting: after ACKWELL_{start}__ write one of {names}")))
}

/// Every dotted key that starts with `table`. serde tells a table's keys only in its complaint about an unknown one.
fn keys_under(table: &str) -> Vec<String> {
    let probe = Config::builder().set_override(format!("{table}-"), "1").and_then(|layers| layers.build());
    let complaint = probe.and_then(Config::try_deserialize::<Values>).err().map(|error| error.to_string());
    let complaint = complaint.unwrap_or_default();
    let Some((_, known)) = complaint.split_once("unknown field `-`, expected") else { return Vec::new() };
    let known = known.split(" for key ").next().unwrap_or_default();
    let keys = known.split('`').skip(1).step_by(2).map(|name| format!("{table}{name}"));
    keys.flat_map(|key| Some(keys_under(&format!("{key}."))).filter(|inner| !inner.is_empty()).unwrap_or(vec![key]))
        .collect()
}
