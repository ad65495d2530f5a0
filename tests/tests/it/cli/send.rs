//! `send`, as far as the queue.

use ackwell_tests::{Stage, WorkerProcess};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{PROGRAM, Ran, Shell, dead_end, utf16};

const COMMANDS: &str = "ackwell.commands";

#[tokio::test]
async fn a_command_sent_before_any_worker_waits_in_a_queue_that_workers_accept() {
    let stage = Stage::new().await;
    let shell = Shell::with_settings(&stage.settings(""));
    shell.run(&["send", "A.B", "--id", "early"]).await.exits(0).says("no worker");
    assert_eq!(stage.depth(COMMANDS).await, 1);

    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(""));
    worker.ready().await;
}

#[tokio::test]
async fn options_become_headers() {
    let stage = Stage::new().await;
    let options = ["--heavy", "--id", "a/b", "--aggregate", "x-1", "--delay", "2h", "-H", "tenant=a=b"];
    let ran = Shell::with_settings(&stage.settings("")).run(&[&["send", "A.B", "[1.10]"], &options[..]].concat()).await;
    assert_eq!(ran.exits(0).out, "a/b\n");

    let message = stage.receive("ackwell.heavy").await;
    assert_eq!(
        [message.id().unwrap(), message.types().unwrap(), &message.body],
        ["a/b", "A.B", "[1.10]"].map(str::as_bytes)
    );
    let headers = ["ackwell-aggregate", "ackwell-delay", "tenant"].map(|name| message.headers.text(name).unwrap());
    assert_eq!(headers, ["x-1", "7200000ms", "a=b"]);
}

#[tokio::test]
async fn json_files_arrive_as_utf8_and_binary_files_as_they_are() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::new();
    shell.write("ackwell.toml", utf16(&stage.settings("")));
    let (json, binary) = (r#"{"é":10000000000000001}"#, b"\xFF\xFE\x00\xD8\r\n\x00".to_vec());
    for (saved, expected, content_type) in [
        (utf16(json), json.as_bytes(), "application/json"),
        (format!("\u{FEFF}{json}").into(), json.as_bytes(), "application/json"),
        (binary.clone(), &binary, "application/octet-stream"),
    ] {
        shell.write("body", &saved);
        shell.run(&["send", "A", "@body"]).await.exits(0);
        shell.pipe(&saved, &["send", "A", "-", "--raw"]).await.exits(0);
        let message = stage.receive(COMMANDS).await;
        assert_eq!((&message.body[..], message.properties.content_type), (expected, Some(content_type.into())));
        assert_eq!(stage.receive(COMMANDS).await.body, saved);
    }
    shell.write("broken.json", "{\n'a': 1}");
    shell.run(&["send", "A", "@broken.json"]).await.exits(2).says("line 2").says("--raw");
    shell.run(&["send", "A", "@missing"]).await.exits(2).says("cannot read missing");
    assert_eq!(stage.depth(COMMANDS).await, 0);
}

#[tokio::test]
async fn a_half_sent_pipe_says_how_far_it_got_and_goes_on_under_the_same_ids() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::with_settings(&stage.settings(""));
    let ran = shell.pipe(&utf16("1\n\n2\n{oops\n4\n"), &["send", "A", "--jsonl", "-", "--id", "job"]).await.exits(2);
    assert_eq!(
        ran.says("line 4 is not JSON").says("Sent 2 commands").says("--id job --from-line 4").out,
        "job-1\njob-2\n"
    );

    shell.write("lines", "1\n\n2\n3\n4");
    shell.run(&["send", "A", "--jsonl", "lines", "--id", "job", "--from-line", "4"]).await.exits(0);
    for number in 1..=4 {
        let message = stage.receive(COMMANDS).await;
        assert_eq!(
            (message.id().unwrap(), &message.body[..]),
            (format!("job-{number}").as_bytes(), &[b'0' + number][..])
        );
    }
}

#[tokio::test]
async fn a_bad_line_can_be_stepped_over_and_keeps_its_id_free() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::with_settings(&stage.settings(""));
    let args = ["send", "A", "--jsonl", "-", "--id", "job", "--from-line", "3"];
    assert_eq!(shell.pipe(b"1\n{\xFF\n3\n", &args).await.exits(0).out, "job-3\n");
    assert_eq!(stage.receive(COMMANDS).await.body, "3");
}

#[tokio::test]
async fn lines_are_sent_as_they_arrive_even_if_nobody_reads_the_ids() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::with_settings(&stage.settings(""));
    let mut child = shell.command(PROGRAM, &["send", "A", "--jsonl", "-"]).spawn().unwrap();
    drop(child.stdout.take());
    let mut input = child.stdin.take().unwrap();
    for body in ["10", "20"] {
        input.write_all(format!("{body}\n").as_bytes()).await.unwrap();
        assert_eq!(stage.receive(COMMANDS).await.body, body);
    }
    drop(input);
    Ran::of(child).await.exits(0).says("Sent 2 commands");
}

