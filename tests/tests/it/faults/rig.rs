//! Three workers, each behind links of its own, and the ways to hurt them.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use ackwell::dev::{Service, Services};
use ackwell_tests::{
    Api, Proxy, Stage, WorkerProcess,
    witness::{self, Journal, Note},
};
use futures_util::future::join_all;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, sleep_until},
};

use super::{
    completer::Completer,
    endpoint,
    link::Link,
    plan::{Blow, Break, Fault, GRACE, Step, WORKERS},
    service::REMOTE,
    traffic::SOURCE,
};
use crate::timeouts::sample::SATELLITE;

pub const HEAVY_LIMIT: usize = 2;

pub struct Rig {
    seats: Vec<Seat>,
    /// The URL of each node of the broker.
    brokers: Vec<String>,
    pub journal: Journal,
    /// Where the workers call the HTTP handler.
    pub service: TcpListener,
    pub completer: Completer,
    /// The journal and the workers' logs.
    folder: PathBuf,
    /// What workers did wrong as processes.
    complaints: RefCell<Vec<String>>,
    pub stage: Stage,
}

/// The place of one worker, which outlasts its processes.
struct Seat {
    process: RefCell<Rc<WorkerProcess>>,
    settings: String,
    database: Vec<Proxy>,
    broker: Vec<Proxy>,
}

