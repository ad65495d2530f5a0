//! Rescheduling, rerunning and canceling, singly and as jobs.

use super::*;

const ACTIONS: &str = "/api/commands/actions";
const FAR: &str = "2090-01-01T00:00:00Z";

#[tokio::test]
async fn only_a_command_that_waits_for_a_time_is_moved_and_it_keeps_its_order() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.retry_delay = '1h'").await;
    let api = &worker.api;
    let effect = json!({"effect": "buffered"});
    let commands = [
        with_header(command("delayed", STEP, Some("a"), effect.clone()), names::DELAY, "1h"),
        command("retrying", STEP, Some("a"), json!({"fail": 1, "effect": "buffered"})),
        command("follower", STEP, Some("a"), effect),
        with_header(delayed("expiring"), names::EXPIRES, "2h"),
    ];
    stage.publish_all(QUEUE, commands).await;
    waits_for(api, "retrying", "Retry").await;
    let move_to = async |id: &str, due_time: &str| {
        api.post(&format!("/api/commands/{id}/reschedule"), json!({"due_time": due_time})).await
    };
    for (id, reason) in [("delayed", "DueTime"), ("retrying", "Retry")] {
        move_to(id, FAR).await.expect(202);
        assert_eq!(waits_for(api, id, reason).await["until"], FAR);
    }
    for (id, due_time, status, cause) in [
        ("follower", "now", 409, "neither for its due time nor for a retry"),
        ("expiring", FAR, 409, "would never run"),
        ("delayed", "tomorrow", 400, "due_time"),
    ] {
        assert_says(&move_to(id, due_time).await.expect(status).json()["detail"], cause);
    }

    move_to("delayed", "2001-01-01T00:00:00Z").await.expect(202);
    waits_for(api, "delayed", "Order").await;
    move_to("retrying", "now").await.expect(202);
    ends_as(api, "delayed", "Completed", 1).await;
    assert_eq!(texts(&stage, "select id from effects order by n").await, ["retrying", "follower", "delayed"]);
    assert_says(&move_to("delayed", "now").await.expect(409).json()["detail"], "has ended");
    assert_eq!(get(api, "/api/audit").await[0]["action"], "command.reschedule");
}

#[tokio::test]
async fn a_rerun_replays_what_has_failed_and_sends_the_rest_again_under_new_ids() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let done = command("done", STEP, Some("b"), json!({"effect": "buffered"}));
    let commands = [
        with_header(with_header(done, names::TENANT, "north"), names::DELAY, "10ms"),
        command("failed", STEP, Some("a"), json!({"effect": "buffered", "end": "give_up", "times": 1})),
        command("behind", STEP, Some("a"), json!({"effect": "buffered"})),
    ];
    stage.publish_all(QUEUE, commands).await;
    ends_as(api, "done", "Completed", 1).await;
    has_failure(api, "failed").await;
    assert_says(&api.post_empty("/api/commands/behind/rerun").await.expect(409).json()["detail"], "has not finished");

    let again = api.post_empty("/api/commands/done/rerun").await.expect(202).json();
    let again = ends_as(api, again["id"].as_str().unwrap(), "Completed", 1).await;
    assert_eq!([&again["tenant"], &again["aggregate"], &again["headers"][names::RERUN_OF]], ["north", "b", "done"]);

    let items = job_items(api, ACTIONS, json!({"action": "rerun", "filter": {"status": "Failed"}})).await;
    assert_eq!([&items[0]["message_type"], &items[0]["message_id"]], [STEP, "failed"]);
    ends_as(api, "behind", "Completed", 1).await;
    assert_eq!(texts(&stage, "select id from effects where aggregate = 'a' order by n").await, ["failed", "behind"]);
    assert_eq!(number(&stage, "select count(*) from effects where aggregate = 'b'").await, 2);
    until("the job to have its answer", async || get(api, "/api/jobs").await[0]["succeeded"] == 1).await;
    assert_eq!(get(api, "/api/errors/failed").await["status"], "resolved");
}

