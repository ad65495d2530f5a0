//! Pages of commands, searches in their bodies, and the items of jobs.

use std::sync::Arc;

use ackwell_messages::needle::{Needle, searchable_body};
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::{Filter, Scope, VERSION, counts};
use crate::{
    Db, Result, bulk,
    queue::Seq,
    slices::{self, SLICE_BYTES, SLICE_ROWS},
};

/// A tenant or a period can have any share of the commands, so those are counted only this far beyond the page.
const MAX_COUNTED: i64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Total {
    Exact(i64),
    AtLeast(i64),
}

/// `start` is followed by the filter's `from` and `where`.
async fn selecting(db: &mut Db, start: &str, filter: &Filter) -> Result<QueryBuilder<Postgres>> {
    let mut query = QueryBuilder::new(start);
    filter.push(&mut query, filter.skips_scheduled(db).await?);
    Ok(query)
}

/// One page, and the total. The scheduled come soonest first, and all others newest first.
pub async fn page(db: &mut Db, filter: &Filter, limit: i64, offset: i64) -> Result<(Vec<Seq>, Total)> {
    let tallied = filter.scope.count(counts(db, filter.command_type.as_deref(), filter.heavy).await?);
    // A page that cannot be filled would otherwise be looked for among all the commands.
    let limit = tallied.map_or(limit, |most| limit.min(most - offset));
    let order = match filter.scope {
        Scope::Scheduled => "q.due_at, seq",
        _ if filter.has_period() => "c.received_at desc, seq desc",
        _ => "seq desc",
    };
    let mut seqs = Vec::new();
    if limit > 0 {
        let mut query = selecting(db, "select seq", filter).await?;
        query.push(format_args!(" order by {order} limit ")).push_bind(limit).push(" offset ").push_bind(offset);
        seqs = query.build_query_scalar().fetch_all(&mut *db).await?;
    }
    if let Some(total) = tallied.filter(|total| filter.is_tallied() || *total == 0) {
        return Ok((seqs, Total::Exact(total)));
    }
    if (1..limit).contains(&(seqs.len() as i64)) || (seqs.is_empty() && offset == 0) {
        let total = offset + seqs.len() as i64;
        return Ok((seqs, Total::Exact(total)));
    }
    let most = (filter.tenant.is_some() || filter.has_period()).then_some(offset + seqs.len() as i64 + MAX_COUNTED);
    let mut query = selecting(db, "select count(*) from (select", filter).await?;
    if let Some(most) = most {
        query.push(format_args!(" order by {order} limit ")).push_bind(most);
    }
    let total = query.push(") found").build_query_scalar().fetch_one(db).await?;
    Ok((seqs, if Some(total) == most { Total::AtLeast(total) } else { Total::Exact(total) }))
}

/// One slice of a search.
#[derive(Debug)]
pub struct Searched {
    pub found: Vec<Seq>,
    /// The last command that was looked at, or `None` if there were no more.
    pub last: Option<Seq>,
}

/// Looks for all the words in the bodies of the next commands before `before`, newest first.
pub async fn search(db: &mut Db, filter: &Filter, words: &Arc<Vec<Needle>>, before: Seq) -> Result<Searched> {
    let start = "select seq, properties, body from (
                     select *, sum(octet_length(properties) + octet_length(body)) over (
                                   order by seq desc rows between unbounded preceding and 1 preceding) as bytes_before
                     from (select seq, c.properties, c.body";
    let mut query = selecting(db, start, filter).await?;
    query.push(" and seq < ").push_bind(before).push(format_args!(
        " order by seq desc limit {SLICE_ROWS}) next) sized where coalesce(bytes_before, 0) < {SLICE_BYTES} order by seq desc"
    ));
    let rows: Vec<(Seq, Vec<u8>, Vec<u8>)> = query.build_query_as().fetch_all(db).await?;
    let words = words.clone();
    let has_words = move |(_, properties, body): &mut (Seq, Vec<u8>, Vec<u8>)| {
        let message = crate::message(std::mem::take(properties), std::mem::take(body));
        message.map(|message| searchable_body(&message)).is_ok_and(|body| words.iter().all(|word| word.is_in(&body)))
    };
    let (found, last) = slices::sift(rows, usize::MAX, |(seq, ..)| *seq, has_words).await;
    Ok(Searched { found: found.into_iter().map(|(seq, ..)| seq).collect(), last })
}

/// The order in which an action takes commands: by due time if they wait for one, and else as they arrived.
fn earliest_first(filter: &Filter) -> &'static str {
    if matches!(filter.scope, Scope::Scheduled | Scope::Timed | Scope::Retrying) { "q.due_at, seq" } else { "seq" }
}

/// How many of the earliest `limit` commands have each type, for the 100 most frequent, and how many they are in all.
pub async fn count_by_type(db: &mut Db, filter: &Filter, limit: Option<i64>) -> Result<(Vec<(String, i64)>, i64)> {
    let start = "select type, count(*), (sum(count(*)) over ())::bigint from (select c.type";
    let mut query = selecting(db, start, filter).await?;
    if let Some(limit) = limit {
        query.push(format_args!(" order by {} limit ", earliest_first(filter))).push_bind(limit);
    }
    query.push(") chosen group by type order by 2 desc, 1 limit 100");
    let rows: Vec<(String, i64, i64)> = query.build_query_as().fetch_all(db).await?;
    let total = rows.first().map_or(0, |(.., total)| *total);
    Ok((rows.into_iter().map(|(name, count, _)| (name, count)).collect(), total))
}

/// Makes the earliest `limit` commands the items of a job, in that order or the opposite one, and returns their number.
pub async fn enlist(db: &mut Db, job: Uuid, filter: &Filter, limit: i64, is_reversed: bool) -> Result<i64> {
    let (skips_scheduled, order) = (filter.skips_scheduled(db).await?, earliest_first(filter));
    bulk::add_selected(db, job, |query| {
        query.push(format_args!("select id, {VERSION} from (select c.id, seq, row_number() over (order by {order}) as n"));
        filter.push(query, skips_scheduled);
        query.push(format_args!(" order by {order} limit ")).push_bind(limit);
        query.push(") chosen left join lateral (select * from ackwell.command_outcomes where seq = chosen.seq limit 1) o on true");
        query.push(if is_reversed { " order by n desc" } else { " order by n" });
    })
    .await
}
