//! The OpenAPI document: what each route says of itself, and what holds for them all.

use std::collections::BTreeMap;

use axum::{Extension, http::header, response::IntoResponse};
use bytes::Bytes;
use serde::Serialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};
use utoipa::{
    PartialSchema,
    openapi::{Paths, RefOr, Schema},
};

use super::{access::Permission, error::ApiError};

/// The document as JSON, written once.
#[derive(Clone)]
pub(super) struct Written(Bytes);

/// This document.
#[utoipa::path(get, path = "/api/openapi.json", tag = "health", responses((status = 200, body = Object)))]
pub(super) async fn document(Extension(Written(json)): Extension<Written>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], json)
}

/// The parts are kept as JSON text, which takes far less memory than trees of values.
#[derive(Default)]
pub(super) struct Document {
    /// By path and method.
    operations: BTreeMap<String, BTreeMap<String, Box<RawValue>>>,
    schemas: BTreeMap<String, Box<RawValue>>,
}

impl Document {
    /// The document of one route, and its `paths`.
    pub fn of(permission: Option<Permission>, paths: &Paths, schemas: &[(String, RefOr<Schema>)]) -> (Self, Value) {
        let (mut document, mut described) = (Self::default(), json!({}));
        for (name, schema) in schemas {
            document.add_schema(name.clone(), text(&json!(schema)));
        }
        for (path, item) in &paths.paths {
            let Value::Object(operations) = json!(item) else { continue };
            // axum's wildcard is no part of a parameter's name.
            let path = path.replace("{*", "{");
            for (method, mut operation) in operations.into_iter().filter(|(_, operation)| operation.is_object()) {
                operation["operationId"] = operation_id(&method, &path).into();
                declare_path_parameters(&mut operation, &path);
                declare_permission(&mut operation, permission);
                declare_common_answers(&mut operation, &path, permission);
                document.operations.entry(path.clone()).or_default().insert(method.clone(), text(&operation));
                described[&path][method] = operation;
            }
        }
        (document, described)
    }

    pub fn merge(&mut self, other: Self) {
        for (path, operations) in other.operations {
            self.operations.entry(path).or_default().extend(operations);
        }
        for (name, schema) in other.schemas {
            self.add_schema(name, schema);
        }
    }

    fn add_schema(&mut self, name: String, schema: Box<RawValue>) {
        let is_new_or_same = self.schemas.get(&name).is_none_or(|other| other.get() == schema.get());
        debug_assert!(is_new_or_same, "two types are named {name}; give one a `#[schema(as = …)]`");
        self.schemas.insert(name, schema);
    }

    pub fn write(mut self) -> Written {
        self.add_schema("ApiError".into(), text(&json!(ApiError::schema())));
        let bearer = json!({"type": "http", "scheme": "bearer", "description": "A static token, or an OIDC token."});
        let info = json!({
            "title": "Ackwell",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "An operation's `x-permission` is what its caller needs, and `x-role` the lowest role \
                            that has it. A worker without auth asks for no token.",
        });
        let components = [("schemas", text(&self.schemas)), ("securitySchemes", text(&json!({"bearer": bearer})))];
        let document = BTreeMap::from([
            ("openapi", text(&"3.1.0")),
            ("info", text(&info)),
            ("paths", text(&self.operations)),
            ("components", text(&BTreeMap::from(components))),
        ]);
        Written(Bytes::copy_from_slice(text(&document).get().as_bytes()))
    }
}

fn text(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("its keys are text")
}

/// Made of the method and the path, as functions of different modules share names: `post_errors_by_id_retry`.
fn operation_id(method: &str, path: &str) -> String {
    // ServicePulse calls some routes with a final slash, so those are served both ways.
    let slash = (path.len() > 1 && path.ends_with('/')).then_some("slash");
    let path = path.strip_prefix("/api/").filter(|rest| !rest.is_empty()).unwrap_or(path).replace('{', "by_");
    let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    std::iter::once(method).chain(words).chain(slash).collect::<Vec<_>>().join("_")
}

fn parameters(operation: &Value) -> impl Iterator<Item = &Value> {
    operation["parameters"].as_array().into_iter().flatten()
}

fn declare_path_parameters(operation: &mut Value, path: &str) {
    for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        if !parameters(operation).any(|declared| declared["name"] == name && declared["in"] == "path") {
            let parameter = json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
            let all: Value = parameters(operation).cloned().chain([parameter]).collect();
            operation["parameters"] = all;
        }
    }
}

fn declare_permission(operation: &mut Value, permission: Option<Permission>) {
    operation["security"] = json!([]);
    if let Some(permission) = permission {
        operation["security"] = json!([{"bearer": [permission.name]}]);
        operation["x-permission"] = permission.name.into();
        operation["x-role"] = permission.role.name().into();
    }
}

fn declare_common_answers(operation: &mut Value, path: &str, permission: Option<Permission>) {
    let is_paged = parameters(operation).any(|parameter| parameter["name"] == "per_page");
    let has_dry_run = parameters(operation).any(|parameter| parameter["name"] == "dry_run");
    let answers = &mut operation["responses"];
    if has_dry_run
        && answers.get("200").is_none()
        && let Some(accepted) = answers.get("202")
    {
        answers["200"] = json!({"description": "A dry run. Nothing has changed.", "content": accepted["content"]});
    }
    for (status, applies, description) in [
        ("400", true, "A parameter or the body is wrong. Nothing has changed."),
        ("401", permission.is_some(), "The token is missing or is not valid."),
        ("403", true, "The caller lacks the permission, or the request comes from a foreign host or origin."),
        ("404", path.contains('{'), "There is no such thing."),
        ("503", true, "The database or the token's issuer cannot answer now."),
    ] {
        if applies && answers.get(status).is_none() {
            let content = json!({"application/json": {"schema": {"$ref": "#/components/schemas/ApiError"}}});
            answers[status] = json!({"description": description, "content": content});
        }
    }
    if is_paged && answers.get("200").is_some() {
        for (name, kind, description) in [
            ("Total-Count", "integer", "How many items match, on all pages."),
            ("ETag", "string", "For `If-None-Match`."),
            ("Link", "string", "The other pages, if there are any."),
        ] {
            answers["200"]["headers"][name] = json!({"description": description, "schema": {"type": kind}});
        }
        answers["304"] = json!({"description": "The page is still the one that `If-None-Match` names."});
    }
    // OpenAPI 3.1 wants a description of every answer.
    for (status, answer) in answers.as_object_mut().into_iter().flatten() {
        if answer["description"].as_str().is_none_or(str::is_empty) {
            let reason = status.parse::<axum::http::StatusCode>().ok().and_then(|status| status.canonical_reason());
            answer["description"] = reason.unwrap_or_default().into();
        }
    }
}
