//! The classes of Ackwell's advisory locks: the first of the two keys, which keeps them apart from each other and,
//! being unusual numbers, from an application's.

const BASE: i32 = 0x41CB_0000;

pub(crate) const SCHEMA: i32 = BASE + 1;
/// Held while an ordered queue's commands are recorded, so that its batches commit one after another.
pub(crate) const COMMAND_INGEST: i32 = BASE + 2;
pub(crate) const COMMAND_TYPES: i32 = BASE + 3;
pub(crate) const COMMAND_LANES: i32 = BASE + 4;
pub(crate) const LIMITS: i32 = BASE + 5;
pub(crate) const SAGAS: i32 = BASE + 6;
pub(crate) const FAILURES: i32 = BASE + 7;
pub(crate) const BATCHES: i32 = BASE + 8;
pub(crate) const SAGA_TIMERS: i32 = BASE + 9;
/// `ackwell.complete` holds this for its command, only so that others can find its session.
pub(crate) const COMPLETING: i32 = BASE + 10;

/// Keys share this many locks in a class. PostgreSQL's lock table is small and of a fixed size, so a fleet must not be
/// able to ask for one lock per key.
const BUCKETS: i64 = 1024;

pub(crate) fn bucket(key: i64) -> i32 {
    key.rem_euclid(BUCKETS) as i32
}

/// Takes the locks of some keys until the transaction ends. Every caller takes them in the same order.
///
/// Read what the locks guard in a later statement: this one's snapshot is older than the locks.
pub(crate) async fn take(db: &mut crate::Db, class: i32, keys: impl IntoIterator<Item = i64>) -> crate::Result<()> {
    let mut buckets: Vec<i32> = keys.into_iter().map(bucket).collect();
    buckets.sort_unstable();
    buckets.dedup();
    if !buckets.is_empty() {
        sqlx::query("select count(pg_advisory_xact_lock($1, bucket)) from unnest($2::int[]) bucket")
            .bind(class)
            .bind(buckets)
            .execute(db)
            .await?;
    }
    Ok(())
}
