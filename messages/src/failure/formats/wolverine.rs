//! Wolverine's dead-letter queue. By default Wolverine only rejects a message; it can be set to add the exception.

use super::{Details, Format, Sending, dead_letter, remove_headers, shown, time_in, timestamp_millis};
use crate::Message;

const TYPE: &str = "exception-type";
const MESSAGE: &str = "exception-message";
const STACK: &str = "exception-stack";
const FAILED_AT: &str = "failed-at";
const DESTINATION: &str = "original-destination";
const ATTEMPTS: &str = "attempts";
const SENT_AT: &str = "sent-at";

pub(super) struct Wolverine;

impl Format for Wolverine {
    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        let headers = &message.headers;
        // The names are common words, so no single one of them shows that Wolverine wrote it.
        let Some(exception_type) = headers.text(TYPE).filter(|_| headers.get(FAILED_AT).is_some()) else {
            let sent_at = headers.get(ATTEMPTS).and_then(|_| time_in(headers, SENT_AT))?;
            return Some(Details { sent_at: Some(sent_at), ..dead_letter::details(headers)? });
        };
        let addressed = headers.text(DESTINATION).and_then(|address| {
            // The address is `rabbitmq://queue/NAME`. A named broker has its own scheme.
            shown(address.split_once("://queue/")?.1.split('?').next()?)
        });
        Some(Details {
            queue: addressed.or_else(|| dead_letter::details(headers)?.queue),
            failed_at: headers.text(FAILED_AT).and_then(|millis| timestamp_millis(millis.parse().ok()?)),
            sent_at: time_in(headers, SENT_AT),
            exception_type,
            exception_message: headers.text(MESSAGE).unwrap_or_default(),
            stack_trace: headers.text(STACK),
            ..Details::default()
        })
    }

    /// Wolverine discards a message whose `deliver-by` has passed, so that goes as well.
    fn reset(&self, replay: &mut Message, _: Sending<'_>) {
        remove_headers(replay, &[TYPE, MESSAGE, STACK, FAILED_AT, DESTINATION, "deliver-by"]);
        if replay.headers.get(ATTEMPTS).is_some() {
            replay.headers.set(ATTEMPTS, "0");
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::{super::tests::*, *};
    use crate::Route;

    fn sent(message: Message) -> Message {
        with(message, &[(ATTEMPTS, "3"), (SENT_AT, "2026-03-01 10:15:30:000000 Z"), ("deliver-by", "2026-03-02")])
    }

    pub fn fail(message: Message) -> Message {
        let cause = [(TYPE, "Shop.NoCard"), (MESSAGE, "no card"), (STACK, "   at A.Go()")];
        with(with(sent(message), &cause), &[(FAILED_AT, "1772360131250"), (DESTINATION, "rabbitmq://queue/billing")])
    }

    #[test]
    fn the_queue_is_in_the_address() {
        for (address, queue) in [
            ("rabbitmq://queue/Shop.Billing", Some("Shop.Billing")),
            ("second://queue/billing?consumer=1", Some("billing")),
            ("rabbitmq://exchange/shop", None),
            ("", None),
        ] {
            let failed = with(fail(plain()), &[(DESTINATION, address)]);
            let details = Details::read(&failed, "dead");
            assert_eq!((details.queue.as_deref(), cause(&details)), (queue, ("Shop.NoCard", "no card")));
            assert_eq!(details.failed_at.map(|at| at.timestamp_millis()), Some(1_772_360_131_250));
        }
    }

    #[test]
    fn a_replay_has_fresh_retries_whether_wolverine_or_the_broker_moved_the_message() {
        for failed in [fail(plain()), died(sent(plain()), "billing", "rejected")] {
            let sent = replayed(&failed);
            assert_eq!(sent.route, Route::queue("billing"));
            assert_eq!(own_headers(&sent.message), [ATTEMPTS, SENT_AT]);
            assert_eq!(sent.message.headers.text(ATTEMPTS).as_deref(), Some("0"));
        }
    }

    #[test]
    fn another_dead_letter_keeps_its_own_header_named_attempts() {
        let failed = died(with(plain(), &[(ATTEMPTS, "3")]), "billing", "rejected");
        assert_eq!(replayed(&failed).message.headers.text(ATTEMPTS).as_deref(), Some("3"));
    }
}
