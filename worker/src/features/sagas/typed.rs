//! Sagas in Rust.

use std::{
    error::Error,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    time::Duration,
};

use ackwell_engine::handler::{
    Command, Context, Envelope, HandlerOptions, HandlerResult, HandlerSpec, Problem, decode_command, result_json,
};
use ackwell_messages::{
    failure::Cause,
    json,
    sagas::{Changes, State},
    text,
};
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use uuid::Uuid;

use super::{
    draft::{Draft, invalid},
    handler::{self, Body},
};
use crate::features::saga_role::{NotFound, SagaRole};

/// The state of a process that spans several messages. It is found by a key, and starts as its [`Default`].
///
/// A saga's messages run one at a time. Its state and timeouts commit together with each handler's other effects.
///
/// ```
/// use std::time::Duration;
///
/// use ackwell::{Command, Context, Envelope, HandlerResult, Instance, Saga, SagaOptions, Worker};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Trial {
///     email: String,
/// }
///
/// impl Saga for Trial {
///     const TYPE: &str = "Trial";
/// }
///
/// #[derive(Deserialize)]
/// struct SignedUp {
///     email: String,
/// }
/// # impl Command for SignedUp { const TYPE: &str = "Trial.SignedUp"; }
///
/// #[derive(Serialize, Deserialize)]
/// struct Ended;
/// # impl Command for Ended { const TYPE: &str = "Trial.Ended"; }
///
/// async fn signed_up(message: SignedUp, trial: &mut Instance<Trial>, _: Context) -> HandlerResult {
///     trial.email = message.email;
///     trial.set_timeout("end", Duration::from_secs(14 * 86_400), &Ended)
/// }
///
/// async fn ended(_: Ended, trial: &mut Instance<Trial>, context: Context) -> HandlerResult {
///     trial.complete();
///     context.send(Envelope::json("Mail.TrialEnded", &trial.email))
/// }
///
/// let worker = Worker::new()
///     .handle_saga(signed_up, SagaOptions::starts("/email"))
///     .handle_saga(ended, SagaOptions::timeout());
/// ```
pub trait Saga: Default + Serialize + DeserializeOwned + Send + 'static {
    /// Its name in the database, the API and the console. It has no `:` and no slash.
    const TYPE: &'static str;

    /// Increase this when the state's format changes. A worker leaves a state with a higher version to a newer worker.
    const VERSION: u32 = 1;

    /// Turns a state of the version `from` into one of the next. It is called once for each version that a stored state
    /// is behind. By default it changes nothing, which suits a new field with `#[serde(default)]`.
    fn upgrade(from: u32, state: Value) -> Result<Value, Box<dyn Error + Send + Sync>> {
        let _ = from;
        Ok(state)
    }
}

/// One saga, as a handler sees it. It dereferences to the state.
#[derive(Debug)]
pub struct Instance<S> {
    state: S,
    draft: Draft,
    context: Context,
}

impl<S> Deref for Instance<S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.state
    }
}

impl<S> DerefMut for Instance<S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.state
    }
}

impl<S> Instance<S> {
    /// Its id. A later saga with the same key has a different id.
    pub fn id(&self) -> Uuid {
        self.draft.saga.id
    }

    /// The key by which messages find it.
    pub fn key(&self) -> String {
        text::original(&self.draft.saga.key)
    }

    /// Whether this message starts it. A second message that could start it finds the first one's saga.
    pub fn is_new(&self) -> bool {
        self.draft.stored.is_none()
    }

    /// Delivers `message` to this saga after `delay`. If a timeout with this name is pending, it is moved instead.
    pub fn set_timeout(
        &mut self,
        name: impl Into<String>,
        delay: Duration,
        message: impl Into<Envelope>,
    ) -> HandlerResult {
        self.draft.set_timeout(&self.context, name.into(), message.into().delay(delay))
    }

    /// Like [`Instance::set_timeout`], for a time.
    pub fn set_timeout_at(
        &mut self,
        name: impl Into<String>,
        time: impl Into<DateTime<Utc>>,
        message: impl Into<Envelope>,
    ) -> HandlerResult {
        self.draft.set_timeout(&self.context, name.into(), message.into().at(time))
    }

    /// Cancels the timeout of this name, if it is pending.
    pub fn cancel_timeout(&mut self, name: &str) {
        self.draft.cancel_timeout(name);
    }

    /// Whether a timeout of this name is pending. The timeout that is being handled does not count as pending.
    pub fn has_timeout(&self, name: &str) -> bool {
        self.draft.has_timeout(name)
    }

    /// Ends the saga when the command completes. None of its timeouts fires after that, and its key is free again.
    pub fn complete(&mut self) {
        self.draft.changes.complete = true;
    }
}

