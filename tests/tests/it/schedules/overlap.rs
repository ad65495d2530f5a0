//! Ticks that fall due while the previous tick's command has not finished.

use super::*;

const GATED: &str = "body = { gate = 'shut' }";

async fn stage_with_shut_gate() -> Stage {
    let stage = scripted::stage().await;
    sql(&stage, "insert into gates values ('shut')").await;
    stage
}

async fn until_two_more_are_skipped(api: &Api) -> Value {
    let before = show(api, "often").await["skipped"].as_i64().unwrap();
    show_when(api, "often", "to skip two more", |it| it["skipped"].as_i64().unwrap() >= before + 2).await
}

#[tokio::test]
async fn skip_sends_nothing_until_the_last_command_has_ended() {
    for more in ["", "heavy = true", "queue = 'ackwell.commands'\ndelay = '1500ms'"] {
        let stage = stage_with_shut_gate().await;
        let worker = start(&stage, &schedule("often", EVERY_SECOND, &format!("{GATED}\n{more}"))).await;
        show_when(&worker.api, "often", "to run", |it| it["last"]["status"] == "Running").await;
        let shown = until_two_more_are_skipped(&worker.api).await;
        assert_eq!(ticks(&stage).await, [time_in(&shown["last"]["scheduled_for"])], "{more}");
        let command = worker.api.get(&format!("/api/commands/{}", shown["last"]["command_id"].as_str().unwrap())).await;
        assert_eq!(command.json()["heavy"], more == "heavy = true");
        sql(&stage, "delete from gates").await;
        until_ticks(&stage, 2).await;
    }
}

#[tokio::test]
async fn allow_sends_each_tick() {
    let stage = stage_with_shut_gate().await;
    let more = format!("{GATED}\noverlap = 'allow'\ncatch_up = 'all'");
    let worker = start(&stage, &schedule("often", EVERY_SECOND, &more)).await;
    until_true(&stage, "count(*) >= 3 from runs where ended is null").await;
    assert_eq!(show(&worker.api, "often").await["skipped"], 0);
}

#[tokio::test]
async fn a_triggered_command_counts_as_the_last_one() {
    let stage = stage_with_shut_gate().await;
    let worker = start(&stage, &schedule("often", EVERY_SECOND, GATED)).await;
    let tick = show_when(&worker.api, "often", "to run", |it| it["last"].is_object()).await["last"].take();
    let triggered = steer(&worker.api, "often", "trigger").await;
    let tick = tick["command_id"].as_str().unwrap();
    worker.api.post_empty(&format!("/api/commands/{tick}/cancel")).await.expect(202);
    worker.api.ended(tick).await;
    assert_eq!(until_two_more_are_skipped(&worker.api).await["last"]["command_id"], triggered["id"]);
}

#[tokio::test]
async fn a_tick_that_was_set_aside_does_not_stop_the_next() {
    for more in ["", "heavy = true"] {
        let (stage, nightly) = (Stage::new().await, Nightly::new());
        let handler = format!("handlers = [{{ type = '{STEP}', exec = ['true'], tenant = '/absent' }}]");
        let settings =
            format!("{handler}\n{}", schedule("nightly", &nightly.cron, &format!("catch_up = 'all'\n{more}")));
        let worker = stage.start(ackwell::Worker::new(), &settings).await;
        let_days_pass(&stage, 2).await;
        until_true(&stage, "count(*) = 2 from ackwell.failures").await;
        assert_eq!(show(&worker.api, "nightly").await["last"]["status"], "Failed", "{more}");
        assert!(ticks(&stage).await.is_empty());
    }
}
