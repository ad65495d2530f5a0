//! Decides what this worker runs.
//!
//! [`scheduler`] is the one loop that claims commands and starts them. [`rotation`] says whose turn it is, and [`plan`] how
//! many fit. Commands under a limit are claimed through [`admission`], whose choices [`admit`] makes with a [`ledger`].
//! [`upkeep`] and [`sweep`] do what the passing of time calls for, and [`snapshots`] what an old snapshot does.

mod admission;
mod admit;
mod clock;
mod cursors;
mod holdings;
mod ledger;
mod limits;
mod lines;
mod plan;
mod precedence;
mod rotation;
mod scheduler;
mod snapshots;
mod sweep;
mod upkeep;

pub use self::sweep::Sweeper;
pub(crate) use self::{
    cursors::SharedCursors,
    scheduler::{Concurrency, Scheduler},
    snapshots::Snapshots,
    upkeep::Upkeep,
};
