//! Commands that were running when workers died, and so may be poison messages.

use super::*;

const SETTINGS: &str = "commands = { grace = '3s', max_attempts = 1, max_crashes = 2 }\nheavy.cluster_limit = 1";

/// How many runs this worker has begun.
async fn runs_in(stage: &Stage, worker: &WorkerProcess) -> i64 {
    let query = sqlx::query_scalar("select count(*) from runs where pid = $1").bind(worker.id().cast_signed());
    query.fetch_one(stage.db()).await.unwrap()
}

/// Waits until the worker has begun `count` runs, and the fleet knows of them.
async fn until_running(stage: &Stage, worker: &WorkerProcess, count: i64) -> Api {
    let api = worker.ready().await;
    until(&format!("{count} commands to run at once"), async || {
        runs_in(stage, worker).await >= count
            && get(&api, "/api/commands/counts").await["running"].as_i64() >= Some(count)
    })
    .await;
    api
}

/// Runs a command that is due in two seconds. By its end, the worker has had time to take whatever else it would.
async fn let_the_worker_look(stage: &Stage, api: &Api) {
    let probe = command("probe", CONTINUING, None, json!({"unrecorded": true, "effect": "buffered"}));
    stage.publish(QUEUE, &with_header(probe, "ackwell-delay", "2s")).await;
    ends_as(api, "probe", "Completed", 1).await;
}

#[tokio::test]
async fn after_two_outside_kills_half_of_the_commands_run_at_once_and_none_is_blamed() {
    let stage = scripted::stage().await;
    shut(&stage, "g").await;
    let mut worker = spawn(&stage, SETTINGS);
    worker.ready().await;
    stage.publish_all(QUEUE, numbered(0..16, json!({"gate": "g", "effect": "buffered"}))).await;
    for _ in 0..2 {
        until_running(&stage, &worker, 16).await;
        worker.kill().await;
        worker = spawn(&stage, SETTINGS);
    }

    let api = until_running(&stage, &worker, 8).await;
    let_the_worker_look(&stage, &api).await;
    assert_eq!(runs_in(&stage, &worker).await, 8);
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 17).await;
    assert_eq!(number(&stage, "select count(*) from ackwell.command_outcomes where crashes = 0").await, 17);
}

#[tokio::test]
async fn a_poison_message_fails_as_crashed_and_those_that_die_with_it_do_not() {
    let stage = scripted::stage().await;
    let mut worker = spawn(&stage, SETTINGS);
    let api = worker.ready().await;
    post(&api, "/api/command-types/Test.Step/pause").await;
    // Whichever of the others start together with it are still running when it kills the worker.
    let innocent = json!({"sleep_ms": 900, "effect": "buffered"});
    let poison = command("poison", STEP, None, json!({"sleep_ms": 300, "end": "abort"}));
    stage.publish_all(QUEUE, numbered(0..3, innocent.clone()).chain([poison]).chain(numbered(3..7, innocent))).await;
    waits_for(&api, "6", "Pause").await;
    post(&api, "/api/command-types/Test.Step/resume").await;

    let mut deaths = 0;
    loop {
        let has_ended = async || number(&stage, "select count(*) from ackwell.command_outcomes").await == 8;
        until("a death or the end", async || worker.exit_status().is_some() || has_ended().await).await;
        if worker.exit_status().is_none() {
            break;
        }
        deaths += 1;
        assert!(deaths <= 7, "it takes two deaths to begin, at most three to halve eight, and two to end it");
        worker = spawn(&stage, SETTINGS);
    }
    let api = worker.ready().await;
    assert_eq!(ends_as(&api, "poison", "Failed", 0).await["crashes"], 2);
    assert_eq!(failure_kind(&api, "poison").await, "Ackwell.Crashed");
    for id in (0..7).map(|n| n.to_string()) {
        assert_eq!(ends_as(&api, &id, "Completed", 1).await["crashes"], 0, "{id}");
    }
    assert_eq!(number(&stage, "select count(*) from effects").await, 7);
    assert!(number(&stage, "select count(*) from runs where id <> 'poison'").await > 7, "some died with it");
}

#[tokio::test]
async fn a_heavy_one_that_waits_for_a_permit_does_not_hold_up_an_ordinary_one() {
    let stage = scripted::stage().await;
    shut(&stage, "g").await;
    shut(&stage, "permit").await;
    let script = |gate| json!({"gate": gate, "effect": "buffered"});
    let mut worker = spawn(&stage, SETTINGS);
    worker.ready().await;
    stage.publish(HEAVY_QUEUE, &command("heavy", HEAVY, None, script("g"))).await;
    stage.publish(QUEUE, &command("ordinary", STEP, None, script("g"))).await;
    for is_last in [false, true] {
        let api = until_running(&stage, &worker, 2).await;
        if is_last {
            post(&api, "/api/command-types/Test.Heavy/pause").await;
            post(&api, "/api/command-types/Test.Step/pause").await;
        }
        worker.kill().await;
        worker = spawn(&stage, SETTINGS);
    }
    let api = worker.ready().await;
    waits_for(&api, "ordinary", "Pause").await;
    stage.publish(HEAVY_QUEUE, &command("holder", CONTINUING, None, script("permit"))).await;
    at_gate(&api, "holder").await;
    open(&stage, "g").await;
    post(&api, "/api/command-types/Test.Heavy/resume").await;
    let_the_worker_look(&stage, &api).await;

    post(&api, "/api/command-types/Test.Step/resume").await;
    ends_as(&api, "ordinary", "Completed", 1).await;
    ends_as(&api, "heavy", "Waiting", 0).await;
    open(&stage, "permit").await;
    each_commits_once(&stage, &api, 4).await;
}
