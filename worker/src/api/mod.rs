//! The HTTP server, and the conventions that all routes share. Each area brings its own routes.

mod error;
mod extract;
mod health;
mod paging;
mod routes;

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{DefaultBodyLimit, Request},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use tokio::net::TcpListener;

pub(crate) use self::{
    error::{ApiError, ApiResult},
    extract::{Body, Id, Params},
    paging::{Paged, Paging},
    routes::Routes,
};
use crate::{access, commands, errors, runtime::Node, timeouts};

/// What handlers extract to reach the worker.
pub(crate) type Shared = axum::extract::State<Arc<Node>>;

/// Room for the largest message, once it is written as JSON.
const MAX_REQUEST_BYTES: usize = 32 * 1024 * 1024;

/// Above the longest `?wait`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(75);

fn routes() -> Routes {
    health::routes().merge(commands::routes()).merge(timeouts::routes()).merge(errors::routes()).merge(access::routes())
}

pub(crate) async fn serve(node: Arc<Node>, listener: TcpListener) {
    let router = routes()
        .into_router(&node)
        .fallback(async || ApiError::not_found("there is no such route"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn(bounded));
    let router = access::guard(&node, router).with_state(node);
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!(event = "http.failed", %error, "the HTTP server stopped");
    }
}

async fn bounded(request: Request, next: Next) -> Response {
    tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await.unwrap_or_else(|_| {
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("no answer within {REQUEST_TIMEOUT:?}")).into_response()
    })
}
