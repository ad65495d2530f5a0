//! Decides what this worker runs.
//!
//! [`scheduler`] is the one loop that claims commands and starts them. [`plan`] and [`rotation`] make its choices.
//! [`upkeep`] and [`sweep`] do what the passing of time calls for.

mod plan;
mod rotation;
mod scheduler;
mod sweep;
mod upkeep;

pub use self::sweep::Sweeper;
pub(crate) use self::{
    scheduler::{Limits, Scheduler},
    upkeep::Upkeep,
};
