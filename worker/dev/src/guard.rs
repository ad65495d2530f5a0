//! Child processes that cannot outlive this one.
//!
//! No destructor runs after SIGKILL, but the system does close our pipes. So the cleaning up is left to a small
//! shell that waits for the end of a pipe, in a process group of its own, where Ctrl-C does not reach it.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{ServicesError, error::Doing};

/// How often a wait looks at a process, a log or a lock.
pub(super) const POLL: Duration = Duration::from_millis(25);

/// Runs a script once every copy of the returned pipe has been closed. It finds the last line written in `$last`.
/// Until it has finished, it keeps `hold` open.
pub(super) fn on_close(script: &str, args: &[&OsStr], hold: Stdio) -> Result<(Child, PipeWriter), ServicesError> {
    let (reader, writer) = io::pipe().doing("make a pipe for", "/bin/sh")?;
    let script = format!(
        "PATH=$PATH:/usr/bin:/bin; trap '' HUP INT TERM; last=; while read -r line; do last=$line; done; \
         {{ {script}; }} >/dev/null"
    );
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, "ackwell-guard"]).args(args).current_dir("/").process_group(0);
    let child = shell.stdin(reader).stdout(hold).stderr(Stdio::null()).spawn().doing("start", "/bin/sh")?;
    Ok((child, writer))
}

/// A command that inherits nothing which could name a server or its settings, such as `PG*`, `RABBITMQ_*` or `ERL_*`.
pub(super) fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("LANG", LOCALE).current_dir("/").stdin(Stdio::null());
    command.envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command
}

/// A UTF-8 locale that the system is sure to have.
pub(super) const LOCALE: &str = if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" };

/// A process group with one main process and one log. Dropping it ends them all.
pub(super) struct Group {
    guard: Child,
    pipe: PipeWriter,
    /// The last is the main one.
    children: Vec<Child>,
    quits_first: bool,
    log: File,
    log_path: PathBuf,
}

impl Group {
    /// The guard leads the group and starts first, so there is no moment at which a child is unguarded.
    pub(super) fn new(log_path: PathBuf, hold: Stdio) -> Result<Self, ServicesError> {
        // The last line, if any, has a signal and the process that gets it first.
        const SCRIPT: &str = r#"n=0
            if [ -n "$last" ] && kill -s "${last% *}" "${last#* }"; then
                while [ $n -lt 150 ] && kill -0 "${last#* }"; do sleep 0.1; n=$((n + 1)); done
            fi
            kill -s KILL 0"#;
        let log = File::create(&log_path).doing("create", &log_path)?;
        let (guard, pipe) = on_close(SCRIPT, &[], hold)?;
        Ok(Self { guard, pipe, children: Vec::new(), quits_first: false, log, log_path })
    }

    /// Starts a process, which becomes the main one.
    pub(super) fn spawn(&mut self, command: &mut Command) -> Result<(), ServicesError> {
        let log = || self.log.try_clone().doing("open", &self.log_path);
        command.stdout(log()?).stderr(log()?).process_group(self.guard.id().cast_signed());
        self.children.push(command.spawn().doing("start", command.get_program())?);
        Ok(())
    }

    /// Has the main process ended by SIGQUIT, with a moment to tidy up, before the group is killed.
    /// PostgreSQL needs that: its backends leave the group, and its shared memory would leak.
    pub(super) fn quit_first(&mut self) -> Result<(), ServicesError> {
        self.quits_first = true;
        self.tell_guard("QUIT")
    }

    /// Has the main process stopped by SIGTERM if this one is killed.
    pub(super) fn stop_if_orphaned(&mut self) -> Result<(), ServicesError> {
        self.tell_guard("TERM")
    }

    fn tell_guard(&mut self, signal: &str) -> Result<(), ServicesError> {
        let Some(main) = self.children.last() else { return Ok(()) };
        writeln!(self.pipe, "{signal} {}", main.id()).doing("write to", "the guard process")
    }

    pub(super) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log_path).unwrap_or_default()).into_owned()
    }

    /// How the main process ended, if it has.
    pub(super) fn exited(&mut self) -> Option<ExitStatus> {
        self.children.last_mut()?.try_wait().ok()?
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        // Once a process has been waited for, its id may be somebody else's.
        if self.exited().is_none()
            && let Some(main) = self.children.last()
        {
            let _ = kill_process(Pid::from_child(main), signal);
        }
    }

    /// Waits for the main process to end. `None` means that it still runs.
    pub(super) async fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let started = Instant::now();
        while self.exited().is_none() && started.elapsed() < limit {
            tokio::time::sleep(POLL).await;
        }
        self.exited()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.quits_first {
            self.signal(Signal::QUIT);
            let started = Instant::now();
            while self.exited().is_none() && started.elapsed() < Duration::from_secs(10) {
                thread::sleep(POLL);
            }
        }
        let _ = kill_process_group(Pid::from_child(&self.guard), Signal::KILL);
        for child in self.children.iter_mut().chain([&mut self.guard]) {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
