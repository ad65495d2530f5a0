//! The checks that a request passes on its way to a route.

use std::{net::SocketAddr, sync::Arc};

use ackwell_messages::text;
use ackwell_store::audit::ANONYMOUS;
use axum::{
    Router,
    extract::{ConnectInfo, Request, State},
    http::StatusCode,
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::MethodRouter,
};

use super::{denials::Denials, identify::Access, roles::Permission};
use crate::http::error::ApiError;

pub(crate) struct Guard {
    pub access: Access,
    pub denials: Denials,
}

impl Guard {
    /// Lets only callers with the permission reach a route.
    pub fn require(self: &Arc<Self>, permission: Permission, route: MethodRouter) -> MethodRouter {
        route.route_layer(from_fn_with_state((self.clone(), permission), authorize))
    }

    /// Refuses foreign hosts and origins on every route, and answers the allowed origins with CORS.
    pub fn check_origins(self: &Arc<Self>, router: Router) -> Router {
        router.layer(self.access.origins.cors()).layer(from_fn_with_state(self.clone(), refuse_foreign))
    }
}

async fn authorize(
    State((guard, permission)): State<(Arc<Guard>, Permission)>,
    mut request: Request,
    next: Next,
) -> Response {
    let attempt = Attempt::of(&request);
    let (actor, response) = match guard.access.identify(request.version(), request.headers()).await {
        Err(error) => (ANONYMOUS.to_owned(), error.into_response()),
        Ok(caller) => match caller.require(permission) {
            Err(error) => (caller.name, error.into_response()),
            Ok(()) => {
                request.extensions_mut().insert(caller.clone());
                (caller.name, next.run(request).await)
            }
        },
    };
    attempt.audit_denial(&guard.denials, &actor, permission.name, response).await
}

async fn refuse_foreign(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let Some(objection) = guard.access.origins.objection(request.method(), request.headers()) else {
        return next.run(request).await;
    };
    let response = ApiError::new(StatusCode::FORBIDDEN, objection).into_response();
    Attempt::of(&request).audit_denial(&guard.denials, ANONYMOUS, "http.origin", response).await
}

/// What the audit log keeps of a request. Headers and the query stay out of it, as a token may be in either.
struct Attempt {
    target: String,
    peer: Option<SocketAddr>,
}

impl Attempt {
    fn of(request: &Request) -> Self {
        let target = format!("{} {}", request.method(), request.uri().path());
        let peer = request.extensions().get().map(|ConnectInfo(peer)| *peer);
        Self { target: text::truncate(&target, 300).to_owned(), peer }
    }

    async fn audit_denial(self, denials: &Denials, actor: &str, action: &str, response: Response) -> Response {
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let reason = response.extensions().get::<ApiError>().map_or("denied", |error| &error.detail);
            let from = self.peer.map(|peer| format!(" (from {})", peer.ip())).unwrap_or_default();
            let detail = format!("{reason}{from}");
            denials.record(actor, action, &self.target, &detail).await;
        }
        response
    }
}
