//! Bulk replays.

use std::collections::BTreeSet;

use ackwell_tests::WorkerProcess;
use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;

use super::*;

async fn with_failures(count: usize) -> Scene {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    scene.take_in((0..count).map(|number| failed(number, "Sales", "down"))).await;
    scene
}

#[tokio::test]
async fn a_dry_run_counts_and_a_job_tells_which_replays_worked() {
    let scene = with_failures(4).await;
    scene.take_in([failed(9, "Billing", "down")]).await;
    scene.post_empty("/api/errors/retry/all?dry_run").await.expect(400);
    let counted = scene.post_empty("/api/errors/retry/all?dry_run=true").await.expect(200).json();
    let queues = json!([{"queue": "Sales", "count": 4}, {"queue": "Billing", "count": 1}]);
    assert_eq!((counted, scene.count("status=unresolved").await), (json!({"count": 5, "queues": queues}), 5));

    let job = scene.start(json!({"action": "replay", "filter": {"queue": "Sales"}, "limit": 3})).await;
    scene.succeed(&scene.stage.receive("Sales").await).await;
    scene.fail_again(&scene.stage.receive("Sales").await, "Sales").await;
    scene.once(&job, "/succeeded", 1).await;
    let view = scene.once(&job, "/failed", 1).await;
    assert_eq!((text(&view["status"]), &view["total"], &view["sent"]), ("Completed", &json!(3), &json!(1)));
    assert_eq!(column(&scene.array(&format!("{job}/items")).await, "outcome"), ["Succeeded", "Failed", "Sent"]);
    let again = json!([{"position": 2, "id": failure_id("m-1", "Sales"), "message_id": "m-1", "message_type": "Shop.Order",
                        "outcome": "Failed", "detail": "still down"}]);
    assert_eq!(scene.json(&format!("{job}/items?outcome=failed")).await, again);
    assert_eq!(scene.listed("status=unresolved").await, ["m-1", "m-9", "m-3"]);
}

#[tokio::test]
async fn a_job_keeps_to_its_rate_and_can_be_paused_resumed_and_stopped() {
    let scene = with_failures(12).await;
    let job = scene.start(json!({"action": "replay", "filter": {}, "rate": 0.001})).await;
    scene.once(&job, "/sent", 1).await;
    assert_eq!(scene.json("/api/recoverability/groups").await[0]["operation_status"], "None");
    let paused = scene.post_empty(&format!("{job}/pause")).await.expect(202).json();
    assert_eq!((text(&paused["status"]), &paused["waiting"]), ("Paused", &json!(11)));

    // Another job passes it by, and takes one of its failures.
    let began = std::time::Instant::now();
    let other = scene.start(json!({"action": "replay", "filter": {}, "limit": 6, "rate": 10})).await;
    scene.once(&other, "/status", "Completed").await;
    assert!(began.elapsed().as_millis() >= 400, "six at ten a second cannot go this fast");
    assert_eq!(scene.json(&job).await["waiting"], 11);

    scene.post_empty(&format!("{job}/resume")).await.expect(202);
    assert_eq!(scene.once(&job, "/sent", 2).await["skipped"], 6);
    assert_eq!(scene.post_empty(&format!("{job}/stop")).await.expect(202).json()["waiting"], 4);
    assert_refused(scene.post_empty(&format!("{job}/resume")).await, 409, "Stopped");
    until("eight replays", async || scene.stage.depth("Sales").await == 8).await;
    assert_eq!(scene.count("status=unresolved").await, 4);
    let steered: Vec<_> = scene.audited().await.into_iter().filter(|entry| entry.starts_with("job.")).collect();
    assert_eq!(steered, ["job.pause Accepted", "job.resume Accepted", "job.stop Accepted", "job.resume Refused"]);
}

#[tokio::test]
async fn a_job_pauses_itself_when_too_many_fail_again() {
    let scene = with_failures(5).await;
    let job = scene.start(json!({"action": "replay", "filter": {}, "rate": 0.001, "pause_after": 1})).await;
    scene.fail_again(&scene.stage.receive("Sales").await, "Sales").await;
    scene.once(&job, "/failed", 1).await;

    // A new rate makes the next step due at once.
    scene.post_empty(&format!("{job}/resume?rate=1000")).await.expect(202);
    let paused = scene.once(&job, "/status", "Paused").await;
    assert_says(&paused["reason"], "1 of the last 1 failed");
    assert_eq!(paused["waiting"], 4);
    assert_says(&scene.json("/api/eventlogitems").await[0]["description"], "paused itself");

    scene.post_empty(&format!("{job}/resume")).await.expect(202);
    assert_eq!(scene.once(&job, "/status", "Completed").await["sent"], 4);
}

