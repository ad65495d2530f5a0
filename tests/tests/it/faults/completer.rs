//! An HTTP handler that calls `ackwell.complete`, as a process that is killed, frozen and cut off from both sides.

use std::{
    cell::{Cell, RefCell},
    net::TcpListener,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    time::Duration,
};

use ackwell_tests::{
    Proxy, WorkerProcess,
    witness::{Note, Row, Task},
};
use fastrand::Rng;
use tokio::{sync::watch, time::sleep};

use super::{
    World,
    plan::GRACE,
    steering,
    traffic::{COMMANDS, Publisher},
};

/// The type of its commands.
pub const COMPLETING: &str = "Witness.Completing";

pub struct Completer {
    process: RefCell<WorkerProcess>,
    listener: TcpListener,
    journal: PathBuf,
    /// Between the workers and it.
    front: Proxy,
    database: Proxy,
    pub faults: Cell<usize>,
}

impl Completer {
    pub async fn start(database_url: &str, journal: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Proxy::before(&format!("http://{}", listener.local_addr().unwrap())).await;
        let database = Proxy::before(database_url).await;
        let process = spawn(&listener, &database, &journal).into();
        Self { process, listener, journal, front, database, faults: Cell::new(0) }
    }

    /// Its entry in `handlers`. Each of its faults fails the attempts that are under way.
    pub fn setting(&self) -> String {
        format!("{{ type = '{COMPLETING}', url = '{}', timeout = '1s', max_attempts = 1000 }}", self.front.url())
    }

    async fn suffer(&self, random: &mut Rng) {
        let (lasts, proxy) = (GRACE.mul_f64(random.f64()), if random.bool() { &self.front } else { &self.database });
        match self.faults.replace(self.faults.get() + 1) % 4 {
            0 => self.process.replace(spawn(&self.listener, &self.database, &self.journal)).kill().await,
            1 => {
                self.process.borrow().freeze();
                sleep(lasts).await;
                self.process.borrow().resume();
            }
            2 => proxy.cut(),
            _ => {
                random.choice([Proxy::stall, Proxy::stall_replies]).unwrap()(proxy);
                sleep(lasts).await;
                proxy.cut();
            }
        }
        proxy.heal();
    }
}

fn spawn(listener: &TcpListener, database: &Proxy, journal: &Path) -> WorkerProcess {
    WorkerProcess::spawn_with(env!("CARGO_BIN_EXE_completer"), "", |command| {
        command.stdin(OwnedFd::from(listener.try_clone().unwrap()));
        command.env("SCRIPTED_JOURNAL", journal).env("SCRIPTED_DATABASE_URL", database.url());
    })
}

/// Its commands, their cancels and its faults, for as long as the other faults last.
pub async fn work(world: &World, mut random: Rng) {
    let [mut for_faults, mut for_cancels] = [(); 2].map(|()| random.fork());
    let (published, mut newest) = watch::channel(String::new());
    let faults = async {
        while !world.is_calm.get() {
            sleep(Duration::from_millis(for_faults.u64(300..2000))).await;
            world.rig.journal.note(Note::Remark("a fault strikes the completer".into()));
            world.rig.completer.suffer(&mut for_faults).await;
        }
    };
    let commands = async {
        let mut publisher = Publisher::new(world, "completing", random.fork());
        while !world.is_calm.get() {
            let task = Task { row: Some(Row::Own), sleep_ms: random.u64(..60), ..Task::default() };
            let task = Task { child: (random.u8(..8) == 0).then(|| format!("child-{:x}", random.u64(..))), ..task };
            let aggregate = (random.u8(..4) > 0).then(|| format!("c{}", random.u8(..6)));
            published.send_replace(publisher.command(COMMANDS, COMPLETING, aggregate.as_deref(), task).await);
            sleep(Duration::from_millis(random.u64(..300))).await;
        }
        drop(published);
    };
    // Most of these meet a run that is under way.
    let cancels = async {
        while newest.changed().await.is_ok() {
            let id = newest.borrow().clone();
            if for_cancels.u8(..3) == 0 {
                sleep(Duration::from_millis(for_cancels.u64(..100))).await;
                steering::cancel(world, &mut for_cancels, &id).await;
            }
        }
    };
    tokio::join!(faults, commands, cancels);
}
