//! Keys: replacing, keeping the first, debouncing and canceling.

use super::*;

const K: (&str, &str) = (KEY, "k");
const IN_AN_HOUR: (&str, &str) = (DELAY, "1h");

async fn is_replaced(api: &Api, id: &str, by: &str) {
    assert_eq!(is_canceled(api, id, "Replaced").await["replaced_by"], by);
}

#[tokio::test]
async fn a_command_replaces_its_tenants_waiting_one_of_any_type_and_a_wait_for_that_one_names_it() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 2, ";", "").await;
    let of = |tenant| [K, IN_AN_HOUR, (TENANT, tenant)];
    record(&stage, [step("old", &of("north")), step("south", &of("south")), step("none", &of(""))]).await;
    let (old, ()) = tokio::join!(get(&api, "/api/commands/old?wait=60s"), async {
        waits_for(&api, "old", "DueTime").await;
        record(&stage, [message("new", HEAVY, json!({}), &[K, (TENANT, "north")])]).await;
    });
    assert_eq!([&old["status"], &old["canceled_because"], &old["replaced_by"]], ["Canceled", "Replaced", "new"]);
    ends_as(&api, "new", "Completed", 1).await;
    for id in ["south", "none"] {
        waits_for(&api, id, "DueTime").await;
    }
    assert_eq!(ran(&stage).await, ["new"]);
}

#[tokio::test]
async fn a_debounce_whose_events_never_stop_runs_at_max_delay() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 2, ";", "").await;
    let mut sent = 0;
    until("two runs", async || {
        record(&stage, [step(&sent.to_string(), &[K, IN_AN_HOUR, (MAX_DELAY, "1s")])]).await;
        sent += 1;
        number(&stage, RUNS).await >= 2
    })
    .await;
    let counts = api.all_ended(sent).await;
    assert!(counts["canceled"].as_u64() > Some(0), "{counts}");
    // Each debounce begins with the command after the one that ran last.
    let early =
        "select count(*) from (select entered, lag(id::int, 1, -1) over (order by n) + 1 as first from runs) run
                 join ackwell.commands on id = first::text where entered < received_at + interval '1 s'";
    assert_eq!(number(&stage, early).await, 0);
}

#[tokio::test]
async fn commands_that_arrive_while_their_key_runs_make_one_more_run_afterwards_with_the_newest_body() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 3, ";", "").await;
    shut(&stage, "g").await;
    record(&stage, [message("running", STEP, json!({"gate": "g"}), &[K])]).await;
    at_gate(&api, "running").await;
    for (id, command_type) in [("a", STEP), ("b", HEAVY), ("c", CONTINUING)] {
        record(&stage, [message(id, command_type, json!({"result": id}), &[K])]).await;
        assert_eq!(waits_for(&api, id, "Key").await["command_id"], "running");
    }
    open(&stage, "g").await;
    ends_as(&api, "running", "Completed", 1).await;
    assert_eq!(ends_as(&api, "c", "Completed", 1).await["result"], "c");
    is_replaced(&api, "a", "b").await;
    is_replaced(&api, "b", "c").await;
    assert_eq!(ran(&stage).await, ["running", "c"]);
    assert_eq!(most_at_once(&stage).await, 1);
}

#[tokio::test]
async fn busy_keys_never_run_twice_at_once_and_their_newest_commands_run_last() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 3, ";", "").await;
    let keys = ["a", "b", "c", "d"];
    for round in 0..50 {
        let (command_type, aggregate) = ([STEP, CONTINUING][round % 2], ["", "x", "y"][round % 3]);
        let script = json!({"sleep_ms": 10, "effect": if round % 5 == 0 { "own" } else { "buffered" }});
        let of = |key| {
            message(&format!("{key}-{round}"), command_type, script.clone(), &[(KEY, key), (AGGREGATE, aggregate)])
        };
        record(&stage, keys.map(of)).await;
    }
    let counts = api.all_ended(200).await;
    assert_eq!(counts["failed"], 0);
    assert_eq!(counts["completed"], number(&stage, "select count(*) from effects").await);
    assert_eq!(most_of_a_series_at_once(&stage).await, 1);
    let last = "select distinct on (left(id, 1)) id from runs order by left(id, 1), entered desc";
    assert_eq!(texts(&stage, last).await, keys.map(|key| format!("{key}-49")));
}

