//! Priorities, and what a sent command inherits.

use super::*;

/// Ways to let one command of [`LIMITED`] start at a time, as the names of its limits and the settings.
const BOTTLENECKS: [(&str, &str); 4] = [
    (";", "commands.concurrency = 1"),
    ("one;", "limits = [{name = 'one', concurrency = 1}]"),
    ("one;", "limits = [{name = 'one', concurrency = 1, per = 'tenant'}]"),
    ("one;", "limits = [{name = 'one', rate = '50/s'}]"),
];

/// Queues so many low, normal and high commands, in that order, and returns the ids of the first `starts` runs.
///
/// A second worker runs them. The first might still have a claim under way that it planned when it knew only the low ones.
async fn first_starts(
    (names, settings): (&str, &str),
    counts: [usize; 3],
    script: Value,
    starts: usize,
) -> Vec<String> {
    let stage = scripted::stage().await;
    let recorder = start_limited(&stage, names, settings).await;
    pause(&recorder.api, LIMITED).await;
    for (name, count) in ["low", "normal", "high"].into_iter().zip(counts) {
        record(&stage, series(name, count, LIMITED, script.clone(), &[(PRIORITY, name)])).await;
    }
    recorder.running.stop().await.unwrap();
    let worker = start_limited(&stage, names, settings).await;
    resume(&worker.api, LIMITED).await;
    until_at_least(&stage, starts as i64, RUNS).await;
    ran(&stage).await[..starts].to_vec()
}

#[tokio::test]
async fn high_starts_before_normal_and_normal_before_low() {
    // Commands that are lined up, or have tokens reserved together, may pass each other. These are too far apart for that.
    // The long period lets a command start a second late, so that none misses its token on a busy machine.
    let slow_rate = ("one;", "limits = [{name = 'one', rate = '240/m'}]");
    for bottleneck in BOTTLENECKS[..3].iter().copied().chain([slow_rate]) {
        let ran = first_starts(bottleneck, [5, 5, 5], json!({"sleep_ms": 210}), 15).await;
        let counts = [count_of("high", &ran[..5]), count_of("low", &ran[10..])];
        assert_eq!(counts, [5, 5], "{bottleneck:?}: {ran:?}");
    }
}

#[tokio::test]
async fn a_worker_claims_nothing_between_a_resume_and_the_look_that_finds_all_priorities() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.concurrency = 1").await;
    pause(&worker.api, STEP).await;
    // It takes a look to start a delayed command, so the worker then knows of the pause. The lock stops further looks.
    record(&stage, [message("delayed", CONTINUING, json!({}), &[(DELAY, "50ms")])]).await;
    worker.api.all_ended(1).await;
    let mut blocker = stage.db().begin().await.unwrap();
    sqlx::query("lock table ackwell.command_runs").execute(&mut *blocker).await.unwrap();
    resume(&worker.api, STEP).await;
    for name in ["low", "normal", "high"] {
        record(&stage, series(name, 1, STEP, json!({"sleep_ms": 60}), &[(PRIORITY, name)])).await;
    }
    assert_eq!(number(&stage, "select count(*) from ackwell.command_queue where started_at is not null").await, 0);
    blocker.rollback().await.unwrap();
    worker.api.all_ended(4).await;
    assert_eq!(ran(&stage).await, ["delayed", "high-0", "normal-0", "low-0"]);
}

#[tokio::test]
async fn behind_endless_high_work_each_lower_priority_gets_about_one_start_in_twenty() {
    for bottleneck in BOTTLENECKS {
        let ran = first_starts(bottleneck, [50, 50, 500], json!({}), 120).await;
        for name in ["low", "normal"] {
            assert!((3..=12).contains(&count_of(name, &ran)), "{name}, {bottleneck:?}: {ran:?}");
        }
    }
}

#[tokio::test]
async fn a_high_command_keeps_its_aggregates_order_and_lends_its_priority_to_those_ahead() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.concurrency = 1").await;
    let api = &worker.api;
    pause(api, STEP).await;
    let script = json!({"sleep_ms": 60});
    record(&stage, series("normal", 15, STEP, script.clone(), &[])).await;
    record(&stage, series("low", 2, STEP, script.clone(), &[(AGGREGATE, "a"), (PRIORITY, "low")])).await;
    record(&stage, series("high", 1, STEP, script, &[(AGGREGATE, "a"), (PRIORITY, "high")])).await;
    resume(api, STEP).await;
    api.all_ended(18).await;
    // A normal one may take the slot while a command of the aggregate commits.
    let ran = ran(&stage).await;
    let of_aggregate = Vec::from_iter(ran[..6].iter().filter(|id| !id.starts_with("normal")));
    assert_eq!(of_aggregate, ["low-0", "low-1", "high-0"], "{ran:?}");
    assert_eq!(ran[0], "low-0");
}

#[tokio::test]
async fn a_sent_command_inherits_the_tenant_and_the_priority_but_not_the_key_or_the_expiry() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let headers = [("Ackwell-Tenant", "north"), ("ACKWELL-PRIORITY", "High"), (KEY, "k"), (EXPIRES, "1h")];
    let own = json!({TENANT: "south", PRIORITY: "low"});
    let grandchild = json!({"send": [["own", {"send": [["last", {}]]}]], "send_headers": own});
    let script = json!({"effect": "own", "send": [["child", {"send": [["grandchild", grandchild]]}]]});
    record(&stage, [message("parent", STEP, script, &headers)]).await;
    for (id, expected) in [
        ("parent", json!(["north", "high", "k"])),
        ("child", json!(["north", "high", null])),
        ("grandchild", json!(["north", "high", null])),
        ("own", json!(["south", "low", null])),
        ("last", json!(["south", "low", null])),
    ] {
        let ended = ends_as(&worker.api, id, "Completed", 1).await;
        assert_eq!(json!([ended["tenant"], ended["priority"], ended["key"]]), expected, "{id}");
    }
    let seen = texts(&stage, "select tenant from runs order by n").await;
    assert_eq!(seen, ["north", "north", "north", "south", "south"]);

    let script = json!({"send": [["delayed", {}]], "send_headers": {DELAY: "2h"}});
    record(&stage, [message("expiring", STEP, script, &[(EXPIRES, "1h")])]).await;
    assert_eq!(worker.api.command_when("delayed", "to be recorded", |_| true).await.get("expires_at"), None);
}
