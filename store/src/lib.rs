//! Ackwell's schema and statements.
