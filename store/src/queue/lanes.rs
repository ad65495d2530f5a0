//! Keeps exactly one head in every lane that has commands, and gives it the highest priority of its lane.
//!
//! Only a follower whose priority is above that of the command in front of it is marked as lending it, so a lane of one
//! priority pays nothing. The first command with the lane's highest priority is always such a follower, or the head.

use std::sync::LazyLock;

use ackwell_messages::Message;
use sqlx::AssertSqlSafe;

use super::{Group, Lane, Seq, era_of};
use crate::{Db, Result, column, locks};

/// The class that the row `q` has as the head of its lane.
pub(super) const CLASS_AS_HEAD: &str = "(q.class & 15) + 16 * greatest(q.class >> 4, (
    select lends from ackwell.command_queue where lane = q.lane and lends is not null order by lends desc limit 1))";

pub(super) async fn lock(db: &mut Db, lanes: &[Lane]) -> Result<()> {
    locks::take(db, locks::COMMAND_LANES, column(lanes, |lane| lane.0)).await
}

/// Gives each of these locked lanes a head, if it has none. Returns the groups of the new heads.
pub(super) async fn promote(db: &mut Db, lanes: &[Lane]) -> Result<Vec<Group>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "with promoted as (
                 update ackwell.command_queue q set position = 0, available_at = now(), class = {CLASS_AS_HEAD}
                 where seq = any(array(
                     select first.seq from unnest($1::bigint[]) as l (lane)
                     cross join lateral (
                         select seq, position from ackwell.command_queue where lane = l.lane and era = {}
                         order by position limit 1
                     ) first
                     where first.position > 0))
                 returning type_key, class)
             select distinct type_key, class from promoted",
            era_of("l.lane")
        )
    });
    if lanes.is_empty() {
        return Ok(Vec::new());
    }
    Ok(sqlx::query_as(STATEMENT.as_str()).bind(lanes).fetch_all(db).await?)
}

/// Raises the heads of these locked lanes to their followers' priority, and returns their new groups. A head whose row is
/// locked is being claimed or settled, and is left as it is.
pub(super) async fn lend_priority(db: &mut Db, lanes: &[Lane]) -> Result<Vec<Group>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "with raised as (
                 update ackwell.command_queue q set class = {CLASS_AS_HEAD}, gate = 0, is_put_back = true
                 where seq = any(array(
                     select head.seq from unnest($1::bigint[]) as l (lane)
                     cross join lateral (
                         select seq from ackwell.command_queue q where lane = l.lane and era = {} and position = 0
                           and class <> {CLASS_AS_HEAD} for no key update skip locked) head))
                 returning type_key, class)
             select distinct type_key, class from raised",
            era_of("l.lane")
        )
    });
    if lanes.is_empty() {
        return Ok(Vec::new());
    }
    Ok(sqlx::query_as(STATEMENT.as_str()).bind(lanes).fetch_all(db).await?)
}

/// Lets up to `limit` commands go on whose time has come. A delayed one joins the end of its lane, and a parked one its
/// old place. Returns the groups in which commands have become runnable.
pub async fn admit_due(db: &mut Db, limit: i64) -> Result<Vec<Group>> {
    let due: Vec<(Seq, Option<Lane>)> = sqlx::query_as(
        "select seq, joins_lane from ackwell.command_queue where due_at <= now() order by due_at, seq limit $1",
    )
    .bind(limit)
    .fetch_all(&mut *db)
    .await?;
    let (seqs, lanes): (Vec<Seq>, Vec<Lane>) = due.iter().filter_map(|(seq, lane)| Some((*seq, (*lane)?))).unzip();
    let mut runnable = join(db, &seqs, &lanes, true).await?;
    let heads = Vec::from_iter(due.iter().filter(|(_, lane)| lane.is_none()).map(|(seq, _)| *seq));
    if !heads.is_empty() {
        let admitted = sqlx::query_as::<_, Group>(
            "with admitted as (
                 update ackwell.command_queue set available_at = due_at, due_at = null, is_put_back = due_at < now() - interval '0.5 seconds'
                 where seq = any(array(
                     select q.seq from unnest($1::bigint[]) as due (seq) cross join lateral (
                         select seq from ackwell.command_queue
                         where seq = due.seq and coalesce(due_at <= now(), false) and joins_lane is null
                         for no key update skip locked) q))
                 returning type_key, class)
             select distinct type_key, class from admitted",
        );
        runnable.extend(admitted.bind(heads).fetch_all(db).await?);
    }
    Ok(runnable)
}

