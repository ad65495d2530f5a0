//! Aggregates with their types erased, and the JSON of their states and events.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, HashMap},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use ackwell_messages::{
    Outgoing, Route, json, names,
    streams::{self, Event, NO_STREAM},
    text,
};
use ackwell_store::{
    outbox::{Entry, Purpose},
    streams::{
        Head,
        states::{Folded, Status},
    },
};
use chrono::Utc;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::Aggregate;

/// A state is read and written whole.
const MAX_STATE_BYTES: usize = 4 * 1024 * 1024;

/// All headers share one frame, and an event must not be lost to its command's long id.
pub const MAX_LINEAGE_BYTES: usize = 4096;

/// The state of an aggregate of any kind.
pub type State = Arc<dyn Any + Send + Sync>;

/// One implementation of [`Aggregate`].
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub version: u32,
    pub has_read_model: bool,
    pub publishes: bool,
    pub state_type: TypeId,
    pub initial: fn() -> State,
    decode: fn(&str) -> Result<State, String>,
    encode: fn(&State) -> Result<String, String>,
    apply: fn(&mut State, &Event) -> Result<(), String>,
}

/// A state, and the revision that it has reached.
#[derive(Clone)]
pub struct Position {
    pub state: State,
    pub revision: i64,
}

impl Kind {
    pub fn of<A: Aggregate>() -> Self {
        const SAME: &str = "a kind is only given its own states";
        Self {
            name: A::KIND,
            version: A::VERSION,
            has_read_model: A::READ_MODEL,
            publishes: A::PUBLISH,
            state_type: TypeId::of::<A>(),
            initial: || Arc::new(A::default()),
            decode: |text| Ok(Arc::new(json::decode::<A>(text.as_bytes()).map_err(|error| error.to_string())?)),
            encode: |state| serde_json::to_string(state.downcast_ref::<A>().expect(SAME)).map_err(|e| e.to_string()),
            apply: |state, event| {
                let event = decode_event(event)?;
                if Arc::get_mut(state).is_none() {
                    *state = Arc::new(state.downcast_ref::<A>().expect(SAME).clone());
                }
                Arc::get_mut(state).and_then(|state| state.downcast_mut::<A>()).expect(SAME).apply(event);
                Ok(())
            },
        }
    }

    pub fn start(&self) -> Position {
        Position { state: (self.initial)(), revision: NO_STREAM }
    }

    /// The stored state, if it is of this version, or why it does not decode.
    pub fn resume(&self, status: &Status) -> Option<Result<Position, String>> {
        let stored = status.stored.as_ref().filter(|stored| stored.version == i64::from(self.version))?;
        let json = stored.state.as_deref()?;
        let state = guarded(|| (self.decode)(json)).flatten();
        Some(state.map(|state| Position { state, revision: stored.revision }))
    }

    /// Folds the events that follow `position`. It stops before one that it cannot fold, and says which and why.
    pub fn fold(&self, stream: &str, position: &mut Position, events: &[&Event]) -> Result<(), String> {
        let before = position.clone();
        for (index, event) in events.iter().enumerate() {
            let (revision, Event { id, event_type, .. }) = (position.revision + 1, event);
            let problem = match guarded(|| (self.apply)(&mut position.state, event)) {
                Ok(Ok(())) => {
                    position.revision = revision;
                    continue;
                }
                Ok(Err(error)) => format!("cannot be decoded: {error}"),
                Err(panic) => {
                    // The panic may have left the state half changed.
                    *position = before;
                    self.fold(stream, position, &events[..index])?;
                    format!("cannot be folded: {panic}")
                }
            };
            return Err(format!("event {revision} of `{stream}` (type `{event_type}`, id {id}) {problem}"));
        }
        Ok(())
    }

