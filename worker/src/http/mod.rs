//! The HTTP server, and the conventions that all routes share. Each area brings its own routes.

pub(crate) mod access;
mod error;
mod extract;
pub(crate) mod health;
mod openapi;
mod paging;
mod parameters;
mod routes;
mod server;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    features::{commands, failures, timeouts},
    runtime::Node,
};

pub(crate) use self::{
    error::{ApiError, ApiResult},
    extract::{Body, Id, Params},
    paging::{Paged, Paging},
    routes::Routes,
};

/// What handlers extract to reach the worker.
pub(crate) type Shared = axum::extract::State<Arc<Node>>;

/// Room for the largest message, once it is written as JSON.
const MAX_REQUEST_BYTES: usize = 32 * 1024 * 1024;

/// Above the longest `?wait`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

/// What an answer has unless its route says otherwise.
const DEFAULT_HEADERS: [(&str, &str); 5] = [
    ("x-content-type-options", "nosniff"),
    ("content-security-policy", "default-src 'none'; frame-ancestors 'none'"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "private, no-cache"),
    // The oldest ServiceControl that ServicePulse accepts.
    ("x-particular-version", "6.6.0"),
];

fn routes() -> Routes {
    health::routes()
        .merge(openapi::routes())
        .merge(commands::routes())
        .merge(crate::features::streams::routes())
        .merge(timeouts::routes())
        .merge(failures::routes())
        .merge(crate::bulk::routes())
        .merge(access::routes())
        .merge(crate::features::logs::routes())
        .merge(crate::features::overview::routes())
}

/// Serves until `closing`, and then for as long as the requests under way need, within a bound.
pub(crate) async fn serve(node: Arc<Node>, listener: TcpListener, closing: CancellationToken) {
    let routes = routes();
    let document = routes.document().write();
    let router = routes.into_router(&node);
    #[cfg(feature = "console")]
    let router = router.merge(crate::console::router());
    let router = router
        .fallback(async || ApiError::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(Extension(document))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn(bounded))
        .with_state(node.clone());
    let router = access::guard(&node, router).layer(middleware::map_response(with_default_headers));
    let served = server::run(listener, router, server::Limits::DEFAULT, &closing);
    access::summarize_denials(&node, served).await;
}

async fn bounded(request: Request, next: Next) -> Response {
    let (status, detail) = match timeout(REQUEST_TIMEOUT, AssertUnwindSafe(next.run(request)).catch_unwind()).await {
        Ok(Ok(response)) => return response,
        Ok(Err(_)) => (StatusCode::INTERNAL_SERVER_ERROR, "an internal error; the worker's log has it".into()),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, format!("no answer within {REQUEST_TIMEOUT:?}")),
    };
    ApiError::new(status, detail).into_response()
}

async fn with_default_headers(mut response: Response) -> Response {
    for (name, value) in DEFAULT_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
