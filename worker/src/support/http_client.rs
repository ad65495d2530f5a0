//! Where every outgoing HTTP client starts.

use std::{error::Error, sync::Once};

use reqwest::{Client, ClientBuilder, redirect};
use url::{Host, Url};

/// Gives the process a TLS provider, without which reqwest panics. One that the program installed itself stays.
pub(crate) fn install_tls() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
    });
}

/// A client that follows no redirects, and goes through the environment's proxy unless `url` is on this host.
pub(crate) fn builder_for(url: &Url) -> ClientBuilder {
    install_tls();
    let builder =
        Client::builder().user_agent(concat!("ackwell/", env!("CARGO_PKG_VERSION"))).redirect(redirect::Policy::none());
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// [`is_this_machine`], or a name under `localhost`. Browsers keep those local, but a resolver may ask the network.
pub(crate) fn is_loopback(url: &Url) -> bool {
    is_this_machine(url) || url.domain().is_some_and(|name| name.ends_with(".localhost"))
}

/// Sure enough to lend a token to.
pub(crate) fn is_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// An error with its causes, and without its URL, which may be a secret.
pub(crate) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some::<&dyn Error>(&error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_localhost_and_loopback_addresses_are_this_machine() {
        let holds = |host| is_this_machine(&Url::parse(&format!("http://{host}")).unwrap());
        assert_eq!(["LOCALHOST:1", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]"].map(holds), [true; 4]);
        assert_eq!(["app.localhost", "localhost.example", "localhost@example", "10.0.0.1"].map(holds), [false; 4]);
    }
}
