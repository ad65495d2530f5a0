//! The command line, run as a user runs it.

mod batches;
mod client;
mod commands;
mod dev;
mod doctor;
mod errors;
mod flow;
mod help;
mod manual;
mod operators;
mod sagas;
mod schedules;
mod send;
mod servers;
mod settings;
mod streams;
mod timeouts;
mod tls;
mod worker;

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use ackwell_tests::{Api, Stage, WorkerProcess, within_deadline};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_stock");
const ESCAPES: &str = "a\x1b[2J\u{9b}31m\u{202e}\rb";
/// Ids that a careless URL would cut, decode twice or take for a route.
const ODD_IDS: [&str; 7] = [r"a\1", "a/b", "a#b?c", "50%2F", "counts", "a b+é", ESCAPES];

/// A user's folder and environment.
struct Shell {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

/// A worker, and a shell whose settings and `ACKWELL_URL` lead to it.
struct Fleet {
    shell: Shell,
    api: Api,
    _worker: WorkerProcess,
    stage: Stage,
}

impl Fleet {
    async fn new(settings: &str) -> Self {
        let stage = Stage::new().await;
        let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(settings));
        let api = worker.ready().await;
        let shell = Shell::with_settings(&stage.settings(settings)).export("ACKWELL_URL", api.url());
        Self { shell, api, _worker: worker, stage }
    }

    async fn run(&self, args: &[&str]) -> Ran {
        self.shell.run(args).await
    }
}

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    bytes: Vec<u8>,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    fn with_settings(toml: &str) -> Self {
        let shell = Self::new();
        shell.write("ackwell.toml", toml);
        shell
    }

    fn export(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn command(&self, program: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = Command::new(program.as_ref());
        let inherited = ["ACKWELL_SERVICES", "ACKWELL_CACHE_DIR", "ACKWELL_POSTGRES_IMAGE", "ACKWELL_RABBITMQ_IMAGE"];
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("ACKWELL_")) {
            if !inherited.contains(&name.as_str()) {
                command.env_remove(name);
            }
        }
        command.args(args).current_dir(&self.folder).env_remove("RUST_LOG").envs(self.variables.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    async fn run(&self, args: &[&str]) -> Ran {
        self.pipe(b"", args).await
    }

    async fn pipe(&self, input: &[u8], args: &[&str]) -> Ran {
        let mut child = self.command(PROGRAM, args).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).await.unwrap();
        Ran::of(child).await
    }
}

impl Ran {
    async fn of(child: tokio::process::Child) -> Self {
        let output = within_deadline("the program to end", child.wait_with_output()).await.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            bytes: output.stdout.clone(),
            code: output.status.code(),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "no `{words}` in: {}", self.err);
        self
    }

    #[track_caller]
    fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "no `{words}` in: {}", self.out);
        self
    }

    /// Nothing that was written could move a cursor or turn text round.
    #[track_caller]
    fn harms_no_terminal(self) -> Self {
        let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
        assert!(!self.out.contains(acts) && !self.err.contains(acts), "{self:?}");
        self
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// As Windows PowerShell saves text.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// An address of ours at which every connection is dropped.
async fn dead_end() -> std::net::SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    address
}
