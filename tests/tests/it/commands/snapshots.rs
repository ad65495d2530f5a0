//! Work while another session keeps an old snapshot, so that no dead row can be removed.

use std::time::Duration;

use ackwell_messages::{names, text};
use ackwell_store::{
    Db, Tx,
    queue::{self, Class, End, GateId, Group, Holder, Lane, PickRequest, Settled, Step, TenantKey, Wanted},
};
use uuid::Uuid;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

async fn open_snapshot(stage: &Stage) -> Tx {
    let mut snapshot = stage.db().begin_with("begin isolation level repeatable read, read only").await.unwrap();
    sqlx::raw_sql("select from ackwell.command_queue").execute(&mut *snapshot).await.unwrap();
    snapshot
}

/// Keeps the worker busy until it has noticed the snapshot. Returns how many commands that took.
async fn until_noticed(stage: &Stage, worker: &WorkerProcess) -> u64 {
    let (api, mut sent) = (worker.ready().await, 0);
    until("the worker to notice the snapshot", async || {
        stage.publish_all(QUEUE, numbered(sent..sent + 200, json!({"unrecorded": true, "effect": "buffered"}))).await;
        sent += 200;
        api.all_ended(sent).await;
        !worker.logs("snapshot.old").is_empty()
    })
    .await;
    sent
}

/// How many index entries of the queue this session has read since it last handed in its statistics.
async fn entries_read(db: &mut Db) -> i64 {
    let read = "select sum(pg_stat_get_xact_tuples_returned(indexrelid))::bigint from pg_index
                where indrelid = 'ackwell.command_queue'::regclass";
    sqlx::query_scalar(read).fetch_one(db).await.unwrap()
}

#[tokio::test]
async fn a_look_a_claim_and_a_commit_read_past_no_command_that_has_ended() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    post(&worker.api, "/api/command-types/Test.Step/pause").await;
    stage.publish_all(QUEUE, (0..3).map(|n| plain(&n.to_string(), Some("a")))).await;
    until_at_least(&stage, 3, "select count(*) from ackwell.command_queue").await;
    worker.running.stop().await.unwrap();
    let _snapshot = open_snapshot(&stage).await;
    // What 5,000 commands of the aggregate have left an hour ago: each was a follower, a head, and leased.
    let dead = "insert into ackwell.command_queue (seq, lane, position, type_key, class, routed, size, queued_at, available_at,
                                                   worker, lease_until, state)
                select 1000 + n, lane, case when n % 3 = 0 then 1 else 0 end, type_key, 0, true, 1, at,
                       case when n % 3 = 1 then at end,
                       case when n % 3 = 2 then gen_random_uuid() end, at, 'ready'
                from (select *, now() - interval '1 hour' as at from ackwell.command_queue limit 1) q, generate_series(1, 15000) n;
                delete from ackwell.command_queue where seq > 1000;
                update ackwell.command_types set paused = false";
    sql(&stage, dead).await;

    let store = stage.store(SECOND * 60);
    let group = Group { type_key: text::short_key(STEP), class: Class::ORDINARY };
    let (types, holder) = ([group.type_key], Holder { worker: Uuid::new_v4(), host: "", lease_duration: SECOND * 60 });
    let read_by_a_round = async |since: Option<_>| {
        let mut tx = store.begin().await.unwrap();
        let before = entries_read(&mut tx).await;
        queue::look(&mut tx, holder.worker, &types, &[], SECOND, since).await.unwrap();
        let (gate, last_tenant) = (GateId::default(), TenantKey::default());
        let request = PickRequest {
            wanted: vec![Wanted { group, gate, limit: 8, last_tenant, with_followers: true, probe: None }],
            cursors: since.map(|since| (group, since)).into_iter().collect(),
            ..PickRequest::default()
        };
        let claim = queue::claim(&mut tx, holder, &request, 1, 10).await.unwrap().remove(0);
        assert_eq!(Vec::from_iter(claim.commands.iter().map(|one| &one.id)), ["0", "1", "2"]);
        let step =
            Step { fence: Some(claim.lease.epoch), ..Step::new(claim.lease.seq, claim.lane, End::Completed(None)) };
        let settled = queue::settle(&mut tx, Some(holder), &[&step]).await.unwrap();
        assert!(matches!(settled, Settled::Done(runnable) if runnable == [group]));
        let read = entries_read(&mut tx).await - before;
        tx.rollback().await.unwrap();
        read
    };
    let from_the_start = read_by_a_round(None).await;

    let mut tx = store.begin().await.unwrap();
    assert_eq!(queue::begin_eras(&mut tx, &[Lane::of("a")]).await.unwrap(), [group]);
    let (_, front) = queue::survey(&mut tx, &types).await.unwrap().fronts.iter().next().unwrap();
    tx.commit().await.unwrap();
    let from_cursors = read_by_a_round(Some(front)).await;
    assert!(from_the_start > 15_000 && from_cursors < 100, "{from_the_start} entries, then {from_cursors}");
}