#[tokio::test]
async fn jobs_take_what_their_filter_or_their_ids_name_and_a_dry_run_changes_nothing() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    shut(&stage, "g").await;
    let of = |tenant: &'static str| {
        (0..3).map(move |n| with_header(delayed(&format!("{tenant}-{n}")), names::TENANT, tenant))
    };
    stage.publish_all(QUEUE, of("north").chain(of("south"))).await;
    let in_line = (0..5).map(|n| command(&format!("line-{n}"), STEP, Some("a"), json!({"gate": "g"})));
    stage.publish_all(QUEUE, in_line).await;
    at_gate(api, "line-0").await;
    waits_for(api, "line-4", "Order").await;

    for (request, cause) in [
        (json!({"action": "cancel"}), "`ids` or `filter`"),
        (json!({"action": "cancel", "ids": []}), "`ids` or `filter`"),
        (json!({"action": "cancel", "filter": {}}), "empty"),
        (json!({"action": "cancel", "filter": {"status": "all"}}), "empty"),
        (json!({"action": "cancel", "filter": {"tenant": ""}}), "tenant"),
        (json!({"action": "cancel", "filter": {"q": " "}}), "q"),
        (json!({"action": "cancel", "filter": {"tenat": "north"}}), "tenat"),
        (json!({"action": "rerun", "filter": {"status": "Waiting"}}), "have ended"),
        (json!({"action": "reschedule", "filter": {"tenant": "north"}}), "due_time"),
    ] {
        assert_says(&api.post(ACTIONS, request).await.expect(400).json()["detail"], cause);
    }
    let dry = api.post(ACTIONS, json!({"action": "cancel", "filter": {"tenant": "north"}, "dry_run": true})).await;
    assert_eq!(dry.expect(200).json(), json!({"count": 3, "types": [{"type": STEP, "count": 3}]}));
    assert_eq!((ids(api, "status=Scheduled").await.len(), get(api, "/api/jobs").await), (6, json!([])));

    let run_now = json!({"action": "reschedule", "due_time": "now", "filter": {"tenant": "north"}, "limit": 2});
    assert_eq!(ids_of(&job_items(api, ACTIONS, run_now).await), ["north-0", "north-1"]);
    let named = |other| json!({"action": "reschedule", "due_time": FAR, "ids": ["south-0", other]});
    assert_says(&api.post(ACTIONS, named("none")).await.expect(404).json()["detail"], "`none`");
    let items = job_items(api, ACTIONS, named("line-1")).await;
    assert_eq!([&items[0]["outcome"], &items[1]["outcome"]], ["Succeeded", "Skipped"]);
    assert_eq!(ids(api, "status=Scheduled").await, ["north-2", "south-1", "south-2", "south-0"]);

    // Paced as it is, none of the line gets to start.
    job_items(api, ACTIONS, json!({"action": "cancel", "filter": {"aggregate": "a"}, "rate": 10})).await;
    let counts = api.all_ended(7).await;
    assert_eq!([&counts["completed"], &counts["canceled"]], [2, 5]);
    assert_eq!(texts(&stage, "select id from runs order by id").await, ["line-0", "north-0", "north-1"]);
}

#[tokio::test]
async fn a_cancel_of_many_includes_a_failed_command_that_holds_its_aggregate() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let requests = [
        json!({"ids": ["0"]}),
        json!({"filter": {"aggregate": "1", "q": "give_up"}}),
        json!({"filter": {"status": "Failed"}}),
    ];
    for (number, mut request) in requests.into_iter().enumerate() {
        let id = number.to_string();
        stage.publish(QUEUE, &command(&id, STEP, Some(&id), json!({"end": "give_up"}))).await;
        has_failure(api, &id).await;
        request["action"] = "cancel".into();
        assert_eq!(ids_of(&job_items(api, ACTIONS, request).await), [id.as_str()]);
        assert_eq!(get(api, &format!("/api/commands/{id}")).await["status"], "Canceled");
    }
    let jobs = get(api, "/api/jobs").await;
    assert!(!jobs.to_string().contains("give_up"), "readers would learn what a search has found: {jobs}");
}

#[tokio::test]
async fn a_rerun_of_many_does_not_run_ahead_of_the_outbox() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    stage.publish_all(QUEUE, numbered(0..10, json!({"unrecorded": true}))).await;
    api.all_ended(10).await;
    detain_outgoing(&stage).await;
    api.post(ACTIONS, json!({"action": "rerun", "filter": {"status": "Completed"}, "rate": 10})).await.expect(202);
    until_at_least(&stage, 2, "select count(*) from ackwell.outbox").await;
    // A job at the same pace shows that the first has had more turns.
    stage.publish_all(QUEUE, (0..5).map(|n| delayed(&format!("delayed-{n}")))).await;
    waits_for(api, "delayed-4", "DueTime").await;
    job_items(api, ACTIONS, json!({"action": "cancel", "filter": {"status": "Scheduled"}, "rate": 10})).await;
    assert_eq!(number(&stage, "select count(*) from ackwell.outbox").await, 2);

    sql(&stage, "drop trigger detain on ackwell.outbox; update ackwell.outbox set available_at = now()").await;
    assert_eq!(api.all_ended(25).await["completed"], 20);
}
