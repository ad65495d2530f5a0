//! Looking at schedules, and pausing, resuming and triggering them.

use super::*;
use crate::access::{ADMIN, READER, WRITER, tokens};

#[tokio::test]
async fn the_next_times_are_in_utc_and_follow_the_zones_clocks() {
    let stage = scripted::stage().await;
    let in_berlin = |name, cron| schedule(name, cron, "timezone = 'Europe/Berlin'");
    let worker = start(&stage, &(in_berlin("quarterly", "*/15 * * * *") + &in_berlin("nightly", "30 2 * * *"))).await;
    for (name, from, expected) in [
        ("nightly", "2027-03-26T12:00:00Z", "27 01:30, 28 01:00, 29 00:30, 30 00:30, 31 00:30"),
        ("nightly", "2027-10-29T12:00:00Z", "30 00:30, 31 00:30, 01 01:30, 02 01:30, 03 01:30"),
        ("quarterly", "2027-10-31T02:15:00+02:00", "31 00:30, 31 00:45, 31 01:00, 31 01:15, 31 01:30"),
        ("nightly", "9999-12-31T23:59:59Z", ""),
    ] {
        let shown = show(&worker.api, &format!("{name}?from={from}")).await;
        let next = shown["next"].as_array().unwrap().iter().map(|time| time_in(time).format("%d %R").to_string());
        assert_eq!(Vec::from_iter(next).join(", "), expected, "{name} from {from}");
    }
    let listed = worker.api.get("/api/schedules?from=2027-01-01").await.expect(200).json();
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["nightly", "quarterly"]);
    assert_eq!(listed[0]["next"][0], "2027-01-01T01:30:00Z");
    assert!(worker.api.get("/api/schedules/nightly?from=soonish").await.expect(400).text().contains("`from`"));
    for name in ["absent", "%00", "%FF"] {
        worker.api.get(&format!("/api/schedules/{name}")).await.expect(404);
        worker.api.post_empty(&format!("/api/schedules/{name}/pause")).await.expect(404);
    }
}

#[tokio::test]
async fn a_pause_outlives_restarts_and_edits_and_its_ticks_are_never_sent() {
    let (stage, nightly) = (scripted::stage().await, Nightly::new());
    let settings = |result| schedule("nightly", &nightly.cron, &format!("catch_up = 'all'\nbody.result = {result}"));
    let worker = start(&stage, &settings(1)).await;
    assert_eq!(steer(&worker.api, "nightly", "pause").await["paused"], true);
    worker.running.stop().await.unwrap();
    start_and_stop(&stage, &settings(2)).await;
    let_days_pass(&stage, 3).await;

    let worker = start(&stage, &settings(2)).await;
    assert_eq!(show(&worker.api, "nightly").await["paused"], true);
    assert_eq!(steer(&worker.api, "nightly", "resume").await["paused"], false);
    let_days_pass(&stage, 1).await;
    assert_eq!(until_ticks(&stage, 1).await, nightly.last(1));
    assert_eq!(show(&worker.api, "nightly").await["skipped"], 0);
}

#[tokio::test]
async fn steering_needs_a_writer_and_is_audited_and_a_trigger_works_during_a_pause() {
    let stage = scripted::stage().await;
    let worker = start(&stage, &(tokens() + &schedule("nightly", &Nightly::new().cron, "body.result = 7"))).await;
    let [reader, writer, admin] = [READER, WRITER, ADMIN].map(|token| worker.api.with_token(token));
    for action in ["pause", "trigger", "resume"] {
        reader.post_empty(&format!("/api/schedules/nightly/{action}")).await.expect(403);
    }
    let before = show(&reader, "nightly").await;
    assert_eq!([&before["paused"], &before["last"]], [&json!(false), &Value::Null]);

    steer(&writer, "nightly", "pause").await;
    let triggered = [steer(&writer, "nightly", "trigger").await, steer(&writer, "nightly", "trigger").await];
    for answer in &triggered {
        assert_eq!(reader.ended(answer["id"].as_str().unwrap()).await["result"], 7);
    }
    let after = steer(&writer, "nightly", "resume").await;
    assert_eq!([&after["last"]["command_id"], &after["next"]], [&triggered[1]["id"], &before["next"]]);
    assert_eq!([&after["last"]["triggered"], &after["last"]["status"]], [&json!(true), &json!("Completed")]);
    assert_eq!(ticks(&stage).await.len(), 2);

    let audit = admin.get("/api/audit").await.expect(200).json();
    let by_writer = audit.as_array().unwrap().iter().rev().filter(|entry| entry["actor"] == "the writer");
    let actions = Vec::from_iter(by_writer.map(|entry| json!([entry["action"], entry["target"]])));
    let expected = ["pause", "trigger", "trigger", "resume"].map(|verb| json!([format!("schedule.{verb}"), "nightly"]));
    assert_eq!(actions, expected);
}
