//! An operator who cancels commands and pauses their types.

use std::time::Duration;

use ackwell_tests::witness::{BRIEF, HEAVY, QUICK, Row, STEP, Task};
use fastrand::Rng;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    World,
    completer::COMPLETING,
    operator::ask,
    plan::WORKERS,
    service::REMOTE,
    traffic::{COMMANDS, Publisher},
};

const TYPES: [&str; 5] = [STEP, HEAVY, QUICK, REMOTE, COMPLETING];

/// How often a run must cancel a follower that was claimed with a head that is still running.
pub const LEAST_FOLLOWER_CANCELS: usize = 5;

/// How many commands it takes for a worker to learn that their type is quick.
const WARM_UP: usize = 24;

/// Ends soon after the faults do.
pub async fn work(world: &World, mut random: Rng) {
    let [for_cancels, for_pauses, for_followers] = [(); 3].map(|()| random.fork());
    tokio::join!(
        cancel_at_random(world, for_cancels),
        pause_at_random(world, for_pauses),
        cancel_followers(world, for_followers)
    );
}

/// A pause that a frozen worker has not answered can take effect later, so this is repeated until the run ends.
pub async fn resume_all(world: &World) {
    for name in TYPES.into_iter().chain([BRIEF]) {
        post(world, 0, &format!("/api/command-types/{name}/resume")).await;
    }
}

/// Tries each worker in turn, and returns whether one has accepted the request.
async fn post(world: &World, first: usize, path: &str) -> bool {
    for api in (0..WORKERS).filter_map(|n| world.rig.api((first + n) % WORKERS)) {
        if ask(&api, path, Some(json!({}))).await.is_some() {
            return true;
        }
    }
    false
}

pub async fn cancel(world: &World, random: &mut Rng, id: &str) -> bool {
    world.ledger.borrow_mut().cancels.entry(id.to_owned()).or_insert(false);
    let accepted = post(world, random.usize(..WORKERS), &format!("/api/commands/{id}/cancel")).await;
    if accepted {
        world.ledger.borrow_mut().cancels.insert(id.to_owned(), true);
    }
    accepted
}

async fn cancel_at_random(world: &World, mut random: Rng) {
    while !world.is_calm.get() {
        sleep(Duration::from_millis(random.u64(..400))).await;
        // A replay restarts a command that has failed, canceled or not, so those that will fail are left alone.
        let recent: Vec<_> = {
            let ledger = world.ledger.borrow();
            let eligible = ledger.commands.iter().rev().filter(|sent| !sent.task.needs_replay);
            eligible.filter(|sent| sent.id.starts_with("command")).take(8).map(|sent| sent.id.clone()).collect()
        };
        if let Some(id) = random.choice(recent) {
            cancel(world, &mut random, &id).await;
        }
    }
}

async fn pause_at_random(world: &World, mut random: Rng) {
    while !world.is_calm.get() {
        let path = format!("/api/command-types/{}", TYPES[random.usize(..TYPES.len())]);
        if post(world, random.usize(..WORKERS), &format!("{path}/pause")).await {
            world.ledger.borrow_mut().pauses += 1;
        }
        sleep(Duration::from_millis(random.u64(..600))).await;
        while !post(world, random.usize(..WORKERS), &format!("{path}/resume")).await && !world.is_calm.get() {
            sleep(Duration::from_millis(100)).await;
        }
        sleep(Duration::from_millis(random.u64(..1500))).await;
    }
}

/// Random cancels almost never hit this case, in which the head's commit is refused although its run has succeeded. A
/// fault can spoil a try, so tries go on for a while after the faults if there have been too few.
async fn cancel_followers(world: &World, mut random: Rng) {
    let mut publisher = Publisher::new(world, "brief", random.fork());
    let mut calm_tries = 0;
    for round in 0.. {
        if world.is_calm.get() {
            calm_tries += 1;
            if calm_tries > 30 || world.ledger.borrow().follower_cancels >= LEAST_FOLLOWER_CANCELS {
                return;
            }
        }
        if cancel_follower(world, &mut publisher, &mut random, &format!("b{round}")).await.is_some() {
            world.ledger.borrow_mut().follower_cancels += 1;
        }
        sleep(Duration::from_millis(random.u64(..1000))).await;
    }
}

async fn cancel_follower(
    world: &World,
    publisher: &mut Publisher<'_>,
    random: &mut Rng,
    aggregate: &str,
) -> Option<()> {
    const IS_RECORDED: &str = "select exists (select from ackwell.commands where key = ackwell.key($1))";
    const RUNS_WITH_FOLLOWERS: &str =
        "select exists (select from ackwell.command_queue join ackwell.commands using (seq)
                                       where key = ackwell.key($1) and state = 'running' and run_length > 0)";
    // The pause lets the whole aggregate arrive before any of it is claimed.
    let path = format!("/api/command-types/{BRIEF}");
    post(world, random.usize(..WORKERS), &format!("{path}/pause")).await.then_some(())?;
    let mut send = async |task| publisher.command(COMMANDS, BRIEF, Some(aggregate), task).await;
    for _ in 0..WARM_UP {
        send(Task::default()).await;
    }
    let head = send(Task { row: Some(Row::Own), sleep_ms: 300, ..Task::default() }).await;
    let follower = send(Task::default()).await;
    send(Task { row: Some(Row::Buffered), ..Task::default() }).await;
    soon(world, IS_RECORDED, &follower).await;
    post(world, random.usize(..WORKERS), &format!("{path}/resume")).await.then_some(())?;

    soon(world, RUNS_WITH_FOLLOWERS, &head).await?;
    cancel(world, random, &follower).await.then_some(())?;
    holds(world, RUNS_WITH_FOLLOWERS, &head).await.then_some(())
}

/// Waits a little for a fact about a command.
async fn soon(world: &World, fact: &'static str, id: &str) -> Option<()> {
    let waiting = async {
        while !holds(world, fact, id).await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(3), waiting).await.ok()
}

async fn holds(world: &World, fact: &'static str, id: &str) -> bool {
    sqlx::query_scalar(fact).bind(id).fetch_one(world.rig.stage.db()).await.unwrap_or(false)
}
