//! Private services and a demo, for development and tests.

#[cfg(feature = "cli")]
pub(crate) mod demo;
mod services;

pub use services::{Ports, Service, Services, ServicesBuilder, ServicesError, Way};