#[tokio::test]
async fn a_command_that_the_broker_does_not_take_is_a_failure() {
    let stage = Stage::new().await;
    let full = json!({ "x-queue-type": "classic", "x-max-length": 1, "x-overflow": "reject-publish" });
    stage.declare_queue_with(COMMANDS, full).await;
    let shell = Shell::with_settings(&stage.settings(""));
    shell.pipe(b"1\n2\n3\n", &["send", "A", "--jsonl", "-"]).await.exits(1).says("full").says("--from-line 2");

    let shell = shell.export("ACKWELL_AMQP_URL", format!("amqp://a:s3cret@{}", dead_end().await));
    assert!(!shell.run(&["send", "A"]).await.exits(5).says("cannot connect").err.contains("s3cret"));
}

#[tokio::test]
async fn a_file_with_a_bad_line_sends_nothing() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::with_settings(&stage.settings(""));
    shell.write("lines", "1\n2\n{oops\n4\n");
    shell.run(&["send", "A", "--jsonl", "lines"]).await.exits(2).says("line 3 is not JSON").says("Nothing was sent");
    assert_eq!(stage.depth(COMMANDS).await, 0);
}

#[tokio::test]
async fn a_body_that_seems_a_mistake_is_sent_only_with_raw() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::with_settings(&stage.settings(""));
    shell.write("order", "{}");
    for (body, cause) in [
        ("{name: Ada}", "is not JSON"),
        ("'{\"a\": 1}'", "is not JSON"),
        ("order", "write @order"),
        ("absent.json", "write @absent.json"),
        ("-", "is empty"),
    ] {
        shell.run(&["send", "A", body]).await.exits(2).says(cause).says("--raw");
    }
    shell.run(&["send", "A", "words", "--content-type", "application/json"]).await.exits(2).says("is not JSON");
    assert_eq!(stage.depth(COMMANDS).await, 0);

    for args in [&["{name: Ada}", "--raw"][..], &["[1] words", "--content-type", "text/plain"], &["plain words"]] {
        shell.run(&[&["send", "A"], args].concat()).await.exits(0);
        assert_eq!(stage.receive(COMMANDS).await.body, args[0]);
    }
}

#[tokio::test]
async fn a_header_may_be_written_as_for_curl_but_not_twice() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    let shell = Shell::with_settings(&stage.settings(""));
    shell.run(&["send", "A", "-H", "a=1", "-H", "a=2"]).await.exits(2).says("twice");
    shell.run(&["send", "A", "--aggregate", "a", "-H", "Ackwell-Aggregate=b"]).await.exits(2).says("twice");
    shell.run(&["send", "A", "-H", "Tenant: a=b"]).await.exits(0);
    assert_eq!(stage.receive(COMMANDS).await.headers.text("Tenant").unwrap(), "a=b");
}

#[tokio::test]
async fn a_time_is_local_and_is_echoed_with_its_zone() {
    let stage = Stage::new().await;
    stage.declare_queue(COMMANDS).await;
    // New York, written so that it needs no time zone database.
    let shell = Shell::with_settings(&stage.settings("")).export("TZ", "EST5EDT,M3.2.0,M11.1.0");
    let due = async || stage.receive(COMMANDS).await.headers.text("ackwell-deliver-at").unwrap().to_string();
    for (typed, echo, expected) in [
        ("2031-03-06 09:00", "2031-03-06 09:00:00 -05:00", "2031-03-06T14:00:00Z"),
        ("Jul 6 2031 9:00 PM", "2031-07-06 21:00:00 -04:00", "2031-07-07T01:00:00Z"),
    ] {
        shell.run(&["send", "A", "--at", typed]).await.exits(0).says(echo);
        assert_eq!(due().await, expected);
    }
    shell.run(&["send", "A", "--at", "tomorrow 09:00"]).await.exits(0).says(" 09:00:00 -0");
    assert!(ackwell_messages::time::parse(&due().await).unwrap() > chrono::Utc::now());

    let shell = shell.export("TZ", "Nowhere/Known");
    shell.run(&["send", "A", "--at", "2031-03-06 09:00"]).await.exits(2).says("TZ=Nowhere/Known");
    shell.run(&["send", "A", "--at", "2031-03-06 09:00Z"]).await.exits(0);
}

#[tokio::test]
async fn wait_ends_with_the_cause_of_a_message_that_is_refused_at_ingestion() {
    let stage = Stage::new().await;
    let handlers = "handlers = [{ type = 'A', exec = ['true'], aggregate = '/order', tenant = '/customer' }]";
    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(handlers));
    let shell = Shell::with_settings(&stage.settings("")).export("ACKWELL_URL", worker.ready().await.url());
    let send = async |body, timeout| shell.run(&["send", "A", body, "--id", "a", "--wait", "--timeout", timeout]).await;

    send("{}", "30s").await.exits(1).says("Ackwell.NoAggregate").says("errors show");
    // The id now has two failures.
    send(r#"{"order": 1}"#, "30s").await.exits(1).says("Ackwell.NoTenant");
    shell.write("lines.jsonl", "{}\n{\"order\": 1, \"customer\": 1}\n{}\n");
    let ran = shell.run(&["send", "A", "--jsonl", "lines.jsonl", "--wait", "--timeout", "30s"]).await;
    assert_eq!(ran.exits(1).says("2 of 3").out, "null\nnull\nnull\n");

    // While a message is still in the broker, the failures of earlier ones with its id say nothing about it.
    let elsewhere = shell.export("ACKWELL_QUEUES__COMMANDS", "unconsumed");
    elsewhere.run(&["send", "A", "{}", "--id", "a", "--wait", "--timeout", "3s"]).await.exits(7);
}
