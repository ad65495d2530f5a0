//! Workers that stop, and workers that die.

use rustix::process::Signal;

use super::*;

#[tokio::test]
async fn a_burst_outlives_a_worker_that_is_stopped_and_one_that_is_killed() {
    let stage = scripted::stage().await;
    let settings = "commands = { grace = '2s', max_attempts = 1 }\nheavy = { cluster_limit = 2, queued_limit = 16 }";
    let workers = [spawn(&stage, settings), spawn(&stage, settings), spawn(&stage, settings)];
    let (.., api) = tokio::join!(workers[0].ready(), workers[1].ready(), workers[2].ready());
    shut(&stage, "g").await;
    for (numbers, gate) in [(0..20, "none"), (20..150, "g")] {
        stage.publish_all(HEAVY_QUEUE, numbered(numbers, json!({"gate": gate, "effect": "buffered"}))).await;
    }
    let holding = async |worker: &WorkerProcess| {
        until("the worker to hold commands", async || {
            let fleet = get(&api, "/api/workers").await;
            fleet.as_array().unwrap().iter().any(|one| one["pid"] == worker.id() && one["pool"] != 0)
        })
        .await;
    };
    holding(&workers[1]).await;
    workers[1].kill().await;
    holding(&workers[0]).await;
    workers[0].signal(Signal::TERM);
    workers[0].logged("worker.stopping").await;
    open(&stage, "g").await;
    assert_eq!(workers[0].exited().await.code(), Some(0));
    each_commits_once(&stage, &api, 150).await;
    assert!(most_at_once(&stage).await <= 2);
}

#[tokio::test]
async fn the_only_permits_holder_is_killed_and_restarted_under_the_same_host_name() {
    let stage = scripted::stage().await;
    let settings = "commands = { grace = '1s', max_attempts = 1 }\nheavy.cluster_limit = 1";
    let worker = spawn(&stage, settings);
    let api = worker.ready().await;
    shut(&stage, "g").await;
    stage.publish(HEAVY_QUEUE, &command("one", STEP, None, json!({"gate": "g", "effect": "own"}))).await;
    at_gate(&api, "one").await;
    worker.kill().await;
    open(&stage, "g").await;
    let worker = spawn(&stage, settings);
    let api = worker.ready().await;
    each_commits_once(&stage, &api, 1).await;
    let runs = api.ended("one").await["runs"].take();
    assert_eq!((&runs[0]["outcome"], &runs[0]["host"]), (&json!("Lapsed"), &runs[1]["host"]));
    assert_ne!(runs[0]["worker"], runs[1]["worker"]);
}

#[tokio::test]
async fn on_sigterm_a_short_command_commits_and_a_long_one_moves_at_no_cost() {
    let stage = scripted::stage().await;
    // With this grace, only a release can move the long one in time.
    let settings = "commands = { grace = '1h', max_attempts = 1, shutdown_timeout = '6s' }";
    shut(&stage, "long").await;
    let mut worker = spawn(&stage, settings);
    let mut api = worker.ready().await;
    stage.publish(QUEUE, &command("long", STEP, Some("a"), json!({"gate": "long", "effect": "own"}))).await;
    stage.publish(HEAVY_QUEUE, &command("heavy", STEP, None, json!({"gate": "long", "effect": "own"}))).await;
    for round in 0..2 {
        let id = format!("short-{round}");
        shut(&stage, "short").await;
        stage.publish(QUEUE, &command(&id, STEP, None, json!({"gate": "short", "effect": "buffered"}))).await;
        for id in [id.as_str(), "long", "heavy"] {
            at_gate(&api, id).await;
        }
        worker.signal(Signal::TERM);
        worker.logged("worker.stopping").await;
        open(&stage, "short").await;
        let next = spawn(&stage, settings);
        assert_eq!(worker.exited().await.code(), Some(0));
        (api, worker) = (next.ready().await, next);
        ends_as(&api, &id, "Completed", 1).await;
    }
    open(&stage, "long").await;
    each_commits_once(&stage, &api, 4).await;
    assert_eq!(number(&stage, "select count(*) from runs where id like 'short%'").await, 2);
    assert_eq!(number(&stage, "select count(*) from ackwell.command_runs").await, 0);
}

#[tokio::test]
async fn a_handler_that_still_runs_during_shutdown_keeps_its_lease() {
    let stage = scripted::stage().await;
    let settings = "commands = { grace = '2s', shutdown_timeout = '1h' }";
    let leaving = start(&stage, settings).await;
    shut(&stage, "g").await;
    stage.publish(QUEUE, &command("one", STEP, None, json!({"gate": "g", "effect": "buffered"}))).await;
    at_gate(&leaving.api, "one").await;
    let staying = start(&stage, settings).await;
    sql(&stage, "create table stopped as select now() as at").await;
    let stopped = tokio::spawn(leaving.running.stop());
    let outlived =
        "select count(*) from ackwell.command_queue, stopped where lease_until > at + interval '4.5 seconds'";
    until_at_least(&stage, 1, outlived).await;
    open(&stage, "g").await;
    stopped.await.unwrap().unwrap();
    each_commits_once(&stage, &staying.api, 1).await;
    assert_eq!(number(&stage, "select count(*) from runs").await, 1);
}

#[tokio::test]
async fn blocking_work_that_never_ends_does_not_keep_the_process_from_exiting() {
    let stage = scripted::stage().await;
    let worker = spawn(&stage, "commands.shutdown_timeout = '100ms'");
    let api = worker.ready().await;
    stage.publish(QUEUE, &command("stuck", STEP, None, json!({"effect": "own", "block_ms": 600_000}))).await;
    let inserted = "select count(*) from pg_stat_activity where datname = current_database()
                    and state = 'idle in transaction' and query like 'insert into effects%'";
    until_at_least(&stage, 1, inserted).await;
    ends_as(&api, "stuck", "Running", 0).await;
    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(texts(&stage, "select state from ackwell.command_queue where attempts = 0").await, ["ready"]);
}

#[tokio::test]
async fn a_worker_that_stops_during_a_heartbeat_still_leaves_the_fleet() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let slow = "create function slow() returns trigger language plpgsql as $$ begin
            perform pg_sleep(0.5);
            return new;
        end $$;
        create trigger slow before update on ackwell.workers for each row execute function slow()";
    sql(&stage, slow).await;
    until_at_least(&stage, 1, SLEEPING).await;
    worker.running.stop().await.unwrap();
    until("the heartbeat to end", async || number(&stage, SLEEPING).await == 0).await;
    assert_eq!(number(&stage, "select count(*) from ackwell.workers").await, 0);
    assert_eq!(number(&stage, "select count(*) from ackwell.duties").await, 0);
}
