//! `worker`, `migrate` and `health`.

use ackwell_tests::{Stage, WorkerProcess};
use rustix::process::Signal;

use super::{PROGRAM, Shell, dead_end};

#[tokio::test]
async fn a_worker_logs_json_and_exits_0_on_sigterm() {
    let stage = Stage::new().await;
    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(""));
    worker.ready().await;
    assert_eq!(worker.logged("worker.ready").await["fleet"], "ackwell");

    assert_eq!(worker.terminate().await, Some(0));
    assert_eq!(worker.logs("worker.stopped").len(), 1);
    assert!(worker.log_text().lines().all(|line| line.starts_with(r#"{"timestamp":"#)), "{}", worker.log_text());
}

#[tokio::test]
async fn ctrl_c_ends_a_worker_that_still_waits_for_its_services() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let settings = format!(
        "database_url = 'postgres://a@{address}/a'\namqp_url = 'amqp://{address}'\nhttp.listen = '127.0.0.1:0'"
    );
    let worker = WorkerProcess::spawn(PROGRAM, &settings);
    worker.logged("http.listening").await;

    worker.signal(Signal::INT);
    assert_eq!(worker.exited().await.code(), Some(0));
}

#[tokio::test]
async fn a_worker_told_not_to_migrate_starts_only_after_migrate() {
    let stage = Stage::new().await;
    let shell = Shell::with_settings(&stage.settings(""));
    shell.run(&["worker", "--no-migrate"]).await.exits(1).says("ackwell migrate");

    shell.run(&["migrate"]).await.exits(0).says("migrated from version 0");
    shell.run(&["migrate"]).await.exits(0).says("up to date");
    let worker = WorkerProcess::spawn_with(PROGRAM, &stage.settings(""), |command| {
        command.arg("--no-migrate");
    });
    worker.ready().await;
}

#[tokio::test]
async fn the_probe_tells_ready_from_live_and_only_exits_0_or_1() {
    let stage = Stage::new().await;
    let tokens = "auth.tokens = [{ name = 'a', role = 'reader', token = 'a-long-enough-random-string' }]";
    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(tokens));
    let listen = worker.api().await.url().replace("http://", "");
    Shell::new()
        .export("ACKWELL_HTTP__LISTEN", listen)
        .run(&["health", "--wait", "50s"])
        .await
        .exits(0)
        .prints("ready");

    let nowhere = dead_end().await;
    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(&format!("database_url = 'postgres://a@{nowhere}/a'")));
    let shell = Shell::new().export("ACKWELL_URL", worker.api().await.url());
    shell.run(&["health", "--live"]).await.exits(0).prints("live");
    shell.run(&["health"]).await.exits(1).says("database");
    shell.run(&["health", "--url", &nowhere.to_string()]).await.exits(1).says("no answer");
    shell.run(&["health", "--url", "ftp://"]).await.exits(1).says("--url");
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    Shell::with_settings("[heavy]\ncluster_limt = 2").run(&["worker"]).await.exits(2).says("`heavy.cluster_limt`");
    Shell::with_settings("log.level = 'loud'").run(&["worker"]).await.exits(2).says("`log.level`");
    Shell::new().run(&["worker"]).await.exits(2).says("`database_url`");
}
