//! The handlers of the fault run, and the journal in which they note every run.
//!
//! The journal is a file, so it stays true while the database is away and after a process has been killed. Each run has
//! an id, which goes into all its effects. So the effects that turn up tell which run was committed.

pub mod over_time;

use std::{
    fs::{File, OpenOptions},
    io::Write,
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use ackwell::{Aggregate, Command, Context, Envelope, HandlerError, HandlerOptions, HandlerResult, Limit, Worker};
use ackwell_messages::names;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// An ordinary command.
pub const STEP: &str = "Witness.Step";
/// One whose handler is marked heavy.
pub const HEAVY: &str = "Witness.Heavy";
/// One that nearly always ends at once, so that a slow one is claimed together with its followers.
pub const BRIEF: &str = "Witness.Brief";
/// One that is never told to sleep, so that workers claim it in runs.
pub const QUICK: &str = "Witness.Quick";
/// One under the limits [`FLEET`] and [`EACH_TENANT`].
pub const LIMITED: &str = "Witness.Limited";
/// One under the limits [`FLEET`] and [`VENDOR`].
pub const RATED: &str = "Witness.Rated";

/// The limit on the runs of the whole fleet.
pub const FLEET: &str = "fleet";
/// Its value until an operator changes it.
pub const FLEET_CONCURRENCY: u32 = 3;
/// The limit on the runs of each tenant.
pub const EACH_TENANT: &str = "each-tenant";
/// Its value until an operator changes it.
pub const TENANT_CONCURRENCY: u32 = 2;
/// The limit on starts.
pub const VENDOR: &str = "vendor";
/// Its starts in each second, until an operator changes them.
pub const RATE: u32 = 8;

/// The queue to which every command sends its [`Mark`].
pub const QUEUE: &str = "witness";

/// The table for the effects in SQL.
pub const TABLE: &str = "create table marks (n bigserial primary key, command text, run uuid)";

/// What a command does, besides sending its [`Mark`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Task {
    /// How it adds a row to the table, if it does.
    pub row: Option<Row>,
    /// The [`Tally`] that it appends to.
    pub tally: Option<String>,
    /// Sends a command with this id and the default task.
    pub child: Option<String>,
    /// Cancels the waiting command that has this key.
    pub cancel_key: Option<String>,
    /// How long it takes, once it has made its effects.
    pub sleep_ms: u64,
    /// Asks to be run later until this time of [`now`].
    pub not_before: u64,
    /// Fails this many attempts.
    pub fail: u32,
    /// Then gives up, unless it is a replay.
    pub needs_replay: bool,
}

/// The ways to run SQL.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Row {
    /// With those of other commands.
    Buffered,
    /// In a transaction of its own.
    Own,
}

/// Which run of which command made an effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// The command's id.
    pub command: String,
    /// The run's id.
    pub run: Uuid,
}

/// An aggregate that counts its events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally(u64);

/// The events of a [`Tally`].
#[derive(Serialize, Deserialize)]
pub enum Tallied {
    /// One more.
    Counted(Counted),
}

/// The data of an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    /// Who counted.
    pub mark: Mark,
    /// On which tally.
    pub tally: String,
    /// The count that the run saw. It is the event's revision, unless a conflict went unnoticed.
    pub seen: u64,
}

impl Aggregate for Tally {
    const KIND: &str = "tally";
    const PUBLISH: bool = true;
    type Event = Tallied;

    fn apply(&mut self, _: Tallied) {
        self.0 += 1;
    }
}

/// A line of the journal.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Note {
    Began {
        mark: Mark,
        attempt: u32,
        pid: u32,
    },
    /// A run that was `stopped` did not get to return.
    Ended {
        run: Uuid,
        stopped: bool,
    },
    /// A worker is about to be frozen or killed.
    Halted {
        pid: u32,
    },
    Resumed {
        pid: u32,
    },
    /// For whoever reads the journal of a run that failed.
    Remark(String),
}

/// A file that several processes append to.
pub struct Journal(File);

impl Journal {
    /// Opens it, or creates it.
    pub fn open(path: &Path) -> Self {
        Self(OpenOptions::new().create(true).append(true).open(path).expect("opening the journal"))
    }

