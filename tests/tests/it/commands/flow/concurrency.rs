//! Limits on how many commands run at once.

use super::*;

#[tokio::test]
async fn a_limit_equal_to_the_slots_fills_them_and_a_freed_permit_is_used_at_once() {
    for per in ["", ", per = 'tenant'"] {
        let stage = scripted::stage().await;
        let settings = format!("commands.concurrency = 2\nlimits = [{{name = 'four', concurrency = 4{per}}}]");
        let (_workers, api) = fleet(&stage, 2, "four;", &settings).await;
        shut(&stage, "g").await;
        record(&stage, series("a", 24, LIMITED, json!({"sleep_ms": 210, "gate": "g"}), &[(TENANT, "a")])).await;
        until_at_least(&stage, 4, RUNS).await;
        open(&stage, "g").await;
        assert_eq!(api.all_ended(24).await["completed"], 24);
        assert_eq!(most_at_once(&stage).await, 4);

        // A worker that is not told of a free permit looks again only after a second.
        let median_idle_ms = "
            select (percentile_disc(0.5) within group (order by extract(epoch from entered - ended)) * 1000)::bigint
            from (select ended, 4 + row_number() over (order by ended) as place from runs) ends
            join (select entered, row_number() over (order by entered) as place from runs) starts using (place)";
        let idle = number(&stage, median_idle_ms).await;
        assert!(idle < 500, "a permit was usually idle for {idle} ms{per}");
    }
}

#[tokio::test]
async fn each_tenant_or_value_has_one_count_for_all_workers_and_types() {
    for per in ["tenant", "/value"] {
        let stage = scripted::stage().await;
        let settings = format!("limits = [{{name = 'each', concurrency = 2, per = '{per}'}}]");
        let (_workers, api) = fleet(&stage, 3, "each;each", &settings).await;
        shut(&stage, "g").await;
        // Commands with no tenant, or with a null, share a count.
        for (name, key) in [("a", Some("a")), ("b", Some("b")), ("none", None)] {
            let (tenant, value) = if per == "tenant" { (key, Some("same")) } else { (Some("same"), key) };
            let script = json!({"gate": "g", "sleep_ms": 5, "effect": "buffered", "value": value});
            let of_type =
                |it| series(&format!("{name}-{it}"), 15, it, script.clone(), &[(TENANT, tenant.unwrap_or(""))]);
            record(&stage, [LIMITED, ALSO_LIMITED].map(of_type).concat()).await;
        }
        until_at_least(&stage, 6, RUNS).await;
        open(&stage, "g").await;
        each_commits_once(&stage, &api, 90).await;
        assert_eq!((most_of_a_series_at_once(&stage).await, most_at_once(&stage).await), (2, 6), "{per}");
    }
}

#[tokio::test]
async fn a_command_under_two_limits_takes_both_or_neither_and_says_which_it_waits_for() {
    for (per, key) in [("", Value::Null), (", per = 'tenant'", json!("north"))] {
        let stage = scripted::stage().await;
        let settings =
            format!("limits = [{{name = 'one', concurrency = 1{per}}}, {{name = 'hourly', rate = '1/h'{per}}}]");
        let (_workers, api) = fleet(&stage, 2, "hourly,one;one", &settings).await;
        let north = [(TENANT, "north")];
        shut(&stage, "g").await;
        record(&stage, [message("holder", ALSO_LIMITED, json!({"gate": "g"}), &north)]).await;
        at_gate(&api, "holder").await;
        record(&stage, series("both", 2, LIMITED, json!({}), &north)).await;
        let waiting = waits_for_limit(&api, "both-0", "one").await;
        assert_eq!((&waiting["key"], waiting.get("until")), (&key, None));

        // The hour's only token is still there.
        open(&stage, "g").await;
        ends_as(&api, "both-0", "Completed", 1).await;
        let waiting = waits_for_limit(&api, "both-1", "hourly").await;
        assert_eq!(waiting["key"], key);
        let minutes = sqlx::query_scalar(
            "select (extract(epoch from $1::timestamptz - entered) / 60)::int from runs where id = 'both-0'",
        );
        let minutes: i32 = minutes.bind(waiting["until"].as_str()).fetch_one(stage.db()).await.unwrap();
        assert_eq!(minutes, 60);

        // The command that waits for the next token has not taken the permit.
        record(&stage, [message("last", ALSO_LIMITED, json!({}), &north)]).await;
        ends_as(&api, "last", "Completed", 1).await;
        assert_eq!(ran(&stage).await, ["holder", "both-0", "last"]);
    }
}

