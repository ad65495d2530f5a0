//! What can be set for one handler.

use std::time::Duration;

use ackwell_messages::{Message, flow::Priority, limit::HEAVY, sagas, time::MAX_DURATION};

/// Options of one handler. Options that you do not set come from the `[commands]` settings.
///
/// ```
/// let options = ackwell::HandlerOptions::new().aggregate("/order_id").max_attempts(5);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct HandlerOptions {
    heavy: bool,
    aggregate: Option<String>,
    aggregate_kind: Option<&'static str>,
    /// The aggregate pointer of a saga's handler.
    saga: Option<String>,
    timeout: Option<Duration>,
    max_attempts: Option<u32>,
    retry_delay: Option<Duration>,
    hold_after_failure: Option<bool>,
    limits: Vec<String>,
    tenant: Option<String>,
    priority: Option<Priority>,
}

impl HandlerOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs its commands under `heavy.cluster_limit`, and outside the order of their aggregates.
    pub fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }

    /// Takes the aggregate from this JSON pointer into the body, unless the message has the header `ackwell-aggregate`.
    /// A `null` there means no aggregate. If the pointer finds nothing, the message is a failure.
    pub fn aggregate(self, pointer: impl Into<String>) -> Self {
        Self { aggregate: Some(pointer.into()), aggregate_kind: None, ..self }
    }

    /// Like [`HandlerOptions::aggregate`], for the id of an [`Aggregate`](super::Aggregate). It puts the kind in front,
    /// so that the command's aggregate is the id of the stream: `account-7` for `7`.
    pub fn aggregate_of<A: super::Aggregate>(self, pointer: impl Into<String>) -> Self {
        Self { aggregate_kind: Some(A::KIND), ..self.aggregate(pointer) }
    }

    /// Runs its commands under the [`Limit`](super::Limit) of this name too. They keep the order of their aggregates.
    pub fn limit(mut self, name: impl Into<String>) -> Self {
        self.limits.push(name.into());
        self
    }

    /// Takes the tenant from this JSON pointer into the body, unless the message has the header `ackwell-tenant`.
    /// A `null` there means no tenant. If the pointer finds nothing, the message is a failure.
    pub fn tenant(self, pointer: impl Into<String>) -> Self {
        Self { tenant: Some(pointer.into()), ..self }
    }

    /// The priority of its commands, unless the message has the header `ackwell-priority`.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// How long one run may take.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// The number of failed attempts after which a command fails permanently.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// The wait after the first failed attempt. It doubles with each further one.
    pub fn retry_delay(self, delay: Duration) -> Self {
        Self { retry_delay: Some(delay), ..self }
    }

    /// Keeps an aggregate's later commands behind one that has failed, until it is replayed, archived or canceled. This
    /// is the default. A heavy handler cannot have this option, because its commands have no order.
    pub fn hold_after_failure(self) -> Self {
        Self { hold_after_failure: Some(true), ..self }
    }

    /// Lets an aggregate's later commands run when one has failed. A replay of the failed command then runs after them.
    pub fn continue_after_failure(self) -> Self {
        Self { hold_after_failure: Some(false), ..self }
    }

    #[doc(hidden)]
    pub const SAGA_HAS_OWN_ORDER: &str = "`saga` cannot be combined with `aggregate` or `heavy`, because a saga's \
        messages are ordered by its key. To bound their work, use one of the named `limits`";

    #[doc(hidden)]
    pub fn saga(self, pointer: sagas::Pointer<'_>) -> Self {
        Self { saga: Some(pointer.to_string()), ..self }
    }

    pub(super) fn limits(&self) -> &[String] {
        &self.limits
    }

    /// Fills in the defaults, or says what is wrong.
    #[doc(hidden)]
    pub fn resolve(self, defaults: &Defaults) -> Result<Policy, &'static str> {
        let policy = Policy {
            heavy: self.heavy,
            aggregate: self.aggregate,
            timeout: self.timeout.unwrap_or(defaults.timeout).min(MAX_DURATION),
            has_own_timeout: self.timeout.is_some(),
            max_attempts: self.max_attempts.unwrap_or(defaults.max_attempts),
            retry_delay: self.retry_delay.unwrap_or(defaults.retry_delay).min(MAX_DURATION),
            hold_after_failure: self.hold_after_failure.unwrap_or(!self.heavy),
            limits: self.limits,
            tenant: self.tenant,
            priority: self.priority,
            max_conflicts: defaults.max_conflicts,
            unavailable_after: defaults.unavailable_after,
        };
        if self.saga.is_some() && (policy.heavy || policy.aggregate.is_some()) {
            Err(Self::SAGA_HAS_OWN_ORDER)
        } else if policy.aggregate.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
            Err("`aggregate` must be a JSON pointer, such as /order_id")
        } else if policy.tenant.as_ref().is_some_and(|pointer| !pointer.starts_with('/')) {
            Err("`tenant` must be a JSON pointer, such as /customer")
        } else if policy.limits.iter().any(|name| name == HEAVY) {
            Err("the limit `heavy` cannot be listed in `limits`; mark the handler as `heavy`")
        } else if policy.heavy && policy.hold_after_failure {
            Err("`heavy` commands have no order, so `hold_after_failure` has nothing to hold. Remove one of the two, \
                 or use one of the named `limits`, which bound work and keep its order")
        } else if policy.timeout.is_zero() {
            Err("`timeout` must be above zero")
        } else if policy.max_attempts == 0 {
            Err("`max_attempts` must be at least 1")
        } else {
            let prefix = self.aggregate_kind.map(|kind| format!("{kind}-")).unwrap_or_default();
            Ok(Policy { aggregate: self.saga.or(policy.aggregate.map(|pointer| prefix + &pointer)), ..policy })
        }
    }
}

/// What applies to a handler whose options do not say otherwise.
#[derive(Clone, Debug)]
pub struct Defaults {
    pub timeout: Duration,
    pub max_attempts: u32,
    pub retry_delay: Duration,
    pub max_conflicts: u32,
    pub unavailable_after: Duration,
}

/// A handler's options, with the defaults filled in.
#[derive(Clone, Debug)]
pub struct Policy {
    pub heavy: bool,
    pub aggregate: Option<String>,
    pub timeout: Duration,
    /// Whether that is the handler's own, and not the default.
    pub has_own_timeout: bool,
    pub max_attempts: u32,
    pub retry_delay: Duration,
    pub hold_after_failure: bool,
    pub limits: Vec<String>,
    pub tenant: Option<String>,
    pub priority: Option<Priority>,
    pub max_conflicts: u32,
    pub unavailable_after: Duration,
}

impl Policy {
    /// A publisher's time limit takes the place of the default, but never outlasts the handler's own timeout.
    pub(crate) fn timeout_for(&self, message: &Message) -> Duration {
        match message.time_limit() {
            Some(limit) if !self.has_own_timeout || limit < self.timeout => limit,
            _ => self.timeout,
        }
    }
}
