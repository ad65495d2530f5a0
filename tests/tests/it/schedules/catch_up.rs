//! Ticks that were missed while the fleet was down.

use ackwell_tests::{Proxy, WorkerProcess};

use super::*;

#[tokio::test]
async fn three_missed_ticks_run_as_catch_up_says_and_the_others_are_counted() {
    for (more, run) in [("", 1), ("catch_up = 'all'", 3), ("catch_up = 'None'", 0)] {
        let (stage, nightly) = (scripted::stage().await, Nightly::new());
        let settings = schedule("nightly", &nightly.cron, more);
        start_and_stop(&stage, &settings).await;
        let_days_pass(&stage, 3).await;
        let worker = start(&stage, &settings).await;
        let shown = show_when(&worker.api, "nightly", "to catch up", |it| it["catching_up"] == 0).await;
        assert_eq!((ticks(&stage).await, &shown["skipped"]), (nightly.last(run), &json!(3 - run)), "{more}");
        let lines = [
            format!(r#"ackwell_schedule_ticks_total{{schedule="nightly"}} {run}"#),
            format!(r#"ackwell_schedule_skips_total{{schedule="nightly",reason="missed"}} {}"#, 3 - run),
        ];
        until(&format!("a scrape with {lines:?}"), async || {
            let scrape = worker.api.get("/metrics").await;
            lines.iter().all(|line| scrape.text().contains(line))
        })
        .await;
    }
}

#[tokio::test]
async fn a_fleet_that_was_killed_leaves_no_gap_with_all() {
    let stage = scripted::stage().await;
    let settings = stage.settings(&schedule("often", EVERY_SECOND, "catch_up = 'all'\noverlap = 'allow'"));
    let spawn = || WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &settings);
    let first = spawn();
    first.ready().await;
    until_ticks(&stage, 1).await;
    first.kill().await;
    until_true(&stage, "position < now() - interval '7 s' from ackwell.schedules").await;
    let second = spawn();
    assert_eq!(show(&second.ready().await, "often").await["skipped"], 0);
    let ticks = until_ticks(&stage, 8).await;
    assert!(ticks.windows(2).all(|pair| pair[1] - pair[0] == TimeDelta::seconds(1)), "{ticks:?}");
}

#[tokio::test]
async fn a_worker_that_ends_before_it_has_declared_its_schedules_has_not_removed_them() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let settings = schedule("nightly", &nightly.cron, "");
    start_and_stop(&stage, &settings).await;
    let_days_pass(&stage, 1).await;
    let mut blocker = stage.db().begin().await.unwrap();
    sqlx::query("select from ackwell.schedules for update").execute(&mut *blocker).await.unwrap();
    let brief = WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &stage.settings(&settings));
    until_true(&stage, "exists (select from ackwell.workers)").await;
    assert_eq!(brief.terminate().await, Some(0));
    blocker.rollback().await.unwrap();
    let _worker = start(&stage, &settings).await;
    assert_eq!(ticks(&stage).await, nightly.last(1));
}

#[tokio::test]
async fn ticks_during_an_outage_of_the_database_are_missed_like_any_others() {
    let stage = scripted::stage().await;
    let database = Proxy::before(&stage.database_url()).await;
    let often = schedule("often", EVERY_SECOND, "catch_up = 'none'\noverlap = 'allow'");
    let worker = start(&stage, &format!("database_url = '{}'\n{often}", database.url())).await;
    until_ticks(&stage, 1).await;
    database.refuse();
    database.cut();
    until_true(&stage, "position < now() - interval '6 s' from ackwell.schedules").await;
    let before = ticks(&stage).await.len();
    database.heal();
    let ticks = until_ticks(&stage, before + 1).await;
    let gap = (ticks[before] - ticks[before - 1]).num_seconds() - 1;
    assert!(gap >= 6 && show(&worker.api, "often").await["skipped"].as_i64().unwrap() >= gap, "{ticks:?}");
}

#[tokio::test]
async fn all_runs_only_the_latest_thousand() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let more = "catch_up = 'all'\noverlap = 'allow'\nbody = { unrecorded = true }";
    let worker = start(&stage, &schedule("nightly", &nightly.cron, more)).await;
    let_days_pass(&stage, 1234).await;
    worker.api.all_ended(1000).await;
    let shown = show(&worker.api, "nightly").await;
    assert_eq!([&shown["skipped"], &shown["catching_up"]], [234, 0]);
    assert_eq!(ticks(&stage).await, nightly.last(1000));
}

#[tokio::test]
async fn all_with_skip_runs_them_one_after_another_and_goes_on_after_a_restart() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    sql(&stage, "insert into gates values ('shut')").await;
    let nightly_schedule = schedule("nightly", &nightly.cron, "catch_up = 'all'\nbody = { gate = 'shut' }");
    let settings = format!("commands.shutdown_timeout = '100ms'\n{nightly_schedule}");
    let worker = start(&stage, &settings).await;
    let_days_pass(&stage, 3).await;
    show_when(&worker.api, "nightly", "to run", |it| it["last"]["status"] == "Running").await;
    worker.running.stop().await.unwrap();

    let worker = start(&stage, &settings).await;
    assert_eq!(show(&worker.api, "nightly").await["catching_up"], 2);
    sql(&stage, "delete from gates").await;
    assert_eq!(worker.api.all_ended(3).await["completed"], 3);
    assert_eq!(ticks(&stage).await, nightly.last(3));
    let overlaps = "select count(*) from runs a join runs b on a.n < b.n and a.id <> b.id and a.ended > b.began";
    assert_eq!(sqlx::query_scalar::<_, i64>(overlaps).fetch_one(stage.db()).await.unwrap(), 0);
}
