//! The row of a failure. It is changed by locking it, deciding in Rust, and saving it.

use ackwell_messages::{
    failure::{Attempt, Standing, Status},
    text,
};
use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, FromRow};
use uuid::Uuid;

use crate::{Db, Result, column};

/// Named one by one, so that a newer release may add columns under a running worker.
pub(super) const COLUMNS: &str = "id, class_id, message_key, attempt_key, sent_at, failed_at, received_at, modified_at,
    acknowledged_at, attempts, size, trigger_key, token, edit_of, edited_as, replay_id, status, message_id, summary,
    problem, possible_duplicate_of";

/// The migration describes the columns.
#[derive(Clone, Debug, PartialEq, Eq, FromRow)]
pub struct Record {
    pub id: Uuid,
    pub class_id: Uuid,
    pub message_key: i64,
    pub attempt_key: i64,
    pub sent_at: DateTime<Utc>,
    pub failed_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    pub modified_at: DateTime<Utc>,
    pub acknowledged_at: Option<DateTime<Utc>>,
    pub attempts: i32,
    pub size: i32,
    pub trigger_key: Option<Uuid>,
    pub token: Option<Uuid>,
    pub edit_of: Option<Uuid>,
    pub edited_as: Option<Uuid>,
    pub replay_id: Option<Uuid>,
    #[sqlx(try_from = "String")]
    pub status: Status,
    pub message_id: String,
    pub summary: String,
    pub problem: Option<String>,
    pub possible_duplicate_of: Option<Uuid>,
}

impl Record {
    /// A failure with this one attempt.
    pub fn of(attempt: &Attempt) -> Self {
        Self {
            id: attempt.failure,
            class_id: attempt.class.id(),
            message_key: text::short_key(&attempt.message_id),
            attempt_key: attempt.key,
            sent_at: attempt.sent_at.unwrap_or(attempt.failed_at),
            failed_at: attempt.failed_at,
            received_at: attempt.received_at,
            modified_at: attempt.received_at,
            acknowledged_at: None,
            attempts: 1,
            size: attempt.message.size().try_into().unwrap_or(i32::MAX),
            trigger_key: attempt.trigger_key,
            token: attempt.token,
            edit_of: attempt.edit_of,
            edited_as: None,
            replay_id: None,
            status: Status::Unresolved,
            message_id: text::truncate(&attempt.message_id, 255).to_owned(),
            summary: attempt.summary.clone(),
            problem: None,
            possible_duplicate_of: attempt.possible_duplicate_of,
        }
    }

    fn standing(&self) -> Standing {
        Standing { status: self.status, failed_at: self.failed_at, acknowledged_at: self.acknowledged_at }
    }

    /// Adds an attempt that was not known before. Returns whether it is now the latest.
    ///
    /// One that `holds` an aggregate is the latest and unresolved whatever the clocks say, as commands wait for it.
    pub(super) fn fail(&mut self, attempt: &Attempt, holds: bool) -> bool {
        let mut standing = self.standing();
        let latest = standing.fail(attempt.failed_at, attempt.is_replay()) || holds;
        let status = if holds { Status::Unresolved } else { standing.status };
        self.attempts += 1;
        self.edit_of = self.edit_of.or(attempt.edit_of);
        if latest {
            let Self { attempts, edit_of, acknowledged_at, possible_duplicate_of, .. } = *self;
            *self = Self { status, attempts, edit_of, acknowledged_at, possible_duplicate_of, ..Self::of(attempt) };
        }
        latest
    }

    /// Returns whether this is the first acknowledgement that the replay of its latest attempt succeeded.
    pub(super) fn acknowledge(&mut self, at: DateTime<Utc>) -> bool {
        let mut standing = self.standing();
        let succeeded = standing.acknowledge(at);
        (self.status, self.acknowledged_at) = (standing.status, standing.acknowledged_at);
        if succeeded {
            (self.replay_id, self.problem) = (None, None);
        }
        succeeded
    }
}

/// Locks those of the failures that exist, and returns them by id.
pub async fn lock(db: &mut Db, ids: &[Uuid]) -> Result<Vec<Record>> {
    let statement = format!("select {COLUMNS} from ackwell.failures where id = any($1) order by id for update");
    Ok(sqlx::query_as(AssertSqlSafe(statement)).bind(ids).fetch_all(db).await?)
}

/// Writes back failures that this transaction has locked.
pub async fn save(db: &mut Db, records: &[Record]) -> Result<()> {
    // An upsert finds its rows by the key whatever the planner believes, which an update from a list does not.
    let overwrite = "do update set (class_id, message_key, attempt_key, sent_at, failed_at, received_at, modified_at,
            acknowledged_at, attempts, size, trigger_key, token, edit_of, edited_as, replay_id, status, message_id,
            summary, problem)
        = (excluded.class_id, excluded.message_key, excluded.attempt_key, excluded.sent_at, excluded.failed_at,
            excluded.received_at, now(), excluded.acknowledged_at, excluded.attempts, excluded.size,
            excluded.trigger_key, excluded.token, excluded.edit_of, excluded.edited_as, excluded.replay_id,
            excluded.status, excluded.message_id, excluded.summary, excluded.problem)";
    write(db, records, overwrite).await.map(drop)
}

/// Adds the failures that are new, and returns their ids. Pass them sorted by id.
pub(super) async fn add(db: &mut Db, records: &[Record]) -> Result<Vec<Uuid>> {
    write(db, records, "do nothing returning id").await
}

async fn write(db: &mut Db, records: &[Record], on_conflict: &'static str) -> Result<Vec<Uuid>> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let statement = format!(
        "insert into ackwell.failures ({COLUMNS})
         select * from unnest($1::uuid[], $2::uuid[], $3::bigint[], $4::bigint[], $5::timestamptz[], $6::timestamptz[],
             $7::timestamptz[], $8::timestamptz[], $9::timestamptz[], $10::int[], $11::int[], $12::uuid[], $13::uuid[],
             $14::uuid[], $15::uuid[], $16::uuid[], $17::text[], $18::text[], $19::text[], $20::text[],
             $21::uuid[])
         on conflict (id) {on_conflict}"
    );
    Ok(sqlx::query_scalar(AssertSqlSafe(statement))
        .bind(column(records, |record| record.id))
        .bind(column(records, |record| record.class_id))
        .bind(column(records, |record| record.message_key))
        .bind(column(records, |record| record.attempt_key))
        .bind(column(records, |record| record.sent_at))
        .bind(column(records, |record| record.failed_at))
        .bind(column(records, |record| record.received_at))
        .bind(column(records, |record| record.modified_at))
        .bind(column(records, |record| record.acknowledged_at))
        .bind(column(records, |record| record.attempts))
        .bind(column(records, |record| record.size))
        .bind(column(records, |record| record.trigger_key))
        .bind(column(records, |record| record.token))
        .bind(column(records, |record| record.edit_of))
        .bind(column(records, |record| record.edited_as))
        .bind(column(records, |record| record.replay_id))
        .bind(column(records, |record| record.status.name()))
        .bind(column(records, |record| record.message_id.as_str()))
        .bind(column(records, |record| record.summary.as_str()))
        .bind(column(records, |record| record.problem.as_deref()))
        .bind(column(records, |record| record.possible_duplicate_of))
        .fetch_all(db)
        .await?)
}
