//! Logs on standard error: one line for each event, as text or as flat JSON.

use std::{
    fmt::{Debug, Write as _},
    io::{IsTerminal, Write as _},
};

use ackwell_messages::text::{printable, truncate};
use chrono::{SecondsFormat, Utc};
use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{EnvFilter, Layer, layer::Context, prelude::*, registry::LookupSpan};

use crate::{
    settings::{Log, LogFormat},
    support::setting::SettingsError,
};

/// Libraries that report what Ackwell reports better, or whose debug output holds passwords. A filter that names one
/// turns it on.
const QUIET: [&str; 9] =
    ["lapin", "amq_protocol", "async_rs", "sqlx", "rustls", "hyper", "reqwest", "bollard", "testcontainers"];

const MAX_FIELD_BYTES: usize = 16 * 1024;

/// Installs the process's subscriber, unless the program has its own. `default` is the filter if nobody set one.
pub(crate) fn init(log: &Log, default: &str) -> Result<(), SettingsError> {
    let set = filter(log.level.as_deref().unwrap_or(default)).map_err(|error| SettingsError::of("log.level", error))?;
    // Other programs read the variable too, so one that makes no sense here does not stop the start.
    let variable = std::env::var("RUST_LOG").ok().filter(|variable| !variable.trim().is_empty());
    let filter = variable.and_then(|variable| filter(&variable).ok()).unwrap_or(set);
    let terminal = std::io::stderr().is_terminal();
    let lines = Lines {
        json: log.format == LogFormat::Json || (log.format == LogFormat::Auto && !terminal),
        colour: has_colour(&std::io::stderr()),
    };
    let subscriber = tracing_subscriber::registry().with(lines.with_filter(filter));
    // Traces have a filter of their own, so that a quiet log does not break them off.
    #[cfg(feature = "otel")]
    let subscriber = {
        let traces = crate::cli::otlp::layer().map_err(|error| SettingsError::of("OTEL_EXPORTER_OTLP_*", error))?;
        subscriber.with(traces.zip(self::filter("info").ok()).map(|(traces, filter)| traces.with_filter(filter)))
    };
    let _ = subscriber.try_init();
    Ok(())
}

pub(crate) fn has_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stream.is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

fn filter(written: &str) -> Result<EnvFilter, String> {
    let written = if written.trim().eq_ignore_ascii_case("warning") { "warn" } else { written.trim() };
    let expected = "expected error, warn, info, debug or trace, or a filter such as `info,ackwell=debug`";
    // A lone word would be taken for a module's name, and a typing error would silence the log.
    if !written.contains(['=', ',', ':']) && written.parse::<tracing::level_filters::LevelFilter>().is_err() {
        return Err(expected.into());
    }
    let quiet = QUIET.iter().filter(|name| !written.contains(**name)).map(|name| format!("{name}=off"));
    let all: Vec<_> = quiet.chain(written.split(',').map(|part| part.trim().to_owned())).collect();
    EnvFilter::builder().parse(all.join(",")).map_err(|error| format!("{error}; {expected}"))
}

/// The fields of an event or a span, in the order in which they were written.
#[derive(Clone, Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn set(&mut self, name: &'static str, value: Value) {
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, earlier)) => *earlier = value,
            None => self.0.push((name, value)),
        }
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        let index = self.0.iter().position(|(known, _)| *known == name)?;
        Some(self.0.remove(index).1)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        let name = field.name();
        // These are for other layers, or say where a record of the `log` crate came from.
        if !name.starts_with("otel.") && !name.starts_with("log.") {
            self.set(name, truncate(value, MAX_FIELD_BYTES).into());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value.into());
    }
}

struct Lines {
    json: bool,
    colour: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, context: Context<'_, S>) {
        if let Some(span) = context.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            for (name, value) in span.extensions().get::<Fields>().into_iter().flat_map(|fields| &fields.0) {
                fields.set(name, value.clone());
            }
        }
        event.record(&mut fields);
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        let line = if self.json { json_line(level, target, fields) } else { text_line(level, fields, self.colour) };
        // A log that nobody reads any more must not stop the worker.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