#[tokio::test]
async fn types_that_name_two_limits_in_opposite_orders_do_not_deadlock_and_take_turns() {
    let stage = scripted::stage().await;
    let settings = "limits = [{name = 'a', concurrency = 1}, {name = 'b', concurrency = 2}]";
    let (_workers, api) = fleet(&stage, 3, "a,b;b,a", settings).await;
    shut(&stage, "g").await;
    let script = json!({"gate": "g", "effect": "own"});
    record(&stage, series("many", 100, LIMITED, script.clone(), &[])).await;
    record(&stage, series("few", 10, ALSO_LIMITED, script, &[])).await;
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 110).await;
    assert_eq!(most_at_once(&stage).await, 1);
    let ran = ran(&stage).await;
    assert_eq!(count_of("few", &ran[..60]), 10, "{ran:?}");
}

#[tokio::test]
async fn the_permit_of_a_killed_holder_ends_with_its_lease() {
    let stage = scripted::stage().await;
    let settings = "commands.grace = '5s'\nlimits = [{name = 'one', concurrency = 1, per = 'tenant'}]";
    let (workers, api) = fleet(&stage, 2, "one;one", settings).await;
    shut(&stage, "g").await;
    record(&stage, [message("holder", LIMITED, json!({"gate": "g"}), &[])]).await;
    at_gate(&api, "holder").await;
    record(&stage, [message("next", ALSO_LIMITED, json!({}), &[])]).await;
    waits_for_limit(&api, "next", "one").await;

    let pid = number(&stage, "select pid::bigint from runs").await;
    let (holder, others): (Vec<_>, Vec<_>) = workers.iter().partition(|worker| i64::from(worker.id()) == pid);
    holder[0].freeze();
    sql(&stage, "create table lease as select max(lease_until) as until from ackwell.command_queue").await;
    holder[0].kill().await;
    open(&stage, "g").await;
    assert_eq!(others[0].api().await.all_ended(2).await["completed"], 2);
    let later = texts(&stage, "select id from runs, lease where entered >= until order by id").await;
    assert_eq!(later, ["holder", "next"]);
}

#[tokio::test]
async fn a_holder_that_is_canceled_or_times_out_keeps_its_permit_while_its_work_is_waited_for() {
    // Blocking work gets one more timeout to end.
    for (timeout, block_ms, status, least_ms) in [("1m", 2000, "Canceled", 2000), ("2s", 600_000, "Failed", 3900)] {
        let stage = scripted::stage().await;
        let settings = format!(
            "commands = {{timeout = '{timeout}', max_attempts = 1}}\nlimits = [{{name = 'one', concurrency = 1}}]"
        );
        let (_workers, api) = fleet(&stage, 2, "one;", &settings).await;
        shut(&stage, "g").await;
        record(&stage, [message("holder", LIMITED, json!({"block_ms": block_ms, "gate": "g"}), &[])]).await;
        at_gate(&api, "holder").await;
        record(&stage, [message("next", LIMITED, json!({}), &[])]).await;
        if status == "Canceled" {
            post(&api, "/api/commands/holder/cancel").await;
        }
        assert_eq!(api.ended("holder").await["status"], status);
        ends_as(&api, "next", "Completed", 1).await;
        let apart = "select (extract(epoch from max(entered) - min(entered)) * 1000)::bigint from runs";
        let apart = number(&stage, apart).await;
        assert!(apart >= least_ms, "the next began {apart} ms after the holder that was {status}");
    }
}

#[tokio::test]
async fn limited_commands_keep_the_order_of_their_aggregates_among_others_and_through_retries() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '10ms'
        limits = [{name = 'each', concurrency = 1, per = '/value'}, {name = 'all', concurrency = 2, rate = '200/s'}]";
    let (_workers, api) = fleet(&stage, 2, "each;all", settings).await;
    let commands = (0..120).map(|n| {
        let script = json!({"effect": "buffered", "value": n % 2, "fail": u32::from(n % 11 == 0)});
        command(&n.to_string(), [STEP, LIMITED, ALSO_LIMITED][n % 3], Some(&(n % 5).to_string()), script)
    });
    stage.publish_all(QUEUE, commands).await;
    assert_eq!(api.all_ended(120).await["completed"], 120);
    let expected = Vec::from_iter((0..5).flat_map(|first| (first..120).step_by(5)).map(|n| n.to_string()));
    assert_eq!(texts(&stage, "select id from effects order by aggregate, n").await, expected);
    let of_each = "delete from runs where id::int % 3 <> 1; update runs set id = id::int % 2 || '-' || id";
    sql(&stage, of_each).await;
    assert_eq!(most_of_a_series_at_once(&stage).await, 1);
}

