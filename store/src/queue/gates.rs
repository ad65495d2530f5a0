//! Gates keep the commands that wait for one tenant's, aggregate's or value's limit out of every claim's way.
//!
//! Whoever puts a command behind a gate, or removes a gate, has its row locked.

use ackwell_messages::{flow::Priority, limit::LimitKey, rate::Micros, text};
use sqlx::FromRow;

use super::{Class, Group, Seq, TenantKey, Wanted};
use crate::{Db, Result, column};

/// The default stands for no gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct GateId(i64);

impl GateId {
    pub fn of(group: Group, keys: &[LimitKey]) -> Self {
        let (class, keys) = (group.class.with(Class::GATED, false), column(keys, LimitKey::as_str).join("\n"));
        Self(text::short_key(&format!("{} {} {keys}", group.type_key, class.0)).max(1))
    }
}

#[derive(Clone, Debug)]
pub struct Gate {
    pub id: GateId,
    /// The gated group.
    pub group: Group,
    pub keys: Vec<LimitKey>,
    pub last_tenant: TenantKey,
}

/// When a claim is to look behind a gate next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GateState {
    /// After the other open gates of its group.
    Open,
    /// In a second or two, as its commands cannot start for a reason that is no limit.
    Stalled,
    /// When a permit of this key is given back.
    Full(LimitKey),
    /// At `opens_at`, for the key's token that is due at `until`.
    Timed { key: LimitKey, until: Micros, opens_at: Micros },
}

#[derive(FromRow)]
struct Row {
    id: GateId,
    #[sqlx(flatten)]
    group: Group,
    keys: Vec<String>,
    last_tenant: TenantKey,
}

/// Locks the open gates of these groups whose turn it is: as many as each wants commands, and a few more.
pub async fn open_gates(db: &mut Db, wanted: &[Wanted]) -> Result<Vec<Gate>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let rows: Vec<Row> = sqlx::query_as(
        "select gate.* from unnest($1::bigint[], $2::smallint[], $3::bigint[]) as w (type_key, class, most)
         cross join lateral (
             select * from ackwell.limit_gates where type_key = w.type_key and class = w.class and opens_at <= now()
             order by opens_at limit least(w.most + 8, 128) for update skip locked) gate",
    )
    .bind(column(wanted, |wanted| wanted.group.type_key))
    .bind(column(wanted, |wanted| wanted.group.class.with(Class::GATED, false)))
    .bind(column(wanted, |wanted| wanted.limit as i64))
    .fetch_all(db)
    .await?;
    let gate = |Row { id, group, keys, last_tenant }: Row| Gate {
        id,
        group: group.gated(),
        keys: keys.into_iter().map(LimitKey::from).collect(),
        last_tenant,
    };
    Ok(rows.into_iter().map(gate).collect())
}

/// A gate whose commands wait for a key, and come before those of a lower priority.
#[derive(Clone, Debug)]
pub struct Rival {
    pub key: LimitKey,
    pub priority: Priority,
    /// When it opens next, or a moment from now if it is open.
    pub opens_at: Micros,
}

/// Locks those of the gates `ids` that exist, and returns them, with the gates that wait for one of the `keys`. One that
/// has been open for a second is no rival, as its commands evidently wait for something else.
pub async fn lock_gates(db: &mut Db, ids: &[GateId], keys: &[&LimitKey]) -> Result<(Vec<GateId>, Vec<Rival>)> {
    if ids.is_empty() && keys.is_empty() {
        return Ok(Default::default());
    }
    let (ids, keys, priorities, times): (_, Vec<String>, Vec<i16>, Vec<Micros>) = sqlx::query_as(
        "select array(select id from ackwell.limit_gates where id = any($1) for update),
                coalesce(array_agg(blocked_on), '{}'), coalesce(array_agg(class >> 4), '{}'),
                coalesce(array_agg((extract(epoch from greatest(opens_at, now() + '25 ms')) * 1e6)::bigint), '{}')
         from ackwell.limit_gates where blocked_on = any($2) and class >= 0 and opens_at > now() - interval '1 second'",
    )
    .bind(ids)
    .bind(column(keys, |key| key.as_str()))
    .fetch_one(db)
    .await?;
    let rivals = keys.into_iter().zip(priorities).zip(times);
    let rival = |((key, priority), opens_at): ((String, i16), _)| Rival {
        key: key.into(),
        priority: priority.into(),
        opens_at,
    };
    Ok((ids, rivals.map(rival).collect()))
}

