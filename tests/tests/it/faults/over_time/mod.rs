//! The traffic of sagas and batches, and an operator who changes the sagas' timeouts. The workers bring the schedule.

mod check;

use std::{collections::BTreeMap, time::Duration};

use ackwell::Command;
use ackwell_messages::Message;
use ackwell_tests::witness::over_time::{Fan, Member, NEXT, START, Wish};
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

pub use self::check::check;
use super::{World, operator::ask, plan::WORKERS, traffic::COMMANDS};

/// A timeout with a name that begins so is the operator's to change. The rest of its name is its token.
const FOR_OPERATOR: &str = "operator-";

#[derive(Default)]
pub struct Published {
    /// The ids of the sagas' messages.
    wishes: Vec<String>,
    /// The tokens of the timeouts that the operator has asked to change, by timeout id.
    asked: BTreeMap<String, String>,
    batches: BTreeMap<String, Expected>,
}

/// How a batch must end.
#[derive(Default)]
struct Expected {
    /// The ids of its members, in order of the alphabet.
    members: Vec<String>,
    fails: bool,
    completes: bool,
}

/// Ends soon after the faults do.
pub async fn publish(world: &World, mut random: Rng) {
    let [for_sagas, for_operator] = [(); 2].map(|()| random.fork());
    tokio::join!(sagas(world, for_sagas), change_timeouts(world, for_operator), batches(world, random));
}

async fn sagas(world: &World, mut random: Rng) {
    let mut link = world.rig.link();
    for round in (0..).take_while(|_| !world.is_calm.get()) {
        let count = random.usize(2..7);
        // A key comes back, so some sagas go on for long, and some follow one that has completed.
        let (key, start_at) = (format!("k{}", round - random.i32(0..2)), random.usize(..2));
        for place in 0..count {
            let id = format!("wish-{round}-{place}");
            let name = random.choice(["a".to_owned(), "b".to_owned(), format!("{FOR_OPERATOR}{id}")]).unwrap();
            let millis = if name.starts_with(FOR_OPERATOR) { random.u64(200..1500) } else { random.u64(..300) };
            let wish = Wish {
                key: key.clone(),
                set: (random.u8(..4) > 0).then_some((name, millis)),
                cancel: (random.u8(..4) == 0).then(|| random.choice(["a", "b"]).unwrap().to_owned()),
                complete: place == count - 1 && random.u8(..4) == 0,
                is_own: random.u8(..3) == 0,
                fails_once: random.u8(..8) == 0,
            };
            let message = Message::json(&id, if place == start_at { START } else { NEXT }, json!(wish).to_string());
            world.ledger.borrow_mut().over_time.wishes.push(id);
            for _ in 0..1 + u8::from(random.u8(..8) == 0) {
                link.publish(COMMANDS, &message).await;
            }
            sleep(Duration::from_millis(random.u64(..250))).await;
        }
    }
}

async fn change_timeouts(world: &World, mut random: Rng) {
    while !world.is_calm.get() {
        change_timeout(world, &mut random).await;
        sleep(Duration::from_millis(random.u64(..300))).await;
    }
}

async fn change_timeout(world: &World, random: &mut Rng) -> Option<()> {
    let next =
        "select id::text, name, version from ackwell.saga_timers where starts_with(name, $1) order by due_time limit 1";
    let next = sqlx::query_as(next).bind(FOR_OPERATOR).fetch_one(world.rig.stage.db());
    let (id, name, version): (String, String, i64) = next.await.ok()?;
    let path = format!("/api/timeouts/{id}/{}", random.choice(["cancel", "trigger"])?);
    world.ledger.borrow_mut().over_time.asked.insert(id, name[FOR_OPERATOR.len()..].to_owned());
    ask(&world.rig.api(random.usize(..WORKERS))?, &path, Some(json!({"expected_version": version}))).await.map(drop)
}

async fn batches(world: &World, mut random: Rng) {
    let mut link = world.rig.link();
    for round in (0..).take_while(|_| !world.is_calm.get()) {
        let (id, mut expected) = (format!("batch-{round}"), Expected { completes: true, ..Expected::default() });
        let members = draw_members(world, &mut random, &id, 5, &mut expected);
        expected.members.sort();
        world.ledger.borrow_mut().over_time.batches.insert(id.clone(), expected);
        let message = Message::json(&id, Fan::TYPE, json!(Fan { members, is_own: random.bool() }).to_string());
        for _ in 0..1 + u8::from(random.u8(..8) == 0) {
            link.publish(COMMANDS, &message).await;
        }
        sleep(Duration::from_millis(random.u64(..1000))).await;
    }
}

fn draw_members(world: &World, random: &mut Rng, parent: &str, most: usize, expected: &mut Expected) -> Vec<Member> {
    let mut members = Vec::new();
    for place in 0..random.usize(..=most) {
        let (id, fate) = (format!("{parent}-{place}"), random.u8(..20));
        let (rejects, needs_replay) = (fate == 0, fate == 1);
        let adds = if fate > 15 { draw_members(world, random, &id, most / 2, expected) } else { Vec::new() };
        expected.members.push(id.clone());
        expected.fails |= rejects || needs_replay;
        expected.completes &= !rejects;
        world.ledger.borrow_mut().to_replay.extend(needs_replay.then(|| id.clone()));
        members.push(Member { id, adds, is_heavy: random.u8(..8) == 0, is_own: random.bool(), rejects, needs_replay });
    }
    members
}
