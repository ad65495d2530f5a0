//! Renewals, take-overs and fencing.

use super::*;

/// Makes renewals fail for the rows that match, and nothing else.
async fn refuse_renewals(stage: &Stage, condition: &str) {
    let trigger = format!(
        "create function refuse() returns trigger language plpgsql as $$ begin raise 'no renewal'; end $$;
         create trigger refuse before update on ackwell.command_queue for each row
         when (new.epoch = old.epoch and new.lease_until > old.lease_until and {condition}) execute function refuse()"
    );
    sql(stage, &trigger).await;
}

#[tokio::test]
async fn renewals_that_fail_for_four_graces_cost_no_attempt() {
    let stage = scripted::stage().await;
    let settings = "commands = { grace = '1s', max_attempts = 1 }\nheavy.cluster_limit = 2";
    let workers = [spawn(&stage, settings), spawn(&stage, settings)];
    let (api, _) = tokio::join!(workers[0].ready(), workers[1].ready());
    refuse_renewals(&stage, "true").await;
    shut(&stage, "g").await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..20, json!({"gate": "g", "effect": "buffered"}))).await;
    stage.publish_all(QUEUE, numbered(20..23, json!({"gate": "g", "effect": "own"}))).await;
    // Each run is stopped just before its lease would lapse.
    until_at_least(&stage, 6, "select count(*) from runs where id = '20'").await;
    sql(&stage, "drop function refuse cascade").await;
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 23).await;
    for event in ["lease.renewal_failed", "lease.expiring"] {
        assert!(workers.iter().any(|worker| !worker.logs(event).is_empty()), "{event}");
    }
}

#[tokio::test]
async fn a_thousand_leases_take_one_statement_and_a_failed_batch_leaves_the_others_renewed() {
    let stage = scripted::stage().await;
    let settings = "commands.grace = '1h'\nheavy = { cluster_limit = 3000, concurrency = 3000, queued_limit = 3000 }
                    log.level = 'info,ackwell_engine::base::leases=debug'";
    let worker = spawn(&stage, settings);
    worker.ready().await;
    // The word of a cancel brings the next round forward. With this grace there are no others, once the worker listens.
    let round = async || {
        let before = worker.logs("lease.renewed").len();
        sql(&stage, "notify ackwell, 'control'").await;
        eventually("a round of renewals", async || worker.logs("lease.renewed").into_iter().nth(before)).await
    };
    let listening = "select count(*) from pg_stat_activity where datname = current_database() and query like 'LISTEN%'";
    until_at_least(&stage, 1, listening).await;
    for (from, count, statements) in [(0, 10, 1), (10, 1000, 1), (1000, 2500, 3)] {
        stage.publish_all(HEAVY_QUEUE, numbered(from..count, json!({"unrecorded": true, "sleep_ms": 600_000}))).await;
        until_at_least(&stage, count.cast_signed(), "select count(worker) from ackwell.command_queue").await;
        let whole = async || Some(round().await).filter(|line| line["count"] == count);
        assert_eq!(eventually(&format!("a round of {count}"), whole).await["statements"], statements);
    }

    let first = number(&stage, "select min(seq) from ackwell.commands").await;
    refuse_renewals(&stage, &format!("old.seq = {first}")).await;
    sql(&stage, "create table refused as select now() as at").await;
    assert_eq!(round().await["statements"], 3);
    let failures = worker.logs("lease.renewal_failed");
    assert_eq!(failures.iter().map(|line| &line["count"]).collect::<Vec<_>>(), [1000]);
    assert_says(&failures[0]["error"], "no renewal");
    let renewed = "select count(*) from ackwell.command_queue, refused where lease_until > at + interval '1 hour'";
    assert_eq!(number(&stage, renewed).await, 1500);
}

