//! Batches in Rust.

use ackwell_engine::handler::{Context, Envelope, HandlerError, HandlerResult, Note, Problem};
use ackwell_messages::{failure::Cause, flow, json, names, text};
use ackwell_store::batches::views::{MemberRow, Status};
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::commit::{Addition, Admitted, Callback, MAX_MEMBERS, Member, PARTICIPANT, Start};

const MAX_ID_BYTES: usize = 255;
const MAX_CALLBACK_BYTES: usize = 256 * 1024;
const MAX_FAILURES: i64 = 1000;
pub(crate) const MAX_RESULTS_BYTES: usize = 64 * 1024 * 1024;

type Found = Result<Option<Vec<MemberRow>>, Problem>;

/// Reads up to so many of a batch's members that have a status. Runs get it from their worker, or from the test kit.
pub(crate) struct Members(pub Box<dyn Fn(String, Status, i64) -> BoxFuture<'static, Found> + Send + Sync>);

/// A group of commands, called members, with a callback that is sent when all of them have completed.
///
/// ```
/// use ackwell::{Batch, Context, Envelope, HandlerResult};
///
/// async fn split(pages: u32, context: Context) -> HandlerResult {
///     Batch::new(context.id())
///         .members((1..=pages).map(|page| Envelope::json("Page.Read", &page)))
///         .then(Envelope::json("Doc.Assemble", &()))
///         .send(&context)
/// }
///
/// async fn assemble(context: Context) -> HandlerResult<String> {
///     Ok(Batch::results::<String>(&context).await?.join("\n"))
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is sent"]
pub struct Batch {
    id: String,
    members: Vec<Envelope>,
    then: Option<Envelope>,
    on_failure: Option<Envelope>,
}

/// A member of a batch that failed, was rejected or was canceled.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedMember {
    /// Its command's id.
    pub id: String,
    /// Its command's type.
    pub command_type: String,
    /// Why it failed, was rejected or was canceled.
    pub error: String,
}

fn invalid(problem: String) -> HandlerError {
    HandlerError::failed("Ackwell.InvalidEffect", problem)
}

impl Batch {
    /// A batch with no members. Its id stays taken until the batch expires, and a command that uses it again fails.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), members: Vec::new(), then: None, on_failure: None }
    }

    /// Adds a member, which is a command to this fleet.
    pub fn member(self, command: impl Into<Envelope>) -> Self {
        self.members([command])
    }

    /// Adds members.
    pub fn members(mut self, commands: impl IntoIterator<Item = impl Into<Envelope>>) -> Self {
        self.members.extend(commands.into_iter().map(Into::into));
        self
    }

    /// The message that is sent once, when every member has completed. A batch with no members sends it immediately.
    pub fn then(self, message: impl Into<Envelope>) -> Self {
        Self { then: Some(message.into()), ..self }
    }

    /// The message that is sent once, when the first member has failed permanently, or was rejected or canceled. The
    /// other members continue, and a replay can still complete the batch.
    pub fn on_failure(self, message: impl Into<Envelope>) -> Self {
        Self { on_failure: Some(message.into()), ..self }
    }

    /// Starts the batch when the command completes.
    pub fn send(self, context: &Context) -> HandlerResult {
        let Self { id, members, then, on_failure } = self;
        flow::check_name(&id, MAX_ID_BYTES).map_err(|problem| invalid(format!("a batch's id {problem}")))?;
        let callback = |message: Option<Envelope>| message.map(|message| callback(context, &id, message)).transpose();
        let start =
            Start { parent_id: context.id().to_owned(), then: callback(then)?, on_failure: callback(on_failure)? };
        add(context, id, Some(start), members)
    }

    /// Adds members to the batch of which the running command is a member, when that command completes.
    pub fn add(context: &Context, commands: impl IntoIterator<Item = impl Into<Envelope>>) -> HandlerResult {
        let id =
            Self::of_member(context).ok_or_else(|| invalid("only a member of a batch can add members to it".into()))?;
        add(context, id, None, commands.into_iter().map(Into::into).collect())
    }

    /// The id of the batch of which the running command is a member or a callback.
    pub fn id_of(context: &Context) -> Option<String> {
        context.header(names::BATCH).map(Into::into)
    }

    pub(super) fn of_member(context: &Context) -> Option<String> {
        context.message().batch_member().and_then(|_| Self::id_of(context))
    }

    /// In a callback: the results of the members that have completed, in the order in which they were sent. If a result
    /// is not a `T`, or the results exceed 64 MiB, this returns an error that fails the command without a retry.
    pub async fn results<T: DeserializeOwned>(context: &Context) -> HandlerResult<Vec<T>> {
        let result = |MemberRow { command_id, result, is_result_omitted, .. }| {
            if is_result_omitted {
                let limit = MAX_RESULTS_BYTES >> 20;
                return Err(unreadable(format!(
                    "they have more than {limit} MiB; read them by page from the HTTP API"
                )));
            }
            json::decode(result.as_deref().unwrap_or("null").as_bytes()).map_err(|error| {
                let (id, expected) = (text::truncate(&command_id, 255), std::any::type_name::<T>());
                unreadable(format!("the result of `{id}` is not a `{expected}`: {error}"))
            })
        };
        read(context, Status::Completed, MAX_MEMBERS).await?.into_iter().map(result).collect()
    }

    /// In a callback: the first 1,000 members that failed, were rejected or were canceled.
    pub async fn failures(context: &Context) -> HandlerResult<Vec<FailedMember>> {
        let failed = |MemberRow { command_id, r#type, error, .. }| FailedMember {
            id: command_id,
            command_type: r#type,
            error: error.unwrap_or_default(),
        };
        Ok(read(context, Status::Failed, MAX_FAILURES).await?.into_iter().map(failed).collect())
    }
}

