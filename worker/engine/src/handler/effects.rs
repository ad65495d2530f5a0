//! What a run wants committed with its completion.

use ackwell_messages::{Message, failure, names};
use ackwell_store::{Db, outbox, queue::KeyId};
use chrono::Utc;
use sqlx::{Arguments, Execute, Postgres, SqlStr, postgres::PgArguments, query::Query};
use tokio::sync::OwnedSemaphorePermit;

use super::{Changes, HandlerError, HandlerResult, Note};

const MAX_COUNT: usize = 100_000;
const MAX_BYTES: usize = 96 * 1024 * 1024;

#[derive(Default)]
pub struct Effects {
    pub statements: Vec<Statement>,
    pub outgoing: Vec<outbox::Entry>,
    /// The keys whose waiting commands it cancels, each with its name. That comes before its own messages are recorded.
    pub canceled_keys: Vec<(KeyId, String)>,
    /// Whether one of its messages has a key.
    pub(crate) sends_key: bool,
    pub changes: Changes,
    pub notes: Vec<Note>,
    /// Whether the lease must end with this command.
    pub(crate) ends_turn: bool,
    /// Their share of the memory for remote handlers' effects. It must stay with them until they have committed.
    pub memory: Option<OwnedSemaphorePermit>,
    /// Whether its statements cannot run in a transaction with other commands'.
    pub(crate) needs_own_transaction: bool,
    count: usize,
    bytes: usize,
    /// Set once the run has ended and its effects have been taken.
    is_closed: bool,
}

impl Effects {
    /// Takes the effects of a run that has ended, and refuses any more.
    pub fn close(&mut self) -> Self {
        std::mem::replace(self, Self { is_closed: true, ..Self::default() })
    }

    /// Fails for a task that has outlived its handler.
    pub fn check_open(&self) -> HandlerResult {
        if self.is_closed {
            let problem = "the command's run has ended, so this could never commit; await the task inside the handler";
            return Err(HandlerError::failed("Ackwell.InvalidEffect", problem));
        }
        Ok(())
    }

    /// Counts one more effect against the bounds of a run.
    pub fn admit(&mut self, bytes: usize) -> HandlerResult {
        self.admit_within(self.count < MAX_COUNT, bytes)?;
        self.count += 1;
        Ok(())
    }

    /// The same, for what goes with other effects and is none itself.
    pub(crate) fn admit_bytes(&mut self, bytes: usize) -> HandlerResult {
        self.admit_within(true, bytes)
    }

    fn admit_within(&mut self, is_within_count: bool, bytes: usize) -> HandlerResult {
        self.check_open()?;
        if !is_within_count || self.bytes + bytes > MAX_BYTES {
            let problem = format!("one run may have {MAX_COUNT} effects, of {} MiB in all", MAX_BYTES >> 20);
            return Err(HandlerError::failed("Ackwell.InvalidEffect", problem));
        }
        self.bytes += bytes;
        Ok(())
    }

    pub fn add_message(&mut self, entry: outbox::Entry) -> HandlerResult {
        self.admit(entry.outgoing.message.content_size())?;
        self.sends_key |= entry.outgoing.message.headers.get(names::KEY).is_some();
        self.outgoing.push(entry);
        Ok(())
    }

    pub(crate) fn add_statement(&mut self, statement: Statement) -> HandlerResult {
        self.admit(statement.size())?;
        self.needs_own_transaction |= !statement.is_shareable;
        self.statements.push(statement);
        Ok(())
    }

    /// Adds a message of Ackwell's own, which no bound refuses.
    pub fn add_own(&mut self, entry: outbox::Entry) {
        self.bytes += entry.outgoing.message.size();
        self.outgoing.push(entry);
    }

    /// If the command's message is a replay, tells whoever replayed it that it has now been handled.
    pub(crate) fn acknowledge_replay(&mut self, message: &Message) {
        if let Some(reply) = failure::acknowledgement(message, Utc::now()) {
            self.add_own(outbox::Entry::new(reply, outbox::Purpose::Message));
        }
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

/// A buffered SQL statement. It can be run more than once, as its transaction may be rolled back for another's sake.
pub struct Statement {
    pub sql: SqlStr,
    arguments: PgArguments,
    /// Whether it can run in a transaction with other commands' statements, which a change of settings would reach.
    is_shareable: bool,
}

const SHAREABLE: [&str; 7] = ["insert", "update", "delete", "merge", "select", "with", "call"];
const TRANSACTION_CONTROL: [&str; 7] = ["begin", "start", "commit", "end", "rollback", "abort", "prepare"];

impl Statement {
    pub fn new(mut query: Query<'_, Postgres, PgArguments>) -> HandlerResult<Self> {
        let arguments = query.take_arguments().map_err(|error| {
            HandlerError::failed("Ackwell.InvalidEffect", format!("a statement's argument is wrong: {error}"))
        })?;
        let sql = query.sql();
        let lower_case = sql.as_str().to_ascii_lowercase();
        let keyword = first_word(&lower_case);
        if TRANSACTION_CONTROL.contains(&keyword) {
            let problem =
                format!("a buffered statement cannot be `{keyword}`: it commits with its command, or not at all");
            return Err(HandlerError::failed("Ackwell.InvalidEffect", problem));
        }
        let is_shareable = SHAREABLE.contains(&keyword) && !lower_case.contains("set_config");
        Ok(Self { arguments: arguments.unwrap_or_default(), sql, is_shareable })
    }

    /// sqlx does not tell the size of the arguments.
    pub fn size(&self) -> usize {
        self.sql.as_str().len() + 16 * self.arguments.len()
    }

    pub async fn execute(&self, db: &mut Db) -> Result<(), sqlx::Error> {
        sqlx::query_with(self.sql.clone(), self.arguments.clone()).execute(db).await.map(drop)
    }
}

/// The keyword with which a statement begins, after any comments. It is empty if there is none.
fn first_word(mut sql: &str) -> &str {
    loop {
        sql = sql.trim_start_matches(|character: char| character.is_whitespace() || "(;".contains(character));
        let comment_end = match sql.get(..2) {
            Some("--") => "\n",
            Some("/*") => "*/",
            _ => return sql.split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default(),
        };
        sql = sql[2..].split_once(comment_end).map_or("", |(_, rest)| rest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_statement_that_reads_or_writes_rows_shares_a_transaction() {
        for (sql, is_shareable) in [
            ("INSERT into t values (1)", Some(true)),
            ("-- commit\n/* end */ (select 1)", Some(true)),
            ("update t set commit = 1", Some(true)),
            ("set local role app", Some(false)),
            ("select pg_catalog.set_config('a.b', $1, true)", Some(false)),
            ("create temporary table t ()", Some(false)),
            ("/* never closed", Some(false)),
            ("é", Some(false)),
            (" Commit;", None),
            ("-- why\nrollback", None),
        ] {
            assert_eq!(Statement::new(sqlx::query(sql)).ok().map(|it| it.is_shareable), is_shareable, "{sql}");
        }
    }
}
