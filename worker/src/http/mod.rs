//! The HTTP server, its access control, and the conventions that all routes share. It knows no feature.

pub(crate) mod access;
mod connections;
mod content;
mod error;
mod extract;
pub(crate) mod health;
mod openapi;
mod paging;
mod parameters;
mod routes;
mod server;
mod settings;
mod sign_in;

pub(crate) use self::{
    content::message_body,
    error::{ApiError, ApiResult},
    extract::{Body, Id, Params, Untrimmed},
    paging::{Paged, Paging},
    routes::Routes,
    server::Server,
    settings::HttpSettings,
};
