//! Members that end without completing.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn a_member_that_fails_sends_on_failure_once_and_its_replay_completes_the_batch() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let failing = |times: u32| json!({"end": "give_up", "times": times, "result": "replayed"});
    let members = json!([
        {"script": {"result": "fine"}},
        {"id": "free", "script": failing(2)},
        {"id": "held", "script": failing(1), "headers": {"ackwell-aggregate": "a"}},
        {"id": "edited", "script": failing(9)},
    ]);
    let mut script = starting("doc", members);
    // With no id of its own, a second one would run too.
    script["batch"]["on_failure"] = json!({"script": {"effect": "buffered"}});
    stage.publish(QUEUE, &command("doc", STEP, None, script)).await;
    shows(api, "doc", "Failed 1+3/4").await;
    assert_eq!(get(api, "/api/batches?status=failed").await[0]["failed"], 3);
    let failed = get(api, "/api/batches/doc?status=failed").await["members"].take();
    for (member, id) in failed.as_array().unwrap().iter().zip(["free", "held", "edited"]) {
        assert_eq!([&member["id"], &member["error"]], [id, "as told"]);
        failure_kind(api, id).await;
        assert_eq!(
            get(api, &format!("/api/errors/{}", member["failure_id"].as_str().unwrap())).await["message_id"],
            id
        );
    }

    replay(api, "free").await;
    until("it to fail again", async || get(api, "/api/errors/free").await["number_of_processing_attempts"] == 2).await;
    replay(api, "held").await;
    shows(api, "doc", "Failed 2+2/4").await;
    replay(api, "free").await;
    // An edit that leaves out the batch's headers keeps them.
    let edit = json!({"message_body": r#"{"result": "edited"}"#, "message_headers": {"NServiceBus.EnclosedMessageTypes": STEP}});
    api.post("/api/edit/edited", edit).await.expect(202);
    assert_eq!(read_by(api, "doc-then").await, json!(["fine", "replayed", "replayed", "edited"]));
    shows(api, "doc", "Completed 4+0/4").await;
    until_at_least(&stage, 1, "select count(*) from effects").await;
    assert_eq!(number(&stage, "select count(*) from effects").await, 1);
}

#[tokio::test]
async fn a_member_that_ends_in_any_other_way_is_seen() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.unavailable_after = '1s'").await;
    let api = &worker.api;
    stage.publish(QUEUE, &plain("taken", None)).await;
    ends_as(api, "taken", "Completed", 1).await;
    let rows = [
        ("rejected", json!({"script": {"end": "reject"}}), "as told"),
        ("expired", json!({"headers": {"ackwell-delay": "1h", "ackwell-expires": "10ms"}}), "Expired"),
        ("canceled", json!({"id": "to-cancel", "headers": {"ackwell-delay": "1h"}}), "Operator"),
        ("replaced", json!({"id": "to-replace", "headers": {"ackwell-delay": "1h", "ackwell-key": "k"}}), "Replaced"),
        ("invalid", json!({"headers": {"ackwell-priority": "urgent"}}), "ackwell-priority"),
        ("invalid-heavy", json!({"type": HEAVY, "headers": {"ackwell-priority": "urgent"}}), "ackwell-priority"),
        ("unhandled", json!({"type": "Nobody"}), "no worker had a handler"),
        ("other-body", json!({"id": "taken", "script": {"result": 1}}), "belongs to a command with another body"),
    ];
    for (id, member, _) in &rows {
        start_batch(&stage, id, json!([{}, member])).await;
    }
    waits_for(api, "to-cancel", "DueTime").await;
    post(api, "/api/commands/to-cancel/cancel").await;
    waits_for(api, "to-replace", "DueTime").await;
    stage.publish(QUEUE, &with_header(plain("newer", None), "ackwell-key", "k")).await;
    for (id, _, cause) in rows {
        let batch = shows(api, id, "Failed 1+1/2").await;
        assert_says(&batch["members"][1]["error"], cause);
        assert_says(&read_by(api, &format!("{id}-failure")).await[0][1], cause);
        api.get(&format!("/api/commands/{id}-then")).await.expect(404);
    }

    // One that never became a command has a failure too, whose replay counts.
    let failure = get(api, "/api/batches/other-body").await["members"][1]["failure_id"].take();
    let path = format!("/api/errors/{}", failure.as_str().unwrap());
    until("the failure to be listed", async || api.get(&path).await.status == 200).await;
    post(api, &format!("{path}/retry")).await;
    assert_eq!(read_by(api, "other-body-then").await, json!([null, 1]));
}

#[tokio::test]
async fn a_member_that_is_a_duplicate_does_not_leave_its_batch_hanging() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let (done, twin) = (json!({"id": "done", "script": {"result": 1}}), json!({"id": "twin", "script": {"result": 2}}));
    stage.publish(QUEUE, &command("done", STEP, None, done["script"].clone())).await;
    stage.publish(QUEUE, &with_header(plain("waiting", None), "ackwell-delay", "1h")).await;
    ends_as(api, "done", "Completed", 1).await;
    start_batch(&stage, "known", json!([done, twin, twin])).await;
    assert_eq!(read_by(api, "known-then").await, json!([1, 2]));
    start_batch(&stage, "unknown", json!([{"id": "waiting"}])).await;
    assert_says(&read_by(api, "unknown-failure").await[0][1], "outside this batch");
}

