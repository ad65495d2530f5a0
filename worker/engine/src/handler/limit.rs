//! A named limit, as a program declares it.

use std::time::Duration;

use ackwell_messages::{
    limit::{self, Per},
    rate::Rate,
    text,
};

use super::HandlerSpec;

/// A fleet-wide limit on how many commands run concurrently, or on how often they start. Give it to `Worker::limit`,
/// and name it in [`HandlerOptions::limit`](super::HandlerOptions::limit). Waiting for a limit does not use an attempt.
///
/// ```
/// use std::time::Duration;
///
/// let vendor = ackwell::Limit::new("vendor").rate(10, Duration::from_secs(1));
/// let each_customer = ackwell::Limit::new("each-customer").concurrency(2).per_tenant();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Limit {
    name: String,
    concurrency: Option<u32>,
    rate: Option<Result<Rate, String>>,
    burst: u32,
    per: Per,
}

impl Limit {
    /// Creates a limit, which still needs a concurrency, a rate or both. All its commands share one count unless you
    /// call a `per_…` method.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), concurrency: None, rate: None, burst: 1, per: Per::Fleet }
    }

    /// The maximum number of commands that run concurrently.
    pub fn concurrency(self, most: u32) -> Self {
        Self { concurrency: Some(most), ..self }
    }

    /// The maximum number of commands that start in each period. The starts are spread evenly over the period.
    pub fn rate(self, starts: u32, period: Duration) -> Self {
        Self { rate: Some(Rate::new(starts, period)), ..self }
    }

    /// How many commands may start together under the rate, after an idle period. The default is 1.
    pub fn burst(self, starts: u32) -> Self {
        Self { burst: starts, ..self }
    }

    /// Applies the limit to each tenant separately. Commands with no tenant share one count.
    pub fn per_tenant(self) -> Self {
        Self { per: Per::Tenant, ..self }
    }

    /// Applies the limit to each aggregate separately. Commands with no aggregate share one count.
    pub fn per_aggregate(self) -> Self {
        Self { per: Per::Aggregate, ..self }
    }

    /// Applies the limit separately to each value at this JSON Pointer into the body. Commands with a `null` there
    /// share one count. If the pointer finds nothing, the command fails.
    pub fn per_value(self, pointer: impl Into<String>) -> Self {
        Self { per: Per::Value(pointer.into()), ..self }
    }

    fn resolve(self) -> Result<limit::Limit, String> {
        let Self { name, concurrency, rate, burst, per } = self;
        if matches!(&per, Per::Value(pointer) if !pointer.starts_with('/')) {
            return Err("`per_value` takes a JSON pointer, such as /customer".into());
        }
        let limit = limit::Limit { name, concurrency, rate: rate.transpose()?, burst, per, types: Vec::new() };
        limit.check().map(|()| limit)
    }
}

/// The limits that a worker declares, each with the types whose handlers name it. One from the settings takes the place
/// of the program's with the same name. The error names what is wrong.
pub fn declare_limits<'a>(
    of_program: Vec<Limit>,
    of_settings: Vec<limit::Limit>,
    handlers: impl Iterator<Item = &'a HandlerSpec>,
) -> Result<Vec<limit::Limit>, String> {
    let (mut limits, mut names) = (of_settings, Vec::new());
    for limit in of_program {
        let name = limit.name.clone();
        let wrong = |problem: &str| format!("the limit `{}`: {problem}", text::printable(&name));
        let limit = limit.resolve().map_err(|problem| wrong(&problem))?;
        if names.contains(&name) {
            return Err(wrong("the program declares it twice"));
        }
        if limits.iter().all(|other| other.name != name) {
            limits.push(limit);
        }
        names.push(name);
    }
    let known = String::from_iter(limits.iter().map(|limit| format!(", `{}`", limit.name)));
    for HandlerSpec { command_type, options, .. } in handlers {
        for name in options.limits().iter().filter(|name| *name != limit::HEAVY) {
            let limit = limits.iter_mut().find(|limit| limit.name == *name).ok_or_else(|| {
                let remedy =
                    known.get(2..).map_or("add it to `[[limits]]`".into(), |known| format!("there are {known}"));
                let name = text::printable(name);
                format!("the handler for `{command_type}` names the limit `{name}`, which does not exist; {remedy}")
            })?;
            limit.types.push(text::identifier(command_type).into_owned());
        }
    }
    Ok(limit::strictest(limits))
}
