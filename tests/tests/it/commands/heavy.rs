//! The heavy queue, the pools and the fleet's limit.

use super::*;

#[tokio::test]
async fn a_burst_stays_within_the_pools_and_the_limit_and_costs_no_attempt() {
    let stage = scripted::stage().await;
    let settings = "heavy = { cluster_limit = 2, queued_limit = 16 }\nlog.level = 'ackwell=debug'";
    let workers = [spawn(&stage, settings), spawn(&stage, settings)];
    let (api, _) = tokio::join!(workers[0].ready(), workers[1].ready());
    // The store itself notes the largest pool, at every change.
    let watch = "create table pools (size bigint);
        create function note_pools() returns trigger language plpgsql as $$ begin
            insert into pools select count(*) from ackwell.command_queue where pool is not null group by pool;
            return null;
        end $$;
        create trigger note_pools after insert or update on ackwell.command_queue execute function note_pools()";
    sqlx::raw_sql(watch).execute(stage.db()).await.unwrap();

    let script = json!({"sleep_ms": 10, "effect": "buffered"});
    stage.publish_all(HEAVY_QUEUE, (0..200).map(|n| command(&n.to_string(), STEP, None, script.clone()))).await;
    assert_eq!(api.all_ended(200).await["completed"], 200);
    assert_eq!(number(&stage, "select count(*) from runs where attempt = 1").await, 200);
    assert_eq!(number(&stage, "select count(*) from effects").await, 200);
    assert_eq!(most_at_once(&stage).await, 2);
    assert!((2..=16).contains(&number(&stage, "select max(size) from pools").await));
    let nacks = workers.iter().flat_map(|worker| worker.logs("heavy.nacked"));
    let nacks: u64 = nacks.map(|line| line["count"].as_u64().unwrap()).sum();
    assert!((1..=400).contains(&nacks), "{nacks}");
}

#[tokio::test]
async fn a_full_pool_leaves_the_backlog_in_the_queue_and_loses_none_to_a_default_delivery_limit() {
    let stage = scripted::stage().await;
    stage.declare_queue(HEAVY_QUEUE).await;
    shut(&stage, "g").await;
    let script = json!({"unrecorded": true, "gate": "g", "effect": "buffered"});
    stage.publish_all(HEAVY_QUEUE, numbered(0..60, script)).await;
    let worker = spawn(&stage, "heavy = { cluster_limit = 1, queued_limit = 2 }\nlog.level = 'info,ackwell=debug'");
    let api = worker.ready().await;
    until("the pool to be full, and to pause", async || {
        get(&api, "/api/workers").await[0]["pool"] == 2 && stage.consumers(HEAVY_QUEUE).await == 0
    })
    .await;
    until("the rest to be in the queue", async || stage.depth(HEAVY_QUEUE).await == 58).await;
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 60).await;
    assert!(!worker.logs("heavy.nacked").is_empty());
}

#[tokio::test]
async fn a_permit_comes_back_after_a_cancel_a_panic_and_a_timeout() {
    let stage = scripted::stage().await;
    let heavy = |id, script| command(id, HEAVY, None, script);
    let (endless, quick) = (json!({"unrecorded": true, "sleep_ms": 600_000}), json!({"unrecorded": true}));
    let settings = "heavy.cluster_limit = 1\ncommands.max_attempts = 1";
    let worker = start(&stage, settings).await;
    let commands =
        [heavy("canceled", endless.clone()), heavy("panics", json!({"end": "panic"})), heavy("next", quick.clone())];
    stage.publish_all(HEAVY_QUEUE, commands).await;
    ends_as(&worker.api, "canceled", "Running", 0).await;
    post(&worker.api, "/api/commands/canceled/cancel").await;
    for (id, status, attempts) in [("canceled", "Canceled", 0), ("panics", "Failed", 1), ("next", "Completed", 1)] {
        ends_as(&worker.api, id, status, attempts).await;
    }
    worker.running.stop().await.unwrap();

    let worker = start(&stage, &format!("{settings}\ncommands.timeout = '100ms'")).await;
    stage.publish_all(HEAVY_QUEUE, [heavy("times-out", endless), heavy("last", quick)]).await;
    ends_as(&worker.api, "times-out", "Failed", 1).await;
    ends_as(&worker.api, "last", "Completed", 1).await;
    assert_eq!(get(&worker.api, "/api/workers").await[0]["permits"], 0);
}

