//! Bulk jobs. A job applies one action to a fixed set of items, at a pace that an operator controls, on any worker.
//!
//! A feature adds its kinds of job to [`Kinds`]. To start a job, it adds the items under a new id and calls [`start`],
//! in one transaction. If a step only sends a message, its item gets an outcome later, through
//! `ackwell_store::bulk::settle`.

mod filter;
mod kinds;
mod pace;
pub(crate) mod routes;
mod runner;
mod start;

pub(crate) use self::{
    filter::{filter_in_words, strict_filter},
    kinds::{Bulk, Kind, Kinds, Step, Subject},
    pace::Pace,
    routes::{JobView, routes},
    runner::{run, sweep},
    start::{MAX_ITEMS, Plan, check_size, start},
};
