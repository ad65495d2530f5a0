//! Messages captured from real NServiceBus endpoints, which are not in the repository.
//!
//! A test that replays them is marked as ignored and has `captured` in its name, by which `.ci/run` selects it.

use std::{collections::BTreeMap, fs, path::PathBuf};

use ackwell_messages::{HeaderValue, Headers, Message, Properties};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde_json::Value;

/// One captured message.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The queue that it was read from.
    pub queue: String,
    /// The message.
    pub message: Message,
}

/// Every capture by its file's name without `.json`, from the folder that `ACKWELL_CAPTURES` names.
pub fn captures() -> BTreeMap<String, Capture> {
    let folder = PathBuf::from(std::env::var_os("ACKWELL_CAPTURES").expect("set ACKWELL_CAPTURES to the folder"));
    let files = fs::read_dir(&folder).unwrap_or_else(|error| panic!("reading {}: {error}", folder.display()));
    let read = files.filter_map(|file| {
        let path = file.expect("listing the captures").path();
        let name = path.file_name()?.to_str()?.strip_suffix(".json")?;
        Some((name.to_owned(), Capture::parse(&fs::read_to_string(&path).expect("reading a capture"))))
    });
    read.collect()
}

impl Capture {
    /// Reads a JSON object of `queue`, `properties`, `headers`, `header_types` and `body_base64`.
    pub fn parse(json: &str) -> Self {
        let file: Value = serde_json::from_str(json).expect("a capture is JSON");
        let text = |name: &str| file["properties"][name].as_str().map(|text| Bytes::copy_from_slice(text.as_bytes()));
        let number = |name: &str| file["properties"][name].as_u64();
        let octet = |name: &str| number(name).map(|number| u8::try_from(number).expect("an octet"));
        let properties = Properties {
            content_type: text("content_type"),
            content_encoding: text("content_encoding"),
            delivery_mode: octet("delivery_mode"),
            priority: octet("priority"),
            correlation_id: text("correlation_id"),
            reply_to: text("reply_to"),
            expiration: text("expiration"),
            message_id: text("message_id"),
            timestamp: number("timestamp"),
            kind: text("type"),
            user_id: text("user_id"),
            app_id: text("app_id"),
            cluster_id: text("cluster_id"),
        };

        let mut headers = Headers::default();
        for (name, value) in file["headers"].as_object().into_iter().flatten() {
            match (file["header_types"][name].as_str(), value.as_str(), value.as_i64()) {
                (None, Some(text), _) => headers.set(name, text),
                (Some("long-long-int"), _, Some(number)) => {
                    let content = number.to_be_bytes();
                    headers.set_value(name.as_bytes(), HeaderValue::new(b'l', &content).expect("eight bytes"));
                }
                (kind, ..) => panic!("the captured header {name} has the unknown type {kind:?}: {value}"),
            }
        }

        let body = STANDARD.decode(file["body_base64"].as_str().expect("a body")).expect("a body in base64").into();
        Self {
            queue: file["queue"].as_str().expect("a queue").to_owned(),
            message: Message { properties, headers, body },
        }
    }
}
