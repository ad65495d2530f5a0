//! A broker that is away, and queues that are not Ackwell's.

use ackwell_tests::Proxy;

use super::*;

const REPORTS: &str = "Particular.ServiceControl";

#[tokio::test]
async fn commands_go_on_without_the_broker_and_the_outbox_drains_when_it_returns() {
    let stage = scripted::stage().await;
    let proxy = Proxy::before(&stage.amqp_url()).await;
    let worker = start(&stage, &format!("amqp_url = '{}?heartbeat=1'", proxy.url())).await;
    let api = &worker.api;
    stage.declare_queue("notices").await;
    for (id, fault) in ["refused", "silent"].into_iter().zip([Proxy::refuse, Proxy::stall]) {
        shut(&stage, "g").await;
        let script = json!({"gate": "g", "effect": "buffered", "notify": "notices"});
        stage.publish(QUEUE, &command(id, STEP, None, script)).await;
        at_gate(api, id).await;
        fault(&proxy);
        not_ready(api, QUEUE).await;
        open(&stage, "g").await;
        ends_as(api, id, "Completed", 1).await;
        assert_eq!(number(&stage, "select count(*) from ackwell.outbox").await, 1);
        proxy.heal();
        assert_eq!(stage.receive("notices").await.body, json!(id).to_string());
        ready(api).await;
        until("the outbox to empty", async || number(&stage, "select count(*) from ackwell.outbox").await == 0).await;
    }
    each_commits_once(&stage, api, 2).await;
    assert_eq!(number(&stage, "select count(*) from runs").await, 2);
}

#[tokio::test]
async fn an_adopted_queue_loses_nothing_to_dropped_connections_while_writes_are_blocked() {
    let stage = scripted::stage().await;
    stage.declare_queue(REPORTS).await;
    let proxy = Proxy::before(&stage.amqp_url()).await;
    let worker = start(&stage, &format!("amqp_url = '{}'\nqueues.adopt = ['{REPORTS}']", proxy.url())).await;
    let mut blocker = stage.db().begin().await.unwrap();
    sqlx::query("lock table ackwell.timeouts").execute(&mut *blocker).await.unwrap();
    let report = |n: u32| {
        let body = json!({
            "TimeoutId": n.to_string(), "TimeoutType": "Shop.Deadline", "EndpointName": "Sales", "Version": 1, "TriggerId": "t",
            "SagaType": "Shop.OrderSaga", "SagaId": uuid::Uuid::new_v4(), "ManagementAddress": "Sales.SagaTimeouts",
            "DueTime": "2090-01-01T00:00:00Z", "ChangedAt": "2026-01-01T00:00:00Z",
        });
        Message::json(&n.to_string(), "NServiceBus.SagaTimeoutRequested", body.to_string())
    };
    stage.publish_all(REPORTS, (0..20).map(report)).await;
    let blocked =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
    until_at_least(&stage, 1, blocked).await;
    for _ in 0..25 {
        proxy.cut();
        let connections = proxy.connections();
        until("the worker to connect again", async || {
            proxy.connections() > connections && stage.consumers(QUEUE).await == 1
        })
        .await;
    }
    blocker.rollback().await.unwrap();
    until_at_least(&stage, 20, "select count(*) from ackwell.timeouts").await;
    ready(&worker.api).await;
}

#[tokio::test]
async fn beside_a_servicecontrol_a_worker_takes_nothing_from_its_queues_and_says_why() {
    let stage = scripted::stage().await;
    for queue in [REPORTS, "error"] {
        stage.declare_queue(queue).await;
        stage.publish(queue, &Message::json("theirs", "Their.Message", "{}")).await;
    }
    let worker = spawn(&stage, "");
    let api = worker.ready().await;
    until("both queues to be named", async || worker.logs("queue.not_consumed").len() == 2).await;
    let notices = get(&api, "/health/ready").await["notices"].take();
    stage.publish(QUEUE, &command("ours", STEP, None, json!({"end": "give_up"}))).await;
    until("our failure to be listed", async || api.get("/api/errors/ours").await.status == 200).await;
    for (index, queue) in [REPORTS, "error"].into_iter().enumerate() {
        assert_says(&notices[index], &format!("`{queue}` is not consumed"));
        assert_says(&notices[index], "`queues.adopt`");
        assert_eq!(stage.consumers(queue).await, 0);
    }
    assert_eq!((stage.depth(REPORTS).await, stage.depth("error").await), (1, 1));
}

#[tokio::test]
async fn a_commands_queue_that_cannot_keep_order_stops_the_start_with_the_remedy() {
    let stage = Stage::new().await;
    stage.declare_queue(QUEUE).await;
    let worker = spawn(&stage, "");
    assert!(!worker.exited().await.success());
    assert!(worker.log_text().contains("x-single-active-consumer"), "{}", worker.log_text());
}

#[tokio::test]
async fn no_password_of_a_url_list_reaches_a_log_or_a_route() {
    let stage = scripted::stage().await;
    let amqp_url = stage.amqp_url();
    let (dead, live) = tokio::join!(Proxy::before(&amqp_url), Proxy::before(&amqp_url));
    dead.refuse();
    let (management, user) = (stage.management(), stage.name());
    management.put(&format!("/api/users/{user}"), json!({"password": "s3@cret", "tags": ""})).await.expect(201);
    let rights = json!({"configure": ".*", "write": ".*", "read": ".*"});
    management.put(&format!("/api/permissions/{user}/{user}"), rights).await.expect(201);
    let urls =
        [&dead, &live].map(|proxy| format!("amqp://{user}:s3%40cret@{}", proxy.url().rsplit('@').next().unwrap()));
    let worker = spawn(&stage, &format!("amqp_url = {urls:?}\nlog.level = 'debug'"));
    let api = worker.ready().await;
    live.refuse();
    let dead_port = url::Url::parse(&dead.url()).unwrap().port().unwrap();
    not_ready(&api, &format!(":{dead_port}")).await;
    for path in ["/health/ready", "/metrics", "/api/workers", "/api/eventlogitems", "/"] {
        assert!(!api.get(path).await.text().contains("s3@cret"), "{path}");
        assert!(!api.get(path).await.text().contains("s3%40cret"), "{path}");
    }
    assert_eq!(worker.terminate().await, Some(0));
    assert!(["s3@cret", "s3%40cret"].iter().all(|password| !worker.log_text().contains(password)));
}
