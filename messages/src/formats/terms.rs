//! What every format gives, and is given.

use crate::failure::Cause;

/// What a format finds in a message.
#[derive(Default)]
pub(super) struct Description {
    pub id: Option<Vec<u8>>,
    /// Most derived first, with `;` between them.
    pub types: Option<Vec<u8>>,
    /// Whether the body is an envelope.
    pub is_wrapped: bool,
    /// The headers to add.
    pub headers: Vec<(String, String)>,
}

impl Description {
    pub fn add(&mut self, name: &str, value: Option<impl Into<String>>) {
        self.headers.extend(value.map(|value| (name.to_owned(), value.into())));
    }
}

/// The media type in a content type, in lower case.
pub(super) fn media_type(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// How a command has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ended {
    /// With its result as JSON.
    Completed(Option<String>),
    /// It has failed for good, or was rejected.
    Failed(Cause),
    /// For this reason.
    Canceled(String),
    /// Its message was set aside before it became a command.
    SetAside(Cause),
}