#[tokio::test]
async fn an_idle_worker_takes_what_only_waits_in_anothers_pool() {
    let stage = scripted::stage().await;
    let busy = start(&stage, "heavy.concurrency = 1").await;
    shut(&stage, "g").await;
    stage.publish(HEAVY_QUEUE, &command("long", STEP, None, json!({"gate": "g", "effect": "buffered"}))).await;
    at_gate(&busy.api, "long").await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..5, json!({"effect": "buffered"}))).await;
    waits_for(&busy.api, "4", "Permit").await;
    let _idle = start(&stage, "").await;
    busy.api.all_ended(5).await;
    open(&stage, "g").await;
    each_commits_once(&stage, &busy.api, 6).await;
    assert_eq!(number(&stage, "select count(*) from runs").await, 6);
}

#[tokio::test]
async fn a_command_does_not_stay_behind_a_slow_one_while_a_permit_is_free() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "heavy.cluster_limit = 2").await;
    // A handler that has been quick has the next command lined up behind it.
    let quick = json!({"unrecorded": true});
    stage.publish_all(HEAVY_QUEUE, numbered(100..120, quick.clone())).await;
    worker.api.all_ended(20).await;
    shut(&stage, "g").await;
    let slow = command("slow", STEP, None, json!({"gate": "g"}));
    stage.publish_all(HEAVY_QUEUE, [slow].into_iter().chain(numbered(0..20, quick))).await;
    worker.api.all_ended(40).await;
    open(&stage, "g").await;
    assert_eq!(worker.api.all_ended(41).await["completed"], 41);
}

#[tokio::test]
async fn heavy_transactions_leave_a_connection_for_ordinary_commands() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    shut(&stage, "g").await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..8, json!({"effect": "own", "gate": "g"}))).await;
    until_at_least(&stage, 8, "select count(*) from runs").await;
    until_at_least(&stage, 5, "select count(progress) from ackwell.command_queue").await;
    for way in ["own", "buffered"] {
        stage.publish(QUEUE, &command(way, STEP, None, json!({"effect": way}))).await;
        ends_as(&worker.api, way, "Completed", 1).await;
    }
    open(&stage, "g").await;
    each_commits_once(&stage, &worker.api, 10).await;
}

#[tokio::test]
async fn an_ordinary_command_passes_a_blocked_aggregate_a_heavy_backlog_and_next_years_commands() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.retry_delay = '1h'\nheavy.cluster_limit = 2").await;
    shut(&stage, "g").await;
    let blocked = (0..2000).map(|n| command(&format!("blocked-{n}"), STEP, Some("a"), json!({"fail": 1})));
    let heavy = (0..500).map(|n| command(&format!("heavy-{n}"), HEAVY, None, json!({"gate": "g"})));
    let delayed = numbered(0..500, json!({})).map(|message| with_header(message, "ackwell-delay", "365d"));
    stage.publish_all(QUEUE, blocked.chain(heavy).chain(delayed).chain([plain("last", Some("b"))])).await;
    ends_as(&worker.api, "last", "Completed", 1).await;
    waits_for(&worker.api, "blocked-0", "Retry").await;
    until("the backlog to take two slots and no more", async || {
        let counts = get(&worker.api, "/api/commands/counts").await;
        counts["waiting"] == 2998 && counts["running"] == 2
    })
    .await;
}

#[test]
fn a_pool_smaller_than_what_it_runs_at_once_fails_the_start() {
    let refusal = ackwell::Settings::from_toml("heavy = { cluster_limit = 4, queued_limit = 3 }").unwrap_err();
    assert!(refusal.to_string().contains("heavy.queued_limit"), "{refusal}");
}
