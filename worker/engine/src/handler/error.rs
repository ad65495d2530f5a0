//! The ways in which a run can end other than in success.

use std::{
    error::Error,
    fmt::{self, Display},
    time::Duration,
};

use ackwell_messages::{failure::Cause, time::MAX_DURATION};
use ackwell_store::{Fault, StoreError};

use super::StreamConflict;

/// What a handler returns. `T` becomes the command's result.
pub type HandlerResult<T = ()> = Result<T, HandlerError>;

/// Why a handler did not complete its command. Nothing of the run commits.
///
/// `?` and `.into()` turn any error or string into a failed attempt, which is retried. The functions here give the
/// other outcomes.
#[derive(Debug)]
pub struct HandlerError {
    #[doc(hidden)]
    pub problem: Box<Problem>,
    /// What it would mean, should it be from Ackwell's database.
    database_fault: Option<Fault>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Failed(Cause),
    GaveUp(Cause),
    Rejected(String),
    Later(Option<Duration>),
    Unreachable(String),
    /// An answer of an HTTP handler that may be about this command or about the handler as a whole.
    Refused(RefusalKind, Cause),
    Conflict(Conflict),
    /// What the command is for does not exist yet. It is parked for up to this long, and then fails with the cause.
    TooEarly(Duration, Cause),
    /// This worker cannot run this one command, and another may.
    Unfit(String),
    /// Ackwell's database is unavailable.
    Outage(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
    /// 401, 403 and 502, which are usually about the handler.
    Denied,
    /// 404, 504 and a hang-up, which are as often about the command.
    Unanswered,
    /// 503, with the wait that `Retry-After` asks for.
    Busy(Option<Duration>),
    /// The same for 429, which is about the command's tenant.
    Throttled(Option<Duration>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    pub note: String,
    /// `None` for a deadlock, a serialization failure or a handler's own word.
    pub stream: Option<StreamConflict>,
}

impl Problem {
    pub fn into_error(self) -> HandlerError {
        HandlerError { problem: Box::new(self), database_fault: None }
    }

    /// The same, with each of its texts changed.
    pub fn map_text(self, change: impl Fn(&str) -> String) -> Self {
        let of =
            |cause: Cause| Cause::new(&change(&cause.kind), change(&cause.message)).with_detail(&change(&cause.detail));
        match self {
            Self::Failed(cause) => Self::Failed(of(cause)),
            Self::GaveUp(cause) => Self::GaveUp(of(cause)),
            Self::Refused(kind, cause) => Self::Refused(kind, of(cause)),
            Self::Rejected(note) => Self::Rejected(change(&note)),
            Self::Unreachable(note) => Self::Unreachable(change(&note)),
            Self::TooEarly(wait, cause) => Self::TooEarly(wait, of(cause)),
            Self::Unfit(note) => Self::Unfit(change(&note)),
            Self::Outage(note) => Self::Outage(change(&note)),
            Self::Conflict(Conflict { note, stream }) => Self::Conflict(Conflict { note: change(&note), stream }),
            Self::Later(delay) => Self::Later(delay),
        }
    }

    /// For an error of Ackwell's database.
    pub fn of_fault(fault: Fault, error: impl Display) -> Self {
        match fault {
            Fault::Outage => Self::Outage(error.to_string()),
            Fault::Contention => Self::Conflict(Conflict { note: error.to_string(), stream: None }),
            Fault::Data => Self::Failed(Cause::new("Ackwell.StatementFailed", error.to_string())),
        }
    }

    /// For one of Ackwell's own statements, made on a handler's behalf.
    pub fn of_store(error: StoreError) -> Self {
        Self::of_fault(error.fault(), error)
    }

    /// For one of Ackwell's own statements in a transaction that the handler may have left broken.
    pub fn of_handler(error: StoreError) -> Self {
        match error {
            StoreError::Database(error) => Self::of_statement(error),
            other => Self::of_store(other),
        }
    }

    /// For a handler that has ended its own transaction. A retry would repeat what it has committed.
    pub fn transaction_ended() -> Self {
        Self::GaveUp(Cause::new(
            "Ackwell.TransactionEnded",
            "the handler ended the command's transaction with `commit` or `rollback`. Remove that statement, and check \
             which of the handler's changes were committed before you replay the command",
        ))
    }

    /// For a statement that a handler wrote.
    pub fn of_statement(error: sqlx::Error) -> Self {
        Self::of_fault(Fault::of_handler(&error), StoreError::from(error))
    }
}

impl HandlerError {
    /// Rejects the command for a business reason, such as a withdrawal from an empty account. The command finishes as
    /// `Rejected`. That is not a failure: no operator has to act, and the aggregate's next command runs.
    pub fn reject(reason: impl Display) -> Self {
        Problem::Rejected(reason.to_string()).into_error()
    }

    /// Fails the command without a retry, for errors that no retry could fix. The command holds its aggregate until an
    /// operator replays, archives or cancels it.
    pub fn give_up(reason: impl Display) -> Self {
        Problem::GaveUp(Cause::new("Ackwell.GaveUp", reason.to_string())).into_error()
    }

    /// Runs the command again after `retry_delay`, without using an attempt.
    pub fn later() -> Self {
        Problem::Later(None).into_error()
    }

    /// Runs the command again after `delay`, without using an attempt.
    pub fn after(delay: Duration) -> Self {
        Problem::Later(Some(delay)).into_error()
    }

    /// Reports that another writer changed the data that the handler read. The command runs again shortly, and uses a
    /// conflict instead of an attempt.
    pub fn conflict(reason: impl Display) -> Self {
        Problem::Conflict(Conflict { note: reason.to_string(), stream: None }).into_error()
    }

    /// Reports that a dependency is down. This worker suspends the command type, and probes with one command at a time
    /// without using attempts, for up to `commands.unavailable_after`.
    pub fn unavailable(reason: impl Display) -> Self {
        Problem::Unreachable(reason.to_string()).into_error()
    }

    /// Reports that a service answered "too many requests", optionally with a time to wait. The command runs again
    /// after that time, or else after `retry_delay`, without using an attempt. After three such results in a row for
    /// one tenant, this worker suspends that tenant's commands of the type and probes with one at a time. Other tenants
    /// continue.
    pub fn throttled(reason: impl Display, retry_after: Option<Duration>) -> Self {
        let retry_after = retry_after.map(|wait| wait.min(MAX_DURATION));
        Problem::Refused(RefusalKind::Throttled(retry_after), Cause::new("Ackwell.Throttled", reason.to_string()))
            .into_error()
    }

    /// A failed attempt. `kind` stands in the place of an exception's type.
    #[doc(hidden)]
    pub fn failed(kind: &str, message: impl AsRef<str>) -> Self {
        Problem::Failed(Cause::new(kind, message)).into_error()
    }

    /// Whether it comes from a statement that the database refused for what it was, and not for an outage.
    pub(crate) fn is_refused_statement(&self) -> bool {
        self.database_fault == Some(Fault::Data)
    }

    /// An error of sqlx is an outage or a conflict only if the handler used Ackwell's database, as another database may
    /// be misconfigured for good.
    #[doc(hidden)]
    pub fn into_problem(self, used_database: bool) -> Problem {
        match (*self.problem, self.database_fault) {
            (Problem::Failed(cause), Some(fault @ Fault::Contention)) => Problem::of_fault(fault, cause.message),
            (Problem::Failed(cause), Some(Fault::Outage)) if used_database => Problem::Outage(cause.message),
            (problem, _) => problem,
        }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        let error: Box<dyn Error + Send + Sync> = error.into();
        let first: &(dyn Error + 'static) = &*error;
        let chain = || std::iter::successors(Some(first), |&error| error.source()).take(32);
        let mut message = String::new();
        // Many errors already quote their source.
        for text in chain().map(ToString::to_string) {
            if !message.contains(&text) {
                message.extend([if message.is_empty() { "" } else { ": " }, &text]);
            }
        }
        let kind = match std::any::type_name::<E>() {
            name if ["&", "alloc::", "anyhow::"].iter().any(|vague| name.starts_with(vague)) => "Ackwell.HandlerError",
            name => name,
        };
        let database_fault = chain().find_map(|error| error.downcast_ref()).map(Fault::of_handler);
        Self { database_fault, ..Self::failed(kind, message) }
    }
}

impl Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.problem {
            Problem::Failed(cause)
            | Problem::GaveUp(cause)
            | Problem::Refused(_, cause)
            | Problem::TooEarly(_, cause) => f.write_str(&cause.message),
            Problem::Later(_) => f.write_str("the handler asked to be run later"),
            Problem::Rejected(note)
            | Problem::Unreachable(note)
            | Problem::Unfit(note)
            | Problem::Outage(note)
            | Problem::Conflict(Conflict { note, .. }) => f.write_str(note),
        }
    }
}
