//! Adding, editing and removing a schedule. Nothing is sent for the past.

use ackwell_tests::WorkerProcess;

use super::*;

async fn assert_nothing_was_due(stage: &Stage, api: &Api) {
    let shown = show(api, "nightly").await;
    assert_eq!((ticks(stage).await, &shown["skipped"], &shown["catching_up"]), (Vec::new(), &json!(0), &json!(0)));
}

#[tokio::test]
async fn nothing_is_sent_for_the_time_before_a_schedule_was_added_or_edited() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let other_times = nightly.cron.replacen('0', "5", 1);
    for (cron, more) in [(&nightly.cron, ""), (&other_times, ""), (&other_times, "body = { result = 2 }")] {
        let worker = start(&stage, &schedule("nightly", cron, &format!("catch_up = 'all'\n{more}"))).await;
        assert_nothing_was_due(&stage, &worker.api).await;
        worker.running.stop().await.unwrap();
        let_days_pass(&stage, 3).await;
    }
}

#[tokio::test]
async fn a_schedule_that_the_fleet_ran_without_has_missed_nothing() {
    let stage = scripted::stage().await;
    let settings = schedule("nightly", &Nightly::new().cron, "catch_up = 'all'");
    start_and_stop(&stage, &settings).await;
    start_and_stop(&stage, "").await;
    let_days_pass(&stage, 3).await;
    assert_nothing_was_due(&stage, &start(&stage, &settings).await.api).await;
}

#[tokio::test]
async fn a_schedule_exists_while_a_live_worker_has_it_and_any_worker_steers_it() {
    let stage = scripted::stage().await;
    let settings = schedule("nightly", &Nightly::new().cron, "catch_up = 'all'\nbody = { result = 'done' }");
    let without = start(&stage, "").await;
    assert_eq!(without.api.get("/api/schedules").await.json(), json!([]));
    let with = start(&stage, &settings).await;
    show(&without.api, "nightly").await;

    with.running.stop().await.unwrap();
    assert_eq!(without.api.get("/api/schedules").await.json(), json!([]));
    without.api.post_empty("/api/schedules/nightly/trigger").await.expect(404);
    let has_run_without = "w.seen_at > d.seen_at + interval '5 s' from ackwell.workers w, ackwell.departed_workers d";
    until_true(&stage, has_run_without).await;
    let_days_pass(&stage, 3).await;
    let _with = start(&stage, &settings).await;
    assert_nothing_was_due(&stage, &without.api).await;

    let triggered = steer(&without.api, "nightly", "trigger").await;
    assert_eq!(without.api.ended(triggered["id"].as_str().unwrap()).await["result"], "done");
}

#[tokio::test]
async fn the_newest_workers_message_is_sent_and_a_handover_loses_no_tick() {
    let stage = scripted::stage().await;
    let settings = |result| {
        schedule("often", EVERY_SECOND, &format!("catch_up = 'all'\noverlap = 'allow'\nbody = {{ result = {result} }}"))
    };
    let two_more = async || until_ticks(&stage, ticks(&stage).await.len() + 2).await;
    let _old = start(&stage, &settings(1)).await;
    two_more().await;
    let new = start(&stage, &settings(2)).await;
    two_more().await;
    new.running.stop().await.unwrap();
    let ticks = two_more().await;

    assert!(ticks.windows(2).all(|pair| pair[1] - pair[0] == TimeDelta::seconds(1)), "{ticks:?}");
    let mut bodies = Vec::from_iter(commands(&stage).await.into_iter().map(|message| message.body));
    bodies.dedup();
    assert_eq!(bodies, [1, 2, 1].map(|result| json!({"result": result}).to_string()));
}

#[tokio::test]
async fn the_newest_workers_times_hold_for_an_older_worker_too() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let often = |name| schedule(name, EVERY_SECOND, &format!("tenant = '{name}'"));
    let old = start(&stage, &(often("edited") + &often("witness"))).await;
    let _new = start(&stage, &schedule("edited", &nightly.cron, "")).await;
    let (edited, seen) = (show(&old.api, "edited").await, commands(&stage).await.len());
    assert_eq!(edited["cron"], nightly.cron);
    until_ticks(&stage, seen + 3).await;
    let later = commands(&stage).await.split_off(seen);
    assert!(later.iter().all(|message| message.headers.text(names::TENANT).unwrap() == "witness"));
}

#[tokio::test]
async fn a_worker_declares_again_what_the_database_has_lost() {
    let stage = scripted::stage().await;
    let _worker = start(&stage, &schedule("often", EVERY_SECOND, "")).await;
    sql(&stage, "delete from ackwell.schedules").await;
    until_ticks(&stage, ticks(&stage).await.len() + 1).await;
}

#[tokio::test]
async fn a_worker_whose_heartbeat_has_expired_still_has_its_own_schedules_but_not_a_killed_workers() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let killed =
        WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &stage.settings(&schedule("gone", &nightly.cron, "")));
    killed.ready().await;
    killed.kill().await;
    let worker = start(&stage, &schedule("own", &nightly.cron, "")).await;

    let mut blocker = stage.db().begin().await.unwrap();
    sqlx::query("select from ackwell.workers for update").execute(&mut *blocker).await.unwrap();
    until_true(&stage, "bool_and(alive_until < now()) from ackwell.workers").await;
    let listed = worker.api.get("/api/schedules").await.expect(200).json();
    assert_eq!([&listed[0]["name"], &listed[1]], [&json!("own"), &Value::Null]);
}
