//! The database server, and Ackwell's schema in it.

use std::time::Duration;

use ackwell_store::{
    Db, Incompatibility, Result, Store, StoreError,
    doctor::{self, OpenTransaction, Server},
    schema, within,
};
use chrono::Utc;

use super::{
    findings::{Findings, Known},
    fleet,
};
use crate::settings::Values;

const OLD_TRANSACTION_SECONDS: f64 = 60.0;
const MAX_SKEW_MILLISECONDS: i64 = 2000;

/// `None` if the database could not tell.
pub(super) async fn examine(found: &mut Findings, store: &Store, settings: &Values) -> Option<Known> {
    let address = store.address();
    let connected = match store.incompatibility().await {
        Ok(Some(reason)) => {
            let check = match reason {
                Incompatibility::TooOld { .. } => "database.version",
                Incompatibility::TransactionPooler => "database.pooler",
            };
            found.problem(check, reason.summary(), reason.remedy());
            return None;
        }
        Ok(None) => store.dedicated().await,
        Err(error) => Err(error),
    };
    let mut db = match connected {
        Ok(db) => db,
        Err(error) => {
            let remedy = match error.to_string() {
                cause if cause.contains("unsupported startup parameter") => {
                    "Add that parameter to PgBouncer's ignore_startup_parameters, and use pool_mode = session."
                }
                _ => "Check that PostgreSQL runs, and the host, port, user, password and database in `database_url`.",
            };
            found.problem("database", format!("cannot connect to PostgreSQL at {address}: {error}"), remedy);
            return None;
        }
    };
    let known = within(Duration::from_secs(60), read(found, &mut db, &address, settings)).await;
    known.unwrap_or_else(|error| {
        let remedy = "Check PostgreSQL's log, and that this role may use the schema `ackwell`.";
        found.problem("database", format!("the checks could not be completed: {error}"), remedy);
        None
    })
}

async fn read(found: &mut Findings, db: &mut Db, address: &str, settings: &Values) -> Result<Option<Known>> {
    let server = doctor::server(db).await?;
    found.ok("database", format!("PostgreSQL {} at {address}", server.version));
    judge_server(found, &server, settings.database_connections);
    judge_transaction(found, doctor::oldest_transaction(db).await?);

    let (before, theirs, after) = (Utc::now(), doctor::clock(db).await?, Utc::now());
    judge_skew(found, (theirs - theirs.clamp(before, after.max(before))).num_milliseconds());

    let version = schema::version(db).await?;
    if version < schema::latest() {
        let summary = match version {
            0 => "Ackwell's schema is not there yet".to_owned(),
            _ => format!("the schema is at version {version}, and this program needs {}", schema::latest()),
        };
        match server.may_migrate {
            true => found.advice(
                "database.schema",
                summary,
                "Run `ackwell migrate`, or start a worker, which migrates at startup.",
            ),
            false => {
                found.problem("database.schema", summary, "Run `ackwell migrate` as a role that may create tables.")
            }
        }
        return Ok((version == 0).then(Known::default));
    }
    match schema::check(db, &settings.fleet).await {
        Err(StoreError::Unusable(text)) => {
            let (summary, remedy) = text.rsplit_once(": ").unwrap_or((&text, "use another database"));
            found.problem("database.schema", summary, format!("To use it, {remedy}."));
            return Ok(None);
        }
        checked => checked?,
    }
    found.ok("database.schema", format!("version {version}, and it belongs to this fleet"));
    fleet::examine(found, db, settings).await.map(Some)
}

fn judge_server(found: &mut Findings, server: &Server, per_worker: u32) {
    if server.encoding != "UTF8" {
        let summary = format!("the encoding is {}, in which some text cannot be stored", server.encoding);
        found.advice("database.encoding", summary, "Use a database that was created with ENCODING 'UTF8'.");
    }
    let writable = "database.writable";
    if server.is_standby {
        found.problem(writable, "the server is a read-only standby", "Point `database_url` at the primary.");
    } else if server.is_read_only {
        let remedy = "Turn off default_transaction_read_only for the server, the database or the role.";
        found.problem(writable, "it is read-only", remedy);
    } else if server.closed_tables > 0 {
        let remedy = "GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ackwell TO the role.";
        found.problem(
            writable,
            format!("this role may not write {} of Ackwell's tables", server.closed_tables),
            remedy,
        );
    } else {
        found.ok(writable, "it takes writes");
    }
    if !server.is_durable {
        let summary = "commits do not wait for the disk, so a crash can lose acknowledged messages";
        found.advice("database.durability", summary, "Turn on fsync.");
    }
    if !server.autovacuum {
        found.advice("database.vacuum", "autovacuum is off, so the queue tables only grow", "Turn on autovacuum.");
    }
    let summary = format!("{} more are allowed, and a worker opens up to {per_worker}", server.free_connections.max(0));
    if server.free_connections < per_worker.into() {
        let remedy = "Before you add a worker, raise max_connections or the CONNECTION LIMIT, or lower \
                      `database_connections`.";
        found.advice("database.connections", summary, remedy);
    } else {
        found.ok("database.connections", summary);
    }
}

fn judge_transaction(found: &mut Findings, oldest: Option<OpenTransaction>) {
    let check = "database.transactions";
    let Some(OpenTransaction { pid, user, application, database, state, seconds }) =
        oldest.filter(|oldest| oldest.seconds >= OLD_TRANSACTION_SECONDS)
    else {
        return found.ok(check, "none that this role can see has been open for a minute");
    };
    let age = humantime::format_duration(Duration::from_secs(seconds as u64));
    let summary = format!(
        "session {pid} (user `{user}`, application `{application}`, database `{database}`, {state}) has had a \
         transaction open for {age}. Dead rows pile up behind it, and slow the queues"
    );
    found.advice(check, summary, format!("Let it finish, or end it: select pg_terminate_backend({pid});"));
}

fn judge_skew(found: &mut Findings, milliseconds: i64) {
    if milliseconds.abs() <= MAX_SKEW_MILLISECONDS {
        return found.ok("database.clock", "it agrees with this machine's");
    }
    let (seconds, side) = (milliseconds.abs() / 1000, if milliseconds > 0 { "ahead of" } else { "behind" });
    let summary = format!("it is {seconds} s {side} this machine's, and due times follow the database's clock");
    found.advice("database.clock", summary, "Synchronize both clocks with NTP.");
}

#[cfg(test)]
mod tests {
    use super::{super::Level, *};

    #[test]
    fn only_an_old_transaction_is_named() {
        let mut found = Findings::default();
        for seconds in [5.0, 125.0] {
            let [user, application, database, state] = ["ada", "psql", "shop", "idle in transaction"].map(Into::into);
            judge_transaction(
                &mut found,
                Some(OpenTransaction { pid: 77, user, application, database, state, seconds }),
            );
        }
        assert_eq!([found.0[0].level, found.0[1].level], [Level::Ok, Level::Advice]);
        assert!(["77", "ada", "psql", "2m 5s"].iter().all(|word| found.0[1].summary.contains(word)), "{found:?}");
    }

    #[test]
    fn skew_is_told_with_its_direction() {
        let mut found = Findings::default();
        [-1500, -9000].into_iter().for_each(|milliseconds| judge_skew(&mut found, milliseconds));
        assert_eq!(found.0[0].level, Level::Ok);
        assert!(found.0[1].summary.contains("9 s behind"), "{found:?}");
    }
}
