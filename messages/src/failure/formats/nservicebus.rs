//! NServiceBus's headers, which Ackwell writes too.

use super::{Details, Format, time_in};
use crate::{Headers, Message, names};

pub(super) struct NServiceBus;

impl Format for NServiceBus {
    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        message.headers.text(names::FAILED_QUEUE).map(|_| details(&message.headers))
    }
}

/// As much as the headers say, which may be nothing.
pub(super) fn details(headers: &Headers) -> Details<'_> {
    Details {
        queue: headers.text(names::FAILED_QUEUE),
        endpoint: headers.text(names::PROCESSING_ENDPOINT),
        host: headers.text(names::PROCESSING_MACHINE).or_else(|| headers.text("$.diagnostics.hostdisplayname")),
        failed_at: time_in(headers, names::TIME_OF_FAILURE),
        exception_type: headers.text(names::EXCEPTION_TYPE).unwrap_or_default(),
        exception_message: headers.text(names::EXCEPTION_MESSAGE).unwrap_or_default(),
        stack_trace: headers.text(names::EXCEPTION_STACK_TRACE),
        ..Details::default()
    }
}
