//! Static tokens, and the permission of every route.

use std::{fs, path::Path};

use ackwell_tests::{Api, Stage, files_under};
use reqwest::Method;
use serde_json::json;

use super::{ADMIN, READER, WRITER, assert_refused, start, tokens};

/// The router is built from the paths of the OpenAPI document, so walking the one walks the other.
#[tokio::test]
async fn every_route_but_health_asks_for_the_permission_that_it_declares() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, &tokens()).await;
    let document = api.with_token(READER).get("/api/openapi.json").await.expect(200).json();
    assert_eq!(document["openapi"], "3.1.0");
    assert!(document["paths"]["/api/audit"]["get"].is_object());
    let mut callers = Vec::new();
    for caller in [READER, WRITER, ADMIN].map(|token| api.with_token(token)) {
        callers.push((caller.get("/api/me").await.expect(200).json(), caller));
    }

    for (pattern, item) in document["paths"].as_object().unwrap() {
        let id =
            |segment| if str::starts_with(segment, '{') { "00000000-0000-0000-0000-000000000001" } else { segment };
        let path = pattern.split('/').map(id).collect::<Vec<_>>().join("/");
        for (method, operation) in item.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let route = format!("{method} {pattern}");
            let status = async |api: &Api| Api::send(api.request(method.clone(), &path)).await.status;
            // A handler's lease is its credential, which `remote::facts` tests.
            if route == "PUT /api/progress" {
                continue;
            }
            let Some(permission) = operation.get("x-permission") else {
                let holds_data = (pattern.starts_with("/api") || pattern == "/metrics")
                    && pattern != "/api/authentication/configuration";
                assert!(method == Method::GET && !holds_data, "{route} declares no permission");
                assert_ne!(status(&api).await, 401, "{route}");
                continue;
            };
            assert!(["400", "401", "403", "503"].iter().all(|code| operation["responses"][code].is_object()));
            assert_eq!(status(&api).await, 401, "{route} without a token");
            for (me, caller) in &callers {
                let (status, role) = (status(caller).await, &me["role"]);
                if !me["permissions"].as_array().unwrap().contains(permission) {
                    assert_eq!(status, 403, "{route} as {role}");
                } else if role == "reader" && !method.is_safe() {
                    assert!(matches!(status, 403 | 404), "{route} answered a reader with {status}");
                } else {
                    assert!(!matches!(status, 401 | 403 | 405 | 500..), "{route} answered {role} with {status}");
                }
            }
        }
    }
}

/// The console's routes are the only ones outside that document.
#[tokio::test]
async fn the_console_is_open_to_all_and_serves_nothing_but_its_own_files() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, &tokens()).await;
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../worker/src/console/web");
    for file in files_under(&root, &["html", "js", "css", "svg"]) {
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap();
        let path = if name == "index.html" { "/".to_owned() } else { format!("/console/{name}") };
        assert_eq!(api.get(&path).await.expect(200).body, fs::read(&file).unwrap(), "{path}");
        api.with_token(ADMIN).post_empty(&path).await.expect(405);
    }
    for path in ["/console/", "/console/core", "/console/%2e%2e%2fmod.rs", "/console/api/audit"] {
        api.get(path).await.expect(404);
    }
}

#[tokio::test]
async fn a_reader_looks_a_writer_acts_and_an_admin_reads_the_audit_log() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, &tokens()).await;

    for (token, role, expected) in
        [(READER, "reader", [true, false, false]), (WRITER, "writer", [true, true, false]), (ADMIN, "admin", [true; 3])]
    {
        let me = api.with_token(token).get("/api/me").await.expect(200).json();
        assert_eq!([&me["name"], &me["role"]], [&json!(format!("the {role}")), &json!(role)]);
        assert_eq!(me["auth_enabled"], true);
        let has = |permission: &str| me["permissions"].as_array().unwrap().contains(&permission.into());
        assert_eq!(["error:timeouts:view", "error:timeouts:manage", "audit:view"].map(has), expected);
    }
    assert_refused(api.with_token(WRITER).get("/api/audit").await, 403, "audit:view");
}

#[tokio::test]
async fn only_a_whole_token_in_the_authorization_header_counts() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, &tokens()).await;
    let with = |value: Vec<u8>| Api::send(api.request(Method::GET, "/api/me").header("authorization", value));

    with(format!("bearer  {ADMIN}").into()).await.expect(200);
    for wrong in [format!("Bearer {ADMIN}x"), format!("Bearer {}", &ADMIN[..15])] {
        assert_refused(with(wrong.into()).await, 401, "not known");
    }
    for malformed in [ADMIN.into(), format!("Basic {ADMIN}").into(), b"Bearer".to_vec(), b"Bearer \xFF".to_vec()] {
        assert_refused(with(malformed).await, 401, "Authorization: Bearer");
    }
    let reply = api.get(&format!("/api/me?access_token={ADMIN}")).await.expect(401);
    assert_eq!(reply.header("www-authenticate"), Some("Bearer"));
    assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
}
