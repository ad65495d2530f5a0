//! The audit log and the event log.

use std::time::Instant;

use ackwell_store::event_log::{self, NewRow, Severity};
use ackwell_tests::{Api, Stage, until};
use serde_json::{Value, json};

use super::{ADMIN, READER, assert_refused, start, tokens};

async fn column(api: &Api, path: &str, name: &str) -> Value {
    api.get(path).await.expect(200).json().as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

#[tokio::test]
async fn denials_are_on_record_without_their_tokens() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, &tokens()).await;
    let admin = api.with_token(ADMIN);

    api.with_token("a-mistyped-token").get("/api/me?token=a-mistyped-token").await.expect(401);
    api.with_token(READER).get("/api/audit").await.expect(403);

    let log = admin.get("/api/audit").await.expect(200);
    assert!(!log.text().contains("a-mistyped-token") && !log.text().contains(READER), "{}", log.text());
    let newest = &log.json()[0];
    assert_eq!(
        ["actor", "action", "target", "outcome"].map(|key| &newest[key]),
        ["the reader", "audit:view", "GET /api/audit", "Denied"]
    );
    assert!(newest["at"].is_string() && newest["detail"].as_str().unwrap().contains("127.0.0.1"), "{newest}");
    for (query, actors) in [
        ("actor=anonymous", json!(["anonymous"])),
        ("target=GET+/api/audit", json!(["the reader"])),
        ("q=NOT+KNOWN", json!(["anonymous"])),
        ("outcome=accepted", json!([])),
        ("q=%00", json!([])),
        ("to=2001-01-01T00:00:00Z", json!([])),
        ("from=2001-01-01T00:00:00Z&per_page=1&page=2", json!(["anonymous"])),
    ] {
        assert_eq!(column(&admin, &format!("/api/audit?{query}"), "actor").await, actors, "{query}");
    }
    for (name, value) in [("outcome", "maybe"), ("from", "01.03.2026"), ("per_page", "0"), ("page", "x")] {
        assert_refused(admin.get(&format!("/api/audit?{name}={value}")).await, 400, name);
    }
}

#[tokio::test]
async fn a_flood_without_a_token_is_summed_up_and_hides_nobody() {
    let stage = Stage::new().await;
    let began = Instant::now();
    let (worker, api) = start(&stage, &tokens()).await;

    for _ in 0..200 {
        api.get("/api/me").await.expect(401);
    }
    api.with_token(READER).get("/api/audit").await.expect(403);
    worker.stop().await.unwrap();

    let (single, summed, by_reader): (i64, i64, i64) = sqlx::query_as(
        "select count(*) filter (where action = 'fleet:view'),
                sum(split_part(detail, ' ', 1)::int) filter (where action = 'http.flood'),
                count(*) filter (where actor = 'the reader')
         from ackwell.audit",
    )
    .fetch_one(stage.db())
    .await
    .unwrap();
    assert!(single.unsigned_abs() <= 60 * (1 + began.elapsed().as_secs() / 60), "{single} entries");
    assert_eq!((single + summed, by_reader), (200, 1));
}

#[tokio::test]
async fn the_event_log_has_servicecontrols_shape() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, "").await;
    let entry = |event_type, severity, description: &str| NewRow {
        event_type,
        category: "MessageFailures",
        severity,
        description: description.into(),
        related_to: Some(format!("/message/{description}")),
    };
    let entries = [entry("MessageFailed", Severity::Error, "one"), entry("MessageArchived", Severity::Info, "two")];
    event_log::record(&mut stage.db().acquire().await.unwrap(), &entries).await.unwrap();

    let page = api.get("/api/eventlogitems?per_page=1").await.expect(200);
    assert_eq!(page.header("total-count"), Some("2"));
    assert!(page.header("link").unwrap().contains("page=2"));
    let item = &page.json()[0];
    let expected = json!({
        "id": "EventLogItem/MessageFailures/MessageArchived/2", "description": "two", "severity": "info",
        "raised_at": item["raised_at"].as_str().unwrap(), "related_to": ["/message/two"],
        "category": "MessageFailures", "event_type": "MessageArchived",
    });
    assert_eq!(*item, expected);
    for query in
        ["severity=Error", "event_type=MessageFailed", "related_to=/message/one", "category=messagefailures&q=ON"]
    {
        assert_eq!(column(&api, &format!("/api/eventlogitems?{query}"), "description").await, json!(["one"]));
    }
    assert_refused(api.get("/api/eventlogitems?severity=loud").await, 400, "severity");
}

#[tokio::test]
async fn each_log_expires_by_its_own_setting_and_anonymous_denials_are_capped() {
    let stage = Stage::new().await;
    let settings = "retention = { audit = '30d', errors = '10d' }";
    start(&stage, settings).await.0.stop().await.unwrap();
    sqlx::raw_sql(
        "insert into ackwell.audit (at, actor, action, target, outcome)
         select now() - make_interval(days => age), 'anonymous', 'thing.change', age, 'Accepted'
         from unnest(array[20, 40]) as age;
         insert into ackwell.audit (actor, action, target, outcome)
         select 'anonymous', 'fleet:view', n, 'Denied' from generate_series(1, 11500) as n;
         insert into ackwell.event_log (at, event_type, category, severity, description)
         select now() - make_interval(days => age), 'A', 'B', 'info', age from unnest(array[5, 20]) as age",
    )
    .execute(stage.db())
    .await
    .unwrap();

    // A worker sweeps when it starts, and with these retentions only once a minute after that.
    let (_worker, api) = start(&stage, settings).await;
    until("the sweep", async || {
        api.get("/api/audit?per_page=1").await.header("total-count") == Some("10001")
            && column(&api, "/api/eventlogitems", "description").await == json!(["5"])
    })
    .await;
    assert_eq!(column(&api, "/api/audit?action=thing", "target").await, json!(["20"]));
    assert_eq!(column(&api, "/api/audit?per_page=1", "target").await, json!(["11500"]));
}
