//! Whatever arrives in an error queue is stored and listed.

use ackwell_messages::{HeaderValue, Route};
use lapin::options::BasicRejectOptions;

use super::*;

#[tokio::test]
async fn one_id_is_a_failure_for_each_endpoint_and_a_repeat_changes_nothing() {
    let scene = Scene::new().await;
    let (billing, shipping) = (failed(1, "Billing", "no"), failed(1, "Shipping", "no"));
    scene.take_in([billing.clone(), shipping.clone()]).await;
    let id = failure_id("m-1", "Billing");
    scene.post_empty(&format!("/api/errors/{id}/archive")).await.expect(202);
    let before = scene.failure(&id).await;

    scene.stage.publish_all("error", [&billing, &shipping, &billing, &failed(2, "Billing", "no")]).await;
    scene.failure_once("m-2", "/status", "unresolved").await;
    assert_eq!((scene.failure(&id).await, scene.count("").await), (before, 3));
    assert_refused(scene.get("/api/errors/m-1").await, 409, &id);
    assert_eq!(scene.json("/api/messages/m-1/body").await, json!({"number": 1}));
}

#[tokio::test]
async fn messages_that_say_nothing_are_listed_and_replay_to_a_named_queue() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("rescue").await;
    let mut only_id = Message::default();
    only_id.properties.message_id = Some("only-id".into());
    let only_body = Message { body: "just bytes".into(), ..Message::default() };
    for message in [&Message::default(), &only_body, &only_id] {
        scene.stage.publish_raw("error", message).await;
    }
    scene.failure_once("only-id", "/status", "unresolved").await;
    scene.until_count("", 3).await;

    for failure in scene.array("/api/errors").await {
        assert_says(&failure["exception"]["message"], "without the reason for its failure");
        let id = text(&failure["id"]);
        assert_says(&scene.replay(id).await["results"][0]["detail"], "replay it to a named queue");
        assert_says(&scene.failure_once(id, "/status", "unresolved").await["replay_problem"], "does not say where");

        let body = scene.get(&format!("/api/messages/{id}/body")).await;
        assert_eq!(body.status, if body.body.is_empty() { 204 } else { 200 });
        scene.post_empty(&format!("/api/errors/{id}/retry?queue=rescue")).await.expect(202);
        let replay = scene.stage.receive("rescue").await;
        assert_eq!((id_of(&replay), &replay.body), (text(&failure["message_id"]).to_owned(), &body.body));
        scene.succeed(&replay).await;
    }
    scene.until_count("status=resolved", 3).await;
    assert_eq!((scene.count("").await, scene.stage.depth("error").await), (3, 0));
}

#[tokio::test]
async fn dead_letters_and_masstransit_faults_go_back_to_where_they_failed() {
    let stage = Stage::new().await;
    for queue in ["dead", "orders", "orders_error"] {
        stage.declare_queue(queue).await;
    }
    stage.declare_queue_with("work", json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})).await;
    let scene = Scene::on(stage, Worker::new(), "errors.extra_queues = ['dead', 'orders_error']").await;

    scene.stage.publish("work", &Message::json("letter", "Note", "{}")).await;
    let channel = scene.stage.channel().await;
    for attempts in [1, 2] {
        let got = async || channel.basic_get("work".into(), Default::default()).await.unwrap();
        eventually("the letter", got).await.reject(BasicRejectOptions { requeue: false }).await.unwrap();
        let failure = scene.failure_once("letter", "/number_of_processing_attempts", attempts).await;
        assert_eq!((text(&failure["status"]), text(&failure["queue_address"])), ("unresolved", "work"));
        assert_says(&failure["exception"]["message"], "rejected");
        scene.replay("letter").await;
    }
    assert_eq!(scene.stage.receive("work").await.headers.get("x-death"), None);

    let mut fault = Message::json("fault", "Order", "{}");
    fault.headers.extend([
        ("MT-Reason", "fault"),
        ("MT-Fault-ExceptionType", "System.TimeoutException"),
        ("MT-Fault-Message", "too slow"),
        ("MT-Fault-Timestamp", "2026-03-01T10:15:30.1234567Z"),
    ]);
    scene.stage.publish("orders_error", &fault).await;
    let failure = scene.failure_once("fault", "/exception/exception_type", "System.TimeoutException").await;
    assert_eq!(failure["time_of_failure"], "2026-03-01T10:15:30.123456Z");
    scene.replay("fault").await;
    assert!(scene.stage.receive("orders").await.headers.iter().all(|(name, _)| !name.starts_with(b"MT-")));
}

#[tokio::test]
async fn every_form_of_time_is_listed_and_one_that_cannot_be_read_is_the_arrival() {
    let scene = Scene::new().await;
    let times = [
        ("0001-01-01T00:00:00", "0001-01-01T00:00:00Z"),
        ("2026-03-01T10:15:30.1234567+02:00", "2026-03-01T08:15:30.123456Z"),
        ("2026-03-01 10:15:30:123456 Z", "2026-03-01T10:15:30.123456Z"),
        ("9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.999999Z"),
    ];
    let at = |number, time| {
        with_header(with_header(failed(number, "Sales", "no"), names::TIME_OF_FAILURE, time), names::TIME_SENT, time)
    };
    scene.take_in(times.iter().enumerate().map(|(number, (written, _))| at(number, *written))).await;
    let listed = scene.array("/api/errors?sort=time_of_failure&direction=asc").await;
    assert_eq!(column(&listed, "time_of_failure"), times.map(|(_, shown)| shown));

    scene.take_in([at(9, "01.03.2026")]).await;
    let failure = scene.failure("m-9").await;
    assert_eq!(failure["time_of_failure"], failure["processing_attempts"][0]["received_at"]);
}

