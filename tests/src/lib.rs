//! The harness of Ackwell's integration tests and benchmarks.
