//! Filters, sorts and pages.

use serde_json::json;

use super::*;

#[tokio::test]
async fn filters_select_what_they_name() {
    let desk = Desk::new("").await;
    let late = Sample::new("late").due(from_now(-6));
    let recent = Sample::new("recent").due(from_now(-1)).in_saga_of(&late).with("TimeoutType", "Shop.Reminder");
    let billing = Sample::new("billing").due("2080-01-01T00:00:00Z").with("EndpointName", "Billing");
    let billing = billing.with("SagaType", "Shop.InvoiceSaga").with("CorrelationPropertyValue", "ZOË 100%");
    let done = Sample::new("done").due(from_now(-60));
    desk.report([late.requested(), recent.requested(), billing.requested(), done.requested(), done.triggered(1)]).await;

    let saga = format!("status=all&saga_id={}", late.saga_id());
    for (query, expected) in [
        ("", &["recent", "billing"][..]),
        ("status=Overdue", &["late"]),
        ("tab=overdue", &["late"]),
        ("status=open", &["late", "recent", "billing"]),
        ("status=all", &["done", "late", "recent", "billing"]),
        ("endpoint=Billing", &["billing"]),
        ("endpoint=Bill", &[]),
        ("status=all&saga_type=Shop.OrderSaga", &["done", "late", "recent"]),
        ("timeout_type=Shop.Reminder", &["recent"]),
        (&saga, &["late", "recent"]),
        ("status=all&correlation_value=order-late", &["late"]),
        ("correlation_value=order-late", &[]),
        ("status=all&correlation_value=order", &[]),
        ("q=zo%C3%AB+INVOICE", &["billing"]),
        ("q=zo%C3%AB+reminder", &[]),
        ("status=all&q=%25", &["billing"]),
        ("status=all&q=sales+deadline", &["done", "late"]),
        ("due_after=2080-01-01T02:00:00+02:00", &["billing"]),
        ("Status=OPEN&Due-Before=1+Jan+2080", &["late", "recent"]),
        ("due_after=2h", &["billing"]),
        ("status=open&due_before=2080-01-01", &["late", "recent"]),
    ] {
        assert_eq!(desk.list(query).await, json!(expected), "{query}");
    }
    assert_eq!(each(&desk.get("/api/timeouts?status=all").await, "is_overdue"), json!([false, true, false, false]));
    assert_eq!(desk.get("/api/timeouts/counts").await, json!({ "pending": 2, "overdue": 1, "failed": 0 }));
    let of_saga = desk.get(&format!("/api/sagas/{}/timeouts", late.saga_id())).await;
    assert_eq!(each(&of_saga, "timeout_id"), json!(["late", "recent"]));

    for (query, cause) in [
        ("status=late", "`status`"),
        ("sort=size", "`sort`"),
        ("direction=up", "`direction`"),
        ("page=0", "`page`"),
        ("per_page=-1", "`per_page`"),
        ("saga_id=7", "`saga_id`"),
        ("due_after=01.03.2026", "`due_after`"),
    ] {
        assert_refused(desk.api.get(&format!("/api/timeouts?{query}")).await, 400, cause);
    }
}

#[tokio::test]
async fn pages_under_every_sort_hold_each_timeout_once_and_in_order() {
    let desk = Desk::new("").await;
    let mut random = fastrand::Rng::with_seed(3);
    let reports = (0..120).map(|id| {
        let sample = Sample::new(&id.to_string()).due(format!("2090-01-{:02}T00:00:00Z", random.u8(1..20)));
        let names = ["EndpointName", "SagaType", "TimeoutType"].into_iter();
        let sample = names.fold(sample, |sample, field| sample.with(field, format!("n{}", random.u8(..4))));
        sample.rescheduled(random.i64(2..30))
    });
    desk.report(reports).await;

    for sort in ["due_time", "last_changed_at", "endpoint", "saga_type", "timeout_type"] {
        let field = if sort == "endpoint" { "endpoint_name" } else { sort };
        for direction in ["asc", "desc"] {
            let query = format!("/api/timeouts?sort={sort}&direction={direction}");
            let mut items = Vec::new();
            for page in 1..=3 {
                let reply = desk.api.get(&format!("{query}&page={page}")).await.expect(200);
                assert_eq!(reply.header("total-count"), Some("120"));
                assert_eq!(reply.header("link").unwrap().contains("next"), page < 3);
                items.extend(reply.json().as_array().unwrap().clone());
            }
            // A search visits every match, where a plain list merges indexes.
            assert!(desk.get(&format!("{query}&q=order&per_page=200")).await == json!(items), "{query}");
            let mut values: Vec<_> = items.iter().map(|item| item[field].to_string()).collect();
            if direction == "desc" {
                values.reverse();
            }
            assert!(values.len() == 120 && values.is_sorted(), "{query}: {values:?}");
        }
    }
    assert_eq!(desk.list("q=DER-119").await, json!(["119"]));
    assert_eq!(desk.list("q=r-11+n&sort=endpoint").await.as_array().unwrap().len(), 11);
    assert_eq!(desk.get("/api/timeouts?page=4").await, json!([]));
}

#[tokio::test]
async fn overdue_is_judged_when_asked_whatever_the_sweep_has_marked() {
    let desk = Desk::new("").await;
    let reports =
        [("late", -6), ("recent", -4)].map(|(id, minutes)| Sample::new(id).due(from_now(minutes)).requested());
    desk.report(reports).await;
    for marks in ["update ackwell.timeouts set stage = 1", "update ackwell.timeouts set stage = 2"] {
        desk.sql(marks).await;
        assert_eq!((desk.list("").await, desk.list("status=overdue").await), (json!(["recent"]), json!(["late"])));
    }
}
