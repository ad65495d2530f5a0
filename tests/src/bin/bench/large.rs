//! The memory in which one worker works off 200 messages of 10 MiB, on each queue.

use ackwell_messages::Message;
use ackwell_tests::Stage;
use bytes::Bytes;

use crate::{
    failures,
    handlers::{EMPTY, WAIT, command},
    reports,
    results::{Results, figures},
    rig::{self, COMMANDS, Rig},
};

const BYTES: usize = 10 << 20;
const HEAVY: &str = "ackwell.heavy";

const COMPLETED: &str = "select count(*) from ackwell.command_outcomes where status = 'Completed'";
const TIMEOUTS: &str = "select count(*) from ackwell.timeouts";
const FAILURES: &str = "select count(*) from ackwell.failures";

/// A name, the queue, its message `n`, and the statement that counts those that are through.
type Case = (&'static str, &'static str, fn(usize) -> Message, &'static str);

const CASES: [Case; 10] = [
    ("ordered", COMMANDS, |n| padded(command(&n.to_string(), EMPTY, Some(n % 4), 0)), COMPLETED),
    // Handlers that take a while, so that as many as may are in memory at once.
    ("unordered", COMMANDS, |n| padded(command(&n.to_string(), WAIT, None, 500)), COMPLETED),
    ("heavy", HEAVY, |n| padded(command(&n.to_string(), WAIT, None, 500)), COMPLETED),
    ("reports", reports::QUEUE, report, TIMEOUTS),
    ("failures", failures::QUEUE, |n| padded(failures::failure(n, 1)), FAILURES),
    ("untyped", COMMANDS, |n| garbled(Message::json(&n.to_string(), "", "")), FAILURES),
    ("undecodable_ordered", COMMANDS, |n| garbled(command(&n.to_string(), EMPTY, Some(n % 4), 0)), FAILURES),
    ("undecodable_unordered", COMMANDS, |n| garbled(command(&n.to_string(), EMPTY, None, 0)), FAILURES),
    ("undecodable_heavy", HEAVY, |n| garbled(command(&n.to_string(), EMPTY, None, 0)), FAILURES),
    ("undecodable_reports", reports::QUEUE, |n| garbled(reports::report("SagaCompleted", n, 1)), FAILURES),
];

/// Measures the cases whose name has one of the words, or all if there are none.
pub async fn memory(rig: &Rig, words: &[String], results: &mut Results) {
    let mut most = f64::NAN;
    for (name, queue, message, through) in CASES {
        let name = format!("large_{name}_resident_mib");
        if words.is_empty() || words.iter().any(|word| name.contains(word)) {
            let (stage, count) = (rig.prepared().await, rig.scaled(200));
            for n in 0..count {
                stage.publish_raw(queue, &message(n)).await;
            }
            let peak = work_off(&stage, count, &name, through).await;
            most = most.max(peak);
            results.add(vec![(name, peak)]);
        }
    }
    results.add(figures([("large_most_resident_mib", most)]));
}

async fn work_off(stage: &Stage, count: usize, name: &str, through: &str) -> f64 {
    let worker = rig::worker(stage, "");
    worker.api().await;
    rig::reach(count, name, async || rig::count(stage, through).await).await;
    rig::peak_mib(&worker)
}

/// With one more field in its JSON object, which fills the body.
fn with_field(message: Message, name: &str) -> Message {
    let fields = message.body.strip_prefix(b"{").expect("a JSON object");
    let body = [format!("{{\"{name}\":\"").as_bytes(), &b"eHh4".repeat(BYTES / 4), b"\",", fields].concat();
    Message { body: body.into(), ..message }
}

fn padded(message: Message) -> Message {
    with_field(message, "padding")
}

fn report(n: usize) -> Message {
    let mut message = reports::report("SagaTimeoutRequested", n, 1);
    message.body = String::from_utf8_lossy(&message.body).replace("\"Payload\":", "\"Unused\":").into();
    with_field(message, "Payload")
}

fn garbled(message: Message) -> Message {
    Message { body: Bytes::from(vec![0xFF; BYTES]), ..message }
}
