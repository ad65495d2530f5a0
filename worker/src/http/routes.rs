//! Routes, which cannot be added without saying who may call them.

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state};
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    openapi::Document,
    parameters::{Known, refuse_unused},
};
use crate::{
    http::access::{self, Permission},
    runtime::Node,
};

type Route = UtoipaMethodRouter<Arc<Node>>;

#[derive(Default)]
pub(crate) struct Routes(Vec<(Option<Permission>, Route)>);

impl Routes {
    /// Adds the result of `utoipa_axum::routes!`.
    pub fn add(mut self, permission: Permission, route: Route) -> Self {
        self.0.push((Some(permission), route));
        self
    }

    /// Adds a route that anyone may call.
    pub fn add_open(mut self, route: Route) -> Self {
        self.0.push((None, route));
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(super) fn document(&self) -> Document {
        let mut document = Document::new();
        for (permission, (schemas, paths, _)) in &self.0 {
            document.add(*permission, paths, schemas);
        }
        document
    }

    /// The paths are those of the document, so no route can be served and not be in it.
    pub(super) fn into_router(self, node: &Arc<Node>) -> Router<Arc<Node>> {
        let known = Arc::new(Known::of(&self.document().paths));
        self.0.into_iter().fold(Router::new(), |router, (permission, (_, paths, route))| {
            let mut route = route.route_layer(from_fn_with_state(known.clone(), refuse_unused));
            if let Some(permission) = permission {
                route = access::require(node, permission, route);
            }
            paths.paths.keys().fold(router, |router, path| router.route(path, route.clone()))
        })
    }
}
