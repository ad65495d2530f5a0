//! Integration events and the event log.

use std::collections::HashSet;

use ackwell_tests::until;
use serde_json::json;

use super::*;

impl Desk {
    /// Collects the integration events in the queue `events`.
    pub async fn subscribe(&self, routing_key: &str) {
        self.stage.declare_queue("events").await;
        let (options, arguments) = Default::default();
        let channel = self.stage.channel().await;
        let bound =
            channel.queue_bind("events".into(), "ackwell.events".into(), routing_key.into(), options, arguments);
        bound.await.unwrap();
    }

    /// The next integration event, with its `type` and `id` beside its own fields.
    pub async fn event(&self) -> Value {
        let message = self.stage.receive("events").await;
        let mut event: Value = serde_json::from_slice(&message.body).unwrap();
        event["type"] = str::from_utf8(message.types().unwrap()).unwrap().into();
        event["id"] = str::from_utf8(message.id().unwrap()).unwrap().into();
        event
    }

    pub async fn assert_no_more_events(&self) {
        until("the outbox to empty", async || self.rows("outbox").await == 0).await;
        assert_eq!(self.stage.depth("events").await, 0);
    }
}

#[tokio::test]
async fn each_change_is_published_once_under_an_id_of_its_own() {
    let desk = Desk::new("timeouts.changed_events = 'all'").await;
    desk.subscribe("Ackwell.TimeoutChanged").await;
    let a = Sample::new("a");
    let b = Sample::new("b").in_saga_of(&a);
    let mut ids = HashSet::new();
    for (report, expected) in [
        (a.requested(), json!({ "timeout_id": "a", "change": "Requested", "due_time": "2090-01-01T00:00:00Z" })),
        (a.rescheduled(3).answering("op"), json!({ "change": "Rescheduled", "version": 3, "source": "Operator" })),
        (a.triggered(3), json!({ "change": "Triggered", "source": "Saga", "correlation_value": "order-a" })),
        (b.requested(), json!({ "timeout_id": "b", "change": "Requested", "saga_id": a.saga_id() })),
        (a.saga_completed(), json!({ "timeout_id": "b", "change": "SagaCompleted" })),
    ] {
        desk.report([report.clone(), report]).await;
        let event = desk.event().await;
        assert_has(&event, expected);
        assert!(ids.insert(event["id"].to_string()));
    }
    desk.assert_no_more_events().await;
}

#[tokio::test]
async fn a_setting_chooses_which_changes_are_published() {
    for (setting, versions) in
        [("", &[2, 4][..]), ("timeouts.changed_events = 'operator'", &[4]), ("events.integration = false", &[])]
    {
        let desk = Desk::new(setting).await;
        desk.subscribe("#").await;
        let a = Sample::new("a");
        for report in
            [a.requested(), a.rescheduled(2), a.rescheduled(4).answering("op"), a.rescheduled(3), a.rejected(4)]
        {
            desk.report([report]).await;
        }
        for version in versions {
            assert_eq!(desk.event().await["version"], *version, "{setting}");
        }
        desk.assert_no_more_events().await;
    }
}

#[tokio::test]
async fn an_overdue_timeout_is_announced_once_for_each_version() {
    let desk = Desk::new("timeouts.overdue_after = '1s'").await;
    desk.subscribe("Ackwell.TimeoutOverdue").await;
    let (a, b) = (Sample::new("a/1").due(from_now(-1)), Sample::new("b").due(from_now(-1)));
    desk.report([a.requested(), Sample::new("early").due(from_now(60)).requested()]).await;
    assert_has(&desk.event().await, json!({ "timeout_id": "a/1", "version": 1 }));
    desk.report([a.rejected(1), b.requested()]).await;
    assert_has(&desk.event().await, json!({ "timeout_id": "b" }));
    desk.report([a.rescheduled(2)]).await;
    assert_has(&desk.event().await, json!({ "timeout_id": "a/1", "version": 2 }));
    desk.assert_no_more_events().await;

    let log = desk.get("/api/eventlogitems").await;
    assert_eq!(each(&log, "event_type"), json!(vec!["TimeoutOverdue"; 3]));
    assert!(log[0]["related_to"].to_string().contains("/timeouts/a%2F1"), "{log}");
}

#[tokio::test]
async fn the_event_log_says_how_operations_ended() {
    let desk = Desk::new("").await;
    let a = Sample::new("a");
    desk.report([a.requested()]).await;
    let first = desk.ask("trigger", "a", 1).await;
    desk.report([a.rejected(1).answering(&first)]).await;
    let second = desk.ask("cancel", "a", 1).await;
    desk.report(vec![a.canceled(1).answering(&second); 2]).await;
    let log = desk.get("/api/eventlogitems").await;
    assert_eq!(each(&log, "event_type"), json!(["TimeoutChangeApplied", "TimeoutChangeRejected"]));
    assert_eq!(log[1]["description"], "Trigger of the timeout a, asked by anonymous, was rejected: VersionMismatch");
}
