//! Conflicts cost no attempt, and wait only where waiting helps.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use ackwell_tests::until;
use serde_json::json;

use super::{Fleet, QUEUE, Waits, append, command, outcome, projected, stream};

#[tokio::test]
async fn a_command_waits_for_a_read_model_that_is_behind() {
    let (fleet, (waits, _guard)) = (Fleet::new("").await, Waits::watch());
    fleet.add("first", "counter-1", json!({})).await;
    let lock = fleet.stop_projector().await;
    append(fleet.stage.db(), "counter-1", 1).await;
    fleet.stage.publish(QUEUE, &command("late", "counter-1", json!({}))).await;
    // Five waits add up to 310 ms.
    until("five conflicts", async || waits.0.lock().unwrap().len() >= 5).await;
    lock.commit().await.unwrap();

    let late = fleet.api.ended("late").await;
    assert_eq!(json!([late["status"], late["attempts"], late["result"]]), json!(["Completed", 1, 3]));
    assert!(late["conflicts"].as_u64().unwrap() >= 5, "{late}");
    for (wait, plain) in waits.take().into_iter().zip([10.0, 20.0, 40.0, 80.0, 160.0]) {
        assert!((plain * 0.75..=plain * 1.25).contains(&wait), "{wait} for {plain}");
    }
}

#[tokio::test]
async fn a_command_outlasts_a_burst_of_outside_appends_with_the_projector_300_ms_behind() {
    let (fleet, (waits, _guard)) = (Fleet::new("").await, Waits::watch());
    fleet.add("first", "counter-1", json!({})).await;
    fleet.hold_projector("perform pg_sleep(0.3)").await;
    append(fleet.stage.db(), "counter-1", 1).await;
    fleet.stage.publish(QUEUE, &command("late", "counter-1", json!({"gated": true}))).await;
    let (began, mut ticks) = (tokio::time::Instant::now(), tokio::time::interval(Duration::from_millis(5)));
    let has_met_it = || !waits.0.lock().unwrap().is_empty() || fleet.probe.runs.load(Relaxed) > 1;
    while began.elapsed() < Duration::from_secs(1) || !has_met_it() {
        ticks.tick().await;
        append(fleet.stage.db(), "counter-1", 1).await;
    }
    let last = append(fleet.stage.db(), "counter-1", 1).await;
    fleet.probe.gate.add_permits(1);

    let late = fleet.api.ended("late").await;
    assert_eq!(json!([late["status"], late["attempts"], late["result"]]), json!(["Completed", 1, last + 2]));
    assert!(late["conflicts"].as_u64().unwrap() > 0, "{late}");
}

#[tokio::test]
async fn a_writer_that_never_stops_brings_a_failure_that_says_conflict() {
    let fleet = Fleet::new("commands.max_conflicts = 11").await;
    let endless = fleet.add("endless", "tally-1", json!({"disturbs": ["tally-1", 1000]})).await;
    assert_eq!(outcome(&endless), json!(["Failed", 0, 12, null]));
    let error = endless["error"].as_str().unwrap();
    assert!(error.contains("conflict") && error.contains("tally-1"), "{error}");
    assert_eq!(fleet.number("select count(command_id) from ackwell.events").await, 0);
}

#[tokio::test]
async fn a_read_model_that_never_catches_up_brings_one_too() {
    let fleet = Fleet::new("commands.max_conflicts = 4").await;
    fleet.add("first", "counter-1", json!({})).await;
    let _lock = fleet.stop_projector().await;
    append(fleet.stage.db(), "counter-1", 1).await;
    let late = fleet.add("late", "counter-1", json!({})).await;
    assert_eq!(outcome(&late), json!(["Failed", 0, 5, null]));
    assert!(late["error"].as_str().unwrap().contains("conflict: `counter-1` is at revision 1"), "{late}");
}