/// Puts the commands that are parked for these locked lanes right behind their heads, in the order of their arrival.
pub(super) async fn recall(db: &mut Db, lanes: &[Lane]) -> Result<()> {
    let statement = "select seq, joins_lane from ackwell.command_queue where joins_lane = any($1) and parked and joins_lane is not null";
    let parked: Vec<(Seq, Lane)> = sqlx::query_as(statement).bind(lanes).fetch_all(&mut *db).await?;
    let (seqs, lanes): (Vec<Seq>, Vec<Lane>) = parked.into_iter().unzip();
    join(db, &seqs, &lanes, false).await.map(drop)
}

/// The head of a lane.
#[derive(Debug)]
pub struct Head {
    pub lane: Lane,
    pub id: String,
    pub is_leased: bool,
    /// It has no body.
    pub message: Message,
}

/// Keeps any further command of these lanes from being leased until the transaction ends, and returns their heads.
pub async fn freeze_heads(db: &mut Db, lanes: &[Lane]) -> Result<Vec<Head>> {
    lock(db, lanes).await?;
    // A lease that passes to a follower meanwhile hides both from one statement, so it is read until it has been seen.
    let (mut heads, mut unseen) = (Vec::new(), lanes.to_vec());
    while !unseen.is_empty() {
        let rows: Vec<(Lane, Option<bool>, String, Vec<u8>)> = sqlx::query_as(AssertSqlSafe(format!(
            "select l.lane, head.is_leased, c.id, c.properties
             from unnest($1::bigint[]) as l (lane)
             cross join lateral (select seq from ackwell.command_queue where lane = l.lane and era = {} and position = 0
                                 limit 1) seen
             cross join lateral (select id, properties from ackwell.commands where seq = seen.seq limit 1) c
             left join lateral (select worker is not null as is_leased from ackwell.command_queue where seq = seen.seq
                                for no key update) head on true",
            era_of("l.lane")
        )))
        .bind(std::mem::take(&mut unseen))
        .fetch_all(&mut *db)
        .await?;
        for (lane, is_leased, id, properties) in rows {
            match is_leased {
                Some(is_leased) => {
                    heads.push(Head { lane, id, is_leased, message: crate::message(properties, Vec::new())? })
                }
                None => unseen.push(lane),
            }
        }
    }
    Ok(heads)
}

/// With `if_due`, a command is left out whose time lies ahead again, as another worker has let it run and parked it.
async fn join(db: &mut Db, seqs: &[Seq], lanes: &[Lane], if_due: bool) -> Result<Vec<Group>> {
    if seqs.is_empty() {
        return Ok(Vec::new());
    }
    lock(db, lanes).await?;
    let lending: Vec<Lane> = sqlx::query_scalar(AssertSqlSafe(format!(
        "with numbered as materialized (
             select seq, lane, {} as era, nextval('ackwell.command_order') as position,
                    (select class >> 4 from ackwell.command_queue where seq = due.seq) as priority
             from unnest($1::bigint[], $2::bigint[]) as due (seq, lane)
         ), due as materialized (
             select *, least(lag(priority) over (partition by lane order by position),
                             (select class >> 4 from ackwell.command_queue where lane = numbered.lane and era = numbered.era
                              order by position desc limit 1)) as in_front
             from numbered
         ), joined as (
             update ackwell.command_queue q
             set lane = due.lane, era = due.era, joins_lane = null, due_at = null, state = 'ready',
                 position = case when q.parked then q.seq else due.position end,
                 lends = case when q.parked or priority > in_front then priority end
             from due where q.seq between due.seq and due.seq and q.joins_lane is not distinct from due.lane
               and (not $3 or coalesce(q.due_at <= now(), false))
             returning q.lane, q.lends)
         select distinct lane from joined where lends is not null",
        era_of("due.lane")
    )))
    .bind(seqs)
    .bind(lanes)
    .bind(if_due)
    .fetch_all(&mut *db)
    .await?;
    Ok([promote(db, lanes).await?, lend_priority(db, &lending).await?].concat())
}
