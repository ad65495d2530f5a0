//! One action on all the timeouts that match a filter.

use ackwell_tests::eventually;
use serde_json::json;

use super::*;

const ACTIONS: &str = "/api/timeouts/actions";

impl Desk {
    /// Starts a job, and returns its path.
    async fn start_job(&self, body: Value) -> String {
        format!("/api/jobs/{}", self.api.post(ACTIONS, body).await.expect(202).json()["job"]["id"].as_str().unwrap())
    }

    async fn job_when(&self, job: &str, field: &str, value: Value) -> Value {
        let what = format!("the job's {field} to be {value}");
        eventually(&what, async || Some(self.get(job).await).filter(|job| job[field] == value)).await
    }

    /// The header values of the next request.
    async fn request<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        let request = self.stage.receive(SATELLITE).await;
        names.map(|name| request.headers.text(&format!("NServiceBus.SagaTimeoutManagement.{name}")).unwrap().into())
    }
}

#[tokio::test]
async fn a_move_by_two_days_is_tried_dry_then_sent_and_reported_for_each_timeout() {
    let desk = Desk::new("").await;
    let days: Vec<_> = (1..=4).map(|day| from_now(day * 24 * 60)).collect();
    let later = |day: &str| ackwell_messages::time::parse(day).unwrap() + chrono::TimeDelta::days(2);
    let [a, b, c] = [("a\"", 0), ("b", 1), ("c", 2)].map(|(id, day)| Sample::new(id).due(&days[day]));
    let mute = Sample::new("mute").due(&days[3]).with("ManagementAddress", ());
    let other = Sample::new("other").with("EndpointName", "Billing");
    desk.report([a.rescheduled(3), b.requested(), c.requested(), mute.requested(), other.requested()]).await;

    let mut body = json!({ "action": "reschedule", "by": "2d", "filter": { "endpoint": "Sales" }, "dry_run": true });
    let dry = desk.api.post(ACTIONS, &body).await.expect(200).json();
    assert_eq!((&dry["count"], each(&dry["timeouts"], "timeout_id")), (&json!(4), json!(["a\"", "b", "c", "mute"])));
    assert_has(
        &dry["timeouts"][0],
        json!({ "version": 3, "due_time": days[0], "requested_due_time": later(&days[0]) }),
    );
    assert!(dry["timeouts"][3]["refusal"].to_string().contains("management address"));
    assert_eq!([desk.rows("jobs").await, desk.rows("operations").await, desk.rows("audit").await], [0; 3]);

    body["dry_run"] = false.into();
    let job = desk.start_job(body).await;
    let mut operations = Vec::new();
    for ((id, version), day) in [("a\"", "3"), ("b", "1"), ("c", "1")].into_iter().zip(&days) {
        let [operation, sent @ ..] = desk.request(["OperationId", "TimeoutId", "ExpectedVersion", "DueTime"]).await;
        assert_eq!(sent, [id, version, &ackwell_messages::time::to_wire(later(day))]);
        operations.push(operation);
    }
    let expected = json!({ "status": "Completed", "sent": 3, "description": "Move 2days later: pending timeouts, endpoint `Sales`" });
    assert_has(&desk.get(&job).await, expected);

    desk.report([a.rescheduled(4).answering(&operations[0]), b.rejected(2).answering(&operations[1]), c.triggered(2)])
        .await;
    let items = desk.get(&format!("{job}/items")).await;
    assert_eq!(each(&items, "outcome"), json!(["Succeeded", "Failed", "Failed", "Failed"]));
    assert_eq!(items[1]["detail"], "Rejected: VersionMismatch");
    // The report that the timeout fired overtook the one that it was moved.
    desk.report([c.rescheduled(2).answering(&operations[2])]).await;
    assert_has(&desk.get(&job).await, json!({ "total": 4, "sent": 0, "succeeded": 2, "failed": 2 }));
    assert_eq!(each(&desk.get("/api/audit?target=mute").await, "outcome"), json!(["Refused"]));
    assert_eq!(desk.timeout("other").await["pending_operation"], Value::Null);
}

