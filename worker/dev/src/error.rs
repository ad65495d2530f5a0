//! Why the services did not start.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::Service;

const WHAT_TO_INSTALL: &str = "\
Install one of these, and try again:
  - the programs themselves: `apt install rabbitmq-server postgresql` or `brew install rabbitmq postgresql`
  - micromamba, mamba or conda, to fetch them from conda-forge without root
  - Docker";

/// Why a private service could not be started or stopped. Each message is complete, and meant for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServicesError {
    /// None of the permitted ways has the service.
    #[error("found no way to run a private {service}:\n{tried}{WHAT_TO_INSTALL}")]
    #[non_exhaustive]
    NoWay {
        /// The first service that was missed.
        service: Service,
        /// A line for each way, with what it lacked.
        tried: String,
    },
    /// Another run holds the data folder.
    #[error("the data folder {} is in use by another run: stop that one, or choose another folder", .0.display())]
    InUse(PathBuf),
    /// The service did not start, or did not stop.
    #[error("the private {service} {problem}")]
    #[non_exhaustive]
    Failed {
        /// Which service.
        service: Service,
        /// What happened, with the end of its log.
        problem: String,
    },
    /// The service was left out by [`only`](super::ServicesBuilder::only).
    #[error("no private {0} was started")]
    LeftOut(Service),
    /// Text that names no [`Way`](super::Way).
    #[error("{0:?} is not a way to run the services: use auto, installed, conda or docker")]
    UnknownWay(String),
    /// A file or a program could not be used.
    #[error("could not {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// What was tried, and on what.
        action: String,
        /// What the system answered.
        cause: io::Error,
    },
}

/// Adds what was being done, and to what, to an I/O error.
pub(super) trait Doing<T> {
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T, ServicesError>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, verb: &str, path: impl AsRef<Path>) -> Result<T, ServicesError> {
        self.map_err(|cause| ServicesError::Io { action: format!("{verb} {}", path.as_ref().display()), cause })
    }
}

/// The end of a log, indented, to follow a message.
pub(super) fn tail(log: &str) -> String {
    let mut lines: Vec<_> = log.lines().rev().filter(|line| !line.trim().is_empty()).take(25).collect();
    lines.reverse();
    lines.into_iter().flat_map(|line| ["\n    ", ackwell_messages::text::truncate(line, 300)]).collect()
}
