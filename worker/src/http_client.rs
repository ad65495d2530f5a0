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

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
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
