//! Tells batches what has become of their members, in the transaction that decides it.

use std::sync::LazyLock;

use uuid::Uuid;

use super::Seq;
use crate::{
    Db, Result, column,
    notify::{self, Topic},
};

/// The statement that writes the rows of `ended (member, status, result, error, failure_id, seq)` to their members. Only
/// a completion is final. `seq` is set for a command that is the member, and may be an edited replay with a new id.
fn ending(ended: &str) -> String {
    format!(
        "with ended as materialized (
             select distinct on (member) * from ({ended}) given (member, status, result, error, failure_id, seq)
             order by member, status = 'Completed' desc
         ), written as (
             update ackwell.batch_members m
             set status = e.status, result = e.result, error = e.error, failure_id = e.failure_id,
                 command_id = coalesce(case when old.status is not null
                                            then (select id from ackwell.commands where seq = e.seq) end, m.command_id)
             from ended e
             cross join lateral (select status from ackwell.batch_members where member = e.member for no key update) old
             where m.member between e.member and e.member and old.status is distinct from 'Completed'
             returning m.batch, e.status = 'Completed' as is_completed, old.status is not null as had_failed)
         insert into ackwell.batch_changes (batch, completed, failed, recovered)
         select batch, count(*) filter (where is_completed), count(*) filter (where not is_completed and not had_failed),
                count(*) filter (where is_completed and had_failed)
         from written group by batch"
    )
}

/// For members whose commands have just got an outcome.
pub(super) async fn end(db: &mut Db, members: &[(Uuid, Seq)]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select member, o.status, o.result, o.error, null::uuid, given.seq
             from unnest($1::uuid[], $2::bigint[]) as given (member, seq)
             cross join lateral (
                 select status, result,
                        case when status = 'Canceled' then 'it was canceled: ' || coalesce(canceled_because, 'Operator')
                             else left(error, 1000) end as error
                 from ackwell.command_outcomes where seq = given.seq limit 1) o",
        )
    });
    if members.is_empty() {
        return Ok(());
    }
    let (members, seqs): (Vec<Uuid>, Vec<Seq>) = members.iter().copied().unzip();
    sqlx::query(STATEMENT.as_str()).bind(members).bind(seqs).execute(&mut *db).await?;
    notify::send(db, Topic::Batches).await
}

/// For members that are duplicates of these other commands, and so will never run. One that repeats a member of its own
/// batch is dropped. Another takes the command's result if that has completed, and is canceled if not.
pub(super) async fn end_duplicates(db: &mut Db, members: &[(Uuid, Seq)]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select member, coalesce(o.status, 'Canceled'), o.result,
                    case when o.status is null
                         then 'its id belongs to a command outside this batch, which has not completed' end,
                    null::uuid, null::bigint
             from unnest($1::uuid[], $2::bigint[]) as given (member, seq)
             left join lateral (select status, result from ackwell.command_outcomes
                                where seq = given.seq and status = 'Completed' limit 1) o on true",
        )
    });
    if members.is_empty() {
        return Ok(());
    }
    let (members, seqs): (Vec<Uuid>, Vec<Seq>) = members.iter().copied().unzip();
    let drop_repeats = "
        with dropped as (
            delete from ackwell.batch_members m using unnest($1::uuid[], $2::bigint[]) as given (member, seq)
            where m.member between given.member and given.member and m.status is distinct from 'Completed'
              and m.batch - (select batch from ackwell.batch_members
                             where member = (select member from ackwell.commands where seq = given.seq)) = 0
            returning m.batch, m.status)
        insert into ackwell.batch_changes (batch, added, recovered)
        select batch, -count(*), count(status) from dropped group by batch";
    for statement in [drop_repeats, STATEMENT.as_str()] {
        sqlx::query(statement).bind(&members).bind(&seqs).execute(&mut *db).await?;
    }
    notify::send(db, Topic::Batches).await
}

/// A member that has become a failure without becoming a command.
#[derive(Debug)]
pub struct SetAside {
    pub member: Uuid,
    pub failure_id: Uuid,
    pub error: String,
}

pub async fn set_members_aside(db: &mut Db, members: &[SetAside]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select member, 'Failed'::text, null::text, left(error, 1000), failure_id, null::bigint
             from unnest($1::uuid[], $2::text[], $3::uuid[]) as given (member, error, failure_id)",
        )
    });
    if members.is_empty() {
        return Ok(());
    }
    sqlx::query(STATEMENT.as_str())
        .bind(column(members, |one| one.member))
        .bind(column(members, |one| one.error.as_str()))
        .bind(column(members, |one| one.failure_id))
        .execute(&mut *db)
        .await?;
    notify::send(db, Topic::Batches).await
}
