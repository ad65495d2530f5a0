//! Export and import. Both are streamed, so a file may have any size.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use reqwest::Method;
use serde_json::json;
use tempfile::NamedTempFile;

use super::filter::Filter;
use crate::cli::{
    exit::{CliResult, Exit, Stop},
    json::Json,
    lines::{Line, Lines},
    listing::Session,
    logging::inert_json,
    output::{self, count},
    serve::stop_signal,
};
use crate::features::failures::routes::transfer::ImportAnswer;

/// The worker's own limit.
const MAX_LINE_BYTES: usize = 256 * 1024 * 1024;
const REQUEST_BYTES: usize = 2 * 1024 * 1024;

enum Destination {
    Stdout,
    /// It takes the file's name once it is whole, so that half an export never replaces a whole one.
    Draft(NamedTempFile, PathBuf),
    /// A pipe or a device, which must not be replaced.
    Special(File),
}

impl Destination {
    fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        } else if path.metadata().is_ok_and(|found| !found.is_file()) {
            return File::options().write(true).open(path).map(Self::Special);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        Ok(Self::Draft(NamedTempFile::new_in(path.parent().unwrap_or(&path))?, path))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(bytes),
            Self::Draft(file, _) => file.write_all(bytes),
            Self::Special(file) => file.write_all(bytes),
        }
    }

    fn finish(self) -> io::Result<()> {
        let Self::Draft(file, path) = self else { return io::stdout().flush() };
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}

pub(super) async fn export(session: &Session, filter: Filter, path: Option<&Path>) -> CliResult {
    let (client, path) = (&session.client, path.unwrap_or(Path::new("-")));
    let name = if path == Path::new("-") { "standard output".into() } else { path.display().to_string() };
    let unwritable = |error| Exit::Failed.because(format!("cannot write to {name}: {error}"));
    let mut destination = Destination::open(path).map_err(unwritable)?;
    let query = filter.query(client).await?;
    let mut response = client.send(client.request(Method::GET, "errors/export").query(&query)).await?;

    let (stop, spinner) = (stop_signal()?, output::progress(None));
    let (mut rest, mut exported) = (Vec::new(), 0);
    let cut_off = |stop: Stop| stop.note("The export is not complete.");
    loop {
        let chunk = stop.run_until_cancelled(client.chunk(&mut response)).await;
        let chunk = chunk.unwrap_or_else(|| Err(Exit::Interrupted.because("interrupted")));
        let Some(chunk) = chunk.map_err(cut_off)? else { break };
        let Some(end) = chunk.iter().rposition(|byte| *byte == b'\n') else {
            rest.extend_from_slice(&chunk);
            if rest.len() > MAX_LINE_BYTES {
                return Err(cut_off(Exit::Failed.because("a failure is too large to be imported again")));
            }
            continue;
        };
        rest.extend_from_slice(&chunk[..=end]);
        let lines = inert_json(&String::from_utf8_lossy(&rest));
        rest = chunk[end + 1..].to_vec();
        match spinner.suspend(|| destination.write(lines.as_bytes())) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written.map_err(unwritable)?,
        }
        exported += lines.matches('\n').count() as u64;
        spinner.set_message(count(exported, "failure"));
    }
    drop(spinner);
    if !rest.is_empty() {
        return Err(cut_off(Exit::Failed.because("the worker's answer ends in the middle of a line")));
    }
    destination.finish().map_err(unwritable)?;
    output::say(format!("Exported {}.", count(exported, "failure")));
    Ok(())
}

pub(super) async fn import(session: &Session, path: &Path) -> CliResult {
    let (stop, lines) = (stop_signal()?, Lines::open(path, MAX_LINE_BYTES, 1)?);
    let mut import = Import { session, lines, imported: 0, existing: 0, last_line: 0 };
    let ended = stop.run_until_cancelled(import.all()).await;
    let Import { imported, existing, last_line, .. } = import;
    ended.unwrap_or_else(|| Err(Exit::Interrupted.because("interrupted"))).map_err(|stop| match last_line {
        0 if stop.exit == Exit::BadInput => stop.note("Nothing was imported."),
        0 => stop,
        line => stop.note(format!("Imported up to line {line}. Importing those again changes nothing.")),
    })?;
    let known = if existing > 0 { format!("; {existing} were there already") } else { String::new() };
    let answer = Json::of(&json!({ "imported": imported, "existing": existing }));
    session.done(&answer, format!("Imported {}{known}.", count(imported, "failure")))
}

struct Import<'a> {
    session: &'a Session,
    lines: Lines,
    imported: usize,
    existing: usize,
    /// The last that the worker has taken.
    last_line: u64,
}

impl Import<'_> {
    async fn all(&mut self) -> CliResult {
        let (spinner, mut batch) = (output::progress(None), Vec::<Line>::new());
        loop {
            match self.lines.next_batch().await {
                Ok(Some(lines)) => batch.extend(lines),
                end => return self.send(&batch).await.and(end.map(drop)),
            }
            if batch.iter().map(|line| line.text.len()).sum::<usize>() >= REQUEST_BYTES {
                self.send(&std::mem::take(&mut batch)).await?;
                spinner.set_message(count(self.imported + self.existing, "failure"));
            }
        }
    }

    async fn send(&mut self, batch: &[Line]) -> CliResult {
        let Some(last) = batch.last() else { return Ok(()) };
        let client = &self.session.client;
        let body: String = batch.iter().flat_map(|line| [&line.text, "\n"]).collect();
        let request = client.request(Method::POST, "errors/import").header("content-type", "application/x-ndjson");
        let answer: ImportAnswer =
            client.call(request.body(body)).await.map_err(|stop| self.in_the_file(stop, batch))?;
        self.imported += answer.imported;
        self.existing += answer.existing;
        self.last_line = last.number;
        Ok(())
    }

    /// The worker counts the lines of one request.
    fn in_the_file(&mut self, stop: Stop, batch: &[Line]) -> Stop {
        let named = stop.message.strip_prefix("line ").and_then(|rest| rest.split_once(": "));
        let named = named.and_then(|(number, problem)| Some((number.parse::<usize>().ok()?.checked_sub(1)?, problem)));
        let Some((index, problem)) = named.filter(|(index, _)| *index < batch.len()) else { return stop };
        self.last_line = batch[..index].last().map_or(self.last_line, |line| line.number);
        let problem = problem.trim_end_matches("; the lines before it are imported");
        stop.exit
            .because(format!("{}: line {} is not an exported failure: {problem}", self.lines.name, batch[index].number))
    }
}
