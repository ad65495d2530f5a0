//! What a handler does to its own transaction and context is its own fault, and no outage. What Ackwell does is not.

use ackwell::{Command, Context, Envelope, HandlerResult, Worker};
use tokio::sync::mpsc;

use super::*;

#[tokio::test]
async fn a_handler_that_always_idles_too_long_or_takes_too_many_locks_uses_up_its_attempts() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands = { max_attempts = 2, retry_delay = '10ms' }").await;
    let idle = "set local idle_in_transaction_session_timeout = '20ms'";
    // The error of a full lock table. Really filling it can keep PostgreSQL busy for longer than a test waits.
    let too_many_locks = "do $$ begin raise out_of_memory using message = 'out of shared memory'; end $$";
    let scripts = [
        (json!({"own_sql": idle, "sleep_ms": 400}), "idle-in-transaction"),
        (json!({"own_sql": idle, "sleep_ms": 400, "effect": "buffered"}), "idle-in-transaction"),
        (json!({"own_sql": idle, "sleep_ms": 400, "send": [["never", {}]]}), "idle-in-transaction"),
        (json!({"own_sql": idle, "sleep_ms": 400, "result": "x".repeat(5000)}), "idle-in-transaction"),
        (json!({"own_sql": idle, "sleep_ms": 400, "fail": 9}), "fails as told"),
        (json!({"own_sql": too_many_locks}), "shared memory"),
        (json!({"own_sql": "set transaction read only"}), "read-only"),
    ];
    for (n, (script, cause)) in scripts.into_iter().enumerate() {
        stage.publish(QUEUE, &command(&n.to_string(), STEP, None, script)).await;
        let settled = |command: &Value| command["status"] == "Failed" || command["waiting_for"]["reason"] == "Outage";
        let ended = worker.api.command_when(&n.to_string(), "to fail", settled).await;
        assert_eq!((&ended["status"], &ended["attempts"]), (&json!("Failed"), &json!(2)), "{ended}");
        assert_says(&ended["error"], cause);
    }
}

#[tokio::test]
async fn a_link_that_stalls_after_the_handler_has_returned_costs_no_attempt() {
    let stall_at = async |statement: &'static [u8]| {
        let stage = scripted::stage().await;
        stage.declare_queue("notices").await;
        let proxy = Proxy::before(&stage.database_url()).await;
        let settings = format!("database_url = '{}'\ncommands = {{ grace = '6s', max_attempts = 1 }}", proxy.url());
        let worker = start(&stage, &settings).await;
        shut(&stage, "gate").await;
        let script = json!({"effect": "own", "notify": "notices", "gate": "gate"});
        stage.publish(QUEUE, &command("one", STEP, None, script)).await;
        at_gate(&worker.api, "one").await;
        let sessions = "select pid::text from pg_stat_activity where datname = current_database()";
        let own = "select pid::text from pg_stat_activity
                   where datname = current_database() and application_name like 'ackwell command %'";
        let own = texts(&stage, own).await.remove(0);
        proxy.stall_at(statement);
        open(&stage, "gate").await;
        until("the idle session to be ended", async || !texts(&stage, sessions).await.contains(&own)).await;
        proxy.heal();
        ends_as(&worker.api, "one", "Completed", 1).await;
        assert_eq!(number(&stage, "select count(*) from effects").await, 1);
    };
    tokio::join!(stall_at(b"insert into ackwell.outbox"), stall_at(b"ackwell.write_receipt"));
}

#[derive(serde::Deserialize)]
struct Leak {}

impl Command for Leak {
    const TYPE: &str = "Leak";
}

#[tokio::test]
async fn a_context_that_outlives_its_run_refuses_every_effect() {
    let stage = Stage::new().await;
    let (leak, mut leaked) = mpsc::unbounded_channel();
    let handler = async |_: Leak, context: Context| -> HandlerResult {
        Ok(context.state::<mpsc::UnboundedSender<Context>>()?.send(context.clone())?)
    };
    let worker = stage.start(Worker::new().state(leak).handle(handler), "").await;
    stage.publish(QUEUE, &Message::json("one", "Leak", "{}")).await;
    ends_as(&worker.api, "one", "Completed", 1).await;
    let context: Context = leaked.recv().await.unwrap();
    let tried = [
        context.send(Envelope::json("Leak", &())),
        context.sql(sqlx::query("select 1")),
        context.transaction().await.map(drop),
    ];
    for result in tried {
        assert_says(&json!(result.err().map(|error| error.to_string())), "has ended");
    }
}

#[derive(serde::Deserialize)]
struct Note {
    first: Option<String>,
}

impl Command for Note {
    const TYPE: &str = "Note";
}

#[tokio::test]
async fn a_buffered_statement_cannot_end_or_change_the_transaction_of_other_commands() {
    let stage = Stage::new().await;
    sql(&stage, "create table notes (id text, tenant text default current_setting('app.tenant', true))").await;
    let handler = async |Note { first }, context: Context| -> HandlerResult {
        if let Some(first) = first {
            context.sql(sqlx::query(sqlx::AssertSqlSafe(first)))?;
        }
        context.sql(sqlx::query("insert into notes (id) values ($1)").bind(context.id()))
    };
    let worker = stage.start(Worker::new().handle(handler), "commands.max_attempts = 1").await;
    post(&worker.api, "/api/command-types/Note/pause").await;
    let first = |n| match n {
        10 => Some("/* undo */ ROLLBACK"),
        20 => Some("set local app.tenant = 'a'"),
        30 => Some("select SET_CONFIG('app.tenant', 'b', true)"),
        _ => None,
    };
    let note = |n: u32| Message::json(&n.to_string(), "Note", json!({"first": first(n)}).to_string());
    stage.publish_all(QUEUE, (0..40).map(note)).await;
    waits_for(&worker.api, "39", "Pause").await;
    post(&worker.api, "/api/command-types/Note/resume").await;

    let completed = worker.api.all_ended(40).await["completed"].take();
    let tenants = texts(&stage, "select id || tenant from notes where tenant <> '' order by 1").await;
    assert_eq!(
        (json!(number(&stage, "select count(*) from notes").await), json!(tenants)),
        (completed, json!(["20a", "30b"]))
    );
    assert_says(&ends_as(&worker.api, "10", "Failed", 1).await["error"], "`rollback`");
}
