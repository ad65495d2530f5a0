//! How a run of the command line ends.

use std::{fmt::Display, process::ExitCode};

use super::output;
use crate::{StartError, support::setting::SettingsError};

pub(super) const HELP: &str = "\
Exit codes:
  0  done
  1  failed: a command did not complete, a request was not applied, or doctor found a problem
  2  bad arguments, settings or input
  3  no such record
  4  not possible in the record's current state, or you did not confirm
  5  the worker, broker or database cannot be reached
  6  the token is missing, wrong or not allowed to do that
  7  timed out waiting; the work continues
130  interrupted";

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Failed = 1,
    /// Arguments, settings or an input file. The argument parser uses this code too.
    BadInput = 2,
    NotFound = 3,
    Refused = 4,
    Unreachable = 5,
    NotAllowed = 6,
    StillWaiting = 7,
    Interrupted = 130,
}

/// What went wrong, for the user.
#[derive(Debug)]
pub(super) struct Stop {
    pub exit: Exit,
    pub message: String,
    /// Further lines: how far the work got, and what to do.
    notes: Vec<String>,
}

pub(super) type CliResult<T = ()> = Result<T, Stop>;

impl Exit {
    pub fn because(self, message: impl Display) -> Stop {
        Stop { exit: self, message: message.to_string(), notes: Vec::new() }
    }
}

impl Stop {
    pub fn note(mut self, note: impl Display) -> Self {
        self.notes.push(note.to_string());
        self
    }

    pub fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    pub fn show(&self) {
        output::labelled("error", output::RED, &self.message);
        self.notes.iter().for_each(|note| output::say(format!("  {note}")));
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

pub(super) fn finish(outcome: CliResult) -> ExitCode {
    let Err(stop) = outcome else { return ExitCode::SUCCESS };
    stop.show();
    ExitCode::from(stop.exit as u8)
}