/// How the messages of one type find their saga. A key is a JSON pointer into the body, such as `/order`.
#[derive(Clone, Debug)]
#[must_use]
pub struct SagaOptions {
    role: SagaRole,
    options: HandlerOptions,
}

impl SagaOptions {
    /// The message starts a saga, unless one with its key is open.
    pub fn starts(key: impl Into<String>) -> Self {
        let mut options = Self::key(key);
        options.role.starts = true;
        options
    }

    /// The message is for the saga with its key.
    pub fn key(key: impl Into<String>) -> Self {
        let mut options = Self::timeout();
        options.role.key = Some(key.into());
        options
    }

    /// The message arrives only as a timeout.
    pub fn timeout() -> Self {
        Self { role: SagaRole::default(), options: HandlerOptions::new() }
    }

    /// Sets what happens to a message that finds no saga. By default the message waits for the saga to start.
    pub fn not_found(mut self, not_found: NotFound) -> Self {
        self.role.not_found = not_found;
        self
    }

    /// The handler's other options. The worker refuses to start if they include an aggregate or `heavy`.
    pub fn options(self, options: HandlerOptions) -> Self {
        Self { options, ..self }
    }
}

/// An `async fn(C, &mut Instance<S>, Context) -> HandlerResult<T>`.
pub trait SagaFn<'a, C, S: 'a, T>: Send + Sync + 'static {
    #[doc(hidden)]
    type Run: Future<Output = HandlerResult<T>> + Send + 'a;

    #[doc(hidden)]
    fn run(&self, message: C, saga: &'a mut Instance<S>, context: Context) -> Self::Run;
}

impl<'a, C, S: 'a, T, F, Run> SagaFn<'a, C, S, T> for F
where
    F: Fn(C, &'a mut Instance<S>, Context) -> Run + Send + Sync + 'static,
    Run: Future<Output = HandlerResult<T>> + Send + 'a,
{
    type Run = Run;

    fn run(&self, message: C, saga: &'a mut Instance<S>, context: Context) -> Run {
        self(message, saga, context)
    }
}

pub(crate) fn handler_spec<C, S, T, F>(
    function: F,
    SagaOptions { role, options }: SagaOptions,
) -> (HandlerSpec, SagaRole)
where
    C: Command + DeserializeOwned,
    S: Saga,
    T: Serialize + 'static,
    F: for<'a> SagaFn<'a, C, S, T>,
{
    let role = SagaRole { saga_type: S::TYPE.to_owned(), version: Some(S::VERSION), ..role };
    (handler::spec(C::TYPE, &role, Typed(function, PhantomData), options), role)
}

struct Typed<C, S, T, F>(F, PhantomData<fn(C, S) -> T>);

impl<C, S, T, F> Body for Typed<C, S, T, F>
where
    C: Command + DeserializeOwned,
    S: Saga,
    T: Serialize + 'static,
    F: for<'a> SagaFn<'a, C, S, T>,
{
    fn call(&self, draft: Draft, context: Context) -> BoxFuture<'_, HandlerResult<(Changes, Option<String>)>> {
        Box::pin(async move {
            let message = decode_command(&context)?;
            let state = draft.stored.as_ref().map_or_else(|| Ok(S::default()), load)?;
            let mut instance = Instance { state, draft, context: context.clone() };
            let result = result_json(&self.0.run(message, &mut instance, context).await?)?;
            let Instance { state, mut draft, .. } = instance;
            let unstorable =
                |error: String| invalid(format!("the state of the saga `{}` cannot be stored: {error}", S::TYPE));
            draft.set_state(serde_json::to_string(&state).map_err(|error| unstorable(error.to_string()))?)?;
            // A state that cannot be read back, such as one with a NaN, would fail every later message.
            if let Some(State { json, .. }) = &draft.changes.state {
                json::decode::<S>(json.as_bytes())
                    .map_err(|error| unstorable(format!("it cannot be deserialized again: {error}")))?;
            }
            Ok((draft.changes, result))
        })
    }
}

/// The error gives the command up.
pub(crate) fn load<S: Saga>(State { json, version }: &State) -> HandlerResult<S> {
    let upgraded = || -> Result<S, Box<dyn Error + Send + Sync>> {
        if *version == S::VERSION {
            return Ok(json::decode(json.as_bytes())?);
        }
        let state =
            (*version..S::VERSION).try_fold(json::decode(json.as_bytes())?, |state, from| S::upgrade(from, state))?;
        Ok(json::decode(state.to_string().as_bytes())?)
    };
    upgraded().map_err(|error| {
        let problem = format!("the state of the saga `{}`, at version {version}, cannot be read: {error}", S::TYPE);
        Problem::GaveUp(Cause::new("Ackwell.UnreadableSagaState", problem)).into_error()
    })
}
