//! Handlers in other languages: a URL to post to, or a program to run.
//!
//! Both tell the handler [`about`] its command, turn its status into an outcome, and hand its [`effects`] to the same
//! context that a Rust handler would use.

mod about;
mod described;
mod effects;
mod group;
mod http;
mod mask;
mod memory;
mod near_miss;
mod program;
mod reply;
mod retry_after;

use ackwell_engine::handler::Offer;
use ackwell_store::Store;
use tokio_util::sync::CancellationToken;

use self::{http::HttpHandler, memory::Memory, program::ProgramHandler};
use crate::{
    HandlerOptions,
    settings::{RemoteHandler, Values},
    support::setting::SettingsError,
};

/// The handlers that the settings list.
pub(crate) fn offers(
    settings: &Values,
    store: &Store,
    stopping: &CancellationToken,
) -> Result<Vec<Offer>, SettingsError> {
    let memory = Memory::default();
    let offer = |(index, handler): (usize, &RemoteHandler)| {
        let (key, options) = (format!("handlers[{index}]"), options(handler));
        let timeout = handler.timeout.unwrap_or(settings.commands.timeout);
        Ok(match &handler.url {
            Some(url) => {
                let target = http::Target::new(&key, url, &handler.headers)?;
                Offer::new(
                    &handler.command_type,
                    HttpHandler::new(&key, target, timeout, store.clone(), memory.clone())?,
                    options,
                )
            }
            None => Offer::new(
                &handler.command_type,
                ProgramHandler::new(&key, handler, stopping.clone(), memory.clone())?,
                options,
            ),
        })
    };
    settings.handlers.iter().enumerate().map(offer).collect()
}

/// Whether a handler's URL and headers, or its arguments and variables, can be used. `key` names it in the error.
pub(crate) fn check(key: &str, handler: &RemoteHandler) -> Result<(), SettingsError> {
    match &handler.url {
        Some(url) => http::Target::new(key, url, &handler.headers).map(drop),
        None => ProgramHandler::new(key, handler, CancellationToken::new(), Memory::default()).map(drop),
    }
}

fn options(handler: &RemoteHandler) -> HandlerOptions {
    let mut options = HandlerOptions::new();
    if handler.heavy {
        options = options.heavy();
    }
    if let Some(pointer) = &handler.aggregate {
        options = options.aggregate(pointer);
    }
    if let Some(timeout) = handler.timeout {
        options = options.timeout(timeout);
    }
    if let Some(attempts) = handler.max_attempts {
        options = options.max_attempts(attempts);
    }
    if let Some(delay) = handler.retry_delay {
        options = options.retry_delay(delay);
    }
    match handler.hold_after_failure {
        Some(true) => options.hold_after_failure(),
        Some(false) => options.continue_after_failure(),
        None => options,
    }
}
