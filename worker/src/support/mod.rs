//! Helpers that any other part may use.

pub(crate) mod http_client;
pub(crate) mod moment;
pub(crate) mod setting;
pub(crate) mod text_file;
