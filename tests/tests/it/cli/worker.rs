//! `worker` and `migrate`.

use ackwell_tests::{Stage, WorkerProcess};
use rustix::process::Signal;

use super::PROGRAM;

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
