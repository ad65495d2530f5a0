//! A repaired worker on a dump and an empty broker finishes all that [`work`](super::work) left.

use ackwell_messages::{Message, failure::acknowledgement, names, text};
use ackwell_tests::{Api, Stage, until};
use chrono::Utc;
use lapin::{ExchangeKind, options::ExchangeDeclareOptions};
use serde_json::{Value, json};

use super::{
    SETTINGS,
    shop::{self, COMMANDS, ODD_BYTES, ODD_JSON, REPORTS, TENANT},
    work::once,
};
use crate::timeouts::sample::{SATELLITE, Sample};

pub async fn all(stage: &Stage) {
    for queue in ["Sales", SATELLITE, "mail", "listener", "client"] {
        stage.declare_queue(queue).await;
    }
    let (channel, durable) = (stage.channel().await, ExchangeDeclareOptions { durable: true, ..Default::default() });
    channel.exchange_declare("ackwell.events".into(), ExchangeKind::Topic, durable, Default::default()).await.unwrap();
    let (options, arguments) = Default::default();
    channel.queue_bind("listener".into(), "ackwell.events".into(), "Logged".into(), options, arguments).await.unwrap();

    // 0.1.0 had neither sources nor `ackwell.enqueue`.
    let has_enqueued = sqlx::query_scalar("select exists (select from ackwell.enqueued)").fetch_one(stage.db());
    let has_enqueued: bool = has_enqueued.await.unwrap();
    let worker = stage.start(shop::worker(true), SETTINGS).await;
    let api = &worker.api;
    tokio::join!(commands(stage, api), flow(api), timeouts(stage, api), failures(stage, api), streams(stage, api));
    tokio::join!(schedules(api), super::over_time::finish(stage, api));
    if has_enqueued {
        assert_eq!(once(api, "commands/enqueued", "/status", "Completed").await["result"], 1);
        assert_eq!(serde_json::from_slice::<Value>(&stage.receive("client").await.body).unwrap()["status"], "REVOKED");
    }

    let fall_due = "update ackwell.command_queue set queued_at = now(), due_at = now() where state = 'delayed'";
    assert_eq!(sqlx::query(fall_due).execute(stage.db()).await.unwrap().rows_affected(), 1);
    assert_eq!(once(api, "commands/delayed", "/status", "Completed").await["result"], 102);

    sqlx::query("update ackwell.outbox set available_at = now() where routing_key = 'mail'")
        .execute(stage.db())
        .await
        .unwrap();
    let letter = stage.receive("mail").await;
    assert_eq!((&letter.body[..], letter.headers.get("odd").unwrap().bytes()), (ODD_BYTES, Some(ODD_BYTES)));

    let left = "select array[(select count(*) from ackwell.outbox), (select count(*) from ackwell.command_receipts),
                             (select count(*) from ackwell.stream_backlog where error is null),
                             (select count(*) from ackwell.jobs where finished_at is null),
                             (select count(*) from ackwell.erasures)] = '{0, 0, 0, 0, 0}'";
    until("nothing to be left", async || sqlx::query_scalar(left).fetch_one(stage.db()).await.unwrap()).await;
}

async fn commands(stage: &Stage, api: &Api) {
    api.post_empty("/api/command-types/Paused/resume").await.expect(202);
    api.post_empty("/api/errors/held/retry").await.expect(202);
    let again = |id| Message::json(id, "Credit", json!({"account": "child", "cents": 5}).to_string());
    stage.publish_all(COMMANDS, [again("done"), again("new")]).await;
    // Each result is a balance, which shows the order, and that nothing has happened twice.
    let balances = [("held", 1), ("behind-held", 11), ("running", 1), ("behind-running", 11), ("new", 5)];
    for (id, balance) in
        balances.into_iter().chain(["heavy", "pooled", "paused", "unhandled", "done"].map(|id| (id, 1)))
    {
        let command = once(api, &format!("commands/{id}"), "/status", "Completed").await;
        assert_eq!([&command["result"], &command["attempts"]], [balance, 1], "{id}");
    }
    once(api, &format!("commands/{}", Api::escape(&text::identifier(ODD_BYTES))), "/status", "Completed").await;
    once(api, "errors/held", "/status", "resolved").await;
    once(api, "commands/delayed", "/waiting_for/reason", "DueTime").await;
}

