//! The databases of earlier releases, which this one must open, read and carry on.
//!
//! `tests/releases` has two files for each release: its database in the middle of [`work`], and what its API said of
//! that. Both come from `UPDATE_DUMP=1 cargo test --workspace --test it release::this`.

mod answers;
mod dump;
mod finish;
mod over_time;
mod shop;
mod upgrade;
mod work;

use std::{
    fs,
    path::{Path, PathBuf},
};

use ackwell_store::schema;
use ackwell_tests::{Stage, files_under};

use self::dump::Contents;

/// Nothing expires, however old a dump is.
const SETTINGS: &str = "
    retention = { commands = '36000d', errors = '36000d', audit = '36000d' }
    timeouts = { operation_timeout = '36000d', overdue_after = '1s' }
    commands = { unavailable_after = '36000d', max_attempts = 2, retry_delay = '10ms', grace = '9s' }";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("releases")
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// Moves the day on which a dump was made to one that has passed by any machine's clock, so that its leases have lapsed.
fn backdating(sql: &str) -> impl Fn(&str) -> String + use<> {
    let installed_on = sql.split_once("insert into ackwell.migrations").unwrap().1.split_once("+00'").unwrap().0;
    let day = installed_on.rsplit_once('\'').unwrap().1[..10].to_owned();
    move |text| text.replace(&day, "2026-04-01")
}

/// Loads a dump, in which no table may be empty, and migrates it, by which no value may be lost.
async fn open(sql: &str) -> Stage {
    let stage = Stage::new().await;
    let mut db = dump::load(&stage, sql).await;
    let before = Contents::of(&mut db).await;
    assert_eq!(before.empty_tables(), [""; 0], "`work` must leave rows in every table");
    schema::migrate(&mut db, "ackwell").await.expect("migrating the dump");
    assert_eq!(before.lost_in(&Contents::of(&mut db).await), [""; 0], "a migration has lost these");
    stage
}

fn assert_migrations_unchanged(file: &Path) {
    let edited = dump::edited_migrations(&read(file));
    let remedy = "undo that and add a migration; or, if that version was never released, remove its dump";
    assert!(edited.is_empty(), "{edited:?} changed after {} was made: {remedy}", file.display());
}

#[test]
fn no_released_migration_is_edited() {
    files_under(&folder(), &["sql"]).iter().for_each(|file| assert_migrations_unchanged(file));
    assert_eq!(dump::migrations().len() as i64, schema::latest(), "migrations must be numbered from 1, with no gap");
}

#[tokio::test]
async fn the_api_says_of_every_releases_database_what_that_release_said() {
    for file in files_under(&folder(), &["sql"]) {
        println!("{}", file.display());
        let (sql, answers) = (read(&file), read(&file.with_extension("json")));
        let backdate = backdating(&sql);
        answers::assert_same(&open(&backdate(&sql)).await, &answers, backdate).await;
    }
}

#[tokio::test]
async fn a_worker_finishes_what_every_release_left_unfinished() {
    for file in files_under(&folder(), &["sql"]) {
        println!("{}", file.display());
        let sql = read(&file);
        finish::all(&open(&upgrade::with_pooled_command(backdating(&sql)(&sql))).await).await;
    }
}

/// It runs with the other tests, so that the next release finds it working, and a new table cannot be left out.
#[tokio::test]
async fn this_version_can_be_dumped_with_every_kind_of_record() {
    let (sql, original) = work::dump().await;
    let stage = open(&sql).await;
    let loaded = Contents::of(&mut stage.db().acquire().await.unwrap()).await;
    assert_eq!(original.lost_in(&loaded), [""; 0], "the dump has lost these");
    let answers = answers::record(&stage).await;
    finish::all(&open(&sql).await).await;
    if std::env::var_os("UPDATE_DUMP").is_some() {
        let file = folder().join(concat!(env!("CARGO_PKG_VERSION"), ".sql"));
        if file.exists() {
            assert_migrations_unchanged(&file);
        }
        fs::write(file.with_extension("json"), answers).unwrap();
        fs::write(file, sql).unwrap();
    }
}

#[tokio::test]
async fn a_migration_that_loses_a_value_is_found_out() {
    let (stage, sql) = (Stage::new().await, read(&files_under(&folder(), &["sql"])[0]));
    let mut db = dump::load(&stage, &sql).await;
    let before = Contents::of(&mut db).await;
    let careless = "alter table ackwell.audit add note text;
                    alter table ackwell.command_runs drop host;
                    update ackwell.events set data = data::jsonb::json where type = 'Credited';
                    drop table ackwell.alerts";
    sqlx::raw_sql(careless).execute(&mut db).await.unwrap();
    let lost = before.lost_in(&Contents::of(&mut db).await);
    let mut tables: Vec<_> = lost.iter().filter_map(|row| row.split(' ').next()).collect();
    tables.dedup();
    assert_eq!(tables, ["alerts", "command_runs", "events"]);
    assert_eq!(dump::edited_migrations(&sql.replace("create table ackwell.audit", "")), ["0001_fleet.sql"]);
}
