//! Text files as people save them: UTF-8 or UTF-16, with or without a byte-order mark.

use std::{fs::File, io::Read, path::Path};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The largest file of settings or secrets.
const MAX_BYTES: u64 = 4 * 1024 * 1024;

pub(crate) const NOT_TEXT: &str = "is neither UTF-8 nor UTF-16: save the file as UTF-8";

/// Reads a small text file. The error names the file.
pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    match read {
        Err(error) => Err(error.to_string()),
        Ok(length) if length as u64 > MAX_BYTES => Err(format!("it has more than {MAX_BYTES} bytes")),
        Ok(_) => decode(&bytes),
    }
    .map_err(|problem| format!("cannot read {}: {problem}", path.display()))
}

/// Reads a file that stands for one value. An empty one is more likely a secret that is not there yet than no value.
pub(crate) fn read_value(path: &Path) -> Result<String, String> {
    match read(path)?.trim() {
        "" => Err(format!("the file {} is empty", path.display())),
        value => Ok(value.to_owned()),
    }
}

/// The encoding of a text that begins with `start`, unless it has a byte-order mark, which the decoder heeds. Our files
/// begin with ASCII, and no text has a NUL.
pub(crate) fn encoding(start: &[u8]) -> &'static Encoding {
    match start {
        [1..0x80, 0, ..] => UTF_16LE,
        [0, 1..0x80, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// The error names the first line that is not text.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_malformed) = encoding(bytes).decode(bytes);
    match text.split('\n').position(|line| line.contains('\0') || (is_malformed && line.contains('\u{FFFD}'))) {
        Some(index) => Err(format!("line {} {NOT_TEXT}", index + 1)),
        None => Ok(text.into_owned()),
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
        for bytes in [
            "aé".as_bytes(),
            b"\xEF\xBB\xBFa\xC3\xA9",
            b"\xFF\xFEa\0\xE9\0",
            b"\xFE\xFF\0a\0\xE9",
            b"a\0\xE9\0",
            b"\0a\0\xE9",
        ] {
            assert_eq!(decode(bytes).as_deref(), Ok("aé"));
        }
    }

    #[test]
    fn nothing_is_replaced_or_guessed() {
        for bytes in [&b"a\n\xE9"[..], b"a\n\0", b"\xFF\xFE\n\0\0\xD8"] {
            assert_eq!(decode(bytes), Err(format!("line 2 {NOT_TEXT}")));
        }
    }
}
