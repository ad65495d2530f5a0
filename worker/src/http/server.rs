//! Puts the routes behind the checks and limits that they all share, and serves them.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use ackwell_engine::base::Health;
use ackwell_store::Store;
use axum::{
    Extension, Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

use super::{
    access::{Access, Denials, Guard, Permission},
    connections,
    error::ApiError,
    extract::MAX_REQUEST_BYTES,
    health, openapi,
    routes::Routes,
    sign_in,
};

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

pub(crate) struct Server {
    router: Router,
    guard: Arc<Guard>,
}

impl Server {
    /// `pages` are served to anyone, and are no part of the API. Denied requests are recorded in `store`, under `host`.
    pub fn new(routes: Routes, pages: Router, access: Access, store: Store, host: String, health: Arc<Health>) -> Self {
        let sign_in = sign_in::routes(access.settings.clone(), routes.permissions());
        let own = Routes::default().add(Permission::VIEW_FLEET, routes!(openapi::document)).merge(sign_in);
        let routes = health::routes().with_state(health).merge(own).merge(routes);
        let guard = Arc::new(Guard { access, denials: Denials::new(store, host) });
        let (router, document) = routes.into_router(&guard);
        let router = router
            .merge(pages)
            .fallback(async || ApiError::not_found("there is no such route"))
            .method_not_allowed_fallback(async || {
                ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
            })
            .layer(Extension(document))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .layer(middleware::from_fn(bounded));
        Self { router: guard.check_origins(router).layer(middleware::map_response(with_default_headers)), guard }
    }

    /// Serves until `closing`, and then for as long as the requests under way need, within a bound.
    pub async fn run(self, listener: TcpListener, closing: CancellationToken) {
        let served = connections::run(listener, self.router, connections::Limits::DEFAULT, &closing);
        self.guard.denials.summarize(served).await;
    }
}

async fn bounded(request: Request, next: Next) -> Response {
    let (status, detail) = match timeout(REQUEST_TIMEOUT, AssertUnwindSafe(next.run(request)).catch_unwind()).await {
        Ok(Ok(response)) => return response,
        Ok(Err(_)) => {
            (StatusCode::INTERNAL_SERVER_ERROR, "an internal error occurred; the worker's log has the details".into())
        }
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
