//! The manual's Rust blocks, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/guides/store-events.md")]
mod aggregates {}

#[doc = include_str!("../../docs/guides/fan-out-and-in.md")]
mod batches {}

#[doc = include_str!("../../docs/development.md")]
mod development {}

#[doc = include_str!("../../docs/guides/limit-rate-and-concurrency.md")]
mod flow_control {}

#[doc = include_str!("../../docs/guides/write-rust-handlers.md")]
mod handlers {}

#[doc = include_str!("../../docs/guides/debounce-cancel-and-expire.md")]
mod keys {}

#[doc = include_str!("../../docs/guides/run-sagas.md")]
mod sagas {}

#[doc = include_str!("../../docs/guides/run-on-a-schedule.md")]
mod schedules {}
