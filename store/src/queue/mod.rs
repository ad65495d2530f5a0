//! The command queue: recording, claiming and ending commands. `0002_commands.sql` and `0011_flow_control.sql` explain
//! the tables. A statement that reads a lane must name its [era](eras).
//!
//! Locks are taken in this order: ingest, types, a handler's own rows, streams, sagas, timers, command ids, lanes, queue
//! rows, members of batches. A command's key is locked as if it were a lane. Limits are locked only by claims, which wait
//! for no queue row. A lease that passes from a head to its follower takes no lane lock, as no snapshot shows that lane
//! empty or without a head.
//! A statement that ends a lease deletes its row or locks it `for update`, which is what fences out a late receipt. One
//! that keeps the lease locks it `for no key update` at most.
//!
//! Statements join a batch to a table with `between x and x`, or through a lateral subquery. With `=`, a planner that
//! takes the table for empty may read its whole index once for each batch; these forms leave it only look-ups.

pub mod answers;
mod cancel;
mod claim;
mod enqueue;
mod eras;
mod expiry;
mod gates;
mod keys;
mod lanes;
mod leases;
mod members;
mod permits;
mod pick;
mod receipts;
mod record;
mod reroute;
mod reschedule;
mod settle;
mod snapshots;
mod transactions;
mod types;
mod upkeep;

use std::time::Duration;

use uuid::Uuid;

pub use self::{
    cancel::{Canceling, cancel, cancel_unfinished, release_holds},
    claim::{Admitted, Claim, Queued, claim, lease, load_message},
    eras::{begin_eras, forget_eras},
    expiry::end_expired,
    gates::{Gate, GateId, GateState, Rival, forget_idle, lock_gates, open_gates, save_gates},
    keys::KeyId,
    lanes::{Head, admit_due, freeze_heads},
    leases::{Activity, Renewal, end_transactions, expired, is_held, renew, save_activity, save_progress, take_over},
    members::{cancel_unsent_members, set_members_aside},
    permits::{Buckets, Permit, Returns, Usage, buckets, give_back, lock_limits, pool_size, save_buckets},
    pick::{PickRequest, Picked, Probe, SUSPECT_BUDGET, Wanted, pick},
    receipts::{
        Completion, Deferred, Receipt, Stated, abandoned_receipts, completing_session, completions, write_receipt,
    },
    record::{
        Arrival, Endings, Recorded, Recording, are_recorded, lock_ingest, note_acknowledged, recent_twins, record,
        scopes_of,
    },
    reroute::{Rerouted, reroute},
    reschedule::{Rescheduling, reschedule},
    settle::{End, Settled, Step, WaitReason, recall_parked, settle},
    snapshots::{Fronts, Horizon, Survey, horizon, survey},
    transactions::{
        begin_own, begin_shared, commit_and_begin, enter_last_step, join_bookkeeping, own_has_ended, was_made_read_only,
    },
    types::{
        Routing, fleet_queues, hold_registrations, note_states_effects, note_types, reassert, register, routings,
        set_paused, states_effects,
    },
    upkeep::{Outlook, Unavailable, Unleased, expire, forget_types, look, merge_tally, unavailable, vacuum_queue},
};
pub(crate) use self::{eras::era_of, receipts::COMPLETING, reschedule::IS_TIMED};
pub use crate::group::{Class, Group, TenantKey};

/// A command's number in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct Seq(pub i64);

/// Tells one lease on a command from every other. A write by the holder of another one changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct Epoch(pub i64);

impl Epoch {
    /// It is random, because after a failover or a restore the database gives out its own numbers a second time.
    fn fresh() -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Self(((high ^ low) >> 1).cast_signed())
    }
}

/// The ordinary commands of one aggregate, in order. The first is its head, and the others are followers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct Lane(pub i64);

impl Lane {
    pub fn of(aggregate: &str) -> Self {
        Self(ackwell_messages::text::short_key(aggregate))
    }
}

/// One lease on one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, sqlx::FromRow)]
pub struct LeaseId {
    pub seq: Seq,
    pub epoch: Epoch,
}

/// The worker on whose behalf a statement runs.
#[derive(Clone, Copy, Debug)]
pub struct Holder<'a> {
    pub worker: Uuid,
    pub host: &'a str,
    pub lease_duration: Duration,
}
