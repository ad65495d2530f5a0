//! The fault run's saga, schedule and batches. Their handlers write what they see into a table, with their other effects.

use std::{collections::BTreeMap, time::Duration};

use ackwell::{
    Batch, CatchUp, Command, Context, Envelope, HandlerError, HandlerResult, Instance, Overlap, Saga, SagaOptions,
    Schedule, Worker,
};
use ackwell_messages::names;
use serde::{Deserialize, Serialize};

use super::now;

/// The table of [`Sighting`]s.
pub const TABLE: &str = "create table sightings (n bigserial primary key, kind text, subject text, detail text)";

/// The type of the message that starts the saga.
pub const START: &str = "Watch.Start";
/// The type of its other messages.
pub const NEXT: &str = "Watch.Next";

/// What a handler has seen or done.
#[derive(Clone, Debug, sqlx::FromRow)]
#[allow(missing_docs)]
pub struct Sighting {
    pub kind: String,
    pub subject: String,
    pub detail: String,
}

async fn sight(context: &Context, is_own: bool, kind: &str, subject: &str, detail: impl ToString) -> HandlerResult {
    let insert = sqlx::query("insert into sightings (kind, subject, detail) values ($1, $2, $3)");
    let insert = insert.bind(kind).bind(subject).bind(detail.to_string());
    if is_own {
        insert.execute(&mut *context.transaction().await?).await?;
        return Ok(());
    }
    context.sql(insert)
}

#[derive(Default, Serialize, Deserialize)]
struct Watch {
    handled: u64,
    /// For each timeout that it has set and has not seen end, the id of the message that set it.
    tokens: BTreeMap<String, String>,
}

impl Saga for Watch {
    const TYPE: &str = "Watch";
}

/// What a message does to its saga.
#[derive(Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Wish {
    pub key: String,
    /// A timeout's name, and its delay in milliseconds.
    pub set: Option<(String, u64)>,
    pub cancel: Option<String>,
    pub complete: bool,
    /// Whether it, and its timeout, use a transaction of their own.
    pub is_own: bool,
    pub fails_once: bool,
}

#[derive(Deserialize)]
struct Wished<const STARTS: bool>(Wish);

impl<const STARTS: bool> Command for Wished<STARTS> {
    const TYPE: &str = if STARTS { START } else { NEXT };
}

#[derive(Serialize, Deserialize)]
struct Due {
    name: String,
    token: String,
    not_before: u64,
    is_own: bool,
}

impl Command for Due {
    const TYPE: &str = "Watch.Due";
}

async fn count(watch: &mut Instance<Watch>, context: &Context, is_own: bool) -> HandlerResult {
    watch.handled += 1;
    sight(context, is_own, "handled", &watch.id().to_string(), watch.handled).await
}

async fn wish<const STARTS: bool>(
    Wished(wish): Wished<STARTS>,
    watch: &mut Instance<Watch>,
    context: Context,
) -> HandlerResult {
    let Wish { set, cancel, complete, is_own, fails_once, .. } = wish;
    count(watch, &context, is_own).await?;
    let mut ended = Vec::from_iter(cancel.iter().chain(set.iter().map(|(name, _)| name)).cloned());
    if complete {
        ended.extend(watch.tokens.keys().cloned());
        watch.complete();
    }
    for token in ended.iter().filter_map(|name| watch.tokens.remove(name)).collect::<Vec<_>>() {
        sight(&context, is_own, "withdrawn", &token, "").await?;
    }
    cancel.inspect(|name| watch.cancel_timeout(name));
    if let Some((name, millis)) = set.filter(|_| !complete) {
        let due = Due { name: name.clone(), token: context.id().to_owned(), not_before: now() + millis * 1000, is_own };
        sight(&context, is_own, "set", &due.token, &name).await?;
        watch.set_timeout(&name, Duration::from_millis(millis), &due)?;
        watch.tokens.insert(name, due.token);
    }
    if fails_once && context.attempt() == 1 { Err("it fails as told".into()) } else { Ok(()) }
}

async fn due(due: Due, watch: &mut Instance<Watch>, context: Context) -> HandlerResult {
    count(watch, &context, due.is_own).await?;
    watch.tokens.remove(&due.name);
    sight(&context, due.is_own, "fired", &due.token, if now() < due.not_before { "early" } else { "" }).await
}

#[derive(Serialize, Deserialize)]
struct Tick {}

impl Command for Tick {
    const TYPE: &str = "Watch.Tick";
}

async fn tick(_: Tick, context: Context) -> HandlerResult {
    sight(&context, false, "tick", &context.header(names::SCHEDULED_FOR).unwrap_or_default(), "").await
}

/// Starts a batch, whose id is the command's.
#[derive(Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Fan {
    pub members: Vec<Member>,
    pub is_own: bool,
}

impl Command for Fan {
    const TYPE: &str = "Watch.Fan";
}

/// A member, whose result is its id.
#[derive(Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Member {
    pub id: String,
    pub adds: Vec<Member>,
    pub is_heavy: bool,
    pub is_own: bool,
    pub rejects: bool,
    pub needs_replay: bool,
}

impl Command for Member {
    const TYPE: &str = "Watch.Member";
}

impl Member {
    fn envelope(&self) -> Envelope {
        let envelope = Envelope::from(self).id(&self.id);
        if self.is_heavy { envelope.heavy() } else { envelope }
    }
}

/// It has the kind of its sighting.
#[derive(Serialize, Deserialize)]
struct Callback(String);

impl Command for Callback {
    const TYPE: &str = "Watch.Callback";
}

async fn fan(Fan { members, is_own }: Fan, context: Context) -> HandlerResult {
    sight(&context, is_own, "fanned", context.id(), "").await?;
    let batch = Batch::new(context.id()).members(members.iter().map(Member::envelope));
    batch.then(&Callback("then".into())).on_failure(&Callback("on_failure".into())).send(&context)
}

async fn member(member: Member, context: Context) -> HandlerResult<String> {
    sight(&context, member.is_own, "member", &member.id, "").await?;
    if !member.adds.is_empty() {
        Batch::add(&context, member.adds.iter().map(Member::envelope))?;
    }
    if member.rejects {
        return Err(HandlerError::reject("as told"));
    }
    if member.needs_replay && context.header(names::ACKNOWLEDGEMENT_QUEUE).is_none() {
        return Err(HandlerError::give_up("it needs a replay"));
    }
    Ok(member.id)
}

async fn callback(Callback(kind): Callback, context: Context) -> HandlerResult {
    let mut results: Vec<String> = Batch::results(&context).await?;
    results.sort();
    sight(&context, false, &kind, &Batch::id_of(&context).unwrap_or_default(), results.join(" ")).await
}

pub(super) fn worker() -> Worker {
    Worker::new()
        .handle_saga(wish::<true>, SagaOptions::starts("/key"))
        .handle_saga(wish::<false>, SagaOptions::key("/key"))
        .handle_saga(due, SagaOptions::timeout())
        .schedule(Schedule::new("seconds", "* * * * * *", &Tick {}).catch_up(CatchUp::All).overlap(Overlap::Allow))
        .handle(tick)
        .handle(fan)
        .handle(member)
        .handle(callback)
}
