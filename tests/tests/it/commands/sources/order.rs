//! A queue that lets in any number of consumers keeps its order all the same.

use ackwell_tests::{Proxy, Stage, scripted, until};

use super::{declare_classic, writing};
use crate::commands::{BLOCKED, each_commits_once, ends_as, spawn, sql, start, texts, until_at_least};

const SOURCE: &str = "commands.grace = '2s'\n[[sources]]\nqueue = 'in'";

async fn publish(stage: &Stage, numbers: std::ops::Range<u64>) {
    stage.publish_all("in", numbers.map(|n| writing(&n.to_string(), Some("a")))).await;
}

async fn assert_in_order(stage: &Stage, count: u64) {
    let expected = Vec::from_iter((0..count).map(|n| format!("in:{n}")));
    assert_eq!(texts(stage, "select id from ackwell.commands order by seq").await, expected);
}

#[tokio::test]
async fn one_worker_consumes_it_and_another_carries_on_when_that_stops_or_is_killed() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "in").await;
    let first = start(&stage, SOURCE).await;
    until("a consumer", async || stage.consumers("in").await == 1).await;
    let second = spawn(&stage, SOURCE);
    second.ready().await;
    publish(&stage, 0..100).await;
    assert_eq!(stage.consumers("in").await, 1);
    let (_, stopped) = tokio::join!(publish(&stage, 100..200), first.running.stop());
    stopped.unwrap();
    until_at_least(&stage, 200, "select count(*) from ackwell.commands").await;
    let third = start(&stage, SOURCE).await;
    tokio::join!(publish(&stage, 200..300), second.kill());
    assert_eq!(third.api.all_ended(300).await["completed"], 300);
    assert_in_order(&stage, 300).await;
}

#[tokio::test]
async fn nothing_passes_the_messages_that_a_frozen_worker_holds() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "in").await;
    let broker = Proxy::before(&stage.amqp_url()).await;
    let frozen = spawn(&stage, &format!("amqp_url = '{}'\n{SOURCE}", broker.url()));
    until("a consumer", async || stage.consumers("in").await == 1).await;
    frozen.ready().await;
    let other = start(&stage, SOURCE).await;
    frozen.freeze();
    publish(&stage, 0..50).await;
    let taken_over = "select count(*) from ackwell.duties d join ackwell.workers w on w.id = d.worker
                      where d.name = 'source in' and w.started_at = (select max(started_at) from ackwell.workers)";
    until_at_least(&stage, 1, taken_over).await;
    publish(&stage, 50..100).await;
    assert_eq!(stage.consumers("in").await, 1);
    broker.cut();
    each_commits_once(&stage, &other.api, 100).await;
    assert_in_order(&stage, 100).await;
}

#[tokio::test]
async fn a_source_that_is_held_up_holds_up_no_other() {
    let stage = scripted::stage().await;
    for queue in ["in", "other"] {
        declare_classic(&stage, queue).await;
    }
    let worker = start(&stage, &format!("{SOURCE}\n[[sources]]\nqueue = 'other'")).await;
    let hold = "create function hold() returns trigger language plpgsql as
                    'begin perform pg_advisory_xact_lock(7); return new; end';
                create trigger hold before insert on ackwell.commands for each row when (new.id like 'in:%')
                    execute function hold()";
    sql(&stage, hold).await;
    let mut tx = stage.db().begin().await.unwrap();
    sqlx::query("select pg_advisory_xact_lock(7)").execute(&mut *tx).await.unwrap();
    stage.publish("in", &writing("1", Some("a"))).await;
    until_at_least(&stage, 1, BLOCKED).await;
    stage.publish("other", &writing("1", Some("b"))).await;
    stage.publish(crate::commands::QUEUE, &writing("1", Some("c"))).await;
    for id in ["other:1", "1"] {
        ends_as(&worker.api, id, "Completed", 1).await;
    }
    tx.rollback().await.unwrap();
    each_commits_once(&stage, &worker.api, 3).await;
}
