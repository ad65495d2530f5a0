//! Settings, and queues and exchanges that are not there.

use ackwell::Settings;
use ackwell_messages::Route;
use ackwell_tests::{scripted, until};
use lapin::{ExchangeKind, options::ExchangeDeclareOptions};
use serde_json::json;

use super::writing;
use crate::commands::{ends_as, not_ready, ready, spawn, start};

#[tokio::test]
async fn a_queue_is_left_to_its_publisher_and_consumed_whenever_it_exists() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "[[sources]]\nqueue = 'in'").await;
    for id in ["1", "2"] {
        assert!(!stage.queue_exists("in").await);
        stage.declare_queue_with("in", json!({"x-max-priority": 5})).await;
        stage.publish("in", &writing(id, None)).await;
        ends_as(&worker.api, &format!("in:{id}"), "Completed", 1).await;
        stage.delete_queue("in").await;
    }
    ready(&worker.api).await;
}

#[tokio::test]
async fn a_worker_is_ready_once_its_queue_is_bound() {
    let stage = scripted::stage().await;
    let api = spawn(&stage, "[[sources]]\nqueue = 'in'\nexchange = 'shop'");
    let (api, _process) = (api.api().await, api);
    not_ready(&api, "`shop`").await;
    let (channel, durable) = (stage.channel().await, ExchangeDeclareOptions { durable: true, ..Default::default() });
    channel.exchange_declare("shop".into(), ExchangeKind::Fanout, durable, Default::default()).await.unwrap();
    ready(&api).await;
    for id in ["1", "2"] {
        stage.publish_to(&Route { mandatory: true, ..Route::event("shop", "") }, [writing(id, None)]).await;
        ends_as(&api, &format!("in:{id}"), "Completed", 1).await;
        stage.delete_queue("in").await;
        until("the queue to be back", async || stage.queue_exists("in").await && stage.consumers("in").await == 1)
            .await;
    }
}

#[test]
fn a_wrong_source_stops_the_start_and_is_named() {
    for (source, cause) in [
        ("format = 'celery'", "queue"),
        ("queue = ''", "sources[0].queue"),
        ("queue = 'ackwell.commands'", "ackwell.commands"),
        ("queue = 'error'", "error"),
        ("queue = 'a'\n[[sources]]\nqueue = 'a'", "sources[1].queue"),
        ("queue = 'a'\nformat = 'kafka'", "celery"),
        ("queue = 'a'\nrouting_keys = ['a']", "without `exchange`"),
        ("queue = 'a'\nexchange = 'x'\nexchange_type = 'direct'", "routing_keys"),
        ("queue = 'a'\nid = 'always'", "only one would run"),
        ("queue = 'a'\naggregate = '/order'", "{ pointer = \"/order\" }"),
        ("queue = 'a'\ntype = { pointer = 'kind' }", "JSON pointer"),
        ("queue = 'a'\ntype = { headers = 'kind' }", "{ header = \"NAME\" }"),
        ("queue = 'a'\ntype = { header = 'a', pointer = '/a' }", "{ header = \"NAME\" }"),
        ("queue = 'a'\nbody = 'data'", "sources[0].body"),
    ] {
        let error = Settings::from_toml(&format!("[[sources]]\n{source}")).expect_err(source).to_string();
        assert!(error.contains(cause), "`{error}` should name {cause}");
    }
}
