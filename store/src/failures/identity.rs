//! Looks up the failures that attempts could belong to.

use std::collections::{HashMap, HashSet};

use ackwell_messages::failure::{
    Attempt, Details,
    identity::{self, Identity, Known},
};
use sqlx::FromRow;
use uuid::Uuid;

use super::attempts::read_whole;
use crate::{Db, Result};

#[derive(FromRow)]
struct Row {
    id: Uuid,
    source: String,
    properties: Vec<u8>,
    attempt_key: i64,
    body_start: Vec<u8>,
    body_size: i32,
    body_digest: Vec<u8>,
    keys: Vec<i64>,
    replayed_to: Vec<String>,
    is_replayed: bool,
}

/// Gives each attempt its failure and its key, and returns the failures that do not exist yet.
pub(super) async fn assign(db: &mut Db, attempts: &mut [Attempt]) -> Result<HashSet<Uuid>> {
    if attempts.is_empty() {
        return Ok(HashSet::new());
    }
    let candidates: HashSet<Uuid> = attempts.iter().flat_map(Attempt::candidates).collect();
    let rows: Vec<Row> = sqlx::query_as(
        "select f.id, a.source, a.properties, f.attempt_key, substr(a.body, 1, $2) as body_start,
                octet_length(a.body) as body_size, sha256(a.body) as body_digest,
                array(select key from ackwell.failure_attempts where failure_id = f.id) as keys,
                array(select distinct routing_key from ackwell.replays where failure_id = f.id) as replayed_to,
                coalesce((select max(after_attempts) from ackwell.replays where failure_id = f.id) >= f.attempts, false)
                    as is_replayed
         from unnest($1::uuid[]) as wanted (id),
              lateral (select id, attempt_key, attempts from ackwell.failures where id = wanted.id limit 1) f,
              lateral (select source, properties, body from ackwell.failure_attempts
                       where failure_id = f.id and key = f.attempt_key limit 1) a",
    )
    .bind(Vec::from_iter(candidates))
    .bind(Details::BODY_START_BYTES as i32)
    .fetch_all(&mut *db)
    .await?;
    let (mut known, mut wanted) = (HashMap::new(), Vec::new());
    for row in rows {
        let message = crate::message(row.properties, row.body_start)?;
        if Details::needs_body(&message) {
            wanted.push((row.id, row.attempt_key, row.body_size));
        }
        let identity = Identity::with_digest(&message, &row.source, &row.body_digest);
        let (keys, replayed_to, is_replayed) = (row.keys, row.replayed_to, row.is_replayed);
        known.insert(row.id, Known { identity, keys, replayed_to, is_replayed });
    }
    // Some frameworks keep the id and the origin in the body, so those attempts are read again, whole.
    for ((id, _), identity) in read_whole(db, &wanted, Identity::of).await? {
        known.entry(id).and_modify(|known| known.identity = identity);
    }
    let existing: HashSet<Uuid> = known.keys().copied().collect();
    identity::assign(attempts, &mut known);
    Ok(known.into_keys().filter(|id| !existing.contains(id)).collect())
}
