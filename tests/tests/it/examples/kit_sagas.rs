//! Sagas in `ackwell::testing`.

use std::{error::Error, time::Duration};

use ackwell::{
    Command, Context, HandlerError, HandlerResult, Instance, NotFound, Saga, SagaOptions, Worker,
    testing::{Outcome, TestWorker},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

/// Its state is the steps that have committed.
#[derive(Default, Serialize, Deserialize)]
struct Story {
    steps: Vec<String>,
}

impl Saga for Story {
    const TYPE: &str = "Story";
    const VERSION: u32 = 2;

    /// Version 1 was the bare list.
    fn upgrade(_: u32, state: Value) -> Result<Value, Box<dyn Error + Send + Sync>> {
        Ok(json!({"steps": state}))
    }
}

/// A message whose steps tell its handler what to do.
#[derive(Serialize, Deserialize)]
struct Told<const KIND: usize> {
    key: String,
    steps: String,
}

impl<const KIND: usize> Command for Told<KIND> {
    const TYPE: &str = ["Start", "Next", "Due"][KIND];
}

fn start(steps: &str) -> Told<0> {
    Told { key: "a".into(), steps: steps.into() }
}

fn next(steps: &str) -> Told<1> {
    Told { key: "a".into(), steps: steps.into() }
}

fn due(steps: &str) -> Told<2> {
    Told { key: String::new(), steps: steps.into() }
}

/// `set:NAME:HOURS:STEP` sets a timeout whose message has that step.
async fn obey<const KIND: usize>(told: Told<KIND>, story: &mut Instance<Story>, context: Context) -> HandlerResult {
    for step in told.steps.split_whitespace() {
        match Vec::from_iter(step.splitn(4, ':'))[..] {
            ["set", name, hours, step] => story.set_timeout(name, HOUR * hours.parse::<u32>()?, &due(step))?,
            ["cancel", name] => story.cancel_timeout(name),
            ["send", step] => context.send(&next(step))?,
            ["complete"] => story.complete(),
            ["reject"] => return Err(HandlerError::reject("no")),
            ["fail"] if context.attempt() == 1 => return Err("broken".into()),
            _ => story.steps.push(step.to_owned()),
        }
    }
    Ok(())
}

fn kit_with(not_found: NotFound) -> TestWorker {
    let worker = Worker::new()
        .handle_saga(obey::<0>, SagaOptions::starts("/key"))
        .handle_saga(obey::<1>, SagaOptions::key("/key").not_found(not_found))
        .handle_saga(obey::<2>, SagaOptions::timeout());
    TestWorker::new(worker)
}

fn kit() -> TestWorker {
    kit_with(NotFound::Wait)
}

fn steps(worker: &TestWorker) -> String {
    worker.saga::<Story>("a").unwrap().state.steps.join(" ")
}

/// Each as its name and the hours until it is due.
fn pending(worker: &TestWorker) -> Vec<String> {
    let timeouts = worker.saga::<Story>("a").unwrap().timeouts;
    timeouts.iter().map(|timeout| format!("{} {}", timeout.name, timeout.due_in.as_secs() / 3600)).collect()
}

#[tokio::test]
async fn timeouts_fire_once_in_the_order_of_their_times_unless_they_are_moved_or_canceled() {
    let worker = kit();
    let began = worker.now();
    worker.run(&start("set:moved:1:old set:late:4:late set:gone:2:gone set:chain:2:set:link:1:link")).await;
    assert_eq!(pending(&worker), ["moved 1", "gone 2", "chain 2", "late 4"]);
    let first = &worker.saga::<Story>("a").unwrap().timeouts[0];
    assert_eq!((&*first.message_type, first.due_time, &*first.json::<Told<2>>().steps), ("Due", began + HOUR, "old"));

    worker.run(&next("set:moved:5:new cancel:gone")).await;
    assert!(worker.deliver().await.is_empty());
    let runs = worker.advance(4 * HOUR).await;
    assert_eq!(Vec::from_iter(runs.iter().map(|run| (run.at - began).num_hours())), [2, 3, 4]);
    assert_eq!((steps(&worker), pending(&worker)), ("link late".into(), vec!["moved 1".into()]));
    assert_eq!(worker.advance(99 * HOUR).await.len(), 1);
    assert_eq!((steps(&worker), worker.now()), ("link late new".into(), began + 103 * HOUR));
}

#[tokio::test]
async fn a_timeout_that_is_canceled_as_it_falls_due_is_ignored() {
    let worker = kit();
    worker.run(&start("set:first:1:cancel:second set:second:1:second")).await;
    let runs = worker.advance(HOUR).await;
    assert_eq!(runs[1].result::<Value>(), json!({"ignored": "its timeout is no longer pending"}));
    assert_eq!(steps(&worker), "");
}

#[tokio::test]
async fn a_completed_saga_drops_its_timeouts_ignores_messages_and_frees_its_key() {
    let worker = kit();
    worker.run(&start("one set:t:1:never")).await;
    worker.run(&next("two complete")).await;
    assert_eq!(worker.run(&next("late")).await.result::<Value>(), json!({"ignored": "its saga has completed"}));
    let old = worker.saga::<Story>("a").unwrap();
    assert_eq!((old.is_completed, old.state.steps.join(" "), old.timeouts.len()), (true, "one two".into(), 0));

    worker.run(&start("anew")).await;
    assert!(worker.advance(2 * HOUR).await.is_empty());
    let new = worker.saga::<Story>("a").unwrap();
    assert!(new.id != old.id && !new.is_completed && new.state.steps == ["anew"]);
}

#[tokio::test]
async fn a_run_that_does_not_complete_changes_nothing_but_a_rejected_timeout_has_fired() {
    let worker = kit();
    assert_eq!(worker.run(&start("lost reject")).await.outcome, Outcome::Rejected("no".into()));
    assert!(worker.saga::<Story>("a").is_none());
    worker.run(&start("set:rejects:1:reject set:fails:2:fail")).await;
    worker.run(&next("lost cancel:fails complete fail")).await;

    let runs = worker.advance(9 * HOUR).await;
    let outcomes = Vec::from_iter(runs.iter().map(|run| run.outcome.clone()));
    assert_eq!(outcomes, [Outcome::Rejected("no".into()), Outcome::Failed("broken".into())]);
    assert_eq!((steps(&worker), pending(&worker)), (String::new(), vec!["fails 0".into()]));
    assert_eq!(worker.replay(&runs[1]).attempt(2).await.outcome, Outcome::Completed);
    assert_eq!((steps(&worker), pending(&worker)), ("fail".into(), vec![]));
}

#[tokio::test]
async fn messages_that_wait_for_the_start_run_first_and_in_order_once_it_has_committed() {
    let worker = kit();
    for step in ["one", "two"] {
        assert_eq!(worker.run(&next(step)).await.outcome, Outcome::WaitsForSaga);
    }
    assert!(worker.advance(HOUR).await.is_empty());
    worker.run(&start("start send:sent")).await;
    assert_eq!(steps(&worker), "start");
    assert_eq!(worker.deliver().await.len(), 3);
    assert_eq!(steps(&worker), "start one two sent");
    assert!(worker.advance(99 * HOUR).await.is_empty());
}

#[tokio::test]
async fn a_message_whose_saga_never_starts_ends_as_not_found_says() {
    let worker = kit();
    worker.run(&next("")).await;
    assert!(worker.advance(23 * HOUR).await.is_empty());
    let gave_up = |words: &str| Outcome::GaveUp(format!("the saga `Story` with the key `a` {words}"));
    assert_eq!(worker.advance(HOUR).await.one::<Told<1>>().outcome, gave_up("did not start within 1day"));

    assert_eq!(kit_with(NotFound::Fail).run(&next("")).await.outcome, gave_up("has not started"));
    let ignored = kit_with(NotFound::Ignore).run(&next("")).await;
    assert_eq!(ignored.result::<Value>(), json!({"ignored": "its saga has not started"}));
    let outcome = worker.run(&due("")).await.outcome;
    assert!(matches!(&outcome, Outcome::GaveUp(why) if why.contains("only a timeout reaches it")), "{outcome:?}");
}

#[tokio::test]
async fn a_saga_goes_on_from_a_given_state_and_timeout() {
    let worker = kit();
    worker.given_saga("a", &Story { steps: vec!["given".into()] });
    worker.given_timeout::<Story>("a", "t", HOUR, &due("fired"));
    worker.advance(HOUR).await;
    assert_eq!(steps(&worker), "given fired");
}

#[tokio::test]
async fn a_given_state_of_another_version_is_upgraded_refused_or_left_to_a_newer_worker() {
    let worker = kit();
    let run_on = async |version, state: Value| {
        worker.given_saga_of_version::<Story>("a", version, &state);
        worker.run(&next("new")).await.outcome
    };
    assert_eq!(run_on(1, json!(["old"])).await, Outcome::Completed);
    assert_eq!(steps(&worker), "old new");
    assert!(matches!(run_on(1, json!(7)).await, Outcome::GaveUp(why) if why.contains("at version 1, cannot be read")));
    assert!(matches!(run_on(3, json!({})).await, Outcome::Unavailable(why) if why.contains("has version 3")));
}

#[tokio::test]
async fn a_key_is_looked_up_as_the_message_has_it() {
    let (worker, key) = (kit(), "a\0:\\x00");
    worker.run(&Told::<0> { key: key.into(), steps: "set:t:1:fired".into() }).await;
    worker.advance(HOUR).await;
    assert_eq!(worker.saga::<Story>(key).unwrap().state.steps, ["fired"]);
}

#[test]
#[should_panic = "no saga `Story` with the key `a` is open"]
fn a_given_timeout_needs_its_saga() {
    kit().given_timeout::<Story>("a", "t", HOUR, &due(""));
}

#[test]
#[should_panic = "the handler for `Start`: a saga's `key` must be a JSON pointer"]
fn a_role_that_would_stop_the_start_panics() {
    TestWorker::new(Worker::new().handle_saga(obey::<0>, SagaOptions::starts("key")));
}
