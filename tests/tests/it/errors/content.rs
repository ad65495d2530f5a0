//! What is shown and searched of a failure: traces, compressed bodies and credentials.

use std::io::Read;

use ackwell_messages::HeaderValue;
use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzEncoder};
use reqwest::Method;

use super::*;
use crate::access::{ADMIN, READER, WRITER, tokens};

fn gzipped(number: usize, body: &str) -> Message {
    let mut bytes = Vec::new();
    GzEncoder::new(body.as_bytes(), Compression::best()).read_to_end(&mut bytes).unwrap();
    let mut message = Message { body: bytes.into(), ..failed(number, "Sales", "no") };
    message.properties.content_encoding = Some("gzip".into());
    message
}

#[tokio::test]
async fn programs_that_print_traces_are_grouped_and_titled_by_the_exception() {
    let handler = "[[handlers]]\ntype = 'Job'\nmax_attempts = 1\nexec = ['sh', '-c', 'cat >&2; exit 1']";
    let scene = Scene::on(Stage::new().await, Worker::new(), handler).await;
    let frame = "  File \"/srv/app/handlers/orders.py\", line 41, in handle\n    return charge(order, customer)\n";
    let errors = ["KeyError: 'customer'", "ValueError: no order 7", "ValueError: no order 8", "TimeoutError"];
    let trace = |error| format!("Traceback (most recent call last):\n{}{error}\n", frame.repeat(4));
    scene.stage.publish_all("ackwell.commands", errors.map(|error| Message::json(error, "Job", trace(error)))).await;
    scene.until_count("", errors.len()).await;

    for classifier in ["cause", "stack"] {
        let mut titles = column(&scene.array(&format!("/api/recoverability/groups/{classifier}")).await, "title");
        titles.sort();
        let expected = ["KeyError: 'customer'", "TimeoutError", "ValueError: no order #"];
        assert_eq!(titles, expected.map(|error| format!("Ackwell.Exit1: {error}")));
    }
    assert_eq!(scene.failure(errors[1]).await["summary"], errors[1]);
}

#[tokio::test]
async fn a_compressed_body_is_shown_searched_edited_and_replayed_as_it_came() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    let body = json!({"filler": "ab".repeat(200_000), "customer": "Lovelace"}).to_string();
    let broken = Message { body: "cut".into(), ..gzipped(3, "") };
    scene.take_in([gzipped(1, &body), gzipped(2, "{}"), broken]).await;

    assert_eq!(scene.listed("q=lovelace").await, ["m-1"]);
    assert!(scene.get("/api/messages/m-1/body").await.text() == body);
    assert_eq!(scene.get("/api/messages/m-1/body?raw=true").await.body, gzipped(1, &body).body);
    assert_eq!(scene.get("/api/messages/m-3/body").await.text(), "cut");
    scene.replay("m-1").await;
    assert_eq!(scene.stage.receive("Sales").await.body, gzipped(1, &body).body);

    scene.post("/api/edit/m-2", json!({"message_body": "[1]"})).await.expect(202);
    let edit = scene.stage.receive("Sales").await;
    assert!(edit.is_compressed() && edit.decoded_body().unwrap() == "[1]");
}

#[tokio::test]
async fn credentials_in_headers_are_masked_below_admin_and_still_go_out_with_a_replay_or_an_edit() {
    let mut scene = Scene::on(Stage::new().await, Worker::new(), &tokens()).await;
    scene.client = Client(scene.with_token(ADMIN));
    let [reader, writer] = [READER, WRITER].map(|token| Client(scene.with_token(token)));
    scene.stage.declare_queue("Sales").await;
    let secret = |number| {
        let mut message = failed(number, "Sales", "no");
        message.headers.extend(["Authorization", "cookie", "X-Api-Key"].map(|name| (name, "hunter2")));
        message.headers.set_value(b"http", HeaderValue::new(b'F', b"\x06CookieS\0\0\0\x07hunter2").unwrap());
        with_header(message, "tenant", "north")
    };
    scene.take_in([secret(1), secret(2)]).await;

    let exported = async |client: &Client| {
        let line = client.json("/api/errors/export?message_id=m-1").await;
        let properties = BASE64_STANDARD.decode(text(&line["attempts"][0]["properties_base64"])).unwrap();
        (String::from_utf8_lossy(&properties).contains("hunter2"), line)
    };
    for (client, sees) in [(&reader, false), (&writer, false), (&scene.client, true)] {
        for path in ["/api/errors/m-1", "/api/messages/search/m-1", "/api/messages/search?q=north"] {
            let shown = client.get(path).await.expect(200).text().into_owned();
            assert!(shown.contains("hunter2") == sees && shown.contains("north"), "{shown}");
        }
        assert_eq!(exported(client).await.0, sees);
        for query in ["q=hunter", "header=Authorization=hunter2"] {
            assert_eq!(client.count(query).await, if sees { 2 } else { 0 }, "{query}");
            assert_eq!(client.json(&format!("/api/errors/counts?{query}")).await["unresolved"] == 2, sees);
            assert_eq!(client.get(&format!("/api/errors/export?{query}")).await.body.is_empty(), !sees);
        }
        assert_eq!(client.count("header=Authorization").await, 2);
    }
    let probe = json!({"action": "archive", "filter": {"q": "hunter"}, "dry_run": true});
    assert_eq!(writer.post("/api/errors/actions", probe).await.expect(200).json()["count"], 0);
    let import = writer.request(Method::POST, "/api/errors/import").body(exported(&writer).await.1.to_string());
    assert_refused(Api::send(import).await, 400, "as an admin");

    writer.replay("m-1").await;
    let mut headers = writer.failure("m-2").await["processing_attempts"][0]["headers"].take();
    headers["tenant"] = "south".into();
    writer.post("/api/edit/m-2", json!({"message_headers": headers})).await.expect(202);
    for tenant in ["north", "south"] {
        let sent = scene.stage.receive("Sales").await;
        assert_eq!(sent.headers.text("tenant").unwrap(), tenant);
        for name in ["Authorization", "cookie", "X-Api-Key", "http"] {
            assert_eq!(sent.headers.get(name), secret(1).headers.get(name), "{name}");
        }
    }
}

#[tokio::test]
async fn failures_that_an_earlier_release_stored_become_searchable_in_the_same_way() {
    // With this retention the sweep runs every five seconds, and not once a minute. A failure that is unresolved never expires.
    let settings = format!("retention.errors = '20s'\n{}", tokens());
    let mut scene = Scene::on(Stage::new().await, Worker::new(), &settings).await;
    scene.client = Client(scene.with_token(READER));
    scene.take_in([with_header(gzipped(1, &"Lovelace ".repeat(50)), "Cookie", "hunter2")]).await;
    let as_migrated =
        "update ackwell.failure_attempts set is_searchable = false, masked_properties = null, decoded_body = null";
    sqlx::query(as_migrated).execute(scene.stage.db()).await.unwrap();
    assert_eq!(scene.count("q=hunter2").await, 0);
    scene.until_count("q=lovelace&header=Cookie", 1).await;
    assert_eq!(scene.count("q=hunter2").await, 0);
}
