//! Batches that cannot start, and their limits.

use super::*;

#[tokio::test]
async fn an_id_that_is_in_use_fails_that_command_alone_and_nothing_of_it_commits() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let id = "doc/7 <é>";
    let rival = |n: usize| {
        let script = json!({"effect": (["own", "buffered"][n % 2]), "batch": {"id": id, "more": 1}});
        command(&n.to_string(), STEP, None, script)
    };
    stage.publish_all(QUEUE, (0..10).map(rival)).await;
    let counts = api.all_ended(11).await;
    assert_eq!([&counts["completed"], &counts["failed"]], [2, 9]);
    assert_eq!(number(&stage, "select count(*) from effects").await, 1);
    let errors = texts(&stage, "select distinct error from ackwell.command_outcomes where status = 'Failed'").await;
    assert_eq!(errors, [format!("the batch `{id}` exists already. Give each batch an id of its own")]);
    shows(api, id, "Completed 1+0/1").await;
}

#[tokio::test]
async fn what_is_wrong_with_a_batch_fails_its_command_and_is_named() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.max_attempts = 1").await;
    let api = &worker.api;
    let rows = [
        (json!({"batch": {"id": ""}}), "a batch's id has 0 bytes"),
        (json!({"batch": {"id": "a\nb"}}), "control character"),
        (json!({"batch": {"more": 1}}), "only a member"),
        (json!({"batch": {"id": "a", "members": [{"queue": "mail"}]}}), "cannot have `queue`"),
        (json!({"batch": {"id": "a", "then": {"script": "x".repeat(1 << 18)}}}), "the limit is 262144"),
        (json!({"read_batch": "results"}), "belongs to no batch"),
    ];
    stage.publish_all(QUEUE, rows.iter().map(|(script, cause)| command(cause, STEP, None, script.clone()))).await;
    for (_, cause) in rows {
        assert_says(&ends_as(api, cause, "Failed", 1).await["error"], cause);
    }
    assert_eq!(get(api, "/api/batches").await, json!([]));

    shut(&stage, "gate").await;
    start_batch(&stage, "full", json!([{"id": "adder", "script": {"gate": "gate", "batch": {"more": 2}}}])).await;
    at_gate(api, "adder").await;
    folded(&stage).await;
    sql(&stage, "update ackwell.batches set total = 999999").await;
    open(&stage, "gate").await;
    assert_says(&ends_as(api, "adder", "Failed", 1).await["error"], "more than 1000000 members");
}