#[tokio::test]
async fn a_job_keeps_to_the_timeouts_and_the_versions_that_it_started_with() {
    let desk = Desk::new("").await;
    let samples: Vec<_> = (1..=7).map(|id| Sample::new(&id.to_string()).due(from_now(id * 60))).collect();
    desk.report(samples.iter().map(Sample::requested)).await;
    let job = desk.start_job(json!({ "action": "cancel", "filter": {}, "limit": 6, "rate": 0.001 })).await;
    assert_eq!(desk.request(["TimeoutId", "Change"]).await, ["1", "Cancel"]);
    desk.api.post_empty(&format!("{job}/pause")).await.expect(202);

    let new = Sample::new("new").due(from_now(1)).requested();
    desk.report([samples[1].rescheduled(2), samples[2].triggered(1), samples[3].saga_completed(), new]).await;
    desk.ask("trigger", "5", 1).await;
    desk.api.post_empty(&format!("{job}/resume?rate=1000")).await.expect(202);
    assert_has(
        &desk.job_when(&job, "status", json!("Completed")).await,
        json!({ "total": 6, "sent": 2, "skipped": 4 }),
    );
    let items = desk.get(&format!("{job}/items")).await;
    for (place, cause) in [(1, "version 2, not 1"), (2, "Triggered"), (3, "no such timeout"), (4, "still pending")] {
        assert!(items[place]["detail"].to_string().contains(cause), "{}", items[place]);
    }
    assert_eq!(desk.timeout("6").await["pending_operation"]["change"], "Cancel");
    assert_eq!(desk.rows("operations").await, 3);
}

#[tokio::test]
async fn requests_that_cannot_be_routed_fail_their_items() {
    let desk = Desk::new("").await;
    let sample = |id: i32| Sample::new(&id.to_string()).due(from_now(-10)).with("ManagementAddress", "Gone");
    desk.report((0..3).map(|id| sample(id).requested())).await;
    let job = desk.start_job(json!({ "action": "trigger", "filter": { "status": "overdue" } })).await;
    desk.job_when(&job, "failed", json!(3)).await;
    assert!(desk.get(&format!("{job}/items")).await[0]["detail"].to_string().contains("`Gone`"));
}

#[tokio::test]
async fn a_bad_bulk_request_names_the_cause_and_changes_nothing() {
    let desk = Desk::new("").await;
    desk.report([Sample::new("a").requested()]).await;
    for (body, cause) in [
        (json!({ "action": "cancel" }), "filter"),
        (json!({ "action": "cancel", "filter": { "endpiont": "Sales" } }), "endpiont"),
        (json!({ "action": "cancel", "filter": { "endpoint": null } }), "endpoint"),
        (json!({ "action": "cancel", "filter": { "q": " " } }), "`q`"),
        (json!({ "action": "cancel", "filter": { "saga_id": "7" } }), "saga_id"),
        (json!({ "action": "cancel", "filter": { "due_before": "soon" } }), "due_before"),
        (json!({ "action": "cancel", "filter": {}, "dryrun": true }), "dryrun"),
        (json!({ "action": "cancel", "filter": {}, "rate": 0 }), "`rate`"),
        (json!({ "action": "cancel", "filter": {}, "by": "2d" }), "only a reschedule"),
        (json!({ "action": "delete", "filter": {} }), "action"),
        (json!({ "action": "reschedule", "filter": {} }), "`due_time` or `by`"),
        (json!({ "action": "reschedule", "filter": {}, "by": "2" }), "`by`"),
        (json!({ "action": "reschedule", "filter": {}, "due_time": "9000-01-01T00:00:00Z" }), "8.5 years"),
    ] {
        assert_refused(desk.api.post(ACTIONS, body).await, 400, cause);
    }
    assert_eq!([desk.rows("jobs").await, desk.rows("operations").await], [0; 2]);
}