#[tokio::test]
async fn a_job_whose_parameters_cannot_be_read_pauses_and_says_so() {
    let scene = with_failures(2).await;
    let job = scene.start(json!({"action": "replay", "filter": {}, "rate": 0.001})).await;
    scene.once(&job, "/sent", 1).await;
    let newer = r#"update ackwell.jobs set parameters = '{"action": "shred"}'"#;
    sqlx::query(newer).execute(scene.stage.db()).await.unwrap();
    scene.post_empty(&format!("{job}/resume")).await.expect(202);
    let paused = scene.once(&job, "/status", "Paused").await;
    assert_says(&paused["reason"], "cannot read the job's parameters: unknown variant `shred`");
    assert_eq!(paused["waiting"], 1);
}

#[tokio::test]
async fn a_hundred_slow_jobs_do_not_keep_a_newer_one_waiting() {
    let scene = with_failures(202).await;
    for pair in scene.array("/api/errors?per_page=200").await.chunks(2) {
        scene.start(json!({"action": "archive", "ids": column(pair, "id"), "rate": 0.001})).await;
    }
    scene.until_count("status=archived", 100).await;
    let newest = scene.start(json!({"action": "resolve", "filter": {"status": "unresolved"}})).await;
    assert_eq!(scene.once(&newest, "/status", "Completed").await["succeeded"], 102);
}

#[tokio::test]
async fn more_failures_than_a_job_takes_are_refused_unless_there_is_a_limit() {
    let scene = with_failures(3).await;
    // Sets are counted from these rows, which spares the test a quarter of a million messages.
    let many =
        "insert into ackwell.failure_count_changes select class_id, status, 249998 from ackwell.failures limit 1";
    sqlx::query(many).execute(scene.stage.db()).await.unwrap();
    assert_refused(scene.post_empty("/api/errors/retry/all").await, 422, "250001 failures match");
    assert_eq!(scene.post_empty("/api/errors/retry/all?dry_run=true&limit=2").await.expect(200).json()["count"], 2);
    assert_eq!(scene.json("/api/jobs").await, json!([]));
    let job = scene.start(json!({"action": "replay", "filter": {}, "limit": 2})).await;
    assert_eq!(scene.once(&job, "/status", "Completed").await["sent"], 2);
}

#[tokio::test]
async fn a_job_outlives_its_worker_and_covers_exactly_the_failures_it_began_with() {
    let stage = Stage::new().await;
    stage.declare_queue("Sales").await;
    let spawn = || WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &stage.settings("commands.grace = '2s'"));
    let first = spawn();
    let client = Client(first.ready().await);
    stage.publish_all("error", (0..1000).map(|number| failed(number, "Sales", "down"))).await;
    client.until_count("", 1000).await;

    let group = text(&client.json("/api/recoverability/groups").await[0]["id"]).to_owned();
    let job = job_path(client.post_empty(&format!("/api/recoverability/groups/{group}/errors/retry?rate=0.001")).await);
    assert_eq!(client.json("/api/recoverability/groups").await[0]["operation_status"], "Forwarding");
    assert_eq!(client.replay("m-900").await["count"], 1);
    stage.publish_all("error", (1000..1200).map(|number| failed(number, "Sales", "down"))).await;
    client.until_count("", 1200).await;
    client.post_empty(&format!("{job}/resume?rate=400")).await.expect(202);
    until("the job to be under way", async || client.json(&job).await["sent"].as_i64() > Some(300)).await;
    first.kill().await;

    let second = spawn();
    let client = Client(second.ready().await);
    let done = client.once(&job, "/status", "Completed").await;
    assert_eq!([&done["total"], &done["sent"], &done["skipped"]], [1000, 999, 1]);
    assert_eq!(client.count("status=unresolved").await, 200);

    // What was published but not yet confirmed at the kill arrives twice.
    let (channel, options) = (stage.channel().await, BasicConsumeOptions { no_ack: true, ..Default::default() });
    let mut replays = channel.basic_consume("Sales".into(), "".into(), options, Default::default()).await.unwrap();
    let mut arrived = BTreeSet::new();
    while arrived.len() < 1000 {
        let replay = within_deadline("a replay", replays.next()).await.unwrap().unwrap();
        arrived.insert(serde_json::from_slice::<Value>(&replay.data).unwrap()["number"].as_u64().unwrap());
    }
    assert!(arrived.into_iter().eq(0..1000));
}
