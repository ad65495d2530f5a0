use std::io::Read;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{HeaderValue, MAX_INCOMING_BYTES, Route, command::Command};

const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;

fn mapping(format: Format) -> Mapping {
    Mapping { queue: "in".into(), format, ..Mapping::default() }
}

fn message(content_type: &str, headers: &[(&str, &str)], body: impl ToString) -> Message {
    let mut message = Message { body: body.to_string().into(), ..Message::default() };
    message.properties.content_type = Some(content_type.to_owned().into());
    message.headers.extend(headers.iter().copied());
    message
}

fn task(headers: &[(&str, &str)], canvas: Value) -> Message {
    let mut task = message("application/json", &[("task", "shop.add"), ("id", "t1")], json!([[1], {"b": 2}, canvas]));
    task.headers.extend(headers.iter().copied());
    task.properties.reply_to = Some("client".into());
    task
}

fn signature(id: &str, more: Value) -> Value {
    let mut signature =
        json!({"task": id, "args": [9], "kwargs": {}, "options": {"task_id": id, "reply_to": "client"}});
    signature.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    signature
}

fn event(more: Value) -> Message {
    let mut event = json!({"specversion": "1.0", "id": "e1", "source": "/shop", "type": "order.placed"});
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    message("application/cloudevents+json; charset=utf-8", &[], event)
}

/// The id, the first type, the aggregate and what the handler gets. The body must be as it came.
fn read(mapping: &Mapping, delivered: &Message) -> String {
    let message = mapping.read(delivered).unwrap().message;
    assert_eq!(message.body, delivered.body);
    let Command { id, types, aggregate, .. } = Command::decode(&message).unwrap();
    let payload = message.payload().unwrap();
    format!("{id} {} {} {}", types[0], aggregate.unwrap_or_default(), String::from_utf8_lossy(&payload))
}

