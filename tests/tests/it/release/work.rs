//! Has a real worker write every kind of record, and dumps its database with work of every kind unfinished.
//!
//! [`finish`](super::finish) expects the same of every release's dump, so only add to this.

use ackwell_messages::{
    Message,
    failure::acknowledgement,
    formats::{Format, Mapping},
    names,
};
use ackwell_tests::{Api, Stage, eventually, until};
use chrono::Utc;
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::{
    SETTINGS,
    dump::Contents,
    over_time,
    shop::{self, COMMANDS, FAR_AHEAD, ODD_BYTES, ODD_JSON, REPORTS, TENANT},
};
use crate::timeouts::sample::{Report, SATELLITE, Sample};

/// The dump, and what went into it.
pub async fn dump() -> (String, Contents) {
    let (stage, listener) = (Stage::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let webhook = format!("http://{}", listener.local_addr().unwrap());
    let receiver = axum::Router::new().fallback(async || ());
    let _receiver = AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, receiver).await.unwrap() }));
    for queue in ["Sales", SATELLITE] {
        stage.declare_queue(queue).await;
    }
    let settings = format!(
        "{SETTINGS}\nmetrics.sample_interval = '2s'
         heavy.cluster_limit = 1
         alerts = {{ webhook_url = '{webhook}', webhook_secret = 'a-secret-of-some-length' }}"
    );
    leave_acknowledgements(&stage, &settings).await;
    let worker = stage.start(shop::worker(false), &settings).await;
    // A worker that has come and gone.
    stage.start(ackwell::Worker::new(), &settings).await.running.stop().await.unwrap();
    let work = Work { stage: &stage, api: &worker.api };

    tokio::join!(work.commands(), work.flow(), work.timeouts(), work.failures(), work.streams());
    tokio::join!(work.schedules(), over_time::work(&stage, &worker.api));
    for settled in [
        "exists (select from ackwell.samples) and (select version > 0 from ackwell.alerts)",
        "exists (select from ackwell.type_samples)",
        "exists (select from ackwell.failure_counts) and exists (select from ackwell.timeouts where stage = 2)",
        "exists (select from ackwell.limit_gates) and exists (select from ackwell.limit_buckets)",
        "not exists (select from ackwell.stream_backlog where error is null)",
        "not exists (select from ackwell.outbox where available_at <= now())",
    ] {
        work.until(settled).await;
    }
    work.suspend_duties().await;
    over_time::leave_unfinished(&stage, &worker.api).await;
    work.leave_unfinished().await;
    move_lanes(&stage).await;

    let mut db = PgConnection::connect(&stage.database_url()).await.unwrap();
    let mut snapshot = db.begin_with("begin isolation level repeatable read").await.unwrap();
    let restore = "update ackwell.duties set (worker, held_until) = (select id, alive_until from ackwell.workers)";
    sqlx::query(restore).execute(&mut *snapshot).await.unwrap();
    let contents = Contents::of(&mut snapshot).await;
    (contents.to_sql(), contents)
}

/// An old snapshot leaves lanes in later eras.
async fn move_lanes(stage: &Stage) {
    let mut tx = stage.db().begin().await.unwrap();
    let in_use = "select distinct lane from ackwell.command_queue where lane is not null";
    let lanes = sqlx::query_scalar(in_use).fetch_all(&mut *tx).await.unwrap();
    ackwell_store::queue::begin_eras(&mut tx, &lanes).await.unwrap();
    tx.commit().await.unwrap();
}

/// A worker that stops notes how far the broker has the acknowledgements of messages with no id.
async fn leave_acknowledgements(stage: &Stage, settings: &str) {
    let (worker, mut nameless) = (stage.start(shop::worker(false), settings).await, Message::default());
    nameless.headers.extend([(names::MESSAGE_TYPES, "Credit"), (names::EXPIRES, "2020-01-01T00:00:00Z")]);
    nameless.body = json!({"account": "nameless", "cents": 1}).to_string().into();
    stage.publish(COMMANDS, &nameless).await;
    worker.api.all_ended(1).await;
    worker.running.stop().await.unwrap();
}

