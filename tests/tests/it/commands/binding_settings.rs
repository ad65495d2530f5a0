//! Among live workers, the lowest heavy limit and the longest retention hold.

use ackwell::Worker;
use ackwell_messages::names;
use ackwell_tests::Proxy;

use super::*;
use crate::timeouts::sample::Sample;

const SHORT_RETENTIONS: &str = "retention = { commands = '1s', errors = '1s', audit = '1s' }";

/// Waits until the worker shows this limit, in its overview and its metrics.
async fn shows_limit(api: &Api, limit: u64) {
    until(&format!("the limit {limit} to show"), async || get(api, "/api/overview").await["permit_limit"] == limit)
        .await;
    assert!(api.get("/metrics").await.text().contains(&format!("ackwell_fleet_permit_limit {limit}\n")));
}

#[tokio::test]
async fn the_lowest_heavy_limit_holds_until_its_worker_leaves() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let strict = stage.start(Worker::new(), "heavy.cluster_limit = 2").await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..24, json!({"sleep_ms": 150}))).await;
    assert_eq!(worker.api.all_ended(24).await["completed"], 24);
    assert_eq!(most_at_once(&stage).await, 2);
    shows_limit(&worker.api, 2).await;

    shut(&stage, "g").await;
    stage.publish_all(HEAVY_QUEUE, numbered(24..32, json!({"gate": "g"}))).await;
    until_at_least(&stage, 26, "select count(*) from runs").await;
    strict.running.stop().await.unwrap();
    until_at_least(&stage, 32, "select count(*) from runs").await;
    shows_limit(&worker.api, 8).await;
    open(&stage, "g").await;
}

#[tokio::test]
async fn the_longest_retention_holds_in_every_sweep_until_its_worker_leaves() {
    let stage = scripted::stage().await;
    let sweeper = start(&stage, SHORT_RETENTIONS).await;
    until_at_least(&stage, 1, "select count(*) from ackwell.duties where name = 'sweeps'").await;
    let keeper = stage.start(Worker::new(), "retention = { commands = '1d', errors = '2d', audit = '3d' }").await;
    let api = &sweeper.api;
    let shown = async || get(api, "/api/configuration").await["data_retention"]["error_retention_period"].take();
    assert_eq!(shown().await, "2.00:00:00");

    stage.publish(QUEUE, &plain("one", None)).await;
    stage.publish("Particular.ServiceControl", &Sample::new("fired").triggered(1).into()).await;
    stage.publish("error", &with_header(plain("failed", None), names::FAILED_QUEUE, "Sales")).await;
    until_at_least(&stage, 1, "select count(*) from ackwell.failures").await;
    api.post("/api/errors/actions", json!({"action": "archive", "filter": {"q": "failed"}})).await.expect(202);
    until_at_least(&stage, 1, "select count(finished_at) from ackwell.jobs").await;
    until_at_least(&stage, 1, "select count(*) from ackwell.timeouts").await;
    api.ended("one").await;
    // The logs are swept last. The sweeps that remove the second of these entries began when all was older than 1 s.
    for delay in ["2 s", "1 ms"] {
        let expiring = format!(
            "insert into ackwell.audit (at, actor, action, target, outcome)
             values (now() - interval '3 days' + interval '{delay}', 'test', 'test', 'expiring', 'Accepted')"
        );
        sql(&stage, &expiring).await;
        let left = "select count(*) from ackwell.audit where target = 'expiring'";
        until("a round of sweeps", async || number(&stage, left).await == 0).await;
    }
    let kept = "select name from (
            select 'audit' from ackwell.audit union select 'commands' from ackwell.commands
            union select 'event_log' from ackwell.event_log union select 'failures' from ackwell.failures
            union select 'jobs' from ackwell.jobs union select 'timeouts' from ackwell.timeouts) as kept (name) order by 1";
    assert_eq!(texts(&stage, kept).await, ["audit", "commands", "event_log", "failures", "jobs", "timeouts"]);

    keeper.running.stop().await.unwrap();
    until("everything to expire", async || texts(&stage, kept).await.is_empty()).await;
    assert_eq!(shown().await, "0.00:00:01");
}

