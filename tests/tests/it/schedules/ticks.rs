//! Each tick is sent once, by the database's clock.

use ackwell::{Envelope, Overlap, Schedule, Worker};
use ackwell_store::schema;
use ackwell_tests::WorkerProcess;
use sqlx::{Connection, PgConnection};

use super::*;

/// Sets the database's clock a day ahead of every worker's.
async fn put_clock_ahead(stage: &Stage) {
    let function = |name| {
        format!(
            "create function public.{name}() returns timestamptz language sql
             as $$ select pg_catalog.{name}() + interval '24 hours' $$;"
        )
    };
    let functions = ["now", "statement_timestamp", "clock_timestamp"].map(function).concat();
    sql(stage, &format!("{functions} alter database {} set search_path = public, pg_catalog", stage.name())).await;
}

#[tokio::test]
async fn each_tick_runs_once_while_three_workers_whose_clocks_are_wrong_are_killed_in_turn() {
    let (stage, began) = (scripted::stage().await, Utc::now());
    put_clock_ahead(&stage).await;
    let more = "catch_up = 'all'\noverlap = 'allow'\nbody = { effect = 'buffered' }";
    let settings = stage.settings(&format!("commands.grace = '2s'\n{}", schedule("often", EVERY_SECOND, more)));
    let spawn = || {
        WorkerProcess::spawn_with(env!("CARGO_BIN_EXE_scripted"), &settings, |command| {
            command.env("SCRIPTED_DATABASE_URL", stage.database_url());
        })
    };
    let mut workers = [spawn(), spawn(), spawn()];
    for turn in 0..6 {
        let api = workers[turn % 3].ready().await;
        until_ticks(&stage, ticks(&stage).await.len() + 1).await;
        // A tick that was sent twice would be dropped for its id, and counted here.
        assert!(api.get("/metrics").await.text().contains("\nackwell_command_duplicates_total 0\n"));
        workers[turn % 3].kill().await;
        workers[turn % 3] = spawn();
    }
    let api = workers[0].ready().await;
    assert_eq!(steer(&api, "often", "pause").await["skipped"], 0);
    let ticks = ticks(&stage).await;
    assert!(ticks.windows(2).all(|pair| pair[1] - pair[0] == TimeDelta::seconds(1)), "{ticks:?}");
    assert!(ticks[0] > began + TimeDelta::days(1), "{ticks:?}");
    assert_eq!(api.all_ended(ticks.len() as u64).await["completed"], ticks.len());
    let effects = sqlx::query_scalar::<_, i64>("select count(*) from effects").fetch_one(stage.db());
    assert_eq!(effects.await.unwrap(), ticks.len() as i64);
}

#[tokio::test]
async fn a_tick_whose_command_cannot_be_recorded_is_not_used_up() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let _worker = start(&stage, &schedule("nightly", &nightly.cron, "")).await;
    let refuse = "create sequence refusals;
                  create function refuse() returns trigger language plpgsql
                  as $$ begin perform nextval('public.refusals'); raise sqlstate '53100'; end $$;
                  create trigger refuse before insert on ackwell.commands for each row execute function refuse()";
    sql(&stage, refuse).await;
    let_days_pass(&stage, 1).await;
    until_true(&stage, "last_value > 1 from refusals").await;
    sql(&stage, "drop trigger refuse on ackwell.commands").await;
    assert_eq!(until_ticks(&stage, 1).await, nightly.last(1));
}

#[tokio::test]
async fn a_tick_that_failed_for_good_holds_no_aggregate_and_the_next_one_runs() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let more = "aggregate = 'ledger'\ncatch_up = 'all'\nbody = { end = 'give_up' }";
    let worker = start(&stage, &schedule("nightly", &nightly.cron, more)).await;
    let_days_pass(&stage, 2).await;
    assert_eq!(worker.api.all_ended(2).await["failed"], 2);
    assert_eq!(show(&worker.api, "nightly").await["last"]["status"], "Failed");
    stage.publish("ackwell.commands", &scripted::command("other", STEP, Some("ledger"), json!({}))).await;
    assert_eq!(worker.api.ended("other").await["status"], "Completed");
}

#[tokio::test]
async fn a_programs_schedule_runs_unless_the_settings_have_one_of_its_name() {
    let stage = scripted::stage().await;
    let often = |name| Schedule::new(name, EVERY_SECOND, Envelope::json(STEP, &json!({"result": name})));
    let worker = scripted::worker(&stage.database_url());
    let worker = worker.schedule(often("kept").overlap(Overlap::Allow)).schedule(often("replaced"));
    let Started { api, running: _running } = stage.start(worker, &schedule("replaced", &Nightly::new().cron, "")).await;
    let kept = show_when(&api, "kept", "to run", |it| it["last"].is_object()).await;
    assert_eq!(api.ended(kept["last"]["command_id"].as_str().unwrap()).await["result"], "kept");
    until_ticks(&stage, 2).await;
    assert_eq!(show(&api, "replaced").await["last"], Value::Null);
}

#[tokio::test]
async fn a_message_for_another_queue_has_its_keys_and_its_body_as_written() {
    let stage = Stage::new().await;
    stage.declare_queue("mail").await;
    let more = "queue = 'mail'\ntenant = 7\npriority = 'low'\nheaders = { X-Trace-Me = 'Zoë' }
                body = { OrderId = 9007199254740993, unit-price = 1.10, Lines = [{ SKU = '007' }], on = 2027-01-01 }";
    let settings = ackwell::Settings::from_toml(&(stage.settings("") + &schedule("mail", EVERY_SECOND, more)));
    let _worker = Worker::new().start(settings.unwrap()).await.unwrap();
    let [first, second] = [stage.receive("mail").await, stage.receive("mail").await];
    let body = r#"{"OrderId":9007199254740993,"unit-price":1.10,"Lines":[{"SKU":"007"}],"on":"2027-01-01"}"#;
    assert_eq!(first.body, body);
    let headers = [names::TENANT, names::PRIORITY, "X-Trace-Me"].map(|name| first.headers.text(name).unwrap());
    assert_eq!(headers, ["7", "low", "Zoë"]);
    assert!(first.id() != second.id() && scheduled_for(&first) < scheduled_for(&second));
}

#[tokio::test]
async fn a_worker_with_no_schedules_leaves_their_tables_alone_once_it_has_started() {
    let stage = Stage::new().await;
    let connect = async || PgConnection::connect(&stage.database_url()).await.unwrap();
    schema::migrate(&mut connect().await, "ackwell").await.unwrap();
    sql(&stage, "insert into ackwell.departed_workers values (gen_random_uuid(), now(), now())").await;
    let _worker = stage.start(Worker::new(), "").await;
    until_true(&stage, "not exists (select from ackwell.departed_workers)").await;

    let mut holder = connect().await;
    let lock = "begin; lock ackwell.schedules, ackwell.schedule_declarations, ackwell.schedule_runs";
    sqlx::raw_sql(lock).execute(&mut holder).await.unwrap();
    let locked_at = database_time(&stage).await;
    until_true(&stage, &format!("seen_at > timestamptz '{locked_at}' + interval '3 s' from ackwell.workers")).await;
    let blocked =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'relation'";
    assert_eq!(sqlx::query_scalar::<_, i64>(blocked).fetch_one(stage.db()).await.unwrap(), 0);
}
