//! What a failure does to its aggregate, and how long records last.

use super::*;

/// Makes `id` fail and hold back the command `after-ID`, and waits until its failure is listed.
async fn hold(stage: &Stage, api: &Api, id: &str) {
    let follower = format!("after-{id}");
    let failing = command(id, STEP, Some(id), json!({"end": "give_up", "times": 1}));
    stage.publish_all(QUEUE, [failing, plain(&follower, Some(id))]).await;
    until("the failure to be listed", async || api.get(&format!("/api/errors/{id}")).await.status == 200).await;
    let waiting = waits_for(api, &follower, "Order").await;
    assert_eq!(waiting["command_id"], id);
    assert_says(&waiting["detail"], "replayed, archived or canceled");
}

#[tokio::test]
async fn a_failure_holds_its_aggregate_until_it_is_replayed_edited_archived_or_canceled() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let edit = json!({"message_body": "{}"});
    for (id, path, body, runs) in [
        ("replayed", "/api/errors/replayed/retry", None, 2),
        ("edited", "/api/edit/edited", Some(edit), 2),
        ("archived", "/api/errors/archived/archive", None, 1),
        ("canceled", "/api/commands/canceled/cancel", None, 1),
    ] {
        hold(&stage, api, id).await;
        match body {
            Some(body) => _ = api.post(path, body).await.expect(202),
            None => post(api, path).await,
        }
        ends_as(api, &format!("after-{id}"), "Completed", 1).await;
        let ran = sqlx::query_scalar("select id from runs where aggregate = $1 order by n").bind(id);
        let ran: Vec<String> = ran.fetch_all(stage.db()).await.unwrap();
        assert_eq!(ran[runs..], [format!("after-{id}")], "{ran:?}");
    }
    ends_as(api, "replayed", "Completed", 1).await;
    until("the failure to be resolved", async || get(api, "/api/errors/replayed").await["status"] == "resolved").await;
}

#[tokio::test]
async fn records_expire_with_their_window_for_duplicates_but_a_holding_failure_stays() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "retention.commands = '1s'").await;
    let api = &worker.api;
    hold(&stage, api, "held").await;
    let commands = [command("failed", CONTINUING, Some("a"), json!({"end": "give_up"})), plain("done", Some("a"))];
    stage.publish_all(QUEUE, &commands).await;
    until_at_least(&stage, 1, "select count(ended) from runs where id = 'done'").await;
    let left =
        json!({"waiting": 1, "scheduled": 0, "running": 0, "completed": 0, "failed": 1, "canceled": 0, "rejected": 0});
    until("the records to expire", async || get(api, "/api/commands/counts").await == left).await;
    api.get("/api/commands/done").await.expect(404);
    assert_eq!(texts(&stage, "select id from ackwell.commands order by seq").await, ["held", "after-held"]);
    assert_eq!(number(&stage, "select count(*) from ackwell.command_runs").await, 1);

    stage.publish(QUEUE, &commands[1]).await;
    until_at_least(&stage, 2, "select count(*) from runs where id = 'done'").await;
}

#[tokio::test]
async fn by_default_a_replay_is_applied_before_the_commands_that_came_after_it() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let failing = command("1", STEP, Some("a"), json!({"effect": "buffered", "end": "give_up", "times": 1}));
    let later = ["2", "3"].map(|id| command(id, STEP, Some("a"), json!({"effect": "buffered"})));
    stage.publish_all(QUEUE, [failing].into_iter().chain(later)).await;
    until("the failure to be listed", async || api.get("/api/errors/1").await.status == 200).await;
    post(api, "/api/errors/1/retry").await;
    until_at_least(&stage, 3, "select count(*) from effects").await;
    assert_eq!(texts(&stage, "select id from effects order by n").await, ["1", "2", "3"]);
}

#[tokio::test]
async fn an_edit_that_adds_a_delay_waits_in_its_place() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    hold(&stage, api, "one").await;
    let edit = json!({"message_body": "{}", "message_headers": {"ackwell-delay": "1h", "ackwell-aggregate": "one", "NServiceBus.EnclosedMessageTypes": STEP}});
    api.post("/api/edit/one", edit).await.expect(202);
    let edited = eventually("the edit to be recorded", async || {
        get(api, "/api/commands").await[0]["id"].as_str().filter(|id| *id != "after-one").map(str::to_owned)
    })
    .await;
    waits_for(api, &edited, "DueTime").await;
    assert_eq!(get(api, "/api/commands/after-one").await["waiting_for"]["command_id"], edited);
}
