//! What an operator can do to commands, and see of the fleet.

use super::*;

#[tokio::test]
async fn a_cancel_reaches_a_waiting_a_following_a_pooled_and_a_running_command() {
    let stage = scripted::stage().await;
    // No renewal comes in time, so the word has to reach the running handler by itself.
    let settings = "commands = { grace = '1h', retry_delay = '1h' }\nheavy.cluster_limit = 1";
    let worker = start(&stage, settings).await;
    let api = &worker.api;
    shut(&stage, "g").await;
    let gated = json!({"gate": "g", "effect": "own", "send": [["never", {}]]});
    let commands = [
        command("running", STEP, Some("a"), gated.clone()),
        plain("follower", Some("a")),
        plain("after-a", Some("a")),
        command("retrying", STEP, Some("b"), json!({"fail": 1})),
        plain("after-b", Some("b")),
        with_header(plain("delayed", Some("b")), "ackwell-delay", "1h"),
    ];
    stage.publish_all(QUEUE, commands).await;
    stage.publish(HEAVY_QUEUE, &command("permitted", STEP, None, gated)).await;
    at_gate(api, "permitted").await;
    stage.publish_all(HEAVY_QUEUE, [plain("pooled", None), plain("after-c", None)]).await;
    at_gate(api, "running").await;
    for (id, reason) in [("retrying", "Retry"), ("delayed", "DueTime"), ("after-c", "Permit")] {
        waits_for(api, id, reason).await;
    }
    for id in ["follower", "delayed", "pooled", "retrying", "running", "permitted"] {
        post(api, &format!("/api/commands/{id}/cancel")).await;
        ends_as(api, id, "Canceled", u32::from(id == "retrying")).await;
    }
    let counts = api.all_ended(9).await;
    assert_eq!(
        counts,
        json!({"waiting": 0, "scheduled": 0, "running": 0, "completed": 3, "failed": 0, "canceled": 6, "rejected": 0})
    );
    let ran = texts(&stage, "select id from runs order by id").await;
    assert_eq!(ran, ["after-a", "after-b", "after-c", "permitted", "retrying", "running"]);
    assert_eq!(number(&stage, "select count(*) from effects").await, 0);

    for (id, status) in [("running", 202), ("after-a", 409), ("never", 404)] {
        api.post_empty(&format!("/api/commands/{id}/cancel")).await.expect(status);
    }
}

#[tokio::test]
async fn cancels_that_race_a_busy_aggregate_either_win_or_change_nothing() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    post(api, "/api/command-types/Test.Step/pause").await;
    let script = json!({"unrecorded": true, "effect": "buffered"});
    stage.publish_all(QUEUE, (0..200).map(|n| command(&n.to_string(), STEP, Some("a"), script.clone()))).await;
    waits_for(api, "199", "Order").await;
    post(api, "/api/command-types/Test.Step/resume").await;
    let mut kept: Vec<String> = (0..200).map(|n| n.to_string()).collect();
    for _ in 0..30 {
        let near_the_head =
            "select id from ackwell.command_queue join ackwell.commands using (seq) order by seq limit 2";
        let Some(id) = texts(&stage, near_the_head).await.pop() else { break };
        if api.post_empty(&format!("/api/commands/{id}/cancel")).await.status == 202 {
            kept.retain(|kept| *kept != id);
        }
    }
    assert_eq!(api.all_ended(200).await["completed"], kept.len());
    assert_eq!(texts(&stage, "select id from effects order by n").await, kept);
}

#[tokio::test]
async fn canceling_a_follower_never_completes_the_command_ahead_without_its_sql() {
    // A large result takes the other of the two ways to commit a handler's own transaction.
    for (effect, result) in [("own", String::new()), ("own", "x".repeat(5000)), ("buffered", String::new())] {
        let stage = scripted::stage().await;
        let worker = start(&stage, "").await;
        let api = &worker.api;
        // Followers are claimed with their head only once the type is known to be quick.
        let mut warmed = 0;
        let head = eventually("a follower to be claimed with its head", async || {
            stage.publish_all(QUEUE, numbered(warmed..warmed + 50, json!({"unrecorded": true}))).await;
            warmed += 50;
            let (head, follower) = (format!("head-{warmed}"), format!("follower-{warmed}"));
            ends_as(api, &(warmed - 1).to_string(), "Completed", 1).await;
            post(api, "/api/command-types/Test.Step/pause").await;
            shut(&stage, "g").await;
            let script = json!({"unrecorded": true, "effect": effect, "gate": "g", "result": result});
            stage.publish_all(QUEUE, [command(&head, STEP, Some("a"), script), plain(&follower, Some("a"))]).await;
            waits_for(api, &follower, "Order").await;
            post(api, "/api/command-types/Test.Step/resume").await;
            at_gate(api, &head).await;
            let together = number(&stage, "select count(*) from ackwell.command_queue where run_length > 0").await > 0;
            post(api, &format!("/api/commands/{follower}/cancel")).await;
            ends_as(api, &follower, "Canceled", 0).await;
            open(&stage, "g").await;
            ends_as(api, &head, "Completed", 1).await;
            together.then_some(head)
        })
        .await;
        let committed = texts(&stage, "select id from effects").await;
        assert_eq!(committed.iter().filter(|id| **id == head).count(), 1, "{effect}, {} bytes", result.len());
    }
}

