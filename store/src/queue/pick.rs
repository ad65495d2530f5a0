//! Picks the commands whose turn it is. Within a group, tenants take turns, and each tenant's oldest command goes first.
//!
//! Nothing is stored about the turns. The worker says which tenant had the last one, and the next ones are found by
//! stepping through the claims index, so the cost does not grow with the backlog or with the number of tenants.

use std::{collections::HashMap, sync::LazyLock};

use ackwell_messages::Message;
use chrono::{DateTime, Utc};
use sqlx::{
    FromRow, Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::QueryAs,
};

use super::{Class, GateId, Group, KeyId, Seq, TenantKey};
use crate::{Db, Result, column};

/// The most that the weights of one worker's possible poison messages add up to. One that may run in a group of `n`
/// weighs an `n`th of this.
pub const SUSPECT_BUDGET: i64 = 1 << 30;

/// A group, and the most heads that the worker takes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub group: Group,
    /// For a gated group: the gate behind which to look.
    pub gate: GateId,
    pub limit: usize,
    /// The tenant that had the last turn.
    pub last_tenant: TenantKey,
    /// Whether to read the commands behind each head too.
    pub with_followers: bool,
    /// Set while the type's handler is unavailable. It then gets one command at most.
    pub probe: Option<Probe>,
}

/// The command with which an unavailable handler is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// One that the handler has not refused.
    Unrefused,
    /// The same, or else the one that was refused longest ago.
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PickRequest {
    pub wanted: Vec<Wanted>,
    /// The tenants that get no command, and those that get one, each [for one type](TenantKey::of_type).
    pub resting: Vec<i64>,
    pub probing: Vec<i64>,
    /// What the worker has left of [`SUSPECT_BUDGET`].
    pub suspect_budget: i64,
    /// For some groups, the place in the queue before which no command is looked for, unless it is behind a gate.
    pub cursors: HashMap<Group, DateTime<Utc>>,
}

/// Ends in `picked (seq, n, wanted, weight, has_company, place)`, whose rows are locked. It takes the first eleven parameters.
///
/// A large claim takes up to eight commands of a tenant in one turn, which saves most of the steps. The tenant that had
/// the last turn comes last, and is not looked for, so a group with one tenant is read only once.
///
/// A probe looks only at both ends of a tenant's backlog, and prefers the newest command: if a batch of commands is
/// always refused, those that came after it are the likeliest to work.
pub(super) static PICK: LazyLock<String> = LazyLock::new(|| {
    let in_group = "from ackwell.command_queue
                    where type_key = w.type_key and gate = w.gate and class = w.class and available_at >= since";
    format!(
        "with paused as materialized (select array(select key from ackwell.command_types where paused) as keys),
         found as materialized (
             select head.seq, head.available_at as place, w.wanted, cardinality(turn.tenants) > 1 as has_company,
                    case when w.class & 2 = 2 then $10 / coalesce(head.group_size, 1) else 0 end as weight
             from unnest($1::bigint[], $2::smallint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bool[],
                         $11::timestamptz[])
                  with ordinality as w (type_key, class, gate, most, last_tenant, probes_refused, cursor_at, wanted)
             cross join lateral (select greatest(1, least(8, w.most / 32)) as least_share,
                                        coalesce(cursor_at, '-infinity') as since) quantum
             cross join lateral (
                 select array(
                     with recursive later (tenant) as (
                         select w.last_tenant
                         union all
                         select (select tenant_key {in_group} and tenant_key > tenant order by tenant_key limit 1)
                         from later where tenant is not null
                     ), earlier (tenant) as (
                         select -1::bigint where w.last_tenant > 0
                         union all
                         select (select tenant_key {in_group} and tenant_key > tenant and tenant_key < w.last_tenant
                                 order by tenant_key limit 1)
                         from earlier where tenant is not null)
                     select tenant from (select tenant from later where tenant > w.last_tenant
                                         union all select tenant from earlier where tenant >= 0
                                         union all select w.last_tenant) in_turn
                     where w.type_key # tenant <> all($7::bigint[]) limit w.most / least_share + 8) as tenants
                 offset 0) turn
             cross join lateral (
                 select head.* from unnest(turn.tenants) as tenant cross join lateral (
                     select * from (
                         select seq, group_size, available_at {in_group} and tenant_key = tenant and w.probes_refused is null
                         order by available_at, seq
                         limit case when w.type_key # tenant = any($8::bigint[]) then 1
                                    else greatest(least_share, (w.most - 1) / cardinality(turn.tenants) + 1) end
                         for update skip locked) oldest
                     union all
                     select * from (
                         select seq, group_size, available_at from ackwell.command_queue
                         where w.probes_refused is not null and worker is null and due_at is null and seq = (
                             select seq from (
                                 (select seq, refused_at {in_group} and tenant_key = tenant
                                  order by available_at, seq limit 256)
                                 union all
                                 (select seq, refused_at {in_group} and tenant_key = tenant
                                  order by available_at desc, seq desc limit 256)) ends
                             where refused_at is null or w.probes_refused
                             order by refused_at nulls first, seq desc limit 1)
                         for update skip locked) probe) head
                 limit w.most) head
             where w.type_key <> all((select keys from paused)::bigint[])
         ), picked as materialized (
             select seq, row_number() over () as n, wanted, weight, has_company, place
             from (select *, sum(weight) over (rows unbounded preceding) as weights from found) weighed
             where weight = 0 or weights <= $9)"
    )
});

/// A statement that begins with [`PICK`], with those parameters bound.
pub(super) fn picking<'q, R: for<'r> FromRow<'r, PgRow>>(
    statement: &'static str,
    request: &'q PickRequest,
) -> QueryAs<'q, Postgres, R, PgArguments> {
    let wanted = &request.wanted;
    sqlx::query_as(statement)
        .bind(column(wanted, |wanted| wanted.group.type_key))
        .bind(column(wanted, |wanted| wanted.group.class.with(Class::GATED, false)))
        .bind(column(wanted, |wanted| wanted.gate))
        .bind(column(wanted, |wanted| wanted.limit as i64))
        .bind(column(wanted, |wanted| wanted.last_tenant))
        .bind(column(wanted, |wanted| wanted.probe.map(|probe| probe == Probe::Any)))
        .bind(&request.resting)
        .bind(&request.probing)
        .bind(request.suspect_budget)
        .bind(SUSPECT_BUDGET)
        .bind(column(wanted, |one| request.cursors.get(&one.group).filter(|_| one.gate == GateId::default())))
}

