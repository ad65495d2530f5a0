//! Commands that a handler sends to its own fleet, which are recorded when it commits.

use std::time::Duration;

use ackwell::{Command, Context, Envelope, HandlerOptions, HandlerResult};
use ackwell_tests::Proxy;

use super::*;

/// The two ways in which a sender commits: in a batch, or in a transaction of its own.
const OWN_TRANSACTION: [bool; 2] = [false, true];

#[derive(serde::Deserialize)]
struct Sender {
    own_transaction: bool,
    children: Vec<Child>,
}

impl Command for Sender {
    const TYPE: &str = "Test.Sender";
}

/// By default a [`STEP`] that commits one effect.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Child {
    id: String,
    r#type: Option<String>,
    body: Option<Value>,
    aggregate: Option<String>,
    delay_seconds: Option<u64>,
}

/// Its aggregate is at `/account`.
#[derive(serde::Deserialize)]
struct Pointed {}

impl Command for Pointed {
    const TYPE: &str = "Test.Pointed";
}

async fn send(sender: Sender, context: Context) -> HandlerResult {
    if sender.own_transaction {
        sqlx::query("select 1").execute(&mut *context.transaction().await?).await?;
    }
    for child in sender.children {
        let body = child.body.unwrap_or_else(one_effect);
        let mut envelope = Envelope::json(child.r#type.as_deref().unwrap_or(STEP), &body).id(child.id);
        if let Some(aggregate) = child.aggregate {
            envelope = envelope.aggregate(aggregate);
        }
        if let Some(seconds) = child.delay_seconds {
            envelope = envelope.delay(Duration::from_secs(seconds));
        }
        context.send(envelope)?;
    }
    Ok(())
}

fn one_effect() -> Value {
    json!({"effect": "buffered"})
}

/// A worker with a proxy before its broker.
struct Scene {
    api: Api,
    broker: Proxy,
    own_transaction: bool,
    _worker: Started,
    stage: Stage,
}

impl Scene {
    async fn new(own_transaction: bool) -> Self {
        println!("with a transaction of its own: {own_transaction}");
        let stage = scripted::stage().await;
        let broker = Proxy::before(&stage.amqp_url()).await;
        let worker = scripted::worker(&stage.database_url()).handle(send);
        let worker = worker.handle_with(async |_: Pointed, _| Ok(()), HandlerOptions::new().aggregate("/account"));
        let worker = stage.start(worker, &format!("amqp_url = '{}'\ncommands.max_attempts = 1", broker.url())).await;
        Self { api: worker.api.clone(), broker, own_transaction, _worker: worker, stage }
    }

    /// Completes a sender of these children while the broker is unreachable, which it stays until it is healed.
    async fn send_without_broker(&self, id: &str, children: Value) {
        post(&self.api, "/api/command-types/Test.Sender/pause").await;
        let body = json!({"own_transaction": self.own_transaction, "children": children});
        self.stage.publish(QUEUE, &Message::json(id, Sender::TYPE, body.to_string())).await;
        waits_for(&self.api, id, "Pause").await;
        self.broker.refuse();
        post(&self.api, "/api/command-types/Test.Sender/resume").await;
        ends_as(&self.api, id, "Completed", 1).await;
    }

    /// The ids of the commands that are recorded as sent by `parent`, at this moment.
    async fn children_of(&self, parent: &str) -> Vec<String> {
        let query =
            sqlx::query_scalar(r#"select id from ackwell.commands where parent_id = $1 order by id collate "C""#);
        query.bind(parent).fetch_all(self.stage.db()).await.unwrap()
    }
}

#[tokio::test]
async fn it_exists_as_soon_as_its_sender_has_completed_and_runs_without_the_broker() {
    for own_transaction in OWN_TRANSACTION {
        let scene = Scene::new(own_transaction).await;
        let pointed = json!({"id": "pointed", "type": Pointed::TYPE, "body": {"account": 7}});
        let unhandled = json!({"id": "unhandled", "type": "Test.Unhandled"});
        scene.send_without_broker("sender", json!([{"id": "child"}, pointed, unhandled])).await;
        assert_eq!(scene.children_of("sender").await, ["child", "pointed", "unhandled"]);

        assert_eq!(ends_as(&scene.api, "child", "Completed", 1).await["correlation_id"], "sender");
        assert_eq!(ends_as(&scene.api, "pointed", "Completed", 1).await["aggregate"], "7");
        ends_as(&scene.api, "unhandled", "Waiting", 0).await;
        assert_eq!(number(&scene.stage, "select count(*) from ackwell.outbox").await, 0);
    }
}

#[tokio::test]
async fn it_joins_its_aggregate_at_the_commit_in_the_order_sent() {
    for own_transaction in OWN_TRANSACTION {
        let scene = Scene::new(own_transaction).await;
        let (stage, api) = (&scene.stage, &scene.api);
        shut(stage, "g").await;
        stage.publish(QUEUE, &command("before", STEP, Some("a"), json!({"gate": "g", "effect": "buffered"}))).await;
        at_gate(api, "before").await;
        // They count down, so that the order sent is not that of the ids.
        let ids = Vec::from_iter((10..30).rev().map(|n| n.to_string()));
        scene.send_without_broker("sender", ids.iter().map(|id| json!({"id": id, "aggregate": "a"})).collect()).await;
        stage.publish(QUEUE, &command("after", STEP, Some("a"), one_effect())).await;
        scene.broker.heal();
        waits_for(api, "after", "Order").await;

        open(stage, "g").await;
        assert_eq!(api.all_ended(23).await["completed"], 23);
        let expected = [vec!["before".to_owned()], ids, vec!["after".to_owned()]].concat();
        assert_eq!(texts(stage, "select id from effects order by n").await, expected);
    }
}

#[tokio::test]
async fn a_delayed_one_waits_for_its_time_and_holds_up_nothing() {
    for own_transaction in OWN_TRANSACTION {
        let scene = Scene::new(own_transaction).await;
        let child = |id, delay: Option<u64>| json!({"id": id, "aggregate": "a", "delay_seconds": delay});
        let children = json!([child("tomorrow", Some(86_400)), child("soon", Some(1)), child("now", None)]);
        scene.send_without_broker("sender", children).await;
        assert_eq!(scene.children_of("sender").await, ["now", "soon", "tomorrow"]);

        assert_eq!(scene.api.all_ended(3).await["completed"], 3);
        waits_for(&scene.api, "tomorrow", "DueTime").await;
        let after_a_second = "select count(*) from runs join ackwell.commands using (id)
                              where id = 'soon' and began >= received_at + interval '1 second'";
        assert_eq!(number(&scene.stage, after_a_second).await, 1);
    }
}

#[tokio::test]
async fn one_that_ingest_would_refuse_is_a_failure_of_its_own_and_its_sender_completes() {
    for own_transaction in OWN_TRANSACTION {
        let scene = Scene::new(own_transaction).await;
        let (stage, api) = (&scene.stage, &scene.api);
        sql(stage, "alter table ackwell.commands add check (id <> 'unstorable')").await;
        stage.publish(QUEUE, &command("taken", STEP, None, json!({"result": 1}))).await;
        ends_as(api, "taken", "Completed", 1).await;
        let children = json!([
            {"id": "first", "aggregate": "a"},
            {"id": "pointless", "type": Pointed::TYPE, "body": {"Account": 7}},
            {"id": "taken", "body": {"result": 2}},
            {"id": "unstorable", "aggregate": "a"},
            {"id": "last", "aggregate": "a"},
        ]);
        scene.send_without_broker("sender", children).await;
        assert_eq!(scene.children_of("sender").await, ["first", "last"]);

        scene.broker.heal();
        for (id, kind) in [("pointless", "NoAggregate"), ("taken", "DuplicateId"), ("unstorable", "UnstorableMessage")]
        {
            assert_eq!(failure_kind(api, id).await, format!("Ackwell.{kind}"));
        }
        assert_eq!(api.all_ended(4).await["completed"], 4);
        assert_eq!(texts(stage, "select id from effects order by n").await, ["first", "last"]);
        assert_eq!(api.ended("taken").await["result"], 1);
        assert_eq!(get(api, "/api/errors").await.as_array().unwrap().len(), 3);
    }
}

#[tokio::test]
async fn an_id_that_is_sent_again_with_the_same_body_runs_once() {
    for own_transaction in OWN_TRANSACTION {
        let scene = Scene::new(own_transaction).await;
        let (stage, api) = (&scene.stage, &scene.api);
        stage.publish(QUEUE, &command("known", STEP, None, one_effect())).await;
        ends_as(api, "known", "Completed", 1).await;
        scene.send_without_broker("sender", json!([{"id": "known"}, {"id": "twice"}, {"id": "twice"}])).await;
        assert_eq!(scene.children_of("sender").await, ["twice"]);
        assert_eq!(number(stage, "select count(*) from ackwell.outbox").await, 0);

        scene.broker.heal();
        stage.publish_all(QUEUE, ["twice", "last"].map(|id| command(id, STEP, None, one_effect()))).await;
        assert_eq!(api.all_ended(4).await["completed"], 4);
        assert_eq!(texts(stage, "select id from runs order by id").await, ["known", "last", "twice"]);
        assert_eq!(get(api, "/api/errors").await, json!([]));
    }
}

#[tokio::test]
async fn a_heavy_one_still_goes_through_the_heavy_queue() {
    for own_transaction in OWN_TRANSACTION {
        let scene = Scene::new(own_transaction).await;
        scene.send_without_broker("sender", json!([{"id": "heavy", "type": HEAVY}, {"id": "ordinary"}])).await;
        assert_eq!(scene.children_of("sender").await, ["ordinary"]);
        assert_eq!(texts(&scene.stage, "select routing_key from ackwell.outbox").await, [HEAVY_QUEUE]);

        scene.broker.heal();
        let heavy = ends_as(&scene.api, "heavy", "Completed", 1).await;
        assert_eq!((&heavy["heavy"], &heavy["parent_id"]), (&json!(true), &json!("sender")));
    }
}