#[tokio::test]
async fn with_the_read_model_caught_up_or_with_none_the_retry_does_not_sleep() {
    let (fleet, (waits, _guard)) = (Fleet::new("").await, Waits::watch());
    for own in ["counter-1", "tally-1"] {
        fleet.probe.runs.store(0, Relaxed);
        let ended = fleet.add(own, own, json!({"disturbs": [own, 3]})).await;
        assert_eq!(outcome(&ended), json!(["Completed", 1, 3, 4]));
        assert_eq!(waits.take(), [0.0; 3]);
    }
}

#[tokio::test]
async fn a_conflict_on_an_aggregate_that_was_only_read_always_waits() {
    let (fleet, (waits, _guard)) = (Fleet::new("").await, Waits::watch());
    let ended = fleet.add("a", "counter-1", json!({"reads": "2", "disturbs": ["counter-2", 2]})).await;
    assert_eq!(outcome(&ended), json!(["Completed", 1, 2, 1]));
    let waits = waits.take();
    assert!(waits.len() == 2 && (7.5..=12.5).contains(&waits[0]) && (15.0..=25.0).contains(&waits[1]), "{waits:?}");
    assert_eq!(stream(&fleet.api, "counter-1").await["revision"], 0);
}

#[tokio::test]
async fn unordered_commands_on_one_stream_each_get_a_revision_of_their_own() {
    let fleet = Fleet::new("").await;
    let commands = (0..8).map(|n| command(&n.to_string(), "", json!({"counter": "1", "gated": true})));
    fleet.stage.publish_all(QUEUE, commands).await;
    until("all to have loaded", async || fleet.probe.runs.load(Relaxed) == 8).await;
    fleet.probe.gate.add_permits(8);
    assert_eq!(fleet.api.all_ended(8).await["completed"], 8);
    for event in stream(&fleet.api, "counter-1").await["events"].as_array().unwrap() {
        let ended = fleet.api.ended(event["command_id"].as_str().unwrap()).await;
        let revision = event["revision"].as_i64().unwrap();
        assert_eq!(ended["result"], revision + 1);
        // Each conflict is owed to an event that did commit.
        assert!((revision.min(1)..=revision).contains(&ended["conflicts"].as_i64().unwrap()), "{ended}");
    }
    assert_eq!(projected(&fleet.api, "counter-1", 7).await["total"], 8);
}

#[tokio::test]
async fn a_refused_command_costs_another_on_its_stream_no_conflict() {
    let fleet = Fleet::new("commands.max_conflicts = 0").await;
    let doomed = command("doomed", "", json!({"counter": "1", "reads": "2", "gated": true}));
    let innocent = command("innocent", "", json!({"counter": "1", "gated": true}));
    for (count, message) in [(1, doomed), (2, innocent)] {
        fleet.stage.publish(QUEUE, &message).await;
        until("it to have loaded", async || fleet.probe.runs.load(Relaxed) == count).await;
    }
    append(fleet.stage.db(), "counter-2", 1).await;
    fleet.probe.gate.add_permits(2);
    assert_eq!(outcome(&fleet.api.ended("doomed").await), json!(["Failed", 0, 1, null]));
    assert_eq!(outcome(&fleet.api.ended("innocent").await), json!(["Completed", 1, 0, 1]));
}

#[tokio::test]
async fn a_stream_that_an_open_transaction_has_locked_holds_up_only_its_own_commands() {
    let fleet = Fleet::new("").await;
    let mut open = fleet.stage.db().begin().await.unwrap();
    append(&mut *open, "counter-1", 1).await;
    fleet.stage.publish(QUEUE, &command("held", "counter-1", json!({}))).await;
    let names_the_lock = |held: &serde_json::Value| held["waiting_for"].to_string().contains("`counter-1` locked");
    fleet.api.command_when("held", "to wait for the lock", names_the_lock).await;
    assert_eq!(outcome(&fleet.add("free", "counter-2", json!({})).await), json!(["Completed", 1, 0, 1]));
    open.rollback().await.unwrap();
    assert_eq!(outcome(&fleet.api.ended("held").await), json!(["Completed", 1, 0, 1]));
}
