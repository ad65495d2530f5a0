//! Reads settings from a file and the environment.

use std::{collections::BTreeMap, path::Path};

use ackwell_messages::text::printable;
use config::{Config, ConfigError};

use super::{Settings, Values, misspelt, sources};
use crate::support::{setting::SettingsError, text_file};

const DEFAULT_FILE: &str = "ackwell.toml";
const UNKNOWN: &str = "there is no such setting";

impl Settings {
    /// Reads `file`, or else `ackwell.toml` if there is one, and then the `ACKWELL_*` variables, which win.
    pub fn load(file: Option<&Path>) -> Result<Self, SettingsError> {
        Self::load_with(file, &[])
    }

    /// Reads TOML alone, and nothing from the environment.
    pub fn from_toml(toml: &str) -> Result<Self, SettingsError> {
        Self::from_sources(toml, Vec::new(), &[])
    }

    /// As [`Settings::load`], with `overrides` (dotted keys) winning over both.
    pub(crate) fn load_with(file: Option<&Path>, overrides: &[(&str, String)]) -> Result<Self, SettingsError> {
        let file = file.or(Some(Path::new(DEFAULT_FILE)).filter(|default| default.exists()));
        let toml = file.map(text_file::read).transpose().map_err(SettingsError::new)?.unwrap_or_default();
        Self::from_sources(&toml, variables()?, overrides)
    }

    /// Whether a variable gives the setting with this dotted key.
    #[cfg(feature = "cli")]
    pub(crate) fn is_in_environment(key: &str) -> bool {
        let gives = |(name, value): (String, String)| {
            sources::from_variable(&name, &value).is_ok_and(|given| given.is_some_and(|(given, _)| given == key))
        };
        variables().unwrap_or_default().into_iter().any(gives)
    }

    fn from_sources(
        toml: &str,
        variables: Vec<(String, String)>,
        overrides: &[(&str, String)],
    ) -> Result<Self, SettingsError> {
        let file = sources::from_toml(toml)
            .map_err(|problem| SettingsError::new(format!("the settings cannot be read: {problem}")))?;
        let (mut layers, mut given) = (Config::builder(), BTreeMap::new());
        for (key, value) in file {
            layers = layers.set_default(&key, value).map_err(|_| SettingsError::of(&printable(&key), UNKNOWN))?;
        }
        for (name, value) in variables {
            let Some((key, value)) = sources::from_variable(&name, &value)? else {
                misspelt::check(&name, &value)?;
                continue;
            };
            if let Some(other) = given.insert(key.clone(), name.clone()) {
                return Err(SettingsError::of(&key, format!("both {other} and {name} are set; keep one")));
            }
            let unknown = |_| SettingsError::of(&printable(&key), format!("{UNKNOWN} (from {})", printable(&name)));
            layers = layers.set_override(&key, value).map_err(unknown)?;
        }
        let layers = overrides.iter().try_fold(layers, |layers, (key, value)| layers.set_override(key, value.as_str()));
        let config = layers.and_then(|layers| layers.build()).map_err(|error| SettingsError::new(error.to_string()))?;
        let values: Values = serde_path_to_error::deserialize(config).map_err(|error| {
            let key = error.path().to_string();
            let variable = given.iter().find(|(given, _)| key.starts_with(*given) || given.starts_with(&key));
            let source = variable.map(|(_, name)| format!(" (from {name})")).unwrap_or_default();
            SettingsError::of(&key, problem(&key, error.into_inner()) + &source)
        })?;
        values.checked().map(Self)
    }
}

/// The variables that start with `ACKWELL_`.
fn variables() -> Result<Vec<(String, String)>, SettingsError> {
    let all = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    all.filter(|(name, _)| sources::key_of(name).is_some())
        .map(|(name, value)| match value.into_string() {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(SettingsError::new(format!("the value of {} is not UTF-8", printable(&name)))),
        })
        .collect()
}

fn problem(key: &str, error: ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => problem(key, *error),
        // The value is left out, as it may be a secret in the wrong place.
        ConfigError::Type { expected, .. } => expectation(key, expected),
        ConfigError::NotFound(path) => format!("`{}` is missing", path.rsplit([']', '.']).next().unwrap_or_default()),
        other => {
            let text = other.to_string();
            match text.split_once(", expected ") {
                Some((unknown, known)) if unknown.starts_with("unknown field") => suggest(unknown, known),
                Some((found, expected))
                    if found.starts_with("invalid type") || found.starts_with("unknown variant") =>
                {
                    expectation(key, expected)
                }
                _ => text,
            }
        }
    }
}

fn expectation(key: &str, expected: &str) -> String {
    match expected {
        "a sequence" if key.ends_with("exec") => r#"expected a list, such as ["python3", "handler.py"]"#.into(),
        "a sequence" => format!("expected a list of tables, each under [[{key}]]"),
        _ if expected.starts_with("struct ") => "expected a table".into(),
        _ => format!("expected {expected}"),
    }
}

fn suggest(unknown: &str, known: &str) -> String {
    let unknown = unknown.split('`').nth(1).unwrap_or_default();
    let keys = || known.split('`').skip(1).step_by(2);
    let nearest = keys().map(|key| (strsim::jaro_winkler(unknown, key), key)).max_by(|a, b| a.0.total_cmp(&b.0));
    let advice = match (unknown.strip_suffix("_file").filter(|stem| keys().any(|key| key == *stem)), nearest) {
        _ if sources::TOP_LEVEL.contains(&unknown) => "move it above the first [table]".into(),
        (Some(stem), _) => format!("to read a secret from a file, write {stem} = {{ file = \"path\" }}"),
        (_, Some((score, nearest))) if score > 0.8 => format!("did you mean `{nearest}`?"),
        _ => format!("expected {known}"),
    };
    format!("{UNKNOWN}; {advice}")
}

#[cfg(test)]
mod tests;
