//! Seeing limits and changing them, through the API or through the workers' settings.

use super::*;

/// Waits until the limit shows these values.
async fn shows(api: &Api, name: &str, expected: Value) {
    until(&format!("the limit {name} to show {expected}"), async || {
        let limit = get(api, &format!("/api/limits/{name}")).await;
        expected.as_object().unwrap().iter().all(|(field, value)| limit[field] == *value)
    })
    .await;
}

#[tokio::test]
async fn a_lowered_limit_starts_nothing_until_it_has_room_and_outlives_a_restart() {
    let stage = scripted::stage().await;
    let settings = "limits = [{name = 'pool', concurrency = 10}]";
    let (workers, api) = fleet(&stage, 2, "pool;", settings).await;
    let gated = |gate, count| series(gate, count, LIMITED, json!({"gate": gate, "sleep_ms": 20}), &[]);
    for gate in ["eight", "ninth", "tenth", "restarted"] {
        shut(&stage, gate).await;
    }
    record(&stage, [gated("eight", 8), gated("ninth", 1), gated("tenth", 1)].concat()).await;
    until_at_least(&stage, 10, RUNS).await;
    record(&stage, gated("later", 10)).await;
    let set = api.put("/api/limits/pool", json!({"concurrency": 2})).await.expect(200).json();
    assert_eq!([&set["concurrency"], &set["configured"]["concurrency"], &set["running"]], [2, 10, 10]);

    open(&stage, "eight").await;
    shows(&api, "pool", json!({"running": 2, "waiting": 10})).await;
    open(&stage, "ninth").await;
    api.all_ended(19).await;
    open(&stage, "tenth").await;
    api.all_ended(20).await;
    let most_at_a_later_start = "select max((select count(*) from runs where later.entered between entered and ended))
                                 from runs later where id like 'later-%'";
    assert_eq!(number(&stage, most_at_a_later_start).await, 2);

    join_all(workers.iter().map(WorkerProcess::terminate)).await;
    sql(&stage, "truncate runs").await;
    let (_workers, api) = fleet(&stage, 1, "pool;", settings).await;
    record(&stage, gated("restarted", 12)).await;
    shows(&api, "pool", json!({"concurrency": 2, "running": 2, "waiting": 10})).await;
    let reset = api.delete("/api/limits/pool").await.expect(200).json();
    assert_eq!((&reset["concurrency"], reset.get("configured")), (&json!(10), None));
    until_at_least(&stage, 10, RUNS).await;
    open(&stage, "restarted").await;
    api.all_ended(32).await;
    assert_eq!(most_at_once(&stage).await, 10);
}

#[tokio::test]
async fn a_raised_rate_or_heavy_limit_reaches_the_commands_that_already_wait() {
    let stage = scripted::stage().await;
    let settings = "heavy.cluster_limit = 1
                    limits = [{name = 'all', rate = '1/h'}, {name = 'each', rate = '1/h', per = 'tenant'}]";
    let (_workers, api) = fleet(&stage, 2, "all;each", settings).await;
    for (name, command_type) in [("all", LIMITED), ("each", ALSO_LIMITED)] {
        record(&stage, series(name, 12, command_type, json!({}), &[])).await;
        ends_as(&api, &format!("{name}-0"), "Completed", 1).await;
        waits_for_limit(&api, &format!("{name}-11"), name).await;
        api.put(&format!("/api/limits/{name}"), json!({"rate": "10/s"})).await.expect(200);
    }
    assert_eq!(api.all_ended(24).await["completed"], 24);
    for pattern in ["all-%", "each-%"] {
        assert_within_rate(&stage, pattern, 10, 1).await;
    }

    shut(&stage, "g").await;
    record(&stage, series("heavy", 5, HEAVY, json!({"gate": "g"}), &[])).await;
    shows(&api, "heavy", json!({"running": 1, "waiting": 4})).await;
    api.put("/api/limits/heavy", json!({"concurrency": 3})).await.expect(200);
    shows(&api, "heavy", json!({"running": 3, "waiting": 2})).await;
}

#[tokio::test]
async fn the_list_shows_each_limits_use_and_its_ten_busiest_keys() {
    let stage = scripted::stage().await;
    let settings =
        "limits = [{name = 'vendor', rate = '500/10s', burst = 20}, {name = 'each', concurrency = 1, per = 'tenant'}]";
    let worker = start_limited(&stage, "vendor,each;vendor", settings).await;
    let api = &worker.api;
    shut(&stage, "g").await;
    let tenant = |n: usize| format!("<é:{n}>");
    let of = |n: usize| series(&n.to_string(), n, LIMITED, json!({"gate": "g"}), &[(TENANT, &tenant(n))]);
    record(&stage, Vec::from_iter((1..=12).flat_map(of))).await;
    record(&stage, [message("not-due", LIMITED, json!({}), &[(DELAY, "1h")])]).await;

    let busiest = Vec::from_iter((3..=12).rev().map(|n| json!({"key": tenant(n), "running": 1, "waiting": n - 1})));
    shows(api, "each", json!({"running": 12, "waiting": 66, "busiest_keys": busiest})).await;
    let list = get(api, "/api/limits").await;
    let fields = ["name", "concurrency", "rate", "burst", "per", "types", "waiting"];
    let rows = Vec::from_iter(list.as_array().unwrap().iter().map(|limit| json!(fields.map(|field| &limit[field]))));
    let expected = [
        json!(["each", 1, null, 1, "tenant", [LIMITED], 66]),
        json!(["heavy", 8, null, 1, null, [], 0]),
        json!(["vendor", null, "500/10s", 20, null, [ALSO_LIMITED, LIMITED], 66]),
    ];
    assert_eq!(rows, expected);
}

