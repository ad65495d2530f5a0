//! Runs that a cancel or a take-over has ended, and transactions whose snapshots are older than that.

use sqlx::{Connection, PgConnection};

use super::*;

const LEVELS: [&str; 2] = ["repeatable read", "serializable"];

/// No renewal comes in time to tell a holder anything.
const LONG_LEASES: &str = "commands.grace = '1h'";

#[tokio::test]
async fn a_canceled_command_whose_lease_expires_never_starts_again() {
    let stage = scripted::stage().await;
    let holder = spawn(&stage, LONG_LEASES);
    holder.ready().await;
    shut(&stage, "g").await;
    stage.publish(QUEUE, &command("canceled", STEP, Some("a"), json!({"gate": "g", "effect": "buffered"}))).await;
    stage.publish(QUEUE, &plain("follower", Some("a"))).await;
    at_gate(&holder.api().await, "canceled").await;
    waits_for(&holder.api().await, "follower", "Order").await;
    holder.kill().await;
    let other = start(&stage, LONG_LEASES).await;
    post(&other.api, "/api/commands/canceled/cancel").await;
    // The first try to record the cancel fails, which leaves time for a claim if the command can be claimed meanwhile.
    let fail_once = "create sequence tries;
        create function fail_once() returns trigger language plpgsql as $$ begin
            if nextval('tries') = 1 then raise serialization_failure; end if;
            return new;
        end $$;
        create trigger fail_once before insert on ackwell.command_outcomes
            for each row when (new.status = 'Canceled') execute function fail_once()";
    sql(&stage, fail_once).await;
    open(&stage, "g").await;

    expire_leases(&stage).await;
    ends_as(&other.api, "canceled", "Canceled", 0).await;
    ends_as(&other.api, "follower", "Completed", 1).await;
    assert_eq!(texts(&stage, "select id from runs order by n").await, ["canceled", "follower"]);
    assert_eq!(number(&stage, "select last_value from tries").await, 2);
    assert_eq!(number(&stage, "select count(*) from effects").await, 0);
}

#[tokio::test]
async fn an_isolated_transaction_that_outlasts_a_renewal_and_a_progress_report_commits_once() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.grace = '3s'").await;
    for level in LEVELS {
        shut(&stage, "g").await;
        let script = json!({"isolation": level, "effect": "own", "gate": "g", "result": 7});
        stage.publish(QUEUE, &command(level, STEP, Some("a"), script)).await;
        at_gate(&worker.api, level).await;
        // It arrives after the snapshot was taken, and must still get its turn.
        let follower = format!("after {level}");
        stage.publish(QUEUE, &command(&follower, STEP, Some("a"), json!({"effect": "buffered"}))).await;
        waits_for(&worker.api, &follower, "Order").await;
        let lease = "select max(lease_until)::text from ackwell.command_queue";
        let before = texts(&stage, lease).await;
        until("a renewal", async || texts(&stage, lease).await != before).await;

        open(&stage, "g").await;
        let ended = ends_as(&worker.api, level, "Completed", 1).await;
        assert_eq!((&ended["conflicts"], &ended["result"]), (&json!(0), &json!(7)), "{ended}");
        ends_as(&worker.api, &follower, "Completed", 1).await;
    }
    each_commits_once(&stage, &worker.api, 4).await;
    assert_eq!(number(&stage, RUNS).await, 4);
}

/// Runs the command `one` until its handler has returned, and holds up its transaction just before the commit, in a
/// buffered statement. That lasts until the returned connection is closed. A take-over cannot find the session by its name.
async fn about_to_commit(stage: &Stage, level: &str) -> PgConnection {
    let mut lock = PgConnection::connect(&stage.database_url()).await.unwrap();
    sqlx::query("select pg_advisory_lock(7)").execute(&mut lock).await.unwrap();
    let script = json!({
        "isolation": level, "effect": "own", "own_sql": "set local application_name = 'renamed'",
        "sql": "select pg_advisory_xact_lock(7)", "send": [["child", {}]]});
    stage.publish(QUEUE, &command("one", STEP, Some("a"), script)).await;
    until_at_least(stage, 1, HELD_UP).await;
    lock
}

const HELD_UP: &str = "select count(*) from pg_stat_activity
                       where datname = current_database() and application_name = 'renamed' and wait_event = 'advisory'";

#[tokio::test]
async fn a_frozen_holders_transaction_cannot_commit_on_a_snapshot_from_before_the_take_over() {
    for level in LEVELS {
        let stage = scripted::stage().await;
        let holder = spawn(&stage, LONG_LEASES);
        holder.ready().await;
        // It has no handler, so no second run can have committed when the first one tries to.
        let other = stage.start(ackwell::Worker::new(), LONG_LEASES).await;
        let lock = about_to_commit(&stage, level).await;
        holder.freeze();
        expire_leases(&stage).await;
        ends_as(&other.api, "one", "Waiting", 0).await;
        assert_eq!(number(&stage, HELD_UP).await, 1, "the session has outlived the take-over");

        lock.close().await.unwrap();
        holder.resume();
        ends_as(&other.api, "one", "Completed", 1).await;
        assert_eq!(other.api.all_ended(2).await["completed"], 2);
        // Each run's row has a number of its own, and the first run's was 1.
        let committed = texts(&stage, "select n::text from effects").await;
        assert!(committed.len() == 1 && committed != ["1"], "{level}: {committed:?}");
    }
}

#[tokio::test]
async fn a_cancel_that_was_accepted_keeps_an_isolated_transaction_from_committing() {
    for level in LEVELS {
        let stage = scripted::stage().await;
        let worker = start(&stage, LONG_LEASES).await;
        let lock = about_to_commit(&stage, level).await;
        post(&worker.api, "/api/commands/one/cancel").await;
        lock.close().await.unwrap();

        assert_eq!(worker.api.ended("one").await["status"], "Canceled", "{level}");
        assert_eq!(number(&stage, "select count(*) from effects").await, 0);
        assert_eq!(number(&stage, RUNS).await, 1);
        worker.api.get("/api/commands/child").await.expect(404);
    }
}

#[tokio::test]
async fn a_run_that_has_lost_its_lease_commits_nothing_in_one_batch_with_its_successor() {
    let stage = scripted::stage().await;
    let worker = start(&stage, LONG_LEASES).await;
    shut(&stage, "g").await;
    stage.publish(QUEUE, &command("twice", STEP, Some("a"), json!({"gate": "g", "effect": "buffered"}))).await;
    at_gate(&worker.api, "twice").await;
    expire_leases(&stage).await;
    until_at_least(&stage, 2, "select count(*) from runs").await;

    // Both runs end while the batch before them waits.
    let mut lock = stage.db().begin().await.unwrap();
    sqlx::query("lock ackwell.command_outcomes in share mode").execute(&mut *lock).await.unwrap();
    stage.publish(QUEUE, &command("ahead", STEP, None, json!({"effect": "buffered"}))).await;
    until_at_least(&stage, 1, BLOCKED).await;
    open(&stage, "g").await;
    until_at_least(&stage, 3, "select count(ended) from runs").await;
    lock.rollback().await.unwrap();

    stage.publish(QUEUE, &command("follower", STEP, Some("a"), json!({"effect": "buffered"}))).await;
    each_commits_once(&stage, &worker.api, 3).await;
}
