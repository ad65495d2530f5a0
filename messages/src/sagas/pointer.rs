//! How a message finds its saga. A saga is the aggregate `saga:TYPE:KEY`, so its messages run one at a time.

use std::fmt;

use super::{MAX_KEY_BYTES, Trigger};
use crate::{Message, failure::Cause, json::value_at, text};

const PREFIX: &str = "saga:";

/// The aggregate of the sagas with this type and key.
pub fn aggregate(saga_type: &str, key: &str) -> String {
    format!("{PREFIX}{saga_type}:{key}")
}

/// The type of the sagas whose aggregate has this name.
pub fn type_in(aggregate: &str) -> Option<&str> {
    Pointer::parse(aggregate).map(|pointer| pointer.saga_type)
}

/// The aggregate pointer of a saga's handler. It is written `saga:TYPE:` and then the pointer to the key, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer<'a> {
    /// It has no `:`.
    pub saga_type: &'a str,
    /// A JSON pointer into the body. With none, only a timeout reaches the handler.
    pub key: Option<&'a str>,
}

impl fmt::Display for Pointer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&aggregate(self.saga_type, self.key.unwrap_or_default()))
    }
}

impl<'a> Pointer<'a> {
    /// `None` for the aggregate pointer of any other handler.
    pub fn parse(pointer: &'a str) -> Option<Self> {
        let (saga_type, key) = pointer.strip_prefix(PREFIX)?.split_once(':')?;
        Some(Self { saga_type, key: Some(key).filter(|key| !key.is_empty()) })
    }

    /// The key in an aggregate, if that is a saga of this type.
    pub fn key_in<'b>(&self, aggregate: &'b str) -> Option<&'b str> {
        aggregate.strip_prefix(PREFIX)?.strip_prefix(self.saga_type)?.strip_prefix(':')
    }

    /// The timeout whose message this is. `named` is the aggregate in its header.
    pub fn trigger_of(&self, message: &Message, named: Option<&str>) -> Option<Trigger> {
        self.key_in(named?).and(Trigger::of(message))
    }

    /// A message's aggregate. The one that it names counts only for a timeout, as any other could put two messages of
    /// one saga side by side.
    pub(crate) fn aggregate_of(&self, message: &Message, named: Option<&str>, heavy: bool) -> Result<String, Cause> {
        let refusal = |problem: String| {
            Cause::new("Ackwell.NoSagaKey", format!("the message cannot find its saga `{}`: {problem}", self.saga_type))
        };
        if heavy {
            return Err(refusal(
                "it came through the heavy queue, which keeps no order. Replay it to the commands queue".into(),
            ));
        }
        if let Some(named) = named.filter(|_| self.trigger_of(message, named).is_some()) {
            return Ok(named.to_owned());
        }
        if let Some(other) = named.and_then(type_in).filter(|_| Trigger::of(message).is_some()) {
            return Err(refusal(format!("it is a timeout of the saga `{}`", text::truncate(other, 255))));
        }
        let pointer = self.key.ok_or_else(|| refusal("its handler has no key, so only a timeout reaches it".into()))?;
        let problem = match value_at(&message.payload()?, pointer) {
            Ok(Some(key)) if key.len() <= MAX_KEY_BYTES => {
                return Ok(aggregate(self.saga_type, &text::identifier(&key)));
            }
            Ok(Some(key)) => format!("finds {} bytes, and the limit is {MAX_KEY_BYTES}", key.len()),
            Ok(None) => "finds `null`".to_owned(),
            Err(problem) => problem,
        };
        Err(refusal(format!("the key's pointer `{pointer}` {problem}")))
    }
}
