//! States that another version of the code has written.

use super::*;

#[tokio::test]
async fn an_old_state_is_upgraded_on_loading_and_a_new_one_is_left_to_a_newer_worker() {
    let stage = scripted::stage().await;
    let old = start(&stage, "commands.max_attempts = 1").await;
    tell(&stage, &old.api, message("1", START, "a", json!({}))).await;
    old.running.stop().await.unwrap();

    let new = start_at::<3>(&stage, "").await;
    tell(&stage, &new.api, message("2", NEXT, "a", json!({}))).await;
    assert_eq!(has_seen(&new.api, "a", &["1", "from 1", "from 2", "2"]).await["version"], 3);
    new.running.stop().await.unwrap();

    let old = start(&stage, "commands.max_attempts = 1").await;
    stage.publish(QUEUE, &message("3", NEXT, "a", json!({}))).await;
    assert_says(&waits_for(&old.api, "3", "Unreachable").await["detail"], "version 3, and this worker knows only 1");
    // The old worker goes on with other sagas, and with the same type.
    tell(&stage, &old.api, message("b-1", START, "b", json!({}))).await;
    tell(&stage, &old.api, message("b-2", NEXT, "b", json!({}))).await;
    let _new = start_at::<3>(&stage, "").await;
    ends_as(&old.api, "3", "Completed", 1).await;
    has_seen(&old.api, "a", &["1", "from 1", "from 2", "2", "3"]).await;
}

#[tokio::test]
async fn a_state_that_does_not_decode_fails_that_sagas_message_alone() {
    let stage = scripted::stage().await;
    let worker = start_at::<2>(&stage, "").await;
    let api = &worker.api;
    for (key, version, cause) in [("same", 2, "field `seen`"), ("older", 1, "`seen` is no list")] {
        tell(&stage, api, message(key, START, key, json!({}))).await;
        let spoil = format!(
            r#"update ackwell.sagas set state = '{{"seen": 7}}', state_version = {version} where key = '{key}'"#
        );
        sql(&stage, &spoil).await;
        stage.publish(QUEUE, &message(cause, NEXT, key, json!({}))).await;
        assert_says(&ends_as(api, cause, "Failed", 1).await["error"], cause);
        assert_eq!(failure_kind(api, cause).await, "Ackwell.UnreadableSagaState");
    }
    tell(&stage, api, message("sound", START, "sound", json!({}))).await;
}

#[tokio::test]
async fn a_number_in_the_state_keeps_every_digit() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let state = "select substring(state from '\"ratio\":(.*)}') from ackwell.sagas order by key";
    let keys = Vec::from_iter((1..40).map(|n| format!("{n:02}")));
    let start = |(n, key): (usize, &String)| message(key, START, key, json!({"ratio": [n + 1, 41]}));
    stage.publish_all(QUEUE, keys.iter().enumerate().map(start)).await;
    stage.publish_all(QUEUE, keys.iter().map(|key| message(&format!("next-{key}"), NEXT, key, json!({})))).await;
    assert_eq!(api.all_ended(78).await["completed"], 78);
    assert_eq!(texts(&stage, state).await, Vec::from_iter((1..40).map(|n| (f64::from(n) / 41.0).to_string())));
}

/// A worker on which the type that starts the saga has a handler like any other.
async fn start_with_plain_handler(stage: &Stage) -> Started {
    #[derive(serde::Deserialize)]
    struct Plain {}
    impl ackwell::Command for Plain {
        const TYPE: &str = START;
    }
    stage.start(ackwell::Worker::new().handle(async |_: Plain, _| Ok("plain")), "").await
}

#[tokio::test]
async fn a_handler_that_is_not_the_sagas_never_runs_what_was_recorded_for_the_saga() {
    let stage = scripted::stage().await;
    let old = start_with_plain_handler(&stage).await;
    // The sender's own aggregate is no saga's, whatever its name.
    let named = with_header(message("named", START, "x", json!({})), "ackwell-aggregate", "saga:Tally:x");
    assert_eq!(tell(&stage, &old.api, named).await["result"], "plain");

    let new = start(&stage, "").await;
    stage.publish_all(QUEUE, (0..40).map(|n| message(&n.to_string(), START, &n.to_string(), json!({})))).await;
    assert_eq!(new.api.all_ended(41).await["completed"], 41);
    assert_eq!(number(&stage, "select count(*) from ackwell.sagas").await, 40);

    // Once the type has left the saga for good, what remains fails, and its replay is an ordinary command.
    post(&new.api, &format!("/api/command-types/{START}/pause")).await;
    stage.publish(QUEUE, &message("left", START, "left", json!({}))).await;
    waits_for(&new.api, "left", "Pause").await;
    new.running.stop().await.unwrap();
    old.running.stop().await.unwrap();
    let plain = start_with_plain_handler(&stage).await;
    post(&plain.api, &format!("/api/command-types/{START}/resume")).await;
    assert_says(&ends_as(&plain.api, "left", "Failed", 0).await["error"], "recorded for the saga `Tally`");
    replay(&plain.api, "left").await;
    assert_eq!(ends_as(&plain.api, "left", "Completed", 1).await["result"], "plain");
}
