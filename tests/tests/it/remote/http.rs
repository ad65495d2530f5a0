//! What an HTTP handler is told, and what its answers mean.

use std::time::Duration;

use ackwell::Worker;
use ackwell_messages::{HeaderValue, Message, names};
use ackwell_tests::{Stage, WorkerProcess};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use super::{QUEUE, error, job, server::Server, settings, start, summary};

#[tokio::test]
async fn the_request_has_the_body_and_tells_about_the_command() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let handler = format!("{}\naggregate = '/n'\nheaders = {{ Authorization = 'Bearer abc' }}", server.setting());
    let worker = start(&stage, &handler).await;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let mut plain = job("50%2F", "\u{FEFF}{\"n\": 100000000000000000001, \"p\": 1.10}");
    plain.headers.extend([("tenant", "north"), (names::TRACEPARENT, trace)]);
    let mut odd = Message::json("a\r\nb: ë\0", "Job", &b"\xFF\0"[..]);
    odd.headers.extend([
        ("a b", &b"\xFF\xFE\0\n"[..]),
        ("huge", &[b'x'; 100_000]),
        (names::CONTENT_TYPE, b"image/png"),
    ]);
    odd.properties.message_id = None;
    odd.headers.set_value(b"void", HeaderValue::new(b'V', &[]).unwrap());
    odd.headers.set(names::AGGREGATE, "odd");
    let mut empty = job("empty", "");
    empty.headers.set(names::AGGREGATE, "empty");
    stage.publish_all(QUEUE, [plain.clone(), odd.clone(), empty, job("alone", r#"{"n": null}"#)]).await;
    assert_eq!(worker.api.all_ended(4).await["completed"], 4);

    let seen = &server.seen("50%2F")[0];
    assert_eq!(seen.body, plain.body);
    for (name, value) in [
        ("Ackwell-Command-Type", "Job"),
        ("Ackwell-Attempt", "1"),
        ("Ackwell-Aggregate", "100000000000000000001"),
        ("Idempotency-Key", "50%2F"),
        ("traceparent", trace),
        ("Ackwell-Header-tenant", "north"),
        ("Ackwell-Header-NServiceBus.MessageId", "50%2F"),
        ("Content-Type", "application/json"),
        ("Authorization", "Bearer abc"),
    ] {
        assert_eq!(seen.header(name), Some(value), "{name}");
    }
    let seen = &server.seen(r"a\x0D\x0Ab: \xC3\xAB\x00")[0];
    assert_eq!(seen.body, odd.body);
    for (name, value) in [
        ("Ackwell-Header-a%20b", Some(r"\xFF\xFE\x00\x0A")),
        ("Content-Type", Some("image/png")),
        ("Ackwell-Omitted-Headers", Some("1")),
        ("Ackwell-Header-huge", None),
        ("Ackwell-Header-void", None),
    ] {
        assert_eq!(seen.header(name), value, "{name}");
    }
    assert_eq!(server.seen("alone")[0].header("Ackwell-Aggregate"), None);
    assert_eq!(server.seen("empty")[0].header("Content-Length"), Some("0"));
}

#[tokio::test]
async fn each_status_has_its_outcome() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &format!("{}\nmax_attempts = 2", server.setting())).await;
    // Each status is answered twice, and then 200.
    let rows: [(&[u16], &str, &[&str]); _] = [
        (&[200, 201, 202, 204], "Completed 1 0", &["1"]),
        (&[429, 503, 401, 403, 502], "Completed 1 0", &["1", "1", "1"]),
        (&[409], "Completed 1 2", &["1", "1", "1"]),
        (&[400, 410, 422], "Failed 1 0", &["1"]),
        (&[404, 408, 500, 504, 302, 307], "Failed 2 0", &["1", "2"]),
    ];
    let elsewhere = format!("{}/elsewhere", server.url);
    let answers = |status| json!([{"status": status, "times": 2, "body": "why", "headers": [["Location", elsewhere]]}]);
    for (statuses, outcome, attempts) in rows {
        // One at a time, as the refusals of several commands would rest the type.
        for (status, id) in statuses.iter().map(|status| (status, status.to_string())) {
            stage.publish(QUEUE, &job(&id, answers(status))).await;
            assert_eq!(summary(&worker.api.ended(&id).await), outcome, "{id}");
            let seen = server.seen(&id);
            assert_eq!(seen.iter().filter_map(|seen| seen.header("Ackwell-Attempt")).collect::<Vec<_>>(), attempts);
        }
    }
    assert_eq!(error(&worker.api.ended("410").await), format!("{} answered 410 Gone: why", server.url));
    assert!(error(&worker.api.ended("307").await).ends_with("redirects are not followed"));
}

#[tokio::test]
async fn an_answer_that_never_ends_is_bounded_in_time_and_size() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let url = server.setting();
    let hasty = format!("[[handlers]]\ntype = 'Hasty'\n{url}\nmax_attempts = 1\ntimeout = '2s'");
    let worker = start(&stage, &format!("{url}\nmax_attempts = 1\n{hasty}")).await;
    let rows = [
        ("Hasty", json!({"body": "{", "then": "silence"}), "did not finish within 2s"),
        ("Job", json!({"body": "{", "then": "break"}), "gave no whole answer"),
        ("Job", json!({"body": "{\"result\": \"", "then": "flood"}), "over the limit of 18 MiB"),
        ("Job", json!({"status": 500, "body": "é", "then": "flood"}), "500 Internal Server Error: éxxx"),
        ("Job", json!({"status": 400, "body": "no", "then": "silence"}), "400 Bad Request"),
    ];
    let message = |(kind, answer, said): &(&str, Value, &str)| Message::json(said, kind, json!([answer]).to_string());
    stage.publish_all(QUEUE, rows.iter().map(message)).await;
    stage.publish(QUEUE, &job("download", json!([{"body": "%PDF", "then": "flood"}]))).await;
    for (.., said) in rows {
        let ended = worker.api.ended(said).await;
        assert_eq!(summary(&ended), "Failed 1 0");
        assert!(error(&ended).contains(said) && error(&ended).len() < 2000, "{ended}");
    }
    assert_eq!(summary(&worker.api.ended("download").await), "Completed 1 0");
}

