//! The real image, the Compose file and the Docker way of `dev`. `.ci/containers` runs these on stand-in base images;
//! `cargo test --workspace --test containers` alone uses the official ones.

mod compose;
mod dev;
mod docker;
mod fleet;
mod image;
mod records;
