//! Several workers at once, and workers that die.

use ackwell_tests::{Proxy, Stage, WorkerProcess, until};
use serde_json::json;

use super::*;

/// The reports of one timeout. Sagas of the same `seed` have the same story.
fn story(sample: &Sample, seed: u64) -> Vec<Report> {
    let mut random = fastrand::Rng::with_seed(seed);
    let last = random.i64(1..5);
    let mut reports = vec![sample.requested()];
    reports.extend((2..=last).map(|version| sample.rescheduled(version).with("Host", format!("host-{version}"))));
    let ends = [sample.canceled(last), sample.triggered(last), sample.rejected(last).with("Host", ())];
    reports.extend(ends.into_iter().filter(|_| random.u8(..3) == 0));
    reports
}

#[tokio::test]
async fn any_order_and_repetition_through_three_workers_gives_one_state() {
    const STORIES: u64 = 12;
    const ORDERS: u64 = 8;
    let desk = Desk::with_workers(3, "").await;
    let sample = |story: u64, order: u64| {
        Sample::new(&format!("{story}-{order}")).with("CorrelationPropertyValue", format!("story-{story}"))
    };
    // Order 0 is the reference: each report once, as it happened.
    desk.report((0..STORIES).flat_map(|seed| story(&sample(seed, 0), seed))).await;
    let mut random = fastrand::Rng::with_seed(7);
    for order in 1..ORDERS {
        let reports = (0..STORIES).flat_map(|seed| story(&sample(seed, order), seed));
        let mut reports: Vec<_> = reports.flat_map(|report| vec![report; random.usize(1..4)]).collect();
        random.shuffle(&mut reports);
        desk.publish(reports).await;
    }
    desk.drained().await;
    assert!(desk.taken_in().await.iter().all(|count| *count > 0), "every worker takes part");

    let state = async |story, order| {
        let mut timeout = desk.timeout(&format!("{story}-{order}")).await;
        (timeout["timeout_id"], timeout["saga_id"]) = (Value::Null, Value::Null);
        timeout["history"].as_array_mut().unwrap().iter_mut().for_each(|entry| entry["received_at"] = Value::Null);
        timeout
    };
    let mut pending = 0;
    for seed in 0..STORIES {
        let expected = state(seed, 0).await;
        assert_eq!(expected["history"].as_array().unwrap().len(), story(&sample(seed, 0), seed).len());
        pending += u64::from(expected["status"] == "Pending") * ORDERS;
        for order in 1..ORDERS {
            assert_eq!(state(seed, order).await, expected, "story {seed} in order {order}");
        }
    }
    assert!(0 < pending && pending < STORIES * ORDERS);
    assert_eq!(desk.get("/api/timeouts/counts").await["pending"], pending);
}

#[tokio::test]
async fn a_report_racing_the_sagas_completion_on_another_worker_leaves_nothing() {
    let desk = Desk::with_workers(2, "").await;
    let waiting = async |count: i64| {
        let statement = "select count(*) from pg_locks where locktype = 'advisory' and not granted
                         and database = (select oid from pg_database where datname = current_database())";
        until("the writes to queue up", async || {
            sqlx::query_scalar::<_, i64>(statement).fetch_one(desk.stage.db()).await.unwrap() == count
        })
        .await;
    };
    // Holds each write between its statements and its commit, for as long as the test has the lock.
    desk.sql(
        "create function hold() returns trigger language plpgsql as
             $$ begin perform pg_advisory_xact_lock_shared(1); return null; end $$;
         create constraint trigger hold after insert on ackwell.timeouts initially deferred
             for each row execute function hold();
         create constraint trigger hold after insert on ackwell.completed_sagas initially deferred
             for each row execute function hold();",
    )
    .await;
    let (a, b) = (Sample::new("a"), Sample::new("b"));
    for (first, second) in [(a.requested(), a.saga_completed()), (b.saga_completed(), b.requested())] {
        let mut gate = desk.stage.db().begin().await.unwrap();
        sqlx::raw_sql("select pg_advisory_xact_lock(1)").execute(&mut *gate).await.unwrap();
        desk.publish([first]).await;
        waiting(1).await;
        desk.publish([second]).await;
        waiting(2).await;
        gate.commit().await.unwrap();
        desk.drained().await;
    }
    assert_eq!(desk.taken_in().await, [2, 2]);
    assert_eq!((desk.rows("timeouts").await, desk.rows("completed_sagas").await), (0, 2));
}

#[tokio::test]
async fn two_operators_at_once_get_one_202_and_one_409() {
    let desk = Desk::with_workers(2, "").await;
    desk.report((0..10).map(|id| Sample::new(&id.to_string()).requested())).await;
    for id in 0..10 {
        let ask = async |worker, verb| {
            desk.api_of(worker)
                .post(&format!("/api/timeouts/{id}/{verb}"), json!({ "expected_version": 1 }))
                .await
                .status
        };
        let statuses = tokio::join!(ask(0, "cancel"), ask(1, "trigger"));
        assert!([(202, 409), (409, 202)].contains(&statuses), "{statuses:?}");
    }
    until("the outbox to empty", async || desk.rows("outbox").await == 0).await;
    assert_eq!((desk.rows("operations").await, desk.stage.depth(SATELLITE).await), (10, 10));
}

#[tokio::test]
async fn a_worker_killed_between_commit_and_publish_still_sends_under_the_same_id() {
    let stage = Stage::new().await;
    stage.declare_queue(SATELLITE).await;
    let link = Proxy::before(&stage.amqp_url()).await;
    let spawn = |amqp_url: String| {
        let settings = stage.settings(&format!("amqp_url = '{amqp_url}'\ncommands.grace = '2s'"));
        WorkerProcess::spawn(env!("CARGO_BIN_EXE_stock"), &settings)
    };
    let doomed = spawn(link.url());
    let api = doomed.ready().await;
    stage.publish(REPORTS, &Sample::new("a").requested().into()).await;
    until("the timeout to be known", async || api.get("/api/timeouts/a").await.status == 200).await;

    link.refuse();
    let reply = api.post("/api/timeouts/a/cancel", json!({ "expected_version": 1 })).await.expect(202);
    doomed.kill().await;
    assert_eq!(stage.depth(SATELLITE).await, 0);

    let _heir = spawn(stage.amqp_url());
    let request = stage.receive(SATELLITE).await;
    let operation = reply.json()["operation_id"].as_str().unwrap().to_owned();
    assert_eq!(request.properties.message_id.as_deref(), Some(operation.as_bytes()));
    assert_eq!(request.headers.text("NServiceBus.SagaTimeoutManagement.OperationId").unwrap(), operation);
}
