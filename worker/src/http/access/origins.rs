//! Keeps other sites' pages from using the API through an operator's browser.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};
use url::Url;

use crate::support::{http_client::is_loopback, setting::SettingsError};

const EXPOSED: [&str; 7] = [
    "total-count",
    "total-count-is-minimum",
    "etag",
    "link",
    "x-particular-version",
    "content-disposition",
    "location",
];

pub(super) struct Origins {
    allowed: Vec<Url>,
    /// A page can point its own name at 127.0.0.1, and then is of the same origin. Only `Host` gives it away.
    local_hosts_only: bool,
}

impl Origins {
    pub fn new(allowed: &[String], local_hosts_only: bool) -> Result<Self, SettingsError> {
        let origin = |text: &String| {
            let bare = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.filter(|url| bare(url) && !text.contains('*')).ok_or_else(|| {
                let problem = "an origin is a scheme, a host and perhaps a port, as in https://pulse.example:9090, \
                               with no path and no `*`";
                SettingsError::of("http.allowed_origins", problem)
            })
        };
        Ok(Self { allowed: allowed.iter().map(origin).collect::<Result<_, _>>()?, local_hosts_only })
    }

    /// Why the request is refused, if it is.
    pub fn objection(&self, method: &Method, headers: &HeaderMap) -> Option<&'static str> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = text("host");
        if self.local_hosts_only && host.is_some_and(|host| !self.is_local(host)) {
            return Some(
                "the `Host` header names another host, and this worker has no auth: call it as localhost, or set \
                 `auth.tokens`. Behind a proxy that checks callers, set `auth.allow_anonymous` and add the address to \
                 `http.allowed_origins`",
            );
        }
        // Pages cannot set this header, and it stays true behind a proxy that rewrites `Host`.
        let site = text("sec-fetch-site");
        let is_foreign = match text("origin") {
            _ if site == Some("same-origin") => false,
            Some(origin) => !self.is_trusted(origin, host),
            // A link from elsewhere may be followed. The other site cannot read the answer.
            None if method.is_safe() => false,
            None => match text("referer") {
                Some(page) => !self.is_trusted(page, host),
                None => site.is_some_and(|site| site != "none"),
            },
        };
        is_foreign.then_some("the request's `Origin` is another site; to allow it, add it to `http.allowed_origins`")
    }

    fn is_local(&self, host: &str) -> bool {
        Url::parse(&format!("http://{host}"))
            .is_ok_and(|url| is_loopback(&url) || self.allowed.iter().any(|allowed| allowed.host() == url.host()))
    }

    /// `null`, the origin of sandboxed pages and of files, is no URL and so is never trusted.
    fn is_trusted(&self, page: &str, host: Option<&str>) -> bool {
        let Ok(page) = Url::parse(page) else { return false };
        let own = host.and_then(|host| Url::parse(&format!("{}://{host}", page.scheme())).ok());
        self.allowed.iter().chain(&own).any(|trusted| trusted.origin() == page.origin())
    }

    pub fn cors(&self) -> CorsLayer {
        let origins = self.allowed.iter().map(|url| url.origin().ascii_serialization());
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(origins.filter_map(|origin| HeaderValue::try_from(origin).ok())))
            .allow_methods([Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(EXPOSED.map(HeaderName::from_static))
            .vary([header::ORIGIN, header::ACCESS_CONTROL_REQUEST_HEADERS])
            .max_age(Duration::from_secs(600))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(local_hosts_only: bool, method: Method, headers: &str) -> bool {
        let pairs = headers.split(' ').filter_map(|pair| pair.split_once('='));
        let headers =
            pairs.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())).collect();
        let origins = Origins::new(&["https://Pulse.example:443/".into()], local_hosts_only).unwrap();
        origins.objection(&method, &headers).is_none()
    }

    #[test]
    fn an_open_loopback_listener_answers_only_to_local_names() {
        for host in ["localhost:1", "LOCALHOST", "127.0.0.2:1", "[::1]:1", "app.localhost", "pulse.example"] {
            assert!(passes(true, Method::GET, &format!("host={host}")), "{host}");
        }
        for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example", "10.0.0.1", ""] {
            assert!(!passes(true, Method::GET, &format!("host={host} sec-fetch-site=same-origin")), "{host}");
            assert!(passes(false, Method::GET, &format!("host={host}")), "{host}");
        }
    }

    #[test]
    fn only_own_and_allowed_pages_may_call() {
        for (method, headers, expected) in [
            (Method::POST, "", true),
            (Method::POST, "origin=http://localhost:1", true),
            (Method::POST, "origin=https://pulse.example sec-fetch-site=cross-site", true),
            (Method::POST, "origin=https://proxy.example sec-fetch-site=same-origin", true),
            (Method::POST, "referer=http://localhost:1/timeouts", true),
            (Method::GET, "referer=https://wiki.example/ sec-fetch-site=cross-site", true),
            (Method::GET, "origin=https://other.example", false),
            (Method::POST, "origin=http://localhost:2", false),
            (Method::POST, "origin=http://pulse.example", false),
            (Method::POST, "origin=null", false),
            (Method::POST, "origin=file://localhost", false),
            (Method::POST, "sec-fetch-site=same-site", false),
            (Method::POST, "referer=https://other.example/form", false),
        ] {
            assert_eq!(passes(true, method, &format!("host=localhost:1 {headers}")), expected, "{headers}");
        }
    }
}
