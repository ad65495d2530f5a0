//! Which values have a text that is to be erased, and what takes their place.

use std::sync::LazyLock;

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
use regex::bytes::{Captures, Regex};
use serde::de::IgnoredAny;
use uuid::Uuid;

use crate::{
    HeaderValue, Message, json,
    needle::{Needle, searchable_body},
    text,
};

/// What takes the place of a value that is no name.
pub const ERASED: &str = "[erased]";

/// A pseudonym is this, and then the key of the name in hexadecimal.
pub const PSEUDONYM_PREFIX: &str = "erased-";

/// A shorter text occurs by chance in other people's data.
const MIN_BYTES: usize = 6;

/// Times and generated ids are full of digits, so a text that has nothing else must be longer.
const MIN_DIGITS: usize = 9;

/// Frameworks put a base64 body inside an envelope, and Ackwell keeps some messages as base64 inside JSON.
const BASE64_DEPTH: usize = 2;

/// What takes the place of a name. Equal names get equal pseudonyms, so records that refer to each other still do.
pub fn pseudonym(name: &str) -> String {
    format!("{PSEUDONYM_PREFIX}{}", key_of(name).simple())
}

/// The [`text::key`] of a name, given the name or its pseudonym.
pub fn key_of(name: &str) -> Uuid {
    let digits = name.strip_prefix(PSEUDONYM_PREFIX).filter(|digits| digits.len() == 32);
    digits.and_then(|digits| digits.parse().ok()).unwrap_or_else(|| text::key(name))
}

/// A text to erase. It is found as a [`Needle`] is, and also inside base64.
#[derive(Clone)]
pub struct Eraser {
    needle: Needle,
    /// A shorter run of base64 cannot hold the text.
    shortest_run: usize,
}

impl Eraser {
    /// The error says what is wrong with the text, and does not quote it.
    pub fn new(text: &str) -> Result<Self, String> {
        let solid = String::from_iter(text.split_whitespace());
        if solid.len() < MIN_BYTES {
            return Err(format!("is too short to be specific: give at least {MIN_BYTES} characters besides spaces"));
        }
        if solid.len() < MIN_DIGITS && solid.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(format!(
                "is too short to be specific, as times and ids have such digits by chance: give at least {MIN_DIGITS}, \
                 or include the text that precedes them"
            ));
        }
        let letters = solid.chars().filter(|it| !unicode_normalization::char::is_combining_mark(*it)).count();
        Ok(Self { needle: Needle::new(text)?, shortest_run: letters.max(MIN_BYTES / 2) * 4 / 3 })
    }

    /// Whether these bytes have the text.
    pub fn is_in(&self, bytes: impl AsRef<[u8]>) -> bool {
        self.is_within(bytes.as_ref(), BASE64_DEPTH)
    }

    fn is_within(&self, bytes: &[u8], depth: usize) -> bool {
        let in_base64 = || {
            // JSON may escape the `+` and `/` of base64, and mail breaks it into lines.
            static BREAKS: LazyLock<Regex> =
                LazyLock::new(|| Regex::new(r"(?i-u)\\+u002b|\\+/|\\+[rn]|[\r\n]").expect("a valid pattern"));
            let joined = BREAKS.replace_all(bytes, |found: &Captures<'_>| match found[0].last() {
                Some(b'b' | b'B') => "+",
                Some(b'/') => "/",
                _ => "",
            });
            let runs = joined.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte));
            // What stands before the base64 may look like a part of it, so it can begin at any of four offsets.
            let mut starts =
                runs.filter(|run| run.len() >= self.shortest_run).flat_map(|run| (0..4).map(|at| &run[at..]));
            starts.any(|run| run.len() >= self.shortest_run && self.is_within(&from_base64(run), depth - 1))
        };
        self.needle.is_in(bytes) || (depth > 0 && in_base64())
    }

    /// Whether a message has the text in its body, its headers or its properties. `properties` is their stored form.
    pub fn is_in_message(&self, properties: Bytes, body: Bytes) -> bool {
        self.is_in(&properties)
            || self.is_in(Message::decode(properties, body.clone()).map_or(body, |message| searchable_body(&message)))
    }

    /// JSON in which each string that has the text is [`ERASED`], each such key a pseudonym, and each such number 0. All else
    /// keeps its spelling. If the text spans several values, the result is `null`.
    pub fn redact_json(&self, json: &[u8]) -> Vec<u8> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?s-u)("(?:[^"\\]|\\.)*")(\s*:)?|-?[0-9][0-9.eE+-]*"#).expect("a valid pattern")
        });
        let redacted = TOKEN.replace_all(json, |token: &Captures<'_>| match (token.get(1), token.get(2)) {
            _ if !self.is_in(&token[0]) => token[0].to_vec(),
            (Some(key), Some(_)) => format!("\"{}\":", pseudonym(&text::storable(key.as_bytes()))).into(),
            (Some(_), None) => format!("\"{ERASED}\"").into(),
            (None, _) => "0".into(),
        });
        if self.is_in(&redacted) { "null".into() } else { redacted.into() }
    }

    /// A body without the text: redacted if it is JSON, and else empty.
    pub fn redact_body(&self, body: &Bytes) -> Bytes {
        match json::decode::<IgnoredAny>(body) {
            _ if !self.is_in(body) => body.clone(),
            Ok(_) => self.redact_json(body).into(),
            Err(_) => Bytes::new(),
        }
    }

    /// A message without the text, for one that must still be delivered. Its headers get pseudonyms.
    pub fn redact_message(&self, mut message: Message) -> Message {
        message.headers.retain(|name| !self.is_in(name));
        for (name, value) in message.headers.clone().iter().filter(|(_, value)| self.is_in(value.content())) {
            let replacement = pseudonym(&text::identifier(value.content()));
            message
                .headers
                .set_value(name, HeaderValue::new(b'S', replacement.as_bytes()).expect("a string of any length"));
        }
        let all = &mut message.properties;
        for property in
            [&mut all.content_type, &mut all.correlation_id, &mut all.reply_to, &mut all.message_id, &mut all.kind]
        {
            property.take_if(|value| self.is_in(value));
        }
        Message { body: self.redact_body(&message.body), ..message }
    }
}

