//! `dev --demo`, as a newcomer meets it. It starts services of its own, so one test tells the whole story.

use std::{net::TcpStream, process::Stdio};

use ackwell_tests::{eventually_within, until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::process::Child;
use url::Url;

use super::{PROGRAM, Ran, Shell};

/// Waits for the greeting, which may follow an installation of the services.
pub(super) async fn start(shell: &Shell, args: &[&str]) -> (Child, String) {
    let log = std::fs::File::create(shell.path("dev.log")).unwrap();
    let mut command = shell.command(PROGRAM, args);
    let mut dev = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let greeted = async || {
        let log = std::fs::read_to_string(shell.path("dev.log")).unwrap();
        assert!(dev.try_wait().unwrap().is_none(), "dev ended: {log}");
        log.contains("Ctrl-C stops everything").then_some(log)
    };
    let greeting = eventually_within(10 * ackwell_tests::DEADLINE, "dev to be ready", greeted).await;
    (dev, greeting)
}

pub(super) async fn until_the_trial_has_started(shell: &Shell) {
    let has_started = async || shell.run(&["sagas", "show", "Demo.Trial", "ada@example.com"]).await.code == Some(0);
    until("the trial's saga", has_started).await;
}

async fn until_closed(greeting: &str) {
    let urls: Vec<_> = greeting.split_whitespace().filter(|word| word.contains("://")).flat_map(Url::parse).collect();
    assert!(urls.len() >= 4, "{greeting}");
    let is_open = |url: &Url| TcpStream::connect(("127.0.0.1", url.port().unwrap())).is_ok();
    until("every port to close", async || !urls.iter().any(is_open)).await;
}

#[tokio::test]
async fn the_tips_work_and_the_data_outlives_a_kill() {
    let shell = Shell::new().export("ACKWELL_HTTP__LISTEN", "127.0.0.1:0");
    let json = async |args: &[&str]| shell.run(&[args, &["--json"]].concat()).await.exits(0).json();
    let (mut dev, greeting) = start(&shell, &["dev", "--demo"]).await;
    shell.run(&["dev"]).await.exits(1).says("another `dev`");
    until("every cause of failure", async || json(&["errors", "groups"]).await.as_array().unwrap().len() == 6).await;
    until("a failed timeout", async || json(&["timeouts", "counts"]).await["failed"] == 1).await;
    shell.run(&["batches", "list", "--status", "failed"]).await.exits(0).prints("1 failed");
    until_the_trial_has_started(&shell).await;

    let tips: Vec<_> = greeting.lines().filter(|line| line.contains(PROGRAM)).collect();
    assert!(tips.len() >= 3, "{greeting}");
    for tip in tips {
        Ran::of(shell.command("/bin/sh", &["-c", tip]).spawn().unwrap()).await.exits(0);
    }
    until("a replay to succeed", async || json(&["errors", "counts"]).await["resolved"] != 0).await;
    let parcel = async || json(&["sagas", "show", "Demo.Delivery", "parcel-1001"]).await["status"] == "Completed";
    until("the saga that was held to go on", parcel).await;
    until("the batch to complete", async || json(&["batches", "show", "catalog-1020"]).await["completed"] == 20).await;
    let has_fired = async || std::fs::read_to_string(shell.path("dev.log")).unwrap().contains("the timeout has fired");
    until("the trial's timeout to be seen firing", has_fired).await;
    shell.run(&["doctor"]).await.exits(0);
    shell.run(&["send", "Demo.Greet", r#"{"name":"again"}"#, "--id", "kept", "--wait"]).await.exits(0);

    dev.kill().await.unwrap();
    until_closed(&greeting).await;
    shell.run(&["workers", "--dev"]).await.exits(2).says("no `dev` is running");

    let (mut dev, greeting) = start(&shell, &["dev"]).await;
    assert_eq!(json(&["commands", "show", "kept"]).await["status"], Value::from("Completed"));
    kill_process(Pid::from_raw(dev.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert!(ackwell_tests::within_deadline("dev to end", dev.wait()).await.unwrap().success());
    until_closed(&greeting).await;
}
