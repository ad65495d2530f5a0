//! What each outcome of a run costs.

use ackwell_messages::{Message, names};
use ackwell_tests::scripted::{self, STEP, command};
use serde_json::json;

use super::{QUEUE, start, texts};

#[tokio::test]
async fn only_a_handler_that_runs_and_fails_uses_up_attempts() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands = { retry_delay = '10ms', timeout = '3s', max_conflicts = 3 }").await;
    let rows = [
        ("succeeds", json!({"result": 7}), "Completed", 1, 0),
        ("recovers", json!({"fail": 2}), "Completed", 3, 0),
        ("fails", json!({"fail": 9}), "Failed", 3, 0),
        ("panics", json!({"end": "panic"}), "Failed", 3, 0),
        ("gives-up", json!({"end": "give_up"}), "Failed", 1, 0),
        ("undecodable", json!({"fail": "twice"}), "Failed", 1, 0),
        ("later", json!({"end": "later", "times": 5}), "Completed", 1, 0),
        ("unreachable", json!({"end": "unavailable", "times": 4}), "Completed", 1, 0),
        ("conflicts", json!({"end": "conflict", "times": 3}), "Completed", 1, 3),
        ("always-conflicts", json!({"end": "conflict"}), "Failed", 0, 4),
        ("bad-statement", json!({"effect": "buffered", "sql": "select 1 / 0"}), "Failed", 3, 0),
    ];
    stage.publish_all(QUEUE, rows.iter().map(|(id, script, ..)| command(id, STEP, None, script.clone()))).await;
    for (id, _, status, attempts, conflicts) in rows {
        let ended = worker.api.ended(id).await;
        let found = (&ended["status"], &ended["attempts"], &ended["conflicts"]);
        assert_eq!(found, (&json!(status), &json!(attempts), &json!(conflicts)), "{ended}");
    }
    assert_eq!(worker.api.ended("succeeds").await["result"], 7);
    assert_eq!(worker.api.ended("recovers").await["runs"].as_array().unwrap().len(), 3);
    assert!(worker.api.ended("undecodable").await["error"].as_str().unwrap().contains("fail"));
    assert!(texts(&stage, "select id from effects").await.is_empty());
}

#[tokio::test]
async fn a_failed_statement_fails_its_own_command_alone() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.max_attempts = 1").await;
    let script = |n: u32| match n % 10 {
        3 => json!({"unrecorded": true, "effect": "buffered", "sql": "insert into missing values (1)"}),
        5 => json!({"unrecorded": true, "effect": "own"}),
        _ => json!({"unrecorded": true, "effect": "buffered"}),
    };
    stage.publish_all(QUEUE, (0..100).map(|n| command(&n.to_string(), STEP, None, script(n)))).await;
    let counts = worker.api.all_ended(100).await;
    assert_eq!((&counts["completed"], &counts["failed"]), (&json!(90), &json!(10)));
    let expected: Vec<_> = (0..100).filter(|n| n % 10 != 3).map(|n| n.to_string()).collect();
    assert_eq!(texts(&stage, "select id from effects order by id::int").await, expected);
}

#[tokio::test]
async fn a_repeated_id_counts_nothing_and_a_failures_copy_restarts_it_once() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "errors.ingest = false").await;
    let message = command("one", STEP, None, json!({"end": "give_up", "times": 1, "effect": "buffered"}));
    stage.publish_all(QUEUE, [&message, &message]).await;
    let copy = stage.receive("error").await;
    assert_eq!(copy.body, message.body);
    assert_eq!(copy.headers.text(names::FAILED_QUEUE).unwrap(), QUEUE);

    stage.publish_all(QUEUE, [&message, &copy, &copy, &Message::json("one", "Test.Other", "{}")]).await;
    let clash = stage.receive("error").await;
    assert!(clash.headers.text(names::EXCEPTION_MESSAGE).unwrap().contains("belongs to a `Test.Step`"));
    let ended = worker.api.command_when("one", "to complete", |command| command["status"] == "Completed").await;
    assert_eq!(ended["attempts"], 1);
    assert_eq!(texts(&stage, "select id from runs").await, ["one", "one"]);
    assert_eq!(texts(&stage, "select id from effects").await, ["one"]);
}
