//! Routes, which cannot be added without saying who may call them.

use std::sync::Arc;

use axum::Router;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use crate::{
    access::{self, Permission},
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

    pub(super) fn into_router(self, node: &Arc<Node>) -> Router<Arc<Node>> {
        let router = self.0.into_iter().fold(OpenApiRouter::new(), |router, (permission, route)| {
            router.routes(match permission {
                Some(permission) => access::require(node, permission, route),
                None => route,
            })
        });
        router.split_for_parts().0
    }
}