    /// A state as it is stored, if it can be stored and read back. It claims nothing to be published that has to be.
    pub fn folded(&self, stream: &str, state: &State, head: Head) -> Result<Folded, String> {
        let encode = || match (self.encode)(state)? {
            json if json.len() > MAX_STATE_BYTES => {
                Err(format!("it has {} bytes; the limit is {MAX_STATE_BYTES}", json.len()))
            }
            json => (self.decode)(&json).map(|_| json).map_err(|error| format!("it cannot be read back: {error}")),
        };
        let refusal = |problem: String| {
            format!("the state of `{stream}` at revision {} cannot be stored: {}", head.revision, tidy(&problem))
        };
        Ok(Folded {
            key: text::key(stream),
            id: stream.to_owned(),
            head,
            version: self.version,
            is_read_model: self.has_read_model,
            is_partial: false,
            published: if self.publishes { NO_STREAM } else { head.revision },
            state: guarded(encode).flatten().map_err(refusal)?,
        })
    }
}

/// Runs an application's code where its panic would stop the worker.
fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let said = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        format!("the code panicked: {}", tidy(said.unwrap_or("with no message")))
    })
}

fn tidy(words: &str) -> String {
    text::storable(text::truncate(words, 2000)).into_owned()
}

pub fn encode_event(event: &impl Serialize, metadata: Option<&RawValue>) -> Result<Event, String> {
    let json = serde_json::to_string(event).map_err(|error| format!("the event is not JSON: {error}"))?;
    if json.starts_with('"') {
        return Event::new(serde_json::from_str(&json).map_err(|error| error.to_string())?, None, metadata);
    }
    let mut fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(&json).unwrap_or_default();
    match fields.pop_first() {
        Some((event_type, data)) if fields.is_empty() => Event::new(event_type, Some(data), metadata),
        _ => Err("an aggregate's `Event` must be an enum, with no `#[serde(tag)]` or `#[serde(untagged)]`".into()),
    }
}

/// A variant with no content takes any data, so `#[serde(other)]` can skip unknown types.
pub fn decode_event<E: DeserializeOwned>(event: &Event) -> Result<E, String> {
    let name = serde_json::to_string(&event.event_type).map_err(|error| error.to_string())?;
    json::decode(format!("{{{name}:{}}}", event.data).as_bytes()).or_else(|error| {
        // The position would be one in text that nobody else has seen.
        let error = error.to_string();
        serde_json::from_str(&name).map_err(|_| error.rsplit_once(" at line ").map_or(&*error, |(why, _)| why).into())
    })
}

/// The aggregates of one worker.
#[derive(Default)]
pub struct Kinds {
    by_name: HashMap<&'static str, Kind>,
    fleet: String,
    exchange: String,
}

impl Kinds {
    pub fn new(kinds: Vec<Kind>, fleet: String, exchange: String) -> Result<Self, String> {
        let mut by_name = HashMap::new();
        for kind in kinds {
            let wrong = |problem| format!("the kind `{}` {problem}", kind.name);
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
            if !(1..=100).contains(&kind.name.len()) || !kind.name.chars().all(is_allowed) {
                return Err(wrong("must be 1 to 100 letters, digits, `_` and `.`, as a `-` ends it in a stream's id"));
            }
            if by_name.insert(kind.name, kind).is_some_and(|other| other.state_type != kind.state_type) {
                return Err(wrong("belongs to two aggregates"));
            }
        }
        Ok(Self { by_name, fleet, exchange })
    }

    pub fn all(&self) -> impl Iterator<Item = &Kind> {
        self.by_name.values()
    }

    pub fn of_stream(&self, stream: &str) -> Option<&Kind> {
        self.by_name.get(streams::split_id(stream).0)
    }

