//! Views across timeouts: groups, due times, the history and a saga's timeline.

use serde_json::json;

use super::*;

#[tokio::test]
async fn groups_count_the_open_timeouts() {
    let desk = Desk::new("").await;
    let late = from_now(-10);
    let reminder = Sample::new("c").with("TimeoutType", "Shop.Reminder").due("2090-01-01T00:00:00Z");
    let closed = Sample::new("d").with("EndpointName", "Billing");
    desk.report([Sample::new("a").due(&late).requested(), Sample::new("b").due(from_now(60)).requested()]).await;
    desk.report([reminder.requested(), closed.requested()]).await;
    desk.report([closed.canceled(1)]).await;

    let expected = json!([
        { "endpoint_name": "Sales", "saga_type": "Shop.OrderSaga", "timeout_type": "Shop.PaymentDeadline",
          "count": 2, "pending": 1, "overdue": 1, "failed": 0, "next_due_time": late },
        { "endpoint_name": "Sales", "saga_type": "Shop.OrderSaga", "timeout_type": "Shop.Reminder",
          "count": 1, "pending": 1, "overdue": 0, "failed": 0, "next_due_time": "2090-01-01T00:00:00Z" },
    ]);
    assert_eq!(desk.get("/api/timeouts/groups").await, expected);
    let expected = json!([
        { "endpoint_name": "Sales", "count": 3, "pending": 2, "overdue": 1, "failed": 0, "next_due_time": late },
    ]);
    assert_eq!(desk.get("/api/timeouts/groups?by=endpoint").await, expected);
    assert_eq!(each(&desk.get("/api/timeouts/groups?timeout_type=Shop.Reminder").await, "count"), json!([1]));
    assert_refused(desk.api.get("/api/timeouts/groups?by=color").await, 400, "`by`");
}

#[tokio::test]
async fn due_times_are_counted_in_buckets() {
    let desk = Desk::new("").await;
    let times = ["00:59:59", "01:00:00", "01:29:59", "02:00:00", "02:15:00"];
    desk.report(times.map(|time| Sample::new(time).due(format!("2090-01-01T{time}Z")).requested())).await;
    let soon = Sample::new("soon").due(from_now(90));
    let canceled = Sample::new("canceled").due(from_now(90));
    desk.report([soon.requested(), canceled.requested(), canceled.canceled(1)]).await;

    let range = "due_after=2090-01-01T01:00:00Z&due_before=2090-01-01T02:15:00Z";
    let expected = json!([
        { "start": "2090-01-01T01:00:00Z", "end": "2090-01-01T01:30:00Z", "count": 2 },
        { "start": "2090-01-01T01:30:00Z", "end": "2090-01-01T02:00:00Z", "count": 0 },
        { "start": "2090-01-01T02:00:00Z", "end": "2090-01-01T02:15:00Z", "count": 1 },
    ]);
    assert_eq!(desk.get(&format!("/api/timeouts/due?{range}&bucket=30m")).await, expected);
    let next_day: Value = (0..24).map(|hour| i64::from(hour == 1)).collect();
    assert_eq!(each(&desk.get("/api/timeouts/due").await, "count"), next_day);
    for (query, cause) in [("bucket=0s", "`bucket`"), ("bucket=5", "`bucket`"), (&format!("{range}&bucket=1s"), "1000")]
    {
        assert_refused(desk.api.get(&format!("/api/timeouts/due?{query}")).await, 400, cause);
    }
}

#[tokio::test]
async fn the_history_and_the_timeline_have_every_change_in_order() {
    let desk = Desk::new("").await;
    let a = Sample::new("a");
    let b = Sample::new("b").in_saga_of(&a).due("2029-01-01T00:00:00Z");
    let c = Sample::new("c").with("EndpointName", "Billing");
    desk.report([a.rejected(9), b.canceled(2), c.rescheduled(5), a.requested(), b.rescheduled(2), a.rescheduled(3)])
        .await;
    let told = |changes: &Value| -> Vec<String> {
        let tell = |change: &Value| format!("{} {}", change["timeout_id"], change["kind"]).replace('"', "");
        changes.as_array().unwrap().iter().map(tell).collect()
    };

    let newest_first = ["a Rejected", "c Rescheduled", "a Rescheduled", "b Canceled", "b Rescheduled", "a Requested"];
    assert_eq!(told(&desk.get("/api/timeouts/history").await), newest_first);
    for (page, change) in (1..).zip(newest_first) {
        let reply = desk.api.get(&format!("/api/timeouts/history?per_page=1&page={page}")).await.expect(200);
        assert_eq!((told(&reply.json()), reply.header("total-count")), (vec![change.to_owned()], Some("6")));
    }
    assert_eq!(told(&desk.get("/api/timeouts/history?endpoint=Billing").await), ["c Rescheduled"]);
    assert_eq!(told(&desk.get("/api/timeouts/history?q=order-b").await), ["b Canceled", "b Rescheduled"]);

    let timeline = desk.get(&format!("/api/sagas/{}/timeline", a.saga_id())).await;
    assert_eq!(each(&timeline["timeouts"], "timeout_id"), json!(["b", "a"]));
    assert_eq!(
        told(&timeline["changes"]),
        ["a Requested", "b Rescheduled", "b Canceled", "a Rescheduled", "a Rejected"]
    );
    assert_refused(desk.api.get("/api/sagas/7/timeline").await, 400, "GUID");
}
