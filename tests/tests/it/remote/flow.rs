//! Flow control for HTTP and program handlers.

use ackwell_messages::{Message, names};
use ackwell_tests::{Stage, until};
use serde_json::{Value, json};

use super::{
    QUEUE,
    effects::{both, replying, writing},
    error, job, script,
    server::Server,
    start, summary,
};

fn of_tenant(tenant: &str, mut message: Message) -> Message {
    message.headers.set(names::TENANT, tenant);
    message
}

#[tokio::test]
async fn effects_send_with_tenants_priorities_keys_and_expiry_and_cancel_by_key() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    for (way, command) in [("http", replying as fn(&str, &str) -> Message), ("program", writing)] {
        let id = |name: &str| format!("{way}-{name}");
        let run = async |name: &str, effects: Value| {
            stage.publish(QUEUE, &of_tenant(way, command(&id(name), &effects.to_string()))).await;
            worker.api.ended(&id(name)).await
        };
        let sent = json!([
            {"type": "Job", "id": id("old"), "key": "k", "delay": "1h"},
            {"type": "Job", "id": id("new"), "key": "k", "at": "2090-01-01T00:00:00Z", "expires": "2091-01-01T00:00:00Z"},
            {"type": "Job", "id": id("second"), "key": "k", "keep_first": true},
            {"type": "Job", "id": id("capped"), "key": 7, "delay": "1h", "max_delay": "10ms", "tenant": 8, "priority": "low"},
            {"type": "Job", "id": id("expired"), "delay": "1h", "expires": "10ms"},
            {"type": "Job", "id": id("bad"), "priority": "urgent"},
        ]);
        assert_eq!(summary(&run("sender", json!({"send": sent})).await), "Completed 1 0");
        for name in ["old", "second"] {
            assert_eq!(worker.api.ended(&id(name)).await["replaced_by"], id("new"));
        }
        let new = worker.api.get(&format!("/api/commands/{way}-new")).await.json();
        let shown = [&new["tenant"], &new["waiting_for"]["until"], &new["expires_at"]];
        assert_eq!(shown, [way, "2090-01-01T00:00:00Z", "2091-01-01T00:00:00Z"]);
        let capped = worker.api.ended(&id("capped")).await;
        assert_eq!(["status", "key", "tenant", "priority"].map(|field| &capped[field]), ["Completed", "7", "8", "low"]);
        assert_eq!(worker.api.ended(&id("expired")).await["canceled_because"], "Expired");
        assert_eq!(stage.receive("error").await.id(), Some(id("bad").as_bytes()));

        let malformed = run("malformed", json!({"cancel": "k", "send": []})).await;
        assert!(error(&malformed).contains("`cancel` must be a list"), "{malformed}");
        assert_eq!(stage.receive("error").await.id(), Some(id("malformed").as_bytes()));
        assert_eq!(summary(&run("canceler", json!({"cancel": ["k"]})).await), "Completed 1 0");
        assert_eq!(worker.api.ended(&id("new")).await["canceled_because"], "Handler");
    }
}

#[tokio::test]
async fn a_handlers_settings_give_its_commands_a_limit_a_tenant_and_a_priority() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let options = "limits = ['each']\ntenant = '/customer'\npriority = 'low'";
    let (url, exec) =
        (server.setting(), script(r#"echo "{\"result\": \"$COMMAND_TENANT\"}" >"$COMMAND_EFFECTS_FILE""#));
    let limit = "[[limits]]\nname = 'each'\nrate = '1/h'\nper = 'tenant'";
    let worker =
        start(&stage, &format!("{url}\n{options}\n[[handlers]]\ntype = 'Run'\n{exec}\n{options}\n{limit}")).await;
    let api = &worker.api;
    let mut urgent = writing("program", r#"{"customer": "south"}"#);
    urgent.headers.set(names::PRIORITY, "high");
    stage.publish_all(QUEUE, [job("http", json!({"customer": "north"})), urgent]).await;
    assert_eq!(api.ended("http").await["priority"], "low");
    assert_eq!(server.seen("http")[0].header("ackwell-tenant"), Some("north"));
    let program = api.ended("program").await;
    assert_eq!([&program["result"], &program["priority"]], ["south", "high"]);

    stage.publish(QUEUE, &job("over", json!({"customer": "south"}))).await;
    let over = api.command_when("over", "to wait for its limit", |it| it["waiting_for"]["reason"] == "Limit").await;
    assert_eq!([&over["waiting_for"]["limit"], &over["waiting_for"]["key"]], ["each", "south"]);
    assert!(server.seen("over").is_empty());
}

#[tokio::test]
async fn a_tenant_that_gets_429_rests_alone() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &server.setting()).await;
    let api = &worker.api;
    let throttled =
        |id: &str| of_tenant("noisy", job(id, json!([{"status": 429, "headers": [["Retry-After", "3600"]]}])));
    for id in ["a", "b", "c"] {
        stage.publish(QUEUE, &throttled(id)).await;
        api.command_when(id, "to be put off", |command| command["waiting_for"]["reason"] == "Later").await;
    }
    let rest = Vec::from_iter((0..100).map(|n| format!("noisy-{n}")));
    stage.publish_all(QUEUE, rest.iter().map(|id| throttled(id))).await;
    stage.publish_all(QUEUE, (0..50).map(|n| of_tenant(["quiet", ""][n % 2], job(&n.to_string(), "[]")))).await;
    assert_eq!(api.all_ended(50).await["completed"], 50);
    until("the rest to show", async || {
        api.get("/api/commands/noisy-50").await.json()["waiting_for"]["reason"] == "Throttled"
    })
    .await;
    // One command is tried each minute.
    assert!(rest.iter().flat_map(|id| server.seen(id)).count() <= 1);
}
