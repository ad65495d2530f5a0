//! How types share a worker's slots, and what a worker does with commands that it cannot start.

use std::{sync::Arc, time::Duration};

use ackwell::{Command, Context, Worker, dev::Service};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::*;

const RECORDED: &str = "select count(*) from ackwell.commands";

/// Eight slots, of which one type gets seven.
const EIGHT_SLOTS: &str = "commands.concurrency = 8";

/// How many commands it takes to show a worker that their type is quick.
const WARM_UP: u64 = 300;

fn other_type(id: &str) -> Message {
    command(id, CONTINUING, None, json!({}))
}

#[tokio::test]
async fn behind_a_backlog_of_one_type_a_command_of_another_takes_the_next_free_slot() {
    let stage = scripted::stage().await;
    // With fewer than eight slots, none is kept from a type.
    let worker = start(&stage, "commands.concurrency = 2").await;
    shut(&stage, "first").await;
    shut(&stage, "backlog").await;
    stage.publish_all(QUEUE, numbered(0..1, json!({"gate": "first"}))).await;
    at_gate(&worker.api, "0").await;
    stage.publish_all(QUEUE, numbered(1..300, json!({"gate": "backlog"}))).await;
    until_at_least(&stage, 2, RUNS).await;
    stage.publish(QUEUE, &other_type("other")).await;
    waits_for(&worker.api, "other", "Slot").await;

    open(&stage, "first").await;
    until_at_least(&stage, 3, RUNS).await;
    assert_eq!(texts(&stage, "select id from runs order by n limit 3").await, ["0", "1", "other"]);
    open(&stage, "backlog").await;
    assert_eq!(worker.api.all_ended(301).await["completed"], 301);
}

#[tokio::test]
async fn a_type_whose_commands_hang_leaves_an_eighth_of_the_slots_to_the_others() {
    let stage = scripted::stage().await;
    // An eighth of 20, rounded down, is 2.
    let worker = start(&stage, "commands.concurrency = 20").await;
    shut(&stage, "g").await;
    stage.publish_all(QUEUE, numbered(0..200, json!({"gate": "g"}))).await;
    until_at_least(&stage, 200, RECORDED).await;
    until_at_least(&stage, 18, RUNS).await;

    stage.publish_all(QUEUE, (0..10).map(|n| other_type(&format!("other-{n}")))).await;
    assert_eq!(worker.api.all_ended(10).await["completed"], 10);
    assert_eq!(number(&stage, "select count(*) from runs where id not like 'other%'").await, 18);
    open(&stage, "g").await;
    assert_eq!(worker.api.all_ended(210).await["completed"], 210);
}

#[tokio::test]
async fn a_workers_only_handler_gets_every_slot() {
    #[derive(serde::Deserialize)]
    struct Meet {}
    impl Command for Meet {
        const TYPE: &str = "Test.Meet";
    }
    // No run ends until sixteen are under way. The built-in handlers do not count as other handlers.
    let meet = async |_: Meet, context: Context| {
        context.state::<tokio::sync::Barrier>()?.wait().await;
        Ok(())
    };
    let stage = Stage::new().await;
    let worker = Worker::new().state(tokio::sync::Barrier::new(16)).handle(meet);
    let worker = stage.start(worker, "commands.concurrency = 16").await;
    stage.publish_all(QUEUE, (0..16).map(|n| Message::json(&n.to_string(), Meet::TYPE, "{}"))).await;
    assert_eq!(worker.api.all_ended(16).await["completed"], 16);
}

/// Runs quick commands, and then offers the worker 40 of the same type at once, which hang at the gate `g`.
async fn turn_slow(stage: &Stage, api: &Api, aggregates: Option<u64>, effect: &str) {
    stage.publish_all(QUEUE, numbered(1000..1000 + WARM_UP, json!({"unrecorded": true}))).await;
    api.all_ended(WARM_UP).await;
    post(api, "/api/command-types/Test.Step/pause").await;
    shut(stage, "g").await;
    let aggregate = |n: u64| aggregates.map(|count| (n % count).to_string());
    let slow = |n: u64| command(&n.to_string(), STEP, aggregate(n).as_deref(), json!({"gate": "g", "effect": effect}));
    stage.publish_all(QUEUE, (0..40).map(slow)).await;
    until_at_least(stage, WARM_UP.cast_signed() + 40, RECORDED).await;
    post(api, "/api/command-types/Test.Step/resume").await;
}