#[tokio::test]
async fn odd_bytes_and_header_types_are_shown_escaped_and_replayed_as_they_came() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    let mut original = Message::json("nul\0id", "Shop.Order", &b"\xEF\xBB\xBF{\"a\":\"\\ud800\\u0000\0\"}"[..]);
    original.properties.correlation_id = Some(b"\xFF"[..].into());
    (original.properties.priority, original.properties.app_id) = (Some(3), Some("shop".into()));
    let values: [(&[u8], u8, &[u8]); 7] = [
        (b"bytes", b'x', b"\xFF\xFE\0"),
        (b"table", b'F', b"\x01kt\x01"),
        (b"array", b'A', b"I\0\0\0\x07t\0"),
        (b"void", b'V', b""),
        (b"decimal", b'D', b"\x02\0\0\0\x6E"),
        (b"name\xFF", b'S', b"text"),
        (b"ackwell-aggregate", b'S', b"a\0b"),
    ];
    for (name, kind, content) in values {
        original.headers.set_value(name, HeaderValue::new(kind, content).unwrap());
    }
    scene.stage.publish_raw("error", &with_failure(original.clone(), "Sales", "bad \0 byte", Utc::now())).await;
    scene.stage.publish("error", &failed(2, "Sales", "no")).await;
    scene.until_count("", 2).await;

    let failure = scene.failure("nul\0id").await;
    assert_eq!(failure["exception"]["message"], r"bad \x00 byte");
    let headers = &failure["processing_attempts"][0]["headers"];
    let shown = ["bytes", "table", "array", "decimal", r"name\xFF"].map(|name| text(&headers[name]));
    assert_eq!(shown, [r"\xFF\xFE\x00", "{k: true}", "[7, false]", "1.10", "text"]);
    assert_eq!(scene.listed("q=bad%20%00").await, [r"nul\x00id"]);
    assert_eq!(scene.count("q=%ED%A0%80").await, 0);

    scene.replay("nul\0id").await;
    let replay = scene.stage.receive_raw("Sales").await;
    assert_eq!((&replay.body, &replay.properties), (&original.body, &original.properties));
    for (name, value) in original.headers.iter() {
        assert!(replay.headers.iter().any(|kept| kept == (name, value)), "{}", name.escape_ascii());
    }
}

#[tokio::test]
async fn values_past_the_limits_of_an_index_and_a_body_of_ten_mebibytes_are_kept() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (0..9000).map(|_| random.alphabetic()).collect();
    let mut wordy = failed(1, "Sales", &long);
    let names = [names::MESSAGE_ID, names::MESSAGE_TYPES, names::FAILED_QUEUE, names::PROCESSING_ENDPOINT];
    wordy.headers.extend(names.into_iter().chain(["NServiceBus.SagaTimeoutId"]).map(|name| (name, &long)));
    let heavy = Message { body: vec![b'x'; 10 << 20].into(), ..failed(2, "Sales", "no") };
    scene.take_in([wordy, heavy.clone()]).await;

    scene.replay(&long).await;
    assert_says(&scene.failure_once(&long, "/replays/0/outcome", "Undeliverable").await["replay_problem"], "255");
    scene.replay("m-2").await;
    assert!(scene.stage.receive("Sales").await.body == heavy.body);
}

#[tokio::test]
async fn one_message_that_the_database_refuses_is_kept_apart_and_the_rest_go_through() {
    let scene = Scene::new().await;
    let refuse = "alter table ackwell.failures add constraint picky check (message_id <> 'm-50')";
    sqlx::query(refuse).execute(scene.stage.db()).await.unwrap();
    scene.take_in((0..100).map(|number| failed(number, "Sales", "no"))).await;

    let groups = scene.array("/api/recoverability/groups/cause").await;
    assert_eq!((&groups[0]["count"], &groups[1]["count"]), (&json!(99), &json!(1)));
    assert_says(&groups[1]["title"], "Ackwell.UnstorableMessage");
    let kept = &scene.array(&format!("/api/errors?group={}", text(&groups[1]["id"]))).await[0];
    assert_eq!(scene.json(&format!("/api/messages/{}/body", text(&kept["id"]))).await, json!({"number": 50}));
}

#[tokio::test]
async fn an_acknowledgement_that_comes_before_its_failure_still_resolves_it() {
    let scene = Scene::new().await;
    let mut replay = with_header(Message::default(), names::ACKNOWLEDGEMENT_QUEUE, "error");
    replay.headers.set(names::UNIQUE_MESSAGE_ID, failure_id("m-1", "Sales"));
    scene.succeed(&replay).await;
    scene.take_in([failed(2, "Sales", "no")]).await;

    scene.stage.publish_to(&Route::queue("error"), [failed(1, "Sales", "no")]).await;
    scene.failure_once("m-1", "/status", "resolved").await;
    assert_eq!(scene.listed("status=unresolved").await, ["m-2"]);
}
