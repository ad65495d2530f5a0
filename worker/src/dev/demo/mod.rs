//! `dev --demo`: a small shop that sends commands, and whose sagas report their timeouts and take requests.

mod handlers;
mod orders;
mod reports;
mod saga;
mod shop;

pub(crate) use handlers::add_handlers;
pub(crate) use shop::Shop;

/// A timeout that is pending after every start, for the tips to name.
pub(crate) const TRIAL_TIMEOUT: &str = "trial-ends";

/// The command that the tips name.
pub(crate) const GREET: &str = "Demo.Greet";

/// The limit that the tips name.
pub(crate) const TENANT_LIMIT: &str = "each-seller";