/// Waits until at least `least` handlers are under way, and exactly their commands are shown as running.
async fn running_means_running(stage: &Stage, api: &Api, least: i64) {
    until_at_least(stage, least, RUNS).await;
    until("the running commands to be those whose handlers run", async || {
        let shown = get(api, "/api/commands?status=running").await;
        let mut shown: Vec<_> = shown.as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap()).collect();
        shown.sort_unstable();
        let under_way = texts(stage, r#"select id from runs where ended is null order by id collate "C""#).await;
        shown == under_way && get(api, "/api/commands/counts").await["running"] == under_way.len()
    })
    .await;
}

#[tokio::test]
async fn what_a_worker_cannot_start_when_a_quick_type_turns_slow_goes_to_other_workers() {
    let stage = scripted::stage().await;
    let first = start(&stage, EIGHT_SLOTS).await;
    turn_slow(&stage, &first.api, None, "buffered").await;
    running_means_running(&stage, &first.api, 7).await;

    let _others = tokio::join!(start(&stage, EIGHT_SLOTS), start(&stage, EIGHT_SLOTS));
    running_means_running(&stage, &first.api, 21).await;
    open(&stage, "g").await;
    assert_eq!(first.api.all_ended(WARM_UP + 40).await["completed"], WARM_UP + 40);
    assert_eq!(number(&stage, RUNS).await, 40);
    assert_eq!(number(&stage, "select count(*) from runs where attempt = 1").await, 40);
    assert_eq!(number(&stage, "select count(*) from ackwell.command_runs").await, 0, "giving back is no lost run");
}

/// Pauses the type while `under_way` of its commands hang, and lets those end.
async fn a_pause_starts_no_more(aggregates: Option<u64>, effect: &str, under_way: i64) {
    let stage = scripted::stage().await;
    let worker = start(&stage, EIGHT_SLOTS).await;
    let api = &worker.api;
    turn_slow(&stage, api, aggregates, effect).await;
    until_at_least(&stage, under_way, RUNS).await;
    post(api, "/api/command-types/Test.Step/pause").await;
    // A pause takes half a second to hold, and nothing shows when it does.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let started = number(&stage, RUNS).await;

    open(&stage, "g").await;
    api.all_ended(WARM_UP + started.unsigned_abs()).await;
    stage.publish(QUEUE, &other_type("other")).await;
    ends_as(api, "other", "Completed", 1).await;
    until("nothing to run", async || get(api, "/api/commands/counts").await["running"] == 0).await;
    assert_eq!(number(&stage, "select count(*) from runs where id <> 'other'").await, started);

    post(api, "/api/command-types/Test.Step/resume").await;
    assert_eq!(api.all_ended(WARM_UP + 41).await["completed"], WARM_UP + 41);
    assert_eq!(number(&stage, RUNS).await, 41);
}

#[tokio::test]
async fn after_a_pause_no_command_starts_that_was_lined_up_for_a_slot() {
    a_pause_starts_no_more(None, "buffered", 7).await;
}

#[tokio::test]
async fn after_a_pause_no_command_starts_that_was_lined_up_behind_its_aggregates_head() {
    for effect in ["buffered", "own"] {
        a_pause_starts_no_more(Some(4), effect, 4).await;
    }
}

