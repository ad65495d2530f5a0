//! A handler's own transaction commits with a receipt, from which its command is completed afterwards.

use std::{pin::pin, time::Duration};

use sqlx::{Postgres, Transaction};

use super::*;

/// A lease ends only when the test says so.
const LONG_LEASES: &str = "commands = { grace = '1h', max_attempts = 1 }";

/// Sends the command `one`, which has SQL of its own, a result, a command for the fleet and a message for a queue.
async fn send_one(stage: &Stage) {
    stage.declare_queue("notices").await;
    let script = json!({
        "effect": "own", "result": {"total": 7}, "notify": "notices", "send": [["child", {"effect": "buffered"}]]});
    stage.publish(QUEUE, &command("one", STEP, Some("a"), script)).await;
}

/// Checks that all of `one` has happened once, and that its aggregate goes on.
async fn assert_completed_by_its_only_run(stage: &Stage, api: &Api) {
    assert_eq!(ends_as(api, "one", "Completed", 1).await["result"], json!({"total": 7}));
    assert_eq!(ends_as(api, "child", "Completed", 1).await["parent_id"], "one");
    assert_eq!(&stage.receive("notices").await.body[..], br#""one""#);
    stage.publish(QUEUE, &command("follower", STEP, Some("a"), json!({"effect": "buffered"}))).await;
    each_commits_once(stage, api, 3).await;
    assert_eq!(number(stage, "select count(*) from runs where id = 'one'").await, 1);
    until("the outbox to be empty", async || number(stage, "select count(*) from ackwell.outbox").await == 0).await;
    assert_eq!(stage.depth("notices").await, 0);
}

/// Runs `one` until its SQL has committed. Its outcome cannot be written until the returned transaction ends.
async fn between_receipt_and_outcome(stage: &Stage) -> Transaction<'static, Postgres> {
    let mut lock = stage.db().begin().await.unwrap();
    sqlx::query("lock ackwell.command_outcomes in share mode").execute(&mut *lock).await.unwrap();
    send_one(stage).await;
    until_at_least(stage, 1, "select count(*) from effects").await;
    let receipts =
        "select count(*) from ackwell.command_receipts join ackwell.commands c using (seq) where c.id = 'one'";
    assert_eq!(number(stage, receipts).await, 1);
    until_at_least(stage, 1, BLOCKED).await;
    lock
}

/// Runs `one` in a worker that is killed when it has committed the receipt and nothing more.
async fn leave_a_receipt(stage: &Stage) {
    let worker = spawn(stage, LONG_LEASES);
    worker.ready().await;
    let lock = between_receipt_and_outcome(stage).await;
    // A worker that is killed between publishing a message and removing it from the outbox has it sent twice.
    until("the outbox to be empty", async || number(stage, "select count(*) from ackwell.outbox").await == 0).await;
    worker.kill().await;
    end_blocked_sessions(stage).await;
    lock.rollback().await.unwrap();
    assert_eq!(number(stage, "select count(*) from ackwell.command_outcomes").await, 0);
    assert_eq!(number(stage, "select count(*) from ackwell.commands").await, 1);
}

#[tokio::test]
async fn another_worker_completes_a_command_from_the_receipt_of_one_that_was_killed() {
    let stage = scripted::stage().await;
    leave_a_receipt(&stage).await;
    let other = start(&stage, LONG_LEASES).await;
    expire_leases(&stage).await;
    assert_completed_by_its_only_run(&stage, &other.api).await;
}

#[tokio::test]
async fn a_cancel_after_a_killed_workers_receipt_answers_that_the_command_has_completed() {
    let stage = scripted::stage().await;
    leave_a_receipt(&stage).await;
    let other = start(&stage, LONG_LEASES).await;
    assert!(other.api.post_empty("/api/commands/one/cancel").await.expect(409).text().contains("Completed"));
    expire_leases(&stage).await;
    assert_completed_by_its_only_run(&stage, &other.api).await;
}

#[tokio::test]
async fn a_cancel_between_the_receipt_and_the_outcome_answers_that_the_command_has_completed() {
    let stage = scripted::stage().await;
    let worker = start(&stage, LONG_LEASES).await;
    let lock = between_receipt_and_outcome(&stage).await;
    // The cancel may answer from the receipt, or wait for the outcome.
    let mut cancel = pin!(worker.api.post_empty("/api/commands/one/cancel"));
    let early = tokio::time::timeout(Duration::from_secs(1), &mut cancel).await;
    lock.rollback().await.unwrap();
    let reply = if let Ok(reply) = early { reply } else { cancel.await };
    assert!(reply.expect(409).text().contains("Completed"));
    assert_completed_by_its_only_run(&stage, &worker.api).await;
}

/// Sends `one`, whose commit then waits at the gate `commit`.
async fn linger_in_the_commit(stage: &Stage) {
    hold_commits(stage, &["effects"], "'commit'").await;
    shut(stage, "commit").await;
    send_one(stage).await;
    until_at_least(stage, 1, SLEEPING).await;
}

#[tokio::test]
async fn a_cancel_that_waits_for_a_slow_commit_holds_up_no_other_command() {
    let stage = scripted::stage().await;
    let worker = start(&stage, LONG_LEASES).await;
    linger_in_the_commit(&stage).await;
    let meanwhile = async {
        // A cancel that finds its command locked rolls back, and tries again.
        let tried = "select count(*) from pg_stat_activity where datname = current_database() and query = 'ROLLBACK'";
        until_at_least(&stage, 1, tried).await;
        stage.publish_all(QUEUE, [plain("follower", Some("a")), plain("unrelated", None)]).await;
        ends_as(&worker.api, "unrelated", "Completed", 1).await;
        open(&stage, "commit").await;
    };
    let (reply, ()) = tokio::join!(worker.api.post_empty("/api/commands/one/cancel"), meanwhile);
    reply.expect(409);
    ends_as(&worker.api, "one", "Completed", 1).await;
}

/// Runs `one` in a worker that is behind the returned proxy. Its transaction commits, and the proxy holds back the reply.
async fn hold_back_the_reply(stage: &Stage) -> (Proxy, WorkerProcess) {
    let proxy = Proxy::before(&stage.database_url()).await;
    let settings = format!("database_url = '{}'\ncommands = {{ grace = '5s', max_attempts = 1 }}", proxy.url());
    let worker = spawn(stage, &settings);
    worker.ready().await;
    linger_in_the_commit(stage).await;
    proxy.stall_replies();
    open(stage, "commit").await;
    until_at_least(stage, 1, "select count(*) from effects").await;
    assert_eq!(number(stage, "select count(*) from ackwell.command_outcomes").await, 0, "the outcome comes later");
    (proxy, worker)
}

#[tokio::test]
async fn a_worker_that_loses_the_reply_to_its_commit_does_not_run_the_handler_again() {
    let stage = scripted::stage().await;
    let (proxy, worker) = hold_back_the_reply(&stage).await;
    proxy.cut();
    proxy.heal();
    assert_completed_by_its_only_run(&stage, &worker.ready().await).await;
}

#[tokio::test]
async fn another_worker_completes_a_command_whose_worker_is_cut_off_during_the_commit() {
    let stage = scripted::stage().await;
    let (proxy, _cut_off) = hold_back_the_reply(&stage).await;
    proxy.refuse();
    let other = start(&stage, "commands.max_attempts = 1").await;
    assert_completed_by_its_only_run(&stage, &other.api).await;
}