fn json_line(level: Level, target: &str, fields: Fields) -> String {
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    let mut line = format!(r#"{{"timestamp":"{time}","level":"{level}","target":{}"#, Value::from(target));
    for (name, value) in fields.0 {
        let clash = if matches!(name, "timestamp" | "level" | "target") { "_" } else { "" };
        let _ = write!(line, ",{}:{value}", Value::from(format!("{name}{clash}")));
    }
    inert_json(&line) + "}\n"
}

/// JSON may hold DEL, C1 controls and direction overrides as they are, and a terminal obeys them. They can only occur
/// inside strings, where an escape means the same.
pub(crate) fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7F}'..='\u{9F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => {
                let _ = write!(inert, "\\u{:04x}", u32::from(c));
            }
            other => inert.push(other),
        }
    }
    inert
}

fn text_line(level: Level, mut fields: Fields, colour: bool) -> String {
    let paint = |code: u8, text: &str| if colour { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() };
    let shade = match level {
        Level::ERROR => 31,
        Level::WARN => 33,
        Level::INFO => 32,
        _ => 34,
    };
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
    let message = fields.take("message").unwrap_or_default();
    let message = printable(message.as_str().unwrap_or_default());
    let mut line = format!("{} {} {message}", paint(2, &time), paint(shade, &format!("{level:>5}")));
    for (name, value) in fields.0 {
        let value = match value {
            Value::String(word) if !word.is_empty() && !word.contains([' ', '"', '=']) => word,
            other => other.to_string(),
        };
        let _ = write!(line, " {}{}", paint(2, &format!("{name}=")), printable(&value));
    }
    line + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\n\x1b[2J\u{9b}31m\u{202e}b";

    fn fields() -> Fields {
        Fields(vec![("message", HOSTILE.into()), ("event", "a.b".into()), ("id", HOSTILE.into()), ("level", 7.into())])
    }

    #[test]
    fn a_line_is_one_line_and_moves_no_cursor() {
        for line in [json_line(Level::INFO, "t", fields()), text_line(Level::INFO, fields(), false)] {
            let line = line.strip_suffix('\n').unwrap();
            assert_eq!(printable(line), line);
        }
    }

    #[test]
    fn json_is_flat_and_keeps_the_text() {
        let line: Value = serde_json::from_str(&json_line(Level::WARN, "t", fields())).unwrap();
        assert_eq!([&line["event"], &line["id"], &line["level"]], ["a.b", HOSTILE, "WARN"]);
        assert_eq!(line["level_"], 7);
    }

    #[test]
    fn libraries_are_quiet_unless_named() {
        assert!(filter("DEBUG").unwrap().to_string().contains("lapin=off"));
        assert!(!filter("info, lapin=debug").unwrap().to_string().contains("lapin=off"));
        assert!(filter("verbose").unwrap_err().contains("expected error, warn"));
    }

    #[test]
    fn a_filter_for_ackwell_covers_the_crates_beneath_it() {
        let subscriber = tracing_subscriber::registry().with(filter("warn,ackwell=debug").unwrap());
        tracing::subscriber::with_default(subscriber, || {
            assert!(tracing::enabled!(target: "ackwell_engine::outbox", Level::DEBUG));
            assert!(tracing::enabled!(target: "ackwell_amqp", Level::DEBUG));
            assert!(tracing::enabled!(target: "ackwell_dev", Level::DEBUG));
            assert!(!tracing::enabled!(target: "another", Level::INFO));
        });
    }

    /// Adds `name level` for each event that the files under `folder` log.
    fn events_in(folder: &std::path::Path, events: &mut std::collections::BTreeSet<String>) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                events_in(&path, events);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let source = std::fs::read_to_string(&path).unwrap();
                let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
                for (at, field) in product.match_indices("event = \"") {
                    let name = product[at + field.len()..].split('"').next().unwrap();
                    let call = product[..at].rsplit_once("!(").unwrap().0;
                    events.insert(format!("{name} {}", call.rsplit([':', ' ']).next().unwrap()));
                }
            }
        }
    }

    #[test]
    fn the_manual_lists_every_event_with_its_level() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut logged = std::collections::BTreeSet::new();
        for folder in ["src", "amqp/src", "dev/src", "engine/src"] {
            events_in(&root.join(folder), &mut logged);
        }
        let page = std::fs::read_to_string(root.join("../docs/reference/log-events.md")).unwrap();
        let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
        let listed = rows.map(|(name, rest)| format!("{name} {}", rest.split(' ').next().unwrap())).collect();
        let (missing, stale): (Vec<_>, Vec<_>) =
            (logged.difference(&listed).collect(), listed.difference(&logged).collect());
        assert!(
            missing.is_empty() && stale.is_empty(),
            "docs/reference/log-events.md lacks {missing:?}; remove {stale:?}"
        );
    }
}
