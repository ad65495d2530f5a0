//! The `[http]` settings.

use std::net::SocketAddr;

use serde::Deserialize;

use crate::support::setting::{address, list};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HttpSettings {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "list")]
    pub allowed_origins: Vec<String>,
}

impl Default for HttpSettings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 33333).into(), allowed_origins: Vec::new() }
    }
}