/// Decodes a run of either alphabet, as far as it goes.
fn from_base64(run: &[u8]) -> Vec<u8> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let whole = &run[..run.len() - usize::from(run.len() % 4 == 1)];
    let standard = whole.iter().map(|byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    });
    LENIENT.decode(Vec::from_iter(standard)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    use super::*;

    const TEXT: &str = "ada@example.com";

    #[test]
    fn a_text_that_is_not_specific_is_refused() {
        for (text, is_taken) in [
            ("", false),
            ("ada", false),
            (" a b c d e ", false),
            ("12345678", false),
            ("cafe 42", false),
            ("Zoë Li", true),
            ("123456789", true),
            ("王小明", true),
        ] {
            assert_eq!(Eraser::new(text).is_ok(), is_taken, "{text}");
        }
    }

    #[test]
    fn a_text_is_found_inside_base64_wherever_it_stands() {
        let eraser = Eraser::new(TEXT).unwrap();
        for before in ["", "?", "??", "???>>>"] {
            let plain = format!("{before}ADA\\u0040example.com");
            let once = STANDARD.encode(&plain);
            let forms = [
                format!("\"{}\"", once.replace('/', r"\/").replace('+', r"\u002B")),
                format!("S{}\r\n{}", &once[..12], &once[12..]),
                URL_SAFE_NO_PAD.encode(&plain),
                STANDARD.encode(format!(r#"{{"body":"{once}"}}"#)),
            ];
            for form in forms {
                assert!(eraser.is_in(&form), "{form}");
            }
        }
        assert!(!eraser.is_in(STANDARD.encode("ada@example.org")));
    }

    #[test]
    fn json_loses_the_values_that_have_the_text_and_keeps_the_rest_as_it_is_written() {
        let key = pseudonym("\"ada@example.com\"");
        for (text, json, redacted) in [
            (TEXT, r#"{"to": "A \"ADA@example.com\"", "n": 1.10}"#, r#"{"to": "[erased]", "n": 1.10}"#.to_owned()),
            (TEXT, r#"{"ada@example.com" : [1e400]}"#, format!(r#"{{"{key}": [1e400]}}"#)),
            ("491701234567", "[491701234567, 7]", "[0, 7]".into()),
            (r#""name":"Ada""#, r#"{"name":"Ada"}"#, "null".into()),
        ] {
            assert_eq!(String::from_utf8(Eraser::new(text).unwrap().redact_json(json.as_bytes())).unwrap(), redacted);
        }
    }

    #[test]
    fn a_redacted_message_has_the_text_nowhere() {
        let (eraser, mut message) = (Eraser::new(TEXT).unwrap(), Message::json(TEXT, "A", format!("<to>{TEXT}</to>")));
        message.headers.extend([(TEXT, "1"), ("kept", "2")]);
        let has_text =
            |message: &Message| eraser.is_in_message(message.encode_properties().into(), message.body.clone());
        let redacted = eraser.redact_message(message.clone());
        assert!(has_text(&message) && !has_text(&redacted));
        assert_eq!(
            (redacted.id(), redacted.headers.text("kept").as_deref()),
            (Some(pseudonym(TEXT).as_bytes()), Some("2"))
        );
        assert_eq!((key_of(&pseudonym(TEXT)), pseudonym(&pseudonym(TEXT))), (text::key(TEXT), pseudonym(TEXT)));
    }
}
