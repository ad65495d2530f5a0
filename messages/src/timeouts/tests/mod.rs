mod rule;
mod wire;

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::*;

/// A moment, in 100 ns ticks after a fixed day.
fn at(ticks: i64) -> DateTime<Utc> {
    crate::time::parse("2026-03-01T00:00:00Z").unwrap() + TimeDelta::nanoseconds(ticks * 100)
}

fn origin(ticks: i64) -> Origin {
    Origin {
        endpoint_name: "Sales".into(),
        saga_type: "Shop.OrderSaga".into(),
        saga_id: Uuid::from_u128(1),
        changed_at: at(ticks),
        ..Origin::default()
    }
}

/// A report about the timeout `id`. A rejection takes its requested change from the version.
fn report(id: &str, kind: Kind, version: i64, origin: Origin) -> Report {
    let (timeout_id, timeout_type, trigger_id) = (id.to_owned(), "Shop.Deadline".to_owned(), format!("t{version}"));
    match kind {
        Kind::Requested | Kind::Rescheduled => {
            let schedule = SagaTimeoutRequested {
                origin,
                timeout_id,
                timeout_type,
                version,
                trigger_id,
                due_time: at(1000 * version + kind as i64),
                payload_content_type: Some("text/plain".into()),
                payload: format!("{kind:?} {version}").into(),
            };
            match kind {
                Kind::Requested => Report::Requested(schedule),
                _ => Report::Rescheduled(SagaTimeoutRescheduled { schedule, operation_id: Some("op".into()) }),
            }
        }
        Kind::Canceled => {
            Report::Canceled(SagaTimeoutCanceled { origin, timeout_id, timeout_type, version, operation_id: None })
        }
        Kind::Triggered => {
            Report::Triggered(SagaTimeoutTriggered { origin, timeout_id, timeout_type, version, trigger_id })
        }
        Kind::Rejected => Report::Rejected(SagaTimeoutChangeRejected {
            origin,
            timeout_id,
            requested_change: if version % 2 == 0 { RequestedChange::Cancel } else { RequestedChange::Reschedule },
            requested_due_time: Some(at(7)),
            reason: Reason::VersionMismatch,
            operation_id: None,
        }),
    }
}

const KINDS: [Kind; 5] = [Kind::Requested, Kind::Rescheduled, Kind::Canceled, Kind::Triggered, Kind::Rejected];
