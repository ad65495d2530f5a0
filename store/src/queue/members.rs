//! Tells batches what has become of their members, in the transaction that decides it.

use std::sync::LazyLock;

use ackwell_messages::{Message, failure::deterministic_id, names};
use uuid::Uuid;

use super::Seq;
use crate::{
    Db, Result, column,
    notify::{self, Topic},
    outbox::Entry,
};

/// The statement that writes the rows of `ended (member, status, result, error, failure_id, twin_key)` to their members.
/// Only a completion is final. It returns those that had twins.
fn ending(ended: &str) -> String {
    format!(
        "with ended as materialized (
             select distinct on (member) * from ({ended}) given (member, status, result, error, failure_id, twin_key)
             order by member, status = 'Completed' desc
         ), written as (
             update ackwell.batch_members m
             set status = e.status, result = e.result, error = e.error, failure_id = e.failure_id,
                 twin_key = coalesce(m.twin_key, e.twin_key), had_failed = m.status is not null
             from ended e where m.member between e.member and e.member and m.status is distinct from 'Completed'
             returning m.batch, m.member, e.status = 'Completed' as is_completed, m.had_failed,
                       m.twin_key is not null and (m.had_failed or e.twin_key is null) as had_twins
         ), counted as (
             insert into ackwell.batch_changes (batch, completed, failed, recovered)
             select batch, count(*) filter (where is_completed),
                    count(*) filter (where not is_completed and not had_failed),
                    count(*) filter (where is_completed and had_failed)
             from written group by batch)
         select member from written where had_twins"
    )
}

/// Follows each [`ending`], with the members that it has returned. Their twins end in the same way.
async fn end_twins(db: &mut Db, members: Vec<Uuid>) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select twin.member, m.status, m.result, m.error, m.failure_id, null::uuid
             from unnest($1::uuid[]) as given (member)
             cross join lateral (select * from ackwell.batch_members where member = given.member limit 1) m
             cross join lateral (select member from ackwell.batch_members
                                 where twin_key = m.twin_key and member <> m.member offset 0) twin",
        )
    });
    if !members.is_empty() {
        sqlx::query(STATEMENT.as_str()).bind(members).execute(&mut *db).await?;
    }
    notify::send(db, Topic::Batches).await
}

/// For members whose replays have just been recorded, each with its command's id. An edit has a new one.
pub(super) async fn reopen(db: &mut Db, members: &[(Uuid, &str)]) -> Result<()> {
    if members.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "with reopened as (
             update ackwell.batch_members m set status = null, error = null, failure_id = null, command_id = given.id
             from unnest($1::uuid[], $2::text[]) as given (member, id)
             where m.member between given.member and given.member and m.status <> 'Completed'
             returning m.batch)
         insert into ackwell.batch_changes (batch, recovered) select batch, count(*) from reopened group by batch",
    )
    .bind(column(members, |(member, _)| *member))
    .bind(column(members, |(_, id)| *id))
    .execute(&mut *db)
    .await?;
    notify::send(db, Topic::Batches).await
}

/// For members whose commands have just got an outcome.
pub(super) async fn end(db: &mut Db, members: &[(Uuid, Seq)]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select member, o.status, o.result, o.error, null::uuid, null::uuid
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
    let with_twins = sqlx::query_scalar(STATEMENT.as_str()).bind(members).bind(seqs).fetch_all(&mut *db).await?;
    end_twins(db, with_twins).await
}

/// For members that are duplicates of these other commands, and so will never run. One that repeats a member of its own
/// batch is dropped. Another takes the command's result if that has completed, and is canceled if not.
pub(super) async fn end_duplicates(db: &mut Db, members: &[(Uuid, Seq)]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select member, coalesce(o.status, 'Canceled'), o.result,
                    case when o.status is null
                         then 'its id belongs to a command outside this batch, which has not completed' end,
                    null::uuid, null::uuid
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
    sqlx::query(drop_repeats).bind(&members).bind(&seqs).execute(&mut *db).await?;
    let with_twins = sqlx::query_scalar(STATEMENT.as_str()).bind(members).bind(seqs).fetch_all(&mut *db).await?;
    end_twins(db, with_twins).await
}

/// For members whose messages have been dropped before they were sent.
pub async fn cancel_unsent_members(db: &mut Db, members: &[Uuid]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select unnest($1::uuid[]), 'Canceled'::text, null::text, 'its message was erased'::text, null::uuid, null::uuid",
        )
    });
    if members.is_empty() {
        return Ok(());
    }
    let with_twins = sqlx::query_scalar(STATEMENT.as_str()).bind(members).fetch_all(&mut *db).await?;
    end_twins(db, with_twins).await
}

/// For the members among the messages that have become failures without becoming commands. `copies` are those failures.
pub async fn set_members_aside(db: &mut Db, copies: &[Entry]) -> Result<()> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        ending(
            "select member, 'Failed'::text, null::text, left(error, 1000), failure_id, twin_key
             from unnest($1::uuid[], $2::text[], $3::uuid[], $4::uuid[]) as given (member, error, failure_id, twin_key)",
        )
    });
    let copies = copies.iter().map(|copy| &copy.outgoing.message);
    let members = Vec::from_iter(copies.filter_map(|copy| Some((copy.batch_member()?, copy))));
    if members.is_empty() {
        return Ok(());
    }
    let header = |copy: &Message, name| copy.headers.text(name).unwrap_or_default().into_owned();
    let twin_key = |copy: &Message| {
        let failure_id = header(copy, names::UNIQUE_MESSAGE_ID);
        deterministic_id(&[failure_id.as_bytes(), copy.types().unwrap_or_default(), b"\0", &copy.body])
    };
    let with_twins = sqlx::query_scalar(STATEMENT.as_str())
        .bind(column(&members, |(member, _)| *member))
        .bind(column(&members, |(_, copy)| header(copy, names::EXCEPTION_MESSAGE)))
        .bind(column(&members, |(_, copy)| header(copy, names::UNIQUE_MESSAGE_ID).parse::<Uuid>().ok()))
        .bind(column(&members, |(_, copy)| twin_key(copy)))
        .fetch_all(&mut *db)
        .await?;
    end_twins(db, with_twins).await
}
