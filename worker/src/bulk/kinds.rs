//! The kinds of job that a worker knows.

use std::sync::Arc;

use ackwell_store::{
    Db, Result, Store,
    bulk::{Handled, Item, Job},
};
use futures_util::future::BoxFuture;

use crate::http::access::Permission;

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    /// A noun and a verb. It is stored with each job, and is the action in the audit log.
    pub name: &'static str,
    pub view: Permission,
    pub manage: Permission,
}

/// A feature that has kinds of job.
pub(crate) trait Step: Send + Sync + 'static {
    /// Handles the next items in the transaction that records the results, and gives one result for each. It may stop
    /// early, to bound its memory. With no result at all, it must have come nearer to one or postponed the job.
    fn step<'a>(&'a self, db: &'a mut Db, job: &'a Job, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Handled>>>;

    /// What each item is about, as far as that is still stored.
    fn subjects<'a>(&'a self, db: &'a mut Db, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Subject>>>;
}

#[derive(Clone, Default)]
pub(crate) struct Subject {
    pub message_type: Option<String>,
    pub message_id: Option<String>,
}

#[derive(Default)]
pub(crate) struct Kinds(Vec<(Kind, Arc<dyn Step>)>);

impl Kinds {
    pub fn add(&mut self, kinds: &[Kind], step: Arc<dyn Step>) {
        self.0.extend(kinds.iter().map(|kind| (*kind, step.clone())));
        self.0.sort_by_key(|(kind, _)| kind.name.split('.').next());
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Kind> {
        self.0.iter().map(|(kind, _)| kind)
    }

    /// Returns `None` for a job of a newer release, which this one leaves alone.
    pub(super) fn of(&self, job: &Job) -> Option<&(Kind, Arc<dyn Step>)> {
        self.0.iter().find(|(kind, _)| kind.name == job.kind)
    }
}

/// What the routes and the runner work with.
pub(crate) struct Bulk {
    pub store: Store,
    pub kinds: Kinds,
}
