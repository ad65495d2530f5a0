//! Merging a test's settings into the stage's.

use serde_json::Value;

/// `base` as TOML, with `extra` laid over it. Tables merge key by key; anything else is replaced.
pub(crate) fn merged(mut base: Value, extra: &str) -> String {
    merge(&mut base, toml::from_str(extra).unwrap_or_else(|error| panic!("the test's settings are not TOML: {error}")));
    entries(&base).map(|entry| entry + "\n").collect()
}

fn merge(base: &mut Value, extra: Value) {
    match (base, extra) {
        (Value::Object(base), Value::Object(extra)) => {
            extra.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, extra) => *base = extra,
    }
}

fn entries(table: &Value) -> impl Iterator<Item = String> {
    let entry = |(key, value): (&String, _)| format!("{} = {}", Value::from(key.as_str()), inline(value));
    table.as_object().into_iter().flatten().map(entry)
}

/// JSON's strings, numbers and booleans are also TOML's.
fn inline(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{ {} }}", entries(value).collect::<Vec<_>>().join(", ")),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        scalar => scalar.to_string(),
    }
}
