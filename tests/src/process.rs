//! A worker in a process of its own, to signal and to kill.

use std::{
    ffi::OsStr,
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Api, eventually, until};

/// A running `PROGRAM worker`. It is killed when this is dropped or the test process dies, and the end of its log is
/// printed if the test fails.
pub struct WorkerProcess {
    child: Mutex<Child>,
    guard: Child,
    lines: Arc<Mutex<Vec<Line>>>,
    reader: JoinHandle<()>,
    _settings: NamedTempFile,
}

struct Line {
    text: String,
    /// Null if the line is not JSON, as a panic's is not.
    fields: Value,
}

impl WorkerProcess {
    /// Starts `program worker --config FILE` with these settings, and does not wait for it.
    pub fn spawn(program: impl AsRef<OsStr>, settings: &str) -> Self {
        Self::spawn_with(program, settings, |_| {})
    }

    /// [`WorkerProcess::spawn`], with a last word on the command: more arguments, or the environment.
    pub fn spawn_with(program: impl AsRef<OsStr>, settings: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let mut file = tempfile::Builder::new().prefix("ackwell-").suffix(".toml").tempfile().expect("a settings file");
        file.write_all(settings.as_bytes()).expect("writing the settings");

        // It leads the worker's process group, and kills that when our end of its input closes, however we end.
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", r#"trap '' HUP; read -r _; rm -f "$1"; kill -s KILL 0"#, "ackwell-guard"]).arg(file.path());
        guard.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let guard = guard.spawn().expect("starting /bin/sh");

        let mut command = Command::new(&program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ACKWELL_")) {
            command.env_remove(name);
        }
        command.args(["worker", "--config"]).arg(file.path()).env("ACKWELL_LOG__FORMAT", "json");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        adjust(command.process_group(guard.id().cast_signed()));
        let mut child = command.spawn().unwrap_or_else(|error| panic!("starting {:?}: {error}", program.as_ref()));

        let lines = Arc::<Mutex<Vec<Line>>>::default();
        let (log, collected) = (BufReader::new(child.stderr.take().expect("a pipe")), lines.clone());
        let reader = thread::spawn(move || {
            for bytes in log.split(b'\n').map_while(Result::ok) {
                let fields = serde_json::from_slice(&bytes).unwrap_or_default();
                lock(&collected).push(Line { text: String::from_utf8_lossy(&bytes).into_owned(), fields });
            }
        });
        Self { child: Mutex::new(child), guard, lines, reader, _settings: file }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    /// Waits until the worker listens, and gives a client for it.
    pub async fn api(&self) -> Api {
        let line = self.logged("http.listening").await;
        Api::new(format!("http://{}", line["address"].as_str().expect("http.listening has an address")))
    }

    /// Waits until `/health/ready` answers 200, and gives a client for the worker.
    pub async fn ready(&self) -> Api {
        let api = self.api().await;
        until("the worker to be ready", async || {
            assert_eq!(self.exit_status(), None, "the worker ended before it was ready");
            Api::try_send(api.request(Method::GET, "/health/ready")).await.is_ok_and(|reply| reply.status == 200)
        })
        .await;
        api
    }

    /// The log lines so far that have this `event`.
    pub fn logs(&self, event: &str) -> Vec<Value> {
        let lines = lock(&self.lines);
        lines.iter().filter(|line| line.fields["event"] == event).map(|line| line.fields.clone()).collect()
    }

    /// Waits for the first log line that has this `event`.
    pub async fn logged(&self, event: &str) -> Value {
        eventually(&format!("the worker to log {event}"), async || {
            let ended = self.reader.is_finished();
            let line = self.logs(event).into_iter().next();
            assert!(line.is_some() || !ended, "the worker ended without logging {event}");
            line
        })
        .await
    }

    /// All that the worker has written to standard error so far.
    pub fn log_text(&self) -> String {
        lock(&self.lines).iter().flat_map(|line| [&line.text, "\n"]).collect()
    }

    /// How the process ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().expect("asking after the worker")
    }

    /// Waits for the process to end, and for the rest of its log.
    pub async fn exited(&self) -> ExitStatus {
        let status = eventually("the worker to exit", async || self.exit_status()).await;
        // A child of the worker may keep the pipe open for good.
        let since = Instant::now();
        until("the end of the log", async || self.reader.is_finished() || since.elapsed() > Duration::from_secs(5))
            .await;
        status
    }

    /// Sends SIGTERM, and waits for the exit code. `None` means that a signal ended the process.
    pub async fn terminate(&self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.exited().await.code()
    }

    /// Sends SIGKILL, and waits until the process is gone.
    pub async fn kill(&self) {
        self.signal(Signal::KILL);
        self.exited().await;
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends any signal to the worker alone, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = lock(&self.child);
        if matches!(child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&child), signal).expect("signalling the worker");
        }
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        // Waiting closes the guard's input.
        let _ = self.guard.wait();
        let mut child = lock(&self.child);
        let _ = child.kill();
        let _ = child.wait();
        if thread::panicking() {
            let lines = lock(&self.lines);
            eprintln!("--- the end of the log of worker {} ---", child.id());
            for line in &lines[lines.len().saturating_sub(60)..] {
                eprintln!("{}", ackwell_messages::text::truncate(&line.text, 2000));
            }
        }
    }
}

/// A failed test must still be able to clean up.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
