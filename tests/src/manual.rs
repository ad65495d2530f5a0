//! The manual's Rust blocks, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/development.md")]
mod development {}

#[doc = include_str!("../../docs/guides/debounce-cancel-and-expire.md")]
mod debounce_cancel_and_expire {}

#[doc = include_str!("../../docs/guides/fan-out-and-in.md")]
mod fan_out_and_in {}

#[doc = include_str!("../../docs/guides/keep-commands-in-order.md")]
mod keep_commands_in_order {}

#[doc = include_str!("../../docs/guides/limit-rate-and-concurrency.md")]
mod limit_rate_and_concurrency {}

#[doc = include_str!("../../docs/guides/migrate-from-celery.md")]
mod migrate_from_celery {}

#[doc = include_str!("../../docs/guides/retry-and-reject.md")]
mod retry_and_reject {}

#[doc = include_str!("../../docs/guides/run-on-a-schedule.md")]
mod run_on_a_schedule {}

#[doc = include_str!("../../docs/guides/run-sagas.md")]
mod run_sagas {}

#[doc = include_str!("../../docs/guides/share-between-tenants.md")]
mod share_between_tenants {}

#[doc = include_str!("../../docs/guides/store-events.md")]
mod store_events {}

#[doc = include_str!("../../docs/guides/test-handlers.md")]
mod test_handlers {}

#[doc = include_str!("../../docs/guides/write-rust-handlers.md")]
mod write_rust_handlers {}
