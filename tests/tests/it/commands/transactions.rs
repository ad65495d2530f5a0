//! Handlers' SQL under a backlog, when connections pass from command to command and batches run side by side.

use ackwell::{Command, Context, HandlerResult, Worker};
use ackwell_messages::names;

use super::*;

/// Every character that could end a literal.
const ODD_RESULT: &str = "'); \\' \"zoë\" $$ --";

#[derive(serde::Deserialize)]
struct Work {
    n: i64,
}

impl Command for Work {
    const TYPE: &str = "Test.Work";
}

/// Records the commands with no worker for them, so that the next worker finds a backlog.
async fn backlog(stage: &Stage, count: i64, aggregates: i64) {
    let recorder = start(stage, "").await;
    let work = |n: i64| Message::json(&n.to_string(), Work::TYPE, json!({ "n": n }).to_string());
    stage
        .publish_all(QUEUE, (0..count).map(|n| with_header(work(n), names::AGGREGATE, (n % aggregates).to_string())))
        .await;
    until_at_least(stage, count, "select count(*) from ackwell.commands").await;
    recorder.running.stop().await.unwrap();
}

#[tokio::test]
async fn transactions_that_follow_each_other_on_one_connection_stay_apart() {
    async fn work(Work { n }: Work, context: Context) -> HandlerResult<&'static str> {
        let mut tx = context.transaction().await?;
        if n % 7 == 0 {
            sqlx::raw_sql("set transaction isolation level serializable; set local standard_conforming_strings = off")
                .execute(&mut *tx)
                .await?;
        }
        let insert = "insert into seen (n, once) values ($1, $2)";
        sqlx::query(insert).bind(n).bind(if n == 110 { 100 } else { n }).execute(&mut *tx).await?;
        if n == 120 {
            let _ = sqlx::query("select 1 / 0").execute(&mut *tx).await;
        }
        Ok(ODD_RESULT)
    }
    let stage = scripted::stage().await;
    let table = "create table seen (
        place serial, n bigint, once bigint unique initially deferred, xid xid8 default pg_current_xact_id(),
        tag text default current_setting('application_name'), level text default current_setting('transaction_isolation'))";
    sql(&stage, table).await;
    backlog(&stage, 300, 10).await;
    let worker = Worker::new().handle_with(work, ackwell::HandlerOptions::new().continue_after_failure());
    let worker = stage.start(worker, "database_connections = 5\ncommands.max_attempts = 1").await;

    assert_eq!(worker.api.all_ended(300).await["completed"], 298);
    assert_says(&ends_as(&worker.api, "110", "Failed", 1).await["error"], "seen_once_key");
    assert_says(&ends_as(&worker.api, "120", "Failed", 1).await["error"], "aborted");
    assert_eq!(ends_as(&worker.api, "140", "Completed", 1).await["result"], ODD_RESULT);
    assert_eq!(number(&stage, "select count(distinct xid::text) from seen").await, 298);
    let wrong = "select n::text from (select *, lag(n) over (partition by n % 10 order by place) as before from seen) s
                 join ackwell.commands c on c.id = n::text
                 where before >= n or (level = 'serializable') <> (n % 7 = 0) or tag not like 'ackwell command ' || c.seq || ' %'";
    assert_eq!(texts(&stage, wrong).await, [""; 0]);
}

#[tokio::test]
async fn buffered_statements_of_many_aggregates_on_the_same_rows_each_count_once() {
    async fn work(Work { n }: Work, context: Context) -> HandlerResult {
        context.sql(sqlx::query("update counters set total = total + 1 where id = $1").bind(n % 7))
    }
    let stage = scripted::stage().await;
    sql(&stage, "create table counters as select generate_series(0, 6) as id, 0 as total").await;
    backlog(&stage, 1400, 500).await;
    let worker = stage.start(Worker::new().handle(work), "commands.max_attempts = 1").await;

    assert_eq!(worker.api.all_ended(1400).await["completed"], 1400);
    assert_eq!(texts(&stage, "select distinct total::text from counters").await, ["200"]);
}

#[tokio::test]
async fn a_handler_that_ends_its_own_transaction_fails_at_once_and_has_no_further_effects() {
    let stage = scripted::stage().await;
    stage.declare_queue("notices").await;
    let worker = start(&stage, "").await;
    for ending in ["commit", "rollback", "commit and chain", "rollback and chain"] {
        let scripts = [json!({}), json!({"effect": "buffered"}), json!({"notify": "notices"}), json!({"fail": 9})];
        for (n, mut script) in scripts.into_iter().enumerate() {
            script["own_sql"] = ending.into();
            let id = format!("{}-{n}", ending.replace(' ', "-"));
            stage.publish(QUEUE, &command(&id, STEP, None, script)).await;
            assert_says(&ends_as(&worker.api, &id, "Failed", 1).await["error"], "ended the command's transaction");
        }
    }
    let harmless = json!({"own_sql": "set local application_name = 'mine'", "effect": "buffered", "notify": "notices"});
    stage.publish(QUEUE, &command("harmless", STEP, None, harmless)).await;
    ends_as(&worker.api, "harmless", "Completed", 1).await;
    stage.receive("notices").await;
    assert!(stage.try_receive("notices").await.is_none());
    assert_eq!(number(&stage, "select count(*) from effects").await, 1);
}
