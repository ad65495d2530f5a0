//! Refuses query parameters that a route would pass over, so that no caller takes them to have had an effect.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ackwell_messages::text;
use axum::{
    extract::{MatchedPath, Request, State},
    http::Method,
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde_json::Value;

use super::{error::ApiError, extract::parameter_name};

/// Other names that routes take for a parameter.
const ALIASES: [(&str, &str); 3] = [("status", "tab"), ("queue", "queueaddress"), ("message_type", "type")];
/// Clients add these to every list. A list that is whole, or has one order, loses nothing by passing over them.
const PAGING: [&str; 4] = ["page", "per_page", "sort", "direction"];
/// ServiceControl's choice among its instances, of which Ackwell is the only one.
const INSTANCE: &str = "instance_id";
/// The area whose routes are ServiceControl's, and so get parameters from ServicePulse that Ackwell has no use for.
const SERVICECONTROL_AREA: &str = "failures";

struct Operation {
    area: String,
    names: BTreeSet<String>,
}

/// The query parameters of each method and path.
#[derive(Default)]
pub(super) struct Known(BTreeMap<(String, String), Operation>);

impl Known {
    /// `paths` is that part of the OpenAPI document.
    pub fn of(paths: &Value) -> Self {
        let mut known = BTreeMap::new();
        for (path, item) in paths.as_object().into_iter().flatten() {
            for (method, operation) in item.as_object().into_iter().flatten() {
                let declared = operation["parameters"].as_array().into_iter().flatten();
                let names = declared.filter(|one| one["in"] == "query").filter_map(|one| one["name"].as_str());
                let area = operation["tags"][0].as_str().unwrap_or_default().to_owned();
                let operation = Operation { area, names: names.map(parameter_name).collect() };
                known.insert((method.to_uppercase(), path.clone()), operation);
            }
        }
        Self(known)
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// An action takes only its own parameters. A read passes over one that means nothing to Ackwell, such as a
    /// cache buster, but not over a misspelt one, nor over a filter that only its neighbours have.
    fn objection(&self, method: &Method, path: &str, name: &str) -> Option<String> {
        let key = (if method.is_safe() { "GET" } else { method.as_str() }.to_owned(), path.replace("{*", "{"));
        let Operation { area, names } = self.0.get(&key)?;
        let is_alias = ALIASES.iter().any(|(own, alias)| name == *alias && names.contains(*own));
        if names.contains(name) || is_alias || name == INSTANCE || (method.is_safe() && PAGING.contains(&name)) {
            return None;
        }
        let is_near = |own: &&String| own.len() > 3 && strsim::damerau_levenshtein(own, name) <= 1 + own.len() / 8;
        if let Some(nearest) = names.iter().find(is_near) {
            return Some(format!("did you mean `{nearest}`?"));
        }
        let is_neighbours = || self.0.values().any(|other| other.area == *area && other.names.contains(name));
        if method.is_safe() && (area == SERVICECONTROL_AREA || !is_neighbours()) {
            return None;
        }
        Some(match names.iter().map(String::as_str).collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "it takes none".into(),
            names => format!("it takes {names}"),
        })
    }
}

pub(super) async fn refuse_unused(State(known): State<Arc<Known>>, request: Request, next: Next) -> Response {
    let path = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let refusal = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
        // An empty filter counts as absent.
        .filter(|(_, value)| !request.method().is_safe() || !value.trim().is_empty())
        .find_map(|(written, _)| {
            let written = text::truncate(&written, 80);
            let advice = known.objection(request.method(), path, &parameter_name(written))?;
            Some(format!("this route has no query parameter `{}`; {advice}", text::storable(written)))
        });
    match refusal {
        Some(refusal) => ApiError::bad_request(refusal).into_response(),
        None => next.run(request).await,
    }
}
