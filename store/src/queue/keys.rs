//! Applies the rule of [`ackwell_messages::keys`] to the queue. Commands with one key are kept from running together by a
//! built-in limit, and not here.

use std::collections::{BTreeMap, HashMap};

use ackwell_messages::{
    flow::Key,
    keys::{Arrived, Holder, Times, arrive},
    text,
};
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use super::{Group, Lane, Seq, expiry::withdraw};
use crate::{Db, Result, column};

/// A key of one tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct KeyId(pub Uuid);

impl KeyId {
    pub fn of(tenant: Option<&str>, key: &str) -> Self {
        Self(text::key(&format!("{}\n{key}", tenant.unwrap_or_default())))
    }

    /// Whoever locks several rows with keys takes these locks first, so that no two transactions lock them crosswise.
    pub(super) fn lock(self) -> Lane {
        Lane(self.0.as_u64_pair().0.cast_signed())
    }
}

/// The locks of these keys, and the lanes of the commands that have them now.
pub(super) async fn lanes_to_lock(db: &mut Db, keys: &[KeyId]) -> Result<Vec<Lane>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let statement = "select coalesce(lane, joins_lane) from ackwell.command_queue where command_key = any($1)";
    let lanes: Vec<Option<Lane>> = sqlx::query_scalar(statement).bind(keys).fetch_all(db).await?;
    Ok(lanes.into_iter().flatten().chain(keys.iter().map(|key| key.lock())).collect())
}

/// The commands that have some keys, while a batch arrives.
#[derive(Default)]
pub(super) struct Holders {
    by_key: HashMap<KeyId, Vec<Holder<Seq>>>,
    /// The commands that do not start again, each with the one that replaces it, or with none if it is canceled.
    displaced: BTreeMap<Seq, Option<Seq>>,
}

#[derive(FromRow)]
struct Row {
    seq: Seq,
    command_key: KeyId,
    is_running: bool,
    is_new: bool,
    first_arrival: DateTime<Utc>,
    queued_at: DateTime<Utc>,
}

impl Holders {
    /// Locks their rows. The keys must be locked. The commands in `ending` are left out, as this transaction ends them.
    pub async fn lock(db: &mut Db, keys: &[KeyId], ending: &[Seq]) -> Result<Self> {
        let mut holders = Self::default();
        if keys.is_empty() {
            return Ok(holders);
        }
        let rows: Vec<Row> = sqlx::query_as(
            "select seq, command_key, worker is not null as is_running, first_arrival, queued_at,
                    state in ('ready', 'delayed') and attempts = 0 as is_new
             from ackwell.command_queue
             where command_key = any($1) and first_arrival is not null and state <> 'held' and not cancel_requested
               and (worker is not null or expires_at is null or expires_at > now())
               and canceled_because is null and seq <> all($2)
             order by seq + 0 for no key update",
        )
        .bind(keys)
        .bind(ending)
        .fetch_all(db)
        .await?;
        for Row { seq, command_key, is_running, is_new, first_arrival, queued_at } in rows {
            let times = is_new.then_some(Times { first_arrival, due: queued_at });
            holders.by_key.entry(command_key).or_default().push(Holder { command: seq, is_running, times });
        }
        Ok(holders)
    }

    pub fn cancel(&mut self, key: KeyId) {
        let holders = self.by_key.remove(&key).into_iter().flatten();
        self.displaced.extend(holders.map(|holder| (holder.command, None)));
    }

    /// Returns the command's times, unless it gives way.
    pub fn arrive(&mut self, seq: Seq, id: KeyId, key: &Key, due: DateTime<Utc>, now: DateTime<Utc>) -> Option<Times> {
        match arrive(self.by_key.entry(id).or_default(), seq, key, due, now) {
            Arrived::GivesWay(first) => _ = self.displaced.insert(seq, Some(first)),
            Arrived::Waits(times, replaced) => {
                self.displaced.extend(replaced.into_iter().map(|old| (old, Some(seq))));
                return Some(times);
            }
        }
        None
    }

    /// Has a command give way if one that was recorded after it has the key. Returns whether it does.
    pub fn yield_to_newer(&mut self, seq: Seq, id: KeyId) -> bool {
        let newest = self.by_key.get(&id).and_then(|holders| holders.last()).map(|holder| holder.command);
        newest.filter(|newest| *newest > seq).inspect(|newest| _ = self.displaced.insert(seq, Some(*newest))).is_some()
    }

    /// Ends the displaced commands, which must all be in the queue. Returns the groups of the new heads.
    pub async fn displace(self, db: &mut Db) -> Result<Vec<Group>> {
        if self.displaced.is_empty() {
            return Ok(Vec::new());
        }
        let (seqs, successors): (Vec<Seq>, Vec<Option<Seq>>) = self.displaced.into_iter().unzip();
        sqlx::query(
            "update ackwell.command_queue q
             set expires_at = '-infinity', replaced_by = (select id from ackwell.commands where seq = d.successor),
                 canceled_because = case when d.successor is null then 'Handler' else 'Replaced' end
             from unnest($1::bigint[], $2::bigint[]) as d (seq, successor) where q.seq between d.seq and d.seq",
        )
        .bind(&seqs)
        .bind(column(&successors, |successor| successor.map(|seq| seq.0)))
        .execute(&mut *db)
        .await?;
        Ok(withdraw(db, &seqs).await?.1)
    }
}
