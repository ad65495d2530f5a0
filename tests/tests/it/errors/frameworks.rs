//! Failures of Spring AMQP, Rebus, EasyNetQ, Wolverine, Symfony Messenger and Dramatiq. Each test plays the framework's
//! consumer, and fails a message in the way that the framework does.

use ackwell_messages::{Properties, Route};
use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

const ORDER: &str = r#"{"order":7}"#;
const STAMP: &str = r"X-Message-Stamp-Symfony\Component\Messenger\Stamp\";

fn order() -> Message {
    Message { body: ORDER.into(), ..Message::default() }
}

fn with_headers(mut message: Message, headers: &[(&str, &str)]) -> Message {
    message.headers.extend(headers.iter().copied());
    message
}

#[track_caller]
fn assert_lacks(message: &Message, headers: &[&str]) {
    for name in headers {
        assert_eq!(message.headers.get(name), None, "{name}");
    }
}

impl Scene {
    /// Waits for the only failure, checks it in the list and on its own page, and returns its id.
    async fn only_failure(&self, message_type: &str, exception_type: &str, queue: Option<&str>) -> String {
        self.until_count("", 1).await;
        let listed = self.array("/api/errors").await.remove(0);
        let id = text(&listed["id"]).to_owned();
        for view in [listed, self.failure(&id).await] {
            assert_eq!((text(&view["message_type"]), view["queue_address"].as_str()), (message_type, queue), "{view}");
            assert_eq!(text(&view["exception"]["exception_type"]), exception_type);
            assert_eq!(text(&view["exception"]["message"]), "no card");
            assert_says(&view["exception"]["stack_trace"], "charge");
        }
        id
    }

    /// Waits until the replay's failure has joined the only failure.
    async fn joined(&self, id: &str, attempts: usize) {
        assert_eq!(self.failure_once(id, "/number_of_processing_attempts", attempts).await["status"], "unresolved");
        assert_eq!(self.count("").await, 1);
    }

    /// Replays a failure, and takes the replay from `work`.
    async fn replayed(&self, id: &str) -> Message {
        self.replay(id).await;
        self.stage.receive("work").await
    }

    /// Edits a failure, and takes the edit from `work`.
    async fn edited(&self, id: &str, body: &str) -> Message {
        self.post(&format!("/api/edit/{id}"), json!({"message_body": body})).await.expect(202);
        self.stage.receive("work").await
    }
}

#[tokio::test]
async fn spring_replays_to_its_exchange_or_only_to_a_named_queue_and_is_never_dropped() {
    let scene = Scene::with_dead_letters().await;
    let fail = |message: Message, exchange: &str| {
        let trace =
            "org.springframework.Wrapper: failed\nCaused by: shop.NoCard: no card\n\tat shop.A.charge(A.java:1)";
        let headers = [
            ("__TypeId__", "shop.Order"),
            ("x-original-exchange", exchange),
            ("x-original-routingKey", "order.placed"),
            ("x-exception-message", "no card"),
            ("x-exception-stacktrace", trace),
        ];
        with_headers(message, &headers)
    };
    scene.stage.publish("dead", &fail(order(), "amq.direct")).await;
    let id = scene.only_failure("shop.Order", "shop.NoCard", None).await;

    scene.replay(&id).await;
    assert_says(&scene.failure_once(&id, "/status", "unresolved").await["replay_problem"], "no queue");

    bind(&scene.stage, "work", "amq.direct", "order.placed").await;
    let replay = scene.replayed(&id).await;
    assert_eq!(replay.body, ORDER);
    assert_lacks(&replay, &["x-original-exchange", "x-exception-message", "x-exception-stacktrace"]);
    scene.stage.publish("dead", &fail(replay, "amq.direct")).await;
    scene.joined(&id, 2).await;

    scene.stage.declare_queue("listener").await;
    bind(&scene.stage, "listener", "amq.direct", "order.placed").await;
    scene.post_empty(&format!("/api/errors/{id}/retry?queue=work")).await.expect(202);
    let channel = scene.stage.channel().await;
    let next = async || channel.basic_get("work".into(), Default::default()).await.unwrap();
    let delivery = eventually("the replay", next).await;
    assert_eq!(delivery.routing_key.as_str(), "order.placed");
    let exchange = delivery.exchange.to_string();
    delivery.reject(lapin::options::BasicRejectOptions { requeue: true }).await.unwrap();
    scene.stage.publish("dead", &fail(scene.stage.receive("work").await, &exchange)).await;
    scene.joined(&id, 3).await;

    // The failure now tells its queue.
    assert_eq!(scene.edited(&id, "{}").await.body, "{}");
    assert_eq!(scene.stage.depth("listener").await, 0);
}

