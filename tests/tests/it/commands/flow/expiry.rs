//! Commands that must not start after a time.

use super::*;

#[tokio::test]
async fn a_command_that_expires_while_it_waits_ends_unrun_and_its_aggregate_goes_on() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '1h'\nlimits = [{name = 'hourly', rate = '1/h', per = 'tenant'}]";
    let (_workers, api) = fleet(&stage, 2, "hourly;", settings).await;
    pause(&api, CONTINUING).await;
    shut(&stage, "g").await;
    record(
        &stage,
        [command("head", STEP, Some("order"), json!({"gate": "g"})), command("token", LIMITED, None, json!({}))],
    )
    .await;
    ends_as(&api, "token", "Completed", 1).await;
    let waits = [
        ("pause", CONTINUING, json!({})),
        ("order", STEP, json!({})),
        ("retry", STEP, json!({"fail": 1})),
        ("limit", LIMITED, json!({})),
        ("unknown", "Test.Unknown", json!({})),
    ];
    for (id, command_type, script) in waits.clone() {
        let expiring = message(id, command_type, script, &[(AGGREGATE, id), (EXPIRES, "4s")]);
        record(&stage, [expiring, plain(&format!("after-{id}"), Some(id))]).await;
    }
    record(&stage, [step("delay", &[(DELAY, "1h"), (EXPIRES, "1s")])]).await;
    for id in ["pause", "order", "retry", "limit", "unknown", "delay"] {
        assert_eq!(is_canceled(&api, id, "Expired").await["attempts"], u32::from(id == "retry"), "{id}");
    }
    open(&stage, "g").await;
    for (id, ..) in waits {
        ends_as(&api, &format!("after-{id}"), "Completed", 1).await;
    }
    let others = texts(&stage, "select id from runs where id not like 'after-%' order by id").await;
    assert_eq!(others, ["head", "retry", "token"]);
    assert_eq!(get(&api, "/api/errors").await, json!([]));
}

#[tokio::test]
async fn expiry_stops_no_run_that_has_begun_and_allows_no_start_after_its_time() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.retry_delay = '1ms'").await;
    let api = &worker.api;
    shut(&stage, "g").await;
    let commands = [
        step("past", &[(EXPIRES, "2001-01-01T00:00:00Z")]),
        step("future", &[(EXPIRES, "2090-01-01T00:00:00Z"), (DELAY, "1h")]),
        message("finishes", STEP, json!({"gate": "g"}), &[(EXPIRES, "3s")]),
        message("fails", STEP, json!({"gate": "g", "fail": 1}), &[(EXPIRES, "3s")]),
        message("conflict", STEP, json!({"gate": "g", "end": "conflict", "times": 1}), &[(EXPIRES, "3s")]),
    ];
    record(&stage, commands).await;
    is_canceled(api, "past", "Expired").await;
    assert_eq!(get(api, "/api/commands/future").await["expires_at"], "2090-01-01T00:00:00Z");
    until_at_least(&stage, 3, "select count(*) from runs where entered < now() - interval '3 s'").await;
    open(&stage, "g").await;
    ends_as(api, "finishes", "Completed", 1).await;
    for id in ["fails", "conflict"] {
        is_canceled(api, id, "Expired").await;
    }
    assert_eq!(texts(&stage, "select id from runs order by id").await, ["conflict", "fails", "finishes"]);
}
