//! Where a program puts its handlers, and starts them.

use crate::{
    Running, Settings, StartError,
    commands::Registry,
    runtime::{self, StartOptions},
};

/// A worker that has not started yet.
#[derive(Default)]
#[must_use]
#[non_exhaustive]
pub struct Worker {}

impl Worker {
    /// A worker with the built-in handlers alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts the worker in the background, and returns as soon as it serves HTTP.
    pub async fn start(self, settings: Settings) -> Result<Running, StartError> {
        self.start_with(settings, StartOptions { migrate: true }).await
    }

    pub(crate) async fn start_with(self, settings: Settings, options: StartOptions) -> Result<Running, StartError> {
        runtime::start(settings.0, Registry, options).await
    }
}
