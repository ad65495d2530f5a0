//! Streams a JSON Lines file of any size, saved in any of the usual ways.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use ackwell_messages::text::{printable, truncate};
use tokio::sync::mpsc;

use super::{
    exit::{CliResult, Exit},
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
pub(super) fn open(path: &Path) -> CliResult<(Box<dyn Read + Send>, String)> {
    if path == Path::new("-") {
        return Ok((Box::new(std::io::stdin()), "standard input".into()));
    }
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Exit::BadInput.because(format!("cannot read {name}: {error}")))?;
    Ok((Box::new(file), name))
}

impl Lines {
    /// Lines before `from_line` are handed out empty, whatever they hold, so that a bad one can be stepped over.
    pub fn open(path: &Path, max_line_bytes: usize, from_line: u64) -> CliResult<Self> {
        let (source, name) = open(path)?;
        let (sender, batches) = mpsc::channel(1);
        // Not one of the runtime's threads, which would keep the program from ending while a pipe stays silent.
        std::thread::spawn(move || {
            let source = BufReader::with_capacity(CHUNK_BYTES, text_file::recoded(source));
            let mut reader = Reader { source, number: 1, max_line_bytes, from_line };
            loop {
                let mut lines = Vec::new();
                let more = reader.read_batch(&mut lines);
                let heard = lines.is_empty() || sender.blocking_send(Ok(lines)).is_ok();
                match more {
                    Ok(true) if heard => {}
                    Ok(_) => return,
                    Err(problem) => {
                        return drop(sender.blocking_send(Err(format!("line {} {problem}", reader.number))));
                    }
                }
            }
        });
        Ok(Self { name, batches })
    }

    /// Reads a regular file to its end, to find a bad line before any is acted on. A pipe can be read only once.
    pub async fn check(path: &Path, max_line_bytes: usize, from_line: u64) -> CliResult {
        if path != Path::new("-") && path.is_file() && !path.starts_with("/dev") {
            let mut lines = Self::open(path, max_line_bytes, from_line)?;
            while lines.next_batch().await?.is_some() {}
        }
        Ok(())
    }

    /// The lines that are ready; at least one.
    pub async fn next_batch(&mut self) -> CliResult<Option<Vec<Line>>> {
        let batch = self.batches.recv().await.transpose();
        batch.map_err(|problem| Exit::BadInput.because(format!("{}: {problem}", self.name)))
    }
}

struct Reader<R> {
    source: BufReader<R>,
    /// The number of the line that is being read.
    number: u64,
    max_line_bytes: usize,
    from_line: u64,
}

impl<R: Read> Reader<R> {
    /// Waits for one line, and adds those that have arrived with it. Returns `false` at the end of the input.
    fn read_batch(&mut self, lines: &mut Vec<Line>) -> Result<bool, String> {
        let unreadable = |error: io::Error| format!("cannot be read: {error}");
        loop {
            let (mut bytes, limit) = (Vec::new(), self.max_line_bytes as u64 + "\r\n".len() as u64);
            if self.source.by_ref().take(limit).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
                return Ok(false);
            }
            let content = bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(&bytes);
            if content.len() > self.max_line_bytes && self.number >= self.from_line {
                return Err(format!("has more than {} bytes before its line feed", self.max_line_bytes));
            }
            // A carriage return ends a line too, as no JSON string can hold one.
            for line in content.split(|byte| *byte == b'\r') {
                lines.extend(self.parse(line)?);
                self.number += 1;
            }
            if bytes.len() as u64 == limit && !bytes.ends_with(b"\n") {
                self.source.skip_until(b'\n').map_err(unreadable)?;
            }
            if !self.source.buffer().contains(&b'\n') {
                return Ok(true);
            }
        }
    }

    /// `None` for a blank line.
    fn parse(&self, line: &[u8]) -> Result<Option<Line>, String> {
        let text = match text_file::as_text(line).map(|text| text.trim_matches(is_padding)) {
            Ok("") => return Ok(None),
            _ if self.number < self.from_line => "",
            Ok(text) => Json::parse(text.as_bytes()).map(|_| text).map_err(|error| not_json(text, &error))?,
            Err(problem) => return Err(problem.into()),
        };
        Ok(Some(Line { number: self.number, text: text.to_owned() }))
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
        let source = BufReader::with_capacity(chunk, text_file::recoded(bytes));
        let (mut reader, mut lines) = (Reader { source, number: 1, max_line_bytes: 40, from_line: 1 }, Vec::new());
        let end = loop {
            match reader.read_batch(&mut lines) {
                Ok(true) => {}
                end => break end.map(drop).map_err(|cause| format!("{} {cause}", reader.number)),
            }
        };
        (lines.into_iter().map(|line| (line.number, line.text)).collect(), end)
    }

    #[test]
    fn every_way_of_saving_gives_the_same_lines_however_the_bytes_arrive() {
        // U+010A and U+0D0A hold the bytes of a line's end.
        let expected = vec![(1, "{\"a\":\"é😀\u{10A}\u{D0A}\"}".to_owned()), (3, "1.10".to_owned())];
        for (mark, end) in [("", "\n"), ("\u{FEFF}", "\r\n"), ("", "\r")] {
            let text = format!("{mark}{}{end} {end} 1.10", expected[0].1);
            let marked = format!("\u{FEFF}{text}");
            let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect::<Vec<_>>();
            for bytes in [text.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
                for chunk in [1, 2, 3, 1000] {
                    assert_eq!(split(&bytes, chunk), (expected.clone(), Ok(())), "{bytes:?} by {chunk}");
                }
            }
        }
    }

    #[test]
    fn a_bad_line_is_named_and_those_before_it_are_kept() {
        for (bad, words) in [
            (&b"{\"a\":"[..], "3 is not JSON"),
            (b"\"\xE9\"", "3 is neither"),
            (b"1\0", "3 is neither"),
            (&[b'1'; 41], "3 has more"),
        ] {
            let (lines, end) = split(&[b"1\r\n\r\n", bad, b"\n2"].concat(), 1000);
            assert_eq!(lines, [(1, "1".to_owned())]);
            assert!(end.as_ref().unwrap_err().starts_with(words), "{end:?}");
        }
    }
}
