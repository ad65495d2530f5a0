//! Only the run that holds a command can complete it, and only once.

use ackwell_messages::names;
use ackwell_tests::{Stage, WorkerProcess};

use super::{LOST, assert_refused, commit, complete, end, pages, prepare, writing};
use crate::remote::{QUEUE, desk::Desk, error, job, script, settings, start, summary};

#[tokio::test]
async fn a_lease_that_is_used_lost_or_made_up_commits_nothing() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    stage.publish_all(QUEUE, [job("a", "{}"), job("b", "{}")]).await;
    let mut calls = [desk.next().await, desk.next().await];
    calls.sort_by_key(|call| call.headers["ackwell-command-id"].clone());
    let [first, other] = calls;
    let ((_, own_proof), (other_seq, _)) = (first.lease.split_once('.').unwrap(), other.lease.split_once('.').unwrap());
    assert_refused(commit(&stage, &format!("{other_seq}.{own_proof}"), "borrowed", "{}").await, LOST, "lost");
    for nonsense in ["", "1", "a", &format!("{}'", first.lease)] {
        assert_refused(commit(&stage, nonsense, "made up", "{}").await, LOST, "not a lease");
    }

    let lost = first.lease.clone();
    first.answer(500, "");
    let second = desk.call("a").await;
    assert_refused(commit(&stage, &lost, "lost", "{}").await, LOST, "lost");
    commit(&stage, &second.lease, "once", "{}").await.unwrap();
    assert_refused(commit(&stage, &second.lease, "twice", "{}").await, LOST, "");
    let used = second.lease.clone();
    second.answer(200, "");
    assert_eq!(summary(&worker.api.ended("a").await), "Completed 2 0");
    assert_refused(commit(&stage, &used, "late", "{}").await, LOST, "lost");
    assert_eq!(pages(&stage).await, ["once"]);
}

#[tokio::test]
async fn a_snapshot_from_before_a_cancel_or_a_takeover_does_not_hide_it() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    for level in ["read committed", "repeatable read", "serializable"] {
        let id = level.replace(' ', "-");
        stage.publish(QUEUE, &job(&id, "{}")).await;
        let (first, mut db) = (desk.call(&id).await, writing(&stage, level, "taken over").await);
        let lease = first.lease.clone();
        drop(first);
        let second = desk.call(&id).await;
        assert_refused(complete(&mut db, &lease, "{}").await, LOST, "lost");
        end(db, "commit").await;

        let mut db = writing(&stage, level, "canceled").await;
        worker.api.post_empty(&format!("/api/commands/{id}/cancel")).await.expect(202);
        assert_refused(complete(&mut db, &second.lease, "{}").await, LOST, "lost");
        end(db, "commit").await;
        assert_eq!(worker.api.ended(&id).await["status"], "Canceled");
    }
    assert_eq!(pages(&stage).await, [""; 0]);
}

#[tokio::test]
async fn a_commit_counts_though_its_worker_is_killed_and_the_next_command_follows_it() {
    let (stage, mut desk) = (Stage::new().await, Desk::open().await);
    sqlx::query("create table pages (name text)").execute(stage.db()).await.unwrap();
    stage.declare_queue("mail").await;
    let own = stage.settings(&format!("commands.grace = '2s'\n{}", settings(&desk.setting)));
    let doomed = WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &own);
    doomed.ready().await;
    let mut commands = [job("a", "{}"), job("b", "{}")];
    commands.iter_mut().for_each(|command| command.headers.set(names::AGGREGATE, "doc"));
    stage.publish_all(QUEUE, commands).await;
    let call = desk.call("a").await;
    doomed.kill().await;
    commit(&stage, &call.lease, "a", r#"{"result": 1, "send": [{"type": "Mail", "queue": "mail"}]}"#).await.unwrap();

    let worker = start(&stage, &desk.setting).await;
    let next = desk.call("b").await;
    assert_eq!(worker.api.get("/api/commands/a").await.json()["result"], 1);
    assert_eq!(stage.receive("mail").await.headers.text(names::RELATED_TO).unwrap(), "a");
    next.answer(200, "");
    assert_eq!(
        (summary(&worker.api.ended("b").await), pages(&stage).await),
        ("Completed 1 0".into(), vec!["a".into()])
    );
}

#[tokio::test]
async fn a_program_completes_with_the_lease_in_its_environment() {
    let (stage, folder) = (Stage::new().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("lease");
    let wait =
        r#"printf %s "$COMMAND_LEASE" >FILE.new; mv FILE.new FILE; while [ -e FILE ]; do sleep 0.02; done; exit 1"#;
    let handler = format!("[[handlers]]\ntype = 'Run'\n{}", script(&wait.replace("FILE", file.to_str().unwrap())));
    let (worker, _desk) = prepare(&stage, &handler).await;
    stage.publish(QUEUE, &ackwell_messages::Message::json("a", "Run", "{}")).await;
    let lease = ackwell_tests::eventually("the lease", async || std::fs::read_to_string(&file).ok()).await;
    commit(&stage, &lease, "a", "{}").await.unwrap();
    std::fs::remove_file(file).unwrap();
    assert_eq!(summary(&worker.api.ended("a").await), "Completed 1 0");
}

#[tokio::test]
async fn an_error_that_quotes_the_lease_does_not_show_it() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "max_attempts = 1").await;
    stage.publish(QUEUE, &job("a", "{}")).await;
    let call = desk.call("a").await;
    let lease = call.lease.clone();
    call.answer(500, format!("no use for {lease}"));
    let ended = worker.api.ended("a").await;
    assert!(error(&ended).contains("no use for") && !ended.to_string().contains(&lease), "{ended}");
}
