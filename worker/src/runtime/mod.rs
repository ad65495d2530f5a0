//! One running worker: what its parts share, and how they start and stop.

mod lifecycle;
mod node;

pub(crate) use lifecycle::start;
pub use lifecycle::{Running, StartError};
pub(crate) use node::Node;
#[cfg(feature = "cli")]
pub(crate) use node::{connect_broker, connect_store};