#[tokio::test]
async fn rebus_replays_to_its_source_queue_with_no_count_of_deliveries() {
    let scene = Scene::with_dead_letters().await;
    let error = "1 unhandled exceptions: 3/1/2026 10:15:30 AM +00:00: Shop.NoCard: no card\n   at Shop.A.charge()";
    let failure = [("rbs2-source-queue", "work"), ("rbs2-error-details", error), ("rbs2-delivery-count", "6")];
    let mut sent = with_headers(order(), &[("rbs2-msg-id", "m-1"), ("rbs2-msg-type", "Shop.Order, Shop")]);
    sent.properties.message_id = Some("m-1".into());
    scene.stage.publish("dead", &with_headers(sent, &failure)).await;
    let id = scene.only_failure("Shop.Order", "Shop.NoCard", Some("work")).await;

    let replay = scene.replayed(&id).await;
    assert_lacks(&replay, &failure.map(|(name, _)| name));
    scene.stage.publish("dead", &with_headers(replay, &failure)).await;
    scene.joined(&id, 2).await;

    let edit = scene.edited(&id, "{}").await;
    assert_ne!(id_of(&edit), "m-1");
    assert_eq!(edit.headers.text("rbs2-msg-id").unwrap(), id_of(&edit));
}

fn easynetq_wrapper(message: &Message) -> Message {
    let mut headers = serde_json::Map::new();
    for (name, value) in message.headers.iter().filter(|(_, value)| value.bytes().is_some()) {
        let typed = json!({"Type": 14, "Value": STANDARD.encode(value.content())});
        headers.insert(String::from_utf8_lossy(name).into_owned(), typed);
    }
    let id = message.properties.message_id.as_deref().map(String::from_utf8_lossy);
    let wrapper = json!({
        "RoutingKey": "order.placed", "Exchange": "amq.direct", "Queue": "work", "DateTime": "2026-03-01T10:15:30Z",
        "Exception": "Shop.NoCard: no card\n   at Shop.A.charge()", "Message": String::from_utf8_lossy(&message.body),
        "BasicProperties": {"Type": "Shop.Order, Shop", "CorrelationId": "c-1", "MessageId": id, "Headers": headers},
    });
    let kind = Some("EasyNetQ.SystemMessages.Error, EasyNetQ".into());
    let properties = Properties { kind, ..Properties::default() };
    Message { properties, body: wrapper.to_string().into(), ..Message::default() }
}

