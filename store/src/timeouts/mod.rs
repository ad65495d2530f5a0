//! Saga timeouts and the operations on them.