#[tokio::test]
async fn with_keep_first_the_new_command_gives_way_to_one_that_waits_or_runs() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let (api, keep) = (&worker.api, [K, (KEEP_FIRST, "true")]);
    shut(&stage, "g").await;
    pause(api, STEP).await;
    record(&stage, [message("first", STEP, json!({"gate": "g"}), &keep), step("while-waiting", &keep)]).await;
    is_replaced(api, "while-waiting", "first").await;
    resume(api, STEP).await;
    at_gate(api, "first").await;
    record(&stage, [step("while-running", &keep)]).await;
    is_replaced(api, "while-running", "first").await;
    open(&stage, "g").await;
    ends_as(api, "first", "Completed", 1).await;
    record(&stage, [step("afterwards", &keep)]).await;
    ends_as(api, "afterwards", "Completed", 1).await;
    assert_eq!(ran(&stage).await, ["first", "afterwards"]);
}

#[tokio::test]
async fn a_retry_never_collides_with_itself_and_gives_way_to_a_newer_command() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 2, ";", "commands = {retry_delay = '10ms', max_attempts = 100}").await;
    for keep_first in ["true", "false"] {
        record(&stage, [message(keep_first, STEP, json!({"fail": 2}), &[K, (KEEP_FIRST, keep_first)])]).await;
        ends_as(&api, keep_first, "Completed", 3).await;
    }

    record(&stage, [message("retrying", STEP, json!({"fail": 100}), &[K])]).await;
    waits_for(&api, "retrying", "Retry").await;
    shut(&stage, "g").await;
    record(&stage, [message("failing", STEP, json!({"gate": "g", "fail": 1}), &[K])]).await;
    is_replaced(&api, "retrying", "failing").await;
    at_gate(&api, "failing").await;
    record(&stage, [step("newest", &[K])]).await;
    open(&stage, "g").await;
    is_replaced(&api, "failing", "newest").await;
    ends_as(&api, "newest", "Completed", 1).await;
    assert!(ran(&stage).await.ends_with(&["retrying", "failing", "newest"].map(String::from)));
}

#[tokio::test]
async fn a_replay_does_not_displace_the_newer_command_that_has_taken_its_key() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    for (old, new, aggregate) in [("old", "new", ""), ("held", "newer", "a")] {
        let script = json!({"end": "give_up", "times": 1});
        record(&stage, [message(old, STEP, script, &[(KEY, old), (AGGREGATE, aggregate)])]).await;
        limits::failure(api, old).await;
        record(&stage, [step(new, &[(KEY, old), IN_AN_HOUR])]).await;
        post(api, &format!("/api/errors/{old}/retry")).await;
        ends_as(api, old, "Completed", 1).await;
        waits_for(api, new, "DueTime").await;
    }
}

#[tokio::test]
async fn a_handler_cancels_its_own_tenants_key_only_if_it_commits() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 2, ";", "").await;
    for effect in ["buffered", "own"] {
        let [north, south, failing, canceling, sent] =
            ["north", "south", "failing", "canceling", "sent"].map(|name| format!("{effect}-{name}"));
        let of = |tenant| [(KEY, effect), IN_AN_HOUR, (TENANT, tenant)];
        record(&stage, [step(&north, &of("north")), step(&south, &of("south"))]).await;
        let script = json!({"effect": effect, "cancel": [effect], "end": "give_up"});
        record(&stage, [message(&failing, STEP, script, &[(TENANT, "north")])]).await;
        ends_as(&api, &failing, "Failed", 1).await;
        waits_for(&api, &north, "DueTime").await;

        // The cancel comes before the same run's sends.
        let script = json!({"effect": effect, "cancel": ["unused", effect], "send": [[sent, {}]],
                            "send_headers": {KEY: effect, DELAY: "1h"}});
        record(&stage, [message(&canceling, STEP, script, &[(TENANT, "north")])]).await;
        ends_as(&api, &canceling, "Completed", 1).await;
        assert_eq!(get(&api, &format!("/api/commands/{north}")).await["canceled_because"], "Handler");
        for id in [south, sent] {
            waits_for(&api, &id, "DueTime").await;
        }
    }
}

