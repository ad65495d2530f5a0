//! One command: sending it, and seeing what it holds.

use ackwell_tests::gzip;

use super::*;

#[tokio::test]
async fn a_command_shows_its_content_to_writers_with_credentials_masked_and_its_runs_to_all() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '10ms'
        auth.tokens = [{ name = 'w', role = 'writer', token = 'a-long-enough-writer-token' },
                       { name = 'r', role = 'reader', token = 'a-long-enough-reader-token' }]";
    let worker = start(&stage, settings).await;
    let [writer, reader] =
        ["writer", "reader"].map(|role| worker.api.with_token(&format!("a-long-enough-{role}-token")));
    let body = br#"{"fail": 2, "error": "the ledger is locked", "result": 7}"#;
    let mut message = Message::json("a/1", STEP, gzip(body));
    message.properties.content_encoding = Some("gzip".into());
    message.headers.extend([("Authorization", "Bearer hunter2hunter2"), ("note", "<b>")]);
    stage.publish(QUEUE, &message).await;

    let command = ends_as(&writer, "a/1", "Completed", 3).await;
    assert_eq!([&command["headers"]["note"], &command["result"]], [&json!("<b>"), &json!(7)]);
    assert!(command["headers"]["Authorization"].is_string() && !command.to_string().contains("hunter2"), "{command}");
    let runs =
        Vec::from_iter(command["runs"].as_array().unwrap().iter().map(|run| json!([run["outcome"], run["error"]])));
    let failed = json!(["Failed", "the ledger is locked"]);
    assert_eq!(runs, [failed.clone(), failed, json!(["Completed", null])]);
    assert!(command["runs"][0]["error_type"].is_string(), "{command}");
    assert_eq!(writer.get("/api/commands/a%2F1/body").await.expect(200).body, message.body);
    assert_eq!(writer.get("/api/commands/a%2F1/body?decompress=true").await.body, &body[..]);
    assert_eq!(ids(&writer, "q=LEDGER%20locked").await, ["a/1"]);

    let seen = get(&reader, "/api/commands/a%2F1").await;
    assert_eq!((seen.get("headers"), &seen["runs"]), (None, &command["runs"]));
    for path in ["/api/commands/a%2F1/body", "/api/commands?q=ledger"] {
        reader.get(path).await.expect(403);
    }
    writer.post("/api/erasures", json!({"containing": "the ledger", "dry_run": true})).await.expect(403);
}

#[tokio::test]
async fn a_command_is_sent_over_http_once_and_a_bad_one_is_refused() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let message = json!({"type": STEP, "id": "one", "tenant": "north", "body": {"effect": "buffered"}});
    for _ in 0..2 {
        assert_eq!(api.post("/api/commands", &message).await.expect(202).json(), json!({"id": "one"}));
    }
    let made =
        api.post("/api/commands", json!({"type": STEP, "body": {"effect": "buffered"}})).await.expect(202).json();
    assert_eq!(get(api, "/api/commands/one").await["tenant"], "north");
    ends_as(api, made["id"].as_str().unwrap(), "Completed", 1).await;
    each_commits_once(&stage, api, 2).await;

    for (bad, cause) in [
        (json!({"body": {}}), "type"),
        (json!({"type": STEP, "delai": "1h"}), "delai"),
        (json!({"type": STEP, "delay": "soon"}), "delay"),
        (json!({"type": STEP, "priority": "urgent"}), "priority"),
    ] {
        assert_says(&api.post("/api/commands", bad).await.expect(400).json()["detail"], cause);
    }
    assert_eq!(ids(api, "").await.len(), 2);
}

#[tokio::test]
async fn a_types_series_has_its_outcomes_and_how_long_they_waited_and_ran() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "metrics.sample_interval = '1s'\ncommands.retry_delay = '10ms'").await;
    let api = &worker.api;
    stage.publish_all(QUEUE, numbered(0..8, json!({"sleep_ms": 100}))).await;
    let others = [
        command("retried", STEP, None, json!({"fail": 1})),
        command("failed", STEP, None, json!({"end": "give_up"})),
        command("other", CONTINUING, None, json!({})),
    ];
    stage.publish_all(QUEUE, others).await;
    api.all_ended(11).await;
    let path = "/api/command-types/Test.Step/series?range=2m&points=30";
    let series =
        eventually("the samples", async || Some(get(api, path).await).filter(|it| it["total"]["ended"] == 10)).await;
    let total = &series["total"];
    assert_eq!([&total["completed"], &total["failed"], &total["failed_attempts"]], [9, 1, 2]);
    let points = series["points"].as_array().unwrap();
    assert_eq!(points.iter().map(|point| point["completed"].as_i64().unwrap()).sum::<i64>(), 9);
    for (time, exact) in [
        ("running", "finished_at - started_at from ackwell.command_outcomes o"),
        ("waiting", "case when attempts = 1 then started_at - queued_at end from ackwell.command_outcomes o"),
    ] {
        let statement = format!(
            "select date_part('epoch', percentile_disc(0.5) within group (order by took))
             from (select {exact} join ackwell.commands using (seq) where type = '{STEP}') times (took)"
        );
        let exact: f64 = sqlx::query_scalar(sqlx::AssertSqlSafe(statement)).fetch_one(stage.db()).await.unwrap();
        assert!((total[time]["median_seconds"].as_f64().unwrap() / exact - 1.0).abs() < 0.1, "{time} {exact} {total}");
    }
}
