//! Reads the file and the variables so that each setting has one spelling. The `config` crate then layers them.

use std::path::Path;

use ackwell_messages::text::printable;
use config::{FileFormat, Format, Map, Value, ValueKind};

use super::bodies;
use crate::support::{setting::SettingsError, text_file};

/// The settings outside any table. Not every variable that starts with `ACKWELL_` is a setting: the command line has
/// some, and Kubernetes adds more.
pub(super) const TOP_LEVEL: [&str; 9] = [
    "fleet",
    "database_url",
    "database_connections",
    "amqp_url",
    "amqp_ca_file",
    "limits",
    "handlers",
    "schedules",
    "sources",
];

/// Tables whose keys are the user's own names.
const VERBATIM: [&str; 2] = ["headers", "env"];

/// The error says where and why, and quotes nothing, as the line may hold a password.
pub(super) fn from_toml(toml: &str) -> Result<Map<String, Value>, String> {
    let toml = toml.replace("\r\n", "\n").replace('\r', "\n");
    let mut table = FileFormat::Toml.parse(None, &toml).map_err(|error| {
        let text = error.to_string();
        let quoted = |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
        let kept: Vec<_> = text.lines().filter(|line| !quoted(line) && !line.trim().is_empty()).collect();
        let line = text.lines().filter(quoted).find_map(|line| Some(line.split_once("| ")?.1)).unwrap_or_default();
        let backslash = line.contains('\\').then_some("write text that has backslashes in single quotes");
        let hint = text_file::oddity(line).or(backslash).map(|hint| format!("; {hint}")).unwrap_or_default();
        printable(&(kept.join(": ") + &hint)).into_owned()
    })?;
    bodies::keep_in_toml(&toml, &mut table)?;
    tidy_table(table, false)
}

/// Keys are put in lower case.
fn tidy_table(table: Map<String, Value>, keep_keys: bool) -> Result<Map<String, Value>, String> {
    let mut tidied = Map::new();
    for (key, value) in table {
        let key = if keep_keys { key } else { key.to_lowercase().replace('-', "_") };
        if tidied.insert(key.clone(), tidy(value, VERBATIM.contains(&key.as_str()))?).is_some() {
            return Err(format!("`{}` is there twice, in different spellings", printable(&key)));
        }
    }
    Ok(tidied)
}

/// Numbers become text, which is read strictly: as a number, 7 would pass for `true`.
fn tidy(value: Value, keep_keys: bool) -> Result<Value, String> {
    Ok(match value.kind {
        ValueKind::Table(table) => tidy_table(table, keep_keys)?.into(),
        ValueKind::Array(items) => {
            items.into_iter().map(|item| tidy(item, false)).collect::<Result<Vec<_>, _>>()?.into()
        }
        ValueKind::Nil | ValueKind::Boolean(_) => value,
        ValueKind::Float(number) => format!("{number:?}").into(),
        other => other.to_string().into(),
    })
}

/// `ACKWELL_HEAVY__CLUSTER_LIMIT` gives `heavy.cluster_limit`.
pub(super) fn key_of(variable: &str) -> Option<String> {
    variable.strip_prefix("ACKWELL_").map(|key| key.to_lowercase().replace("__", "."))
}

/// The setting that a variable gives, if any. With `_FILE` after its name, it names a file that holds the value.
pub(super) fn from_variable(name: &str, value: &str) -> Result<Option<(String, Value)>, SettingsError> {
    let is_setting = |key: &str| key.contains('.') || TOP_LEVEL.contains(&key);
    let (Some(key), value) = (key_of(name), unquoted(value.trim())) else { return Ok(None) };
    let bad = |problem| SettingsError::new(format!("{}: {problem}", printable(name)));
    let (key, value) = match key.strip_suffix("_file") {
        _ if value.is_empty() => return Ok(None),
        Some(key) if is_setting(key) => (key.to_owned(), text_file::read_value(Path::new(value)).map_err(bad)?),
        _ if is_setting(&key) => (key, value.to_owned()),
        _ => return Ok(None),
    };
    let value = value.trim();
    if !value.starts_with('[') || ["http.listen", "log.level"].contains(&key.as_str()) {
        return Ok(Some((key, value.into())));
    }
    let list = match serde_json::from_str(bodies::keep_in_json(&key, value).as_deref().unwrap_or(value)) {
        Ok(json) => tidy(json, false),
        Err(_) => {
            // The name matters, as the bodies of schedules are found by it.
            let name = if TOP_LEVEL.contains(&key.as_str()) { key.as_str() } else { "a" };
            from_toml(&format!("{name}={value}")).map(|mut table| table.remove(name).unwrap_or_default())
        }
    };
    Ok(Some((key, list.map_err(|problem| bad(format!("expected a list in TOML or JSON: {problem}")))?)))
}

/// `docker run --env-file` keeps the quotes that a shell would take off.
fn unquoted(value: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}
