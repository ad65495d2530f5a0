//! `ackwell::testing`, used as an application would.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use ackwell::{
    Aggregate, Command, Context, Envelope, HandlerError, HandlerOptions, HandlerResult, Priority, Worker,
    testing::{Outcome, TestWorker},
};
use ackwell_tests::Stage;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note {
    text: String,
}

impl Command for Note {
    const TYPE: &str = "Note";
}

fn note(text: &str) -> Note {
    Note { text: text.into() }
}

#[tokio::test]
async fn a_completed_run_shows_its_result_and_effects() {
    let handler = async |command: Note, context: Context| {
        context.progress("half");
        context.sql(sqlx::query("insert into notes values ($1)").bind(command.text))?;
        context.schedule(HOUR, &note("next"))?;
        context.send(Envelope::json("Mail.Send", &[1]).queue("mail").id("m").header("a", "b").delay(HOUR))?;
        context.reply(Envelope::json("Done", &()))?;
        Ok(json!([context.id(), context.aggregate(), context.attempt(), *context.state::<u8>()?]))
    };
    let worker = Worker::new().state(7u8).handle_with(handler, HandlerOptions::new().heavy().aggregate("/text"));
    let command = Envelope::from(&note("first")).id("one").header("NServiceBus.ReplyToAddress", "caller");
    let run = TestWorker::new(worker).run(command).attempt(2).await;

    assert_eq!(run.result::<Value>(), json!(["one", "first", 2, 7]));
    assert_eq!(run.progress, ["half"]);
    assert_eq!(run.statements, ["insert into notes values ($1)"]);
    assert_eq!(run.sent_as::<Note>(), [note("next")]);
    let routes = run.sent.iter().map(|sent| (sent.queue.as_deref(), sent.heavy, sent.aggregate.as_deref(), sent.delay));
    assert_eq!(
        routes.collect::<Vec<_>>(),
        [
            (None, true, Some("next"), Some(HOUR)),
            (Some("mail"), false, None, Some(HOUR)),
            (Some("caller"), false, None, None)
        ]
    );
    assert_eq!((&*run.sent[1].id, &*run.sent[1].headers["a"], run.sent[1].json::<[u8; 1]>()), ("m", "b", [1]));
}

#[tokio::test]
async fn a_run_shows_the_tenants_priorities_keys_and_expiry_of_what_it_sends_and_the_keys_that_it_cancels() {
    let handler = async |_: Note, context: Context| {
        context.cancel_key("reminder")?;
        context.send(Envelope::json("Mail.Send", &()).key("digest").delay(HOUR).max_delay(2 * HOUR))?;
        context.send(Envelope::from(&note("own")).key("once").keep_first())?;
        context.send(Envelope::from(&note("own")).tenant("south").priority(Priority::Normal).expires_in(HOUR))?;
        Ok(json!([context.tenant(), context.priority()]))
    };
    let options = HandlerOptions::new().tenant("/text").priority(Priority::Low);
    let worker = TestWorker::new(Worker::new().handle_with(handler, options));
    assert_eq!(worker.run(&note("east")).await.result::<Value>(), json!(["east", "low"]));

    let run = worker.run(Envelope::from(&note("east")).tenant("north").priority(Priority::High)).await;
    assert_eq!(run.result::<Value>(), json!(["north", "high"]));
    assert_eq!(run.canceled_keys, ["reminder"]);
    let turns = run.sent.iter().map(|sent| (sent.tenant.as_deref().unwrap(), sent.priority, sent.expires_in));
    assert_eq!(
        Vec::from_iter(turns),
        [("north", Priority::High, None), ("north", Priority::Low, None), ("south", Priority::Normal, Some(HOUR))]
    );
    let keys = run.sent.iter().map(|sent| (sent.key.as_deref(), sent.keep_first, sent.max_delay));
    assert_eq!(
        Vec::from_iter(keys),
        [(Some("digest"), false, Some(2 * HOUR)), (Some("once"), true, None), (None, false, None)]
    );

    let outcome = worker.run(Envelope::json("Note", &json!({}))).await.outcome;
    assert!(matches!(&outcome, Outcome::GaveUp(why) if why.contains("the tenant pointer `/text`")), "{outcome:?}");
}

#[tokio::test]
async fn any_other_outcome_has_no_effects() {
    let handler = async |command: Note, context: Context| -> HandlerResult {
        context.send(&note("lost"))?;
        context.cancel_key("kept")?;
        Err(match &*command.text {
            "later" => HandlerError::after(HOUR),
            "reject" => HandlerError::reject("no"),
            "give up" => HandlerError::give_up("never"),
            "conflict" => HandlerError::conflict("stale"),
            "down" => HandlerError::unavailable("refused"),
            "throttled" => HandlerError::throttled("too many", Some(HOUR)),
            "transaction" => return context.transaction().await.map(drop),
            "hang" => std::future::pending().await,
            _ => "broken".into(),
        })
    };
    let options = HandlerOptions::new().timeout(Duration::from_millis(10));
    let worker = TestWorker::new(Worker::new().handle_with(handler, options));
    for (text, outcome) in [
        ("later", Outcome::Later(Some(HOUR))),
        ("reject", Outcome::Rejected("no".into())),
        ("give up", Outcome::GaveUp("never".into())),
        ("conflict", Outcome::Conflict("stale".into())),
        ("down", Outcome::Unavailable("refused".into())),
        ("throttled", Outcome::Throttled(Some(HOUR))),
        ("transaction", Outcome::Failed("this test has no database; use `TestWorker::with_database`".into())),
        ("hang", Outcome::Failed("the handler did not finish within 10ms".into())),
        ("fail", Outcome::Failed("broken".into())),
    ] {
        let run = worker.run(&note(text)).await;
        assert_eq!((run.outcome, run.sent.len(), run.canceled_keys.len()), (outcome, 0, 0));
    }
    let undecodable = worker.run(Envelope::json("Note", &json!({"text": 1}))).await;
    assert!(matches!(undecodable.outcome, Outcome::GaveUp(why) if why.contains("field `text`")));
}

