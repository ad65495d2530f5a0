//! How a run of the command line ends.

use std::{fmt::Display, io::Write, process::ExitCode};

use ackwell_messages::text::printable;

use crate::{SettingsError, StartError};

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Failed = 1,
    /// Arguments, settings or an input file. The argument parser uses this code too.
    BadInput = 2,
    Unreachable = 5,
    Interrupted = 130,
}

/// What went wrong, for the user.
#[derive(Debug)]
pub(super) struct Stop {
    pub exit: Exit,
    pub message: String,
}

pub(super) type Outcome<T = ()> = Result<T, Stop>;

impl Exit {
    pub fn because(self, message: impl Display) -> Stop {
        Stop { exit: self, message: message.to_string() }
    }
}

impl From<SettingsError> for Stop {
    fn from(error: SettingsError) -> Self {
        Exit::BadInput.because(error)
    }
}

impl From<StartError> for Stop {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Settings(error) => error.into(),
            other => Exit::Failed.because(other),
        }
    }
}

pub(super) fn finish(outcome: Outcome) -> ExitCode {
    let Err(stop) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "error: {}", printable(&stop.message));
    ExitCode::from(stop.exit as u8)
}
