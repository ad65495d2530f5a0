//! One worker drains a backlog of saga timeout reports.

use ackwell_messages::{Message, text};
use serde_json::json;

use crate::{
    floors,
    meter::Meter,
    results::{Figures, figures},
    rig::{self, Contender, Rig},
};

pub const QUEUE: &str = "Particular.ServiceControl";

pub fn contenders() -> Vec<Contender> {
    vec![("reports", |rig| Box::pin(drain(rig))), floors::PER_MESSAGE]
}

/// A report of about 550 bytes on the one timeout of saga `n`.
pub fn report(kind: &str, n: usize, version: usize) -> Message {
    let saga = text::key(&n.to_string());
    let mut body = json!({
        "EndpointName": format!("Endpoint{}", n % 4),
        "SagaType": format!("Shop.Sagas.Policy{}", n % 8),
        "SagaId": saga,
        "CorrelationPropertyValue": format!("order-{n}"),
        "ChangedAt": format!("2026-03-01T{version:02}:{:02}:{:02}.{:07}+00:00", n / 60 % 60, n % 60, n % 10_000_000),
        "Host": "web-1",
        "HostId": "7ed84791511e84a9fb38f2be8391ac18",
        "ManagementAddress": format!("Endpoint{}.SagaTimeouts", n % 4),
        "TimeoutId": text::key(&saga.to_string()),
        "TimeoutType": format!("Shop.Sagas.Deadline{}", n % 16),
        "Version": version,
        "TriggerId": format!("trigger-{version}"),
    });
    if kind == "SagaTimeoutChangeRejected" {
        (body["RequestedChange"], body["Reason"]) = (json!("Cancel"), json!("VersionMismatch"));
    } else if ["SagaTimeoutRequested", "SagaTimeoutRescheduled"].contains(&kind) {
        let due = chrono::DateTime::from_timestamp(3_000_000_000 + (n as i64 * 7919) % 30_000_000, 0);
        (body["DueTime"], body["PayloadContentType"]) = (json!(due), json!("application/json"));
        body["Payload"] = json!("eyJSZW1pbmRlciI6MX0=");
    }
    Message::json(&uuid::Uuid::new_v4().to_string(), &format!("NServiceBus.{kind}"), body.to_string())
}

/// `count` reports of all six kinds, shuffled, of which a tenth are repeats, and how many timeouts they leave.
pub fn mixture(count: usize) -> (Vec<Message>, usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut reports, mut left) = (Vec::new(), 0);
    for n in 0.. {
        if reports.len() >= count * 9 / 10 {
            break;
        }
        let (last, version) =
            [("SagaTimeoutTriggered", 2), ("SagaTimeoutCanceled", 2), ("SagaTimeoutRescheduled", 3)][n % 3];
        reports.extend([
            report("SagaTimeoutRequested", n, 1),
            report("SagaTimeoutRescheduled", n, 2),
            report(last, n, version),
        ]);
        reports.extend((n % 5 == 0).then(|| report("SagaTimeoutChangeRejected", n, 1)));
        reports.extend((n % 4 == 0).then(|| report("SagaCompleted", n, 4)));
        left += usize::from(n % 4 != 0);
    }
    let distinct = reports.len();
    while reports.len() < count {
        reports.push(reports[random.usize(..distinct)].clone());
    }
    random.shuffle(&mut reports);
    (reports, left)
}

async fn drain(rig: &Rig) -> Figures {
    let (stage, (reports, left)) = (rig.prepared().await, mixture(rig.scaled(200_000)));
    stage.publish_all(QUEUE, &reports).await;
    rig::settle(&stage).await;
    let meter = Meter::start();
    let worker = rig::worker(&stage, "");
    let api = worker.api().await;
    rig::reach(reports.len(), "reports", async || reports.len() - stage.depth(QUEUE).await as usize).await;
    rig::reach(reports.len(), "reports", async || rig::taken_in(&api, QUEUE).await).await;
    let mut measured = meter.figures("reports", reports.len());
    assert_eq!(rig::count(&stage, "select count(*) from ackwell.timeouts").await, left);
    let final_states = "select count(*) from ackwell.timeouts where (version, stage) in ((2, 3), (2, 4), (3, 1))";
    assert_eq!(rig::count(&stage, final_states).await, left);
    let cpu = rig::cpu_seconds(&worker) * 1e6 / reports.len() as f64;
    measured.extend(figures([("reports_resident_mib", rig::peak_mib(&worker)), ("reports_worker_cpu_us", cpu)]));
    measured
}
