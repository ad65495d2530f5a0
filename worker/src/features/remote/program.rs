//! A handler that is a program, started once for each run.

use std::{
    ffi::OsStr,
    fs::Permissions,
    io,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use ackwell_engine::handler::{Conflict, Context, Handler, HandlerError, HandlerResult, Problem};
use ackwell_messages::{failure::Cause, json, text};
use futures_util::future::{BoxFuture, join, maybe_done};
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    about::About,
    described,
    effects::{self, Effects},
    group::Group,
    mask::Mask,
    memory::{Memory, Reservation},
    progress,
    revisions::Revisions,
    settings::RemoteHandler,
};
use crate::{
    features::message_json::malformed,
    support::setting::{Secret, SettingsError},
};

/// The exit codes of `sysexits.h` that mean something here.
const GIVE_UP: i32 = 65;
const CONFLICT: i32 = 73;
const LATER: i32 = 75;

/// What a program gets of the worker's environment, beside `LC_*`. Any other variable may be a secret.
const INHERITED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "HOSTNAME",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "LD_LIBRARY_PATH",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "VIRTUAL_ENV",
    "PYTHONPATH",
    "NODE_PATH",
    "JAVA_HOME",
    "DOTNET_ROOT",
];

/// How much of the end of an output is kept, and how much of that is quoted in a failure's message.
const KEPT_BYTES: usize = 16 * 1024;
const QUOTED_BYTES: usize = 1800;

/// The wait for the last output. Only a process that has left the group can make it last.
const DRAIN_WITHIN: Duration = Duration::from_millis(100);

/// How long the worker may take to notice a signal that has also ended a program.
const SHARED_SIGNAL_WITHIN: Duration = Duration::from_millis(250);

const EFFECTS_FILE: &str = "effects.json";
const PROGRESS_FILE: &str = "progress.jsonl";

/// What to start, from the settings.
pub(super) struct Program {
    program: String,
    arguments: Vec<String>,
    env: Vec<(String, Secret)>,
    pass_env: Vec<String>,
    mask: Mask,
}

pub(super) struct ProgramHandler {
    pub program: Program,
    pub worker_stopping: CancellationToken,
    pub memory: Memory,
    pub revisions: Revisions,
}

impl Program {
    pub fn new(key: &str, settings: &RemoteHandler) -> Result<Self, SettingsError> {
        let exec = settings.exec.as_deref().unwrap_or_default();
        let is_sound = |(program, _): &(&String, _)| !program.is_empty() && !exec.concat().contains('\0');
        let (program, arguments) = exec.split_first().filter(is_sound).ok_or_else(|| {
            SettingsError::of(&format!("{key}.exec"), "expected a program and its arguments, with no NUL in them")
        })?;
        for (name, value) in &settings.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.expose().contains('\0') {
                let key = format!("{key}.env.{}", text::printable(name));
                return Err(SettingsError::of(
                    &key,
                    "a variable's name must not contain `=`, and neither its name nor its value may contain NUL",
                ));
            }
        }
        let given = settings.env.values().map(|value| value.expose().to_owned());
        let passed = settings.pass_env.iter().filter_map(|name| std::env::var(name).ok());
        Ok(Self {
            mask: Mask::of_variables(given.chain(passed)),
            program: program.clone(),
            arguments: arguments.to_vec(),
            env: settings.env.clone().into_iter().collect(),
            pass_env: settings.pass_env.clone(),
        })
    }

    fn inherits(&self, name: &OsStr) -> bool {
        name.to_str().is_some_and(|name| {
            INHERITED.contains(&name) || name.starts_with("LC_") || self.pass_env.iter().any(|passed| passed == name)
        })
    }

    fn start(&self, about: &About<'_>) -> io::Result<(TempDir, Group)> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("ackwell-run-").permissions(private).tempdir()?;
        let mut command = Command::new(&self.program);
        // `env_clear` would make the standard library fork the whole worker to search `PATH`.
        for (name, _) in std::env::vars_os().filter(|(name, _)| !self.inherits(name)) {
            command.env_remove(name);
        }
        command.args(&self.arguments).envs(self.env.iter().map(|(name, value)| (name, value.expose())));
        command.envs(about.variables().into_iter().filter_map(|(name, value)| Some((name, value?))));
        command.env("COMMAND_EFFECTS_FILE", folder.path().join(EFFECTS_FILE));
        command.env("COMMAND_PROGRESS_FILE", folder.path().join(PROGRESS_FILE));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let group = Group::start(&mut command, folder.path())?;
        Ok((folder, group))
    }
}