    /// An event on its way to the exchange.
    pub fn publication(&self, stream: &str, revision: i64, event: &Event, cause: Cause<'_>) -> Entry {
        let mut message = event.message(stream, revision, &self.fleet, Utc::now());
        let lineage = [
            (names::RELATED_TO, cause.command_id),
            (names::CORRELATION_ID, cause.correlation_id.or(cause.command_id)),
            (names::TRACEPARENT, cause.traceparent),
            (names::TRACESTATE, cause.tracestate),
        ];
        let fitting = |(name, value): (_, Option<_>)| {
            Some((name, value.filter(|value: &&str| value.len() <= MAX_LINEAGE_BYTES)?))
        };
        message.headers.extend(lineage.into_iter().filter_map(fitting));
        let route = Route::event(&self.exchange, &event.event_type);
        Entry::new(Outgoing { route, message }, Purpose::Message).in_order_of(stream)
    }
}

/// What is known of the command that caused an event.
#[derive(Clone, Copy, Default)]
pub struct Cause<'a> {
    pub command_id: Option<&'a str>,
    pub correlation_id: Option<&'a str>,
    pub traceparent: Option<&'a str>,
    pub tracestate: Option<&'a str>,
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Sum(f64);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Step {
        Added { n: u8 },
        Divided(f64),
        Broke,
    }

    impl Aggregate for Sum {
        const KIND: &str = "sum";
        type Event = Step;

        fn apply(&mut self, event: Step) {
            match event {
                Step::Added { n } => self.0 += f64::from(n),
                Step::Divided(by) => self.0 /= by,
                Step::Broke => {
                    self.0 = -1.0;
                    panic!("halfway");
                }
            }
        }
    }

    fn event(event_type: &str, data: &str) -> Event {
        Event { id: "e".into(), event_type: event_type.into(), data: data.into(), metadata: "{}".into() }
    }

    #[test]
    fn a_variant_is_a_type_and_its_content_the_data() {
        for (step, event_type, data) in [
            (Step::Added { n: 2 }, "Added", r#"{"n":2}"#),
            (Step::Divided(0.5), "Divided", "0.5"),
            (Step::Broke, "Broke", "{}"),
        ] {
            let event = encode_event(&step, None).unwrap();
            assert_eq!([&event.event_type, &event.data], [event_type, data]);
            assert_eq!(decode_event(&event), Ok(step));
        }
        let tagged = serde_json::json!({"type": "Added", "n": 2});
        assert!(encode_event(&tagged, None).unwrap_err().contains("must be an enum"));
    }

    #[test]
    fn a_catch_all_variant_skips_unknown_types_but_not_bad_data() {
        #[derive(Debug, PartialEq, Deserialize)]
        enum Open {
            Added(u8),
            #[serde(other)]
            Unknown,
        }
        assert_eq!(decode_event(&event("Renamed", r#"{"to":"x"}"#)), Ok(Open::Unknown));
        assert!(decode_event::<Open>(&event("Added", "-1")).is_err());
    }

    #[test]
    fn a_fold_stops_before_a_bad_event_with_the_state_whole() {
        let (kind, added) = (Kind::of::<Sum>(), event("Added", r#"{"n":2}"#));
        for (bad, expected) in [
            (
                event("Added", r#"{"n":"x"}"#),
                "event 2 of `sum-1` (type `Added`, id e) cannot be decoded: field `Added.n`",
            ),
            (
                event("Broke", "{}"),
                "event 2 of `sum-1` (type `Broke`, id e) cannot be folded: the code panicked: halfway",
            ),
        ] {
            let mut position = kind.start();
            let error = kind.fold("sum-1", &mut position, &[&added, &added, &bad, &added]).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
            assert_eq!((position.revision, position.state.downcast_ref::<Sum>().unwrap().0), (1, 4.0));
        }
    }

    #[test]
    fn a_state_that_could_not_be_read_back_is_not_stored() {
        let (state, head): (State, _) = (Arc::new(Sum(f64::NAN)), Head { revision: 0, generation: 0 });
        assert!(Kind::of::<Sum>().folded("sum-1", &state, head).unwrap_err().contains("cannot be read back"));
    }
}
