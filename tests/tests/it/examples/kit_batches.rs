//! Batches in `ackwell::testing`.

use std::time::Duration;

use ackwell::{
    Batch, Command, Context, Envelope, HandlerError, HandlerResult, Worker,
    testing::{Finished, Outcome, TestWorker},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

/// Starts a batch with this id and these members.
#[derive(Serialize, Deserialize)]
struct Split(String, Vec<String>);

impl Command for Split {
    const TYPE: &str = "Split";
}

/// Its word says what it does, and is its result.
#[derive(Serialize, Deserialize)]
struct Part(String);

impl Command for Part {
    const TYPE: &str = "Part";
}

#[derive(Serialize, Deserialize)]
struct Done;

impl Command for Done {
    const TYPE: &str = "Done";
}

#[derive(Serialize, Deserialize)]
struct Alert;

impl Command for Alert {
    const TYPE: &str = "Alert";
}

fn member(word: String) -> Envelope {
    let part = Envelope::from(&Part(word.clone())).id(&word);
    match &*word {
        "slow" => part.delay(HOUR),
        "stale" => part.delay(2 * HOUR).expires_in(HOUR),
        "keyed-1" | "keyed-2" => part.key("key"),
        "foreign" => Envelope::json("Foreign", &()),
        _ => part,
    }
}

async fn part(Part(word): Part, context: Context) -> HandlerResult<String> {
    match &*word {
        "fails" if context.attempt() == 1 => return Err("broken".into()),
        "rejects" => return Err(HandlerError::reject("no")),
        "adds" => Batch::add(&context, [member("added".into())])?,
        _ => {}
    }
    Ok(word)
}

fn kit() -> TestWorker {
    let split = async |Split(id, words), context: Context| {
        Batch::new(id).members(words.into_iter().map(member)).then(&Done).on_failure(&Alert).send(&context)
    };
    let done = async |Done, context: Context| Batch::results::<String>(&context).await;
    let alert = async |Alert, context: Context| {
        Ok(Vec::from_iter(Batch::failures(&context).await?.into_iter().map(|failed| [failed.id, failed.error])))
    };
    TestWorker::new(Worker::new().handle(split).handle(part).handle(done).handle(alert))
}

async fn split(worker: &TestWorker, id: &str, words: &str) -> Finished {
    worker.run(&Split(id.into(), words.split_whitespace().map(Into::into).collect())).await
}

fn counts(worker: &TestWorker, id: &str) -> Option<[usize; 3]> {
    worker.batch(id).map(|counts| [counts.total, counts.completed, counts.failed])
}

#[tokio::test]
async fn then_runs_once_after_the_last_member_with_the_results_in_the_order_of_sending() {
    let worker = kit();
    assert_eq!(counts(&worker, "a"), None);
    assert_eq!(split(&worker, "a", "slow adds quick").await.sent.len(), 3);
    assert_eq!(counts(&worker, "a"), Some([3, 0, 0]));
    assert_eq!(worker.deliver().await.types(), ["Part"; 3]);
    assert_eq!(counts(&worker, "a"), Some([4, 3, 0]));
    let runs = worker.advance(9 * HOUR).await;
    assert_eq!(runs.types(), ["Part", "Done"]);
    assert_eq!(runs.one::<Done>().result::<Vec<String>>(), ["slow", "adds", "quick", "added"]);
}

#[tokio::test]
async fn a_batch_with_no_members_completes_at_once_and_keeps_its_id() {
    let worker = kit();
    split(&worker, "a", "").await;
    assert_eq!(worker.deliver().await.one::<Done>().result::<Value>(), json!([]));
    let again = split(&worker, "a", "lost").await;
    assert!(matches!(&again.outcome, Outcome::GaveUp(why) if why.contains("`a` exists already")), "{again:?}");
    assert!(worker.deliver().await.is_empty());
}

#[tokio::test]
async fn on_failure_runs_once_and_a_replay_completes_the_batch() {
    let worker = kit();
    split(&worker, "a", "fails good").await;
    let runs = worker.deliver().await;
    assert_eq!(runs.types(), ["Part", "Part", "Alert"]);
    assert_eq!(runs[2].result::<Value>(), json!([["fails", "broken"]]));

    let failed_again = worker.replay(&runs[0]).await;
    assert!(worker.deliver().await.is_empty());
    assert_eq!(counts(&worker, "a"), Some([2, 1, 1]));
    worker.replay(&failed_again).attempt(2).await;
    assert_eq!(worker.deliver().await.one::<Done>().result::<Vec<String>>(), ["fails", "good"]);
    assert_eq!(counts(&worker, "a"), Some([2, 2, 0]));
}

#[tokio::test]
async fn a_member_that_is_rejected_replaced_or_expired_counts_as_failed() {
    for (words, failure) in [
        ("rejects", ["rejects", "no"]),
        ("keyed-1 keyed-2", ["keyed-1", "it was canceled: Replaced"]),
        ("stale", ["stale", "it was canceled: Expired"]),
    ] {
        let worker = kit();
        split(&worker, "a", words).await;
        let runs = worker.advance(9 * HOUR).await;
        assert_eq!(runs.one::<Alert>().result::<Value>(), json!([failure]));
        assert!(!runs.types().contains(&"Done"));
    }
}

#[tokio::test]
async fn a_member_with_a_known_id_never_runs() {
    let worker = kit();
    split(&worker, "a", "twice twice").await;
    assert_eq!(worker.deliver().await.types(), ["Part", "Done"]);
    assert_eq!(counts(&worker, "a"), Some([1, 1, 0]));

    split(&worker, "b", "twice").await;
    let runs = worker.deliver().await;
    assert_eq!((runs.types(), runs[0].result::<Value>()), (vec!["Done"], json!(["twice"])));

    split(&worker, "c", "slow").await;
    split(&worker, "d", "slow").await;
    assert_eq!(worker.deliver().await.types(), ["Alert"]);
    assert_eq!([counts(&worker, "c"), counts(&worker, "d")], [Some([1, 0, 0]), Some([1, 0, 1])]);
}

#[tokio::test]
async fn a_member_with_no_handler_keeps_its_batch_open() {
    let worker = kit();
    split(&worker, "a", "foreign good").await;
    assert_eq!(worker.deliver().await.types(), ["Part"]);
    assert_eq!(counts(&worker, "a"), Some([2, 1, 0]));
    assert_eq!(Vec::from_iter(worker.undelivered().into_iter().map(|sent| sent.message_type)), ["Foreign"]);
}

#[tokio::test]
#[should_panic = "`Done` ran 0 times, and not once. The runs were [(\"Part\", Rejected(\"no\")), (\"Alert\", Completed)]"]
async fn a_missing_run_is_explained_by_those_that_there_were() {
    let worker = kit();
    split(&worker, "a", "rejects").await;
    worker.deliver().await.one::<Done>();
}