/// A worker with a limit of 1 and the default retentions, which has completed the command `old`. The table `expired`
/// gets the time at which that is removed.
async fn strict_worker(stage: &Stage) -> WorkerProcess {
    let strict = spawn(stage, "heavy.cluster_limit = 1");
    let api = strict.ready().await;
    stage.publish(QUEUE, &command("old", STEP, None, json!({"unrecorded": true}))).await;
    api.ended("old").await;
    let note = "create table expired (at timestamptz default clock_timestamp());
        create function note_expiry() returns trigger language plpgsql as $$ begin
            insert into expired default values;
            return null;
        end $$;
        create trigger note_expiry after delete on ackwell.commands for each row execute function note_expiry()";
    sql(stage, note).await;
    strict
}

/// Kills the strict worker. When no worker counts as alive, `come_back` lets one with looser settings reach the database.
/// For five seconds it must keep to the strict one's, as it cannot know yet that that one is gone.
async fn assert_the_silent_worker_binds<T>(stage: &Stage, strict: WorkerProcess, come_back: impl FnOnce() -> T) {
    strict.kill().await;
    let alive = "select count(*) from ackwell.workers where alive_until > now()";
    until("every worker to be silent", async || number(stage, alive).await == 0).await;
    shut(stage, "g").await;
    stage.publish_all(HEAVY_QUEUE, numbered(0..2, json!({"gate": "g"}))).await;
    sql(stage, "create table back as select now() as at").await;
    let _worker = come_back();

    until_at_least(stage, 2, "select count(*) from runs").await;
    until_at_least(stage, 1, "select count(*) from expired").await;
    let too_early = "select what from (select 'second permit', max(began) from runs
                                       union select 'expiry', min(at) from expired) as event (what, happened_at), back
                     where happened_at < at + interval '5 s'";
    assert_eq!(texts(stage, too_early).await, [""; 0]);
}

#[tokio::test]
async fn a_silent_worker_binds_one_that_has_just_started() {
    let stage = scripted::stage().await;
    let strict = strict_worker(&stage).await;
    assert_the_silent_worker_binds(&stage, strict, || spawn(&stage, SHORT_RETENTIONS)).await;
}

/// Waits until every worker has been reporting in for longer than the five seconds that follow a start.
async fn until_settled(stage: &Stage) {
    until_at_least(stage, 2, "select count(*) from ackwell.workers where seen_at > started_at + interval '6 s'").await;
}

#[tokio::test]
async fn a_silent_worker_binds_the_others_just_after_a_database_outage() {
    let stage = scripted::stage().await;
    let strict = strict_worker(&stage).await;
    let proxy = Proxy::before(&stage.database_url()).await;
    let _loose = spawn(&stage, &format!("database_url = '{}'\n{SHORT_RETENTIONS}", proxy.url()));
    until_settled(&stage).await;
    proxy.refuse();
    assert_the_silent_worker_binds(&stage, strict, || proxy.heal()).await;
}

#[tokio::test]
async fn a_silent_worker_binds_the_others_just_after_a_stall_in_which_no_heartbeat_failed() {
    let stage = scripted::stage().await;
    let strict = strict_worker(&stage).await;
    let loose = spawn(&stage, SHORT_RETENTIONS);
    until_settled(&stage).await;
    loose.freeze();
    assert_the_silent_worker_binds(&stage, strict, || loose.resume()).await;
}

#[tokio::test]
async fn a_worker_runs_nothing_until_its_heartbeat_is_written() {
    let stage = scripted::stage().await;
    let recorder = stage.start(Worker::new(), "").await;
    stage.publish(QUEUE, &plain("one", None)).await;
    ends_as(&recorder.api, "one", "Waiting", 0).await;
    recorder.running.stop().await.unwrap();
    let refuse_five = "create sequence heartbeats;
        create function refuse() returns trigger language plpgsql as $$ begin
            if nextval('heartbeats') <= 5 then raise 'no heartbeat'; end if;
            return new;
        end $$;
        create trigger refuse before insert on ackwell.workers for each row execute function refuse()";
    sql(&stage, refuse_five).await;

    let worker = start(&stage, "").await;
    ends_as(&worker.api, "one", "Completed", 1).await;
    assert_eq!(number(&stage, "select count(*) from runs, ackwell.workers where began > started_at").await, 1);
}
