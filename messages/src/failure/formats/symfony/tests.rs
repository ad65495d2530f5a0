use serde_json::json;

use super::{super::tests::*, *};
use crate::Route;

const BUS: &str = r"X-Message-Stamp-Symfony\Component\Messenger\Stamp\BusNameStamp";
const DELAY_QUEUE: &str = "delay_shop_billing_4000_retry";

fn stamped(message: Message, class: &str, stamps: serde_json::Value) -> Message {
    with(message, &[(&format!("{HEADER_PREFIX}{NAMESPACE}{class}"), &stamps.to_string())])
}

/// As a retry with the JSON serializer is, before it fails for the last time.
fn retried(message: Message) -> Message {
    let error = json!({"exceptionClass": r"App\NoCard", "exceptionMessage": "no card",
        "flattenException": {"trace_as_string": "#0 {main}"}});
    let message = stamped(message, ERROR, json!([{"exceptionClass": "Earlier"}, error]));
    let message =
        stamped(message, REDELIVERY, json!([{"retryCount": 3, "redeliveredAt": "2026-03-01T10:15:30+00:00"}]));
    with(stamped(message, "DelayStamp", json!([{"delay": 4000}])), &[("type", r"App\Order"), (BUS, "[]")])
}

fn given_up(message: Message) -> Message {
    stamped(retried(message), SENT_TO_FAILURE, json!([{"originalReceiverName": "async"}]))
}

pub fn fail(message: Message) -> Message {
    died(given_up(message), DELAY_QUEUE, "expired")
}

fn string(text: &str) -> String {
    format!("s:{}:\"{text}\";", text.len())
}

fn object(class: &str, fields: &[(&str, String)]) -> String {
    let written: String = fields.iter().map(|(name, value)| string(&format!("\0{class}\0{name}")) + value).collect();
    format!("O:{}:\"{class}\":{}:{{{written}}}", class.len(), fields.len())
}

fn stamp(class: &str, fields: &[(&str, String)]) -> String {
    let class = format!("{NAMESPACE}{class}");
    format!("{}a:1:{{i:0;{}}}", string(&class), object(&class, fields))
}

/// The order has one item twice, so the second refers to the first, whose number is `item`.
fn envelope(stamps: &[String], item: usize) -> Vec<u8> {
    let items = [("a", object(r"App\Item", &[("note", string("it's ?"))])), ("b", format!("r:{item};"))];
    let stamps = format!("a:{}:{{{}}}", stamps.len(), stamps.concat());
    object(r"Symfony\Component\Messenger\Envelope", &[("stamps", stamps), ("message", object(r"App\Order", &items))])
        .into()
}

fn bus() -> String {
    stamp("BusNameStamp", &[("busName", string("bus"))])
}

fn failed_envelope() -> Vec<u8> {
    let time = ["date", "2026-03-01 10:15:30.000000", "timezone", "UTC"].map(string).concat();
    let flat = object("Flat", &[("traceAsString", string("#0 {main}"))]);
    let error = [
        ("exceptionClass", string(r"App\NoCard")),
        ("exceptionMessage", string("no card")),
        ("flattenException", flat),
    ];
    let stamps = [
        stamp(ERROR, &error),
        bus(),
        stamp(REDELIVERY, &[("redeliveredAt", format!("O:17:\"DateTimeImmutable\":2:{{{time}}}"))]),
        stamp(SENT_TO_FAILURE, &[("originalReceiverName", string("async"))]),
    ];
    envelope(&stamps, 21)
}

pub fn fail_in_php(message: Message) -> Message {
    died(Message { body: body(&failed_envelope()), ..message }, DELAY_QUEUE, "expired")
}

#[test]
fn both_serializers_tell_the_same() {
    for failed in [fail(plain()), fail_in_php(plain())] {
        let details = Details::read(&failed, "failed");
        assert_eq!(cause(&details), (r"App\NoCard", "no card"));
        let texts = [details.stack_trace.as_deref(), details.message_type.as_deref(), details.endpoint.as_deref()];
        assert_eq!(texts, ["#0 {main}", r"App\Order", "async"].map(Some));
        assert_eq!(details.failed_at, parse_time("2026-03-01T10:15:30Z"));
        assert_eq!((replayed(&failed).route, Symfony.routing_key(&failed)), (Route::queue("billing"), None));
    }
}

#[test]
fn the_queue_is_in_the_name_of_the_delay_queue() {
    for (delay_queue, queue) in [
        ("delay_messages_messages_1000_retry", Some("messages")),
        ("delay_my_app_my_app_1000_retry", Some("my_app")),
        ("delay_messages_messages_high_1000_retry", Some("messages_high")),
        ("delay__high_orders_1000_retry", Some("high_orders")),
        ("delay_my_shop_async_1000_retry", Some("async")),
        ("delay_my_shop_billing_1000_retry", None),
        ("delay_shop_key_1000_delay", Some("async")),
    ] {
        let failed = died(given_up(plain()), delay_queue, "expired");
        assert_eq!(Details::read(&failed, "failed").queue.as_deref(), queue, "{delay_queue}");
    }
}

#[test]
fn a_replay_that_fails_with_no_retry_still_tells_its_queue() {
    let again = given_up(replayed(&fail(plain())).message);
    assert_eq!(Details::read(&again, "failed").queue.as_deref(), Some("billing"));
}

#[test]
fn a_replay_loses_the_stamps_of_its_failure_and_keeps_the_others() {
    for failed in [fail(plain()), died(retried(plain()), "billing", "rejected")] {
        let sent = replayed(&failed);
        assert_eq!(
            (own_headers(&sent.message), sent.route),
            (vec![BUS.into(), "type".into()], Route::queue("billing"))
        );
    }
    for byte in [b'?', 0xFF] {
        let with_byte = |all: Vec<u8>| body(&Vec::from_iter(all.iter().map(|it| if *it == b'?' { byte } else { *it })));
        let failed = Message { body: with_byte(failed_envelope()), ..plain() };
        assert_eq!(failed.body.starts_with(ENVELOPE), byte == b'?');
        assert_eq!(replayed(&failed).message.body, with_byte(envelope(&[bus()], 7)));
    }
}

#[test]
fn a_body_is_escaped_as_php_does_it() {
    assert_eq!(body(b"a'\"\\\0"), r#"a\'\"\\\0"#);
}
