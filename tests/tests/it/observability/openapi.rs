//! The OpenAPI document is kept in the repository, so that a change to the API shows in review.

use std::{collections::BTreeSet, fs, path::Path};

use ackwell_tests::Stage;
use serde_json::{Value, json};

use super::start;

#[tokio::test]
async fn the_document_is_the_one_in_the_manual() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, "").await;
    let served = api.get("/api/openapi.json").await.expect(200).json();

    // A schema would have generated clients decode these as text.
    for path in ["/api/messages/{id}/body", "/api/timeouts/{id}/payload"] {
        assert_eq!(served["paths"][path]["get"]["responses"]["200"]["content"], json!({"*/*": {}}), "{path}");
    }

    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&file, format!("{served:#}\n")).unwrap();
    }
    let kept: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let mut changed = Vec::new();
    for part in ["/paths", "/components/schemas"] {
        let [served, kept] = [&served, &kept].map(|document| document.pointer(part).unwrap().as_object().unwrap());
        let names = served.keys().chain(kept.keys().filter(|name| !served.contains_key(*name)));
        changed.extend(names.filter(|name| served.get(*name) != kept.get(*name)));
    }
    let remedy = "if that is meant, run `UPDATE_OPENAPI=1 cargo test --workspace --test it openapi`";
    assert!(served == kept, "the API differs from docs/openapi.json, in {changed:?}; {remedy}");
}

#[test]
fn operation_ids_are_unique_and_every_reference_resolves() {
    let text = include_str!("../../../../docs/openapi.json");
    let document: Value = serde_json::from_str(text).unwrap();
    let mut ids = BTreeSet::new();
    for operation in document["paths"].as_object().unwrap().values().flat_map(|item| item.as_object().unwrap().values())
    {
        assert!(ids.insert(operation["operationId"].as_str().unwrap()), "{operation}");
    }
    assert!(ids.contains("get_health_live"));
    for name in text.split("\"#/components/schemas/").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(document["components"]["schemas"].get(name).is_some(), "no schema is named {name}");
    }
}
