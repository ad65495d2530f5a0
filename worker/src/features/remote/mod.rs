//! Handlers in other languages: a URL to post to, or a program to run.
//!
//! Both tell the handler [`about`] its command, turn its status into an outcome, and hand its [`effects`] to the same
//! context that a Rust handler would use. A handler that calls `ackwell.complete` states its effects in a [`receipt`].

mod about;
mod clients;
mod described;
mod effects;
mod group;
mod http;
mod mask;
mod memory;
mod near_miss;
mod program;
mod progress;
mod receipt;
mod reply;
mod retry_after;
mod revisions;
mod settings;

use std::time::Duration;

use ackwell_engine::handler::{HandlerOptions, HandlerSpec};
use ackwell_store::Store;
use tokio_util::sync::CancellationToken;

use self::{
    clients::Clients,
    http::HttpHandler,
    memory::Memory,
    program::{Program, ProgramHandler},
    revisions::Revisions,
};
pub(crate) use self::{effects::FeatureEffects, progress::routes, receipt::ReceiptEffects, settings::RemoteHandler};
use crate::support::setting::SettingsError;

/// The handlers that the settings list.
pub(crate) fn handler_specs(
    handlers: &[RemoteHandler],
    default_timeout: Duration,
    store: &Store,
    stopping: &CancellationToken,
) -> Result<Vec<HandlerSpec>, SettingsError> {
    let (memory, revisions) = (Memory::default(), Revisions::new(store.clone()));
    let mut clients = Clients::default();
    let spec = |(index, handler): (usize, &RemoteHandler)| {
        let (key, options) = (format!("handlers[{index}]"), options(handler));
        let timeout = handler.timeout.unwrap_or(default_timeout);
        Ok(match &handler.url {
            Some(url) => {
                let target = http::Target::new(&key, url, handler)?;
                let (store, memory, revisions) = (store.clone(), memory.clone(), revisions.clone());
                let http = HttpHandler::new(&key, target, timeout, &mut clients, store, memory, revisions)?;
                HandlerSpec::new(&handler.command_type, http, options)
            }
            None => HandlerSpec::new(
                &handler.command_type,
                ProgramHandler {
                    program: Program::new(&key, handler)?,
                    worker_stopping: stopping.clone(),
                    memory: memory.clone(),
                    revisions: revisions.clone(),
                },
                options,
            ),
        })
    };
    handlers.iter().enumerate().map(spec).collect()
}

/// Checks the handlers that the settings list, with their URLs and headers, or their arguments and variables.
pub(crate) fn check(handlers: &[RemoteHandler]) -> Result<(), SettingsError> {
    for (index, handler) in handlers.iter().enumerate() {
        let key = format!("handlers[{index}]");
        handler.check(&key)?;
        match &handler.url {
            Some(url) => drop(http::Target::new(&key, url, handler)?),
            None => drop(Program::new(&key, handler)?),
        }
        if handlers[..index].iter().any(|earlier| earlier.command_type == handler.command_type) {
            return Err(SettingsError::of(&format!("{key}.type"), "an earlier handler has this type"));
        }
    }
    Ok(())
}

fn options(handler: &RemoteHandler) -> HandlerOptions {
    let mut options = handler.limits.iter().fold(HandlerOptions::new(), HandlerOptions::limit);
    if handler.heavy {
        options = options.heavy();
    }
    if let Some(pointer) = &handler.aggregate {
        options = options.aggregate(pointer);
    }
    if let Some(pointer) = &handler.tenant {
        options = options.tenant(pointer);
    }
    if let Some(priority) = handler.priority {
        options = options.priority(priority);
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
