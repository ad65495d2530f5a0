//! Private services and a demo, for development and tests.

#[cfg(feature = "cli")]
pub(crate) mod demo;

#[doc(hidden)]
pub use ackwell_dev::Ports;
pub use ackwell_dev::{Service, Services, ServicesBuilder, ServicesError, Way};