impl Rig {
    pub async fn new(services: Arc<Services>, seed: u64) -> Self {
        let stage = Stage::on(services).await;
        for table in [witness::TABLE, witness::over_time::TABLE] {
            sqlx::raw_sql(table).execute(stage.db()).await.unwrap();
        }
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("faults-{}-{seed}", std::process::id()));
        fs::create_dir_all(&folder).unwrap();
        let brokers: Vec<String> = match env::var("ACKWELL_FAULT_CLUSTER") {
            Ok(urls) => urls.split(',').map(str::to_owned).collect(),
            Err(_) => vec![stage.amqp_url()],
        };
        let service = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let service_address = service.local_addr().unwrap();
        let completer = Completer::start(&stage.database_url(), folder.join("journal")).await;
        let completing = completer.setting();
        let mut seats: Vec<Seat> = Vec::new();
        for worker in 0..WORKERS {
            // With few connections, handlers hand theirs on to each other.
            let connections = if worker == 0 { "database_connections = 5" } else { "" };
            let database = Proxy::before(&stage.database_url()).await;
            let broker = join_all(brokers.iter().map(|url| Proxy::before(url))).await;
            let urls: Vec<_> = broker.iter().map(|proxy| proxy.url() + "?heartbeat=2").collect();
            // The fleet cannot tell these kills from a command that kills its worker, hence `max_crashes`.
            let settings = stage.settings(&format!(
                "database_url = {:?}
                 amqp_url = {urls:?}
                 {connections}
                 log.level = 'info,ackwell::commands=debug'
                 heavy = {{ cluster_limit = {HEAVY_LIMIT}, queued_limit = 4 }}
                 handlers = [{{ type = '{REMOTE}', url = 'http://{service_address}' }}, {completing}]
                 sources = [{{ queue = '{SOURCE}' }}]
                 [commands]
                 grace = '{GRACE:?}'
                 shutdown_timeout = '500ms'
                 retry_delay = '50ms'
                 max_crashes = 1000
                 max_conflicts = 1000",
                database.url(),
            ));
            seats.push(Seat { process: spawn(&settings, &folder).into(), settings, database: vec![database], broker });
        }
        let journal = Journal::open(&folder.join("journal"));
        let rig = Self { seats, brokers, journal, service, completer, folder, complaints: RefCell::default(), stage };
        for worker in 0..WORKERS {
            rig.process(worker).ready().await;
        }
        rig.link().declare(&[witness::QUEUE, SATELLITE, endpoint::QUEUE, SOURCE], "ackwell.events", "Counted").await;
        rig
    }

    /// A way to the broker that no proxy breaks.
    pub fn link(&self) -> Link {
        Link::new(self.brokers.clone())
    }

    /// A client for a worker, if it has got as far as listening.
    pub fn api(&self, worker: usize) -> Option<Api> {
        let line = self.process(worker).logs("http.listening").pop()?;
        Some(Api::new(format!("http://{}", line["address"].as_str()?)))
    }

    pub fn notes(&self) -> Vec<(u64, Note)> {
        Journal::read(&self.folder.join("journal"))
    }

    fn process(&self, worker: usize) -> Rc<WorkerProcess> {
        self.seats[worker].process.borrow().clone()
    }

    /// Goes through the plan. Every fault ends by healing, so all is well when this returns.
    pub async fn suffer(&self, plan: &[Step]) {
        let (began, mut by_target) = (Instant::now(), BTreeMap::<_, Vec<&Step>>::new());
        plan.iter().for_each(|step| by_target.entry(step.fault.target()).or_default().push(step));
        join_all(by_target.into_values().map(|steps| self.suffer_in_turn(began, steps))).await;
    }

    async fn suffer_in_turn(&self, began: Instant, steps: Vec<&Step>) {
        for step in steps {
            sleep_until(began + step.at).await;
            self.journal.note(Note::Remark(format!("begins: {:?}", step.fault)));
            self.inflict(step).await;
            self.journal.note(Note::Remark(format!("healed: {:?}", step.fault)));
        }
    }

    async fn inflict(&self, &Step { fault, lasts, .. }: &Step) {
        match fault {
            Fault::Worker(worker, Blow::Freeze) => {
                let process = self.process(worker);
                self.journal.note(Note::Halted { pid: process.id() });
                process.freeze();
                sleep(lasts).await;
                process.resume();
                self.journal.note(Note::Resumed { pid: process.id() });
            }
            Fault::Worker(worker, blow) => {
                self.end(worker, blow).await;
                sleep(lasts).await;
                let seat = &self.seats[worker];
                seat.process.replace(spawn(&seat.settings, &self.folder));
            }
            Fault::Link(worker, service, how) => {
                let seat = &self.seats[worker];
                let proxies = if service == Service::Postgres { &seat.database } else { &seat.broker };
                let harm: fn(&Proxy) = match how {
                    Break::Cut => Proxy::cut,
                    Break::Refuse => Proxy::refuse,
                    Break::HalfClose => Proxy::half_close,
                    Break::Stall | Break::StallAndCut => Proxy::stall,
                    Break::LoseReplies => Proxy::stall_replies,
                };
                proxies.iter().for_each(harm);
                sleep(lasts).await;
                if matches!(how, Break::StallAndCut | Break::LoseReplies) {
                    proxies.iter().for_each(Proxy::cut);
                }
                proxies.iter().for_each(Proxy::heal);
            }
            Fault::Restart { service: Service::RabbitMq, .. } if self.brokers.len() > 1 => {
                let program = env::var("ACKWELL_FAULT_CLUSTER_KILL").expect("ACKWELL_FAULT_CLUSTER_KILL");
                let status = tokio::task::spawn_blocking(|| std::process::Command::new(program).status());
                assert!(status.await.unwrap().unwrap().success(), "ACKWELL_FAULT_CLUSTER_KILL failed");
            }
            Fault::Restart { service, kill } => {
                let services = self.stage.services();
                let ended = if kill { services.kill(service).await } else { services.stop(service).await };
                ended.unwrap();
                sleep(lasts).await;
                services.restart(service).await.unwrap();
            }
        }
    }

    /// Ends a worker's process, which must still be running, and keeps its log.
    async fn end(&self, worker: usize, blow: Blow) {
        let process = self.process(worker);
        let pid = process.id();
        let complain = |what: String| self.complaints.borrow_mut().push(format!("worker {pid} {what}"));
        if let Some(status) = process.exit_status() {
            complain(format!("ended by itself: {status}"));
        } else if blow == Blow::Kill {
            self.journal.note(Note::Halted { pid });
            process.kill().await;
        } else {
            // Until it listens, it may not have its signal handler.
            process.api().await;
            let code = process.terminate().await;
            self.journal.note(Note::Halted { pid });
            if code != Some(0) {
                complain(format!("answered SIGTERM with the exit code {code:?}"));
            }
        }
        let log = process.log_text();
        if let Some(line) = log.lines().find(|line| line.contains("panicked")) {
            complain(format!("panicked: {line}"));
        }
        fs::write(self.folder.join(format!("worker-{worker}-{pid}.log")), log).unwrap();
    }

    /// Stops the workers, and tells what any process did wrong.
    pub async fn stop(&self) -> Vec<String> {
        join_all((0..WORKERS).map(|worker| self.end(worker, Blow::Terminate))).await;
        self.complaints.take()
    }

    pub fn keep_evidence(&self) -> &Path {
        &self.folder
    }

    pub fn discard_evidence(&self) {
        fs::remove_dir_all(&self.folder).unwrap();
    }
}

fn spawn(settings: &str, folder: &Path) -> Rc<WorkerProcess> {
    let program = env::var("ACKWELL_FAULT_WORKER").unwrap_or_else(|_| env!("CARGO_BIN_EXE_scripted").into());
    Rc::new(WorkerProcess::spawn_with(program, settings, |command| {
        command.env("SCRIPTED_JOURNAL", folder.join("journal"));
    }))
}