#[tokio::test]
async fn a_change_is_audited_and_a_bad_one_is_refused_with_its_cause() {
    let stage = scripted::stage().await;
    let worker = start_limited(&stage, "vendor;", "limits = [{name = 'vendor', concurrency = 4, rate = '10/s'}]").await;
    let (api, path) = (&worker.api, "/api/limits/vendor");
    for (body, cause) in [
        (json!({}), "`concurrency`, `rate` or both"),
        (json!({"concurrency": 0}), "pause"),
        (json!({"concurrency": -1}), "concurrency"),
        (json!({"concurrency": 4_000_000_000_u32}), "from 1 to 1000000"),
        (json!({"concurrency": 1, "rate": "0/s"}), "`0/s`"),
        (json!({"rate": "10"}), "no period"),
        (json!({"rate": 10}), "rate"),
        (json!({"burst": 2}), "`burst`"),
    ] {
        assert_says(&api.put(path, body).await.expect(400).json()["detail"], cause);
    }
    let unknown = "/api/limits/vendr";
    for reply in [api.get(unknown).await, api.put(unknown, json!({"rate": "1/s"})).await, api.delete(unknown).await] {
        assert_says(&reply.expect(404).json()["detail"], "`vendr`");
    }

    let values = |limit: Value| json!([limit["concurrency"], limit["rate"]]);
    assert_eq!(values(get(api, path).await), json!([4, "10/s"]));
    assert_eq!(values(api.put(path, json!({"rate": "100/m"})).await.expect(200).json()), json!([4, "100/m"]));
    assert_eq!(values(api.put(path, json!({"concurrency": 9})).await.expect(200).json()), json!([9, "100/m"]));
    assert_eq!(values(api.delete(path).await.expect(200).json()), json!([4, "10/s"]));
    let audit = get(api, "/api/audit?outcome=accepted").await;
    let entries = audit.as_array().unwrap().iter().map(|it| json!([it["action"], it["target"], it["detail"]]));
    let newest_first = [
        json!(["limit.reset", "vendor", null]),
        json!(["limit.set", "vendor", "concurrency 9"]),
        json!(["limit.set", "vendor", "rate 100/m"]),
    ];
    assert_eq!(Vec::from_iter(entries), newest_first);
}

#[tokio::test]
async fn commands_go_on_when_the_limit_that_they_wait_for_is_removed_from_the_settings() {
    let stage = scripted::stage().await;
    let settings = "limits = [{name = 'all', rate = '1/h'}, {name = 'each', rate = '1/h', per = '/value'}]";
    let old = start_limited(&stage, "all;each", settings).await;
    for (name, command_type) in [("all", LIMITED), ("each", ALSO_LIMITED)] {
        record(&stage, series(name, 20, command_type, json!({"value": 7, "effect": "buffered"}), &[])).await;
        waits_for_limit(&old.api, &format!("{name}-19"), name).await;
        old.api.put(&format!("/api/limits/{name}"), json!({"concurrency": 1})).await.expect(200);
    }
    old.running.stop().await.unwrap();
    let new = start_limited(&stage, ";", "").await;
    each_commits_once(&stage, &new.api, 40).await;
    new.api.get("/api/limits/each").await.expect(404);
}

#[tokio::test]
async fn while_workers_disagree_the_strictest_binds_them_all() {
    let stage = scripted::stage().await;
    let limit = |most| format!("commands.grace = '6s'\nlimits = [{{name = 'pool', concurrency = {most}}}]");
    let (strict, _) = fleet(&stage, 1, "pool;pool", &limit(2)).await;
    let (_lax, api) = fleet(&stage, 1, "pool;", &limit(5)).await;
    let _unaware = fleet(&stage, 1, ";", "commands.grace = '6s'").await;
    shows(&api, "pool", json!({"concurrency": 2, "types": [ALSO_LIMITED, LIMITED]})).await;
    let script = json!({"sleep_ms": 30});
    record(
        &stage,
        [series("a", 20, LIMITED, script.clone(), &[]), series("b", 20, ALSO_LIMITED, script, &[])].concat(),
    )
    .await;
    assert_eq!(api.all_ended(40).await["completed"], 40);
    assert_eq!(most_at_once(&stage).await, 2);

    assert_eq!(strict[0].terminate().await, Some(0));
    shut(&stage, "g").await;
    record(&stage, series("c", 8, LIMITED, json!({"gate": "g"}), &[])).await;
    until_at_least(&stage, 45, RUNS).await;
    open(&stage, "g").await;
    assert_eq!(api.all_ended(48).await["completed"], 48);
    assert_eq!(most_at_once(&stage).await, 5);
}

#[tokio::test]
async fn a_heavy_command_says_when_it_waits_for_an_operators_rate() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    worker.api.put("/api/limits/heavy", json!({"rate": "1/h"})).await.expect(200);
    record(&stage, series("a", 2, HEAVY, json!({}), &[])).await;
    assert!(waits_for_limit(&worker.api, "a-1", "heavy").await["until"].is_string());
}
