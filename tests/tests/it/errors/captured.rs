//! Failures as real NServiceBus endpoints wrote them.

use ackwell_messages::failure::{is_failure_header, replay};
use ackwell_tests::captures;

use super::*;

#[tokio::test]
#[ignore = "needs ACKWELL_CAPTURES"]
async fn captured_failures_are_listed_with_their_fields_and_replay_as_captured() {
    let captures = captures();
    let capture = |name: &str| captures[name].message.clone();
    let scene = Scene::new().await;
    for queue in ["Billing", "Shipping", "Sales", "Sales.SagaTimeouts"] {
        scene.stage.declare_queue(queue).await;
    }
    let replayable = [
        "error-handler-exception",
        "error-event-in-billing",
        "error-event-in-shipping",
        "error-request-malformed",
        "error-saga-timeout-handler",
    ];
    scene.take_in(replayable.into_iter().chain(["error-request-without-message-id"]).map(capture)).await;

    // The id that the endpoint's own acknowledgement names.
    let id = "bd7a7a4f-6511-8fd6-e9cd-5a99dcc0c1e0";
    let view = scene.json(&format!("/api/errors/last/{id}")).await;
    for (pointer, value) in [
        ("/message_id", "02916baa-5655-438b-ad97-b52b005c2fff"),
        ("/message_type", "Shop.Messages.ChargeCard"),
        ("/time_sent", "2026-12-25T05:35:38.662892Z"),
        ("/time_of_failure", "2026-12-25T05:35:41.804382Z"),
        ("/queue_address", "Billing"),
        ("/exception/exception_type", "System.InvalidOperationException"),
        ("/exception/message", "The payment gateway refused order order-1002."),
        ("/exception/source", "Shop"),
        ("/sending_endpoint/name", "Web"),
        ("/receiving_endpoint/host", "app-host-01"),
        ("/receiving_endpoint/host_id", "5c7e7d73-449b-c7d0-55f6-113690099dc9"),
    ] {
        assert_eq!(view.pointer(pointer), Some(&json!(value)), "{pointer}");
    }
    let title =
        "System.InvalidOperationException: Shop.ChargeCardHandler.Handle(ChargeCard m, IMessageHandlerContext c)";
    assert_eq!(scene.failure(id).await["failure_groups"][0]["title"], title);

    for failed in replayable.map(capture) {
        let header = |name| failed.headers.text(name).unwrap();
        let id = failure_id(&id_of(&failed), &header(names::PROCESSING_ENDPOINT));
        scene.replay(&id).await;
        let mut expected = failed.clone();
        expected.headers.retain(|name| !is_failure_header(name));
        expected.headers.extend([(names::UNIQUE_MESSAGE_ID, id.as_str()), (names::ACKNOWLEDGEMENT_QUEUE, "error")]);
        let replay = scene.stage.receive(&header(names::FAILED_QUEUE)).await;
        assert_eq!((&replay.body, &replay.properties), (&expected.body, &expected.properties));
        let mut headers = replay::shown_headers(&replay.headers);
        headers.remove(names::DELIVERY_COUNT);
        assert_eq!(headers, replay::shown_headers(&expected.headers));
    }

    scene.stage.publish("error", &capture("error-replay-failed-again")).await;
    assert_eq!(scene.failure_once(id, "/status", "unresolved").await["number_of_processing_attempts"], 2);
    scene.stage.publish("error", &capture("retry-acknowledgement")).await;
    scene.failure_once(id, "/status", "resolved").await;
    assert_eq!(scene.count("").await, 6);
}
