//! The projector: read models, rebuilds, publishing and lag.

use std::sync::atomic::Ordering::Relaxed;

use ackwell::{Aggregate, Command, Context, Worker};
use ackwell_messages::{Message, names};
use ackwell_tests::{Api, eventually, until};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Change, Fleet, QUEUE, append, command, outcome, projected, stream};

async fn gauge(api: &Api, name: &str, check: impl Fn(f64) -> bool) {
    let start = format!("ackwell_projection_{name}{{kind=\"counter\"}} ");
    until(&format!("another value of {name}"), async || {
        let scrape = api.get("/metrics").await.expect(200);
        scrape.text().lines().filter_map(|line| line.strip_prefix(&start)?.parse().ok()).any(&check)
    })
    .await;
}

#[tokio::test]
async fn no_event_is_skipped_when_transactions_commit_out_of_order() {
    let fleet = Fleet::new("").await;
    let mut slow = fleet.stage.db().begin().await.unwrap();
    append(&mut *slow, "counter-1", 2).await;
    append(fleet.stage.db(), "counter-2", 3).await;
    assert_eq!(projected(&fleet.api, "counter-2", 2).await["total"], 3);
    slow.commit().await.unwrap();
    assert_eq!(projected(&fleet.api, "counter-1", 1).await["total"], 2);
}

#[tokio::test]
async fn an_append_during_a_step_is_not_lost_and_the_lag_is_a_metric() {
    let fleet = Fleet::new("").await;
    let lock = fleet.stop_projector().await;
    append(fleet.stage.db(), "counter-1", 1).await;
    gauge(&fleet.api, "lag_seconds", |seconds| seconds > 0.3).await;
    gauge(&fleet.api, "behind_streams", |streams| streams == 1.0).await;
    append(fleet.stage.db(), "counter-1", 1).await;
    lock.commit().await.unwrap();
    assert_eq!(projected(&fleet.api, "counter-1", 1).await["total"], 2);
    gauge(&fleet.api, "lag_seconds", |seconds| seconds == 0.0).await;
}

/// A later release of the counter.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Newer<const VERSION: u32> {
    total: i64,
    #[serde(default)]
    events: i64,
}

#[derive(Serialize, Deserialize)]
enum NewerChange {
    Doubled,
    #[serde(untagged)]
    Old(Change),
}

impl<const VERSION: u32> Aggregate for Newer<VERSION> {
    const KIND: &str = "counter";
    const VERSION: u32 = VERSION;
    type Event = NewerChange;

    fn apply(&mut self, event: NewerChange) {
        self.events += 1;
        self.total += if let NewerChange::Old(Change::Added { n }) = event { n } else { self.total };
    }
}

#[tokio::test]
async fn an_event_that_does_not_decode_stops_its_stream_alone_until_the_code_is_fixed() {
    let fleet = Fleet::new("commands.max_attempts = 1").await;
    let added = json!({"type": "Added", "data": {"n": 5}});
    let events = json!({"events": [added, {"type": "Doubled", "id": "odd-one"}, added]});
    fleet.api.post("/api/streams/counter-1", events).await.expect(200);
    let error = eventually("the error", async || {
        stream(&fleet.api, "counter-1").await["projection_error"].as_str().map(str::to_owned)
    });
    let error = error.await;
    let expected = "event 1 of `counter-1` (type `Doubled`, id odd-one) cannot be decoded: unknown variant `Doubled`";
    assert!(error.starts_with(expected), "{error}");
    assert_eq!(projected(&fleet.api, "counter-1", 0).await["total"], 5);
    assert_eq!(fleet.add("a", "counter-1", json!({})).await["error"], error);
    append(fleet.stage.db(), "counter-2", 1).await;
    projected(&fleet.api, "counter-2", 0).await;
    gauge(&fleet.api, "stopped_streams", |streams| streams == 1.0).await;

    fleet.worker.running.stop().await.unwrap();
    append(fleet.stage.db(), "counter-2", 1).await;
    let fixed = fleet.stage.start(Worker::new().aggregate::<Newer<1>>(), "").await;
    assert_eq!(projected(&fixed.api, "counter-1", 2).await["total"], 15);
    assert_eq!(stream(&fixed.api, "counter-1").await["projection_error"], json!(null));
    assert_eq!(projected(&fixed.api, "counter-2", 1).await["total"], 2);
}

