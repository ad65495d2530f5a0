//! A database that is away, slow or read-only.

use std::time::Duration;

use ackwell::dev::Service;

use super::*;

/// Commands with one effect each, of both kinds, on a few aggregates.
fn burst(numbers: std::ops::Range<u64>) -> impl Iterator<Item = Message> {
    numbers.map(|n| {
        let script = json!({"unrecorded": true, "effect": if n % 3 == 0 { "own" } else { "buffered" }});
        command(&n.to_string(), if n % 10 == 9 { HEAVY } else { STEP }, Some(&(n % 10).to_string()), script)
    })
}

async fn assert_in_order(stage: &Stage) {
    let overtaken =
        "select count(*) from (select id::int < lag(id::int) over (partition by aggregate order by n) as late
                                           from effects where aggregate <> '9') each where late";
    assert_eq!(number(stage, overtaken).await, 0);
}

const END_SESSIONS: &str = "select count(pg_terminate_backend(pid)) from pg_stat_activity
                            where datname = current_database() and application_name like 'ackwell%'";

#[tokio::test]
async fn a_stopped_database_is_waited_out_quietly_and_blamed_on_no_message() {
    let stage = Stage::with_own(Service::Postgres).await;
    scripted::create_tables(&stage).await;
    let settings = "errors.ingest = false\ncommands = { grace = '2s', max_attempts = 1 }";
    let worker = spawn(&stage, settings);
    let api = worker.ready().await;
    shut(&stage, "g").await;
    stage.publish(QUEUE, &command("500", STEP, None, json!({"gate": "g", "effect": "own"}))).await;
    at_gate(&api, "500").await;
    stage.services().stop(Service::Postgres).await.unwrap();
    stage.publish_all(QUEUE, burst(0..500)).await;
    not_ready(&api, "database").await;
    until("the active consumer to step aside", async || stage.depth(QUEUE).await == 500).await;
    let began = worker.logs("outage.began");
    let works: std::collections::HashSet<_> = began.iter().map(|line| line["work"].to_string()).collect();
    assert_eq!(works.len(), began.len(), "each kind of work is named once");

    stage.services().restart(Service::Postgres).await.unwrap();
    ready(&api).await;
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 501).await;
    assert_in_order(&stage).await;
    assert_eq!(stage.depth("error").await, 0);
}

#[tokio::test]
async fn sessions_that_end_during_a_burst_lose_and_double_nothing() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands = { grace = '2s', max_attempts = 1 }").await;
    for round in 0..4 {
        stage.publish_all(QUEUE, burst(round * 100..round * 100 + 100)).await;
        until_at_least(&stage, round.cast_signed() * 100 + 10, "select count(*) from effects").await;
        assert!(number(&stage, END_SESSIONS).await > 0);
    }
    each_commits_once(&stage, &worker.api, 400).await;
    assert_in_order(&stage).await;
    worker.running.stop().await.unwrap();
    assert_eq!(stage.depth(QUEUE).await, 0);
}

#[tokio::test]
async fn a_commit_whose_reply_is_lost_counts_once() {
    let stage = scripted::stage().await;
    let proxy = Proxy::before(&stage.database_url()).await;
    let settings = format!("database_url = '{}'\ncommands = {{ grace = '2s', max_attempts = 1 }}", proxy.url());
    let worker = start(&stage, &settings).await;
    hold_commits(&stage, &["ackwell.commands", "effects"], "tg_table_name").await;
    let cases = [
        (QUEUE, "commands", "buffered"),
        (HEAVY_QUEUE, "commands", "buffered"),
        (QUEUE, "effects", "buffered"),
        (QUEUE, "effects", "own"),
    ];
    for (n, (queue, table, effect)) in cases.into_iter().enumerate() {
        shut(&stage, table).await;
        stage.publish(queue, &command(&n.to_string(), STEP, Some("a"), json!({"effect": effect}))).await;
        lose_reply_to_commit(&stage, &proxy, table).await;
        each_commits_once(&stage, &worker.api, n as u64 + 1).await;
    }
    worker.running.stop().await.unwrap();
    assert_eq!((stage.depth(QUEUE).await, stage.depth(HEAVY_QUEUE).await), (0, 0));
    assert_eq!(number(&stage, "select count(*) from effects").await, 4);
}

#[tokio::test]
async fn a_database_that_turns_read_only_costs_no_attempt_and_is_used_again() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands = { grace = '2s', max_attempts = 1 }").await;
    // As after a failover, sessions that were opened in the meantime stay read-only for good.
    let mut admin = stage.db().acquire().await.unwrap().detach();
    let mut set_read_only = async |value: &str| {
        let statement = format!("alter database {} set default_transaction_read_only = {value}", stage.name());
        sqlx::raw_sql(sqlx::AssertSqlSafe(statement)).execute(&mut admin).await.unwrap();
    };
    stage.publish_all(QUEUE, burst(0..150)).await;
    until_at_least(&stage, 10, "select count(*) from effects").await;
    set_read_only("on").await;
    number(&stage, END_SESSIONS).await;
    stage.publish_all(QUEUE, burst(150..200)).await;
    not_ready(&worker.api, "read-only").await;
    set_read_only("off").await;
    ready(&worker.api).await;
    each_commits_once(&stage, &worker.api, 200).await;
    assert_in_order(&stage).await;
}

