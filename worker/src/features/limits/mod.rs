//! The settings and routes of limits. The engine enforces them.

mod routes;
mod settings;
pub(crate) mod views;

use crate::features::parts::Parts;

pub(crate) use self::{
    routes::Limits,
    settings::{LimitSettings, declared},
};

impl Limits {
    pub fn install(self, parts: &mut Parts) {
        parts.serve(routes::routes(), self);
    }
}
