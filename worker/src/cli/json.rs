//! JSON that stays text, so that numbers keep their digits and fields their order.

use std::fmt;

use serde::{
    Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Valid JSON. Looking for what is not there gives null, so that an older or newer worker breaks no view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Json(String);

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
        serde_json::from_slice::<&RawValue>(bytes).map(Self::from)
    }

    pub fn of(value: &impl Serialize) -> Self {
        serde_json::to_string(value).map(Self).unwrap_or_default()
    }

    pub fn list(items: &[Json]) -> Self {
        Self(format!("[{}]", items.iter().map(|item| item.0.as_str()).collect::<Vec<_>>().join(",")))
    }

    pub fn is_null(&self) -> bool {
        self.0 == "null"
    }

    pub fn is_true(&self) -> bool {
        self.0 == "true"
    }

    /// A field, or with dots, a field within a field.
    pub fn get(&self, path: &str) -> Json {
        let found = path.split('.').try_fold(self.0.as_str(), |object, name| {
            fields(object).into_iter().find(|(key, _)| key == name).map(|(_, value)| value.get())
        });
        found.map(|raw| Self(raw.to_owned())).unwrap_or_default()
    }

    pub fn entries(&self) -> Vec<(String, Json)> {
        fields(&self.0).into_iter().map(|(key, value)| (key, value.into())).collect()
    }

    pub fn items(&self) -> Vec<Json> {
        serde_json::from_str::<Vec<&RawValue>>(&self.0).unwrap_or_default().into_iter().map(Self::from).collect()
    }

    /// A string's text, nothing for null, and anything else as it is written.
    pub fn as_text(&self) -> String {
        serde_json::from_str::<Option<String>>(&self.0).map_or_else(|_| self.layout(false), Option::unwrap_or_default)
    }

    pub fn text(&self, path: &str) -> String {
        self.get(path).as_text()
    }

    pub fn number(&self, path: &str) -> u64 {
        self.get(path).0.parse().unwrap_or_default()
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

fn fields(object: &str) -> Vec<(String, &RawValue)> {
    struct InOrder;
    impl<'de> Visitor<'de> for InOrder {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(object).deserialize_map(InOrder).unwrap_or_default()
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
    fn fields_are_found_digit_for_digit_or_are_null() {
        let json = Json::parse(WRITTEN.as_bytes()).unwrap();
        assert_eq!([json.text("x"), json.text("p"), json.text("o.gone.deeper")], ["100000000000000000001", "1.10", ""]);
        assert_eq!(json.get("o.n").items()[0].as_text(), "1E400");
    }
}