#[tokio::test]
async fn a_follower_cancels_the_key_that_the_command_ahead_of_it_has_just_sent() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    // The followers of a quick type run before the commands ahead of them have committed.
    stage.publish_all(QUEUE, numbered(0..100, json!({"unrecorded": true}))).await;
    api.all_ended(100).await;
    pause(api, STEP).await;
    let pair = |n: usize| {
        let (key, effect) = (format!("reminder-{n}"), [None, None, Some("buffered"), Some("own")][n % 4]);
        let send =
            json!({"unrecorded": true, "effect": effect, "send": [[key, {}]], "send_headers": {KEY: key, DELAY: "1h"}});
        let cancel = json!({"unrecorded": true, "cancel": [key]});
        [command(&format!("send-{n}"), STEP, Some("a"), send), command(&format!("cancel-{n}"), STEP, Some("a"), cancel)]
    };
    record(&stage, Vec::from_iter((0..20).flat_map(pair))).await;
    resume(api, STEP).await;
    ends_as(api, "cancel-19", "Completed", 1).await;
    for n in 0..20 {
        let reminder = get(api, &format!("/api/commands/reminder-{n}")).await;
        assert_eq!(reminder["canceled_because"], "Handler", "{reminder}");
    }
}

#[tokio::test]
async fn a_handler_can_send_its_own_key_again_even_with_keep_first() {
    let stage = scripted::stage().await;
    let (_workers, api) = fleet(&stage, 2, ";", "").await;
    let mut expected = Vec::new();
    for (effect, keep_first) in [("buffered", "false"), ("buffered", "true"), ("own", "false"), ("own", "true")] {
        let ids = [0, 1, 2].map(|n| format!("{effect}-{keep_first}-{n}"));
        let headers = json!({KEY: "k", KEEP_FIRST: keep_first});
        let sending = |id: &str, next| json!({"effect": effect, "send": [[id, next]], "send_headers": headers});
        record(&stage, [message(&ids[0], STEP, sending(&ids[1], sending(&ids[2], json!({}))), &[K])]).await;
        for id in &ids {
            assert_eq!(api.ended(id).await["status"], "Completed", "{id}");
        }
        expected.extend(ids);
    }
    assert_eq!(ran(&stage).await, expected);
}

#[tokio::test]
async fn keys_that_were_recorded_before_their_type_was_registered_take_effect_then() {
    let stage = scripted::stage().await;
    let old = start(&stage, "").await;
    let api = &old.api;
    let replacing = series("replacing", 3, LIMITED, json!({}), &[K]);
    let keeping = series("keeping", 3, LIMITED, json!({}), &[(KEY, "kept"), (KEEP_FIRST, "true")]);
    let overtaken =
        vec![message("overtaken", LIMITED, json!({}), &[(KEY, "x")]), step("newer", &[(KEY, "x"), IN_AN_HOUR])];
    record(&stage, [replacing, keeping, overtaken].concat()).await;
    waits_for(api, "keeping-2", "NoHandler").await;

    let _new = start_limited(&stage, ";", "").await;
    assert_eq!(api.all_ended(7).await["canceled"], 5);
    assert_eq!(texts(&stage, "select id from runs order by id").await, ["keeping-0", "replacing-2"]);
    for (id, by) in [("replacing-1", "replacing-2"), ("keeping-2", "keeping-0"), ("overtaken", "newer")] {
        is_replaced(api, id, by).await;
    }
    waits_for(api, "newer", "DueTime").await;
}

#[tokio::test]
async fn a_command_that_will_not_run_again_makes_no_other_give_way_and_replaces_none() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let (api, keep) = (&worker.api, [K, (KEEP_FIRST, "true")]);
    shut(&stage, "g").await;
    record(&stage, [message("canceled", STEP, json!({"gate": "g", "fail": 1}), &[K])]).await;
    at_gate(api, "canceled").await;
    record(&stage, [message("canceler", STEP, json!({"cancel": [K.1]}), &[])]).await;
    ends_as(api, "canceler", "Completed", 1).await;
    record(&stage, [step("after-the-cancel", &keep)]).await;
    open(&stage, "g").await;
    is_canceled(api, "canceled", "Handler").await;
    assert_eq!(api.ended("after-the-cancel").await["status"], "Completed");

    pause(api, STEP).await;
    let too_late = step("too-late", &[K, (DELAY, "2h"), (EXPIRES, "1h")]);
    record(&stage, [too_late, step("good", &keep), step("stale", &[K, (EXPIRES, "2020-01-01T00:00:00Z")])]).await;
    is_canceled(api, "stale", "Expired").await;
    resume(api, STEP).await;
    assert_eq!(api.ended("good").await["status"], "Completed");
}
