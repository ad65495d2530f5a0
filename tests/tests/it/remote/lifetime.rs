//! However a program's run ends, no process is left.

use std::{fs, path::Path, process::Command};

use ackwell_tests::{Stage, WorkerProcess, eventually, until};
use tempfile::TempDir;

use super::{QUEUE, error, job, script, settings, start, summary};

/// A program that ignores SIGTERM and has a child that keeps its outputs open. Then it does as its body says.
struct Family(TempDir);

impl Family {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn handler(&self, more: &str) -> String {
        let text = r#"trap "" TERM; rest=$(cat); sleep 300 &
                      echo stuck here >&2; echo "$$ $! $COMMAND_EFFECTS_FILE" >"$OUT/$COMMAND_ID"; eval "$rest""#;
        format!("{}\nmax_attempts = 1\nenv.OUT = {:?}\n{more}", script(text), self.0.path())
    }

    /// Waits for the run of a command, and gives the ids of its two processes and its effects file.
    async fn started(&self, id: &str) -> Vec<String> {
        let record = async || fs::read_to_string(self.0.path().join(id)).ok().filter(|text| text.ends_with('\n'));
        eventually("the program to start", record).await.trim().splitn(3, ' ').map(str::to_owned).collect()
    }

    async fn gone(&self, id: &str) {
        let run = self.started(id).await;
        until("its processes to end", async || !run[..2].iter().any(|pid| is_alive(pid))).await;
        until("its folder to go", async || !Path::new(&run[2]).parent().unwrap().exists()).await;
    }
}

fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().expect("running ps").stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[tokio::test]
async fn a_child_holds_up_neither_a_completion_nor_a_cancel() {
    let (stage, family) = (Stage::new().await, Family::new());
    let worker = start(&stage, &family.handler("")).await;
    stage.publish_all(QUEUE, [job("done", "exit 0"), job("canceled", "wait")]).await;
    assert_eq!(summary(&worker.api.ended("done").await), "Completed 1 0");
    family.gone("done").await;

    assert!(family.started("canceled").await[..2].iter().all(|pid| is_alive(pid)));
    worker.api.post_empty("/api/commands/canceled/cancel").await.expect(202);
    assert_eq!(summary(&worker.api.ended("canceled").await), "Canceled 0 0");
    family.gone("canceled").await;
}

#[tokio::test]
async fn a_timeout_kills_the_group_and_keeps_what_it_said() {
    let (stage, family) = (Stage::new().await, Family::new());
    let worker = start(&stage, &family.handler("timeout = '3s'")).await;
    stage.publish(QUEUE, &job("one", "wait")).await;
    let ended = worker.api.ended("one").await;
    assert_eq!(summary(&ended), "Failed 1 0");
    assert_eq!(error(&ended), "the handler did not finish within 3s; `sh` was killed: stuck here");
    family.gone("one").await;
}

#[tokio::test]
async fn no_process_outlives_a_worker_that_is_stopped_or_killed() {
    let (stage, family) = (Stage::new().await, Family::new());
    let settings = stage.settings(&format!("commands.shutdown_timeout = '100ms'\n{}", settings(&family.handler(""))));
    let first = WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &settings);
    first.ready().await;
    stage.publish(QUEUE, &job("one", "wait")).await;
    family.started("one").await;
    assert_eq!(first.terminate().await, Some(0));
    family.gone("one").await;

    fs::remove_file(family.0.path().join("one")).unwrap();
    let second = WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &settings);
    let api = second.ready().await;
    family.started("one").await;
    assert_eq!(summary(&api.get("/api/commands/one").await.json()), "Running 0 0");
    second.kill().await;
    family.gone("one").await;
}
