//! How secrets, numbers, durations and lists are written in the settings, and the error for a wrong one.

use std::{fmt, net::SocketAddr, ops::RangeInclusive, path::Path, str::FromStr, time::Duration};

use ackwell_messages::time::parse_duration;
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize, Deserializer,
    de::{Error, IntoDeserializer},
};

use crate::support::text_file;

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

/// Text that `Debug` hides. It is written as a string, or as `{ file = "path" }`.
#[derive(Clone, Default)]
pub(crate) struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.trim().into())
    }
}

impl From<&Secret> for SecretString {
    fn from(secret: &Secret) -> Self {
        secret.0.clone()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[secret]")
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or { file = \"path\" }")]
enum WrittenText {
    Text(String),
    File { file: String },
}

impl WrittenText {
    fn read<E: Error>(self) -> Result<Secret, E> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::File { file } => text_file::read_value(Path::new(&file)).map(Secret::from).map_err(E::custom),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        WrittenText::deserialize(deserializer)?.read()
    }
}

/// One of an enum's lower-case names, in any case.
pub(crate) fn keyword<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}

pub(crate) fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let written = String::deserialize(deserializer)?.trim().to_lowercase().replace("localhost", "127.0.0.1");
    let expected = "expected an address and a port, such as 127.0.0.1:33333, or 0.0.0.0:33333 for every interface";
    written.parse().map_err(|_| D::Error::custom(expected))
}

/// Digits alone. The `config` crate would read `true` and `"on"` as 1.
pub(crate) fn count<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<T, D::Error> {
    let number = String::deserialize(deserializer).ok().and_then(|text| text.trim().parse().ok());
    number.ok_or_else(|| D::Error::custom("expected an integer of 0 or more, with no unit or separator"))
}

pub(crate) fn optional_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    count(deserializer).map(Some)
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub(crate) fn optional_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

/// A list, or one string with commas between the items, which is how the environment gives one.
pub(crate) fn list<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: From<String>,
{
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Written {
        One(WrittenText),
        Many(Vec<WrittenText>),
    }
    match Written::deserialize(deserializer)? {
        Written::Many(items) => items.into_iter().map(|item| Ok(item.read()?.expose().to_owned().into())).collect(),
        Written::One(text) => Ok(split(text.read()?.expose()).into_iter().map(T::from).collect()),
    }
}

fn split(text: &str) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    for part in text.split([',', '\n']).map(str::trim).filter(|part| !part.is_empty()) {
        match items.last_mut() {
            // A comma within a URL's password starts no new item.
            Some(url) if url.contains("://") && !part.contains("://") => *url += &format!(",{part}"),
            _ => items.push(part.to_owned()),
        }
    }
    items
}

pub(crate) fn between<T: PartialOrd + fmt::Display>(
    key: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), SettingsError> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(SettingsError::of(key, format!("must be from {} to {}, not {value}", range.start(), range.end())))
}

pub(crate) fn at_least(key: &str, value: Duration, least: Duration) -> Result<(), SettingsError> {
    if value < least { Err(SettingsError::of(key, format!("must be at least {least:?}"))) } else { Ok(()) }
}