#[tokio::test]
async fn a_pause_stops_new_runs_of_one_type_on_every_worker_until_it_is_resumed() {
    let stage = scripted::stage().await;
    let (worker, other) = &tokio::join!(start(&stage, ""), start(&stage, ""));
    shut(&stage, "g").await;
    stage.publish(QUEUE, &command("under-way", STEP, Some("a"), json!({"gate": "g"}))).await;
    at_gate(&worker.api, "under-way").await;
    post(&other.api, "/api/command-types/Test.Step/pause").await;
    stage.publish_all(QUEUE, [plain("follower", Some("a")), plain("alone", None)]).await;
    stage.publish(HEAVY_QUEUE, &plain("heavy", None)).await;
    open(&stage, "g").await;
    stage.publish(QUEUE, &command("other-type", CONTINUING, None, json!({}))).await;
    worker.api.all_ended(2).await;
    for id in ["follower", "alone", "heavy"] {
        waits_for(&worker.api, id, "Pause").await;
    }
    let types = get(&worker.api, "/api/command-types").await;
    let paused = types.as_array().unwrap().iter().find(|one| one["type"] == STEP).unwrap();
    assert_eq!((&paused["paused"], &paused["waiting"], &paused["workers"]), (&json!(true), &json!(3), &json!(2)));
    assert_eq!(texts(&stage, "select id from runs order by n").await, ["under-way", "other-type"]);

    post(&worker.api, "/api/command-types/Test.Step/resume").await;
    assert_eq!(worker.api.all_ended(5).await["completed"], 5);
}

#[tokio::test]
async fn the_fleet_shows_each_workers_handlers_holds_and_permits() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "heavy.cluster_limit = 2").await;
    shut(&stage, "g").await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..5, json!({"gate": "g"}))).await;
    waits_for(&worker.api, "4", "Permit").await;
    let stock = stage.start(ackwell::Worker::new(), "").await;
    stage.publish_all(QUEUE, numbered(5..6, json!({"gate": "g"}))).await;
    let shown = |one: &Value| json!([one["holds"], one["running"], one["pool"], one["permits"]]);
    let fleet = eventually("the holds to show", async || {
        Some(get(&stock.api, "/api/workers").await).filter(|fleet| shown(&fleet[0]) == json!([3, 3, 5, 2]))
    })
    .await;
    let handles = |one: &Value| one["handlers"].as_array().unwrap().contains(&json!(STEP));
    assert_eq!((handles(&fleet[0]), handles(&fleet[1]), shown(&fleet[1])), (true, false, json!([0, 0, 0, 0])));
    assert_eq!(get(&stock.api, "/api/commands?status=running&heavy=true").await.as_array().unwrap().len(), 2);

    open(&stage, "g").await;
    stock.api.all_ended(6).await;
    worker.running.stop().await.unwrap();
    let left = get(&stock.api, "/api/workers").await;
    assert_eq!((left.as_array().unwrap().len(), &left[0]["id"]), (1, &fleet[1]["id"]));
}

#[tokio::test]
async fn a_request_can_wait_for_a_command_that_is_not_recorded_yet() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    api.get("/api/commands/one?wait=20ms").await.expect(404);
    assert!(api.get("/api/commands/one?wait=soon").await.expect(400).text().contains("`wait`"));
    shut(&stage, "g").await;
    let (ended, ()) = tokio::join!(get(api, "/api/commands/one?wait=60s"), async {
        stage.publish(QUEUE, &command("one", STEP, None, json!({"gate": "g", "result": {"a": [1]}}))).await;
        assert_eq!(at_gate(api, "one").await["progress"], "g");
        assert_eq!(get(api, "/api/commands/one?wait=20ms").await["status"], "Running");
        open(&stage, "g").await;
    });
    assert_eq!((&ended["status"], &ended["result"]), (&json!("Completed"), &json!({"a": [1]})));
    assert_eq!(ended.get("progress"), None);
}

#[tokio::test]
async fn a_cancel_that_follows_the_publish_at_once_finds_its_command() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    for id in (0..30).map(|n| n.to_string()) {
        stage.publish(QUEUE, &with_header(plain(&id, None), "ackwell-delay", "1h")).await;
        post(&worker.api, &format!("/api/commands/{id}/cancel")).await;
    }
    assert_eq!(ends_as(&worker.api, "0", "Canceled", 0).await["canceled_because"], "Operator");
}
