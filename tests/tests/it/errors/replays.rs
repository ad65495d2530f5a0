//! Replaying a few failures, and what becomes of each.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_failure_shows_every_attempt_and_what_became_of_each_replay() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    scene.take_in([with_header(failed(1, "Sales", "down"), "NServiceBus.Retries", "3")]).await;

    assert_eq!(scene.replay("m-1").await["count"], 1);
    assert_eq!(scene.failure("m-1").await["status"], "retryIssued");
    let replay = scene.stage.receive("Sales").await;
    assert_eq!(replay.headers.text(names::UNIQUE_MESSAGE_ID).unwrap(), failure_id("m-1", "Sales"));
    for name in ["NServiceBus.Retries", names::FAILED_QUEUE, names::TIME_OF_FAILURE, names::EXCEPTION_MESSAGE] {
        assert_eq!(replay.headers.get(name), None, "{name}");
    }
    scene.fail_again(&replay, "Sales").await;
    scene.failure_once("m-1", "/status", "unresolved").await;

    scene.post("/api/errors/retry", [failure_id("m-1", "Sales")]).await.expect(202);
    scene.succeed(&scene.stage.receive("Sales").await).await;
    let failure = scene.failure_once("m-1", "/status", "resolved").await;
    let attempts = failure["processing_attempts"].as_array().unwrap().iter();
    let errors: Vec<_> = attempts.map(|attempt| text(&attempt["failure_details"]["exception"]["message"])).collect();
    assert_eq!(errors, ["down", "still down"]);
    assert_eq!(column(failure["replays"].as_array().unwrap(), "outcome"), ["FailedAgain", "Succeeded"]);
    assert_eq!((scene.count("").await, scene.audited().await), (1, vec!["failure.replay Accepted".to_owned(); 2]));
}

#[tokio::test]
async fn operators_who_replay_the_same_failure_send_it_once() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    scene.take_in([failed(1, "Sales", "no"), failed(2, "Sales", "no")]).await;

    let answers = join_all((0..8).map(|_| scene.replay("m-1"))).await;
    assert_eq!(answers.iter().filter(|answer| answer["count"] == 1).count(), 1);
    scene.replay("m-2").await;
    assert_eq!(
        [scene.stage.receive("Sales").await, scene.stage.receive("Sales").await].map(|m| id_of(&m)),
        ["m-1", "m-2"]
    );
}

#[tokio::test]
async fn replays_that_cannot_be_delivered_stay_unresolved_with_the_reason_and_the_rest_arrive() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    scene.stage.declare_queue_with("Full", json!({"x-max-length": 0, "x-overflow": "reject-publish"})).await;
    let message = |number| match number {
        2 => failed(number, "Deleted", "no"),
        4 => with_header(failed(number, "Sales", "no"), names::EXCHANGE, "missing"),
        6 => failed(number, "Full", "no"),
        _ => failed(number, "Sales", "no"),
    };
    scene.take_in((0..10).map(message)).await;

    let job = job_path(scene.post_empty("/api/errors/retry/all").await);
    scene.once(&job, "/failed", 3).await;
    for (id, reason) in [("m-2", "queue `Deleted`"), ("m-4", "exchange `missing`"), ("m-6", "may be full")] {
        let failure = scene.failure(id).await;
        assert_eq!(failure["status"], "unresolved");
        assert_says(&failure["replay_problem"], reason);
    }
    let mut arrived = Vec::new();
    while let Some(replay) = scene.stage.try_receive("Sales").await {
        arrived.push(id_of(&replay));
    }
    assert_eq!(arrived, ["m-0", "m-1", "m-3", "m-5", "m-7", "m-8", "m-9"]);

    scene.stage.declare_queue("Deleted").await;
    scene.replay("m-2").await;
    scene.succeed(&scene.stage.receive("Deleted").await).await;
    assert_eq!(scene.failure_once("m-2", "/status", "resolved").await.get("replay_problem"), None);
    assert_eq!(scene.count("").await, 10);
}

#[tokio::test]
async fn a_replay_whose_headers_would_overfill_a_frame_fails_alone() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    let mut full = with_header(Message::json("full", "A", ""), names::FAILED_QUEUE, "Sales");
    let room = ackwell_messages::MAX_PROPERTIES_BYTES - full.encode_properties().len();
    full.headers.set("filler", vec![b'x'; room - 60]);
    scene.take_in([failed(1, "Sales", "no"), full, failed(2, "Sales", "no")]).await;

    scene.post("/api/errors/retry", ["m-1", "full", "m-2"]).await.expect(202);
    assert_says(&scene.failure_once("full", "/status", "unresolved").await["replay_problem"], "frame");
    assert_eq!(scene.stage.depth("Sales").await, 2);
}

#[tokio::test]
async fn an_event_goes_back_to_its_exchange() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("listener").await;
    let channel = scene.stage.channel().await;
    let (queue, exchange) = ("listener".into(), "amq.topic".into());
    channel.queue_bind(queue, exchange, "Shipped".into(), Default::default(), Default::default()).await.unwrap();
    let event = with_header(failed(1, "amq.topic", "no"), names::EXCHANGE, "amq.topic");
    scene.take_in([with_header(event, names::ROUTING_KEY, "Shipped")]).await;

    scene.replay("m-1").await;
    let replay = scene.stage.receive("listener").await;
    assert_eq!((id_of(&replay).as_str(), replay.headers.get(names::EXCHANGE)), ("m-1", None));
    assert_eq!(scene.failure("m-1").await["status"], "resolved");
}

#[tokio::test]
async fn nothing_is_replayed_into_the_error_queue_and_a_bad_request_changes_nothing() {
    let scene = Scene::new().await;
    scene.take_in([failed(1, "error", "no")]).await;
    assert_says(&scene.replay("m-1").await["results"][0]["detail"], "is an error queue");
    assert_refused(scene.post_empty("/api/errors/m-1/retry?queue=error").await, 400, "is an error queue");

    for (request, cause) in [
        (json!({"action": "archive"}), "`ids` or `filter`"),
        (json!({"action": "shred", "filter": {}}), "shred"),
        (json!({"action": "archive", "filter": {"qeue": "Sales"}}), "`qeue`"),
        (json!({"action": "archive", "filter": {"queue": " "}}), "is empty"),
        (json!({"action": "archive", "filter": {"modified": "..."}}), "`modified`"),
        (json!({"action": "archive", "filter": {}, "dryrun": true}), "dryrun"),
        (json!({"action": "archive", "filter": {}, "rate": 0}), "`rate`"),
        (json!({"action": "archive", "ids": ["m-1", "m-2"]}), "`m-2`"),
        (json!({"action": "replay", "filter": {"status": "resolved"}}), "`status`"),
    ] {
        assert_refused(scene.post("/api/errors/actions", request).await, 400, cause);
    }
    assert_refused(scene.post_empty("/api/errors/retry/all?dryrun=true").await, 400, "dryrun");
    assert_eq!((scene.count("status=unresolved").await, scene.json("/api/jobs").await), (1, json!([])));
}

#[tokio::test]
async fn a_replay_that_gets_no_answer_can_be_sent_again_or_resolved_by_hand() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    scene.take_in([failed(1, "Sales", "no")]).await;
    scene.replay("m-1").await;
    scene.post("/api/pendingretries/retry", ["m-1"]).await.expect(202);
    until("both replays", async || scene.stage.depth("Sales").await == 2).await;

    scene.patch("/api/pendingretries/resolve", json!({"uniquemessageids": ["m-1"]})).await.expect(202);
    assert_eq!(scene.failure("m-1").await["status"], "resolved");
}
