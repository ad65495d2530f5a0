//! Databases that are set up in ways that Ackwell does not choose, or that run out of something.

use ackwell::Envelope;
use ackwell_tests::within_deadline;
use sqlx::{Connection, PgConnection};

use super::*;

#[tokio::test]
async fn every_commit_waits_for_the_disk_and_a_stricter_setting_stays() {
    for (configured, expected) in [("off", "on"), ("remote_apply", "remote_apply")] {
        let stage = scripted::stage().await;
        sql(&stage, &format!("alter database {} set synchronous_commit = {configured}", stage.name())).await;
        let worker = start(&stage, "").await;
        let spy = "create table commits (name text, setting text);
            create function spy() returns trigger language plpgsql as $$ begin
                insert into public.commits values (tg_table_name, current_setting('synchronous_commit'));
                return null;
            end $$";
        sql(&stage, spy).await;
        for table in ["ackwell.commands", "ackwell.command_outcomes", "ackwell.audit", "ackwell.outbox", "effects"] {
            let at_commit = "initially deferred for each row execute function spy()";
            sql(&stage, &format!("create constraint trigger spy after insert on {table} {at_commit}")).await;
        }
        for effect in ["own", "buffered"] {
            stage.publish(QUEUE, &command(effect, STEP, None, json!({"effect": effect}))).await;
        }
        let mut application = PgConnection::connect(&stage.database_url()).await.unwrap();
        let mut tx = application.begin().await.unwrap();
        ackwell::enqueue(&mut tx, Envelope::json(STEP, &json!({}))).await.unwrap();
        tx.commit().await.unwrap();
        worker.api.all_ended(3).await;
        post(&worker.api, &format!("/api/command-types/{STEP}/pause")).await;

        let seen = texts(&stage, "select distinct name || ' ' || setting from commits order by 1").await;
        let tables = ["audit", "command_outcomes", "commands", "effects", "outbox"];
        assert_eq!(seen, tables.map(|table| format!("{table} {expected}")));
        let after: String = sqlx::query_scalar("show synchronous_commit").fetch_one(&mut application).await.unwrap();
        assert_eq!(after, configured, "the application's later transactions are its own affair");
    }
}

/// Gives the database to a new role that has its name and is no superuser, and returns that role's URL.
async fn ordinary_owner(stage: &Stage) -> url::Url {
    let role = stage.name();
    sql(stage, &format!("create role {role} login password 'p'; alter database {role} owner to {role}")).await;
    let mut url = url::Url::parse(&stage.database_url()).unwrap();
    url.set_username(role).and(url.set_password(Some("p"))).unwrap();
    url
}

#[tokio::test]
async fn a_role_that_may_not_write_plpgsql_works_on_a_migrated_database() {
    let stage = scripted::stage().await;
    let url = ordinary_owner(&stage).await;
    let mut db = PgConnection::connect(url.as_str()).await.unwrap();
    within_deadline("the migrations", ackwell_store::schema::migrate(&mut db, "ackwell")).await.unwrap();
    sql(&stage, "revoke usage on language plpgsql from public").await;
    let worker = start(&stage, &format!("database_url = '{url}'")).await;
    stage.publish(QUEUE, &plain("first", None)).await;
    ends_as(&worker.api, "first", "Completed", 1).await;
}

#[tokio::test]
async fn leases_are_renewed_when_the_database_has_no_connection_to_spare() {
    let stage = scripted::stage().await;
    let (role, url) = (stage.name(), ordinary_owner(&stage).await);
    let worker =
        start(&stage, &format!("database_url = '{url}'\ndatabase_connections = 5\ncommands.grace = '3s'")).await;
    stage.publish(QUEUE, &plain("first", None)).await;
    ends_as(&worker.api, "first", "Completed", 1).await;
    sql(&stage, &format!("alter role {role} connection limit 0")).await;

    let outlast_a_lease = async |id| {
        stage.publish(QUEUE, &command(id, STEP, None, json!({"sleep_ms": 4000}))).await;
        until("the command to end, or to start again", async || {
            let runs = sqlx::query_scalar("select ended is not null from runs where id = $1").bind(id);
            let runs: Vec<bool> = runs.fetch_all(stage.db()).await.unwrap();
            assert!(runs.len() < 2, "its lease was lost");
            runs == [true]
        })
        .await;
        ends_as(&worker.api, id, "Completed", 1).await;
    };
    outlast_a_lease("on its own connection").await;
    let end_renewals = "select count(pg_terminate_backend(pid)) from pg_stat_activity
                        where datname = current_database() and application_name like '% leases'";
    assert_eq!(number(&stage, end_renewals).await, 1);
    outlast_a_lease("on a borrowed one").await;
}

#[tokio::test]
async fn a_worker_that_cannot_record_for_a_full_disk_is_not_ready_and_says_why() {
    let case = async |queue, table| {
        let stage = scripted::stage().await;
        let worker = start(&stage, "metrics.sample_interval = '200ms'\ncommands.max_attempts = 1").await;
        let api = &worker.api;
        // On a full disk, a table that must grow fails in this way. The heartbeat updates a row in place, and goes on.
        let full = format!(
            "create function full_disk() returns trigger language plpgsql as $$ begin
                 raise disk_full using message = 'could not extend file: No space left on device';
             end $$;
             create trigger full_disk before insert on ackwell.{table} for each row execute function full_disk()"
        );
        sql(&stage, &full).await;
        stage.publish(queue, &command("1", STEP, None, json!({"effect": "buffered"}))).await;
        not_ready(api, "No space left on device").await;
        let overview = get(api, "/api/overview").await;
        assert!(overview["attention"].to_string().contains("No space left on device"), "{overview}");
        sql(&stage, "drop function full_disk cascade").await;
        each_commits_once(&stage, api, 1).await;
        ready(api).await;
    };
    tokio::join!(case(QUEUE, "commands"), case(HEAVY_QUEUE, "commands"), case(QUEUE, "command_outcomes"));
}

#[tokio::test]
async fn every_table_can_be_changed_under_a_publication_for_all_tables() {
    let stage = Stage::new().await;
    let mut db = stage.db().acquire().await.unwrap().detach();
    within_deadline("the migrations", ackwell_store::schema::migrate(&mut db, "ackwell")).await.unwrap();
    sql(&stage, "create publication everything for all tables").await;
    let tables = texts(&stage, "select tablename::text from pg_publication_tables where schemaname = 'ackwell'").await;
    assert!(tables.len() > 30, "{tables:?}");
    let mut refused = Vec::new();
    for table in tables {
        // PostgreSQL asks for a replica identity before it looks for rows.
        let delete = sqlx::AssertSqlSafe(format!("delete from ackwell.{table} where false"));
        refused.extend(sqlx::raw_sql(delete).execute(&mut db).await.err().map(|error| error.to_string()));
    }
    assert!(refused.is_empty(), "{refused:#?}");
}