#[tokio::test]
async fn equal_members_that_were_set_aside_share_their_failure_and_its_replay() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    stage.publish(QUEUE, &plain("x", None)).await;
    ends_as(api, "x", "Completed", 1).await;
    let (equal, other) = (json!({"id": "x", "script": {"result": 1}}), json!({"id": "x", "script": {"result": 2}}));
    for (id, members, shown) in
        [("a", json!([equal, equal]), "0+2/2"), ("b", json!([equal]), "0+1/1"), ("c", json!([other]), "0+1/1")]
    {
        start_batch(&stage, id, members).await;
        shows(api, id, &format!("Failed {shown}")).await;
    }
    let path =
        format!("/api/errors/{}", get(api, "/api/batches/a").await["members"][0]["failure_id"].as_str().unwrap());
    until("the failure to be listed", async || api.get(&path).await.status == 200).await;
    until("the outbox to be empty", async || number(&stage, "select count(*) from ackwell.outbox").await == 0).await;
    post(api, &format!("{path}/retry")).await;
    assert_eq!([read_by(api, "a-then").await, read_by(api, "b-then").await], [json!([1, 1]), json!([1])]);
    shows(api, "c", "Failed 0+1/1").await;
}

#[tokio::test]
async fn a_heavy_member_that_the_broker_does_not_take_has_failed() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let misroute = "create function misroute() returns trigger language plpgsql as $$ begin
                        new.routing_key = 'nowhere'; return new;
                    end $$;
                    create trigger misroute before insert on ackwell.outbox for each row
                        when (new.routing_key = 'ackwell.heavy') execute function misroute()";
    sql(&stage, misroute).await;
    start_batch(&stage, "doc", json!([{"type": HEAVY}])).await;
    assert_says(&read_by(&worker.api, "doc-failure").await[0][1], "cannot deliver");
}

#[tokio::test]
async fn a_failed_batch_stays_while_a_member_can_be_replayed_and_while_that_replay_travels_and_runs() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "retention = { commands = '1s', errors = '1h' }").await;
    let api = &worker.api;
    stage.declare_queue("thens").await;
    stage.declare_queue("detour").await;
    // The expiry of a batch that has nothing to replay shows that the sweep has passed.
    let outlives = async |id: &str| {
        start_batch(&stage, id, json!([{"script": {"end": "reject"}}])).await;
        shows(api, id, "Failed 0+1/1").await;
        folded(&stage).await;
        sql(&stage, "update ackwell.batches set changed_at = now() - interval '2 hours'").await;
        until("it to expire", async || api.get(&format!("/api/batches/{id}")).await.status == 404).await;
        api.get("/api/batches/doc").await.expect(200);
    };
    let batch =
        json!({"id": "doc", "members": [{"id": "m", "script": {"end": "give_up"}}], "then": {"queue": "thens"}});
    stage.publish(QUEUE, &command("doc", STEP, None, json!({"batch": batch}))).await;
    failure_kind(api, "m").await;
    outlives("while-unresolved").await;

    // An edit resolves its failure when it is sent, which can be long before it arrives.
    api.post("/api/edit/m", json!({"message_body": r#"{"gate": "gate"}"#, "queue": "detour"})).await.expect(202);
    let edit = stage.receive("detour").await;
    outlives("while-travelling").await;

    shut(&stage, "gate").await;
    stage.publish(QUEUE, &edit).await;
    let member = shows(api, "doc", "Running 0+0/1").await["members"][0].take();
    at_gate(api, member["id"].as_str().unwrap()).await;
    outlives("while-running").await;
    open(&stage, "gate").await;
    stage.receive("thens").await;
}

#[tokio::test]
async fn a_failed_batch_expires_after_its_archived_failure_and_not_before() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "retention = { commands = '1s', errors = '1h' }").await;
    let api = &worker.api;
    let swept = async || {
        sql(&stage, "update ackwell.batches set changed_at = now() - interval '2 hours'").await;
        let old = "select count(*) from ackwell.batches where changed_at < now() - interval '1 hour' or key is null";
        until("the sweep", async || number(&stage, old).await == 0).await;
        api.get("/api/batches/doc").await
    };
    let batch = json!({"id": "doc", "members": [{"id": "m", "script": {"end": "give_up"}}], "then": {}});
    stage.publish(QUEUE, &command("doc", STEP, None, json!({"batch": batch}))).await;
    failure_kind(api, "m").await;
    folded(&stage).await;
    api.post("/api/errors/m/archive", json!({})).await.expect(202);
    // An operator can still restore the failure, and replay it.
    swept().await.expect(200);
    ackwell_store::failures::expire(&mut stage.db().acquire().await.unwrap(), Duration::ZERO, 1).await.unwrap();
    swept().await.expect(404);
}
