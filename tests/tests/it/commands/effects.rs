//! What a handler can do through its context.

use std::{
    sync::{Arc, Barrier},
    time::Duration,
};

use ackwell::{Command, Context, Envelope, HandlerOptions, HandlerResult};
use ackwell_messages::names;

use super::*;

const TRACEPARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[derive(serde::Deserialize)]
struct Work {}

impl Command for Work {
    const TYPE: &str = "Test.Work";
}

#[tokio::test]
async fn what_a_handler_sends_schedules_and_replies_leaves_once_and_carries_the_lineage() {
    async fn work(_: Work, context: Context) -> HandlerResult {
        context.send(Envelope::json(STEP, &json!({})).id("child").aggregate("a"))?;
        context.send(Envelope::json(HEAVY, &json!({})).id("heavy"))?;
        context.schedule(Duration::from_secs(3600), Envelope::json(STEP, &json!({})).id("scheduled"))?;
        context.schedule(Duration::from_millis(200), Envelope::json("Mail.Send", &context.attempt()).queue("mail"))?;
        context.reply(Envelope::json("Test.Done", &context.attempt()))?;
        if context.attempt() == 1 { Err("the first attempt sends nothing".into()) } else { Ok(()) }
    }
    let stage = scripted::stage().await;
    tokio::join!(stage.declare_queue("mail"), stage.declare_queue("replies"));
    let worker =
        stage.start(scripted::worker(&stage.database_url()).handle(work), "commands.retry_delay = '10ms'").await;
    let api = &worker.api;
    let mut parent = with_header(Message::json("parent", Work::TYPE, "{}"), names::TRACEPARENT, TRACEPARENT);
    (parent.properties.reply_to, parent.properties.correlation_id) = (Some("replies".into()), Some("order-7".into()));
    stage.publish(QUEUE, &parent).await;

    for (queue, intent) in [("replies", "Reply"), ("mail", "Send")] {
        let sent = stage.receive(queue).await;
        let header = |name| sent.headers.text(name).unwrap();
        assert_eq!((&sent.body[..], &*header(names::MESSAGE_INTENT)), (&b"2"[..], intent));
        assert_eq!([header(names::RELATED_TO), header(names::CORRELATION_ID)], ["parent", "order-7"]);
        assert_eq!(header(names::TRACEPARENT)[..35], TRACEPARENT[..35]);
        assert_eq!(stage.depth(queue).await, 0);
    }
    let child = ends_as(api, "child", "Completed", 1).await;
    assert_eq!([&child["parent_id"], &child["correlation_id"], &child["aggregate"]], ["parent", "order-7", "a"]);
    assert_eq!(ends_as(api, "heavy", "Completed", 1).await["heavy"], true);
    waits_for(api, "scheduled", "DueTime").await;
    assert_eq!(get(api, "/api/commands?parent_id=parent").await.as_array().unwrap().len(), 3);

    stage.publish(QUEUE, &Message::json("no-address", Work::TYPE, "{}")).await;
    assert_says(&ends_as(api, "no-address", "Failed", 1).await["error"], "cannot reply");
}

#[tokio::test]
async fn an_enqueued_command_goes_only_if_the_applications_transaction_commits() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let step = || Envelope::json(STEP, &json!({})).aggregate("a");
    let mut tx = stage.db().begin().await.unwrap();
    ackwell::enqueue(&mut tx, step().id("rolled-back")).await.unwrap();
    tx.rollback().await.unwrap();

    let mut tx = stage.db().begin().await.unwrap();
    let refusal = ackwell::enqueue(&mut tx, step().id("")).await.unwrap_err();
    assert!(refusal.to_string().contains("its id has 0 bytes"), "{refusal}");
    let mut ids = Vec::new();
    for _ in 0..5 {
        ids.push(ackwell::enqueue(&mut tx, step()).await.unwrap());
    }
    tx.commit().await.unwrap();
    worker.api.all_ended(5).await;
    assert_eq!(texts(&stage, "select id from runs order by n").await, ids);
}

#[tokio::test]
async fn blocking_work_shows_progress_lets_others_run_and_keeps_its_permit_until_it_ends() {
    async fn work(_: Work, context: Context) -> HandlerResult {
        let barrier = context.state::<Arc<Barrier>>()?;
        let crunch = move |context: &Context| {
            assert_ne!(context.id(), "panics", "as told");
            context.progress(json!({"page": 1}));
            while !context.is_cancelled() {
                std::thread::sleep(Duration::from_millis(10));
            }
            context.progress(json!({"page": 2}));
            barrier.wait();
        };
        context.blocking(crunch).await;
        Ok(())
    }
    let stage = scripted::stage().await;
    let barrier = Arc::new(Barrier::new(2));
    let worker = scripted::worker(&stage.database_url()).state(barrier.clone());
    let worker = worker.handle_with(work, HandlerOptions::new().heavy().max_attempts(1));
    let worker = stage.start(worker, "heavy.cluster_limit = 1").await;
    let api = &worker.api;
    stage.publish(QUEUE, &Message::json("crunch", Work::TYPE, "{}")).await;
    api.command_when("crunch", "to report", |command| command["progress"]["page"] == 1).await;
    stage.publish(HEAVY_QUEUE, &Message::json("panics", Work::TYPE, "{}")).await;
    post(api, "/api/commands/crunch/cancel").await;
    api.command_when("crunch", "to see the cancel", |command| command["progress"]["page"] == 2).await;
    stage.publish(QUEUE, &plain("ordinary", None)).await;
    ends_as(api, "ordinary", "Completed", 1).await;
    waits_for(api, "panics", "Permit").await;

    barrier.wait();
    ends_as(api, "crunch", "Canceled", 0).await;
    assert_says(&ends_as(api, "panics", "Failed", 1).await["error"], "as told");
}
