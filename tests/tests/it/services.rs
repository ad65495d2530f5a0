//! The private services. Most of these start PostgreSQL alone, as RabbitMQ takes several times as long.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Command, Stdio},
};

use ackwell::dev::{Ports, Service, Services, ServicesError};
use ackwell_messages::Message;
use ackwell_tests::{Stage, services_builder, until};
use sqlx::{Connection, PgConnection};

async fn connect(services: &Services) -> PgConnection {
    PgConnection::connect(&services.database_url()).await.unwrap()
}

/// This test program again, to run `host` alone in an environment of its own.
fn host_command(temporary: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["services::host", "--exact", "--ignored", "--nocapture"]).env("TMPDIR", temporary);
    command
}

#[tokio::test]
#[ignore = "not a test: the process that other tests start and kill"]
async fn host() {
    let _services = services_builder().start().await.unwrap_or_else(|error| panic!("{error}"));
    println!("\nready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// The id, the parent's id and the command of each live process.
fn processes() -> Vec<(u32, u32, String)> {
    let listing = Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat=,args="]).output().expect("running ps").stdout;
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let (id, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        (!words.next()?.starts_with('Z')).then(|| (id, parent, words.collect::<Vec<_>>().join(" ")))
    };
    String::from_utf8_lossy(&listing).lines().filter_map(parse).collect()
}

fn descendants(all: &[(u32, u32, String)], of: u32) -> Vec<u32> {
    let children = all.iter().filter(|(_, parent, _)| *parent == of);
    children.flat_map(|(id, ..)| descendants(all, *id).into_iter().chain([*id])).collect()
}

/// Processes whose environment names the folder. On Linux this finds daemons, which are nobody's descendants.
fn strays(folder: &Path) -> usize {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let environments = processes.filter_map(|process| fs::read(process.path().join("environ")).ok());
    environments.filter(|bytes| String::from_utf8_lossy(bytes).contains(folder.to_str().unwrap())).count()
}

/// What a data folder says of its services.
fn record(folder: &Path) -> serde_json::Value {
    serde_json::from_slice(&fs::read(folder.join("services.json")).unwrap()).unwrap()
}

fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn the_environment_is_ignored_and_a_kill_leaves_no_process_and_no_data() {
    let temporary = tempfile::tempdir().unwrap();
    let bystander = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = bystander.local_addr().unwrap().port().to_string();
    let mut command = host_command(temporary.path());
    command.envs(["PGPORT", "RABBITMQ_NODE_PORT", "RABBITMQ_DIST_PORT", "ERL_EPMD_PORT"].map(|name| (name, &taken)));
    command.env("ERL_FLAGS", "-s erlang halt").env("PGDATA", temporary.path().join("theirs"));
    let mut host = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "ready"), "the services did not start");
    let record = record(&fs::read_dir(&temporary).unwrap().next().unwrap().unwrap().path());
    let started = descendants(&processes(), host.id());

    host.kill().unwrap();
    host.wait().unwrap();

    assert!(started.len() >= 2, "{started:?}");
    until("every process to end", async || processes().iter().all(|(id, ..)| !started.contains(id))).await;
    until("the data to go", async || fs::read_dir(&temporary).unwrap().next().is_none()).await;
    until("every daemon to end", async || strays(temporary.path()) == 0).await;
    if record["postgres"] == "docker" || record["rabbitmq"] == "docker" {
        let filter = format!("name={}", record["id"].as_str().unwrap());
        assert_eq!(docker(&["ps", "--all", "--quiet", "--filter", &filter]), "");
        assert_eq!(docker(&["volume", "ls", "--quiet", "--filter", &filter]), "");
    }
    bystander.set_nonblocking(true).unwrap();
    assert!(bystander.accept().is_err(), "something connected to the server that the environment names");
}

#[tokio::test]
async fn a_data_folder_keeps_data_and_ports_and_serves_one_run_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let builder = services_builder().only(Service::Postgres).data_dir(folder.path().join("my data"));
    let first = builder.clone().start().await.unwrap();
    sqlx::query("CREATE TABLE notes AS SELECT 7 AS n").execute(&mut connect(&first).await).await.unwrap();

    let refusal = builder.clone().start().await.unwrap_err();
    assert!(matches!(refusal, ServicesError::InUse(_)) && refusal.to_string().contains("my data"), "{refusal}");

    let url = first.database_url();
    first.shutdown().await;
    let second = builder.start().await.unwrap();
    assert_eq!(second.database_url(), url);
    let kept: i32 = sqlx::query_scalar("SELECT n FROM notes").fetch_one(&mut connect(&second).await).await.unwrap();
    assert_eq!(kept, 7);

    // With Docker, kept data is in a volume, which would outlast the folder.
    drop(second);
    let record = record(&folder.path().join("my data"));
    if record["postgres"] == "docker" {
        let volume = format!("ackwell-postgres-{}", record["id"].as_str().unwrap());
        docker(&["volume", "rm", &volume]);
    }
}

#[tokio::test]
async fn a_taken_port_is_replaced_and_a_killed_database_comes_back_on_the_new_one() {
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = squatter.local_addr().unwrap().port();
    let builder = services_builder().only(Service::Postgres).preferred_ports(Ports::new(taken, 0, 0));
    let services = builder.start().await.unwrap();
    assert_ne!(services.ports().postgres, taken);
    let mut session = connect(&services).await;
    sqlx::query("CREATE TABLE notes ()").execute(&mut session).await.unwrap();

    services.kill(Service::Postgres).await.unwrap();
    assert!(session.ping().await.is_err());
    services.restart(Service::Postgres).await.unwrap();

    sqlx::query("SELECT FROM notes").execute(&mut connect(&services).await).await.unwrap();
}

#[tokio::test]
async fn a_stopped_or_killed_broker_comes_back_with_its_messages() {
    let stage = Stage::with_own(Service::RabbitMq).await;
    stage.declare_queue("notes").await;
    // RabbitMQ records a new quorum queue on disk only after a while, or at an orderly stop.
    stage.services().restart(Service::RabbitMq).await.unwrap();
    stage.publish("notes", &Message::json("kept", "Note", "{}")).await;
    let mut link = TcpStream::connect(("127.0.0.1", stage.services().ports().amqp)).unwrap();

    stage.services().kill(Service::RabbitMq).await.unwrap();
    assert_eq!(std::io::Read::read(&mut link, &mut [0]).unwrap_or(0), 0);
    stage.services().restart(Service::RabbitMq).await.unwrap();

    assert_eq!(stage.receive("notes").await.id(), Some(&b"kept"[..]));
}

#[test]
fn with_no_way_available_one_message_says_what_to_install() {
    // Installed programs are found even off PATH, so only the other ways can be taken away.
    for (way, lacking) in [("conda", "no `micromamba`, `mamba` or `conda` on PATH"), ("docker", "no `docker` on PATH")]
    {
        let empty = tempfile::tempdir().unwrap();
        let mut command = host_command(empty.path());
        command.envs(["PATH", "ACKWELL_CACHE_DIR"].map(|name| (name, empty.path()))).env("ACKWELL_SERVICES", way);
        let output = command.env_remove("MAMBA_EXE").env_remove("CONDA_EXE").output().unwrap();

        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success());
        for part in [lacking, "apt install rabbitmq-server postgresql", "micromamba", "Docker"] {
            assert!(said.contains(part), "{part:?} is not in: {said}");
        }
        assert_eq!(said.matches("Install one of these").count(), 1);
        assert_eq!(fs::read_dir(&empty).unwrap().count(), 0, "it left files behind");
    }
}
