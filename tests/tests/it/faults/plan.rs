//! Which fault strikes what, and when.

use std::time::Duration;

use ackwell::dev::Service;
use fastrand::Rng;

pub const WORKERS: usize = 3;

/// The length of a lease. About half of the freezes and stalls outlast it.
pub const GRACE: Duration = Duration::from_secs(2);

/// RabbitMQ can lose a queue that was declared a moment before a kill.
const QUEUES_ARE_SAFE_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Worker(usize, Blow),
    Link(usize, Service, Break),
    Restart { service: Service, kill: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Blow {
    Kill,
    Terminate,
    Freeze,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    Cut,
    Refuse,
    HalfClose,
    /// What was held back arrives late.
    Stall,
    /// What was held back is lost.
    StallAndCut,
    /// Requests take effect, and their replies are lost.
    LoseReplies,
}

#[derive(Debug)]
pub struct Step {
    /// From the start. It waits longer if its target still has an earlier fault.
    pub at: Duration,
    pub fault: Fault,
    pub lasts: Duration,
}

impl Fault {
    /// Faults of one target come one after another, and all others overlap.
    pub fn target(self) -> (Option<usize>, Option<bool>) {
        match self {
            Self::Worker(worker, _) => (Some(worker), None),
            Self::Link(worker, service, _) => (Some(worker), Some(service == Service::Postgres)),
            Self::Restart { service, .. } => (None, Some(service == Service::Postgres)),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Worker(_, blow) => format!("{blow:?}"),
            Self::Link(_, _, how) => format!("{how:?}"),
            Self::Restart { service, kill } => format!("{}{service:?}", if kill { "Kill" } else { "Restart" }),
        }
    }
}

/// A service takes every worker with it, and seconds to come back, so its restarts are spread evenly.
pub fn draw(random: &mut Rng, count: usize) -> Vec<Step> {
    use Break::{Cut, HalfClose, LoseReplies, Refuse, Stall, StallAndCut};
    let (broker_turn, database_turn) = (random.usize(12..20), random.usize(..25));
    let mut at = Duration::from_millis(500);
    let step = |number: usize| {
        at += Duration::from_millis(random.u64(..1100));
        let worker = random.usize(..WORKERS);
        let fault = if number % 50 == broker_turn {
            Fault::Restart { service: Service::RabbitMq, kill: random.u8(..3) > 0 && at > QUEUES_ARE_SAFE_AFTER }
        } else if number % 25 == database_turn {
            Fault::Restart { service: Service::Postgres, kill: random.u8(..3) > 0 }
        } else if random.u8(..3) == 0 {
            let blows = [Blow::Kill, Blow::Kill, Blow::Terminate, Blow::Freeze, Blow::Freeze];
            Fault::Worker(worker, random.choice(blows).unwrap())
        } else {
            let service = if random.u8(..5) < 3 { Service::Postgres } else { Service::RabbitMq };
            Fault::Link(
                worker,
                service,
                random.choice([Cut, Refuse, HalfClose, Stall, StallAndCut, LoseReplies]).unwrap(),
            )
        };
        let longest = match fault {
            Fault::Worker(_, Blow::Freeze) | Fault::Link(_, _, Stall | StallAndCut) => GRACE * 2,
            Fault::Link(_, _, Refuse | LoseReplies) => GRACE,
            Fault::Link(..) => Duration::ZERO,
            Fault::Worker(..) | Fault::Restart { .. } => GRACE / 4,
        };
        Step { at, fault, lasts: longest.mul_f64(random.f64()) }
    };
    (0..count).map(step).collect()
}
