//! Failures and their replays.