fn unreadable(problem: String) -> HandlerError {
    let problem = format!("the batch's results cannot be read: {problem}");
    Problem::GaveUp(Cause::new("Ackwell.BatchResults", problem)).into_error()
}

fn read(context: &Context, status: Status, limit: i64) -> BoxFuture<'_, HandlerResult<Vec<MemberRow>>> {
    Box::pin(async move {
        let id = Batch::id_of(context).ok_or_else(|| unreadable("this command belongs to no batch".into()))?;
        let (members, _waiting) = (context.state::<Members>()?, context.waiting());
        let found = members.0(id.clone(), status, limit).await.map_err(Problem::into_error)?;
        found
            .ok_or_else(|| unreadable(format!("there is no batch `{}`; it may have expired", text::truncate(&id, 255))))
    })
}

fn callback(context: &Context, id: &str, message: Envelope) -> HandlerResult<Callback> {
    let callback = Callback::from(context.seal(message.only_header(names::BATCH, id))?);
    match callback.message.body.len() {
        ..=MAX_CALLBACK_BYTES => Ok(callback),
        size => Err(invalid(format!("a batch's callback has {size} bytes; the limit is {MAX_CALLBACK_BYTES}"))),
    }
}

fn add(context: &Context, id: String, start: Option<Start>, commands: Vec<Envelope>) -> HandlerResult {
    // Nothing is buffered until all are known to be valid, as the handler may go on after an error.
    let (mut entries, mut members) = (Vec::with_capacity(commands.len()), Vec::with_capacity(commands.len()));
    for command in commands {
        if command.leaves_fleet() {
            return Err(invalid(
                "a member of a batch is a command to this fleet, so it cannot have `queue` or `exchange`".into(),
            ));
        }
        let member = Uuid::now_v7();
        let command = command.only_header(names::BATCH, &id).only_header(names::BATCH_MEMBER, &member.to_string());
        let entry = context.seal(command)?;
        let message = &entry.outgoing.message;
        let [command_id, command_type] =
            [message.id(), message.types()].map(|it| text::identifier(it.unwrap_or_default()).into());
        members.push(Member(member, command_id, command_type));
        entries.push(entry);
    }
    let is_admitted = context.local::<Admitted>().is_some();
    // With the note first, an ignored error leaves a batch that lacks members and stays open, and not one that ends early.
    context.add_note(Note::new(PARTICIPANT, &Addition { id, start, members, is_admitted }))?;
    entries.into_iter().try_for_each(|entry| context.effects().add_message(entry))
}
