//! Every column of the schema that can hold text, and what an erasure does about it. A test compares this list with the schema.

use Column::{Bytes, Derived, Dropped, Fixed, Json, Message, Name, OfCommand, Text};

/// What a table's rows are to an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Batches,
    Messages,
    Commands,
    BatchMembers,
    Sagas,
    Timeouts,
    Failures,
    Streams,
    Limits,
    Logs,
    Settings,
}

impl Kind {
    /// In the order in which data moves on by itself, so that what leaves one kind during an erasure is met in a later one.
    /// Batches are first, as canceling a member sends its batch's callback.
    pub const ALL: [Self; 11] = [
        Self::Batches,
        Self::Messages,
        Self::Commands,
        Self::BatchMembers,
        Self::Sagas,
        Self::Timeouts,
        Self::Failures,
        Self::Streams,
        Self::Limits,
        Self::Logs,
        Self::Settings,
    ];

    /// Jobs store it, so it never changes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Messages => "messages",
            Self::Commands => "commands",
            Self::Batches => "batches",
            Self::BatchMembers => "batch_members",
            Self::Sagas => "sagas",
            Self::Timeouts => "timeouts",
            Self::Failures => "failures",
            Self::Streams => "streams",
            Self::Limits => "limits",
            Self::Logs => "logs",
            Self::Settings => "settings",
        }
    }

    /// Its tables, in the order in which they are searched.
    pub fn tables(self) -> impl Iterator<Item = &'static Table> {
        TABLES.iter().filter(move |table| table.kind == self && table.columns.iter().any(|column| column.is_searched()))
    }
}

/// A column, and what [redacting](super::redact) its row does to it if it has the text.
#[derive(Clone, Copy, Debug)]
pub(super) enum Column {
    /// It gets a pseudonym.
    Name(&'static str),
    /// It is replaced as a whole.
    Text(&'static str),
    /// It becomes null.
    Dropped(&'static str),
    /// Its values that have the text are replaced. The second is the column's type.
    Json(&'static str, &'static str),
    /// A body on its own. The second is SQL for its bytes.
    Bytes(&'static str, &'static str),
    /// The columns `properties` and `body`.
    Message,
    /// No column of its own: the names and the message of the command that the row is about.
    OfCommand,
    /// It has only words that Ackwell chose, so it is not searched.
    Fixed(&'static str),
    /// It is not searched, as it repeats another column and is rewritten or deleted with that.
    Derived(&'static str),
}

impl Column {
    pub fn is_searched(self) -> bool {
        !matches!(self, Fixed(_) | Derived(_))
    }

    pub fn names(self) -> Vec<&'static str> {
        match self {
            Name(name) | Text(name) | Dropped(name) | Json(name, _) | Bytes(name, _) | Fixed(name) | Derived(name) => {
                vec![name]
            }
            Message => vec!["properties", "body"],
            OfCommand => Vec::new(),
        }
    }
}

/// What is done about the rows that have the text. `erase.rs` explains the ones that are named after a kind of record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Delete,
    Redact,
    /// Workers would write it again from their settings.
    Keep,
    Outbox,
    Commands,
    Sagas,
    Timeouts,
    Failures,
    Streams,
    Gates,
}

/// SQL that is about a row calls it `t`.
#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub kind: Kind,
    /// The columns of its primary key, with their types.
    pub(super) key: &'static [(&'static str, &'static str)],
    pub(super) columns: &'static [Column],
    pub(super) action: Action,
    /// SQL for the record that a row is part of, if that has rows in several tables.
    pub(super) record: Option<&'static str>,
    /// SQL for what a dry run calls the record. With none, the row only serves other records, and is not counted.
    pub(super) label: Option<&'static str>,
    /// SQL for whether it is work that is still to be done.
    pub(super) is_unfinished: &'static str,
    /// Whether it is searched from its last row to its first.
    pub(super) is_descending: bool,
    /// SQL for the bytes of a row, if measuring its columns would read them.
    pub(super) size: Option<&'static str>,
}

impl Table {
    const fn new(kind: Kind, name: &'static str, key: Key, action: Action, columns: &'static [Column]) -> Self {
        Self {
            name,
            kind,
            key,
            columns,
            action,
            record: None,
            label: None,
            is_unfinished: "false",
            is_descending: false,
            size: None,
        }
    }

    const fn labelled(self, label: &'static str) -> Self {
        Self { label: Some(label), ..self }
    }

    const fn part_of(self, record: &'static str, label: &'static str) -> Self {
        Self { record: Some(record), ..self.labelled(label) }
    }

    const fn unfinished_if(self, is_unfinished: &'static str) -> Self {
        Self { is_unfinished, ..self }
    }

    const fn descending(self) -> Self {
        Self { is_descending: true, ..self }
    }

    const fn sized(self, size: &'static str) -> Self {
        Self { size: Some(size), ..self }
    }

    pub(super) fn named(name: &str) -> &'static Self {
        TABLES.iter().find(|table| table.name == name).expect("a table of the list")
    }
}

/// Each table and column that the list accounts for.
pub fn columns() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLES
        .iter()
        .flat_map(|table| table.columns.iter().flat_map(|column| column.names()).map(|name| (table.name, name)))
}

