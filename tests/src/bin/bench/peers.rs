//! Dramatiq and Celery, from PyPI, on the same services and with quorum queues.

use std::{
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Instant,
};

use ackwell_messages::Message;
use ackwell_tests::{Stage, until};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::{
    results::{Figures, figures},
    rig::{self, Contender, Rig},
};

const TASKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

/// The queue in `peers/*_tasks.py`.
const QUEUE: &str = "tasks";

pub fn contenders() -> Vec<Contender> {
    vec![
        ("dramatiq_empty", |rig| Box::pin(dramatiq(rig, "empty", 50_000))),
        ("dramatiq_insert", |rig| Box::pin(dramatiq(rig, "insert", 30_000))),
        ("celery_insert", |rig| Box::pin(celery(rig))),
    ]
}

/// The settings that were best of those tried, unless `BENCH_PEER` has others: processes, threads and prefetch.
fn setting(best: &str) -> [String; 3] {
    let setting = std::env::var("BENCH_PEER").unwrap_or_else(|_| best.to_owned());
    let parts: Vec<_> = setting.split(',').map(str::to_owned).collect();
    parts.try_into().expect("BENCH_PEER is three numbers, such as 2,4,500")
}

async fn dramatiq(rig: &Rig, task: &str, count: usize) -> Figures {
    let [processes, threads, prefetch] = setting("2,8,500");
    let message = |n: usize| {
        let id = uuid::Uuid::new_v4();
        let body = json!({
            "queue_name": QUEUE, "actor_name": task, "args": [id, n], "kwargs": {}, "options": {},
            "message_id": id, "message_timestamp": 0,
        });
        let mut message = Message { body: body.to_string().into(), ..Message::default() };
        message.properties.delivery_mode = Some(2);
        message
    };
    let mut command = Command::new(environment().join("dramatiq"));
    command
        .args(["dramatiq_tasks", "--processes", &processes, "--threads", &threads])
        .env("dramatiq_queue_prefetch", prefetch);
    let rate = drain(rig, command, (0..rig.scaled(count)).map(message).collect(), task == "insert").await;
    figures([(&format!("dramatiq_{task}"), rate)])
}

async fn celery(rig: &Rig) -> Figures {
    let [processes, _, prefetch] = setting("8,1,50");
    let message = |n: usize| {
        let id = uuid::Uuid::new_v4().to_string();
        let mut message = Message { body: json!([[id, n], {}, {}]).to_string().into(), ..Message::default() };
        message.headers.extend([("lang", "py"), ("task", "insert"), ("id", &id)]);
        let properties = &mut message.properties;
        (properties.content_type, properties.content_encoding) =
            (Some("application/json".into()), Some("utf-8".into()));
        (properties.delivery_mode, properties.correlation_id) = (Some(2), Some(id.into()));
        message
    };
    let mut command = Command::new(environment().join("celery"));
    command.args(["--app", "celery_tasks", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"]);
    command.args(["--concurrency", &processes, "--prefetch-multiplier", &prefetch]).env("C_FORCE_ROOT", "1");
    figures([("celery_insert", drain(rig, command, (0..rig.scaled(10_000)).map(message).collect(), true).await)])
}

/// The programs of a virtual environment beside this program, which is made on first use.
fn environment() -> PathBuf {
    let folder = std::env::current_exe().expect("this program's path").with_file_name("bench-peers");
    let run = |command: &mut Command| {
        let status = command.stdout(std::io::stderr()).status();
        assert!(status.is_ok_and(|status| status.success()), "{command:?} failed; the peers need python3 and PyPI");
    };
    if !folder.join("bin/dramatiq").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        let requirements = Path::new(TASKS).join("requirements.txt");
        run(Command::new(folder.join("bin/pip")).args(["install", "--quiet", "--requirement"]).arg(requirements));
    }
    folder.join("bin")
}

struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        let _ = self.0.wait();
    }
}

/// The clock starts when the peer is consuming, so Python's start is not held against it. It stops when the last
/// message has been delivered, or the last row inserted.
async fn drain(rig: &Rig, mut command: Command, messages: Vec<Message>, inserts: bool) -> f64 {
    let (stage, count): (Stage, _) = (rig.stage().await, messages.len());
    rig::execute(&stage, "create table inserted (id text, n bigint)").await;
    stage.declare_queue(QUEUE).await;
    stage.publish_all(QUEUE, &messages).await;
    rig::settle(&stage).await;
    command.current_dir(TASKS).env("PYTHONDONTWRITEBYTECODE", "1").env("PYTHONPATH", TASKS);
    command.env("AMQP_URL", stage.amqp_url()).env("DATABASE_URL", stage.database_url());
    let _group = Group(command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("the peer"));
    until("the peer to consume", async || stage.consumers(QUEUE).await > 0).await;
    let began = Instant::now();
    rig::reach(count, "the peer", async || count - stage.depth(QUEUE).await as usize).await;
    if inserts {
        rig::reach(count, "the peer", async || rig::count(&stage, "select count(*) from inserted").await).await;
    }
    let rate = rig::rate(count, began);
    // Dramatiq sends what it cannot run here.
    assert!(!stage.queue_exists("tasks.XQ").await || stage.depth("tasks.XQ").await == 0);
    rate
}
