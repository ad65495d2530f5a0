//! Streams a JSON Lines file of any size, saved in any of the usual ways.

use std::{
    fs::File,
    io::{ErrorKind, Read},
    path::Path,
};

use ackwell_messages::text::{printable, truncate};
use encoding_rs::{Decoder, DecoderResult};
use tokio::sync::mpsc;

use super::{
    exit::{Exit, Outcome},
    json::Json,
};
use crate::support::text_file;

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
                    Ok(length) => splitter.feed(&chunk[..length], &mut lines).map(|()| length > 0),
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

    /// Reads a regular file to its end, to find a bad line before any is acted on. A pipe can be read only once.
    pub async fn check(path: &Path, max_line_bytes: usize, from_line: u64) -> Outcome {
        if path != Path::new("-") && path.is_file() && !path.starts_with("/dev") {
            let mut lines = Self::open(path, max_line_bytes, from_line)?;
            while lines.next_batch().await?.is_some() {}
        }
        Ok(())
    }

    /// The lines that are ready; at least one.
    pub async fn next_batch(&mut self) -> Outcome<Option<Vec<Line>>> {
        let batch = self.batches.recv().await.transpose();
        batch.map_err(|problem| Exit::BadInput.because(format!("{}: {problem}", self.name)))
    }
}

/// Cuts bytes into lines at LF, CRLF or CR, none of which can be inside a JSON string.
struct Splitter {
    /// None until two bytes have come, which wait in `start`.
    decoder: Option<Decoder>,
    start: Vec<u8>,
    line: String,
    number: u64,
    after_cr: bool,
    max_bytes: usize,
    from_line: u64,
}

impl Splitter {
    fn new(max_bytes: usize, from_line: u64) -> Self {
        Self { decoder: None, start: Vec::new(), line: String::new(), number: 1, after_cr: false, max_bytes, from_line }
    }

    /// An empty chunk is the end.
    fn feed(&mut self, chunk: &[u8], lines: &mut Vec<Line>) -> Result<(), String> {
        let is_last = chunk.is_empty();
        if self.decoder.is_some() {
            return self.decode(chunk, is_last, lines);
        }
        self.start.extend(chunk);
        if self.start.len() < 2 && !is_last {
            return Ok(());
        }
        let start = std::mem::take(&mut self.start);
        self.decode(&start, is_last, lines)
    }

    fn decode(&mut self, mut chunk: &[u8], is_last: bool, lines: &mut Vec<Line>) -> Result<(), String> {
        let mut text = String::with_capacity(CHUNK_BYTES);
        loop {
            let decoder = self.decoder.get_or_insert_with(|| text_file::encoding(chunk).new_decoder());
            let (result, read) = decoder.decode_to_string_without_replacement(chunk, &mut text, is_last);
            self.split(&text, lines)?;
            match result {
                DecoderResult::InputEmpty if is_last => return self.end_line(lines),
                DecoderResult::InputEmpty => return Ok(()),
                DecoderResult::OutputFull => {}
                // NUL is no text either, and marks the line as bad.
                DecoderResult::Malformed(..) => self.split("\0", lines)?,
            }
            chunk = &chunk[read..];
            text.clear();
        }
    }

    fn split(&mut self, text: &str, lines: &mut Vec<Line>) -> Result<(), String> {
        for piece in text.split_inclusive(['\n', '\r']) {
            if std::mem::replace(&mut self.after_cr, piece.ends_with('\r')) && piece == "\n" {
                continue;
            }
            let content = piece.trim_end_matches(['\n', '\r']);
            if self.number < self.from_line {
                // Of a line that is stepped over, it only matters whether it is blank.
                self.line = self.line.chars().chain(content.chars()).filter(|c| !is_padding(*c)).take(1).collect();
            } else if content.contains('\0') {
                return Err(text_file::NOT_TEXT.into());
            } else if self.line.len() + content.len() > self.max_bytes {
                return Err(format!("has more than {} bytes", self.max_bytes));
            } else {
                self.line += content;
            }
            if content.len() < piece.len() {
                self.end_line(lines)?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self, lines: &mut Vec<Line>) -> Result<(), String> {
        match std::mem::take(&mut self.line).trim_matches(is_padding) {
            "" => {}
            _ if self.number < self.from_line => lines.push(Line { number: self.number, text: String::new() }),
            text => {
                Json::parse(text.as_bytes()).map_err(|error| not_json(text, &error))?;
                lines.push(Line { number: self.number, text: text.to_owned() });
            }
        }
        self.number += 1;
        Ok(())
    }
}

/// Files that were joined have a byte-order mark in the middle, and DOS ends one with Ctrl-Z.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{1A}')
}

fn not_json(text: &str, error: &serde_json::Error) -> String {
    let cause = error.to_string().replace("at line 1 column", "at column");
    let cut_short = error.is_eof().then_some(match text.starts_with('[') {
        true => "turn an array into lines with `jq -c '.[]'`",
        false => "each line must hold one whole value, as `jq -c` writes them",
    });
    let hint = text_file::oddity(text).or(cut_short).map(|hint| format!("; {hint}")).unwrap_or_default();
    format!("is not JSON ({cause}): `{}`{hint}", printable(truncate(text, 60)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], chunk: usize) -> (Vec<(u64, String)>, Result<(), String>) {
        let (mut splitter, mut lines) = (Splitter::new(40, 1), Vec::new());
        let fed = bytes.chunks(chunk).try_for_each(|chunk| splitter.feed(chunk, &mut lines));
        let end =
            fed.and_then(|()| splitter.feed(&[], &mut lines)).map_err(|cause| format!("{} {cause}", splitter.number));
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
