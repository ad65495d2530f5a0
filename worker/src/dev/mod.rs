//! Private services and a demo, for development and tests.

mod services;

pub use services::{Ports, Service, Services, ServicesBuilder, ServicesError, Way};
