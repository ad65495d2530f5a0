//! What takes a server of the test's own: other settings, a kill, or a million rows.

use ackwell::dev::Service;
use ackwell_messages::{MAX_INCOMING_BYTES, text};
use ackwell_tests::{Tuned, within_deadline};
use sqlx::{Connection, PgConnection};

use super::*;

#[tokio::test]
async fn commands_outlast_the_acknowledgement_timeout_and_a_killed_broker_and_run_once() {
    let tuned = Tuned::start("{consumer_timeout, 1000}, {channel_tick_interval, 200}").await;
    let stage = &tuned.stage;
    scripted::create_tables(stage).await;
    let worker = start(stage, "heavy.cluster_limit = 1").await;
    let api = &worker.api;
    stage.declare_queue("control").await;
    stage.declare_queue("notices").await;
    // A broker that is killed can forget a queue that it has only just declared.
    stage.services().restart(Service::RabbitMq).await.unwrap();

    shut(stage, "g").await;
    let slow = json!({"gate": "g", "effect": "buffered"});
    let sending = json!({"gate": "g", "effect": "own", "notify": "notices"});
    let ordered = [command("head", STEP, Some("a"), sending), command("follower", STEP, Some("a"), slow.clone())];
    stage.publish_all(QUEUE, ordered).await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..2, slow)).await;
    at_gate(api, "head").await;
    until_at_least(stage, 2, "select count(*) from runs").await;
    until_at_least(stage, 4, "select count(*) from ackwell.commands").await;

    // A consumer that keeps a later delivery shows when the timeout has struck.
    stage.publish("control", &plain("kept", None)).await;
    let channel = stage.channel().await;
    let consumer = channel.basic_consume("control".into(), "".into(), Default::default(), Default::default()).await;
    let mut consumer = consumer.unwrap();
    let ending = async { while let Some(Ok(_)) = futures_util::StreamExt::next(&mut consumer).await {} };
    within_deadline("the broker to give up on a consumer", ending).await;
    assert_eq!((stage.depth(QUEUE).await, stage.depth(HEAVY_QUEUE).await), (0, 0));

    stage.services().kill(Service::RabbitMq).await.unwrap();
    not_ready(api, QUEUE).await;
    open(stage, "g").await;
    each_commits_once(stage, api, 4).await;
    assert_eq!(number(stage, "select count(*) from ackwell.outbox").await, 1);
    stage.services().restart(Service::RabbitMq).await.unwrap();
    until("the outbox to empty", async || number(stage, "select count(*) from ackwell.outbox").await == 0).await;
    ready(api).await;
    assert_eq!(number(stage, "select count(*) from runs").await, 4);
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_and_kept() {
    let tuned = Tuned::start(&format!("{{max_message_size, {}}}", 2 * MAX_INCOMING_BYTES)).await;
    let stage = &tuned.stage;
    scripted::create_tables(stage).await;
    let worker = start(stage, "").await;
    let api = &worker.api;
    let large = Message::json("large", STEP, vec![b' '; MAX_INCOMING_BYTES + 1]);
    stage.publish_raw(QUEUE, &large).await;
    stage.publish(QUEUE, &plain("next", None)).await;
    ends_as(api, "next", "Completed", 1).await;
    assert_says(&limits::failure(api, "large").await["exception"]["message"], "the limit is 67108864");
    assert!(api.get("/api/messages/large/body").await.expect(200).body == large.body);
}

#[tokio::test]
async fn claims_read_past_no_command_that_is_due_next_year_and_doctor_names_an_old_snapshot() {
    let stage = Stage::with_own(Service::Postgres).await;
    scripted::create_tables(&stage).await;
    // A sample for the charts counts the whole queue.
    let worker = start(&stage, "metrics.sample_interval = '1h'").await;
    until_at_least(&stage, 1, "select count(*) from ackwell.samples").await;
    let mut old = PgConnection::connect(&format!("{}&application_name=backup", stage.database_url())).await.unwrap();
    sqlx::raw_sql("begin isolation level repeatable read; select from gates").execute(&mut old).await.unwrap();

    // As the intake queues them, every other one for an aggregate. Claims never reach their records, so there are none.
    // The lock keeps the worker from reading past them for the seconds in which they are not committed.
    let delayed = format!(
        "lock ackwell.command_queue;
         insert into ackwell.command_queue
             (seq, joins_lane, position, type_key, class, routed, size, queued_at, due_at, state)
         select n, case when n % 2 = 0 then n end, 0, {}, 0, true, 2, due, due, 'delayed'
         from (select generate_series(1e9::bigint + 1, 1e9::bigint + 1000000) as n, now() + '1 year' as due) each",
        text::short_key(STEP)
    );
    sql(&stage, &delayed).await;
    for round in 0..10 {
        let script = json!({"unrecorded": true, "effect": "buffered"});
        let id = |n: i64| (round * 20 + n).to_string();
        let commands = (0..20).map(|n| command(&id(n), STEP, (n % 2 == 0).then_some("a"), script.clone()));
        stage.publish_all(QUEUE, commands).await;
        until_at_least(&stage, (round + 1) * 20, "select count(*) from effects").await;
    }
    let read = stop_and_count_queue_reads(&stage, worker).await;
    assert!((200..100_000).contains(&read), "200 commands took {read} rows and index entries");

    // To the doctor's session alone, it is five minutes later.
    let later = "create schema later; create function later.clock_timestamp() returns timestamptz
                 return pg_catalog.clock_timestamp() + '5 minutes'";
    sql(&stage, later).await;
    let url = format!("{}&options=-csearch_path%3Dlater,pg_catalog", stage.database_url());
    let mut doctor = tokio::process::Command::new(env!("CARGO_BIN_EXE_stock"));
    doctor.arg("doctor").env_clear().envs([("ACKWELL_DATABASE_URL", url), ("ACKWELL_AMQP_URL", stage.amqp_url())]);
    let said = String::from_utf8(within_deadline("the doctor", doctor.output()).await.unwrap().stdout).unwrap();
    let pid: i32 = sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut old).await.unwrap();
    assert!(said.contains("application `backup`") && said.contains(&format!("pg_terminate_backend({pid})")), "{said}");
}
