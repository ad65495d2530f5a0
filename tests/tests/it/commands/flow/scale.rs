//! What a large backlog and many keys cost.

use super::*;

#[tokio::test]
async fn claims_read_past_no_command_that_waits_for_a_full_or_rate_limited_key() {
    let stage = scripted::stage().await;
    // A sample for the charts counts the whole queue.
    let settings = "metrics.sample_interval = '1h'\ncommands.shutdown_timeout = '100ms'
        limits = [{name = 'one', concurrency = 1, per = '/value'}, {name = 'hourly', rate = '1/h', per = '/value'}]";
    let worker = start_limited(&stage, "one;hourly", settings).await;
    until_at_least(&stage, 1, "select count(*) from ackwell.samples").await;
    shut(&stage, "g").await;
    record(&stage, series("full", 2, LIMITED, json!({"value": "busy", "gate": "g"}), &[])).await;
    record(&stage, series("spent", 2, ALSO_LIMITED, json!({"value": "busy"}), &[])).await;
    until_at_least(&stage, 2, RUNS).await;
    until_at_least(&stage, 2, "select count(*) from ackwell.command_queue where gate <> 0").await;

    // These are copies of the two that wait. Claims never reach their records, so there are none.
    // The lock keeps the worker from reading past them while they are not committed.
    let copies = "lock ackwell.command_queue;
        insert into ackwell.command_queue (seq, position, type_key, class, routed, size, queued_at, available_at, state, gate)
        select 1e9::bigint + row_number() over (), position, type_key, class, routed, size, now(), now(), state, gate
        from (select * from ackwell.command_queue where gate <> 0 and worker is null offset 0) waiting,
             generate_series(1, 100000)";
    sql(&stage, copies).await;
    for round in 0..10 {
        let other = |n: i64| {
            let script = json!({"unrecorded": true, "effect": "buffered", "value": n});
            command(&n.to_string(), if n % 2 == 0 { LIMITED } else { ALSO_LIMITED }, None, script)
        };
        stage.publish_all(QUEUE, (round * 20..(round + 1) * 20).map(other)).await;
        until_at_least(&stage, (round + 1) * 20, "select count(*) from effects").await;
    }
    assert_eq!(number(&stage, RUNS).await, 2);
    // The permit that a stopping worker gives back must not start a copy.
    sql(&stage, "update ackwell.command_types set paused = true").await;
    let read = stop_and_count_queue_reads(&stage, worker).await;
    assert!((200..50_000).contains(&read), "200 commands took {read} rows and index entries");
}

#[tokio::test]
async fn tenants_values_and_keys_that_are_used_once_leave_nothing_behind() {
    let stage = scripted::stage().await;
    let settings = "retention.commands = '2s'
        limits = [{name = 'one', concurrency = 1, per = 'tenant'}, {name = 'slow', rate = '1/2s', per = '/value'}]";
    let _fleet = fleet(&stage, 2, "one,slow;", settings).await;
    // The last 200 have the values of those before them, so that they have to wait.
    let commands = (0..1200).map(|n| {
        let script = json!({"unrecorded": true, "effect": "buffered", "value": if n < 1000 { n } else { n - 200 }});
        let id = n.to_string();
        message(&id, LIMITED, script, &[(TENANT, &id), (KEY, &id), (EXPIRES, "1h")])
    });
    tokio::join!(
        stage.publish_all(QUEUE, commands),
        until_at_least(&stage, 1, "select count(*) from ackwell.limit_buckets"),
        until_at_least(&stage, 1, "select count(*) from ackwell.limit_gates"),
    );
    until_at_least(&stage, 1200, "select count(*) from effects").await;

    let left = "select (select count(*) from ackwell.limit_buckets) + (select count(*) from ackwell.limit_gates)";
    until("the limits to forget every key", async || number(&stage, left).await == 0).await;
    let large = "select count(*) from pg_tables where schemaname = 'ackwell'
                 and xpath_exists('//row', query_to_xml(format('select 1 from ackwell.%I offset 100', tablename), true, false, ''))";
    until("no table to have a row for each key", async || number(&stage, large).await == 0).await;
}
