//! `dev --services docker`.

use std::{fs, path::Path, process::Stdio};

use ackwell_tests::{eventually_within, until, within_deadline};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::docker::{PATIENCE, PROGRAM, docker, run};

fn ackwell(folder: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(args).current_dir(folder).env("ACKWELL_HTTP__LISTEN", "127.0.0.1:0").kill_on_drop(true);
    command.env("ACKWELL_HANDLERS", r#"[{ type = "Nothing", exec = ["true"] }]"#);
    command
}

/// Gives the process and the names of its containers, which are also those of their volumes.
async fn start(folder: &Path) -> (Child, Vec<String>) {
    let log = fs::File::create(folder.join("dev.log")).unwrap();
    let mut command = ackwell(folder, &["dev", "--services", "docker"]);
    let mut dev = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    let greeting = eventually_within(PATIENCE, "dev to be ready", async || {
        let log = fs::read_to_string(folder.join("dev.log")).unwrap();
        assert!(dev.try_wait().unwrap().is_none(), "dev ended: {log}");
        log.contains("Ctrl-C stops everything").then_some(log)
    });
    let greeting = greeting.await;

    let urls = greeting.split_whitespace().filter(|word| word.contains('@')).flat_map(url::Url::parse);
    let ports: Vec<_> = urls.map(|url| format!("127.0.0.1:{}->", url.port().unwrap())).collect();
    let running = docker(&["ps", "--format", "{{.Names}} {{.Ports}}"]).await;
    let own = running.lines().filter(|line| ports.iter().any(|port| line.contains(port)));
    let names: Vec<_> = own.map(|line| line.split(' ').next().unwrap().to_owned()).collect();
    assert_eq!(names.len(), 2, "{greeting}{running}");
    (dev, names)
}

async fn until_removed(names: &[String]) {
    let all = async || docker(&["ps", "--all", "--format", "{{.Names}}"]).await;
    until("the containers to go", async || !all().await.lines().any(|name| names.iter().any(|own| own == name))).await;
}

/// `dev` keeps its volumes.
struct Volumes(Vec<String>);

impl Drop for Volumes {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["volume", "rm"]).args(&self.0).output();
    }
}

#[tokio::test]
async fn a_kill_leaves_no_container_and_the_data_stays() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let (mut dev, names) = start(folder).await;
    let _volumes = Volumes(names.clone());
    run(&mut ackwell(folder, &["send", "Nothing", "{}", "--id", "kept", "--wait"])).await;
    dev.kill().await.unwrap();
    until_removed(&names).await;

    let (mut dev, names) = start(folder).await;
    assert!(run(&mut ackwell(folder, &["commands", "show", "kept"])).await.contains("Completed"));
    run(&mut ackwell(folder, &["send", "Nothing", "{}", "--wait"])).await;
    kill_process(Pid::from_raw(dev.id().unwrap().cast_signed()).unwrap(), Signal::INT).unwrap();
    assert!(within_deadline("dev to end", dev.wait()).await.unwrap().success());
    until_removed(&names).await;
}