type Key = &'static [(&'static str, &'static str)];

const SEQ: Key = &[("seq", "bigint")];
const NUMBER: Key = &[("number", "bigint")];
const SERIAL: Key = &[("id", "bigint")];
const ID: Key = &[("id", "uuid")];
const KEY: Key = &[("key", "uuid")];
const NAME: Key = &[("name", "text")];
const ONLY_ROW: Key = &[("only_row", "bool")];

const fn command(name: &'static str, key: Key, columns: &'static [Column]) -> Table {
    Table::new(Kind::Commands, name, key, Action::Commands, columns)
        .part_of("t.seq", "(select id from ackwell.commands where seq = t.seq)")
}

const NOT_ENDED: &str = "(select state <> 'held' from ackwell.command_queue where seq = t.seq) is true";

const fn saga(name: &'static str, key: Key, id: &'static str, columns: &'static [Column]) -> Table {
    Table::new(Kind::Sagas, name, key, Action::Sagas, columns).part_of(id, id)
}

const fn failure(name: &'static str, key: Key, id: &'static str, columns: &'static [Column]) -> Table {
    Table::new(Kind::Failures, name, key, Action::Failures, columns).part_of(id, id)
}

const fn stream(name: &'static str, key: Key, columns: &'static [Column]) -> Table {
    Table::new(Kind::Streams, name, key, Action::Streams, columns)
}

const STREAM_ID: &str = "(select id from ackwell.streams where key = t.key)";

const fn log(name: &'static str, key: Key, label: &'static str, columns: &'static [Column]) -> Table {
    Table::new(Kind::Logs, name, key, Action::Redact, columns).labelled(label)
}

const fn setting(name: &'static str, key: Key, columns: &'static [Column]) -> Table {
    Table::new(Kind::Settings, name, key, Action::Keep, columns).labelled("t.tableoid::regclass")
}

/// For a table that is not searched.
const fn unsearched(name: &'static str, columns: &'static [Column]) -> Table {
    setting(name, &[], columns)
}

