//! Spring AMQP's `RepublishMessageRecoverer`, which names the exchange and the routing key, but not the queue.

use std::borrow::Cow;

use super::{Details, Format, Sending, class_and_text, remove_headers, shown};
use crate::{Headers, Message, names};

const EXCHANGE: &str = "x-original-exchange";
const ROUTING_KEY: &str = "x-original-routingKey";
const MESSAGE: &str = "x-exception-message";
const STACK_TRACE: &str = "x-exception-stacktrace";

/// Spring does not write this one, but an application can, in the recoverer's `additionalHeaders`.
const QUEUE: &str = "x-original-queue";

pub(super) struct Spring;

impl Format for Spring {
    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        let headers = &message.headers;
        let key = headers.get(ROUTING_KEY)?.text().unwrap_or_default();
        let queue = queue(headers);
        let trace = headers.text(STACK_TRACE);
        // Spring wraps the listener's exception in one of its own, and takes the message from that first cause.
        let trace = trace.as_deref().map(|trace| trace.split_once("\nCaused by: ").map_or(trace, |(_, cause)| cause));
        let (class, text) = trace.and_then(|trace| class_and_text(trace.lines().next()?)).unzip();
        Some(Details {
            published_to: headers.text(EXCHANGE).filter(|_| queue.is_none()).map(|exchange| (exchange, key)),
            queue,
            message_type: headers.text("__TypeId__").map(Into::into),
            exception_type: class.and_then(shown).unwrap_or("Spring.ListenerFailure".into()),
            exception_message: headers.text(MESSAGE).or_else(|| text.and_then(shown)).unwrap_or_default(),
            stack_trace: trace.and_then(shown),
            ..Details::default()
        })
    }

    /// By default the recoverer publishes under `error.` and this key, so under another key the next failure is lost.
    fn routing_key(&self, failed: &Message) -> Option<String> {
        failed.headers.get(ROUTING_KEY)?.text().map(Into::into)
    }

    fn reset(&self, replay: &mut Message, _: Sending<'_>) {
        remove_headers(replay, &[EXCHANGE, ROUTING_KEY, QUEUE, MESSAGE, STACK_TRACE, "retry-count", "x-delay"]);
    }
}

/// The queue is known if the application names it, or if the way by which the message came leads to only one.
fn queue(headers: &Headers) -> Option<Cow<'_, str>> {
    headers.text(QUEUE).or_else(|| match headers.text(EXCHANGE) {
        None => headers.text(ROUTING_KEY),
        Some(exchange) => headers.text(names::REPLAY_QUEUE).filter(|_| exchange.ends_with(".replays")),
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::{super::tests::*, *};
    use crate::{Route, failure::replay};

    const TRACE: &str = "org.springframework.amqp.ListenerExecutionFailedException: Listener method threw exception\n\
        \tat org.springframework.Adapter.invoke(Adapter.java:1)\n\
        Caused by: shop.NoCard: no card\n\tat shop.Billing.charge(Billing.java:7)\nCaused by: java.io.IOException\n";

    pub fn fail(message: Message) -> Message {
        let added = [(EXCHANGE, "shop"), (ROUTING_KEY, "order.placed"), (MESSAGE, "no card"), (STACK_TRACE, TRACE)];
        with(with(message, &added), &[("__TypeId__", "shop.Order"), ("retry-count", "3")])
    }

    #[test]
    fn the_cause_is_the_listeners_exception_and_not_springs_wrapper() {
        for (trace, class, stack) in [
            (TRACE, "shop.NoCard", Some("shop.NoCard: no card")),
            ("java.lang.Error\r\n\tat A.go(A.java:1)", "java.lang.Error", Some("java.lang.Error")),
            ("", "Spring.ListenerFailure", None),
        ] {
            let failed = with(fail(plain()), &[(STACK_TRACE, trace)]);
            let details = Details::read(&failed, "errors");
            assert_eq!(cause(&details), (class, "no card"));
            assert_eq!(details.stack_trace.as_deref().and_then(|trace| trace.lines().next()), stack);
            assert_eq!(details.message_type.as_deref(), Some("shop.Order"));
            assert_eq!(details.endpoint.as_deref(), Some("shop"));
        }
    }

    #[test]
    fn a_replay_goes_to_the_exchange_only_if_no_queue_is_known() {
        let exchange = Route { mandatory: true, ..Route::event("shop", "order.placed") };
        for (headers, route) in [
            (vec![], exchange.clone()),
            (vec![(names::REPLAY_QUEUE, "stale")], exchange),
            (vec![(EXCHANGE, "")], Route::queue("order.placed")),
            (vec![(QUEUE, "billing")], Route::queue("billing")),
            (vec![(EXCHANGE, "fleet.replays"), (names::REPLAY_QUEUE, "billing")], Route::queue("billing")),
        ] {
            let failed = with(fail(plain()), &headers);
            assert_eq!(replay::origin(&failed, "errors"), Some(route), "{headers:?}");
            assert_eq!(own_headers(&replayed(&failed).message), ["__TypeId__"]);
        }
    }

    #[test]
    fn a_replay_to_a_named_queue_keeps_its_routing_key() {
        let failed = fail(plain());
        let mut sent = replay_of(&failed).unchanged(&failed, Route::queue("billing"));
        replay::keep_routing_key(&mut sent, &failed, "fleet.replays");
        assert_eq!(sent.route, Route { mandatory: true, ..Route::event("fleet.replays", "order.placed") });
        assert_eq!(sent.message.headers.text(names::REPLAY_QUEUE).as_deref(), Some("billing"));
    }
}
