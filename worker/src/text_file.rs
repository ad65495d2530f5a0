//! Text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::{fs::File, io::Read, path::Path};

/// The largest file of settings or secrets.
const MAX_BYTES: u64 = 4 * 1024 * 1024;

/// Reads a small text file. The error names the file.
pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(error.to_string()),
        Ok(length) if length as u64 > MAX_BYTES => Err(format!("it has more than {MAX_BYTES} bytes")),
        Ok(_) => decode(&bytes).ok_or_else(|| "it is neither UTF-8 nor UTF-16: save it as UTF-8".to_owned()),
    }
    .map_err(|problem| format!("cannot read {}: {problem}", path.display()))
}

/// `None` if the bytes are neither encoding.
pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks::<2>() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok(),
        _ => None,
    };
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..0x80, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..0x80, 0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(ackwell_messages::json::without_bom(bytes).to_vec()).ok(),
    }
}

/// What a line that does not parse has picked up from a web page or a word processor, and may not show.
pub(crate) fn oddity(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("```") {
        Some("take out the code fence")
    } else if line.contains(['\u{A0}', '\u{202F}', '\u{200B}', '\u{FEFF}']) {
        Some("the line has a no-break space or an invisible one; type it again")
    } else if line.contains(['“', '”', '„', '‘', '’']) {
        Some("the line has curly quotes; use straight ones")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for bytes in
            ["aé".as_bytes(), b"\xEF\xBB\xBFa\xC3\xA9", b"\xFF\xFEa\0\xE9\0", b"\xFE\xFF\0a\0\xE9", b"a\0\xE9\0"]
        {
            assert_eq!(decode(bytes).as_deref(), Some("aé"));
        }
        assert_eq!(decode(b"a\xE9"), None);
    }
}