#[tokio::test]
async fn heavy_commands_under_a_named_limit_keep_to_both_and_one_keys_backlog_fills_no_pool() {
    let stage = scripted::stage().await;
    let settings = "heavy = {cluster_limit = 3, queued_limit = 4}
                    limits = [{name = 'each', concurrency = 1, per = 'aggregate'}]";
    let (_workers, api) = fleet(&stage, 2, "each;", settings).await;
    shut(&stage, "g").await;
    let script = json!({"gate": "g", "sleep_ms": 5, "effect": "buffered"});
    let of = |name, count| series(name, count, LIMITED, script.clone(), &[(AGGREGATE, name)]);
    stage.publish_all(HEAVY_QUEUE, of("a", 30)).await;
    assert_eq!(waits_for_limit(&api, "a-29", "each").await["key"], "a");
    stage.publish_all(HEAVY_QUEUE, [of("b", 5), of("c", 5)].concat()).await;
    until_at_least(&stage, 3, RUNS).await;
    stage.publish_all(HEAVY_QUEUE, of("d", 5)).await;
    waits_for(&api, "d-0", "Permit").await;
    open(&stage, "g").await;
    each_commits_once(&stage, &api, 45).await;
    assert_eq!((most_of_a_series_at_once(&stage).await, most_at_once(&stage).await), (1, 3));
}

/// The busy limits are `one` and the heavy limit. `names` may also put the command under `spare`, which has this `bound`.
async fn starts_while_others_keep_two_limits_busy(names: &str, bound: &str) {
    let stage = scripted::stage().await;
    let limits = format!("limits = [{{name = 'one', concurrency = 1}}, {{name = 'spare', {bound}}}]");
    let worker = start_limited(&stage, names, &format!("heavy.cluster_limit = 1\n{limits}")).await;
    let backlog = |name, command_type, sleep_ms| series(name, 60, command_type, json!({"sleep_ms": sleep_ms}), &[]);
    record(&stage, [backlog("a", LIMITED, 310), backlog("b", HEAVY, 430)].concat()).await;
    until_at_least(&stage, 4, RUNS).await;
    stage.publish(HEAVY_QUEUE, &message("both", ALSO_LIMITED, json!({}), &[])).await;
    ends_as(&worker.api, "both", "Completed", 1).await;
    let passed_by = "select count(*) from runs, ackwell.commands c
                     where c.id = 'both' and entered between received_at and (select entered from runs where id = 'both')";
    let passed_by = number(&stage, passed_by).await;
    assert!(passed_by <= 20, "{passed_by} commands passed it under {names} with {bound}");
}

#[tokio::test]
async fn a_command_under_two_limits_starts_while_others_keep_each_of_them_busy() {
    starts_while_others_keep_two_limits_busy("one;one", "concurrency = 5").await;
}

#[tokio::test]
async fn a_third_limit_that_nobody_else_uses_does_not_keep_it_from_starting() {
    // The long period lets the command start a second late, so that it does not miss its token on a busy machine.
    for bound in ["concurrency = 5", "rate = '6000/m'"] {
        starts_while_others_keep_two_limits_busy("one;one,spare", bound).await;
    }
}

#[tokio::test]
async fn a_type_under_two_limits_holds_up_nobody_while_its_handler_is_unavailable() {
    let stage = scripted::stage().await;
    let settings = "limits = [{name = 'a', concurrency = 1}, {name = 'b', concurrency = 1}]";
    let worker = start_limited(&stage, "a,b;a,b", settings).await;
    record(&stage, series("down", 20, LIMITED, json!({"end": "unavailable"}), &[])).await;
    until_at_least(&stage, 4, RUNS).await;
    // With keys, they are claimed one by one. If every third start made them wait for the other type, they would take minutes.
    let up = |n| message(&format!("up-{n}"), ALSO_LIMITED, json!({}), &[(KEY, &format!("key-{n}"))]);
    record(&stage, Vec::from_iter((0..250).map(up))).await;
    worker.api.all_ended(250).await;
    assert_eq!(count_of("up", &ran(&stage).await), 250);
}
