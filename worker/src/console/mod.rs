//! The web console: static files that call the HTTP API. They hold no data, so anyone may fetch them.

mod files;

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::runtime::Node;

/// Only the console's own files may load, and the browser refuses to read any string as markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router() -> Router<Arc<Node>> {
    files::FILES.iter().fold(Router::new(), |router, &(path, text)| {
        let route = if path == "index.html" { "/".to_owned() } else { format!("/console/{path}") };
        let tag = format!("\"{}\"", URL_SAFE_NO_PAD.encode(&Sha256::digest(text)[..12]));
        router.route(&route, get(async move |request: HeaderMap| serve(path, text, &tag, &request)))
    })
}

/// Browsers ask again on each load, so an upgrade shows at once.
fn serve(path: &str, text: &'static str, tag: &str, request: &HeaderMap) -> Response {
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [(header::ETAG, tag), (header::CONTENT_SECURITY_POLICY, POLICY)];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| known == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, [(header::CONTENT_TYPE, content_type)], text).into_response()
}
