//! A handler's part in a saga. The settings of remote handlers state it too.

use std::fmt;

use ackwell_messages::{
    flow,
    sagas::{MAX_NAME_BYTES, Pointer},
    text,
};
use bytes::Bytes;
use serde::Deserialize;
use uuid::Uuid;

use crate::support::setting::{keyword, optional_count};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { type = "Order", key = "/order" }"#)]
pub(crate) struct SagaRole {
    #[serde(rename = "type")]
    pub saga_type: String,
    pub key: Option<String>,
    #[serde(default)]
    pub starts: bool,
    #[serde(default, deserialize_with = "keyword")]
    pub not_found: NotFound,
    #[serde(default, deserialize_with = "optional_count")]
    pub version: Option<u32>,
}

/// What happens to a message that finds no open saga and cannot start one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NotFound {
    /// It waits for the start, and fails after `sagas.wait_for_start`. If the saga has completed, it is ignored.
    #[default]
    Wait,
    /// It is ignored.
    Ignore,
    /// The message fails, even if the saga has completed.
    Fail,
}

/// What a saga's remote handler gets in the place of the message's body. It is kept in the run's context.
pub(crate) struct SagaInput {
    pub body: Bytes,
    pub memo: SagaMemo,
}

/// What a remote handler's lease says about its saga, for whichever worker applies its receipt. The store does not have the
/// id of a saga that is only starting, nor the version of the handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SagaMemo {
    pub id: Uuid,
    pub version: u32,
}

impl SagaMemo {
    /// Among the parts of a lease.
    pub fn find(memo: &str) -> Option<Self> {
        let (id, version) = memo.split('.').find_map(|part| part.strip_prefix('s'))?.split_once('v')?;
        Some(Self { id: id.parse().ok()?, version: version.parse().ok()? })
    }
}

impl fmt::Display for SagaMemo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, ".s{}v{}", self.id.simple(), self.version)
    }
}

impl SagaRole {
    pub fn pointer(&self) -> Pointer<'_> {
        Pointer { saga_type: &self.saga_type, key: self.key.as_deref() }
    }

    /// The version of the state that the handler writes.
    pub fn version(&self) -> u32 {
        self.version.unwrap_or(1)
    }

    fn check(&self) -> Result<(), String> {
        flow::check_name(&self.saga_type, MAX_NAME_BYTES).map_err(|problem| format!("its saga's type {problem}"))?;
        let problem = match &self.key {
            _ if self.saga_type.contains([':', '/', '\\']) || self.saga_type.trim() != self.saga_type => {
                "a saga's type must have no `:`, no slash, and no leading or trailing space"
            }
            _ if self.version == Some(0) => "a saga's `version` starts at 1",
            Some(key) if !key.starts_with('/') => "a saga's `key` must be a JSON pointer, such as /order",
            None if self.starts => "a handler that starts a saga needs its `key`",
            _ => return Ok(()),
        };
        Err(problem.into())
    }
}

/// Checks the roles of one worker's handlers. Each comes with its handler's type.
pub(crate) fn check_all(roles: &[(&str, &SagaRole)]) -> Result<(), String> {
    for (command_type, role) in roles {
        let wrong = |problem| format!("the handler for `{}`: {problem}", text::printable(command_type));
        role.check().map_err(wrong)?;
        let is_older = |other: &SagaRole| other.saga_type == role.saga_type && other.version() < role.version();
        if let Some((older, other)) = roles.iter().find(|(_, other)| is_older(other)) {
            return Err(wrong(format!(
                "it has version {} of the saga `{}`, and the handler for `{}` has {}. Give them the same `version`",
                role.version(),
                role.saga_type,
                text::printable(older),
                other.version()
            )));
        }
    }
    Ok(())
}
