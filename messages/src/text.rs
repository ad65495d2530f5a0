//! Turns other people's bytes into text that PostgreSQL stores and a terminal shows as it is.

use std::{borrow::Cow, fmt::Write};

use sha2::{Digest, Sha256};
use uuid::Uuid;

/// Text with NUL and invalid UTF-8 written as `\xHH`.
pub fn storable<B: AsRef<[u8]> + ?Sized>(bytes: &B) -> Cow<'_, str> {
    escape(bytes.as_ref(), false)
}

/// Like [`storable`], but different bytes never give the same text, so the result can stand for an id. To that end, a
/// backslash that would read as one of these escapes is itself written `\x5C`.
pub fn identifier<B: AsRef<[u8]> + ?Sized>(bytes: &B) -> Cow<'_, str> {
    escape(bytes.as_ref(), true)
}

/// The text that [`identifier`] was given, to hand an id back to its owner. One that was not UTF-8 stays escaped.
pub fn original(id: &str) -> String {
    let (mut bytes, mut rest) = (Vec::with_capacity(id.len()), id.as_bytes());
    while let Some(&first) = rest.first() {
        let hex = reads_as_escape(rest).then(|| str::from_utf8(&rest[2..4]).ok()).flatten();
        let escaped = hex.and_then(|hex| u8::from_str_radix(hex, 16).ok());
        bytes.push(escaped.unwrap_or(first));
        rest = &rest[if escaped.is_some() { 4 } else { 1 }..];
    }
    String::from_utf8(bytes).unwrap_or_else(|_| id.to_owned())
}

fn escape(bytes: &[u8], one_to_one: bool) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !bytes.contains(&0)
        && !(one_to_one && bytes.contains(&b'\\'))
    {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(bytes.len() + 8);
    for chunk in bytes.utf8_chunks() {
        for (at, character) in chunk.valid().char_indices() {
            match character {
                '\0' => out.push_str(r"\x00"),
                '\\' if one_to_one && reads_as_escape(&chunk.valid().as_bytes()[at..]) => out.push_str(r"\x5C"),
                other => out.push(other),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(out, r"\x{byte:02X}");
        }
    }
    Cow::Owned(out)
}

fn reads_as_escape(text: &[u8]) -> bool {
    matches!(
        text,
        [b'\\', b'x', b'0', b'0', ..]
            | [b'\\', b'x', b'5', b'C', ..]
            | [b'\\', b'x', b'8' | b'9' | b'A'..=b'F', b'0'..=b'9' | b'A'..=b'F', ..]
    )
}

/// Text with control characters and direction overrides escaped, on one line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_to_print = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if unsafe_to_print(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The start of `text`: at most `max_bytes`, cut between characters.
pub fn truncate(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// A 128-bit key by which text of any length is indexed: the start of its SHA-256. Keys are stored, so this never
/// changes. In SQL it is `ackwell.key(text)`.
pub fn key(text: &str) -> Uuid {
    let mut start = [0; 16];
    start.copy_from_slice(&Sha256::digest(text)[..16]);
    Uuid::from_bytes(start)
}

/// The first 63 bits of [`key`], for where a collision costs time but not correctness. In SQL it is
/// `ackwell.short_key(text)`.
pub fn short_key(text: &str) -> i64 {
    (key(text).as_u64_pair().0 & i64::MAX as u64) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn different_ids_stay_different() {
        let cases: [(&[u8], &str); 6] = [
            (b"a\\1", r"a\1"),
            (b"a\0", r"a\x00"),
            (b"a\\x00", r"a\x5Cx00"),
            (b"a\xFF", r"a\xFF"),
            (b"a\\xFF", r"a\x5CxFF"),
            ("Zoë".as_bytes(), "Zoë"),
        ];
        for (bytes, shown) in cases {
            assert_eq!(identifier(bytes), shown);
        }
    }

    #[test]
    fn terminal_escapes_are_shown_and_not_obeyed() {
        assert_eq!(printable("\x1b[2Jé\n"), r"\u{1b}[2Jé\n");
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!([truncate("aé", 2), truncate("aé", 3), truncate("aé", 9)], ["a", "aé", "aé"]);
    }

    #[test]
    fn keys_are_the_start_of_sha256() {
        assert_eq!(key("abc").simple().to_string(), "ba7816bf8f01cfea414140de5dae2223");
        assert_eq!(short_key("abc"), 0x3a78_16bf_8f01_cfea);
    }
}
