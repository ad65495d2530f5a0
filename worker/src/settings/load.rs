//! Reads settings from a file and the environment.

use std::path::Path;

use ackwell_messages::text;
use config::{Config, ConfigError, File, FileFormat};

use super::{Settings, Values};
use crate::text_file;

const DEFAULT_FILE: &str = "ackwell.toml";

/// Other variables that start with `ACKWELL_` are left alone: the command line has some, and Kubernetes adds more.
const TOP_LEVEL: [&str; 6] = ["fleet", "database_url", "database_connections", "amqp_url", "amqp_ca_file", "handlers"];

/// A setting that is unknown, has a bad value, or does not fit with another. The text names it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(String);

impl SettingsError {
    pub(crate) fn new(problem: String) -> Self {
        Self(problem)
    }

    pub(crate) fn of(key: &str, problem: impl std::fmt::Display) -> Self {
        Self(format!("setting `{key}`: {problem}"))
    }
}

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
        let toml = file.map(text_file::read).transpose().map_err(SettingsError)?.unwrap_or_default();
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::from_sources(&toml, variables.collect(), overrides)
    }

    fn from_sources(
        toml: &str,
        variables: Vec<(String, String)>,
        overrides: &[(&str, String)],
    ) -> Result<Self, SettingsError> {
        let mut builder = Config::builder().add_source(File::from_str(toml, FileFormat::Toml));
        for (name, value) in variables {
            let Some((key, value)) = from_variable(&name, value)? else { continue };
            // A list, such as the handlers or the tokens, is written as in the file.
            builder = if value.starts_with('[') && key != "http.listen" {
                builder.add_source(File::from_str(&format!("{key} = {value}"), FileFormat::Toml))
            } else {
                builder.set_override(key, value).map_err(explain)?
            };
        }
        for (key, value) in overrides {
            builder = builder.set_override(*key, value.as_str()).map_err(explain)?;
        }
        let config = builder.build().map_err(explain)?;
        let values: Values = serde_path_to_error::deserialize(config).map_err(|error| {
            let key = error.path().to_string();
            SettingsError::of(&key, problem(error.into_inner()))
        })?;
        values.checked().map(Self)
    }
}

/// `ACKWELL_HEAVY__CLUSTER_LIMIT` sets `heavy.cluster_limit`, and `ACKWELL_DATABASE_URL_FILE` names a file that holds
/// `database_url`.
fn from_variable(name: &str, value: String) -> Result<Option<(String, String)>, SettingsError> {
    let Some(key) = name.strip_prefix("ACKWELL_").map(|key| key.to_lowercase().replace("__", ".")) else {
        return Ok(None);
    };
    if let Some(key @ ("database_url" | "amqp_url" | "auth.tokens" | "handlers")) = key.strip_suffix("_file") {
        let value = text_file::read(Path::new(value.trim())).map_err(|error| SettingsError::of(name, error))?;
        return Ok(Some((key.to_owned(), value.trim().to_owned())));
    }
    let is_setting = key.contains('.') || TOP_LEVEL.contains(&key.as_str());
    Ok((is_setting && !value.trim().is_empty()).then(|| (key, value.trim().to_owned())))
}

/// The parser quotes the line that it stumbled on, which may hold a password. Only its place and reason are kept.
fn explain(error: ConfigError) -> SettingsError {
    let text = error.to_string();
    let quoted = |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
    let kept: Vec<_> = text.lines().filter(|line| !quoted(line) && !line.trim().is_empty()).collect();
    SettingsError(format!("the settings cannot be read: {}", text::printable(&kept.join(": "))))
}

fn problem(error: ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => problem(*error),
        // The value is left out, as it may be a secret in the wrong place.
        ConfigError::Type { expected, .. } => format!("expected {expected}"),
        other => {
            let text = other.to_string();
            match text.split_once(", expected ") {
                Some((unknown, known)) if unknown.starts_with("unknown field") => suggest(unknown, known),
                Some((found, expected)) if found.starts_with("invalid type") => format!("expected {expected}"),
                _ => text,
            }
        }
    }
}

fn suggest(unknown: &str, known: &str) -> String {
    let unknown = unknown.split('`').nth(1).unwrap_or_default().to_lowercase();
    let scored = known.split('`').skip(1).step_by(2).map(|key| (strsim::jaro_winkler(&unknown, key), key));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.8 => format!("there is no such setting; did you mean `{nearest}`?"),
        _ => format!("there is no such setting; expected {known}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URLS: &str = "database_url = 'postgres://a:s3cret@db/a'\namqp_url = 'amqp://a:s3cret@mq'\n";

    fn error(toml: &str) -> String {
        Settings::from_toml(&format!("{URLS}{toml}")).unwrap_err().to_string()
    }

    #[test]
    fn the_environment_wins_and_other_variables_are_left_alone() {
        let variables = [
            ("ACKWELL_HEAVY__CLUSTER_LIMIT", "2"),
            ("ACKWELL_FLEET", "shop"),
            ("ACKWELL_AMQP_URL", "amqp://a:x,y@one, amqp://two"),
            ("ACKWELL_HANDLERS", "[{ type = 'A', exec = ['true'] }]"),
            ("ACKWELL_PORT", "tcp://10.0.0.1:80"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
        let toml = format!("{URLS}[heavy]\ncluster_limit = 5");
        let Settings(values) = Settings::from_sources(&toml, variables, &[]).unwrap();
        assert_eq!((values.heavy.cluster_limit, values.queues.commands.as_str()), (2, "shop.commands"));
        assert_eq!(
            values.amqp_url.iter().map(|url| url.expose()).collect::<Vec<_>>(),
            ["amqp://a:x,y@one", "amqp://two"]
        );
        assert_eq!(values.handlers[0].command_type, "A");
    }

    #[test]
    fn a_mistake_names_its_setting() {
        for (toml, words) in [
            ("[heavy]\ncluster_limt = 1", ["`heavy.cluster_limt`", "did you mean `cluster_limit`"]),
            ("[commands]\ngrace = 30", ["`commands.grace`", "unit"]),
            ("[commands]\ngrace = '500ms'", ["`commands.grace`", "1s"]),
            ("[commands]\nconcurrency = 'many'", ["`commands.concurrency`", "integer"]),
            ("[heavy]\nqueued_limit = 7", ["`heavy.queued_limit`", "8"]),
            ("[queues]\nheavy = 'error'", ["`queues.error`", "`queues.heavy`"]),
            ("[[handlers]]\ntype = 'A'", ["`handlers[0]`", "`url` or `exec`"]),
        ] {
            let error = error(toml);
            assert!(words.iter().all(|word| error.contains(word)), "{error}");
        }
    }

    #[test]
    fn no_error_shows_a_secret() {
        for toml in ["fleet = \"s3cret", "[auth]\ntokens = ['s3cret']", "database_connections = 's3cret'"] {
            assert!(!error(toml).contains("s3cret"), "{}", error(toml));
        }
        assert!(!format!("{:?}", Settings::from_toml(URLS).unwrap()).contains("s3cret"));
    }
}
