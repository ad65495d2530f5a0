//! Delivery, the clock and schedules in `ackwell::testing`.

use std::time::Duration;

use ackwell::{
    Command, Context, Envelope, HandlerError, HandlerResult, Schedule, Worker,
    testing::{Outcome, Runs, TestWorker},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

const HOUR: Duration = Duration::from_secs(3600);

/// Its result is the time of its tick, if it is one, and else its text.
#[derive(Serialize, Deserialize)]
struct Say(String);

impl Command for Say {
    const TYPE: &str = "Say";
}

fn say(text: &str) -> Envelope {
    Envelope::from(&Say(text.into()))
}

async fn handle(Say(text): Say, context: Context) -> HandlerResult<String> {
    match &*text {
        "later" => return Err(HandlerError::after(HOUR)),
        "for ever" => context.send(say("for ever"))?,
        "cancel" => context.cancel_key("reminder")?,
        _ => {}
    }
    Ok(context.header("ackwell-scheduled-for").map_or(text, Into::into))
}

#[derive(Serialize, Deserialize)]
struct SendAll;

impl Command for SendAll {
    const TYPE: &str = "SendAll";
}

fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

const START: &str = "2031-03-29T00:00:00Z";

fn kit(worker: Worker) -> TestWorker {
    TestWorker::new(worker.handle(handle)).starting_at(time(START))
}

/// A kit in which a handler has just sent these. Each further `SendAll` sends them again.
async fn after_sending<const N: usize>(messages: [Envelope; N]) -> TestWorker {
    let send_all = move |SendAll, context: Context| {
        std::future::ready(messages.iter().try_for_each(|message| context.send(message.clone())))
    };
    let worker = kit(Worker::new().handle(send_all));
    assert_eq!(worker.run(&SendAll).await.sent.len(), N);
    worker
}

/// Each run as its hour and its result.
fn said(runs: Runs) -> Vec<String> {
    runs.iter().map(|run| format!("{} {}", (run.at - time(START)).num_hours(), run.result::<String>())).collect()
}

#[tokio::test]
async fn commands_run_when_they_are_due_and_others_messages_stay_undelivered() {
    let at_two = say("at").at(time(START) + 2 * HOUR);
    let worker = after_sending([say("delay").delay(3 * HOUR), at_two, say("mail").queue("mail"), say("now")]).await;
    assert_eq!((said(worker.deliver().await), worker.now()), (vec!["0 now".into()], time(START)));
    let undelivered = || Vec::from_iter(worker.undelivered().iter().map(|sent| sent.json::<String>()));
    assert_eq!(undelivered(), ["mail", "at", "delay"]);
    assert_eq!(said(worker.advance(3 * HOUR).await), ["2 at", "3 delay"]);
    assert_eq!(undelivered(), ["mail"]);
}

#[tokio::test]
async fn keys_replace_give_way_and_are_canceled_and_expired_commands_do_not_run() {
    let worker = after_sending([
        say("draft").key("text"),
        say("first").key("once").keep_first(),
        say("final").key("text"),
        say("second").key("once").keep_first(),
        say("other tenant").key("text").tenant("north"),
        say("reminder").key("reminder").delay(HOUR),
        say("cancel"),
        say("stale").delay(2 * HOUR).expires_in(HOUR),
        say("fresh").delay(HOUR).expires_in(2 * HOUR),
    ])
    .await;
    assert_eq!(said(worker.advance(9 * HOUR).await), ["0 final", "0 first", "0 other tenant", "0 cancel", "1 fresh"]);
}

#[tokio::test]
async fn a_debounce_that_never_stops_runs_at_its_maximum() {
    let worker = after_sending([say("index").key("page").delay(2 * HOUR).max_delay(4 * HOUR)]).await;
    for _ in 0..3 {
        assert!(worker.advance(HOUR).await.is_empty());
        worker.run(&SendAll).await;
    }
    assert_eq!(said(worker.advance(9 * HOUR).await), ["4 index"]);
}

#[tokio::test]
async fn a_repeated_id_is_dropped_and_another_body_under_it_fails() {
    let runs = after_sending([say("a").id("1"), say("a").id("1"), say("b").id("1")]).await.deliver().await;
    let refused = Outcome::GaveUp("its id `1` belongs to a command with another type or body".into());
    assert_eq!(Vec::from_iter(runs.iter().map(|run| &run.outcome)), [&Outcome::Completed, &refused]);
}

#[tokio::test]
async fn a_delivered_command_that_asks_for_later_runs_again_until_it_expires_and_a_single_run_does_not() {
    let worker = after_sending([say("later").id("1").expires_in(3 * HOUR)]).await;
    assert_eq!(worker.run(say("later")).await.outcome, Outcome::Later(Some(HOUR)));
    let runs = worker.advance(9 * HOUR).await;
    let runs = Vec::from_iter(runs.iter().map(|run| (&*run.id, (run.at - time(START)).num_hours())));
    assert_eq!(runs, [("1", 0), ("1", 1), ("1", 2)]);
}

#[tokio::test]
#[should_panic = "more than 20 messages fell due, and the last run was a `Say`"]
async fn an_endless_loop_ends_the_test() {
    after_sending([say("for ever")]).await.max_runs(20).deliver().await;
}

#[tokio::test]
#[should_panic = "`1` has completed, so it cannot be replayed"]
async fn a_completed_command_cannot_be_replayed() {
    let worker = kit(Worker::new());
    worker.replay(&worker.run(say("a").id("1")).await).await;
}

#[tokio::test]
async fn each_tick_runs_once_at_its_time_also_when_the_clocks_go_forward() {
    let nightly = Schedule::new("nightly", "30 2 * * *", say("")).timezone("Europe/Berlin");
    let worker = kit(Worker::new().schedule(nightly).schedule(Schedule::new("midnight", "0 0 * * *", say(""))));
    assert!(worker.deliver().await.is_empty());
    assert_eq!(said(worker.advance(24 * HOUR).await), ["1 2031-03-29T01:30:00Z", "24 2031-03-30T00:00:00Z"]);
    assert_eq!(
        said(worker.advance(25 * HOUR).await),
        ["25 2031-03-30T01:00:00Z", "48 2031-03-31T00:00:00Z", "48 2031-03-31T00:30:00Z"]
    );
}

#[tokio::test]
#[should_panic = "more than 20 messages fell due. If"]
async fn ticks_for_another_queue_count_towards_the_bound_too() {
    let worker = kit(Worker::new().schedule(Schedule::new("often", "* * * * * *", say("").queue("mail")))).max_runs(20);
    worker.advance(Duration::from_secs(3)).await;
    assert_eq!(worker.undelivered().len(), 3);
    worker.advance(HOUR).await;
}

#[test]
#[should_panic = "the schedule `nightly`: `Mars` is not a time zone"]
fn a_schedule_that_would_stop_the_start_panics() {
    kit(Worker::new().schedule(Schedule::new("nightly", "30 2 * * *", say("")).timezone("Mars")));
}
