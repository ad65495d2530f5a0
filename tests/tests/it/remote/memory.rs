//! The bound on the memory that large replies take.

use std::sync::atomic::Ordering::Relaxed;

use ackwell_tests::until;
use serde_json::json;

use super::{server::Server, *};

/// More than the sockets between the server and the worker can hold, so a reply that is sent has been read.
const PADDING_MIB: usize = 14;

/// How many replies of unknown length a worker reads at once.
const READ_AT_ONCE: usize = 3;

fn sent(server: &Server, ids: &[String]) -> usize {
    ids.iter().filter(|id| server.seen(id).iter().any(|seen| seen.is_sent.load(Relaxed))).count()
}

#[tokio::test]
async fn a_large_reply_waits_for_memory_at_no_cost_and_a_small_one_does_not_wait() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let (url, program) = (server.setting(), script(r#"printf '{"result": 3}%16000000s' '' >"$COMMAND_EFFECTS_FILE""#));
    let handlers = format!(
        "{url}\ntimeout = '5s'\nmax_attempts = 1
         [[handlers]]\ntype = 'Program'\n{program}\ntimeout = '5s'
         [[handlers]]\ntype = 'Slow'\n{url}"
    );
    let worker = start(&stage, &handlers).await;
    let slow = Vec::from_iter((0..READ_AT_ONCE).map(|n| format!("slow-{n}")));
    let stall = json!([{"padding": PADDING_MIB, "then": "silence"}]).to_string();
    stage.publish_all(QUEUE, slow.iter().map(|id| Message::json(id, "Slow", stall.clone()))).await;
    until("the slow replies to fill the memory", async || sent(&server, &slow) == slow.len()).await;

    let large = job("large", json!([{"body": r#"{"result": 1}"#, "padding": 1, "then": "end"}]));
    let broken = job("broken", json!([{"padding": 1, "then": "break"}]));
    stage.publish_all(QUEUE, [Message::json("program", "Program", "{}"), large, broken]).await;
    until("the large replies", async || server.seen("large").len() + server.seen("broken").len() == 2).await;
    let small = job("small", json!([{"body": r#"{"result": 2}"#, "then": "end"}]));
    stage.publish_all(QUEUE, [small, job("silent", json!([{"then": "silence"}]))]).await;
    assert_eq!(worker.api.ended("small").await["result"], 2);

    // This one began later than those that wait, so their timeouts would have run out too.
    assert!(error(&worker.api.ended("silent").await).contains("did not finish within"));
    for id in ["large", "broken", "program"] {
        assert_eq!(summary(&worker.api.get(&format!("/api/commands/{id}")).await.json()), "Running 0 0", "{id}");
    }
    worker.api.post_empty("/api/commands/slow-0/cancel").await.expect(202);
    for (id, result) in [("large", json!(1)), ("broken", Value::Null), ("program", json!(3))] {
        let command = worker.api.ended(id).await;
        assert_eq!((summary(&command).as_str(), &command["result"]), ("Completed 1 0", &result), "{id}");
    }
    for id in &slow[1..] {
        worker.api.post_empty(&format!("/api/commands/{id}/cancel")).await.expect(202);
    }
}

#[tokio::test]
async fn no_more_replies_are_read_while_the_effects_of_earlier_ones_cannot_commit() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &server.setting()).await;
    stage.declare_queue("mail").await;
    let mut blocker = stage.db().begin().await.unwrap();
    sqlx::raw_sql("lock table ackwell.outbox in share mode").execute(&mut *blocker).await.unwrap();

    // The effects of one fit in memory.
    let fitting = READ_AT_ONCE + 1;
    let ids = Vec::from_iter((0..fitting + 2).map(|n| format!("job-{n}")));
    let answer =
        json!([{"body": r#"{"send": [{"queue": "mail", "type": "Mail"}]}"#, "padding": PADDING_MIB, "then": "end"}]);
    stage.publish_all(QUEUE, ids.iter().map(|id| job(id, &answer))).await;
    until("all that fit to be read", async || sent(&server, &ids) >= fitting).await;
    until("all requests", async || ids.iter().all(|id| !server.seen(id).is_empty())).await;
    // Nothing signals that the worker has stopped reading, so it gets time to read on.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert_eq!(sent(&server, &ids), fitting);

    blocker.rollback().await.unwrap();
    for id in &ids {
        assert_eq!((summary(&worker.api.ended(id).await).as_str(), server.seen(id).len()), ("Completed 1 0", 1));
    }
    until("their messages", async || stage.depth("mail").await as usize == ids.len()).await;
}
