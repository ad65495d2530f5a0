//! The publisher of commands that have tenants, priorities, keys and expiries, and run under limits.

use std::time::Duration;

use ackwell::Priority;
use ackwell_messages::{Message, names};
use ackwell_tests::witness::{self, LIMITED, QUICK, RATED, STEP, Task};
use chrono::DateTime;
use fastrand::Rng;
use tokio::time::sleep;

use super::{World, traffic::Publisher};

/// Longer than any run, so a command with this delay has to be replaced, canceled or brought forward.
const NEVER: Duration = Duration::from_secs(24 * 3600);

/// In microseconds.
const SECOND: u64 = 1_000_000;

/// The headers of a command that are about flow control.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub tenant: Option<String>,
    pub priority: Option<Priority>,
    pub key: Option<String>,
    pub keep_first: bool,
    pub delay: Option<Duration>,
    pub max_delay: Option<Duration>,
    /// A time of [`witness::now`].
    pub expires: Option<u64>,
}

impl Flow {
    pub fn of(tenant: &str) -> Self {
        Self { tenant: Some(tenant.to_owned()), ..Self::default() }
    }

    /// A key is separate for each tenant.
    pub fn tenants_key(&self) -> Option<(Option<&str>, &str)> {
        Some((self.tenant.as_deref(), self.key.as_deref()?))
    }

    pub fn write_to(&self, message: &mut Message) {
        let millis = |span: Duration| format!("{}ms", span.as_millis());
        let time = |at: u64| DateTime::from_timestamp_micros(at.cast_signed()).unwrap().to_rfc3339();
        let headers = [
            (names::TENANT, self.tenant.clone()),
            (names::PRIORITY, self.priority.map(|priority| priority.to_string())),
            (names::KEY, self.key.clone()),
            (names::KEEP_FIRST, self.keep_first.then(|| "true".into())),
            (names::DELAY, self.delay.map(millis)),
            (names::MAX_DELAY, self.max_delay.map(millis)),
            (names::EXPIRES, self.expires.map(time)),
        ];
        message.headers.extend(headers.into_iter().filter_map(|(name, value)| Some((name, value?))));
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Ordered,
    Burst,
    Replace,
    KeepFirst,
    Debounce,
    Cancel,
    Expire,
}

/// Each round has every kind of command, so even the shortest run has them all.
pub async fn publish(world: &World, mut random: Rng) {
    use Kind::{Burst, Cancel, Debounce, Expire, KeepFirst, Ordered, Replace};
    let mut publisher = Publisher::new(world, "flow", random.fork());
    for round in 0.. {
        let mut kinds = [Ordered, Burst, Replace, KeepFirst, Debounce, Cancel, Expire];
        random.shuffle(&mut kinds);
        for kind in kinds {
            send(&mut publisher, &mut random, kind, round).await;
            if world.is_calm.get() && round > 0 {
                return;
            }
            sleep(Duration::from_millis(random.u64(..600))).await;
        }
    }
}

async fn send(publisher: &mut Publisher<'_>, random: &mut Rng, kind: Kind, round: usize) {
    let tenant = random.choice([None, Some("north"), Some("south")]).unwrap().map(str::to_owned);
    let flow = |random: &mut Rng| Flow {
        tenant: tenant.clone(),
        priority: random.choice(Priority::ALL).filter(|_| random.bool()),
        ..Flow::default()
    };
    let task = |publisher: &mut Publisher<'_>| Task { needs_replay: false, child: None, ..publisher.task() };
    // A key is shared by all types, with limits or without.
    let any_type = |random: &mut Rng| random.choice([LIMITED, LIMITED, RATED, STEP]).unwrap();
    match kind {
        // A quick command is claimed with its followers, and these must not get round their limits that way.
        Kind::Ordered => {
            let aggregate = format!("f{}", random.u8(..3));
            for _ in 0..2 {
                publisher.in_flow(QUICK, Some(&aggregate), Task::default(), flow(random)).await;
                let (command_type, task) = (random.choice([LIMITED, RATED]).unwrap(), task(publisher));
                publisher.in_flow(command_type, Some(&aggregate), task, flow(random)).await;
            }
        }
        // More than the rate allows in a second.
        Kind::Burst => {
            for _ in 0..witness::RATE + 4 {
                publisher.in_flow(RATED, None, Task::default(), flow(random)).await;
            }
        }
        Kind::Replace | Kind::KeepFirst => {
            let keep_first = matches!(kind, Kind::KeepFirst);
            let key = Some(if keep_first { "first" } else { "newest" }.to_owned());
            for _ in 0..4 {
                let task = Task { sleep_ms: random.u64(50..250), ..task(publisher) };
                let flow = Flow { key: key.clone(), keep_first, ..flow(random) };
                publisher.in_flow(any_type(random), None, task, flow).await;
                sleep(Duration::from_millis(random.u64(..120))).await;
            }
        }
        // The last one runs only because of its cap, if it has the long delay.
        Kind::Debounce => {
            let (short, cap) = (Duration::from_millis(200), Some(Duration::from_secs(1)));
            for (delay, max_delay) in [(NEVER, None), (short, cap), (if random.bool() { NEVER } else { short }, cap)] {
                let flow = Flow { key: Some("debounced".into()), delay: Some(delay), max_delay, ..flow(random) };
                let task = task(publisher);
                publisher.in_flow(any_type(random), None, task, flow).await;
            }
        }
        Kind::Cancel => {
            let key = Some(format!("reminder{round}"));
            let reminder = Flow { key: key.clone(), delay: Some(NEVER), ..flow(random) };
            publisher.in_flow(any_type(random), None, Task::default(), reminder).await;
            let task = Task { cancel_key: key, ..task(publisher) };
            publisher.in_flow(any_type(random), None, task, flow(random)).await;
        }
        // One has expired, one expires between its runs, one perhaps while it waits for a limit, and one never does.
        Kind::Expire => {
            let now = witness::now();
            let postponed = Task { not_before: now + 2 * SECOND, ..Task::default() };
            for (command_type, task, expires) in [
                (any_type(random), Task::default(), now - SECOND),
                (random.choice([LIMITED, STEP]).unwrap(), postponed, now + SECOND / 2),
                (RATED, task(publisher), now + random.u64(..SECOND)),
                (any_type(random), task(publisher), now + NEVER.as_secs() * SECOND),
            ] {
                publisher.in_flow(command_type, None, task, Flow { expires: Some(expires), ..flow(random) }).await;
            }
        }
    }
}
