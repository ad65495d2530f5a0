//! Limits on how often commands start.

use super::*;

/// Does to the rates what an idle day would.
async fn idle_for_a_day(stage: &Stage) {
    let earlier = "update ackwell.limit_buckets set paid_until = paid_until - 86400e6;
                   update ackwell.limit_gates set opens_at = opens_at - interval '1 day', until = until - interval '1 day'";
    sql(stage, earlier).await;
}

#[tokio::test]
async fn no_span_has_more_starts_than_the_rate_and_the_burst_allow_even_after_a_long_rest() {
    let stage = scripted::stage().await;
    let settings =
        "limits = [{name = 'even', rate = '10/s'}, {name = 'bursty', rate = '10/s', burst = 5, per = 'tenant'}]";
    let (_workers, api) = fleet(&stage, 3, "even;bursty", settings).await;
    for (round, ended) in [("first", 60), ("rested", 120)] {
        let of = |name, it| series(&format!("{round}-{name}"), 20, it, json!({}), &[(TENANT, name)]);
        stage.publish_all(QUEUE, [of("even", LIMITED), of("a", ALSO_LIMITED), of("b", ALSO_LIMITED)].concat()).await;
        assert_eq!(api.all_ended(ended).await["completed"], ended);
        for (name, burst) in [("even", 1), ("a", 5), ("b", 5)] {
            assert_within_rate(&stage, &format!("{round}-{name}-%"), 10, burst).await;
        }
        idle_for_a_day(&stage).await;
    }
    assert_eq!(number(&stage, RUNS).await, 120);
}

#[tokio::test]
async fn each_key_gets_its_whole_burst_and_a_rest_saves_up_no_more() {
    let stage = scripted::stage().await;
    let (_workers, api) =
        fleet(&stage, 2, "each;", "limits = [{name = 'each', rate = '1/h', burst = 3, per = 'tenant'}]").await;
    record(&stage, ["a", "b"].map(|name| series(name, 10, LIMITED, json!({}), &[(TENANT, name)])).concat()).await;
    for each in [3, 6] {
        api.all_ended(2 * each).await;
        for name in ["a", "b"] {
            assert_eq!(waits_for_limit(&api, &format!("{name}-9"), "each").await["key"], name);
            assert_eq!(count_of(name, &ran(&stage).await) as u64, each);
        }
        idle_for_a_day(&stage).await;
    }
}

#[tokio::test]
async fn a_token_is_spent_at_each_start_and_not_on_a_wait_for_a_slot() {
    let stage = scripted::stage().await;
    let settings =
        "commands = {concurrency = 1, retry_delay = '10ms'}\nlimits = [{name = 'six', rate = '1/h', burst = 6}]";
    let worker = start_limited(&stage, "six;", settings).await;
    let api = &worker.api;
    shut(&stage, "g").await;
    record(&stage, [command("slot", STEP, None, json!({"gate": "g"}))]).await;
    at_gate(api, "slot").await;
    let twice = [
        command("retried", LIMITED, None, json!({"fail": 1})),
        command("conflict", LIMITED, None, json!({"end": "conflict", "times": 1})),
        command("later", LIMITED, None, json!({"end": "later", "times": 1})),
    ];
    record(&stage, twice).await;
    waits_for(api, "later", "Slot").await;
    open(&stage, "g").await;
    assert_eq!(api.all_ended(4).await["completed"], 4);

    record(&stage, [command("seventh", LIMITED, None, json!({}))]).await;
    waits_for_limit(api, "seventh", "six").await;
    assert_eq!(number(&stage, "select count(*) from runs where id <> 'slot'").await, 6);
}

#[tokio::test]
async fn commands_that_have_waited_for_a_slot_do_not_start_in_a_bunch() {
    let stage = scripted::stage().await;
    let settings = "commands.concurrency = 1\nlimits = [{name = 'vendor', rate = '10/s'}]";
    let (_workers, api) = fleet(&stage, 2, "vendor;", settings).await;
    // Commands of a type that is known to be quick are claimed before a slot is free.
    record(&stage, series("rated", 25, LIMITED, json!({}), &[])).await;
    until_at_least(&stage, 3, RUNS).await;
    record(&stage, series("slot", 2, STEP, json!({"sleep_ms": 2000}), &[])).await;
    assert_eq!(api.all_ended(27).await["completed"], 27);
    assert_within_rate(&stage, "rated-%", 10, 1).await;
}
