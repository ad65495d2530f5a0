//! Private services and a demo, for development and tests.

#[cfg(feature = "cli")]
pub(crate) mod demo;
mod services;

#[doc(hidden)]
pub use services::Ports;
pub use services::{Service, Services, ServicesBuilder, ServicesError, Way};