/// A command whose row is locked, with all from which its limits' keys follow.
#[derive(Debug)]
pub struct Picked {
    pub seq: Seq,
    /// The index of its group in the request.
    pub wanted: usize,
    pub weight: i64,
    /// Whether other tenants of its group may have commands too.
    pub has_company: bool,
    pub tenant_key: TenantKey,
    pub tenant: Option<String>,
    pub aggregate: Option<String>,
    pub key: Option<KeyId>,
    pub is_expired: bool,
    pub message: Option<Message>,
}

impl FromRow<'_, PgRow> for Picked {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let parts = row.try_get::<Option<Vec<u8>>, _>("properties")?.zip(row.try_get::<Option<Vec<u8>>, _>("body")?);
        let message = parts.map(|(properties, body)| Message::decode(properties.into(), body.into()));
        Ok(Self {
            seq: row.try_get("seq")?,
            wanted: row.try_get::<i64, _>("wanted")? as usize - 1,
            weight: row.try_get("weight")?,
            has_company: row.try_get("has_company")?,
            tenant_key: row.try_get("tenant_key")?,
            tenant: row.try_get("tenant")?,
            aggregate: row.try_get("aggregate")?,
            key: row.try_get("command_key")?,
            is_expired: row.try_get("is_expired")?,
            message: message.transpose().map_err(|error| sqlx::Error::Decode(error.into()))?,
        })
    }
}

/// Locks the commands whose turn it is, in that order, for a claim that has to ask their limits first. Those of the
/// types in `with_message` come with their messages, and are left out once those have come to 16 MiB.
pub async fn pick(db: &mut Db, request: &PickRequest, with_message: &[i64]) -> Result<Vec<Picked>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "{}
             select q.*, c.tenant, c.aggregate, case when bytes > 0 then c.properties end as properties,
                    case when bytes > 0 then c.body end as body
             from (select picked.*, q.*, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before
                   from picked cross join lateral (
                       select tenant_key, command_key, coalesce(expires_at <= now(), false) as is_expired,
                              case when type_key = any($12) then size + 1::bigint else 0 end as bytes
                       from ackwell.command_queue where seq = picked.seq limit 1) q) q
             cross join lateral (
                 select tenant, aggregate, properties, body from ackwell.commands where seq = q.seq limit 1) c
             where bytes = 0 or bytes_before < 16 * 1024 * 1024 order by n",
            *PICK
        )
    });
    Ok(picking(&STATEMENT, request).bind(with_message).fetch_all(db).await?)
}
