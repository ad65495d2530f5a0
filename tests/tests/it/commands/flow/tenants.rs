//! Fairness between tenants.

use super::*;

/// One tenant queues 5,000 commands and then another five, whose runs must pass nearly all of them.
async fn five_pass_five_thousand(stage: &Stage, script: Value) {
    let of = |name, count| series(name, count, LIMITED, script.clone(), &[(TENANT, name)]);
    shut(stage, "g").await;
    record(stage, [of("big", 5000), of("small", 5)].concat()).await;
    let before = number(stage, RUNS).await as usize;
    open(stage, "g").await;
    until_at_least(stage, 5, "select count(ended) from runs where tenant = 'small'").await;
    let ran = ran(stage).await;
    let last = ran.iter().rposition(|id| id.starts_with("small")).unwrap();
    assert!(last < before + 50, "the last of the five was start {last}, and {before} had begun when it arrived");
}

#[tokio::test]
async fn a_small_tenant_passes_a_large_ones_backlog_with_no_setting() {
    let stage = scripted::stage().await;
    let _fleet = fleet(&stage, 2, ";", "commands.concurrency = 4").await;
    five_pass_five_thousand(&stage, json!({"gate": "g", "sleep_ms": 50})).await;
}

#[tokio::test]
async fn a_small_tenant_passes_a_large_ones_backlog_within_a_vendors_rate_and_two_at_once_for_each() {
    let stage = scripted::stage().await;
    let settings = "limits = [{name = 'vendor', rate = '10/s'}, {name = 'each', concurrency = 2, per = 'tenant'}]";
    let _fleet = fleet(&stage, 2, "vendor,each;", settings).await;
    five_pass_five_thousand(&stage, json!({"sleep_ms": 250})).await;
    until_at_least(&stage, 25, "select count(ended) from runs").await;
    assert_within_rate(&stage, "%", 10, 1).await;
    assert!(most_of_a_series_at_once(&stage).await <= 2);
}

#[tokio::test]
async fn a_small_tenant_passes_a_large_ones_backlog_for_a_value_that_they_share() {
    let stage = scripted::stage().await;
    let _fleet = fleet(&stage, 2, "each;", "limits = [{name = 'each', concurrency = 2, per = '/value'}]").await;
    five_pass_five_thousand(&stage, json!({"gate": "g", "sleep_ms": 50, "value": "shared"})).await;
    assert_eq!(most_at_once(&stage).await, 2);

    // Nor does the large tenant's own command for another value wait for that backlog.
    shut(&stage, "g").await;
    record(&stage, [message("other", LIMITED, json!({"value": "other"}), &[(TENANT, "big")])]).await;
    until_at_least(&stage, 1, "select count(*) from runs where id = 'other'").await;
}

#[tokio::test]
async fn a_tenant_that_was_idle_has_saved_no_credit() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.concurrency = 2").await;
    let api = &worker.api;
    let of = |name, tenant, count| series(name, count, STEP, json!({}), &[(TENANT, tenant)]);
    record(&stage, [of("once", "idle", 1), of("earlier", "steady", 200)].concat()).await;
    api.all_ended(201).await;
    pause(api, STEP).await;
    record(&stage, [of("flood", "idle", 2000), of("steady", "steady", 100)].concat()).await;
    resume(api, STEP).await;
    until_at_least(&stage, 310, RUNS).await;
    let next = &ran(&stage).await[201..301];
    assert!((35..=65).contains(&count_of("steady", next)), "{next:?}");
}

#[tokio::test]
async fn a_throttled_tenant_rests_alone_and_at_no_attempt() {
    let stage = scripted::stage().await;
    let worker = spawn(&stage, "commands = {concurrency = 2, retry_delay = '10ms', max_attempts = 1}");
    let api = worker.ready().await;
    record(&stage, series("noisy", 200, STEP, json!({"end": "throttled"}), &[(TENANT, "noisy")])).await;
    assert_eq!(worker.logged("tenant.throttled").await["tenant"], "noisy");
    record(&stage, series("quiet", 50, STEP, json!({}), &[(TENANT, "quiet")])).await;
    record(&stage, [message("other-type", CONTINUING, json!({}), &[(TENANT, "noisy")])]).await;
    assert_eq!(api.all_ended(51).await["completed"], 51);
    waits_for(&api, "noisy-100", "Throttled").await;
    let tried = count_of("noisy", &ran(&stage).await);
    assert!(tried < 40, "{tried} runs were throttled");

    // Its priority makes this command the next to be tried, and its success ends the rest.
    record(&stage, [step("answered", &[(TENANT, "noisy"), (PRIORITY, "high")])]).await;
    ends_as(&api, "answered", "Completed", 1).await;
    assert_eq!(worker.logged("tenant.resumed").await["tenant"], "noisy");
    assert_eq!(get(&api, "/api/commands/counts").await["failed"], 0);
}
