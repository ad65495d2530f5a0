//! A command's body, from an argument, a file or standard input.

use std::{io::Read, path::Path};

use ackwell_messages::MAX_BODY_BYTES;

use super::{
    exit::{CliResult, Exit},
    json::Json,
    lines,
    output::quoted,
};
use crate::support::text_file;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Body {
    pub bytes: Vec<u8>,
    pub content_type: &'static str,
}

/// What the user has said, or what is known, about a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expected {
    /// Byte for byte, whatever it is.
    Raw,
    Json,
    /// It has a content type that is not JSON's.
    Other,
    Unknown,
}

impl Body {
    pub fn json(text: impl Into<String>) -> Self {
        Self { bytes: text.into().into(), content_type: "application/json" }
    }

    /// JSON is recoded, and anything else is taken as it is, unless it seems to be a mistake.
    pub fn read(argument: Option<&str>, expected: Expected) -> CliResult<Self> {
        let argument = argument.unwrap_or("{}");
        let path = argument.strip_prefix('@').or(Some(argument).filter(|argument| *argument == "-"));
        let (bytes, name) = match path {
            Some(path) => load(Path::new(path))?,
            None => (argument.as_bytes().to_vec(), "the body".to_owned()),
        };
        let not_json = match (expected, as_json(&bytes)) {
            (Expected::Raw, _) | (Expected::Other, Err(_)) => return Ok(Self::as_it_is(bytes)),
            (_, Ok(text)) => return Ok(Self::json(text)),
            (_, Err(problem)) => format!("{name} is not JSON: {problem}"),
        };
        let problem = if path.is_none() && is_file_name(argument) {
            format!(
                "`{argument}` seems to be the name of a file; to send that file, write {}",
                quoted(&format!("@{argument}"))
            )
        } else if bytes.trim_ascii().is_empty() {
            format!("{name} is empty")
        } else if expected == Expected::Json || name.to_lowercase().ends_with(".json") || is_meant_as_json(&bytes) {
            not_json
        } else {
            return Ok(Self::as_it_is(bytes));
        };
        Err(Exit::BadInput.because(problem).note("Nothing was sent. To send it as it is, add --raw."))
    }

    /// For what must be JSON.
    pub fn read_json(argument: Option<&str>) -> CliResult<String> {
        let bytes = Self::read(argument, Expected::Raw)?.bytes;
        as_json(&bytes).map_err(|problem| Exit::BadInput.because(format!("the data is not JSON: {problem}")))
    }

    fn as_it_is(bytes: Vec<u8>) -> Self {
        let content_type = match str::from_utf8(&bytes) {
            Ok(_) if Json::parse(ackwell_messages::json::without_bom(&bytes)).is_ok() => "application/json",
            Ok(text) if !text.contains('\0') => "text/plain; charset=utf-8",
            _ => "application/octet-stream",
        };
        Self { bytes, content_type }
    }
}

/// A file that is there, or one word that ends as such files do.
fn is_file_name(argument: &str) -> bool {
    let extension = argument.rsplit_once('.').map(|(_, extension)| extension.to_lowercase());
    let is_usual = extension.is_some_and(|extension| ["json", "jsonl", "xml", "txt"].contains(&extension.as_str()));
    Path::new(argument).is_file() || (is_usual && !argument.contains(char::is_whitespace))
}

/// It starts as JSON does, perhaps behind a comment, a code fence, the quotes that cmd.exe leaves on, or
/// the NUL of UTF-16 with no byte-order mark.
fn is_meant_as_json(bytes: &[u8]) -> bool {
    let mut start = Vec::new();
    let _ = text_file::recoded(bytes).take(4096).read_to_end(&mut start);
    let text = String::from_utf8_lossy(&start);
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "'‘“\u{200B}\u{FEFF}".contains(c));
    ["{", "[", "\"{", "\"[", "\0{\0", "\0[\0", "```"].iter().any(|start| text.starts_with(start))
        || (["//", "/*"].iter().any(|comment| text.starts_with(comment)) && text.contains("\":"))
}

fn load(path: &Path) -> CliResult<(Vec<u8>, String)> {
    let (source, name) = lines::open(path)?;
    let mut bytes = Vec::new();
    match source.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes) {
        Err(error) => Err(Exit::BadInput.because(format!("cannot read {name}: {error}"))),
        Ok(length) if length > MAX_BODY_BYTES => Err(Exit::BadInput
            .because(format!("{name} has more than 16 MiB, which is the most that RabbitMQ takes"))
            .note("Store it elsewhere, and send a command that says where.")),
        Ok(_) => Ok((bytes, name)),
    }
}

/// The JSON in `bytes` as UTF-8, which is what handlers in every language can read.
fn as_json(bytes: &[u8]) -> Result<String, String> {
    let text = text_file::decode(bytes)?;
    Json::parse(text.as_bytes()).map_err(|error| {
        let oddity = text.lines().nth(error.line().saturating_sub(1)).and_then(text_file::oddity);
        oddity.map_or(error.to_string(), |oddity| format!("{error}; {oddity}"))
    })?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_json_is_ever_recoded() {
        for saved in [&b"[1.10]"[..], b"\xEF\xBB\xBF[1.10]", b"\xFF\xFE[\x001\0.\x001\x000\0]\0"] {
            assert_eq!(as_json(saved).as_deref(), Ok("[1.10]"));
        }
        for binary in [&b"\xFF\xFE\x01\x02"[..], b"1\x002\0", b"\x89PNG\r\n", b"\xEF\xBB\xBFwords", b""] {
            assert!(as_json(binary).is_err(), "{binary:?}");
        }
    }
}
