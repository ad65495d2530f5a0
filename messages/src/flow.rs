//! What a message says about flow control: its tenant, priority, expiry and key.

use std::{fmt, str::FromStr, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Headers,
    command::{bad_header, timestamp},
    failure::Cause,
    names, text, time,
};

/// The longest tenant, in bytes.
pub const MAX_TENANT_BYTES: usize = 255;

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

// The crate `ackwell` exports this, so what rustdoc shows of it must not change.
/// Which commands get free slots first. A lower priority still gets one start in twenty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// For work that nobody waits for.
    Low = -1,
    /// The default.
    #[default]
    Normal = 0,
    /// For work that must pass a backlog.
    High = 1,
}

impl Priority {
    /// All of them, from the highest.
    pub const ALL: [Self; 3] = [Self::High, Self::Normal, Self::Low];

    /// `high`, `normal` or `low`.
    pub fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Normal => "normal",
            Self::Low => "low",
        }
    }
}

/// From the number by which priorities are stored and compared.
#[doc(hidden)]
impl From<i16> for Priority {
    fn from(rank: i16) -> Self {
        match rank {
            ..0 => Self::Low,
            0 => Self::Normal,
            1.. => Self::High,
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Priority {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|one| written.trim().eq_ignore_ascii_case(one.name()));
        found.ok_or_else(|| format!("`{}` is not a priority: write high, normal or low", quoted(written)))
    }
}

impl<'de> Deserialize<'de> for Priority {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The time from which a command no longer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// This time.
    At(DateTime<Utc>),
    /// This long after it is recorded.
    After(Duration),
}

impl FromStr for Expiry {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        time::parse(written).map(Self::At).or_else(|_| {
            let duration = time::parse_duration(written).map(Self::After);
            duration.map_err(|error| format!("{error}; a time such as 2027-03-06T12:00:00Z is also accepted"))
        })
    }
}

/// A command's key, with what it does when another command has that key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// The key itself.
    pub name: String,
    /// Whether it gives way to the other, in the place of replacing it.
    pub keep_first: bool,
    /// How far from the first arrival replacing may move the due time.
    pub max_delay: Option<Duration>,
}

/// The flow control headers of one message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    /// The tenant that its header names.
    pub tenant: Option<String>,
    /// Its own priority.
    pub priority: Option<Priority>,
    /// The priority of the command that sent it.
    pub inherited_priority: Option<Priority>,
    /// When it expires.
    pub expiry: Option<Expiry>,
    /// Its key.
    pub key: Option<Key>,
}

impl Flow {
    /// An empty header counts as absent.
    pub fn decode(headers: &Headers) -> Result<Self, Cause> {
        let expiry = match headers.get(names::EXPIRES).and_then(timestamp) {
            Some(at) => Some(Expiry::At(at)),
            None => read(headers, names::EXPIRES, str::parse)?,
        };
        let keep_first = read(headers, names::KEEP_FIRST, flag)?.unwrap_or_default();
        let max_delay = read(headers, names::MAX_DELAY, |it| time::parse_duration(it).map_err(|it| it.to_string()))?;
        let name = read(headers, names::KEY, |key| check_name(key, MAX_KEY_BYTES).map(|()| key.to_owned()))?;
        if name.is_none() && (keep_first || max_delay.is_some()) {
            let header = if keep_first { names::KEEP_FIRST } else { names::MAX_DELAY };
            return Err(bad_header(header, format!("has no effect without `{}`", names::KEY)));
        }
        Ok(Self {
            tenant: read(headers, names::TENANT, |it| check_name(it, MAX_TENANT_BYTES).map(|()| it.to_owned()))?,
            priority: read(headers, names::PRIORITY, str::parse)?,
            inherited_priority: read(headers, names::INHERITED_PRIORITY, str::parse)?,
            expiry,
            key: name.map(|name| Key { name, keep_first, max_delay }),
        })
    }

    /// Its priority, given that of its handler.
    pub fn priority_by(&self, handlers: Option<Priority>) -> Priority {
        self.priority.or(handlers).or(self.inherited_priority).unwrap_or_default()
    }
}

