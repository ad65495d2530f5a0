//! Failed messages, in the form that NServiceBus and ServiceControl share, and in those of other frameworks.

mod attempt;
mod copy;
pub mod credentials;
mod formats;
mod groups;
pub mod identity;
mod normalise;
pub mod replay;
mod status;

pub use attempt::{Acknowledgement, Arrival, Attempt};
pub use copy::{Cause, Failed, acknowledgement, deterministic_id, is_failure_header};
pub use formats::Details;
pub use groups::{Class, Classifier};
pub use status::{Standing, Status, UnknownStatus};
