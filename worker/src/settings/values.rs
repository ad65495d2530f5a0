//! How secrets, durations and lists are written.

use std::{fmt, path::Path, time::Duration};

use ackwell_messages::time::parse_duration;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};

use crate::text_file;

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

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string, or { file = \"path\" }")]
        enum Written {
            Text(String),
            File { file: String },
        }
        match Written::deserialize(deserializer)? {
            Written::Text(text) => Ok(text.into()),
            Written::File { file } => text_file::read(Path::new(&file)).map(Self::from).map_err(D::Error::custom),
        }
    }
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

pub(super) fn optional_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

/// A list, or one string with commas between the items, which is how the environment gives one.
pub(crate) fn list<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: From<String>,
{
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings, or a file that can be read")]
    enum Written {
        One(Secret),
        Many(Vec<Secret>),
    }
    Ok(match Written::deserialize(deserializer)? {
        Written::Many(items) => items.iter().map(|item| item.expose().to_owned().into()).collect(),
        Written::One(text) => split(text.expose()).into_iter().map(T::from).collect(),
    })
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
