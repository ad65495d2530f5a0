//! Removes a text from rows that stay.

use ackwell_messages::erasure::{ERASED, Eraser, pseudonym};
use sqlx::{AssertSqlSafe, Postgres, QueryBuilder, Row, postgres::PgRow};

use super::tables::{Column, Table};
use crate::{Db, Result};

/// Rewrites the columns that have the text, in the rows `t` for which `condition` holds. In that, `$1` is `values`.
pub(super) async fn redact(
    db: &mut Db,
    table: &Table,
    condition: &str,
    values: &[String],
    eraser: &Eraser,
) -> Result<()> {
    let searched =
        Vec::from_iter(table.columns.iter().filter(|column| column.is_searched() && !column.names().is_empty()));
    let selected = Vec::from_iter(searched.iter().map(|column| match column {
        Column::Message => "properties, body".to_owned(),
        Column::Bytes(name, sql) => format!("{sql} as {name}"),
        other => format!("{}::text", other.names()[0]),
    }));
    let statement = format!("select ctid::text from ackwell.{} t where {condition} for update", table.name);
    let locked: Vec<String> = sqlx::query_scalar(AssertSqlSafe(statement)).bind(values).fetch_all(&mut *db).await?;
    // One at a time, as each may be large.
    let statement = format!("select {} from ackwell.{} where ctid = $1::tid", selected.join(", "), table.name);
    for ctid in locked {
        let row = sqlx::query(AssertSqlSafe(statement.as_str())).bind(&ctid).fetch_one(&mut *db).await?;
        let mut update = QueryBuilder::new(format!("update ackwell.{} set ", table.name));
        let mut has_changes = false;
        for column in &searched {
            has_changes |= assign(&mut update, if has_changes { ", " } else { "" }, **column, &row, eraser)?;
        }
        if has_changes {
            update.push(" where ctid = ").push_bind(ctid).push("::tid").build().execute(&mut *db).await?;
        }
    }
    Ok(())
}

/// Adds the separator and the column's new value, if it has the text. Returns whether it has.
fn assign(
    update: &mut QueryBuilder<Postgres>,
    separator: &str,
    column: Column,
    row: &PgRow,
    eraser: &Eraser,
) -> Result<bool> {
    let name = column.names()[0];
    let old: Option<Vec<u8>> = match column {
        Column::Message | Column::Bytes(..) => row.try_get(name)?,
        _ => row.try_get::<Option<String>, _>(name)?.map(String::into_bytes),
    };
    let body: Vec<u8> = if matches!(column, Column::Message) { row.try_get("body")? } else { Vec::new() };
    let Some(old) = old.filter(|old| eraser.is_in(old) || eraser.is_in(&body)) else { return Ok(false) };
    update.push(format_args!("{separator}{name} = "));
    match column {
        Column::Name(_) => update.push_bind(pseudonym(&String::from_utf8_lossy(&old))),
        Column::Text(_) => update.push_bind(ERASED),
        Column::Json(_, sql_type) => {
            update.push_bind(String::from_utf8_lossy(&eraser.redact_json(&old))).push(format_args!("::{sql_type}"))
        }
        Column::Bytes(..) => update.push_bind(eraser.redact_body(&old.into()).to_vec()),
        Column::Message => {
            let message = eraser.redact_message(crate::message(old, body)?);
            update.push_bind(message.encode_properties()).push(", body = ").push_bind(message.body.to_vec())
        }
        Column::Dropped(_) | Column::OfCommand | Column::Fixed(_) | Column::Derived(_) => update.push("null"),
    };
    Ok(true)
}
