//! What follows from the URLs of the database and the broker.

use std::time::Duration;

use ackwell_amqp::Broker;
use ackwell_store::{Options, Store};

use super::Values;
use crate::support::setting::SettingsError;

impl Values {
    /// Opens nothing yet.
    pub fn connect_store(&self) -> Result<Store, SettingsError> {
        let url = self.database_url.expose();
        if url.is_empty() {
            return Err(missing("database_url", "postgres://app:password@localhost/app"));
        }
        let idle_timeout = (self.commands.grace / 3).clamp(Duration::from_secs(2), Duration::from_secs(10));
        Store::new(url, Options { connections: self.database_connections, idle_timeout })
            .map_err(|error| SettingsError::of("database_url", error))
    }

    /// Opens nothing yet. `name` shows in the broker's list of connections.
    pub fn connect_broker(&self, name: &str) -> Result<Broker, SettingsError> {
        if self.amqp_url.is_empty() {
            return Err(missing("amqp_url", "amqp://app:password@localhost/%2f"));
        }
        let urls: Vec<_> = self.amqp_url.iter().map(Into::into).collect();
        Broker::new(&urls, self.amqp_ca_file.as_deref(), name).map_err(|error| SettingsError::of("amqp_url", error))
    }

    pub fn virtual_host(&self) -> String {
        let url = self.amqp_url.first().and_then(|url| url::Url::parse(url.expose()).ok());
        let path = url.as_ref().map_or("", |url| url.path().trim_start_matches('/'));
        let name = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        if name.is_empty() { "/".into() } else { name.into_owned() }
    }

    /// The user that the relay logs in as, whichever URL it takes.
    pub fn broker_user(&self) -> Option<String> {
        let mut users = self.amqp_url.iter().map(|url| {
            let url = url::Url::parse(url.expose()).ok()?;
            Some(percent_encoding::percent_decode_str(url.username()).decode_utf8().ok()?.into_owned())
        });
        let first = users.next()??;
        users.all(|user| user.as_ref() == Some(&first)).then_some(first)
    }
}

fn missing(key: &str, example: &str) -> SettingsError {
    let variable = format!("ACKWELL_{}", key.to_uppercase());
    let remedy = format!("put it in ackwell.toml or {variable}, as in {example}; `ackwell dev` needs none");
    SettingsError::of(key, format!("is missing: {remedy}"))
}
