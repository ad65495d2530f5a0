//! Routes, which cannot be added without saying who may call them.

use std::sync::Arc;

use axum::{Router, middleware::from_fn_with_state, routing::MethodRouter};
use utoipa_axum::router::UtoipaMethodRouter;

use super::{
    access::{Guard, Permission},
    openapi::{Document, Written},
    parameters::{Known, refuse_unused},
};

/// `S` is the state that the routes' handlers extract, until [`Routes::with_state`] has supplied it.
pub(crate) struct Routes<S = ()> {
    routes: Vec<Route<S>>,
    document: Document,
    known: Known,
}

struct Route<S> {
    permission: Option<Permission>,
    paths: Vec<String>,
    methods: MethodRouter<S>,
}

impl<S> Default for Routes<S> {
    fn default() -> Self {
        Self { routes: Vec::new(), document: Document::default(), known: Known::default() }
    }
}

impl<S: Clone + Send + Sync + 'static> Routes<S> {
    /// Adds the result of `utoipa_axum::routes!`.
    pub fn add(self, permission: Permission, route: UtoipaMethodRouter<S>) -> Self {
        self.add_for(Some(permission), route)
    }

    pub fn add_all(self, permission: Permission, routes: impl IntoIterator<Item = UtoipaMethodRouter<S>>) -> Self {
        routes.into_iter().fold(self, |all, route| all.add(permission, route))
    }

    /// Adds a route that anyone may call.
    pub fn add_open(self, route: UtoipaMethodRouter<S>) -> Self {
        self.add_for(None, route)
    }

    /// The paths are those of the document, so no route can be served and not be in it.
    fn add_for(mut self, permission: Option<Permission>, (schemas, paths, methods): UtoipaMethodRouter<S>) -> Self {
        let (document, described) = Document::of(permission, &paths, &schemas);
        self.document.merge(document);
        self.known.merge(Known::of(&described));
        self.routes.push(Route { permission, paths: paths.paths.into_keys().collect(), methods });
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.routes.extend(other.routes);
        self.document.merge(other.document);
        self.known.merge(other.known);
        self
    }

    pub fn with_state(self, state: S) -> Routes {
        let supply = |Route { permission, paths, methods }: Route<S>| Route {
            permission,
            paths,
            methods: methods.with_state(state.clone()),
        };
        Routes { routes: self.routes.into_iter().map(supply).collect(), document: self.document, known: self.known }
    }
}

impl Routes {
    /// The permission of each route that needs one, in the order of the routes.
    pub(super) fn permissions(&self) -> impl Iterator<Item = Permission> {
        self.routes.iter().filter_map(|route| route.permission)
    }

    pub(super) fn into_router(self, guard: &Arc<Guard>) -> (Router, Written) {
        let known = Arc::new(self.known);
        let router = self.routes.into_iter().fold(Router::new(), |router, route| {
            let mut methods = route.methods.route_layer(from_fn_with_state(known.clone(), refuse_unused));
            if let Some(permission) = route.permission {
                methods = guard.require(permission, methods);
            }
            route.paths.iter().fold(router, |router, path| router.route(path, methods.clone()))
        });
        (router, self.document.write())
    }
}
