//! Writing for people and for scripts. Data goes to standard output, and the rest to standard error. Whatever passes
//! through here as text is made harmless to a terminal.

use std::{
    fmt::Display,
    io::{ErrorKind, IsTerminal, Write, stderr, stdin, stdout},
    time::Duration,
};

use ackwell_messages::text::{printable, storable};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    exit::{CliResult, Exit},
    json::Json,
    logging::{has_colour, inert_json},
};

pub(super) use crate::cli::shell::quoted;

pub(super) const BOLD: &str = "1";
pub(super) const DIM: &str = "2";
pub(super) const RED: &str = "1;31";
pub(super) const GREEN: &str = "1;32";
pub(super) const YELLOW: &str = "1;33";
pub(super) const CYAN: &str = "36";

/// `text`, escaped, and in a style if `stream` is a terminal.
pub(super) fn paint(stream: &impl IsTerminal, style: &str, text: &str) -> String {
    let text = printable(text);
    if has_colour(stream) { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into_owned() }
}

/// Writes bytes as they are. Returns `false` if nobody reads them any more, as after `| head`, which is no failure.
pub(super) fn write(bytes: impl AsRef<[u8]>) -> CliResult<bool> {
    let mut out = stdout().lock();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Exit::Failed.because(format!("cannot write to standard output: {error}"))),
    }
}

/// Writes text that is already escaped.
pub(super) fn print(text: impl AsRef<str>) -> CliResult {
    write(text.as_ref()).map(drop)
}

/// Writes a message's body: escaped on a terminal, and byte for byte elsewhere.
pub(super) fn body(bytes: &[u8]) -> CliResult {
    if !stdout().is_terminal() {
        return write(bytes).map(drop);
    }
    print(storable(bytes).lines().map(|line| printable(line) + "\n").collect::<String>())
}

/// Writes JSON: indented on a terminal, and on one line elsewhere.
pub(super) fn json(value: &Json) -> CliResult {
    print(inert_json(&value.layout(stdout().is_terminal())) + "\n")
}

/// One line for the user.
pub(super) fn say(text: impl Display) {
    let _ = writeln!(stderr(), "{}", printable(&text.to_string()));
}

pub(super) fn labelled(label: &str, style: &str, text: &str) {
    let _ = writeln!(stderr(), "{}: {}", paint(&stderr(), style, label), printable(text));
}

pub(super) fn note(text: impl Display) {
    labelled("note", YELLOW, &text.to_string());
}

/// `3 failures`, `1 failure`, `50,000 failures`.
pub(super) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or_default();
    format!("{} {}", indicatif::HumanCount(number), if number == 1 { noun.to_owned() } else { plural(noun) })
}

pub(super) fn plural(noun: &str) -> String {
    format!("{noun}{}", if noun.ends_with("ch") { "es" } else { "s" })
}

/// This program as the user called it, for commands that they can paste.
pub(super) fn program() -> String {
    quoted(&std::env::args_os().next().map_or("ackwell".into(), |name| name.to_string_lossy().into_owned()))
}

/// Asks before an action that is hard to take back. `action` reads like "Replay 3 failures".
pub(super) async fn confirm(action: &str, yes: bool) -> CliResult {
    if yes {
        return Ok(());
    }
    if !stdin().is_terminal() || !stderr().is_terminal() {
        let refusal =
            Exit::Refused.because(format!("{action}? There is no terminal to confirm on, so nothing was done"));
        return Err(refusal.note("Add --yes to go ahead."));
    }
    let _ = write!(stderr(), "{}? [y/N] ", paint(&stderr(), BOLD, action));
    let answer = tokio::task::spawn_blocking(|| stdin().lines().next()?.ok()).await.ok().flatten();
    match answer.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Exit::Refused.because("not confirmed, so nothing was done")),
    }
}

/// A bar, or a spinner if there is no total. It shows only on a terminal, and clears itself when dropped.
pub(super) fn progress(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{bar:30.cyan/dim} {human_pos}/{human_len} {wide_msg}"),
        None => (ProgressBar::new_spinner(), "{spinner:.cyan} {wide_msg}"),
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}
