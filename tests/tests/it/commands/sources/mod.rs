//! Further queues whose messages become commands. `tests/clients` has other frameworks' own clients.

mod order;
mod setup;

use ackwell_messages::{Message, Route, names};
use ackwell_tests::{
    Stage, gzip,
    scripted::{self, STEP},
};
use serde_json::{Value, json};

use super::{QUEUE, assert_says, each_commits_once, ends_as, failure_kind, get, replay, start, texts};

/// As most publishers declare theirs.
async fn declare_classic(stage: &Stage, queue: &str) {
    stage.declare_queue_with(queue, json!({})).await;
}

/// A command that has an effect.
fn writing(id: &str, aggregate: Option<&str>) -> Message {
    scripted::command(id, STEP, aggregate, json!({"effect": "buffered", "unrecorded": true}))
}

fn event(id: &str, source: &str, script: Value) -> Message {
    let event = json!({"specversion": "1.0", "id": id, "source": source, "type": STEP, "data": script});
    let mut message = Message { body: event.to_string().into(), ..Message::default() };
    message.properties.content_type = Some("application/cloudevents+json".into());
    message
}

#[tokio::test]
async fn one_event_reaches_two_sources_and_runs_once_in_each() {
    let stage = scripted::stage().await;
    let source = |queue| format!("[[sources]]\nqueue = '{queue}'\nexchange = 'shop'\nexchange_type = 'topic'\n");
    let mapped = "routing_keys = ['Test.*']\ntype = { routing_key = true }\nid = { pointer = '/n' }\nbody = '/data'
                  aggregate = { header = 'order' }\ntenant = 'north'\n";
    let worker = start(&stage, &[&*source("billing"), mapped, &source("mail"), mapped].concat()).await;
    let mut placed = Message { body: r#"{"n": 7, "data": {"effect": "own"}}"#.into(), ..Message::default() };
    placed.headers.set("order", "o1");
    stage.publish_to(&Route::event("shop", "unheard"), [&placed]).await;
    stage.publish_to(&Route::event("shop", STEP), [&placed, &placed]).await;
    stage.publish(QUEUE, &writing("7", None)).await;
    for id in ["billing:7", "mail:7"] {
        let command = ends_as(&worker.api, id, "Completed", 1).await;
        assert_eq!([&command["aggregate"], &command["tenant"]], ["o1", "north"]);
    }
    each_commits_once(&stage, &worker.api, 3).await;
}

#[tokio::test]
async fn events_are_the_same_only_if_their_source_and_id_are() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "events").await;
    let worker = start(&stage, "[[sources]]\nqueue = 'events'\nformat = 'cloudevents'").await;
    for (round, last) in ["x", "y"].into_iter().enumerate() {
        let all = [("1", "/a"), ("1", "/b"), ("1", "/a"), ("1", "/b"), (last, "/a")];
        stage.publish_all("events", all.map(|(id, source)| event(id, source, json!({"effect": "own"})))).await;
        worker.api.ended(&format!("events:{last}")).await;
        each_commits_once(&stage, &worker.api, 3 + round as u64).await;
    }
    assert_eq!(
        texts(&stage, "select id from ackwell.commands order by seq limit 2").await,
        ["events:1", "events:1:/b"]
    );
}

#[tokio::test]
async fn a_failed_command_keeps_its_bytes_and_is_replayed_or_edited_through_its_source() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "events").await;
    let worker =
        start(&stage, "commands.max_attempts = 1\n[[sources]]\nqueue = 'events'\nformat = 'cloudevents'").await;
    let (api, failing) =
        (&worker.api, |id| event(id, "/a", json!({"own_sql": "select 1 / (1 - count(*)) from gates"})));
    super::shut(&stage, "gate").await;
    stage.publish_all("events", [failing("1"), failing("2")]).await;
    for id in ["events:1", "events:2"] {
        failure_kind(api, id).await;
    }
    assert_eq!(api.get("/api/messages/events:1/body").await.expect(200).body, failing("1").body);
    let mended = String::from_utf8(event("2", "/a", json!({"effect": "own"})).body.into()).unwrap();
    api.post("/api/edit/events:2", json!({"message_body": mended})).await.expect(202);
    super::until_at_least(&stage, 1, "select count(*) from effects").await;
    super::open(&stage, "gate").await;
    replay(api, "events:1").await;
    ends_as(api, "events:1", "Completed", 1).await;
    ackwell_tests::until("both to be resolved", async || get(api, "/api/errors?status=unresolved").await == json!([]))
        .await;
}

