//! What others are told about failures, and how long those are kept.

use super::*;

#[tokio::test]
async fn failing_and_resolving_are_logged_and_published_each_under_its_own_id() {
    let scene = Scene::new().await;
    tokio::join!(scene.stage.declare_queue("Sales"), scene.stage.declare_queue("listener"));
    let channel = scene.stage.channel().await;
    let (queue, exchange) = ("listener".into(), "ackwell.events".into());
    channel.queue_bind(queue, exchange, "#".into(), Default::default(), Default::default()).await.unwrap();

    let failure = failed(1, "Sales", "down");
    scene.take_in([failure.clone()]).await;
    scene.stage.publish("error", &failure).await;
    scene.replay("m-1").await;
    scene.succeed(&scene.stage.receive("Sales").await).await;

    let events = [scene.stage.receive("listener").await, scene.stage.receive("listener").await];
    let types = events.each_ref().map(|event| event.headers.text(names::MESSAGE_TYPES).unwrap());
    assert_eq!(types, ["Ackwell.MessageFailed", "Ackwell.MessageResolved"]);
    assert_ne!(events[0].id(), events[1].id());
    for event in &events {
        assert_eq!(serde_json::from_slice::<Value>(&event.body).unwrap()["failure_id"], failure_id("m-1", "Sales"));
    }
    let logged = column(&scene.array("/api/eventlogitems").await, "event_type");
    assert_eq!(logged, ["MessageFailureResolvedByRetry", "MessageFailed"]);
}

#[tokio::test]
async fn resolved_and_archived_failures_expire_and_open_ones_never_do() {
    let scene = Scene::on(Stage::new().await, Worker::new(), "retention.errors = '1s'").await;
    scene.stage.declare_queue("Sales").await;
    scene
        .take_in(["open", "sent", "worked", "put aside"].iter().zip(0..).map(|(why, n)| failed(n, "Sales", why)))
        .await;
    scene.replay("m-2").await;
    scene.succeed(&scene.stage.receive("Sales").await).await;
    scene.replay("m-1").await;
    let job = scene.start(json!({"action": "archive", "filter": {"q": "m-3"}})).await;

    scene.until_count("", 2).await;
    until("the job to expire", async || scene.get(&job).await.status == 404).await;
    assert_eq!(scene.listed("").await, ["m-1", "m-0"]);
    assert_eq!(scene.groups("cause").await, json!([["Shop.Error: open", 1]]));
    let left = "select array[(select count(*) from ackwell.failure_attempts), (select count(*) from ackwell.replays),
                             (select count(*) from ackwell.job_items), (select count(*) from ackwell.job_tallies)]";
    assert_eq!(sqlx::query_scalar::<_, Vec<i64>>(left).fetch_one(scene.stage.db()).await.unwrap(), [2, 1, 0, 0]);
}