#[tokio::test]
async fn a_new_version_folds_every_state_anew() {
    let fleet = Fleet::new("").await;
    fleet.execute(r#"select ackwell.append('counter-' || n, -1, '[{"type": "Added", "data": {"n": 2}}]') from generate_series(1, 150) n"#).await;
    until("the read models", async || fleet.number("select count(*) from ackwell.read_models").await == 150).await;
    fleet.worker.running.stop().await.unwrap();
    let _newer = fleet.stage.start(Worker::new().aggregate::<Newer<2>>(), "").await;
    let refolded = r#"select count(*) from ackwell.read_models where state::jsonb = '{"total": 2, "events": 1}'"#;
    until("the new read models", async || {
        sqlx::query_scalar::<_, i64>(refolded).fetch_one(fleet.stage.db()).await.unwrap() == 150
    })
    .await;
}

#[tokio::test]
async fn an_older_versions_projector_does_not_put_its_state_over_one_that_is_further_on() {
    #[derive(Deserialize)]
    struct Bump {}
    impl Command for Bump {
        const TYPE: &str = "Bump";
    }
    let bump = async |_: Bump, context: Context| {
        context.load::<Newer<2>>(1).await?.emit(NewerChange::Old(Change::Added { n: 1 }))
    };
    let fleet = Fleet::new("").await;
    append(fleet.stage.db(), "counter-0", 1).await;
    projected(&fleet.api, "counter-0", 0).await;
    let _newer = fleet.stage.start(Worker::new().aggregate::<Newer<2>>().handle(bump), "").await;

    let lock = fleet.stop_projector().await;
    append(fleet.stage.db(), "counter-1", 1).await;
    let waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'
                   and query like 'insert into ackwell.stream_states%'";
    until("the projector to have folded", async || fleet.number(waiting).await == 1).await;
    fleet.stage.publish(QUEUE, &Message::json("bump", Bump::TYPE, "{}")).await;
    assert_eq!(fleet.api.ended("bump").await["status"], "Completed");
    lock.commit().await.unwrap();
    until("the projector", async || fleet.number("select count(*) from ackwell.stream_backlog").await == 0).await;
    assert_eq!(stream(&fleet.api, "counter-1").await["read_model"]["revision"], 1);
}

#[tokio::test]
async fn a_rebuild_repairs_a_read_model_and_no_running_command_brings_the_old_one_back() {
    let fleet = Fleet::new("").await;
    append(fleet.stage.db(), "counter-1", 600).await;
    projected(&fleet.api, "counter-1", 599).await;
    fleet.execute(r#"update ackwell.stream_states set state = '{"total": -7}'"#).await;
    fleet.stage.publish(QUEUE, &command("running", "counter-1", json!({"gated": true}))).await;
    until("the wrong state to be loaded", async || fleet.probe.runs.load(Relaxed) == 1).await;

    assert_eq!(fleet.api.post_empty("/api/streams/counter-1/rebuild").await.expect(202).json()["streams"], 1);
    assert_eq!(projected(&fleet.api, "counter-1", 599).await["total"], 600);
    fleet.probe.gate.add_permits(1);
    assert_eq!(outcome(&fleet.api.ended("running").await), json!(["Completed", 1, 1, 601]));
    fleet.api.post_empty("/api/streams/counter-2/rebuild").await.expect(404);
    fleet.api.post_empty("/api/aggregates/count/rebuild").await.expect(404);

    // A state that no longer decodes needs no rebuild.
    fleet.execute(r#"update ackwell.stream_states set state = '{"total": "many"}'"#).await;
    append(fleet.stage.db(), "counter-1", 1).await;
    assert_eq!(projected(&fleet.api, "counter-1", 601).await["total"], 602);
}

#[tokio::test]
async fn events_are_published_once_and_in_stream_order_whoever_appended_them() {
    let fleet = Fleet::new("").await;
    fleet.stage.declare_queue("listener").await;
    let channel = fleet.stage.channel().await;
    let (options, arguments) = Default::default();
    channel.queue_bind("listener".into(), "ackwell.events".into(), "Added".into(), options, arguments).await.unwrap();

    fleet.add("a", "tally-1", json!({})).await;
    let lock = fleet.stop_projector().await;
    append(fleet.stage.db(), "tally-1", 2).await;
    // With no read model it does not wait, but its event must.
    assert_eq!(outcome(&fleet.add("b", "tally-1", json!({})).await), json!(["Completed", 1, 0, 4]));
    lock.commit().await.unwrap();
    until("the projector", async || fleet.number("select count(*) from ackwell.stream_backlog").await == 0).await;
    fleet.api.post_empty("/api/aggregates/tally/rebuild").await.expect(202);
    until("the rebuild", async || fleet.number("select count(*) from ackwell.stream_backlog").await == 0).await;
    fleet.add("c", "tally-1", json!({})).await;

    let events = stream(&fleet.api, "tally-1").await["events"].as_array().unwrap().clone();
    assert_eq!(events.len(), 5);
    for event in events {
        let message = fleet.stage.receive("listener").await;
        let headers = [names::AGGREGATE, names::REVISION, names::MESSAGE_ID, names::RELATED_TO];
        assert_eq!(
            json!(headers.map(|name| message.headers.text(name))),
            json!(["tally-1", event["revision"].to_string(), event["id"], event["command_id"]])
        );
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&message.body).unwrap(), event["data"]);
    }
}
