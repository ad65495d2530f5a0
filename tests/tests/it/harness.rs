//! The harness does what other tests rely on.

use std::{fs, time::Duration};

use ackwell_messages::{HeaderValue, Message};
use ackwell_tests::{Capture, Proxy, Stage, WorkerProcess, eventually_within, until};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

#[tokio::test]
async fn a_stage_is_private_and_is_removed_afterwards() {
    let (one, other) = tokio::join!(Stage::new(), Stage::new());
    sqlx::query("CREATE TABLE notes ()").execute(one.db()).await.unwrap();
    one.declare_queue("notes").await;

    assert!(one.queue_exists("notes").await);
    assert!(!other.queue_exists("notes").await);
    assert!(sqlx::query("SELECT FROM notes").execute(other.db()).await.is_err());

    let name = one.name().to_owned();
    drop(one);
    let host = format!("/api/vhosts/{name}");
    until("the virtual host to go", async || other.management().get(&host).await.status == 404).await;
    until("the database to go", async || {
        let found = sqlx::query("SELECT FROM pg_database WHERE datname = $1").bind(&name);
        found.fetch_optional(other.db()).await.unwrap().is_none()
    })
    .await;
}

#[tokio::test]
async fn messages_keep_their_order_their_header_types_and_their_bytes() {
    let stage = Stage::new().await;
    stage.declare_queue("notes").await;
    let mut typed = Message::json("typed", "Note", "{}");
    typed.headers.set_value(b"count", HeaderValue::new(b'l', &7i64.to_be_bytes()).unwrap());
    typed.headers.set("binary", b"\xFF\xFE\x00");
    let mut odd = Message::json("odd", "Note", vec![7; 200_000]);
    odd.properties.correlation_id = Some(Bytes::from_static(b"\xFF"));

    stage.publish_all("notes", [&typed, &Message::default()]).await;
    stage.publish_raw("notes", &odd).await;
    assert_eq!((stage.depth("notes").await, stage.consumers("notes").await), (3, 0));

    let first = stage.receive("notes").await;
    assert_eq!(first.properties, typed.properties);
    assert_eq!(first.headers.get("count").map(|value| (value.kind(), value.integer())), Some((b'l', Some(7))));
    assert_eq!(first.headers.get("binary").unwrap().bytes().unwrap(), b"\xFF\xFE\x00");
    assert_eq!(stage.receive("notes").await.id(), None);
    let last = stage.receive_raw("notes").await;
    assert_eq!((last.properties, last.body), (odd.properties, odd.body));
    assert_eq!(stage.try_receive("notes").await, None);

    stage.delete_queue("notes").await;
    assert!(!stage.queue_exists("notes").await);
}

#[tokio::test]
async fn a_tests_settings_are_merged_into_the_stages() {
    let stage = Stage::new().await;
    let merged = stage.settings("amqp_url = ['a', 'b\"']\n[http]\nlimit = 1\n[[handlers]]\nheavy = true");
    let expected = json!({
        "database_url": stage.database_url(),
        "amqp_url": ["a", "b\""],
        "http": { "listen": "127.0.0.1:0", "limit": 1 },
        "handlers": [{ "heavy": true }],
    });
    assert_eq!(toml::from_str::<Value>(&merged).unwrap(), expected);
}

#[tokio::test]
#[should_panic(expected = "in vain for: the impossible")]
async fn a_wait_that_fails_says_what_it_was_for() {
    eventually_within(Duration::from_millis(20), "the impossible", async || None::<()>).await;
}

#[tokio::test]
async fn the_proxy_stalls_half_closes_cuts_refuses_and_heals() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Proxy::before(&format!("tcp://{}", listener.local_addr().unwrap())).await;
    let address = proxy.url().replace("tcp://", "");
    let connect = async || (TcpStream::connect(&address).await.unwrap(), listener.accept().await.unwrap().0);

    let (mut client, mut server) = connect().await;
    proxy.stall();
    server.write_u8(1).await.unwrap();
    assert!(timeout(Duration::from_millis(100), client.read_u8()).await.is_err());
    proxy.heal();
    assert_eq!(client.read_u8().await.unwrap(), 1);

    proxy.half_close();
    assert!(client.read_u8().await.is_err());
    client.write_u8(2).await.unwrap();
    assert_eq!(server.read_u8().await.unwrap(), 2);

    proxy.refuse();
    assert!(server.read_u8().await.is_err());
    assert!(TcpStream::connect(&address).await.unwrap().read_u8().await.is_err());

    proxy.heal();
    let (mut client, mut server) = connect().await;
    server.write_u8(3).await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), 3);
    assert_eq!(proxy.connections(), 3);
}

#[tokio::test]
async fn a_worker_process_gets_its_settings_and_gives_its_log_and_exit_code() {
    // Given the arguments `worker --config FILE`, a shell runs the script `worker`.
    let folder = tempfile::tempdir().unwrap();
    let script = r#"trap 'exit 3' TERM
        echo "{\"event\": \"http.listening\", \"address\": \"$(cat "$2")\"}" >&2
        while :; do sleep 0.1; done"#;
    fs::write(folder.path().join("worker"), script).unwrap();
    let worker = WorkerProcess::spawn_with("/bin/sh", "127.0.0.1:1", |command| {
        command.current_dir(&folder);
    });

    assert_eq!(worker.api().await.url(), "http://127.0.0.1:1");
    assert_eq!(worker.terminate().await, Some(3));
    assert_eq!(worker.logs("http.listening").len(), 1);
}

#[test]
fn a_capture_keeps_its_header_types() {
    let Capture { queue, message } = Capture::parse(
        r#"{"queue": "q", "properties": {"type": "Note"}, "headers": {"a": "b", "n": 5},
            "header_types": {"n": "long-long-int"}, "body_base64": "e30="}"#,
    );
    assert_eq!((&*queue, message.types(), &message.body[..]), ("q", Some(&b"Note"[..]), &b"{}"[..]));
    assert_eq!(message.headers.get("n").unwrap().kind(), b'l');
}
