//! What this worker has of the fleet's limits between claims, and which limits it need not ask.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::{failure::Cause, limit::LimitKey, rate::Bucket};
use ackwell_store::queue::{Permit, Returns};
use tokio::time::Instant;

use super::{
    clock::Lead,
    limits::TypeLimits,
    lines::{Left, Lines},
};
use crate::execute::{Ended, StartWindow};

/// A limit that had no room is asked again after this long, in case word of a change was lost.
const LONGEST_BLOCK: Duration = Duration::from_secs(1);

/// What a lease has of its limits.
#[derive(Debug, Default)]
pub(super) struct Granted {
    pub permits: Vec<Permit>,
    /// How many leases may share them.
    pub depth: usize,
    pub window: Option<StartWindow>,
    /// The buckets as its tokens have left them.
    pub buckets: Vec<(LimitKey, Bucket)>,
    /// Set if it has nothing, and has to fail.
    pub failure: Option<Cause>,
}

#[derive(Default)]
pub(super) struct Holdings {
    pub lines: Lines,
    /// The limits that are not worth asking until a time, each with whether a freed permit changes that.
    blocked: HashMap<String, (Instant, bool)>,
    /// By type.
    leads: HashMap<i64, Lead>,
    /// What the fleet has yet to learn of: for gates, and whether a permit of a limit for the whole fleet is free.
    pub returns: Returns,
    pub has_freed_shared: bool,
}

impl Holdings {
    pub fn is_blocked(&self, limit: &str) -> bool {
        self.blocked.contains_key(limit)
    }

    pub fn block_until(&mut self, limit: &str, time: Instant) {
        self.blocked.insert(limit.to_owned(), (time.min(Instant::now() + LONGEST_BLOCK), false));
    }

    pub fn block_until_freed(&mut self, limit: &str) {
        self.blocked.insert(limit.to_owned(), (Instant::now() + LONGEST_BLOCK, true));
    }

    pub fn permit_was_freed(&mut self) {
        self.blocked.retain(|_, (_, needs_permit)| !*needs_permit);
    }

    /// When the next limit is worth asking again.
    pub fn next_unblocking(&self) -> Option<Instant> {
        self.blocked.values().map(|(until, _)| *until).min()
    }

    pub fn unblock_due(&mut self) {
        let now = Instant::now();
        self.blocked.retain(|_, (until, _)| *until > now);
    }

    pub fn lead(&self, type_key: i64) -> Duration {
        self.leads.get(&type_key).map_or(Duration::ZERO, |lead| lead.at(Instant::now()))
    }

    /// Takes back what a lease of this type had.
    pub fn ended(&mut self, limits: &TypeLimits, type_key: i64, granted: Granted, Ended { has_run, late_by }: Ended) {
        let now = Instant::now();
        let lead = granted.window.zip(late_by).map(|(window, late_by)| Lead::after(window.lead, late_by, now));
        if let Some(lead) = lead.filter(|lead| lead.at(now) > self.lead(type_key)) {
            self.leads.insert(type_key, lead);
        }
        for permit in granted.permits {
            let limit = permit.key.limit();
            match self.lines.leave(&permit, now) {
                Left::Freed if !limits.can_be_full(&permit.key) => {}
                Left::Freed if limits.is_shared(&permit.key) => self.has_freed_shared = true,
                Left::Freed => _ = self.returns.freed.insert(permit.key),
                Left::RunsLow => self.blocked.retain(|name, (_, needs_permit)| !(*needs_permit && name == limit)),
                Left::Enough => {}
            }
        }
        for (key, bucket) in granted.buckets.into_iter().filter(|_| !has_run) {
            self.blocked.remove(key.limit());
            self.returns.unused.push((key, bucket));
        }
    }
}
