//! Order within an aggregate.

use ackwell_messages::names;

use super::*;

#[tokio::test]
async fn one_aggregate_runs_in_publish_order_across_three_workers_and_retries() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '50ms'";
    let (worker, ..) = &tokio::join!(start(&stage, settings), start(&stage, settings), start(&stage, settings));
    let ids: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    let script = |id: &str| json!({"fail": if id == "0" { 2 } else { 0 }});
    stage.publish_all(QUEUE, ids.iter().map(|id| command(id, STEP, Some("a"), script(id)))).await;
    assert_eq!(worker.api.all_ended(100).await["completed"], 100);
    assert_eq!(texts(&stage, "select id from runs order by n").await[2..], ids);
    assert_eq!(most_at_once(&stage).await, 1);
}

#[tokio::test]
async fn quick_commands_of_every_kind_commit_once_and_in_order() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '5ms'";
    let (worker, _) = &tokio::join!(start(&stage, settings), start(&stage, settings));
    let mut random = fastrand::Rng::with_seed(7);
    let (mut commands, mut expected) = (Vec::new(), Vec::new());
    for n in 0..1500 {
        let (id, aggregate) = (n.to_string(), random.u8(..5));
        let effect = [Some("own"), Some("buffered"), None, None, None][random.usize(..5)];
        let script = json!({"unrecorded": true, "effect": effect, "fail": u8::from(random.u8(..50) == 0)});
        commands.push(command(&id, STEP, Some(&aggregate.to_string()), script));
        expected.extend(effect.map(|_| (aggregate, n)));
    }
    expected.sort_unstable();
    stage.publish_all(QUEUE, commands).await;
    assert_eq!(worker.api.all_ended(1500).await["completed"], 1500);
    let expected: Vec<_> = expected.iter().map(|(_, n)| n.to_string()).collect();
    assert_eq!(texts(&stage, "select id from effects order by aggregate, n").await, expected);
}

#[tokio::test]
async fn order_holds_when_the_active_consumer_is_stopped_and_the_next_is_killed() {
    let stage = scripted::stage().await;
    let settings = "commands.grace = '2s'";
    // The broker hands over in the order in which they subscribed.
    let mut workers = Vec::new();
    for _ in 0..3 {
        workers.push(spawn(&stage, settings));
        workers.last().unwrap().ready().await;
    }
    // Each batch needs a pass, so that the backlog outlasts two consumers.
    let watch = "create sequence batches;
        create table passes as select 0 as batches;
        create function hold_batch() returns trigger language plpgsql as $$ declare n bigint := nextval('batches'); begin
            while n > (select batches from passes) loop perform pg_sleep(0.02); end loop;
            return null;
        end $$;
        create trigger hold_batch after insert on ackwell.commands execute function hold_batch()";
    sql(&stage, watch).await;
    let script = |n: u32| json!({"unrecorded": true, "effect": n.is_multiple_of(7).then_some("buffered")});
    let backlog = (0..3000).map(|n| command(&n.to_string(), STEP, Some(&(n % 5).to_string()), script(n)));
    stage.publish_all(QUEUE, backlog).await;
    let pass_one = "update passes set batches = (select last_value from batches)";
    let held = "select (last_value > batches and is_called)::int::bigint from batches, passes";

    until_at_least(&stage, 1, held).await;
    workers[0].signal(rustix::process::Signal::TERM);
    workers[0].logged("worker.stopping").await;
    sql(&stage, pass_one).await;
    assert_eq!(workers[0].exited().await.code(), Some(0));
    until_at_least(&stage, 1, held).await;
    sql(&stage, pass_one).await;
    until_at_least(&stage, 1, held).await;
    workers[1].kill().await;
    sql(&stage, "update passes set batches = 1000000").await;

    assert_eq!(workers[2].api().await.all_ended(3000).await["completed"], 3000);
    let recorded =
        "select count(*) from (select id::int - lag(id::int) over (order by seq) as step from ackwell.commands) s
                    where step = 1";
    assert_eq!(number(&stage, recorded).await, 2999);
    let committed = texts(&stage, "select id from effects order by aggregate, n").await;
    let mut expected: Vec<u32> = (0..3000).step_by(7).collect();
    expected.sort_by_key(|n| n % 5);
    assert_eq!(committed, expected.iter().map(u32::to_string).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_delayed_command_holds_nothing_back_and_joins_the_order_when_it_falls_due() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    shut(&stage, "g").await;
    let commands = [
        with_header(plain("next-year", Some("a")), names::DELAY, "365d"),
        with_header(plain("delayed", Some("a")), names::DELAY, "1s"),
        with_header(plain("alone", None), names::DELAY, "1s"),
        with_header(command("first", STEP, Some("a"), json!({"gate": "g"})), names::DELIVER_AT, "2001-01-01T00:00:00Z"),
        plain("second", Some("a")),
    ];
    // One batch takes them all, however slowly they are published.
    worker.running.stop().await.unwrap();
    stage.publish_all(QUEUE, commands).await;
    let worker = start(&stage, "").await;
    assert_eq!(waits_for(&worker.api, "delayed", "Order").await["command_id"], "first");
    stage.publish(QUEUE, &plain("last", Some("a"))).await;
    waits_for(&worker.api, "last", "Order").await;
    open(&stage, "g").await;
    worker.api.all_ended(5).await;
    let ran = texts(&stage, "select id from runs where aggregate = 'a' order by n").await;
    assert_eq!(ran, ["first", "second", "delayed", "last"]);
    let early = "select count(*) from runs join ackwell.commands using (id)
                 where id in ('delayed', 'alone') and began < received_at + interval '1 second'";
    assert_eq!(number(&stage, early).await, 0);
    waits_for(&worker.api, "next-year", "DueTime").await;
}

#[tokio::test]
async fn a_command_recorded_while_its_aggregates_last_one_ends_is_never_left_behind() {
    let stage = scripted::stage().await;
    let (worker, _) = &tokio::join!(start(&stage, ""), start(&stage, ""));
    // Under this level, the transaction of a command cannot see followers that arrive while it runs.
    let isolated = json!({"unrecorded": true, "own_sql": "set transaction isolation level repeatable read"});
    for round in 0..30 {
        let script = |n: u32| if n.is_multiple_of(2) { isolated.clone() } else { json!({"unrecorded": true}) };
        let commands = (0..8).map(|n| command(&format!("{round}-{n}"), STEP, Some(&n.to_string()), script(n)));
        stage.publish_all(QUEUE, commands).await;
    }
    assert_eq!(worker.api.all_ended(240).await["completed"], 240);
}
