//! Failed messages, in the form that NServiceBus and ServiceControl share.

mod copy;

pub use copy::{Cause, Failed, acknowledgement, deterministic_id, is_failure_header};