#[tokio::test]
async fn easynetq_replays_the_message_inside_to_the_queue_that_failed_and_no_other() {
    let scene = Scene::with_dead_letters().await;
    scene.stage.declare_queue("listener").await;
    for queue in ["work", "listener"] {
        bind(&scene.stage, queue, "amq.direct", "order.placed").await;
    }
    scene.stage.publish("dead", &easynetq_wrapper(&with_header(order(), "tenant", "a"))).await;
    let id = scene.only_failure("Shop.Order", "Shop.NoCard", Some("work")).await;
    assert_eq!(scene.failure(&id).await["time_of_failure"], "2026-03-01T10:15:30Z");

    let replay = scene.replayed(&id).await;
    assert_eq!(replay.body, ORDER);
    assert_eq!(replay.headers.text("tenant").as_deref(), Some("a"));
    assert_eq!(replay.properties.kind.as_deref(), Some(&b"Shop.Order, Shop"[..]));
    assert_eq!(replay.properties.correlation_id.as_deref(), Some(&b"c-1"[..]));
    scene.stage.publish("dead", &easynetq_wrapper(&replay)).await;
    scene.joined(&id, 2).await;

    let shown = scene.get(&format!("/api/messages/{id}/body")).await.expect(200).text().into_owned();
    let edit = scene.edited(&id, &shown.replace(":7}", ":8}")).await;
    assert_eq!(edit.body, r#"{"order":8}"#);
    scene.stage.publish("dead", &easynetq_wrapper(&edit)).await;
    scene.failure_once(&id_of(&edit), "/edit_of", id.as_str()).await;
    assert_eq!(scene.stage.depth("listener").await, 0);
}

#[tokio::test]
async fn wolverine_replays_with_no_attempts_whether_it_added_the_exception_or_only_rejected() {
    let scene = Scene::with_dead_letters().await;
    let failure = [
        ("exception-type", "Shop.NoCard"),
        ("exception-message", "no card"),
        ("exception-stack", "   at Shop.A.charge()"),
        ("failed-at", "1772360130000"),
        ("original-destination", "rabbitmq://queue/work"),
    ];
    let mut sent = with_headers(order(), &[("attempts", "3"), ("sent-at", "2026-03-01 10:15:00:000000 Z")]);
    (sent.properties.message_id, sent.properties.kind) = (Some("m-1".into()), Some("Shop.Order".into()));
    scene.stage.publish("dead", &with_headers(sent, &failure)).await;
    let id = scene.only_failure("Shop.Order", "Shop.NoCard", Some("work")).await;
    assert_eq!(scene.failure(&id).await["time_of_failure"], "2026-03-01T10:15:30Z");

    let replay = scene.replayed(&id).await;
    assert_lacks(&replay, &failure.map(|(name, _)| name));
    assert_eq!(replay.headers.text("attempts").as_deref(), Some("0"));
    scene.stage.publish("work", &with_header(replay, "attempts", "2")).await;
    scene.reject("work").await;
    scene.joined(&id, 2).await;
    assert_eq!(scene.edited(&id, "{}").await.headers.text("attempts").as_deref(), Some("0"));
}

#[tokio::test]
async fn symfony_replays_to_the_queue_of_its_retries_without_the_stamps_of_its_failure() {
    const DELAY_QUEUE: &str = "delay_shop_work_10_retry";
    let scene = Scene::with_dead_letters().await;
    let delay = json!({"x-message-ttl": 10, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "work"});
    scene.stage.declare_queue_with(DELAY_QUEUE, delay).await;
    let trace = json!({"trace_as_string": "#0 charge()"});
    let error = json!([{"exceptionClass": "App\\NoCard", "exceptionMessage": "no card", "flattenException": trace}]);
    let stamps = [
        (format!("{STAMP}ErrorDetailsStamp"), error),
        (format!("{STAMP}RedeliveryStamp"), json!([{"retryCount": 0, "redeliveredAt": "2026-03-01T10:15:30+00:00"}])),
        (format!("{STAMP}SentToFailureTransportStamp"), json!([{"originalReceiverName": "async"}])),
    ];
    let fail = |mut message: Message| {
        message.headers.extend(stamps.iter().map(|(name, value)| (name.as_str(), value.to_string())));
        message
    };
    scene.stage.publish_to(&Route::queue(DELAY_QUEUE), [with_header(order(), "type", r"App\Order")]).await;
    scene.stage.publish("dead", &fail(scene.stage.receive("work").await)).await;
    let id = scene.only_failure(r"App\Order", r"App\NoCard", Some("work")).await;

    let replay = scene.replayed(&id).await;
    assert_lacks(&replay, &[stamps[0].0.as_str(), stamps[1].0.as_str(), stamps[2].0.as_str(), "x-death"]);
    // This time it is not retried, so no delay queue tells where it was.
    scene.stage.publish("dead", &fail(replay)).await;
    scene.joined(&id, 2).await;
    let edit = scene.edited(&id, "{}").await;
    assert_eq!(edit.body, "{}");
    assert_eq!(edit.headers.text("type").as_deref(), Some(r"App\Order"));
}

#[tokio::test]
async fn dramatiq_replays_with_no_retries_and_joins_its_failure_though_a_retry_drops_all_headers() {
    let scene = Scene::with_dead_letters().await;
    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 8, in charge\nshop.NoCard: no card\n";
    let retry = |body: &[u8]| {
        let options = format!(r#""options":{{"retries":1,"traceback":{},"#, json!(trace));
        let body = String::from_utf8_lossy(body).replace(r#""options":{"#, &options);
        Message { body: body.into(), ..Message::default() }
    };
    let sent = concat!(
        r#"{"queue_name":"work","actor_name":"charge","args":[7],"kwargs":{},"options":{"max_retries":1},"#,
        r#""message_id":"m-1","message_timestamp":1772360130000}"#
    );
    scene.stage.publish("work", &retry(sent.as_bytes())).await;
    scene.reject("work").await;
    let id = scene.only_failure("charge", "shop.NoCard", Some("work")).await;
    assert_eq!(scene.failure("m-1").await["message_id"], "m-1");

    let replay = scene.replayed(&id).await;
    let body: Value = serde_json::from_slice(&replay.body).unwrap();
    assert_eq!((body["options"].get("retries"), body["options"].get("traceback")), (None, None));
    assert_eq!((&body["args"], text(&body["message_id"])), (&json!([7]), "m-1"));
    scene.stage.publish("work", &retry(&replay.body)).await;
    scene.reject("work").await;
    scene.joined(&id, 2).await;

    let shown = scene.get(&format!("/api/messages/{id}/body")).await.expect(200).text().into_owned();
    let edit = scene.edited(&id, &shown.replace("[7]", "[8]")).await;
    let body: Value = serde_json::from_slice(&edit.body).unwrap();
    assert_eq!((&body["args"], body["options"].get("retries")), (&json!([8]), None));
    scene.stage.publish("work", &retry(&edit.body)).await;
    scene.reject("work").await;
    scene.failure_once(&id_of(&edit), "/edit_of", id.as_str()).await;
}
