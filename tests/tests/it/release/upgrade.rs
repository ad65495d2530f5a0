//! The step from 0.1.0, whose workers must be stopped first.

use ackwell_store::schema;
use ackwell_tests::{Stage, WorkerProcess, until, within_deadline};
use sqlx::PgConnection;
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;

use super::{Contents, backdating, dump, folder, read, shop};
use crate::cli::PROGRAM;

const HEARTBEAT: &str = "update ackwell.workers set seen_at = now(), alive_until = now() + interval '5 s'";

/// The dump of 0.1.0 has no command in a worker's pool. This adds one, with the values that 0.1.0 writes for it.
pub fn with_pooled_command(dump: String) -> String {
    if dump.contains("'pooled'") {
        return dump;
    }
    let message = shop::pooled_command();
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let (properties, body, size) = (hex(&message.encode_properties()), hex(&message.body), message.size());
    format!(
        "{dump}
         insert into ackwell.commands (seq, key, aggregate_key, heavy, id, type, aggregate, queue, properties, body)
         values (nextval('ackwell.command_order'), ackwell.key('pooled'), ackwell.short_key('account-8'), true,
                 'pooled', 'Heavy', 'account-8', 'ackwell.heavy', '\\x{properties}', '\\x{body}');
         insert into ackwell.command_queue
             (seq, position, type_key, queued_at, epoch, lease_until, started_at, worker, size, class, routed, state)
         select currval('ackwell.command_order'), 0, type_key, queued_at, nextval('ackwell.command_epochs'),
                lease_until, started_at, worker, {size}, 1, true, 'pooled'
         from ackwell.command_queue where permit = 'heavy'"
    )
}

/// A database of 0.1.0 whose worker has just reported in.
async fn in_use() -> (Stage, PgConnection) {
    let (stage, sql) = (Stage::new().await, read(&folder().join("0.1.0.sql")));
    let mut db = dump::load(&stage, &backdating(&sql)(&sql)).await;
    sqlx::query(HEARTBEAT).execute(&mut db).await.unwrap();
    (stage, db)
}

#[tokio::test]
async fn the_migration_refuses_beside_a_live_worker_and_changes_nothing() {
    let (stage, mut db) = in_use().await;
    let before = Contents::of(&mut db).await;
    let pool = stage.db().clone();
    let _old_worker = AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            sqlx::query(HEARTBEAT).execute(&pool).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    }));

    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(""));
    let settings = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&settings, stage.settings("")).unwrap();
    let migrate = Command::new(PROGRAM).args(["migrate", "--config"]).arg(settings.path()).kill_on_drop(true).output();
    let migrate = within_deadline("`migrate` to end", migrate).await.unwrap();
    let refusals =
        [(worker.exited().await, worker.log_text()), (migrate.status, String::from_utf8(migrate.stderr).unwrap())];
    for (status, text) in refusals {
        assert_eq!(status.code(), Some(1), "{text}");
        for part in ["vm (pid 6243)", "Stop every 0.1.0 worker, then start the new ones or run `ackwell migrate`"] {
            assert!(text.contains(part), "no `{part}` in: {text}");
        }
    }

    assert_eq!(schema::version(&mut db).await.unwrap(), 8);
    assert_eq!(oldest_version(&mut db).await, 1);
    let mut changed = before.lost_in(&Contents::of(&mut db).await);
    changed.retain(|row| !row.starts_with("workers "));
    assert_eq!(changed, [""; 0]);
}

#[tokio::test]
async fn the_migration_waits_out_a_worker_that_was_just_killed_and_then_keeps_its_version_from_starting() {
    let (stage, mut db) = in_use().await;
    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(""));
    let waiting = "select exists (select from pg_stat_activity
                                  where datname = current_database() and wait_event = 'PgSleep')";
    // The old worker lives until the migration has begun, and its last heartbeat counts for five seconds more.
    until("the migration to wait", async || {
        sqlx::query(HEARTBEAT).execute(stage.db()).await.unwrap();
        sqlx::query_scalar(waiting).fetch_one(stage.db()).await.unwrap()
    })
    .await;
    worker.ready().await;
    assert!(oldest_version(&mut db).await > 8, "0.1.0 knows version 8, and starts unless this is higher");
}

async fn oldest_version(db: &mut PgConnection) -> i64 {
    sqlx::query_scalar("select oldest_version from ackwell.fleet").fetch_one(db).await.unwrap()
}
