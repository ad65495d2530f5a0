//! The manual's Rust blocks, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/aggregates.md")]
mod aggregates {}

#[doc = include_str!("../../docs/batches.md")]
mod batches {}

#[doc = include_str!("../../docs/development.md")]
mod development {}

#[doc = include_str!("../../docs/flow-control.md")]
mod flow_control {}

#[doc = include_str!("../../docs/handlers.md")]
mod handlers {}

#[doc = include_str!("../../docs/keys.md")]
mod keys {}

#[doc = include_str!("../../docs/sagas.md")]
mod sagas {}

#[doc = include_str!("../../docs/schedules.md")]
mod schedules {}
