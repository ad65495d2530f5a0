//! A transaction that has called `ackwell.complete`, and is still open when its run ends.

use ackwell_messages::names;
use ackwell_tests::{Api, Stage, WorkerProcess};
use serde_json::Value;
use sqlx::PgConnection;

use super::{complete, end, pages, prepare, writing};
use crate::remote::{
    QUEUE,
    desk::{Call, Desk},
    error, job, settings, summary,
};

async fn leave_open(stage: &Stage, call: &Call) -> PgConnection {
    let mut db = writing(stage, "read committed", "open").await;
    complete(&mut db, &call.lease, r#"{"result": "own"}"#).await.unwrap();
    db
}

async fn waiting(api: &Api, id: &str) -> Value {
    api.command_when(id, "to wait for the transaction", |it| it["waiting_for"]["reason"] == "Transaction").await
}

#[tokio::test]
async fn it_holds_up_its_own_aggregate_alone_and_counts_when_it_commits() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "timeout = '1s'").await;
    let mut commands = [job("a", "{}"), job("behind", "{}")];
    commands.iter_mut().for_each(|command| command.headers.set(names::AGGREGATE, "doc"));
    stage.publish_all(QUEUE, commands).await;
    let call = desk.call("a").await;
    let mut db = leave_open(&stage, &call).await;
    let session: i32 = sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut db).await.unwrap();
    assert_eq!(waiting(&worker.api, "a").await["waiting_for"]["session"], session);

    // The cancel takes longer to be refused than the run to time out.
    let cancel = worker.api.post_empty("/api/commands/a/cancel");
    let others = async {
        stage.publish(QUEUE, &job("other", "{}")).await;
        desk.call("other").await.answer(200, "");
        worker.api.ended("other").await
    };
    let (refused, other) = tokio::join!(cancel, others);
    assert!(refused.expect(409).text().contains(&session.to_string()));
    assert!(other["status"] == "Completed" && desk.has_no_call());

    end(db, "commit").await;
    let ended = worker.api.ended("a").await;
    assert_eq!((summary(&ended), &ended["result"]), ("Completed 1 0".into(), &"own".into()));
    desk.call("behind").await;
}

#[tokio::test]
async fn a_success_that_is_then_rolled_back_is_a_failed_attempt() {
    let (stage, mut desk) = (Stage::new().await, Desk::open().await);
    sqlx::query("create table pages (name text)").execute(stage.db()).await.unwrap();
    let settings = stage.settings(&settings(&format!("{}\nmax_attempts = 1", desk.setting)));
    let worker = WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &settings);
    let api = worker.ready().await;
    stage.publish(QUEUE, &job("a", "{}")).await;
    let call = desk.call("a").await;
    let db = leave_open(&stage, &call).await;
    call.answer(200, "");
    // Only this proves that the worker has seen the transaction. `pg_stat_activity` shows a query once it is prepared.
    assert_eq!(worker.logged("command.uncommitted").await["command_id"], "a");
    end(db, "rollback").await;
    let ended = api.ended("a").await;
    assert!(summary(&ended) == "Failed 1 0" && error(&ended).contains("rolled back"), "{ended}");
    assert_eq!(pages(&stage).await, [""; 0]);
}

#[tokio::test]
async fn after_a_rollback_the_same_lease_can_be_used_again() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    stage.publish(QUEUE, &job("a", "{}")).await;
    let call = desk.call("a").await;
    end(leave_open(&stage, &call).await, "rollback").await;
    end(leave_open(&stage, &call).await, "commit").await;
    call.answer(200, "");
    assert_eq!((summary(&worker.api.ended("a").await), pages(&stage).await.len()), ("Completed 1 0".into(), 1));
}

#[tokio::test]
async fn a_stopping_worker_does_not_wait_for_it_and_another_applies_it() {
    let (stage, mut desk) = (Stage::new().await, Desk::open().await);
    sqlx::query("create table pages (name text)").execute(stage.db()).await.unwrap();
    let settings = format!("commands.shutdown_timeout = '100ms'\ncommands.grace = '2s'\n{}", settings(&desk.setting));
    let first = stage.start(ackwell::Worker::new(), &settings).await;
    stage.publish(QUEUE, &job("a", "{}")).await;
    let call = desk.call("a").await;
    let db = leave_open(&stage, &call).await;
    first.running.stop().await.unwrap();

    let second = stage.start(ackwell::Worker::new(), &settings).await;
    stage.publish(QUEUE, &job("other", "{}")).await;
    desk.call("other").await.answer(200, "");
    end(db, "commit").await;
    assert_eq!(summary(&second.api.ended("a").await), "Completed 1 0");
    assert!(desk.has_no_call());
}

#[tokio::test]
async fn the_batch_id_and_the_stream_that_it_has_taken_hold_up_only_commands_that_want_them() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    let batch = r#"{"batch": {"id": "b", "send": [{"type": "Other"}]}}"#;
    for (effects, end_of_rival) in
        [(batch, "Failed"), (r#"{"append": {"stream": "s", "events": [{"type": "E"}]}}"#, "Completed")]
    {
        let (own, rival) = (format!("own-{end_of_rival}"), format!("rival-{end_of_rival}"));
        stage.publish(QUEUE, &job(&own, "{}")).await;
        let (call, mut db) = (desk.call(&own).await, writing(&stage, "read committed", "open").await);
        complete(&mut db, &call.lease, effects).await.unwrap();
        stage.publish(QUEUE, &job(&rival, "{}")).await;
        desk.call(&rival).await.answer(200, effects);
        // It is called again only if the worker's commits go on.
        let again = desk.call(&rival).await;
        end(db, "commit").await;
        again.answer(200, effects);
        drop(call);
        let ended = summary(&worker.api.ended(&rival).await);
        assert!(ended.starts_with(&format!("{end_of_rival} 1 ")), "{ended}");
    }
}