#[tokio::test]
#[should_panic = "the run did not complete: Failed(\"broken\")"]
async fn a_failure_cannot_pass_for_a_run_that_sent_nothing() {
    let worker = TestWorker::new(Worker::new().handle(async |_: Note, _| -> HandlerResult { Err("broken".into()) }));
    worker.run(&note("")).await.sent_as::<Note>();
}

#[tokio::test]
async fn a_cancel_reaches_blocking_work_and_the_handler_can_clean_up() {
    static CLEANED_UP: AtomicBool = AtomicBool::new(false);
    let handler = async |command: Note, context: Context| {
        if command.text == "wait" {
            context.cancelled().await;
            CLEANED_UP.store(true, SeqCst);
        }
        let pages =
            |context: &Context| (1..9).take_while(|_| !context.is_cancelled()).for_each(|n| context.progress(n));
        context.blocking(pages).await;
        context.send(&note("lost"))
    };
    let worker = TestWorker::new(Worker::new().handle(handler));
    let run = worker.run(&note("work")).cancel_after_progress(2).await;
    assert_eq!((run.outcome, run.progress, run.sent.len()), (Outcome::Canceled, vec![json!(1), json!(2)], 0));
    assert_eq!(worker.run(&note("wait")).cancel_after_progress(0).await.outcome, Outcome::Canceled);
    assert!(CLEANED_UP.load(SeqCst));
}

#[tokio::test]
async fn sql_commits_in_the_tests_database_only_when_the_run_completes() {
    let stage = Stage::new().await;
    sqlx::raw_sql("create table notes (text text primary key)").execute(stage.db()).await.unwrap();
    let handler = async |Note { text }, context: Context| {
        let insert = |text: &str| sqlx::query("insert into notes values ($1)").bind(text.to_owned());
        if text != "buffered" {
            insert(&text).execute(&mut *context.transaction().await?).await?;
        }
        match &*text {
            "fails" => Err("broken".into()),
            "swallows" => insert(&text).execute(&mut *context.transaction().await?).await.map(drop).or(Ok(())),
            "clashes" => context.sql(insert(&text)),
            "undoes" => Ok(sqlx::query("rollback").execute(&mut *context.transaction().await?).await.map(drop)?),
            _ => context.sql(insert(&format!("{text}!"))),
        }
    };
    let worker = TestWorker::with_database(Worker::new().handle(handler), stage.db().clone());
    for (text, cause) in [("fails", "broken"), ("swallows", "transaction is aborted"), ("clashes", "duplicate key")] {
        let outcome = worker.run(&note(text)).await.outcome;
        assert!(matches!(&outcome, Outcome::Failed(why) if why.contains(cause)), "{outcome:?}");
    }
    let outcome = worker.run(&note("undoes")).await.outcome;
    assert!(matches!(&outcome, Outcome::GaveUp(why) if why.contains("ended the command's")), "{outcome:?}");
    for text in ["own", "buffered"] {
        assert_eq!(worker.run(&note(text)).await.outcome, Outcome::Completed);
    }
    let notes: Vec<String> =
        sqlx::query_scalar("select text from notes order by 1").fetch_all(stage.db()).await.unwrap();
    assert_eq!(notes, ["buffered!", "own", "own!"]);
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Diary(Vec<String>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum DiaryEvent {
    Noted(String),
}

impl Aggregate for Diary {
    const KIND: &str = "diary";
    type Event = DiaryEvent;

    fn apply(&mut self, DiaryEvent::Noted(text): DiaryEvent) {
        self.0.push(text);
    }
}

#[tokio::test]
async fn streams_start_from_what_is_given_and_keep_what_completed_runs_append() {
    let handler = async |Note { text }, context: Context| {
        let mut diary = context.load::<Diary>(context.aggregate().unwrap_or("7")).await?;
        diary.emit(DiaryEvent::Noted(text.clone()))?;
        if text == "lost" { Err(HandlerError::later()) } else { Ok((diary.revision(), diary.0.join(" "))) }
    };
    let worker = TestWorker::new(Worker::new().aggregate::<Diary>().handle(handler));
    worker.given::<Diary>(7, [DiaryEvent::Noted("a".into())]).await;
    let run = worker.run(&note("b")).await;
    assert_eq!(run.events::<Diary>(7), [DiaryEvent::Noted("b".into())]);
    let appended = &run.appended[0];
    assert_eq!((&*appended.stream, &*appended.event_type, &appended.data), ("diary-7", "Noted", &json!("b")));

    assert!(worker.run(&note("lost")).await.appended.is_empty());
    assert_eq!(worker.run(&note("c")).await.result::<Value>(), json!([2, "a b c"]));
    assert_eq!(worker.run(Envelope::from(&note("new")).aggregate("8")).await.result::<Value>(), json!([0, "new"]));
}
