//! Bad limits, and bad flow control headers.

use std::time::Duration;

use ackwell::{Command, Context, HandlerOptions, Limit, Settings, Worker};
use ackwell_messages::flow::{MAX_KEY_BYTES, MAX_TENANT_BYTES};

use super::*;

#[derive(serde::Deserialize)]
struct Call {}

impl Command for Call {
    const TYPE: &str = "Test.Call";
}

fn calling(options: HandlerOptions) -> Worker {
    Worker::new().handle_with(async |_: Call, context: Context| Ok(context.tenant().map(str::to_owned)), options)
}

/// Why a worker does not start.
async fn refusal(stage: &Stage, worker: Worker, settings: &str) -> Value {
    match Settings::from_toml(&stage.settings(settings)) {
        Ok(read) => {
            worker.start(read).await.err().unwrap_or_else(|| panic!("it started with {settings}")).to_string().into()
        }
        Err(error) => error.to_string().into(),
    }
}

#[tokio::test]
async fn a_bad_limit_or_pointer_stops_the_start_and_is_named() {
    let stage = Stage::new().await;
    for (values, cause) in [
        ("rate = '0/s'", "`0/s`"),
        ("rate = '10'", "`10`"),
        ("rate = 10", "`10`"),
        ("concurrency = 0", "`concurrency`"),
        ("concurrency = -1", "concurrency"),
        ("concurrency = 1, burst = 2", "`burst`"),
        ("concurrency = 1, per = 'customer'", "`customer`"),
        ("per = 'tenant'", "a `concurrency`, a `rate` or both"),
        ("rate = '1/s'}, {name = 'vendor', rate = '2/s'", "an earlier limit"),
    ] {
        let said = refusal(&stage, Worker::new(), &format!("limits = [{{name = 'vendor', {values}}}]")).await;
        assert_says(&said, "`vendor`");
        assert_says(&said, cause);
    }
    for (setting, cause) in [
        ("limits = ['vendr']", "`vendr`, which does not exist"),
        ("tenant = 'customer'", "handlers[0].tenant"),
        ("priority = 'urgent'", "`urgent`"),
    ] {
        let settings = format!("handlers = [{{type = 'Job', exec = ['true'], {setting}}}]");
        assert_says(&refusal(&stage, Worker::new(), &settings).await, cause);
    }
    let vendor = || Limit::new("vendor");
    for (worker, cause) in [
        (calling(HandlerOptions::new().limit("vendr")).limit(vendor().concurrency(1)), "there are `vendor`"),
        (calling(HandlerOptions::new().tenant("customer")), "`tenant` must be a JSON pointer"),
        (Worker::new().limit(vendor().rate(0, Duration::from_secs(1))), "the limit `vendor`: a rate has from 1"),
        (Worker::new().limit(vendor().concurrency(1).per_value("customer")), "the limit `vendor`: `per_value`"),
        (Worker::new().limit(Limit::new("heavy").concurrency(1)), "heavy.cluster_limit"),
    ] {
        assert_says(&refusal(&stage, worker, "").await, cause);
    }
}

#[tokio::test]
async fn a_bad_header_fails_that_command_alone_and_names_the_cause() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let (tenant, key) = ("t".repeat(MAX_TENANT_BYTES + 1), "k".repeat(MAX_KEY_BYTES + 1));
    let rows = [
        (PRIORITY, "urgent", "`urgent` is not a priority"),
        (EXPIRES, "soon", "2027-03-06T12:00:00Z"),
        (TENANT, &tenant, "has 256 bytes"),
        (TENANT, "a\0b", "control character"),
        (KEY, &key, "has 1025 bytes"),
        (KEEP_FIRST, "perhaps", "neither true nor false"),
        (KEEP_FIRST, "true", "no effect without `ackwell-key`"),
        (MAX_DELAY, "1s", "no effect without `ackwell-key`"),
    ];
    let bad =
        rows.iter().enumerate().map(|(n, &(name, value, _))| step(&n.to_string(), &[(AGGREGATE, "a"), (name, value)]));
    let good = [
        step("longest", &[(AGGREGATE, "a"), (TENANT, &tenant[1..]), (KEY, &key[1..])]),
        step("empty", &[(AGGREGATE, "a"), (TENANT, ""), (KEY, ""), (PRIORITY, ""), (EXPIRES, "")]),
        command("sender", STEP, Some("a"), json!({"send": [["sent", {}]], "send_headers": {PRIORITY: "urgent"}})),
    ];
    stage.publish_all(QUEUE, bad.chain(good)).await;
    for (n, (name, _, cause)) in rows.into_iter().enumerate() {
        let failure = limits::failure(api, &n.to_string()).await;
        assert_says(&failure["exception"]["message"], name);
        assert_says(&failure["exception"]["message"], cause);
    }
    ends_as(api, "sender", "Completed", 1).await;
    assert_says(&limits::failure(api, "sent").await["exception"]["message"], "`urgent` is not a priority");
    assert_eq!(ran(&stage).await, ["longest", "empty", "sender"]);
}

#[tokio::test]
async fn a_pointer_that_finds_nothing_fails_that_command_alone_and_holds_nothing() {
    let stage = scripted::stage().await;
    let limit = Limit::new("each").concurrency(1).per_value("/account");
    let worker = stage.start(calling(HandlerOptions::new().tenant("/customer").limit("each")).limit(limit), "").await;
    let api = &worker.api;
    let call = |id, body| command(id, Call::TYPE, Some("a"), body);
    let commands = [
        call("no-tenant", json!({"account": 1})),
        call("no-value", json!({"customer": "north"})),
        call("odd-value", json!({"customer": "north", "account": {}})),
        call("number", json!({"customer": 7, "account": "x\0".repeat(5000)})),
        call("null", json!({"customer": null, "account": null})),
        with_header(call("header", json!({"account": 1})), TENANT, "south"),
    ];
    stage.publish_all(QUEUE, commands).await;
    for (id, kind, pointer) in [
        ("no-tenant", "Ackwell.NoTenant", "`/customer`"),
        ("no-value", "Ackwell.NoLimitKey", "`/account` of the limit `each`"),
        ("odd-value", "Ackwell.NoLimitKey", "neither a string nor a number"),
    ] {
        let failure = limits::failure(api, id).await;
        assert_eq!(failure["exception"]["exception_type"], kind);
        assert_says(&failure["exception"]["message"], pointer);
    }
    for (id, tenant) in [("number", json!("7")), ("null", Value::Null), ("header", json!("south"))] {
        assert_eq!(ends_as(api, id, "Completed", 1).await["result"], tenant);
    }
}