#[test]
fn each_format_gives_the_id_the_type_and_what_is_inside() {
    let binary = |prefix: &str| {
        let attributes = [("specversion", "1.0"), ("id", "e1"), ("source", "/s"), ("type", "t"), ("partitionkey", "p")];
        let named = attributes.map(|(name, value)| (format!("{prefix}{name}"), value));
        message("text/plain", &Vec::from_iter(named.iter().map(|(name, value)| (&**name, *value))), "hello")
    };
    let envelope = r#"{"messageId": "m1", "messageType": ["urn:message:Shop:Placed"], "message": {"p": 1.10}}"#;
    let raw = [("MessageId", "m1"), ("MT-MessageType", "urn:message:Shop:Placed;urn:message:Shop:Event")];
    for (format, message, expected) in [
        (Format::Ackwell, Message::json("a1", "Job", "[1]"), "in:a1 Job  [1]"),
        (Format::Celery, task(&[], Value::Null), r#"t1 shop.add  {"args":[1],"kwargs":{"b":2}}"#),
        (Format::CloudEvents, event(json!({"data": {"n": 1}, "partitionkey": 7})), r#"in:e1 order.placed 7 {"n":1}"#),
        (Format::CloudEvents, event(json!({})), "in:e1 order.placed  null"),
        (Format::CloudEvents, event(json!({"data": "a"})), r#"in:e1 order.placed  "a""#),
        (
            Format::CloudEvents,
            event(json!({"data": "<a/>", "datacontenttype": "text/xml"})),
            "in:e1 order.placed  <a/>",
        ),
        (Format::CloudEvents, event(json!({"data_base64": "aGk="})), "in:e1 order.placed  hi"),
        (Format::CloudEvents, binary("ce-"), "in:e1 t p hello"),
        (Format::CloudEvents, binary("cloudEvents_"), "in:e1 t p hello"),
        (Format::CloudEvents, binary("cloudEvents:"), "in:e1 t p hello"),
        (
            Format::MassTransit,
            message("application/vnd.masstransit+json", &[], envelope),
            r#"in:m1 Shop.Placed  {"p": 1.10}"#,
        ),
        (Format::MassTransit, message("application/json", &raw, "{}"), "in:m1 Shop.Placed  {}"),
    ] {
        assert_eq!(read(&mapping(format), &message), expected);
    }
}

#[test]
fn selectors_reach_spring_nestjs_symfony_and_rebus() {
    let (header, pointer) =
        (|name: &str| Some(Selector::Header(name.into())), |at: &str| Some(Selector::Pointer(at.into())));
    let (plain, json) = (|| mapping(Format::Ackwell), |headers: &[_], body| message("application/json", headers, body));
    for (mapping, message, expected) in [
        (
            Mapping { command_type: header("__TypeId__"), id: pointer("/id"), aggregate: pointer("/n"), ..plain() },
            json(&[("__TypeId__", "com.shop.Placed")], r#"{"id":10000000000000000001,"n":null}"#),
            r#"in:10000000000000000001 com.shop.Placed  {"id":10000000000000000001,"n":null}"#,
        ),
        (
            Mapping { command_type: pointer("/pattern"), id: pointer("/id"), body: Some("/data".into()), ..plain() },
            json(&[], r#"{"pattern":"placed","data":[1.10],"id":"n1"}"#),
            "in:n1 placed  [1.10]",
        ),
        (
            Mapping { command_type: header("type"), id: header("n"), ..plain() },
            json(&[("type", r"App\Message\Placed"), ("n", "s1")], "{}"),
            r"in:s1 App\Message\Placed  {}",
        ),
        (
            Mapping { command_type: header("rbs2-msg-type"), id: header("rbs2-msg-id"), ..plain() },
            json(&[("rbs2-msg-type", "Shop.Placed, Shop"), ("rbs2-msg-id", "r1")], "{}"),
            "in:r1 Shop.Placed  {}",
        ),
    ] {
        assert_eq!(read(&mapping, &message), expected);
    }
}

#[test]
fn what_does_not_fit_is_refused_with_its_field() {
    let chained = |more| task(&[], json!({"chain": [signature("b", more), signature("a", json!({}))]}));
    let envelope = |body: Value| message("application/vnd.masstransit+json", &[], body);
    let celery = [
        (message("application/x-python-serialize", &[], ""), "pickle"),
        (message("application/json", &[], json!({"task": "old"})), "protocol 1"),
        (message("application/json", &[("task", "a")], "[[],{}]"), "header `id`"),
        (message("application/json", &[("task", "a"), ("id", "1")], "[{},{}]"), "`args`"),
        (task(&[("eta", "soon")], Value::Null), "eta"),
        (task(&[("compression", "application/zstd")], Value::Null), "`zstd`"),
        (task(&[], json!({"chord": {}})), "chord"),
        (chained(json!({"subtask_type": "chord"})), "chord"),
        (chained(json!({"subtask_type": "group"})), "`group`"),
        (task(&[("task", "celery.starmap")], Value::Null), "`celery.starmap`"),
        (chained(json!({"task": "celery.map"})), "`celery.map`"),
        (chained(json!({"kwargs": []})), "`kwargs`"),
        (chained(json!({"options": {"eta": "soon"}})), "soon"),
    ];
    let events = [
        (event(json!({"id": ""})), "`id`"),
        (event(json!({"source": {}})), "`source`"),
        (event(json!({"type": "order.placed;v2"})), "`type`"),
        (event(json!({"extension": "x".repeat(40_000)})), "32768 bytes"),
        (event(json!({"specversion": "2.0"})), "`specversion`"),
        (event(json!({"data_base64": "*"})), "`data_base64`"),
        (event(json!({"data": 1, "data_base64": ""})), "both"),
        (message("application/cloudevents-batch+json", &[], "[]"), "each event by itself"),
        (message("text/plain", &[], "hello"), "`ce-specversion`"),
    ];
    let envelopes = [
        (envelope(json!({"message": {}})), "`messageType`"),
        (envelope(json!({"messageType": "a", "message": {}})), "`messageType`"),
        (envelope(json!({"messageType": ["a"], "message": {}, "headers": {"a": "x".repeat(40_000)}})), "32768 bytes"),
        (envelope(json!({"messageType": ["a"]})), "`message`"),
        (envelope(json!({"messageType": ["a"], "message": {}, "expirationTime": "x"})), "`expirationTime`"),
    ];
    let plain = [(message("application/json", &[], "{}"), "`type`")];
    let formats = [Format::Celery, Format::CloudEvents, Format::MassTransit, Format::Ackwell];
    for (format, rows) in formats.into_iter().zip([&celery[..], &events, &envelopes, &plain]) {
        for (message, cause) in rows {
            let refusal = mapping(format).read(message).unwrap_err().message;
            assert!(refusal.contains(cause), "`{refusal}` should name {cause}");
        }
    }
}

#[test]
fn a_body_that_grows_past_the_limit_is_refused() {
    let endless = || std::io::BufReader::new(std::io::repeat(b' ').take(MAX_INCOMING_BYTES as u64 + 1));
    let (mut zlib, mut bzip2) = (Vec::new(), Vec::new());
    flate2::bufread::ZlibEncoder::new(endless(), flate2::Compression::fast()).read_to_end(&mut zlib).unwrap();
    bzip2::bufread::BzEncoder::new(endless(), bzip2::Compression::fast()).read_to_end(&mut bzip2).unwrap();
    // Celery calls zlib gzip.
    for (name, body) in [("application/x-gzip", zlib), ("application/x-bz2", bzip2)] {
        let bomb = Message { body: body.into(), ..task(&[("compression", name)], Value::Null) };
        let refusal = mapping(Format::Celery).read(&bomb).unwrap_err().message;
        assert!(refusal.contains("expands to more than"), "{refusal}");
    }
}

#[test]
fn a_task_has_its_hard_time_limit_or_else_its_soft_one() {
    let (seconds, none) = (|n: u32| [&b"I"[..], &n.to_be_bytes()].concat(), || b"V".to_vec());
    for (limits, expected) in
        [([seconds(9), seconds(5)], Some(9)), ([none(), seconds(5)], Some(5)), ([none(), none()], None)]
    {
        let mut task = task(&[], Value::Null);
        task.headers.set_value(b"timelimit", HeaderValue::new(b'A', &limits.concat()).unwrap());
        let read = mapping(Format::Celery).read(&task).unwrap().message;
        assert_eq!(read.time_limit(), expected.map(Duration::from_secs));
    }
}

#[test]
fn only_a_source_sets_its_marks() {
    let marks = [(names::FORMAT, "celery"), (names::BODY_POINTER, "/a"), (names::AWAITED, "true")];
    let mut claimed = Message::json("1", "Job", r#"{"a":1}"#);
    claimed.headers.extend(marks);
    for message in [claimed.clone(), mapping(Format::Ackwell).read(&claimed).unwrap().message] {
        assert_eq!((message.payload().unwrap(), message.is_awaited()), (claimed.body.clone(), false));
    }
}

/// Each answer as its route, its task's id, and its status or its arguments.
fn answers(canvas: Value, ended: Ended) -> Vec<String> {
    let shown = |Outgoing { route: Route { routing_key, .. }, message }| {
        let body: Value = serde_json::from_slice(&message.body).unwrap();
        let id = String::from_utf8(message.properties.correlation_id.unwrap().into()).unwrap();
        format!("{routing_key} {id} {}", body.get("status").unwrap_or(&body[0]))
    };
    Vec::from_iter(Format::Celery.answers(&task(&[], canvas), "in", &ended, NOW).into_iter().map(shown))
}

#[test]
fn the_end_of_a_task_answers_its_client_and_sends_what_follows() {
    let step = |id| signature(id, json!({}));
    let canvas = json!({"chain": [step("c"), step("b")], "errbacks": [step("e")], "callbacks": [
        signature("l", json!({"immutable": true, "options": {"task_id": "l", "queue": "other"}}))]});
    let (cause, of) = (Cause::invalid("no"), |ended| answers(canvas.clone(), ended));
    assert_eq!(of(Ended::Completed(Some("3".into()))), [r#"client t1 "SUCCESS""#, "other l [9]", "in b [3,9]"]);
    assert_eq!(
        of(Ended::Failed(cause)),
        [r#"client t1 "FAILURE""#, r#"in e ["t1",9]"#, r#"client b "FAILURE""#, r#"client c "FAILURE""#]
    );
    assert_eq!(of(Ended::Canceled("Expired".into())), ["t1", "b", "c"].map(|id| format!(r#"client {id} "REVOKED""#)));
}

#[test]
fn a_step_may_have_one_callback_that_is_in_no_list() {
    let step = signature("b", json!({"options": {"link": signature("l", json!({}))}}));
    let (celery, done) = (mapping(Format::Celery), Ended::Completed(None));
    let follow =
        |task: &Message| Format::Celery.answers(&celery.read(task).unwrap().message, "in", &done, NOW).pop().unwrap();
    let callback = follow(&follow(&task(&[], json!({"chain": [step]}))).message).message;
    assert_eq!(callback.headers.text("id").unwrap(), "l");
}

#[test]
fn the_replay_of_a_command_stays_that_command_whatever_the_mapping_is_now() {
    let by = |at: &str| Some(Selector::Pointer(at.into()));
    let mapped = |at| Mapping { command_type: by(at), aggregate: by(at), id: by(at), ..mapping(Format::Ackwell) };
    let mut failed = mapped("/a").read(&message("application/json", &[], r#"{"a":"old","b":"new"}"#)).unwrap().message;
    failed.headers.set(names::FAILURE_TOKEN, uuid::Uuid::nil().to_string());
    assert!(read(&mapped("/b"), &failed).starts_with("in:old old old"));
    failed.headers.extend([(names::EDIT_OF, uuid::Uuid::nil().to_string().as_str()), (names::MESSAGE_ID, "edit")]);
    assert!(read(&mapped("/b"), &failed).starts_with("edit new new"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_chain_runs_each_step_once_in_order_with_the_result_before(ids in prop::collection::vec("[a-zé\"\\\\]{1,9}", 0..6)) {
        let chain = Vec::from_iter(ids.iter().rev().map(|id| signature(id, json!({}))));
        let (mut message, celery) = (task(&[], json!({"chain": chain})), mapping(Format::Celery));
        for (n, id) in ids.iter().enumerate() {
            let current = celery.read(&message).unwrap().message;
            let mut sent = Format::Celery.answers(&current, "in", &Ended::Completed(Some(n.to_string())), NOW);
            prop_assert_eq!(sent.len(), 2);
            message = sent.remove(1).message;
            let next = celery.read(&message).unwrap().message;
            prop_assert_eq!(next.id(), Some(id.as_bytes()));
            prop_assert_eq!(next.payload().unwrap(), format!(r#"{{"args":[{n},9],"kwargs":{{}}}}"#));
        }
        prop_assert_eq!(Format::Celery.answers(&message, "in", &Ended::Completed(None), NOW).len(), 1);
    }

    /// A message that keeps coming back is republished as it was read.
    #[test]
    fn reading_twice_gives_the_same_payload(data in "\\PC{0,20}", id in "\\PC{1,9}") {
        let events = mapping(Format::CloudEvents);
        let once = events.read(&event(json!({"id": id, "data": [data]}))).unwrap().message;
        let twice = events.read(&once).unwrap().message;
        prop_assert_eq!(once.payload().unwrap(), json!([data]).to_string());
        prop_assert_eq!((twice.id(), twice.payload()), (once.id(), once.payload()));
    }
}
