//! Searches a table for a text, a slice at a time and in the order of its primary key.

use std::mem::take;

use ackwell_messages::erasure::Eraser;
use sqlx::{AssertSqlSafe, FromRow};

use super::tables::{Column, Table};
use crate::{
    Db, Result,
    slices::{self, SLICE_BYTES, SLICE_ROWS},
};

/// The primary key of a row, as text.
pub type Position = Vec<String>;

/// A row that has the text.
#[derive(Debug, FromRow)]
pub struct Found {
    pub(super) position: Position,
    /// The same for all rows of one record, and different for those of other records of its kind.
    pub record: String,
    /// What to call the record. `None` if the row only serves other records.
    pub label: Option<String>,
    /// Whether it is work that is still to be done.
    pub is_unfinished: bool,
}

#[derive(Debug)]
pub struct Slice {
    pub found: Vec<Found>,
    /// The last row that was looked at, or `None` if there were no more.
    pub last: Option<Position>,
}

#[derive(FromRow)]
struct Row {
    position: Position,
    texts: String,
    bytes: Vec<u8>,
    properties: Vec<u8>,
    body: Vec<u8>,
}

impl Table {
    fn key_columns(&self) -> String {
        Vec::from_iter(self.key.iter().map(|(name, _)| format!("t.{name}"))).join(", ")
    }

    /// SQL for the position of the row `t`.
    fn position(&self) -> String {
        format!("array[{}]", Vec::from_iter(self.key.iter().map(|(name, _)| format!("t.{name}::text"))).join(", "))
    }

    /// SQL that compares the key of the row `t` with a position, which is also given as SQL.
    pub(super) fn compare(&self, operator: &str, position: &str) -> String {
        let parts = (1..).zip(self.key).map(|(index, (_, sql_type))| format!("({position})[{index}]::{sql_type}"));
        format!("({}) {operator} ({})", self.key_columns(), Vec::from_iter(parts).join(", "))
    }

    /// The statement that reads the [`Row`]s after the position `$1`, or from the start.
    fn slice(&self, is_first: bool) -> String {
        const COMMAND: &str = "from ackwell.commands where seq = t.seq";
        let (mut texts, mut bytes, mut message) =
            (vec!["''".to_owned()], vec!["''::bytea".to_owned()], ["''::bytea"; 2].map(String::from));
        for column in self.columns {
            match column {
                Column::Name(name) | Column::Text(name) | Column::Dropped(name) | Column::Json(name, _) => {
                    texts.push(format!("t.{name}::text"));
                }
                Column::Bytes(_, sql) => bytes.push((*sql).to_owned()),
                Column::Message => message = ["properties", "body"].map(String::from),
                Column::OfCommand => {
                    texts.push(format!(
                        "(select concat_ws(chr(1), id, aggregate, parent_id, correlation_id, tenant, command_key) {COMMAND})"
                    ));
                    message = ["properties", "body"].map(|name| format!("coalesce((select {name} {COMMAND}), '')"));
                }
                Column::Fixed(_) | Column::Derived(_) => {}
            }
        }
        let all = texts.iter().chain(&bytes).chain(&message);
        let size = Vec::from_iter(all.map(|value| format!("coalesce(octet_length({value}), 0)::bigint"))).join(" + ");
        let size = self.size.map_or(size, Into::into);
        let (direction, beyond) = if self.is_descending { (" desc", "<") } else { ("", ">") };
        let (key, [properties, body]) = (self.key_columns() + direction, message);
        format!(
            "select {} as position, concat_ws(chr(1), {}) as texts, {} as bytes, {properties} as properties, {body} as body
             from (select *, sum({size}) over (order by {key} rows between unbounded preceding and 1 preceding) as bytes_before
                   from (select * from ackwell.{} t where {} order by {key} limit {SLICE_ROWS}) t) t
             where coalesce(bytes_before, 0) < {SLICE_BYTES} order by {key}",
            self.position(),
            texts.join(", "),
            bytes.join(" || "),
            self.name,
            if is_first { "$1::text[] is null".into() } else { self.compare(beyond, "$1::text[]") },
        )
    }
}

/// Searches the rows that follow `after`, until it has found `most`.
pub async fn scan(db: &mut Db, table: &Table, after: Option<&Position>, eraser: &Eraser, most: usize) -> Result<Slice> {
    let query = sqlx::query_as(AssertSqlSafe(table.slice(after.is_none()))).persistent(false);
    let rows: Vec<Row> = query.bind(after).fetch_all(&mut *db).await?;
    let eraser = eraser.clone();
    let has_text = move |row: &mut Row| {
        let (properties, body) = (take(&mut row.properties).into(), take(&mut row.body).into());
        eraser.is_in(take(&mut row.texts))
            || eraser.is_in(take(&mut row.bytes))
            || eraser.is_in_message(properties, body)
    };
    let (rows, last) = slices::sift(rows, most, |row| row.position.clone(), has_text).await;
    Ok(Slice { found: describe(db, table, Vec::from_iter(rows.into_iter().map(|row| row.position))).await?, last })
}

/// Those of the rows that are still there.
async fn describe(db: &mut Db, table: &Table, positions: Vec<Position>) -> Result<Vec<Found>> {
    if positions.is_empty() {
        return Ok(Vec::new());
    }
    let Table { name, record, label, is_unfinished, .. } = table;
    let statement = format!(
        "select found.* from jsonb_array_elements($1) as given (parts),
         lateral (select array(select jsonb_array_elements_text(parts)) as wanted) one,
         lateral (select wanted as position, ({})::text as record, {} as label, {is_unfinished} as is_unfinished
                  from ackwell.{name} t where {} limit 1) found",
        record.map_or_else(|| format!("'{name} ' || parts::text"), Into::into),
        label.map_or("null::text".into(), |label| format!("left(coalesce(({label})::text, ''), 300)")),
        table.compare("=", "wanted"),
    );
    Ok(sqlx::query_as(AssertSqlSafe(statement))
        .persistent(false)
        .bind(sqlx::types::Json(positions))
        .fetch_all(db)
        .await?)
}