#[tokio::test]
async fn an_active_consumer_whose_link_to_the_database_goes_silent_steps_aside() {
    let stage = scripted::stage().await;
    let proxy = Proxy::before(&stage.database_url()).await;
    let settings = "commands = { grace = '2s', max_attempts = 1 }";
    let cut_off = start(&stage, &format!("database_url = '{}'\n{settings}", proxy.url())).await;
    let other = start(&stage, settings).await;
    stage.publish_all(QUEUE, burst(0..100)).await;
    until_at_least(&stage, 10, "select count(*) from effects").await;
    proxy.stall();
    stage.publish_all(QUEUE, burst(100..200)).await;
    not_ready(&cut_off.api, "database").await;
    other.api.all_ended(200).await;
    proxy.heal();
    ready(&cut_off.api).await;
    each_commits_once(&stage, &cut_off.api, 200).await;
    assert_in_order(&stage).await;
}

#[tokio::test]
async fn handlers_that_time_out_on_a_slow_link_leave_no_transaction_open() {
    let stage = scripted::stage().await;
    let proxy = Proxy::before(&stage.database_url()).await;
    let worker = scripted::worker(&stage.database_url());
    let hasty = async |_: Hasty, context: ackwell::Context| {
        // Dropped at every point of opening its transaction, and of its first statement.
        let patience = Duration::from_millis(context.id()[6..].parse::<u64>()? * 3);
        let work = async { Ok(sqlx::query("select 1").execute(&mut *context.transaction().await?).await?) };
        let _: ackwell::HandlerResult<_> = tokio::time::timeout(patience, work).await?;
        std::future::pending::<ackwell::HandlerResult>().await
    };
    let options = ackwell::HandlerOptions::new().timeout(Duration::from_millis(30)).max_attempts(1);
    let worker = stage.start(worker.handle_with(hasty, options), &format!("database_url = '{}'", proxy.url())).await;
    proxy.delay(Duration::from_millis(10));
    stage.publish_all(QUEUE, (0..100).map(|n| Message::json(&format!("hasty-{n}"), "Test.Hasty", "{}"))).await;
    assert_eq!(worker.api.all_ended(100).await["failed"], 100);
    proxy.heal();
    stage.publish_all(QUEUE, burst(0..30)).await;
    assert_eq!(worker.api.all_ended(130).await["completed"], 30);
    assert_eq!(number(&stage, "select count(*) from effects").await, 30);
    let open = "select count(*) from pg_stat_activity where datname = current_database() and state like 'idle in%'";
    until("no session to be idle in a transaction", async || number(&stage, open).await == 0).await;
}

#[derive(serde::Deserialize)]
struct Hasty {}

impl ackwell::Command for Hasty {
    const TYPE: &str = "Test.Hasty";
}

#[tokio::test]
async fn eight_workers_that_start_before_their_services_all_become_ready_on_an_empty_database() {
    let stage = scripted::stage().await;
    let (database_url, amqp_url) = (stage.database_url(), stage.amqp_url());
    let (database, broker) = tokio::join!(Proxy::before(&database_url), Proxy::before(&amqp_url));
    database.refuse();
    broker.refuse();
    let settings = format!("database_url = '{}'\namqp_url = '{}'", database.url(), broker.url());
    let workers: Vec<_> = (0..8).map(|_| spawn(&stage, &format!("database_connections = 5\n{settings}"))).collect();
    for worker in &workers {
        worker.logged("outage.began").await;
        not_ready(&worker.api().await, "database").await;
    }
    database.heal();
    not_ready(&workers[0].api().await, "broker").await;
    broker.heal();
    for worker in &workers {
        worker.ready().await;
    }
    stage.publish_all(QUEUE, burst(0..20)).await;
    each_commits_once(&stage, &workers[7].api().await, 20).await;
    // The first migration inserts this row.
    assert_eq!(number(&stage, "select count(*) from ackwell.fleet").await, 1);
}

#[tokio::test]
async fn a_blocked_statement_that_is_abandoned_gives_up_its_session_while_the_lock_is_still_held() {
    // Without this setting, the statement's timeout would end the wait too.
    const WAIT: &str = "set statement_timeout = 0; select from gates";
    let stage = scripted::stage().await;
    let store = stage.store(Duration::from_secs(600));
    let mut holder = stage.db().begin().await.unwrap();
    let gates_and_schema = "lock table gates; select pg_advisory_xact_lock(x'41CB0001'::int, 0)";
    sqlx::raw_sql(gates_and_schema).execute(&mut *holder).await.unwrap();
    let waits = async {
        tokio::join!(
            async { sqlx::raw_sql(WAIT).execute(&mut *store.connection().await.unwrap()).await },
            async { sqlx::raw_sql(WAIT).execute(&mut *store.query().await.unwrap()).await },
            async { sqlx::raw_sql(WAIT).execute(&mut store.dedicated().await.unwrap()).await },
            async { ackwell_store::schema::migrate(&mut store.dedicated().await.unwrap(), "ackwell").await },
        )
    };
    tokio::select! {
        ended = waits => panic!("they did not wait for the lock: {ended:?}"),
        () = until_at_least(&stage, 4, BLOCKED) => {}
    }
    until("the abandoned sessions to end", async || number(&stage, BLOCKED).await == 0).await;
    holder.rollback().await.unwrap();
}
