//! Routes, which cannot be added without saying who may call them.

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state};
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    access::{Guard, Permission},
    openapi::Document,
    parameters::{Known, refuse_unused},
};

type Route<S> = UtoipaMethodRouter<S>;

/// `S` is the state that the routes' handlers extract, until [`Routes::with_state`] has supplied it.
pub(crate) struct Routes<S = ()>(Vec<(Option<Permission>, Route<S>)>);

impl<S> Default for Routes<S> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    /// Adds the result of `utoipa_axum::routes!`.
    pub fn add(mut self, permission: Permission, route: Route<S>) -> Self {
        self.0.push((Some(permission), route));
        self
    }

    pub fn add_all(self, permission: Permission, routes: impl IntoIterator<Item = Route<S>>) -> Self {
        routes.into_iter().fold(self, |all, route| all.add(permission, route))
    }

    /// Adds a route that anyone may call.
    pub fn add_open(mut self, route: Route<S>) -> Self {
        self.0.push((None, route));
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn with_state(self, state: S) -> Routes {
        let supply = |(permission, (schemas, paths, route)): (_, Route<S>)| {
            (permission, (schemas, paths, route.with_state(state.clone())))
        };
        Routes(self.0.into_iter().map(supply).collect())
    }
}

impl Routes {
    /// The permission of each route that needs one, in the order of the routes.
    pub(super) fn permissions(&self) -> impl Iterator<Item = Permission> {
        self.0.iter().filter_map(|(permission, _)| *permission)
    }

    pub(super) fn document(&self) -> Document {
        let mut document = Document::new();
        for (permission, (schemas, paths, _)) in &self.0 {
            document.add(*permission, paths, schemas);
        }
        document
    }

    /// The paths are those of the document, so no route can be served and not be in it.
    pub(super) fn into_router(self, guard: &Arc<Guard>) -> Router {
        let known = Arc::new(Known::of(&self.document().paths));
        self.0.into_iter().fold(Router::new(), |router, (permission, (_, paths, route))| {
            let mut route = route.route_layer(from_fn_with_state(known.clone(), refuse_unused));
            if let Some(permission) = permission {
                route = guard.require(permission, route);
            }
            paths.paths.keys().fold(router, |router, path| router.route(path, route.clone()))
        })
    }
}
