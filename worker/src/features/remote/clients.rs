//! The HTTP clients of the handlers. Handlers on one server share their connections, so many types do not need many sockets.

use std::{collections::HashMap, time::Duration};

use reqwest::Client;
use url::{Origin, Url};

use crate::support::http_client;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// Shorter than servers keep an idle connection. A request that crosses their closing of it would cost an attempt.
const KEEP_IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Clients(HashMap<(Origin, Duration), Client>);

impl Clients {
    /// The client for a handler with this URL and timeout.
    pub fn get(&mut self, url: &Url, timeout: Duration) -> reqwest::Result<Client> {
        // A host that never answers must count as out of reach before it counts as a timeout.
        let connect_within = CONNECT_WITHIN.min(timeout / 2);
        let key = (url.origin(), connect_within);
        if let Some(client) = self.0.get(&key) {
            return Ok(client.clone());
        }
        let mut builder = http_client::builder_for(url)
            // A proxy for the internet would get the commands, and its own answers would pass for the handler's.
            .no_proxy()
            .connect_timeout(connect_within)
            .pool_idle_timeout(KEEP_IDLE)
            .http1_title_case_headers();
        if url.scheme() == "http" {
            // Plain HTTP must work on a system that has no certificates.
            builder = builder.tls_certs_only([]);
        }
        Ok(self.0.entry(key).or_insert(builder.build()?).clone())
    }
}
