//! JSON that stays text, so that numbers keep their digits and fields their order.

use std::ops::Deref;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error},
};
use serde_json::value::RawValue;

use super::exit::{CliResult, Exit};

/// Valid JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Self::from)
    }
}

/// One of the API's views, with the JSON that it was read from. `--json` prints that, as a newer worker may send fields
/// that the view lacks.
pub(super) struct Answer<T> {
    view: T,
    pub json: Json,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Answer<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Json::deserialize(deserializer)?;
        Ok(Self { view: serde_json::from_str(&json.0).map_err(D::Error::custom)?, json })
    }
}

impl<T> Deref for Answer<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.view
    }
}

impl Default for Json {
    fn default() -> Self {
        Self("null".into())
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        Self(raw.get().to_owned())
    }
}

impl Json {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(bytes)
    }

    pub fn of(value: &impl Serialize) -> Self {
        serde_json::to_string(value).map(Self).unwrap_or_default()
    }

    pub fn list(items: &[Json]) -> Self {
        Self(format!("[{}]", items.iter().map(|item| item.0.as_str()).collect::<Vec<_>>().join(",")))
    }

    /// Reads a worker's answer as one of the API's views.
    pub fn read<T: DeserializeOwned>(&self) -> CliResult<T> {
        ackwell_messages::json::decode(self.0.as_bytes()).map_err(|error| {
            let stop = Exit::Failed.because(format!("the worker's answer cannot be read: {error}"));
            stop.note("Use the worker's own version of this program.")
        })
    }

    /// A string's text, and anything else as it is written.
    pub fn as_text(&self) -> String {
        serde_json::from_str(&self.0).unwrap_or_else(|_| self.layout(false))
    }

    /// The same tokens, on one line or indented.
    pub fn layout(&self, indented: bool) -> String {
        let mut out = String::with_capacity(self.0.len());
        let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
        let break_line = |out: &mut String, depth: usize| {
            if indented {
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth.min(40)));
            }
        };
        let mut just_opened = false;
        for c in self.0.chars() {
            if in_string {
                (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
                out.push(c);
                continue;
            }
            if c.is_ascii_whitespace() {
                continue;
            }
            let closes = matches!(c, '}' | ']');
            depth = depth.saturating_sub(closes.into());
            if closes != just_opened {
                break_line(&mut out, depth);
            }
            out.push(c);
            just_opened = matches!(c, '{' | '[');
            depth += usize::from(just_opened);
            match c {
                '"' => in_string = true,
                ',' => break_line(&mut out, depth),
                ':' if indented => out.push(' '),
                _ => {}
            }
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITTEN: &str = r#"{"x":100000000000000000001,"p":1.10,"s":"a\\\" {,\ud800","e":[],"o":{"n":[1E400,null]}}"#;

    #[test]
    fn layout_changes_nothing_but_space() {
        let indented = Json::parse(WRITTEN.as_bytes()).unwrap().layout(true);
        assert!(indented.starts_with("{\n  \"x\": 100000000000000000001,\n  \"p\": 1.10,\n"), "{indented}");
        assert!(indented.ends_with("\"e\": [],\n  \"o\": {\n    \"n\": [\n      1E400,\n      null\n    ]\n  }\n}"));
        assert_eq!(Json::parse(indented.as_bytes()).unwrap().layout(false), WRITTEN);
    }

    #[test]
    fn an_answer_keeps_the_fields_that_its_view_lacks() {
        #[derive(Deserialize)]
        struct View {
            p: f64,
        }
        let answer: Answer<View> = serde_json::from_str(WRITTEN).unwrap();
        assert_eq!((answer.p, answer.json.layout(false).as_str()), (1.1, WRITTEN));
    }
}
