//! Ackwell's integration tests. They are one program, so that they link once and share one broker and database.

mod access;
mod aggregates;
mod cli;
mod commands;
mod errors;
mod examples;
mod faults;
mod harness;
mod layers;
mod observability;
mod release;
mod remote;
mod schedules;
mod services;
mod timeouts;
