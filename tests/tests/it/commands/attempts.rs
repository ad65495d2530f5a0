//! What each outcome of a run costs.

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use ackwell::{Command, Context, HandlerError, HandlerOptions, Worker};
use ackwell_messages::names;

use super::*;

#[tokio::test]
async fn only_a_handler_that_runs_and_fails_uses_up_attempts() {
    let stage = scripted::stage().await;
    let worker =
        start(&stage, "commands = { max_attempts = 3, retry_delay = '10ms', timeout = '3s', max_conflicts = 3 }").await;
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

#[tokio::test]
async fn a_timeout_costs_an_attempt_and_ends_the_handlers_statement() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands = { timeout = '300ms', max_attempts = 2, retry_delay = '10ms' }").await;
    let scripts = [
        ("sleeps", json!({"unrecorded": true, "effect": "buffered", "sleep_ms": 600_000})),
        ("queries", json!({"unrecorded": true, "effect": "own", "own_sql": "select pg_sleep(600)"})),
    ];
    stage.publish_all(QUEUE, scripts.iter().map(|(id, script)| command(id, STEP, None, script.clone()))).await;
    for (id, _) in scripts {
        assert_says(&ends_as(&worker.api, id, "Failed", 2).await["error"], "did not finish within 300ms");
    }
    until("the statement to end", async || number(&stage, SLEEPING).await == 0).await;
    assert_eq!(number(&stage, "select count(*) from effects").await, 0);
}

#[tokio::test]
async fn a_deadlock_or_a_serialization_failure_is_a_conflict_and_a_handlers_mistake_is_no_outage() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands = { max_attempts = 1, max_conflicts = 1 }").await;
    let raise = |code| format!("do $$ begin raise sqlstate '{code}'; end $$");
    let rows = [
        (raise("40001"), 0, 2),
        (raise("40P01"), 0, 2),
        // PostgreSQL files these under the connection, the system and its resources.
        ("select $1::int".to_owned(), 1, 0),
        ("load 'no_such_library'".to_owned(), 1, 0),
        (raise("53400"), 1, 0),
    ];
    for (n, (statement, attempts, conflicts)) in rows.into_iter().enumerate() {
        for way in ["sql", "own_sql"] {
            let id = format!("{way}-{n}");
            stage.publish(QUEUE, &command(&id, STEP, None, json!({way: statement}))).await;
            assert_eq!(ends_as(&worker.api, &id, "Failed", attempts).await["conflicts"], conflicts, "{statement}");
        }
    }
}

#[tokio::test]
async fn after_many_postponements_the_first_failure_waits_one_retry_delay() {
    #[derive(serde::Deserialize)]
    struct Poll {
        forever: bool,
    }
    impl Command for Poll {
        const TYPE: &str = "Poll";
    }
    let poll = async |poll: Poll, context: Context| match context.state::<AtomicU32>()?.fetch_add(1, Relaxed) {
        _ if poll.forever => Err::<(), _>(HandlerError::after(Duration::MAX)),
        ..70 => Err(HandlerError::after(Duration::ZERO)),
        _ => Err("at last".into()),
    };
    let stage = Stage::new().await;
    let options = HandlerOptions::new().retry_delay(Duration::from_secs(1000));
    let worker = stage.start(Worker::new().state(AtomicU32::new(0)).handle_with(poll, options), "").await;
    let seconds_left = |waiting: Value| {
        let until: chrono::DateTime<chrono::Utc> = waiting["until"].as_str().unwrap().parse().unwrap();
        (until - chrono::Utc::now()).num_seconds()
    };
    stage.publish(QUEUE, &Message::json("often", "Poll", r#"{"forever": false}"#)).await;
    assert!((690..=1250).contains(&seconds_left(waits_for(&worker.api, "often", "Retry").await)));
    ends_as(&worker.api, "often", "Waiting", 1).await;
    stage.publish(QUEUE, &Message::json("never", "Poll", r#"{"forever": true}"#)).await;
    assert_eq!((seconds_left(waits_for(&worker.api, "never", "Later").await) + 3600) / 86_400, 36_500);
}

#[tokio::test]
async fn an_effect_that_the_database_refuses_is_charged_to_its_own_command_in_a_run() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.max_attempts = 1").await;
    sql(&stage, "alter table ackwell.outbox add check (purpose <> 'message' or routing_key <> 'refused')").await;
    // Only a handler that is known to be quick gets runs of followers.
    stage.publish_all(QUEUE, numbered(100..200, json!({"unrecorded": true}))).await;
    worker.api.all_ended(100).await;
    let script = |n| json!({"unrecorded": true, "notify": (n == 13).then_some("refused")});
    post(&worker.api, "/api/command-types/Test.Step/pause").await;
    stage.publish_all(QUEUE, (0..20).map(|n| command(&n.to_string(), STEP, Some("a"), script(n)))).await;
    waits_for(&worker.api, "19", "Order").await;
    post(&worker.api, "/api/command-types/Test.Step/resume").await;
    assert_says(&ends_as(&worker.api, "13", "Failed", 1).await["error"], "check constraint");
    post(&worker.api, "/api/commands/13/cancel").await;
    assert_eq!(worker.api.all_ended(120).await["completed"], 119);
}

#[tokio::test]
async fn a_command_that_kills_its_worker_is_found_alone() {
    let stage = scripted::stage().await;
    let settings = "commands = { grace = '1s', max_attempts = 1, max_crashes = 2 }";
    let mut worker = spawn(&stage, settings);
    worker.ready().await;
    shut(&stage, "culprit").await;
    shut(&stage, "healthy").await;
    let culprit = command("culprit", STEP, None, json!({"gate": "culprit", "end": "abort"}));
    stage.publish_all(QUEUE, numbered(0..20, json!({"gate": "healthy", "effect": "buffered"})).chain([culprit])).await;
    until_at_least(&stage, 21, "select count(distinct id) from runs").await;
    open(&stage, "culprit").await;

    let mut deaths = 0;
    while number(&stage, "select count(*) from ackwell.command_outcomes").await < 21 {
        eventually("a death or the end", async || {
            // By now the healthy ones have died with the culprit twice.
            if number(&stage, "select count(*) from ackwell.command_queue where lapses >= 2").await > 0 {
                open(&stage, "healthy").await;
            }
            let ended = number(&stage, "select count(*) from ackwell.command_outcomes").await == 21;
            (ended || worker.exit_status().is_some()).then_some(())
        })
        .await;
        if worker.exit_status().is_some() {
            deaths += 1;
            assert!(deaths <= 8, "two deaths make it a suspect, up to four halve its group, and two more end it");
            worker = spawn(&stage, settings);
        }
    }
    let api = worker.ready().await;
    let culprit = ends_as(&api, "culprit", "Failed", 0).await;
    assert_eq!(culprit["crashes"], 2);
    assert_says(&culprit["error"], "2 workers died");
    assert_eq!(
        number(&stage, "select count(*) from ackwell.command_outcomes where attempts = 1 and crashes = 0").await,
        20
    );
    assert_eq!(number(&stage, "select count(*) from effects").await, 20);
}