#[tokio::test]
async fn a_frozen_holder_that_was_replaced_commits_sends_and_frees_nothing() {
    let stage = scripted::stage().await;
    let settings = "commands = { grace = '1s', max_attempts = 1, max_crashes = 2 }\nheavy.cluster_limit = 1";
    let workers = [spawn(&stage, settings), spawn(&stage, settings)];
    let (api, _) = tokio::join!(workers[0].ready(), workers[1].ready());
    shut(&stage, "g").await;
    // The next run's insert has to wait for the frozen one's, unless the take-over ends that transaction.
    sql(&stage, "create unique index on effects (id)").await;
    let script = json!({"effect": "own", "gate": "g", "send": [["child", {"effect": "buffered"}]]});
    stage.publish(HEAVY_QUEUE, &command("held", STEP, None, script)).await;

    let holder = "select w.pid from ackwell.command_queue q join ackwell.workers w on w.id = q.worker
                  where q.progress is not null";
    let at_gate_in = async |other_than: i64| {
        let pid = async || sqlx::query_scalar::<_, i64>(holder).fetch_optional(stage.db()).await.unwrap();
        eventually("a holder at the gate", async || pid().await.filter(|pid| *pid != other_than)).await
    };
    for _ in 0..5 {
        let pid = at_gate_in(0).await;
        let frozen = workers.iter().find(|worker| i64::from(worker.id()) == pid).unwrap();
        frozen.freeze();
        at_gate_in(pid).await;
        frozen.resume();
        api.command_when("held", "to be cleared of the crash", |command| command["crashes"] == 0).await;
    }
    stage.publish(HEAVY_QUEUE, &command("next", STEP, None, json!({"effect": "buffered"}))).await;
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 3).await;
    let overlaps = "select count(*) from runs held, runs next where held.id = 'held' and next.id = 'next'
                     and held.ended is not null and (held.began, held.ended) overlaps (next.began, next.ended)";
    assert_eq!(number(&stage, overlaps).await, 0);
    for worker in &workers {
        assert!(worker.api().await.get("/metrics").await.text().contains("command_duplicates_total 0"));
    }
    assert!(api.ended("held").await["runs"].as_array().unwrap().iter().any(|run| run["outcome"] == "Lapsed"));
}

#[tokio::test]
async fn a_run_that_ends_after_a_take_over_is_fenced_out() {
    let stage = scripted::stage().await;
    // No renewal comes in time to tell the holder.
    let worker = spawn(&stage, "commands.grace = '1h'");
    let api = worker.ready().await;
    shut(&stage, "g").await;
    let script = json!({"effect": "buffered", "gate": "g", "send": [["child", {"effect": "buffered"}]]});
    stage.publish(QUEUE, &command("one", STEP, Some("a"), script)).await;
    at_gate(&api, "one").await;
    sql(&stage, "update ackwell.command_queue set lease_until = now()").await;
    until_at_least(&stage, 2, "select count(*) from runs").await;
    open(&stage, "g").await;
    assert_eq!(worker.logged("lease.lost").await["command_id"], "one");
    each_commits_once(&stage, &api, 2).await;
    assert!(api.get("/metrics").await.text().contains("command_duplicates_total 0"));
}

#[tokio::test]
async fn five_connections_serve_fifty_handlers_that_keep_a_transaction_longer_than_the_grace() {
    let stage = scripted::stage().await;
    let settings = "database_connections = 5\ncommands = { concurrency = 64, grace = '2s', max_attempts = 1 }";
    let worker = start(&stage, settings).await;
    shut(&stage, "g").await;
    stage.publish_all(QUEUE, numbered(0..50, json!({"effect": "own", "gate": "g"}))).await;
    let outlived = "select count(*) from ackwell.command_queue where lease_until > started_at + interval '4.5 seconds'";
    until_at_least(&stage, 50, outlived).await;
    open(&stage, "g").await;
    each_commits_once(&stage, &worker.api, 50).await;
}

#[tokio::test]
async fn renewals_work_when_connecting_takes_longer_than_a_round() {
    let stage = scripted::stage().await;
    let proxy = ackwell_tests::Proxy::before(&stage.database_url()).await;
    let worker = start(&stage, &format!("database_url = '{}'\ncommands.grace = '1500ms'", proxy.url())).await;
    // A connection takes at least five round trips, and a round may take half a second.
    proxy.delay(std::time::Duration::from_millis(110));
    stage.publish(QUEUE, &command("long", STEP, None, json!({"sleep_ms": 1600, "effect": "buffered"}))).await;
    until_at_least(&stage, 1, "select count(ended) from runs").await;
    proxy.heal();
    each_commits_once(&stage, &worker.api, 1).await;
}