    /// Adds a line with one write, so that lines never mix.
    pub fn note(&self, note: Note) {
        let line = serde_json::to_string(&(now(), note)).expect("a note is JSON") + "\n";
        (&self.0).write_all(line.as_bytes()).expect("writing to the journal");
    }

    /// All the notes, each with its time. A kill can cut a line short, and that one is left out.
    pub fn read(path: &Path) -> Vec<(u64, Note)> {
        let text = std::fs::read_to_string(path).expect("reading the journal");
        text.lines().filter_map(|line| serde_json::from_str(&line[line.rfind('[')?..]).ok()).collect()
    }
}

/// Microseconds on the clock that all processes of the machine share.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a time after 1970").as_micros() as u64
}

#[derive(Deserialize)]
struct Witnessed<const KIND: usize>(Task);

impl<const KIND: usize> Command for Witnessed<KIND> {
    const TYPE: &str = [STEP, HEAVY, BRIEF, QUICK, LIMITED, RATED][KIND];
}

/// A worker that keeps this journal. The program `scripted` runs it if `SCRIPTED_JOURNAL` names one.
pub fn worker(journal: &Path) -> Worker {
    over_time::worker()
        .state(Journal::open(journal))
        .aggregate::<Tally>()
        .handle(run::<0>)
        .handle_with(run::<1>, HandlerOptions::new().heavy())
        .handle(run::<2>)
        .handle(run::<3>)
        .limit(Limit::new(FLEET).concurrency(FLEET_CONCURRENCY))
        .limit(Limit::new(EACH_TENANT).concurrency(TENANT_CONCURRENCY).per_tenant())
        .limit(Limit::new(VENDOR).rate(RATE, Duration::from_secs(1)))
        .handle_with(run::<4>, HandlerOptions::new().limit(FLEET).limit(EACH_TENANT))
        .handle_with(run::<5>, HandlerOptions::new().limit(FLEET).limit(VENDOR))
}

/// Notes the end of a run, also of one that is dropped.
struct Ending<'a> {
    journal: &'a Journal,
    run: Uuid,
    stopped: bool,
}

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.journal.note(Note::Ended { run: self.run, stopped: self.stopped });
    }
}

async fn run<const KIND: usize>(Witnessed(task): Witnessed<KIND>, context: Context) -> HandlerResult<()> {
    let journal = context.state::<Journal>()?;
    let mark = Mark { command: context.id().to_owned(), run: Uuid::new_v4() };
    journal.note(Note::Began { mark: mark.clone(), attempt: context.attempt(), pid: std::process::id() });
    let mut ending = Ending { journal: &journal, run: mark.run, stopped: true };
    let result = act(task, mark, &context).await;
    ending.stopped = context.is_cancelled();
    drop(ending);
    result
}

/// The effects come first, so that every run that must not commit has some to leak.
async fn act(task: Task, mark: Mark, context: &Context) -> HandlerResult<()> {
    context.send(Envelope::json("Witness.Mark", &mark).queue(QUEUE))?;
    if let Some(child) = task.child {
        context.send(Envelope::json(STEP, &Task::default()).id(child))?;
    }
    if let Some(key) = task.cancel_key {
        context.cancel_key(key)?;
    }
    if let Some(name) = task.tally {
        let mut tally = context.load::<Tally>(name.clone()).await?;
        let seen = tally.0;
        tally.emit(Tallied::Counted(Counted { mark: mark.clone(), tally: name, seen }))?;
    }
    let insert = sqlx::query("insert into marks (command, run) values ($1, $2)").bind(mark.command).bind(mark.run);
    match task.row {
        Some(Row::Own) => _ = insert.execute(&mut *context.transaction().await?).await?,
        Some(Row::Buffered) => context.sql(insert)?,
        None => {}
    }
    if task.sleep_ms > 0 {
        tokio::time::sleep(Duration::from_millis(task.sleep_ms)).await;
    }
    if now() < task.not_before {
        return Err(HandlerError::after(Duration::from_millis(100)));
    }
    if context.attempt() <= task.fail {
        return Err("it fails as told".into());
    }
    if task.needs_replay && context.header(names::ACKNOWLEDGEMENT_QUEUE).is_none() {
        return Err(HandlerError::give_up("it needs a replay"));
    }
    Ok(())
}