#[tokio::test]
async fn a_backlog_over_500_types_writes_about_as_much_wal_as_one_of_a_single_type() {
    const COUNT: u64 = 2000;
    // The write-ahead log is the whole server's.
    let stage = Stage::with_own(Service::Postgres).await;
    let (listener, gate) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(watch::Sender::new(false)));
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let answer = axum::Router::new().fallback({
        let gate = gate.clone();
        async move |_: bytes::Bytes| {
            gate.subscribe().wait_for(|is_open| *is_open).await.unwrap();
            axum::http::StatusCode::NO_CONTENT
        }
    });
    let _server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, answer).into_future()));
    let handlers = String::from_iter((0..500).map(|n| format!("[[handlers]]\ntype = 'Type{n}'\nurl = '{url}'\n")));
    let worker = stage.start(Worker::new(), &format!("commands.concurrency = 16\n{handlers}")).await;

    // Once a second a worker notes that its types are served, so on a busy machine that would outweigh the commands.
    sql(&stage, "update ackwell.command_types set served_at = 'infinity'").await;

    let mut ended = 0;
    let mut wal_to_drain = async |types: u64| {
        gate.send_replace(false);
        let one = |n: u64| Message::json(&format!("{types}-{n}"), &format!("Type{}", n % types), "{}");
        stage.publish_all(QUEUE, (0..COUNT).map(one)).await;
        ended += COUNT;
        until_at_least(&stage, ended.cast_signed(), RECORDED).await;
        let position = "select (pg_current_wal_insert_lsn() - '0/0')::bigint";
        let before = number(&stage, position).await;
        gate.send_replace(true);
        assert_eq!(worker.api.all_ended(ended).await["completed"], ended);
        number(&stage, position).await - before
    };
    let (single, many) = (wal_to_drain(1).await, wal_to_drain(500).await);
    assert!(many < 2 * single, "{many} bytes for 500 types, and {single} for one");
}

#[tokio::test]
async fn followers_that_hang_count_against_their_own_type_and_not_their_heads() {
    let stage = scripted::stage().await;
    let worker = start(&stage, EIGHT_SLOTS).await;
    stage.publish_all(QUEUE, numbered(0..WARM_UP, json!({"unrecorded": true}))).await;
    worker.api.all_ended(WARM_UP).await;
    shut(&stage, "g").await;
    post(&worker.api, "/api/command-types/Test.Step/pause").await;
    for aggregate in (0..7).map(|n| format!("a{n}")) {
        let head = command(&format!("head-{aggregate}"), STEP, Some(&aggregate), json!({"unrecorded": true}));
        let follower = command(&aggregate, CONTINUING, Some(&aggregate), json!({"sleep_ms": 300, "gate": "g"}));
        stage.publish_all(QUEUE, [head, follower]).await;
    }
    waits_for(&worker.api, "a6", "Order").await;
    post(&worker.api, "/api/command-types/Test.Step/resume").await;
    until_at_least(&stage, 7, "select count(progress) from ackwell.command_queue").await;

    stage.publish(QUEUE, &plain("next", None)).await;
    ends_as(&worker.api, "next", "Completed", 1).await;
    open(&stage, "g").await;
}

#[tokio::test]
async fn large_messages_of_a_type_that_hangs_leave_memory_for_the_others() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    shut(&stage, "g").await;
    stage.publish_all(QUEUE, numbered(0..18, json!({"gate": "g", "error": "x".repeat(4_000_000)}))).await;
    until_at_least(&stage, 18, "select count(worker) from ackwell.command_queue").await;
    until_at_least(&stage, 14, "select count(progress) from ackwell.command_queue").await;

    stage.publish(QUEUE, &command("other", CONTINUING, None, json!({"error": "x".repeat(20_000)}))).await;
    ends_as(&worker.api, "other", "Completed", 1).await;
    assert_eq!(get(&worker.api, "/api/commands/counts").await["running"], 14);
    open(&stage, "g").await;
    assert_eq!(worker.api.all_ended(19).await["completed"], 19);
}

#[tokio::test]
async fn a_worker_that_is_frozen_while_it_takes_permits_holds_up_no_ordinary_command() {
    let stage = scripted::stage().await;
    let worker = spawn(&stage, "");
    let api = worker.ready().await;
    let mut frozen = stage.db().begin().await.unwrap();
    ackwell_store::queue::lock_limits(&mut frozen, &["heavy"], uuid::Uuid::nil(), false).await.unwrap().unwrap();
    stage.publish(HEAVY_QUEUE, &plain("heavy", None)).await;
    waits_for(&api, "heavy", "Permit").await;

    stage.publish(QUEUE, &plain("ordinary", None)).await;
    ends_as(&api, "ordinary", "Completed", 1).await;
    assert_eq!(worker.logs("outage.began"), [Value::Null; 0]);
    waits_for(&api, "heavy", "Permit").await;
    frozen.rollback().await.unwrap();
    ends_as(&api, "heavy", "Completed", 1).await;
}