#[tokio::test]
async fn aggregates_keep_their_order_through_new_eras_which_end_with_the_snapshot() {
    let stage = scripted::stage().await;
    // This also brings the sweeps forward.
    let worker = spawn(&stage, "commands.unavailable_after = '20s'");
    let api = worker.ready().await;
    let snapshot = open_snapshot(&stage).await;
    let mut sent = until_noticed(&stage, &worker).await;

    until("lanes to have moved twice", async || {
        let script = json!({"unrecorded": true, "effect": "buffered", "sleep_ms": 60});
        let ordered = |n: u64| command(&n.to_string(), STEP, Some(&(n % 20).to_string()), script.clone());
        stage.publish_all(QUEUE, (sent..sent + 100).map(ordered)).await;
        sent += 100;
        until_at_least(&stage, sent.cast_signed() - 50, "select count(*) from effects").await;
        number(&stage, "select count(*) from ackwell.lane_eras where era > 1").await >= 5
    })
    .await;
    each_commits_once(&stage, &api, sent).await;
    let overtaken =
        "select count(*) from (select id::int < lag(id::int) over (partition by aggregate order by n) as is_late
                                           from effects where aggregate is not null) all_effects where is_late";
    assert_eq!(number(&stage, overtaken).await, 0);

    snapshot.rollback().await.unwrap();
    // The other tests share the server, and a transaction of theirs that writes can hold the horizon too.
    worker.logged("snapshot.ended").await;
    until("the eras to be forgotten", async || number(&stage, "select count(*) from ackwell.lane_eras").await == 0)
        .await;
}

#[tokio::test]
async fn no_command_is_left_behind_a_cursor() {
    let stage = scripted::stage().await;
    let worker = spawn(&stage, "");
    let api = worker.ready().await;
    let _snapshot = open_snapshot(&stage).await;
    until_noticed(&stage, &worker).await;

    let later = |id: &str| with_header(plain(id, None), names::DELAY, "1h");
    stage.publish_all(QUEUE, ["put-back", "committed-late", "overdue", "lease-expired"].map(later)).await;
    until_at_least(&stage, 4, "select count(*) from ackwell.command_queue").await;
    for (id, change) in [
        ("put-back", "due_at = null, available_at = at, is_put_back = true"),
        ("committed-late", "due_at = null, available_at = at"),
        ("overdue", "due_at = at"),
        ("lease-expired", "due_at = null, worker = gen_random_uuid(), epoch = 1, lease_until = at, state = 'claimed'"),
    ] {
        let statement = format!(
            "update ackwell.command_queue set queued_at = at, {change} from (select now() - interval '1 hour' as at) long_ago
             where seq = (select seq from ackwell.commands where id = '{id}')"
        );
        sql(&stage, &statement).await;
        ends_as(&api, id, "Completed", 1).await;
    }
    stage.publish(QUEUE, &with_header(plain("delayed", Some("a")), names::DELAY, "200ms")).await;
    stage.publish(QUEUE, &command("retried", STEP, Some("b"), json!({"end": "later", "times": 2}))).await;
    for id in ["delayed", "retried"] {
        ends_as(&api, id, "Completed", 1).await;
    }
    assert_eq!(worker.logs("snapshot.ended"), [Value::Null; 0]);
}

#[tokio::test]
async fn due_times_keep_their_order_and_a_receipt_does_not_wait_for_its_handler() {
    let stage = scripted::stage().await;
    let worker = spawn(&stage, "");
    let api = worker.ready().await;
    let _snapshot = open_snapshot(&stage).await;
    until_noticed(&stage, &worker).await;

    // As if the transaction that recorded each pair had taken until the second was due.
    for round in 0..4 {
        let ids = ["first", "second"].map(|id| format!("{id}-{round}"));
        let later = |id: &String| with_header(plain(id, Some("a")), names::DELAY, "1h");
        stage.publish_all(QUEUE, ids.iter().map(later)).await;
        until_at_least(&stage, 2, "select count(*) from ackwell.command_queue").await;
        let fall_due = "update ackwell.command_queue q set (queued_at, due_at) = (
                            select at, at from ackwell.commands,
                                lateral (select now() - (id like 'first%')::int * interval '1 minute' as at) due
                            where seq = q.seq)";
        sql(&stage, fall_due).await;
        for id in &ids {
            ends_as(&api, id, "Completed", 1).await;
        }
        assert_eq!(texts(&stage, "select id from runs order by n").await[round * 2..], ids);
    }

    shut(&stage, "g").await;
    stage.publish(QUEUE, &command("goes-on", STEP, None, json!({"gate": "g"}))).await;
    at_gate(&api, "goes-on").await;
    let receipt =
        "select ackwell.write_receipt(seq, epoch, 0, 0, null, '{}', '{}', '{}', '{}', '0') from ackwell.command_queue";
    sql(&stage, receipt).await;
    ends_as(&api, "goes-on", "Completed", 1).await;
}

#[tokio::test]
async fn an_era_is_forgotten_once_every_snapshot_is_newer() {
    let stage = scripted::stage().await;
    start(&stage, "").await.running.stop().await.unwrap();
    let begin_era =
        async |lane| queue::begin_eras(&mut stage.db().acquire().await.unwrap(), &[Lane(lane)]).await.unwrap();
    begin_era(1).await;
    let lanes = "select lane::text from ackwell.lane_eras order by lane";
    let mut snapshot = None;
    // A snapshot reaches back to the oldest transaction that is writing, which may be another test's.
    until("the first era to be forgotten", async || {
        if let Some(earlier) = snapshot.replace(open_snapshot(&stage).await) {
            earlier.rollback().await.unwrap();
        }
        begin_era(2).await;
        queue::forget_eras(&mut stage.db().acquire().await.unwrap(), 100).await.unwrap();
        let left = texts(&stage, lanes).await;
        assert_eq!(left.last().map(String::as_str), Some("2"));
        left[0] == "2"
    })
    .await;
}