#[rustfmt::skip]
static TABLES: &[Table] = &[
    Table::new(Kind::Messages, "enqueued", NUMBER, Action::Delete, &[Text("id"), Text("message")])
        .labelled("t.id").unfinished_if("true"),
    Table::new(Kind::Messages, "outbox", SERIAL, Action::Outbox,
               &[Fixed("purpose"), Text("exchange"), Text("routing_key"), Text("problem"), Message])
        .labelled("'to ' || coalesce(nullif(t.exchange, ''), t.routing_key)").unfinished_if("true"),

    command("command_receipts", SEQ, &[
        Text("result"), Text("notes"), Text("effects"), Fixed("memo"), Bytes("sent_properties", "array_send(sent_properties)"),
        Bytes("sent_bodies", "array_send(sent_bodies)")]),
    command("answers", NUMBER, &[Fixed("status"), Text("result"), Text("error"), Text("error_type"), Text("stack")]),
    // The newest are canceled first. Otherwise each cancel would let the next command of its aggregate start.
    command("command_queue", SEQ, &[
        Fixed("state"), Fixed("canceled_because"), Dropped("note"), Dropped("progress"), Dropped("permits"), Name("replaced_by"),
        OfCommand])
        .unfinished_if(NOT_ENDED).descending(),
    command("commands", SEQ, &[
        Name("id"), Name("type"), Name("aggregate"), Name("parent_id"), Name("correlation_id"), Name("queue"), Name("tenant"),
        Name("command_key"), Message, Derived("body_digest"), Derived("payload_digest")])
        .labelled("t.id").unfinished_if(NOT_ENDED),
    command("command_runs", &[("seq", "bigint"), ("id", "bigint")], &[
        Fixed("outcome"), Name("host"), Text("error"), Text("error_type"), Text("stack")])
        .unfinished_if(NOT_ENDED),
    command("command_outcomes", SEQ, &[
        Fixed("status"), Fixed("canceled_because"), Name("host"), Text("result"), Text("error"), Name("replaced_by")]),

    Table::new(Kind::Batches, "batches", NUMBER, Action::Redact,
               &[Name("id"), Name("parent_id"), Dropped("then_callback"), Dropped("failure_callback")])
        .labelled("t.id")
        .unfinished_if("key is not null and completed_at is null and (then_callback is not null or failed_at is null
                                                                      or completed + failed < total)"),
    Table::new(Kind::BatchMembers, "batch_members", &[("member", "uuid")], Action::Redact,
               &[Name("command_id"), Name("type"), Fixed("status"), Json("result", "text"), Text("error")])
        .labelled("t.command_id"),

    saga("sagas", ID, "t.id", &[Name("type"), Name("key"), Json("state", "text")]),
    saga("saga_timers", ID, "t.saga_id", &[Name("name"), Name("type"), Message]),
    saga("saga_history", &[("saga_id", "uuid"), ("slot", "smallint")], "t.saga_id", &[Text("entry")]),
    Table::new(Kind::Sagas, "saga_answers", &[("operation_id", "uuid")], Action::Delete, &[Message]),

    Table::new(Kind::Timeouts, "timeouts", KEY, Action::Timeouts, &[
        Bytes("record", "record"), Derived("endpoint_name"), Derived("saga_type"), Derived("timeout_type"),
        Derived("correlation_lower")])
        .part_of("t.key", "convert_from(t.record, 'UTF8')::json ->> 'id'"),
    Table::new(Kind::Timeouts, "timeout_payloads", &[("key", "uuid"), ("version", "bigint"), ("rescheduled", "bool")],
               Action::Timeouts, &[Dropped("content_type"), Bytes("body", "body")])
        .part_of("t.key", "(select convert_from(record, 'UTF8')::json ->> 'id' from ackwell.timeouts where key = t.key)"),
    Table::new(Kind::Timeouts, "timeout_tallies", &[("group_key", "bigint"), ("stage", "smallint"), ("slot", "int")],
               Action::Redact, &[Name("endpoint_name"), Name("saga_type"), Name("timeout_type")]),

    failure("failures", ID, "t.id", &[Fixed("status"), Text("message_id"), Text("summary"), Text("problem")]),
    failure("failure_attempts", &[("failure_id", "uuid"), ("key", "bigint")], "t.failure_id", &[
        Text("source"), Message, Derived("masked_properties"), Derived("decoded_body")]),
    Table::new(Kind::Failures, "failure_classes", ID, Action::Redact,
               &[Text("stack"), Text("cause"), Text("type"), Text("queue"), Text("instance"), Text("endpoint")]),

    stream("streams", KEY, &[Text("id"), Derived("kind")]).part_of("t.key", "t.id"),
    stream("events", &[("stream", "uuid"), ("revision", "bigint")], &[
        Text("id"), Text("type"), Text("command_id"), Text("data"), Text("metadata")])
        .part_of("t.stream", "(select id from ackwell.streams where key = t.stream)").sized("t.size"),
    stream("stream_states", KEY, &[Text("id"), Derived("kind"), Text("state")]).part_of("t.key", "t.id")
        .sized("pg_column_size(t.state) * 4"),
    stream("stream_backlog", KEY, &[Derived("kind"), Text("error")]).part_of("t.key", STREAM_ID),

    Table::new(Kind::Limits, "limit_gates", SERIAL, Action::Gates, &[Text("keys"), Text("blocked_on")]),
    Table::new(Kind::Limits, "limit_buckets", &[("key", "text")], Action::Delete, &[Text("key")]).labelled("t.key"),

    log("replays", ID, "'a replay of the failure ' || t.failure_id", &[
        Fixed("outcome"), Name("actor"), Text("exchange"), Text("routing_key"), Text("reason")]),
    log("operations", ID, "'the operation ' || t.id", &[
        Fixed("change"), Fixed("outcome"), Name("timeout_id"), Name("requested_by"), Text("reason")]),
    log("jobs", ID, "'the job ' || t.id", &[
        Fixed("kind"), Fixed("status"), Text("description"), Json("parameters", "jsonb"), Name("actor"), Text("reason")]),
    log("job_items", &[("job_id", "uuid"), ("position", "bigint")], "'an item of the job ' || t.job_id", &[
        Fixed("outcome"), Name("target"), Text("detail")]),
    log("audit", SERIAL, "'audit: ' || t.action", &[Name("actor"), Text("action"), Name("target"), Fixed("outcome"), Text("detail")]),
    log("alerts", ONLY_ROW, "'the state of the alerts'", &[Json("state", "text")]),
    Table::new(Kind::Logs, "event_log", SERIAL, Action::Delete,
               &[Fixed("event_type"), Fixed("category"), Fixed("severity"), Text("description"), Text("related_to")])
        .labelled("'event: ' || t.event_type"),
    Table::new(Kind::Logs, "failure_group_comments", &[("group_id", "uuid")], Action::Delete, &[Text("comment")])
        .labelled("'the note on the group ' || t.group_id"),

    setting("fleet", ONLY_ROW, &[Text("name")]),
    setting("command_queues", ONLY_ROW, &[Text("commands"), Text("heavy")]),
    setting("owned_queues", &[("virtual_host", "text"), ("name", "text")], &[Text("virtual_host"), Text("name")]),
    setting("acknowledgements", &[("queue", "text")], &[Text("queue")]),
    setting("workers", ID, &[Text("host"), Fixed("version"), Text("handlers"), Text("unreachable"), Text("limits")]),
    setting("command_types", &[("key", "bigint")], &[Text("name"), Text("aggregate_pointer"), Text("tenant_pointer")]),
    setting("aggregate_kinds", &[("kind", "text")], &[Text("kind")]),
    setting("limit_overrides", NAME, &[Text("name"), Fixed("rate")]),
    setting("schedules", NAME, &[Text("name"), Fixed("cron"), Fixed("timezone")]),
    setting("schedule_declarations", &[("name", "text"), ("worker", "uuid")], &[
        Text("name"), Fixed("cron"), Fixed("timezone"), Fixed("catch_up"), Fixed("overlap"), Text("type"), Text("exchange"),
        Text("routing_key"), Message]),
    setting("schedule_runs", &[("name", "text"), ("is_triggered", "bool")], &[Text("name"), Text("command_id"), Fixed("delivery")]),

    unsearched("command_tally", &[Fixed("status")]),
    unsearched("duties", &[Fixed("name")]),
    unsearched("failure_counts", &[Fixed("status")]),
    unsearched("failure_count_changes", &[Fixed("status")]),
    unsearched("job_tallies", &[Fixed("outcome")]),
    unsearched("migrations", &[Fixed("description"), Fixed("checksum")]),
    // A row is deleted when its job is over.
    unsearched("erasures", &[Derived("containing"), Derived("progress"), Fixed("summary")]),
];