#[tokio::test]
async fn commands_wait_for_a_handler_that_is_down_and_no_secret_or_proxy_is_involved() {
    let (stage, proxy, socket) = (Stage::new().await, Server::start().await, TcpSocket::new_v4().unwrap());
    // The port is taken, but nothing listens yet.
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let handler = format!(
        "url = 'http://app:s3%40cret-1@{address}/hooks/cret-2-0123456789?key=s3%40cret-3'\nmax_attempts = 1
         headers = {{ Authorization = 'Bearer s3cret-4' }}"
    );
    let settings = stage.settings(&format!("log.level = 'ackwell=debug'\n{}", settings(&handler)));
    let worker = WorkerProcess::spawn_with(env!("CARGO_BIN_EXE_stock"), &settings, |command| {
        command
            .env("http_proxy", &proxy.url)
            .env("ALL_PROXY", &proxy.url)
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
    });
    let api = worker.ready().await;
    stage.publish_all(QUEUE, [job("one", "{}"), job("echo", json!([{"status": 500, "body": "no $request"}]))]).await;
    let logged = worker.logged("handler.unreachable").await;
    assert!(logged["reason"].as_str().unwrap().starts_with(&format!("cannot connect to http://{address}: ")));
    let waiting = api.command_when("one", "to wait", |command| command["waiting_for"]["reason"] == "Unreachable").await;

    let server = Server::on(socket.listen(16).unwrap());
    assert_eq!(summary(&api.ended("one").await), "Completed 1 0");
    let echoed = api.ended("echo").await;
    assert!(error(&echoed).contains("no /hooks/[secret]?key=[secret]"), "{echoed}");
    assert_eq!((server.seen("one").len(), proxy.seen("one").len()), (1, 0));
    assert_eq!(worker.terminate().await, Some(0));
    let shown = format!("{waiting}{echoed}{}", worker.log_text());
    assert!(!shown.contains("cret-"), "{shown}");
}

#[tokio::test]
async fn credentials_in_the_url_are_masked_in_the_form_in_which_they_are_sent() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &server.setting().replace("://", "://app:s3%40cret-1@")).await;
    stage.publish(QUEUE, &job("echo", json!([{"status": 400, "body": "no $request"}]))).await;
    let echoed = worker.api.ended("echo").await;
    assert_eq!(server.seen("echo")[0].header("authorization"), Some("Basic YXBwOnMzQGNyZXQtMQ=="));
    assert!(error(&echoed).contains("Basic [secret]"), "{echoed}");
}

#[tokio::test]
async fn retry_after_is_honoured_in_both_forms_and_capped() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &server.setting()).await;
    let in_two_hours = (Utc::now() + TimeDelta::hours(2)).format("%a, %d %b %Y %T GMT").to_string();
    let rows = [(429, "3600", 1), (503, in_two_hours.as_str(), 2), (429, "99999999999999999999", 24)];
    let later = |status, wait| job(wait, json!([{"status": status, "headers": [["Retry-After", wait]]}]));
    stage.publish(QUEUE, &later(429, "soon")).await;
    assert_eq!(summary(&worker.api.ended("soon").await), "Completed 1 0");
    stage.publish_all(QUEUE, rows.iter().map(|(status, wait, _)| later(*status, *wait))).await;
    for (_, wait, hours) in rows {
        let put_off = |command: &Value| command["waiting_for"]["reason"] == "Later";
        let command = worker.api.command_when(wait, "to be put off", put_off).await;
        let until: DateTime<Utc> = command["waiting_for"]["until"].as_str().unwrap().parse().unwrap();
        assert!((until - Utc::now() - TimeDelta::hours(hours)).abs() < TimeDelta::minutes(5), "{command}");
        assert_eq!(summary(&command), "Waiting 0 0");
    }
}

#[tokio::test]
async fn being_put_off_1200_times_does_not_lengthen_the_wait_after_a_failure() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let settings = settings(&format!("{}\nretry_delay = '10m'", server.setting()));
    let worker = stage.start(Worker::new(), &settings).await;
    let answers = json!([{"status": 429, "headers": [["Retry-After", "0"]], "times": 1200}, {"status": 500}]);
    stage.publish(QUEUE, &job("one", answers)).await;
    // It takes 1,200 commits in a row, so the deadline is for each hundred.
    for count in (100..=1200).step_by(100) {
        ackwell_tests::until("100 more requests", async || server.seen("one").len() >= count).await;
    }
    let command = worker.api.command_when("one", "to fail once", |command| command["attempts"] == 1).await;
    let seen = server.seen("one");
    assert_eq!((seen.len(), seen[1200].header("Ackwell-Attempt")), (1201, Some("1")));
    let until: DateTime<Utc> = command["waiting_for"]["until"].as_str().unwrap().parse().unwrap();
    let wait = (until - Utc::now()).to_std().unwrap() + seen[1200].at.elapsed();
    assert!((Duration::from_secs(449)..Duration::from_secs(810)).contains(&wait), "{wait:?}");
}
