//! A database as plain SQL, and as values to compare. It needs neither pg_dump nor psql.

use std::{collections::BTreeMap, fmt::Write, path::Path};

use ackwell_tests::{Stage, files_under};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row as _};

/// The columns that a migration may change or remove. Add one here when its values have moved elsewhere, and see to it
/// that the API's answers or `finish` show them there.
const MAY_CHANGE: &[(&str, &str)] = &[
    ("fleet", "oldest_version"),
    // The migration gives these lanes their heads.
    ("command_lanes_to_check", "id"),
    ("command_lanes_to_check", "lane"),
    // A time to come moves to `due_at`, and a permit to `permits`.
    ("command_queue", "available_at"),
    ("command_queue", "permit"),
    ("command_queue", "permit_slot"),
    // The outcomes are counted again, for each type.
    ("command_tally", "status"),
    ("command_tally", "count"),
];

/// So that a value is written the same way on every server.
const SPELLING: &str = "set timezone = 'UTC'; set datestyle = 'ISO'; set bytea_output = 'escape'";

const MIGRATION: &str = "\n-- Migration ";
const END: &str = "-- End of the migration\n";

/// The migrator makes this table itself.
const PREAMBLE: &str = "begin;
create schema ackwell;
create table ackwell.migrations (
    version bigint primary key, description text not null, installed_on timestamptz not null default now(),
    success boolean not null, checksum bytea not null, execution_time bigint not null
);
";

/// Each migration's file name and text.
pub fn migrations() -> BTreeMap<String, String> {
    let files = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../store/migrations"), &["sql"]);
    files.iter().map(|file| (file.file_name().unwrap().to_str().unwrap().into(), super::read(file))).collect()
}

/// The migrations in a dump whose files no longer have the same text.
pub fn edited_migrations(dump: &str) -> Vec<String> {
    let (now, then) = (migrations(), dump.split(MIGRATION).skip(1));
    let then: Vec<_> = then.map(|part| part.split_once(END).unwrap().0.split_once('\n').unwrap()).collect();
    assert!(!then.is_empty(), "the dump has no migrations");
    let edited = then.into_iter().filter(|(name, text)| now.get(*name).is_none_or(|now| now != text));
    edited.map(|(name, _)| name.to_owned()).collect()
}

/// Returns the connection that it used.
pub async fn load(stage: &Stage, dump: &str) -> PgConnection {
    let mut db = PgConnection::connect(&stage.database_url()).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(dump)).execute(&mut db).await.expect("loading the dump");
    db
}

/// Values as SQL literals, by column.
type Row = BTreeMap<String, String>;

/// The rows of every table, without generated columns.
pub struct Contents {
    tables: BTreeMap<String, Vec<Row>>,
    sequences: Vec<(String, i64)>,
}

impl Contents {
    pub async fn of(db: &mut PgConnection) -> Self {
        sqlx::raw_sql(SPELLING).execute(&mut *db).await.unwrap();
        let listing =
            "select relname::text, array_agg(attname::text) from pg_class c join pg_attribute on attrelid = c.oid
                       where relnamespace = 'ackwell'::regnamespace and relkind = 'r'
                         and attnum > 0 and not attisdropped and attgenerated = '' group by 1";
        let listed: Vec<(String, Vec<String>)> = sqlx::query_as(listing).fetch_all(&mut *db).await.unwrap();
        let mut tables = BTreeMap::new();
        for (table, columns) in listed {
            let literals: Vec<_> = columns.iter().map(|name| format!("quote_nullable(\"{name}\"::text)")).collect();
            let select = format!("select {} from ackwell.{table}", literals.join(", "));
            let rows = sqlx::raw_sql(AssertSqlSafe(select)).fetch_all(&mut *db).await.unwrap();
            let rows = rows.iter().map(|row| columns.iter().cloned().zip((0..).map(|at: usize| row.get(at))).collect());
            tables.insert(table, rows.collect());
        }
        let used = "select sequencename::text, last_value from pg_sequences
                    where schemaname = 'ackwell' and last_value is not null order by 1";
        Self { tables, sequences: sqlx::query_as(used).fetch_all(db).await.unwrap() }
    }

    pub fn empty_tables(&self) -> Vec<&str> {
        self.tables.iter().filter(|(_, rows)| rows.is_empty()).map(|(table, _)| table.as_str()).collect()
    }

    /// The rows that `later` does not have with all their values. It may have more rows and columns.
    pub fn lost_in(&self, later: &Self) -> Vec<String> {
        let mut lost = Vec::new();
        for (table, rows) in &self.tables {
            let mut left: Vec<_> = later.tables.get(table).into_iter().flatten().collect();
            for row in rows {
                let kept = || row.iter().filter(|(column, _)| !MAY_CHANGE.contains(&(table.as_str(), column.as_str())));
                match left.iter().position(|other| kept().all(|(column, value)| other.get(column) == Some(value))) {
                    Some(found) => _ = left.swap_remove(found),
                    None if kept().next().is_none() => {}
                    None => lost.push(format!("{table} {row:?}")),
                }
            }
        }
        lost
    }

    /// The schema, as the migrations make it, and the rows.
    pub fn to_sql(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        let mut sql = format!("-- A database of Ackwell {version}, made by tests/tests/it/release. Do not edit it.\n");
        sql += PREAMBLE;
        for (name, text) in migrations() {
            write!(sql, "{MIGRATION}{name}\n{text}{END}").unwrap();
        }
        sql += "\n-- The tallies are in the dump, so the triggers that keep them must not fire.\n";
        sql += "set local session_replication_role = replica;\n";
        for (table, rows) in self.tables.iter().filter(|(_, rows)| !rows.is_empty()) {
            let columns = Vec::from_iter(rows[0].keys().map(|name| format!("\"{name}\""))).join(", ");
            let values = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.values().cloned()).join(", ")));
            writeln!(sql, "\ndelete from ackwell.{table};").unwrap();
            writeln!(sql, "insert into ackwell.{table} ({columns}) overriding system value values").unwrap();
            writeln!(sql, "({});", values.join("),\n(")).unwrap();
        }
        for (sequence, value) in &self.sequences {
            write!(sql, "\nselect setval('ackwell.{sequence}', {value});").unwrap();
        }
        sql + "\ncommit;\n"
    }
}
