//! Private services and a demo, for development and tests.
