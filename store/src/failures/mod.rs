//! Failures, their attempts and their replays.
//!
//! Writers take their locks in one order: a job's row, the gate, failures by id, then replays and job items.

mod attempts;
mod expiry;
mod filter;
mod groups;
mod holds;
mod identity;
mod ingest;
mod list;
mod records;
pub mod replays;
mod search;

pub use attempts::{Stored, attempts_of, have_one_body, latest_attempts, whole_attempts};
pub(crate) use expiry::remove_if_empty;
pub use expiry::{add_up_counts, expire};
pub use filter::{Filter, Period};
pub use groups::{Group, find_group, groups, set_comment, titles};
pub use holds::{Hold, holds, unclaimed_tokens};
pub use ingest::{Recorded, Whole, import, record};
pub use list::{Listed, Sort, count, count_by_queue, enlist, export_page, find, list, types_and_message_ids};
pub use records::{Record, lock, save};
pub use search::make_searchable;
