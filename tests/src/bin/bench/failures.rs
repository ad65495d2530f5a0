//! One worker takes in a backlog of failures, and replays them all.

use std::time::Instant;

use ackwell_messages::{Message, names};
use serde_json::json;

use crate::{
    results::{Figures, figures},
    rig::{self, Contender, Rig},
};

pub const QUEUE: &str = "error";
const ORIGIN: &str = "Billing";

pub fn contenders() -> Vec<Contender> {
    vec![("failures", |rig| Box::pin(take_in_and_replay(rig)))]
}

/// One of three causes, with a stack trace of about 100 bytes for each frame.
pub fn failure(n: usize, frames: usize) -> Message {
    let frame = |depth| {
        let method = ackwell_messages::text::short_key(&format!("{depth} {}", n % 3));
        format!(
            "   at Shop.Billing.Layer{depth}.Step{method:x}(Context context) in /src/Billing/Layer{depth}.cs:line {}\n",
            method % 900
        )
    };
    let mut message = Message::json(&format!("message-{n}"), "Shop.ChargeCard", format!("{{\"order\":{n}}}"));
    message.headers.extend([
        (names::FAILED_QUEUE, ORIGIN.to_owned()),
        (names::PROCESSING_ENDPOINT, ORIGIN.to_owned()),
        (names::TIME_SENT, format!("2026-03-01 10:{:02}:{:02}:{:06} Z", n / 60 % 60, n % 60, n % 1_000_000)),
        (names::TIME_OF_FAILURE, format!("2026-03-01 11:{:02}:{:02}:{:06} Z", n / 60 % 60, n % 60, n % 1_000_000)),
        (
            names::EXCEPTION_TYPE,
            ["System.TimeoutException", "System.IO.IOException", "Shop.Declined"][n % 3].to_owned(),
        ),
        (names::EXCEPTION_MESSAGE, format!("order {n} could not be charged")),
        (names::EXCEPTION_STACK_TRACE, (0..frames).map(frame).collect()),
    ]);
    message
}

async fn take_in_and_replay(rig: &Rig) -> Figures {
    let (stage, count) = (rig.prepared().await, rig.scaled(50_000));
    stage.declare_queue(ORIGIN).await;
    stage.publish_all(QUEUE, (0..count).map(|n| failure(n, 42))).await;
    rig::settle(&stage).await;
    let began = Instant::now();
    let worker = rig::worker(&stage, "");
    let api = worker.api().await;
    rig::reach(count, "failures", async || count - stage.depth(QUEUE).await as usize).await;
    rig::reach(count, "failures", async || rig::taken_in(&api, QUEUE).await).await;
    let taken_in = rig::rate(count, began);
    assert_eq!(rig::count(&stage, "select count(*) from ackwell.failures").await, count);

    // A new worker, so that its peak of memory is the replay's.
    assert_eq!(worker.terminate().await, Some(0));
    let worker = rig::worker(&stage, "");
    let api = worker.ready().await;
    rig::settle(&stage).await;
    let began = Instant::now();
    api.post("/api/errors/actions", json!({"action": "replay", "filter": {}})).await.expect(202);
    rig::reach(count / 10, "replays", async || stage.depth(ORIGIN).await as usize).await;
    let early = rig::peak_mib(&worker);
    rig::reach(count, "replays", async || stage.depth(ORIGIN).await as usize).await;
    let replayed = rig::rate(count, began);
    assert_eq!(stage.depth(ORIGIN).await as usize, count);
    figures([
        ("failures_taken_in", taken_in),
        ("failures_replayed", replayed),
        ("failures_replay_resident_at_a_tenth_mib", early),
        ("failures_replay_resident_mib", rig::peak_mib(&worker)),
    ])
}