/// Checks a tenant or a key.
pub fn check_name(name: &str, max_bytes: usize) -> Result<(), String> {
    match name.len() {
        length if !(1..=max_bytes).contains(&length) => {
            Err(format!("has {length} bytes, and must have from 1 to {max_bytes}"))
        }
        _ if name.contains(char::is_control) => Err(format!("`{}` has a control character", quoted(name))),
        _ => Ok(()),
    }
}

fn read<T>(headers: &Headers, name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, Cause> {
    let Some(value) = headers.get(name).filter(|value| value.kind() != b'V') else { return Ok(None) };
    let written = match (value.bytes(), value.kind()) {
        (Some(bytes), _) => String::from_utf8(bytes.to_vec()).map_err(|_| bad_header(name, "is not UTF-8"))?,
        (None, b'A' | b'F') => return Err(bad_header(name, "must be a string or a number")),
        (None, _) => value.to_string(),
    };
    (!written.is_empty()).then(|| parse(&written).map_err(|problem| bad_header(name, problem))).transpose()
}

fn flag(written: &str) -> Result<bool, String> {
    match written.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(format!("`{}` is neither true nor false", quoted(written))),
    }
}

pub(crate) fn quoted(written: &str) -> String {
    text::printable(text::truncate(written, 80)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HeaderValue;

    fn decode(entries: &[(&str, &str)]) -> Result<Flow, Cause> {
        let mut headers = Headers::default();
        headers.extend(entries.iter().copied());
        Flow::decode(&headers)
    }

    #[test]
    fn headers_count_in_any_letter_case_and_as_any_fitting_type() {
        let mut headers = Headers::default();
        headers.extend([("Ackwell-Priority", " HIGH"), ("ACKWELL-KEY", "k"), ("ackwell-max-delay", "1m")]);
        headers.set_value(b"ackwell-tenant", HeaderValue::new(b'B', &[7]).unwrap());
        headers.set_value(b"ackwell-keep-first", HeaderValue::new(b't', &[1]).unwrap());
        headers.set_value(b"ackwell-expires", HeaderValue::new(b'T', &60_u64.to_be_bytes()).unwrap());
        let expected = Flow {
            tenant: Some("7".into()),
            priority: Some(Priority::High),
            inherited_priority: None,
            expiry: DateTime::from_timestamp(60, 0).map(Expiry::At),
            key: Some(Key { name: "k".into(), keep_first: true, max_delay: Some(Duration::from_secs(60)) }),
        };
        assert_eq!(Flow::decode(&headers), Ok(expected));
        assert_eq!(decode(&[(names::TENANT, ""), (names::KEY, ""), (names::KEEP_FIRST, "False")]), Ok(Flow::default()));
    }

    #[test]
    fn a_bad_header_is_named_with_its_cause() {
        let (tenant, key) = ("t".repeat(MAX_TENANT_BYTES + 1), "k".repeat(MAX_KEY_BYTES + 1));
        for (header, value, cause) in [
            (names::PRIORITY, "urgent", "high, normal or low"),
            (names::EXPIRES, "90", "with a unit"),
            (names::EXPIRES, "01.03.2026", "2027-03-06"),
            (names::TENANT, &tenant, "256 bytes"),
            (names::TENANT, "a\nb", "control character"),
            (names::KEY, &key, "1025 bytes"),
            (names::KEEP_FIRST, "perhaps", "neither true nor false"),
            (names::KEEP_FIRST, "true", "without `ackwell-key`"),
            (names::MAX_DELAY, "5s", "without `ackwell-key`"),
        ] {
            let message = decode(&[(header, value)]).unwrap_err().message;
            assert!(message.contains(header) && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn the_messages_priority_wins_over_the_handlers_and_that_over_the_senders() {
        let (high, low) = (Some(Priority::High), Some(Priority::Low));
        for (priority, handlers, inherited_priority, expected) in [
            (Some(Priority::Normal), high, high, Priority::Normal),
            (None, low, high, Priority::Low),
            (None, None, high, Priority::High),
            (None, None, None, Priority::Normal),
        ] {
            assert_eq!(Flow { priority, inherited_priority, ..Flow::default() }.priority_by(handlers), expected);
        }
    }
}
