//! MassTransit's `_error` and `_skipped` queues.

use std::borrow::Cow;

use super::{Details, Format, time_in};
use crate::Message;

pub(super) struct MassTransit;

impl Format for MassTransit {
    fn read<'a>(&self, message: &'a Message, source: &str) -> Option<Details<'a>> {
        let headers = &message.headers;
        let (exception, reason) = (headers.text("MT-Fault-ExceptionType"), headers.text("MT-Reason"));
        let exception_type = exception.or_else(|| Some(format!("MassTransit.{}", reason?).into()))?;
        // The queue's own name is exact, where the address is a URL such as `rabbitmq://host/vhost/orders?bind=true`.
        let named = source.strip_suffix("_error").or_else(|| source.strip_suffix("_skipped")).map(str::to_owned);
        let addressed = headers
            .text("MT-Fault-InputAddress")
            .and_then(|address| {
                Some(address.split('?').next()?.rsplit('/').next()?.trim_start_matches("queue:").to_owned())
            })
            .filter(|queue| !queue.is_empty() && (named.is_none() || !queue.contains('%')));
        Some(Details {
            queue: addressed.or(named).map(Cow::Owned),
            host: headers.text("MT-Host-MachineName"),
            failed_at: time_in(headers, "MT-Fault-Timestamp"),
            exception_type,
            exception_message: headers.text("MT-Fault-Message").unwrap_or_default(),
            stack_trace: headers.text("MT-Fault-StackTrace"),
            ..Details::default()
        })
    }
}