impl ProgramHandler {
    async fn run(&self, context: &Context, mask: &Mask) -> HandlerResult<Option<String>> {
        let name = text::printable(text::truncate(&self.program.program, 150));
        let about = About::new(context, &self.revisions).await?;
        let (folder, mut group) = (self.program.start(&about))
            .map_err(|error| HandlerError::unavailable(format!("cannot start `{name}`: {error}")))?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let progress_file = folder.path().join(PROGRESS_FILE);
        let status = tokio::select! {
            status = converse(&mut group, &about.body, context, &mut stdout, &mut stderr) => status,
            never = progress::follow(&progress_file, context) => match never {},
        };
        let (stdout, stderr) = (masked(&stdout, mask), masked(&stderr, mask));
        let (stdout, stderr) = (end_of(stdout.trim(), KEPT_BYTES), end_of(stderr.trim(), KEPT_BYTES));
        if !stdout.is_empty() || !stderr.is_empty() {
            let (command_id, command_type) = (text::truncate(context.id(), 256), context.command_type());
            tracing::debug!(event = "handler.output", command_id, command_type, stdout, stderr, "a program wrote");
        }

        let (status, file) = (status.transpose()?, folder.path().join(EFFECTS_FILE));
        // systemd stops a service by sending SIGTERM to all its processes. That is no failure of a program.
        if status.is_some_and(was_told_to_stop)
            && timeout(SHARED_SIGNAL_WITHIN, self.worker_stopping.cancelled()).await.is_ok()
        {
            return Err(HandlerError::after(Duration::ZERO));
        }
        let (kind, ending) = match status.map(|status| (status.code(), status.signal().unwrap_or_default())) {
            Some((Some(0), _)) => return take_effects(&file, &self.memory, context).await,
            Some((Some(code), _)) => (format!("Ackwell.Exit{code}"), format!("exited with {code}")),
            Some((None, signal)) => (format!("Ackwell.Signal{signal}"), format!("was ended by signal {signal}")),
            None => ("Ackwell.Stopped".to_owned(), "was killed".to_owned()),
        };
        let said = match end_of(stderr, QUOTED_BYTES) {
            "" => format!("`{name}` {ending}"),
            quoted if quoted.len() < stderr.len() => format!("`{name}` {ending}: …{quoted}"),
            quoted => format!("`{name}` {ending}: {quoted}"),
        };
        let described = read_file(&file, &self.memory, context).await.ok();
        let described = described.and_then(|(bytes, _reservation)| described::cause(&bytes, &kind, mask));
        let cause = match described {
            Some(cause) if cause.detail.is_empty() => cause.with_detail(stderr),
            Some(cause) => cause,
            None => Cause::new(&kind, &said).with_detail(stderr),
        };
        let problem = match status.and_then(|status| status.code()) {
            Some(LATER) => Problem::Later(None),
            Some(CONFLICT) => Problem::Conflict(Conflict { note: cause.message, stream: None }),
            Some(GIVE_UP) => Problem::GaveUp(cause),
            _ => Problem::Failed(cause),
        };
        Err(problem.into_error())
    }
}

/// An output that was cut may begin in the middle of a secret, so its start is left out.
fn masked(output: &[u8], mask: &Mask) -> String {
    let text = mask.apply(&text::storable(output));
    let cut = if output.len() > KEPT_BYTES { mask.longest() } else { 0 };
    end_of(&text, text.len().saturating_sub(cut)).to_owned()
}

/// A shell that was ended by a signal exits with 128 more than its number.
fn was_told_to_stop(status: ExitStatus) -> bool {
    status.signal().or(status.code().map(|code| code - 128)) == Some(Signal::TERM.as_raw())
}

impl Handler for ProgramHandler {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        Box::pin(async move {
            let mask = self.program.mask.with_run(&context);
            self.run(&context, &mask).await.map_err(|error| mask.error(error))
        })
    }
}

/// Feeds the program and reads from it until it ends, then kills what is left of its group. `None` means that the run
/// was stopped. The program's end decides, and not that of its pipes, which a child may hold.
async fn converse(
    group: &mut Group,
    body: &[u8],
    context: &Context,
    stdout: &mut Vec<u8>,
    stderr: &mut Vec<u8>,
) -> Option<io::Result<ExitStatus>> {
    let program = &mut group.program;
    let reading = join(keep_end(program.stdout.take(), stdout), keep_end(program.stderr.take(), stderr));
    let mut reading = pin!(maybe_done(reading));
    let input = program.stdin.take();
    let feeding = async {
        if let Some(mut input) = input {
            // A program is free to leave its input unread.
            let _ = input.write_all(body).await;
        }
    };
    let piping = async {
        join(feeding, reading.as_mut()).await;
        std::future::pending().await
    };
    let status = tokio::select! {
        status = program.wait() => Some(status),
        () = context.cancelled() => None,
        never = piping => never,
    };
    group.kill();
    let _ = timeout(DRAIN_WITHIN, reading).await;
    status
}

async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut pipe) = pipe else { return };
    loop {
        kept.reserve(KEPT_BYTES);
        if !matches!(pipe.read_buf(kept).await, Ok(1..)) {
            return;
        }
        // A few more, as the cut may fall within a character.
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES + 16));
    }
}

fn end_of(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Waits for memory, and reads one byte past the limit at most.
async fn read_file(file: &Path, memory: &Memory, context: &Context) -> io::Result<(Vec<u8>, Reservation)> {
    // Opening a pipe would wait for a writer.
    let metadata = tokio::fs::metadata(file).await?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let length = metadata.len().min(effects::MAX_BYTES as u64 + 1);
    let reservation = memory.reading.reserve(length as usize, context).await;
    let mut bytes = Vec::with_capacity(length as usize);
    tokio::fs::File::open(file).await?.take(length).read_to_end(&mut bytes).await?;
    Ok((bytes, reservation))
}

async fn take_effects(file: &Path, memory: &Memory, context: &Context) -> HandlerResult<Option<String>> {
    match read_file(file, memory, context).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(malformed(format!("the effects file cannot be read: {error}"))),
        Ok((bytes, _)) if bytes.len() > effects::MAX_BYTES => Err(effects::too_large("the effects file")),
        Ok((bytes, _)) if json::without_bom(&bytes).trim_ascii().is_empty() => Ok(None),
        Ok((bytes, _reservation)) => Effects::of_file(&bytes, context)?.apply(bytes.len(), memory, context).await,
    }
}
