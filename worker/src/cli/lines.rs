//! Streams a JSON Lines file of any size, saved in any of the usual ways.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use ackwell_messages::text::{printable, truncate};
use tokio::sync::mpsc;

use super::{
    exit::{Exit, Outcome},
    json::Json,
};

const CHUNK_BYTES: usize = 256 * 1024;

/// A line that is not blank, and is JSON.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Line {
    pub number: u64,
    pub text: String,
}

/// Every good line before a bad one is handed out before the error is.
pub(super) struct Lines {
    pub name: String,
    batches: mpsc::Receiver<Result<Vec<Line>, String>>,
}

/// A file, or standard input for `-`, and its name for messages.
pub(super) fn open(path: &Path) -> Outcome<(Box<dyn Read + Send>, String)> {
    if path == Path::new("-") {
        return Ok((Box::new(std::io::stdin()), "standard input".into()));
    }
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Exit::BadInput.because(format!("cannot read {name}: {error}")))?;
    Ok((Box::new(file), name))
}

impl Lines {
    /// Lines before `from_line` are handed out empty, whatever they hold, so that a bad one can be stepped over.
    pub fn open(path: &Path, max_line_bytes: usize, from_line: u64) -> Outcome<Self> {
        let (mut source, name) = open(path)?;
        let (sender, batches) = mpsc::channel(1);
        // Not one of the runtime's threads, which would keep the program from ending while a pipe stays silent.
        std::thread::spawn(move || {
            let (mut splitter, mut chunk) = (Splitter::new(max_line_bytes, from_line), vec![0; CHUNK_BYTES]);
            loop {
                let mut lines = Vec::new();
                let more = match source.read(&mut chunk) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) => Err(format!("cannot be read: {error}")),
                    Ok(0) => splitter.finish(&mut lines).map(|()| false),
                    Ok(length) => splitter.feed(&chunk[..length], &mut lines).map(|()| true),
                };
                let heard = lines.is_empty() || sender.blocking_send(Ok(lines)).is_ok();
                match more {
                    Ok(true) if heard => {}
                    Ok(_) => return,
                    Err(problem) => {
                        return drop(sender.blocking_send(Err(format!("line {} {problem}", splitter.number))));
                    }
                }
            }
        });
        Ok(Self { name, batches })
    }

    /// The lines that are ready; at least one.
    pub async fn next_batch(&mut self) -> Outcome<Option<Vec<Line>>> {
        let batch = self.batches.recv().await.transpose();
        batch.map_err(|problem| Exit::BadInput.because(format!("{}: {problem}", self.name)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf16(u8),
}

/// Cuts bytes into lines at LF, CRLF or CR, none of which can be inside a JSON string.
struct Splitter {
    /// With UTF-16, which of a unit's two bytes is the low one.
    encoding: Option<Encoding>,
    /// Bytes that do not make a unit yet.
    carry: Vec<u8>,
    line: Vec<u8>,
    number: u64,
    after_cr: bool,
    max_bytes: usize,
    from_line: u64,
}

impl Splitter {
    fn new(max_bytes: usize, from_line: u64) -> Self {
        Self { encoding: None, carry: Vec::new(), line: Vec::new(), number: 1, after_cr: false, max_bytes, from_line }
    }

    fn feed(&mut self, chunk: &[u8], lines: &mut Vec<Line>) -> Result<(), String> {
        let bytes = [&std::mem::take(&mut self.carry), chunk].concat();
        self.encoding = self.encoding.or(match bytes[..] {
            [] | [_] => None,
            [0xFF, 0xFE, ..] | [1..=0xFF, 0, ..] => Some(Encoding::Utf16(0)),
            [0xFE, 0xFF, ..] | [0, 1..=0xFF, ..] => Some(Encoding::Utf16(1)),
            _ => Some(Encoding::Utf8),
        });
        let (width, low) = match self.encoding {
            Some(Encoding::Utf8) => (1, 0),
            Some(Encoding::Utf16(low)) => (2, low.into()),
            None => (2, 0),
        };
        let units = bytes.chunks_exact(width);
        self.carry = units.remainder().to_vec();
        for unit in units {
            let ascii = if width == 1 || unit[1 - low] == 0 { unit[low] } else { 0 };
            match ascii {
                b'\n' if self.after_cr => {}
                b'\n' | b'\r' => self.end_line(lines)?,
                _ if self.line.len() < self.max_bytes * width => self.line.extend_from_slice(unit),
                _ if self.number < self.from_line => {}
                _ => return Err(format!("has more than {} bytes", self.max_bytes)),
            }
            self.after_cr = ascii == b'\r';
        }
        Ok(())
    }

    fn finish(&mut self, lines: &mut Vec<Line>) -> Result<(), String> {
        self.line.append(&mut self.carry);
        self.end_line(lines)
    }

    fn end_line(&mut self, lines: &mut Vec<Line>) -> Result<(), String> {
        let bytes = std::mem::take(&mut self.line);
        let text = match self.encoding {
            Some(Encoding::Utf16(0)) => crate::text_file::decode(&[b"\xFF\xFE", &bytes[..]].concat()),
            Some(Encoding::Utf16(_)) => crate::text_file::decode(&[b"\xFE\xFF", &bytes[..]].concat()),
            _ => String::from_utf8(bytes).ok(),
        };
        let text = text.filter(|text| !text.contains('\0'));
        // Files that were joined have a byte-order mark in the middle, and DOS ends one with Ctrl-Z.
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{1A}');
        match text.as_deref().map(|text| text.trim_matches(is_padding)) {
            Some("") => {}
            _ if self.number < self.from_line => lines.push(Line { number: self.number, text: String::new() }),
            None => return Err("is neither UTF-8 nor UTF-16: save the file as UTF-8".into()),
            Some(text) => {
                Json::parse(text.as_bytes()).map_err(|error| not_json(text, &error))?;
                lines.push(Line { number: self.number, text: text.to_owned() });
            }
        }
        self.number += 1;
        Ok(())
    }
}

fn not_json(text: &str, error: &serde_json::Error) -> String {
    let cause = error.to_string().replace("at line 1 column", "at column");
    let cut_short = error.is_eof().then_some(match text.starts_with('[') {
        true => "turn an array into lines with `jq -c '.[]'`",
        false => "each line must hold one whole value, as `jq -c` writes them",
    });
    let hint = crate::text_file::oddity(text).or(cut_short).map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("is not JSON ({cause}): `{}`{hint}", printable(truncate(text, 60)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], chunk: usize) -> (Vec<(u64, String)>, Result<(), String>) {
        let (mut splitter, mut lines) = (Splitter::new(40, 1), Vec::new());
        let fed = bytes.chunks(chunk).try_for_each(|chunk| splitter.feed(chunk, &mut lines));
        let end =
            fed.and_then(|()| splitter.finish(&mut lines)).map_err(|cause| format!("{} {cause}", splitter.number));
        (lines.into_iter().map(|line| (line.number, line.text)).collect(), end)
    }

    #[test]
    fn every_way_of_saving_gives_the_same_lines_however_the_bytes_arrive() {
        // U+010A and U+0D0A hold the bytes of a line's end.
        let expected = vec![(1, "{\"a\":\"é😀\u{10A}\u{D0A}\"}".to_owned()), (3, "1.10".to_owned())];
        for (mark, end) in [("", "\n"), ("\u{FEFF}", "\r\n"), ("", "\r")] {
            let text = format!("{mark}{}{end} {end} 1.10", expected[0].1);
            let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
            for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                for chunk in [1, 2, 3, 1000] {
                    assert_eq!(split(&bytes, chunk), (expected.clone(), Ok(())), "{bytes:?} by {chunk}");
                }
            }
        }
    }

    #[test]
    fn a_bad_line_is_named_and_those_before_it_are_kept() {
        for (bad, words) in
            [(&b"{\"a\":"[..], "3 is not JSON"), (b"\"\xE9\"", "3 is neither"), (&[b'1'; 41], "3 has more")]
        {
            let (lines, end) = split(&[b"1\r\n\r\n", bad, b"\n2"].concat(), 1000);
            assert_eq!(lines, [(1, "1".to_owned())]);
            assert!(end.as_ref().unwrap_err().starts_with(words), "{end:?}");
        }
    }
}
