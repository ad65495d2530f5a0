//! Who may do what.

mod checks;
mod denials;
mod identify;
mod oidc;
mod origins;
mod proxies;
mod roles;
mod settings;
mod tokens;

pub(super) use self::{checks::Guard, denials::Denials};
pub(crate) use self::{
    identify::Access,
    roles::{Caller, Permission, Role},
    settings::AuthSettings,
};
