//! `ackwell.complete`, in a handler's own transaction.

mod effects;
mod leases;
mod open;

use ackwell_tests::{Stage, Started};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{QUEUE, desk::Desk, job, start, summary};

const LOST: &str = "ACK01";

/// A worker whose handler for `Job` is the desk, and the application's table `pages`.
async fn prepare(stage: &Stage, more: &str) -> (Started, Desk) {
    let desk = Desk::open().await;
    sqlx::query("create table pages (name text)").execute(stage.db()).await.unwrap();
    (start(stage, &format!("{}\n{more}", desk.setting)).await, desk)
}

/// A session in a transaction that has written a page. It has no rights but those that the manual asks for.
async fn writing(stage: &Stage, isolation: &str, page: &str) -> PgConnection {
    let (mut db, role) = (PgConnection::connect(&stage.database_url()).await.unwrap(), stage.name());
    let statements = format!(
        "do $$ begin
             create role {role};
             grant usage on schema ackwell to {role};
             grant execute on function ackwell.complete to {role};
             grant all on pages to {role};
         exception when duplicate_object then end $$;
         commit;
         set role {role};
         begin isolation level {isolation};
         insert into pages values ('{page}')"
    );
    sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut db).await.unwrap();
    db
}

/// The error is the SQLSTATE and the message.
async fn complete(db: &mut PgConnection, lease: &str, effects: impl ToString) -> Result<(), String> {
    let call = sqlx::query("select ackwell.complete($1, $2)").bind(lease).bind(effects.to_string());
    call.execute(db).await.map(drop).map_err(|error| {
        let error = error.as_database_error().unwrap();
        format!("{} {}", error.code().unwrap(), error.message())
    })
}

async fn end(mut db: PgConnection, how: &'static str) {
    sqlx::raw_sql(how).execute(&mut db).await.unwrap();
}

/// Writes a page and completes, in one transaction.
async fn commit(stage: &Stage, lease: &str, page: &str, effects: impl ToString) -> Result<(), String> {
    let mut db = writing(stage, "read committed", page).await;
    let completed = complete(&mut db, lease, effects).await;
    end(db, "commit").await;
    completed
}

async fn pages(stage: &Stage) -> Vec<String> {
    sqlx::query_scalar("select name from pages order by 1").fetch_all(stage.db()).await.unwrap()
}

#[track_caller]
fn assert_refused(result: Result<(), String>, code: &str, cause: &str) {
    let refusal = result.expect_err(cause);
    assert!(refusal.starts_with(code) && refusal.contains(cause), "`{refusal}` should be {code} and name {cause}");
}

#[tokio::test]
async fn sql_and_effects_commit_once_at_every_isolation_level_whatever_the_reply() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    stage.declare_queue("mail").await;
    let (rows, ignored) =
        ([("read committed", 200), ("repeatable read", 500), ("serializable", 422)], json!({"result": 0}));
    for (level, status) in rows {
        stage.publish(QUEUE, &job(level, "{}")).await;
        let (call, mut db) = (desk.call(level).await, writing(&stage, level, level).await);
        // A renewal of the lease after the snapshot must not look like its loss.
        sqlx::query("update ackwell.command_queue set lease_until = lease_until + '1 s'")
            .execute(stage.db())
            .await
            .unwrap();
        let effects = json!({"result": level, "send": [{"type": "Mail", "queue": "mail", "body": level}]});
        complete(&mut db, &call.lease, effects).await.unwrap();
        end(db, "commit").await;
        call.answer(status, &ignored);
        let ended = worker.api.ended(level).await;
        assert_eq!((summary(&ended), &ended["result"]), ("Completed 1 0".into(), &json!(level)));
        assert_eq!(stage.receive("mail").await.body, json!(level).to_string());
    }
    assert_eq!(pages(&stage).await, rows.map(|(level, _)| level));
    assert!(desk.has_no_call() && stage.try_receive("mail").await.is_none());
}

#[tokio::test]
async fn the_effects_are_optional_and_may_be_text_or_json() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    for effects in
        ["", ", null", r#", '{"result": 7}'"#, r#", '{"result": 7}'::json"#, ", jsonb_build_object('result', 7)"]
    {
        let id = effects.len().to_string();
        stage.publish(QUEUE, &job(&id, "{}")).await;
        let (call, statement) = (desk.call(&id).await, AssertSqlSafe(format!("select ackwell.complete($1{effects})")));
        sqlx::query(statement).bind(&call.lease).execute(stage.db()).await.unwrap();
        drop(call);
        let ended = worker.api.ended(&id).await;
        assert_eq!((summary(&ended), ended["result"] == 7), ("Completed 1 0".into(), effects.contains('7')));
    }
}

#[tokio::test]
async fn a_role_gets_nothing_but_what_it_is_granted() {
    let stage = Stage::new().await;
    let (_worker, _) = prepare(&stage, "").await;
    for statement in [
        "select ackwell.enqueue('{}')",
        "select ackwell.admit_effects('{}', 1, null, '')",
        "select ackwell.admit_batch('{}', null, '')",
        "select ackwell.append_events('s', null, '[]', null)",
        "select epoch from ackwell.command_queue",
    ] {
        let error = sqlx::query(statement).execute(&mut writing(&stage, "read committed", "").await).await.unwrap_err();
        assert!(error.to_string().contains("permission denied"), "{statement}: {error}");
    }
}
