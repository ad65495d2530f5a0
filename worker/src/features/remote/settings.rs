//! The `[[handlers]]` settings.

use std::{collections::BTreeMap, time::Duration};

use ackwell_engine::handler::HandlerOptions;
use ackwell_messages::flow::Priority;
use serde::Deserialize;

use crate::{
    features::saga_role::SagaRole,
    support::setting::{Secret, SettingsError, at_least, between, list, optional_count, optional_duration},
};

/// A handler in another language: a URL or a program.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RemoteHandler {
    #[serde(rename = "type")]
    pub command_type: String,
    pub url: Option<Secret>,
    pub exec: Option<Vec<String>>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    #[serde(default, deserialize_with = "optional_count")]
    pub max_header_bytes: Option<u32>,
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
    /// Variables of the worker's own that the program gets too.
    #[serde(default, deserialize_with = "list")]
    pub pass_env: Vec<String>,
    #[serde(default)]
    pub heavy: bool,
    pub aggregate: Option<String>,
    pub saga: Option<SagaRole>,
    #[serde(default, deserialize_with = "list")]
    pub limits: Vec<String>,
    pub tenant: Option<String>,
    pub priority: Option<Priority>,
    #[serde(default, deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    #[serde(default, deserialize_with = "optional_count")]
    pub max_attempts: Option<u32>,
    #[serde(default, deserialize_with = "optional_duration")]
    pub retry_delay: Option<Duration>,
    #[serde(default)]
    pub hold_after_failure: Option<bool>,
}

impl RemoteHandler {
    pub(super) fn check(&self, key: &str) -> Result<(), SettingsError> {
        if self.command_type.is_empty() || self.command_type.trim() != self.command_type {
            return Err(SettingsError::of(
                &format!("{key}.type"),
                "expected a type's name, with no leading or trailing space",
            ));
        }
        if self.aggregate.as_ref().is_some_and(|pointer| !pointer.is_empty() && !pointer.starts_with('/')) {
            return Err(SettingsError::of(&format!("{key}.aggregate"), "expected a JSON pointer, such as /order/id"));
        }
        if self.tenant.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
            return Err(SettingsError::of(&format!("{key}.tenant"), "expected a JSON pointer, such as /customer"));
        }
        between(&format!("{key}.max_attempts"), self.max_attempts.unwrap_or(1), 1..=1_000_000)?;
        between(&format!("{key}.max_header_bytes"), self.max_header_bytes.unwrap_or(4096), 4096..=1 << 20)?;
        at_least(&format!("{key}.timeout"), self.timeout.unwrap_or(Duration::MAX), Duration::from_millis(1))?;
        let problem = match (&self.url, &self.exec) {
            _ if self.saga.is_some() && (self.heavy || self.aggregate.is_some()) => HandlerOptions::SAGA_HAS_OWN_ORDER,
            (Some(_), Some(_)) | (None, None) => "a handler needs either `url` or `exec`",
            (Some(_), None) if !self.env.is_empty() => "`env` applies only to `exec`; with a `url`, use `headers`",
            (Some(_), None) if !self.pass_env.is_empty() => "`pass_env` goes with `exec`",
            (None, Some(_)) if !self.headers.is_empty() => "`headers` goes with `url`; `exec` takes `env`",
            (None, Some(_)) if self.max_header_bytes.is_some() => "`max_header_bytes` goes with `url`",
            (None, Some(exec)) if exec.is_empty() => "`exec` needs a program, such as [\"python3\", \"handler.py\"]",
            _ => return Ok(()),
        };
        Err(SettingsError::of(key, problem))
    }
}