async fn flow(api: &Api) {
    // 0.1.0 had no limits.
    if api.get("/api/commands/limited").await.status == 404 {
        return;
    }
    for (id, priority) in [("limited", "high"), ("parked", "low")] {
        let command = once(api, &format!("commands/{id}"), "/status", "Completed").await;
        assert_eq!([&command["result"], &command["attempts"]], [1, 1], "{id}");
        assert_eq!([&command["tenant"], &command["priority"]], [TENANT, priority], "{id}");
    }
    assert_eq!(api.get("/api/limits/each-tenant").await.json()["concurrency"], 1, "the operator's value is kept");
}

async fn schedules(api: &Api) {
    // 0.1.0 had no schedules, so there the schedule is new.
    let had_schedules = api.get("/api/streams/account-interest").await.json()["revision"] == 0;
    let schedule = api.get("/api/schedules/leap-day").await.expect(200).json();
    assert_eq!([schedule["paused"] == true, schedule["last"]["triggered"] == true], [had_schedules; 2]);
}

async fn timeouts(stage: &Stage, api: &Api) {
    for _ in 0..2 {
        let request = stage.receive(SATELLITE).await;
        let header = |name| request.headers.text(&format!("NServiceBus.SagaTimeoutManagement.{name}")).unwrap();
        let (id, operation) = (header("TimeoutId"), header("OperationId"));
        let report = if id == "pending" { Sample::new(&id).rescheduled(3) } else { Sample::new(&id).canceled(1) };
        stage.publish(REPORTS, &report.answering(&operation).into()).await;
        once(api, &format!("operations/{operation}"), "/outcome", "Applied").await;
    }
    once(api, "timeouts/in-a-job", "/status", "Canceled").await;
    once(api, "jobs?kind=timeout", "/0/succeeded", 1).await;
    for (version, payload) in [(1, ODD_BYTES), (2, &shop::large_payload()), (3, b"version 3")] {
        assert_eq!(api.get(&format!("/api/timeouts/pending/payload?version={version}")).await.body, payload);
    }
    // The marker of a completed saga still keeps its reports out.
    stage.publish_all(REPORTS, ["completed", "new"].map(|id| Message::from(Sample::new(id).requested()))).await;
    once(api, "timeouts/new", "/status", "Pending").await;
    api.get("/api/timeouts/completed").await.expect(404);
}

async fn failures(stage: &Stage, api: &Api) {
    for id in ["replayed", "in-a-job"] {
        let (replay, original) = (stage.receive("Sales").await, shop::odd_message(id));
        assert_eq!((replay.id(), &replay.body), (original.id(), &original.body));
        for name in ["odd", "flag", "count", "none"] {
            let value = |message: &Message| message.headers.get(name).map(|it| (it.kind(), it.content().to_vec()));
            assert_eq!(value(&replay), value(&original), "{name}");
        }
        let word = acknowledgement(&replay, Utc::now()).unwrap();
        stage.publish_to(&word.route, [word.message]).await;
        once(api, &format!("errors/{id}"), "/status", "resolved").await;
    }
    once(api, "jobs?kind=failure", "/0/succeeded", 1).await;
}

async fn streams(stage: &Stage, api: &Api) {
    once(api, "streams/account-1", "/read_model/state/cents", 101).await;
    let event = stage.receive("listener").await;
    assert_eq!((event.headers.text(names::REVISION).as_deref(), &event.body[..]), (Some("1"), ODD_JSON.as_bytes()));
    assert_ne!(api.get("/api/streams/account-stopped").await.json()["projection_error"], Value::Null);
}
