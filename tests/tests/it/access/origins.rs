//! What a browser may do on behalf of another site.

use ackwell_tests::{Api, Stage};
use reqwest::Method;

use super::{READER, assert_refused, start, tokens};

#[tokio::test]
async fn without_auth_a_loopback_listener_is_open_but_not_to_foreign_hosts_and_origins() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, "").await;
    let with = |method, name, value| Api::send(api.request(method, "/api/me").header::<&str, &str>(name, value));

    let me = with(Method::GET, "origin", api.url()).await.expect(200).json();
    assert!(me["auth_enabled"] == false && me["role"] == "admin", "{me}");
    assert_refused(with(Method::GET, "host", "other.example").await, 403, "`Host`");
    assert_refused(with(Method::GET, "origin", "https://other.example").await, 403, "http.allowed_origins");
    assert_refused(with(Method::POST, "origin", "null").await, 403, "`Origin`");
    assert_refused(with(Method::POST, "sec-fetch-site", "cross-site").await, 403, "`Origin`");

    assert_eq!(api.get("/api/audit?action=http.origin&outcome=denied").await.header("total-count"), Some("4"));
}

#[tokio::test]
async fn an_allowed_origin_may_send_a_token_and_read_the_paging_headers() {
    const PULSE: &str = "http://pulse.example:9090";
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, &format!("http.allowed_origins = ['{PULSE}']\n{}", tokens())).await;
    let preflight = |origin| {
        let request = api.request(Method::OPTIONS, "/api/eventlogitems").header::<_, &str>("origin", origin);
        let request = request.header("access-control-request-method", "GET");
        Api::send(request.header("access-control-request-headers", "authorization"))
    };

    let allowed = preflight(PULSE).await.expect(200);
    assert_eq!(allowed.header("access-control-allow-origin"), Some(PULSE));
    assert_eq!(allowed.header("access-control-allow-headers"), Some("authorization"));
    assert_eq!(preflight("http://pulse.example").await.expect(403).header("access-control-allow-origin"), None);

    // The page must be able to see a 401 too, or it could not ask for a token.
    for (caller, status) in [(api.with_token(READER), 200), (api.clone(), 401)] {
        let reply = Api::send(caller.request(Method::GET, "/api/eventlogitems").header("origin", PULSE)).await;
        let reply = reply.expect(status);
        assert_eq!(reply.header("access-control-allow-origin"), Some(PULSE));
        let exposed = reply.header("access-control-expose-headers").unwrap();
        assert!(["total-count", "etag", "link", "x-particular-version"].iter().all(|name| exposed.contains(name)));
    }
}