/// Puts picked commands behind gates, and saves the gates that have commands. The others are removed.
pub async fn save_gates(db: &mut Db, parked: &[(Seq, GateId)], gates: &[(Gate, GateState)]) -> Result<()> {
    if !parked.is_empty() {
        sqlx::query(
            "update ackwell.command_queue q set gate = parked.gate, pool = null
             from unnest($1::bigint[], $2::bigint[]) as parked (seq, gate) where q.seq between parked.seq and parked.seq",
        )
        .bind(column(parked, |(seq, _)| *seq))
        .bind(column(parked, |(_, gate)| *gate))
        .execute(&mut *db)
        .await?;
    }
    if gates.is_empty() {
        return Ok(());
    }
    // Gates that open by themselves do so on a full second, so that one look finds them all.
    sqlx::query(
        "with given as materialized (
             select *, (select true from ackwell.command_queue
                        where type_key = g.type_key and gate = g.id and available_at is not null
                        order by class, tenant_key, available_at limit 1) is not null as has_commands
             from unnest($1::bigint[], $2::bigint[], $3::smallint[], $4::text[], $5::bigint[], $6::text[], $7::bigint[],
                         $8::bigint[], $9::bool[])
                  as g (id, type_key, class, keys, last_tenant, blocked_on, until, opens_at, is_open)
         ), removed as (
             delete from ackwell.limit_gates where id = any(array(select id from given where not has_commands)))
         insert into ackwell.limit_gates as g (id, type_key, class, keys, last_tenant, blocked_on, until, opens_at)
         select id, type_key, class, string_to_array(keys, chr(10)), last_tenant, blocked_on, to_timestamp(until / 1e6),
                case when is_open then clock_timestamp()
                     else coalesce(to_timestamp(opens_at / 1e6), date_trunc('second', now()) + interval '2 seconds') end
         from given where has_commands
         on conflict (id) do update
         set last_tenant = excluded.last_tenant, until = excluded.until, opens_at = excluded.opens_at,
             blocked_on = case when excluded.opens_at <= clock_timestamp() and excluded.blocked_on = '' then g.blocked_on
                               else excluded.blocked_on end",
    )
    .bind(column(gates, |(gate, _)| gate.id))
    .bind(column(gates, |(gate, _)| gate.group.type_key))
    .bind(column(gates, |(gate, _)| gate.group.class.with(Class::GATED, false)))
    .bind(column(gates, |(gate, _)| column(&gate.keys, LimitKey::as_str).join("\n")))
    .bind(column(gates, |(gate, _)| gate.last_tenant))
    .bind(column(gates, |(_, state)| match state {
        GateState::Full(key) | GateState::Timed { key, .. } => key.as_str(),
        GateState::Open | GateState::Stalled => "",
    }))
    .bind(column(gates, |(_, state)| if let GateState::Timed { until, .. } = state { Some(*until) } else { None }))
    .bind(column(
        gates,
        |(_, state)| if let GateState::Timed { opens_at, .. } = state { Some(*opens_at) } else { None },
    ))
    .bind(column(gates, |(_, state)| *state == GateState::Open))
    .execute(db)
    .await?;
    Ok(())
}

/// Removes up to `limit` each of the buckets that are full again, and of the gates whose commands have all been canceled.
/// Returns whether there may be more.
pub async fn forget_idle(db: &mut Db, limit: i64) -> Result<bool> {
    const IS_EMPTY: &str = "(select true from ackwell.command_queue
                             where type_key = g.type_key and gate = g.id and available_at is not null
                             order by class, tenant_key, available_at limit 1) is null";
    let (buckets, gates): (i64, Vec<GateId>) = sqlx::query_as(sqlx::AssertSqlSafe(format!(
        "with buckets as (
             delete from ackwell.limit_buckets where key = any(array(
                 select key from ackwell.limit_buckets where paid_until < (extract(epoch from now()) * 1e6)::bigint
                 limit $1 for update skip locked))
             returning key)
         select (select count(*) from buckets),
                array(select id from ackwell.limit_gates g where {IS_EMPTY} limit $1 for update skip locked)"
    )))
    .bind(limit)
    .fetch_one(&mut *db)
    .await?;
    if !gates.is_empty() {
        // This statement sees every command that was put behind one of them before it was locked.
        let statement = format!("delete from ackwell.limit_gates g where id = any($1) and {IS_EMPTY}");
        sqlx::query(sqlx::AssertSqlSafe(statement)).bind(&gates).execute(db).await?;
    }
    Ok(buckets == limit || gates.len() as i64 == limit)
}