struct Work<'a> {
    stage: &'a Stage,
    api: &'a Api,
}

fn command(id: &str, command_type: &str, body: Value) -> Message {
    Message::json(id, command_type, body.to_string())
}

fn with(mut message: Message, header: &str, value: impl AsRef<[u8]>) -> Message {
    message.headers.set(header, value);
    message
}

fn timeout(id: &str) -> Sample {
    Sample::new(id).due(FAR_AHEAD)
}

/// A message as it fails in an endpoint.
fn failed(mut message: Message, at: &str) -> Message {
    message.headers.extend([
        (names::FAILED_QUEUE, "Sales"),
        (names::PROCESSING_ENDPOINT, "Sales"),
        (names::TIME_OF_FAILURE, at),
        (names::EXCEPTION_TYPE, "Shop.Error"),
        (names::EXCEPTION_STACK_TRACE, "   at Shop.Order.Handle()"),
    ]);
    with(message, names::EXCEPTION_MESSAGE, ODD_BYTES)
}

impl Work<'_> {
    async fn commands(&self) {
        self.api.post_empty("/api/command-types/Paused/pause").await.expect(202);
        let credit = |id, account: &str, cents: i64| command(id, "Credit", json!({"account": account, "cents": cents}));
        let commands = [
            with(
                command("done", "Credit", json!({"account": "1", "cents": 1, "sends": true})),
                names::CORRELATION_ID,
                "é",
            ),
            with(credit("odd", "odd\0'", 1), names::MESSAGE_ID, ODD_BYTES),
            Message::json("unreadable", "Heavy", ODD_BYTES),
            command("held", "Credit", json!({"account": "2", "cents": 1, "fails": true})),
            credit("behind-held", "2", 10),
            command("running", "Credit", json!({"account": "3", "cents": 1, "hangs": true})),
            credit("behind-running", "3", 10),
            command("heavy", "Heavy", json!({"account": "4", "cents": 1, "hangs": true})),
            command("paused", "Paused", json!({"account": "5", "cents": 1})),
            command("unhandled", "Later", json!({"account": "6", "cents": 1})),
            with(credit("delayed", "1", 1), names::DELIVER_AT, FAR_AHEAD),
            with(credit("canceled", "1", 1), names::DELIVER_AT, FAR_AHEAD),
        ];
        self.stage.publish_all(COMMANDS, commands).await;
        self.once("commands/canceled", "/status", "Waiting").await;
        self.api.post_empty("/api/commands/canceled/cancel").await.expect(202);
        self.once("commands/counts", "/completed", 3).await;
        for id in ["running", "heavy"] {
            self.once(&format!("commands/{id}"), "/progress", "halfway").await;
        }
        self.stage.publish("ackwell.heavy", &shop::pooled_command()).await;
        self.once("workers", "/0/pool", 1).await;
        for id in ["held", "unreadable"] {
            self.once(&format!("errors/{id}"), "/status", "unresolved").await;
        }
    }

    /// An operator leaves a tenant one permit, and a command that hangs takes it, so the next waits behind a gate.
    async fn flow(&self) {
        self.api.put("/api/limits/each-tenant", json!({"concurrency": 1})).await.expect(200);
        let limited = |id, body| with(command(id, "Limited", body), names::TENANT, TENANT);
        let hanging = limited("limited", json!({"account": "9", "cents": 1, "hangs": true}));
        self.stage.publish(COMMANDS, &with(hanging, names::PRIORITY, "high")).await;
        self.once("commands/limited", "/progress", "halfway").await;

        let credit = |id, cents: i64| limited(id, json!({"account": "10", "cents": cents}));
        let mut parked = credit("parked", 1);
        parked.headers.extend([(names::KEY, "é'"), (names::PRIORITY, "low"), (names::EXPIRES, FAR_AHEAD)]);
        let expired = with(credit("expired", 10), names::EXPIRES, "2020-01-01T00:00:00Z");
        self.stage.publish_all(COMMANDS, [expired, with(credit("replaced", 100), names::KEY, "é'"), parked]).await;
        self.once("commands/expired", "/canceled_because", "Expired").await;
        self.once("commands/replaced", "/replaced_by", "parked").await;
        self.once("commands/parked", "/waiting_for/limit", "each-tenant").await;
    }

    async fn schedules(&self) {
        self.act("schedules/leap-day/pause", Value::Null).await;
        self.act("schedules/leap-day/trigger", Value::Null).await;
        self.once("schedules/leap-day", "/last/status", "Completed").await;
    }

    async fn timeouts(&self) {
        let odd = timeout("odd\0é\\x80/'").with("CorrelationPropertyValue", "Zoë\0");
        self.report([
            timeout("pending").requested().payload(ODD_BYTES),
            timeout("pending").rescheduled(2).payload(shop::large_payload()),
            timeout("pending").rejected(2),
            timeout("unknown").rejected(1),
            timeout("overdue").due("2020-01-01T00:00:00.1234567Z").requested(),
            timeout("fired").requested(),
            timeout("fired").triggered(1),
            timeout("completed").requested(),
            timeout("completed").saga_completed(),
            odd.requested(),
            timeout("in-a-job").requested(),
            timeout("canceled").requested(),
        ])
        .await;
        self.once("timeouts/canceled", "/status", "Pending").await;
        let asked = self.act("timeouts/canceled/cancel", json!({"expected_version": 1})).await;
        let operation = asked["operation_id"].as_str().unwrap();
        self.stage.receive(SATELLITE).await;
        self.report([timeout("canceled").canceled(1).answering(operation)]).await;
        self.once(&format!("operations/{operation}"), "/outcome", "Applied").await;
    }

    async fn failures(&self) {
        let ids = ["archived", "edited", "failed-again", "resolved", "undeliverable", "in-a-job", "replayed"];
        let failures = ids.map(|id| failed(shop::odd_message(id), "2026-03-01 11:00:00:000000 Z"));
        let mut early = Message::default();
        early.headers.extend([(names::UNIQUE_MESSAGE_ID, uuid::Uuid::max().to_string().as_str())]);
        let early = acknowledgement(&with(early, names::ACKNOWLEDGEMENT_QUEUE, "error"), Utc::now()).unwrap();
        self.stage.publish_all("error", [early.message].into_iter().chain(failures)).await;
        // Batches are written side by side, so the last failure does not prove the others.
        for id in ids {
            self.once(&format!("errors/{id}"), "/status", "unresolved").await;
        }
        let failure = self.once("errors/replayed", "/status", "unresolved").await;
        let group = failure["failure_groups"][0]["id"].as_str().unwrap();
        self.api.post_empty(&format!("/api/recoverability/groups/{group}/comment?comment=%C3%A9%27")).await.expect(202);

        self.act("errors/actions", json!({"action": "archive", "ids": ["archived"]})).await;
        self.act("edit/edited", json!({"message_body": "{}"})).await;
        self.stage.receive("Sales").await;

        self.act("errors/actions", json!({"action": "replay", "ids": ["failed-again"], "rate": 100})).await;
        let again = failed(self.stage.receive("Sales").await, &ackwell_messages::time::to_wire(Utc::now()));
        self.stage.publish("error", &again).await;
        self.once("errors/failed-again", "/replays/0/outcome", "FailedAgain").await;

        self.act("errors/actions", json!({"action": "replay", "ids": ["resolved"]})).await;
        let word = acknowledgement(&self.stage.receive("Sales").await, Utc::now()).unwrap();
        self.stage.publish_to(&word.route, [word.message]).await;
        self.once("errors/resolved", "/status", "resolved").await;

        self.act("errors/actions", json!({"action": "replay", "ids": ["undeliverable"], "queue": "nowhere"})).await;
        self.once("errors/undeliverable", "/replays/0/outcome", "Undeliverable").await;
    }

    async fn streams(&self) {
        self.append("log-1", "Logged", ODD_JSON).await;
        self.append("account-stopped", "Unknown", "{}").await;
    }

    /// Gives the duties to nobody, and waits until the worker knows, so that what is asked from now on stays undone.
    async fn suspend_duties(&self) {
        let suspend = "lock ackwell.duties;
                       update ackwell.duties set worker = gen_random_uuid(), held_until = 'infinity';
                       create table suspended as select clock_timestamp() as at";
        sqlx::raw_sql(suspend).execute(self.stage.db()).await.unwrap();
        self.until("(select seen_at > at + interval '1.5 s' from ackwell.workers, suspended)").await;
    }

    async fn leave_unfinished(&self) {
        self.act("errors/actions", json!({"action": "replay", "ids": ["replayed"]})).await;
        self.act("errors/actions", json!({"action": "replay", "ids": ["in-a-job"], "rate": 100, "pause_after": 5}))
            .await;
        let reschedule = json!({"expected_version": 2, "due_time": (chrono::Utc::now() + chrono::TimeDelta::days(1000)).to_rfc3339()});
        self.act("timeouts/pending/reschedule", reschedule).await;
        self.act("timeouts/actions", json!({"action": "cancel", "filter": {"q": "in-a-job"}})).await;
        self.act("erasures", json!({"containing": "nobody@example.com"})).await;
        self.append("account-1", "Credited", r#"{"cents":100}"#).await;
        self.append("log-1", "Logged", ODD_JSON).await;

        let enqueued = json!({"type": "Credit", "id": "enqueued", "body": {"account": "11", "cents": 1}});
        sqlx::query("select ackwell.enqueue($1)").bind(enqueued.to_string()).execute(self.stage.db()).await.unwrap();
        let mut task = Message { body: r#"[[], {}]"#.into(), ..Message::default() };
        task.headers.extend([("task", "Unhandled"), ("id", "task"), ("expires", "2020-01-01T00:00:00Z")]);
        task.properties.reply_to = Some("client".into());
        let celery = Mapping { queue: "celery".into(), format: Format::Celery, ..Mapping::default() };
        self.stage.publish(COMMANDS, &celery.read(&task).unwrap().message).await;
        self.until("exists (select from ackwell.answers)").await;

        // Any worker would apply a receipt within a moment.
        let keep = "create function keep() returns trigger language plpgsql as 'begin raise ''kept''; end';
                    create trigger keep before delete on ackwell.command_receipts
                    for each row execute function keep()";
        sqlx::raw_sql(keep).execute(self.stage.db()).await.unwrap();
        let isolated = command("isolated", "Credit", json!({"account": "7", "cents": 1, "isolated": true}));
        self.stage.publish(COMMANDS, &isolated).await;
        let has_receipt = "select count(*) = 1 from ackwell.command_receipts";
        until("the receipt", async || sqlx::query_scalar(has_receipt).fetch_one(self.stage.db()).await.unwrap()).await;
    }

    async fn act(&self, path: &str, body: Value) -> Value {
        self.api.post(&format!("/api/{path}"), body).await.expect(202).json()
    }

    async fn append(&self, stream: &str, event_type: &str, data: &str) {
        let body = format!(r#"{{"events": [{{"type": "{event_type}", "data": {data}, "metadata": {{"by":"é"}}}}]}}"#);
        Api::send(self.api.request(Method::POST, &format!("/api/streams/{stream}")).body(body)).await.expect(200);
    }

    async fn report(&self, reports: impl IntoIterator<Item = Report>) {
        self.stage.publish_all(REPORTS, reports.into_iter().map(Message::from)).await;
    }

    async fn once(&self, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
        once(self.api, path, pointer, value).await
    }

    async fn until(&self, condition: &str) {
        let ask = || sqlx::query_scalar(AssertSqlSafe(format!("select {condition}"))).fetch_one(self.stage.db());
        until(condition, async || ask().await.unwrap()).await;
    }
}

/// Waits until what `path` answers has this value at this JSON pointer, and returns the answer.
pub async fn once(api: &Api, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
    let (path, value) = (format!("/api/{path}"), value.into());
    let matching = async || Some(api.get(&path).await.json()).filter(|it| it.pointer(pointer) == Some(&value));
    eventually(&format!("{path} to have {value} at {pointer}"), matching).await
}
