//! The command line, run as a user runs it.

mod worker;

const PROGRAM: &str = env!("CARGO_BIN_EXE_stock");
