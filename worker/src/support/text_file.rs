//! Text files as people save them: UTF-8, or UTF-16 with a byte-order mark.

use std::{fs::File, io::Read, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// The largest file of settings or secrets.
const MAX_BYTES: u64 = 4 * 1024 * 1024;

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

/// Drops a byte-order mark, and recodes UTF-16 that has one. Other bytes pass unchanged, for [`as_text`] to check.
pub(crate) fn recoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// No text has a NUL, and UTF-16 that was not recoded is full of them.
pub(crate) fn as_text(line: &[u8]) -> Result<&str, &'static str> {
    let text = str::from_utf8(line).ok().filter(|text| !text.contains('\0'));
    text.ok_or("is neither UTF-8 nor UTF-16 with a byte-order mark: save the file as UTF-8")
}

/// The error names the first line that is not text.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, String> {
    let mut utf8 = Vec::new();
    recoded(bytes).read_to_end(&mut utf8).map_err(|error| error.to_string())?;
    let lines = utf8.split_inclusive(|byte| *byte == b'\n').zip(1..);
    lines.map(|(line, number)| as_text(line).map_err(|problem| format!("line {number} {problem}"))).collect()
}

/// What a line that does not parse has picked up from a web page or a word processor, and may not show.
pub(crate) fn oddity(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("```") {
        Some("remove the code fence")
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
        for bytes in ["aé".as_bytes(), b"\xEF\xBB\xBFa\xC3\xA9", b"\xFF\xFEa\0\xE9\0", b"\xFE\xFF\0a\0\xE9"] {
            assert_eq!(decode(bytes).as_deref(), Ok("aé"));
        }
    }

    #[test]
    fn nothing_is_replaced_or_guessed() {
        for (bytes, line) in [(&b"a\n\xE9"[..], 2), (b"\xEF\xBB\xBFa\n\xE9", 2), (b"a\n\0", 2), (b"a\0b\0", 1)] {
            assert!(decode(bytes).unwrap_err().starts_with(&format!("line {line} is neither")), "{bytes:?}");
        }
    }
}
