//! The application's own migrations.

use ackwell::{Settings, Worker};
use ackwell_tests::within_deadline;
use sqlx::migrate::Migrator;

use super::*;

const CREATE: &str = "create table shelf (book text); insert into shelf values ('first')";
const ADD: &str = "insert into shelf values ('second'); select pg_sleep(1)";
const INDEX: &str = "-- no-transaction\ncreate index concurrently books on shelf (book)";

async fn worker(scripts: &[&str]) -> Worker {
    let folder = tempfile::tempdir().unwrap();
    for (version, script) in (1..).zip(scripts) {
        std::fs::write(folder.path().join(format!("{version}_step.sql")), script).unwrap();
    }
    Worker::new().migrations(Migrator::new(folder.path()).await.unwrap())
}

#[tokio::test]
async fn they_are_applied_once_and_an_older_worker_still_starts() {
    let stage = Stage::new().await;
    let start = async |scripts: &[&str]| stage.start(worker(scripts).await, "").await;
    let _both = tokio::join!(start(&[CREATE, ADD, INDEX]), start(&[CREATE, ADD, INDEX]));
    start(&[CREATE]).await;
    assert_eq!(texts(&stage, "select book from shelf order by 1").await, ["first", "second"]);
    assert_eq!(
        number(&stage, "select count(*) from pg_index where indrelid = 'shelf'::regclass and indisvalid").await,
        1
    );
}

#[tokio::test]
async fn one_that_fails_stops_the_start_with_its_number_and_cause() {
    let stage = Stage::new().await;
    let settings = Settings::from_toml(&stage.settings("")).unwrap();
    let running = worker(&[CREATE, "insert into shelves values ('lost')"]).await.start(settings).await.unwrap();
    assert!(!within_deadline("the worker to end", running.ready()).await);
    let error = running.stop().await.unwrap_err().to_string();
    assert!(error.contains("migration 2") && error.contains("shelves"), "{error}");
}

#[tokio::test]
async fn they_run_with_the_settings_of_the_database() {
    const SETTINGS: &str = "select name || ' = ' || setting as book from pg_settings
                            where name in ('client_connection_check_interval', 'statement_timeout', 'enable_seqscan')
                            order by 1";
    let stage = Stage::new().await;
    stage.start(worker(&[&format!("create table shelf as {SETTINGS}")]).await, "").await;
    assert_eq!(texts(&stage, "table shelf order by 1").await, texts(&stage, SETTINGS).await);
}
