//! Tells a request that a proxy has forwarded from one that began on this machine. Both come from a loopback address.

use axum::http::{HeaderMap, Version, header};
use url::Url;

use crate::support::http_client::is_loopback;

/// The standard headers of proxies, and those of nginx, CDNs, tunnels and service meshes.
const NAMES: [&str; 7] =
    ["forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip", "fastly-client-ip"];
const PREFIXES: [&str; 4] = ["x-forwarded-", "x-original-", "x-envoy-", "tailscale-"];

/// What shows that the request was forwarded, if anything does.
pub(super) fn sign_of_proxy(version: Version, headers: &HeaderMap) -> Option<String> {
    let is_proxys = |name: &&str| NAMES.contains(name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if let Some(name) = headers.keys().map(|name| name.as_str()).find(is_proxys) {
        return Some(format!("the header `{name}`"));
    }
    let is_local = |host: &str| Url::parse(&format!("http://{host}")).is_ok_and(|url| is_loopback(&url));
    if headers.get(header::HOST).is_some_and(|host| !host.to_str().is_ok_and(is_local)) {
        return Some("another machine's name in `Host`".into());
    }
    // A bare `proxy_pass` adds no header, and nginx before 1.29.7 is known by this alone.
    (version == Version::HTTP_10).then(|| "the version HTTP/1.0".into())
}