#[tokio::test]
async fn what_does_not_fit_becomes_a_failure_and_runs_once_the_mapping_is_mended() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "in").await;
    let settings =
        |pointer| format!("[[sources]]\nqueue = 'in'\naggregate = {{ pointer = '{pointer}' }}\nbody = '/data'");
    let worker = start(&stage, &settings("/order")).await;
    let message = |id, body: Vec<u8>| Message::json(id, STEP, body);
    let mut bomb = message("bomb", gzip(&vec![b' '; 1 << 20]).repeat(1000));
    bomb.properties.content_encoding = Some("gzip".into());
    let bad = [
        (bomb, "expands to more than"),
        (message("bytes", b"{\xff\0".into()), "`aggregate`"),
        (message("other", br#"{"o":1,"data":{}}"#.into()), "`/order`"),
    ];
    stage.publish_all("in", bad.iter().map(|(message, _)| message)).await;
    stage.publish("in", &message("good", br#"{"order":1,"data":{}}"#.into())).await;
    ends_as(&worker.api, "in:good", "Completed", 1).await;
    for (message, cause) in &bad {
        let id = str::from_utf8(message.id().unwrap()).unwrap();
        failure_kind(&worker.api, id).await;
        let failure = get(&worker.api, &format!("/api/errors/{id}")).await;
        assert_says(&failure["processing_attempts"][0]["failure_details"]["exception"]["message"], cause);
        let kept = sqlx::query_scalar::<_, bool>("select count(*) = 1 from ackwell.failure_attempts where body = $1");
        assert!(kept.bind(&message.body[..]).fetch_one(stage.db()).await.unwrap(), "{id}");
    }
    worker.running.stop().await.unwrap();
    let worker = start(&stage, &settings("/o")).await;
    replay(&worker.api, "other").await;
    assert_eq!(ends_as(&worker.api, "in:other", "Completed", 1).await["aggregate"], "1");
}

#[tokio::test]
async fn messages_with_no_id_each_run_and_a_copied_id_is_not_their_own() {
    let stage = scripted::stage().await;
    for queue in ["plain", "bus"] {
        declare_classic(&stage, queue).await;
    }
    let sources =
        format!("[[sources]]\nqueue = 'plain'\ntype = '{STEP}'\n[[sources]]\nqueue = 'bus'\nformat = 'masstransit'");
    let worker = start(&stage, &sources).await;
    stage
        .publish_all("plain", [0; 3].map(|_| Message { body: r#"{"effect": "own"}"#.into(), ..Message::default() }))
        .await;
    let envelope = |id: &str| {
        let urn = format!("urn:message:{}", STEP.replace('.', ":"));
        let body = json!({"messageId": id, "messageType": [urn], "message": {"effect": "own"}});
        let mut message = Message { body: body.to_string().into(), ..Message::default() };
        message.headers.extend([(names::MESSAGE_ID, "copied"), (names::DELAY, "1h")]);
        message
    };
    stage.publish_all("bus", ["m1", "m2"].map(envelope)).await;
    each_commits_once(&stage, &worker.api, 5).await;
    ends_as(&worker.api, "bus:m2", "Completed", 1).await;
}

/// Each takes long to decompress. In one batch they would outlast its transaction, again and again.
#[tokio::test]
async fn messages_that_expand_greatly_are_taken_a_few_at_a_time() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "in").await;
    start(&stage, "").await.running.stop().await.unwrap();
    let body = bytes::Bytes::from(gzip(&vec![b' '; 1 << 20]).repeat(65));
    let bomb = |n: u8| {
        let mut message = Message::json(&n.to_string(), STEP, body.clone());
        message.properties.content_encoding = Some("gzip".into());
        message
    };
    stage.publish_all("in", (0..8).map(bomb).chain([writing("good", None)])).await;
    let record = "create table writes (tx xid8);
                  create function note() returns trigger language plpgsql as
                      'begin insert into public.writes values (pg_current_xact_id()); return null; end';
                  create trigger note after insert on ackwell.outbox for each row
                      when (new.routing_key like '%failures') execute function note()";
    super::sql(&stage, record).await;
    let worker = start(&stage, "sources = [{ queue = 'in' }]").await;
    ends_as(&worker.api, "in:good", "Completed", 1).await;
    super::until_at_least(&stage, 8, "select count(*) from writes").await;
    assert!(super::number(&stage, "select count(distinct tx) from writes").await >= 3);
}

#[tokio::test]
async fn an_amqp_priority_is_left_to_the_sources_queue() {
    let stage = scripted::stage().await;
    declare_classic(&stage, "in").await;
    let worker = start(&stage, "[[sources]]\nqueue = 'in'").await;
    let mut urgent = writing("urgent", Some("a"));
    urgent.properties.priority = Some(9);
    stage.publish_all("in", [writing("first", Some("a")), urgent]).await;
    each_commits_once(&stage, &worker.api, 2).await;
}
