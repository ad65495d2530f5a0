//! `doctor`.

use ackwell_tests::{Stage, WorkerProcess};
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use super::{PROGRAM, Ran, Shell, dead_end};

/// The one finding of this check that is not in order.
#[track_caller]
pub(super) fn finding(ran: &Ran, check: &str) -> Value {
    let all = ran.json();
    let found: Vec<_> =
        all.as_array().unwrap().iter().filter(|one| one["check"] == check && one["level"] != "ok").collect();
    assert!(found.len() == 1 && found[0]["remedy"].is_string(), "{check} in {all:#}");
    found[0].clone()
}

#[tokio::test]
async fn empty_services_get_advice_and_stay_empty() {
    let stage = Stage::new().await;
    let ran = Shell::with_settings(&stage.settings("")).run(&["doctor"]).await.exits(0);
    ran.prints("ackwell migrate").prints("`ackwell.commands` does not exist yet");

    assert!(!stage.queue_exists("ackwell.commands").await);
    let schemas = sqlx::query_scalar::<_, i64>("select count(*) from pg_namespace where nspname = 'ackwell'");
    assert_eq!(schemas.fetch_one(stage.db()).await.unwrap(), 0);
}

#[tokio::test]
async fn a_working_fleet_passes_and_a_foreign_queue_is_mere_advice() {
    let stage = Stage::new().await;
    stage.declare_queue("Particular.ServiceControl").await;
    let worker = WorkerProcess::spawn(PROGRAM, &stage.settings(""));
    worker.ready().await;

    let ran = Shell::with_settings(&stage.settings("")).run(&["doctor", "--json"]).await.exits(0);
    assert!(finding(&ran, "queue.ownership").to_string().contains("Particular.ServiceControl"));
}

#[tokio::test]
async fn workers_that_disagree_on_what_binds_the_fleet_are_named_with_the_value_that_holds() {
    let stage = Stage::new().await;
    let settings = ["heavy.cluster_limit = 2", "heavy.cluster_limit = 10\nretention.errors = '20d'"];
    let workers = settings.map(|settings| WorkerProcess::spawn(PROGRAM, &stage.settings(settings)));
    tokio::join!(workers[0].ready(), workers[1].ready());
    // The doctor's own settings are no worker's.
    let shell = Shell::with_settings(&stage.settings("heavy.cluster_limit = 1"));
    let disagreements = async || {
        let all = shell.run(&["doctor", "--json"]).await.exits(0).json();
        let found = all.as_array().unwrap().iter().filter(|one| one["check"] == "fleet.settings");
        Vec::from_iter(found.map(|one| one["summary"].as_str().unwrap().to_owned()))
    };

    let hosts = sqlx::query_scalar::<_, String>("select host from ackwell.workers");
    let host = hosts.fetch_one(stage.db()).await.unwrap();
    let [first, second] = workers.each_ref().map(|worker| format!("{host} (pid {})", worker.id()));
    let expected = [
        format!("workers disagree on `heavy.cluster_limit`, and 2 applies: 10 on {second}; 2 on {first}"),
        format!("workers disagree on `retention.errors`, and 20days applies: 15days on {first}; 20days on {second}"),
    ];
    assert_eq!(disagreements().await, expected);
    workers[1].terminate().await;
    assert_eq!(disagreements().await, [""; 0]);
}

#[tokio::test]
async fn a_delivery_limit_comes_with_the_remedy_that_lifts_it() {
    let stage = Stage::new().await;
    stage.declare_queue_with("error", json!({ "x-queue-type": "quorum", "x-delivery-limit": 5 })).await;
    let shell = Shell::with_settings(&stage.settings("queues.adopt = ['error']"));
    shell.run(&["send", "A"]).await.exits(0);

    let ran = shell.run(&["doctor", "--json"]).await.exits(0);
    let found = finding(&ran, "queue.delivery_limit").to_string();
    assert!(found.contains("x-delivery-limit = 5") && found.contains("No policy can raise"), "{found}");
    assert!(finding(&ran, "queue.backlog")["summary"].as_str().unwrap().contains("ackwell.commands"));

    stage.delete_queue("error").await;
    stage.declare_queue("error").await;
    let has_default_limit = !stage.management().get("/api/overview").await.text().contains(r#""rabbitmq_version":"3."#);
    let ran = shell.run(&["doctor"]).await.exits(0);
    assert_eq!(ran.out.contains(r#"'^error$' '{"delivery-limit":100000}'"#), has_default_limit, "{}", ran.out);
}

#[tokio::test]
async fn what_would_stop_a_worker_is_a_problem() {
    let stage = Stage::new().await;
    stage.declare_queue("ackwell.commands").await;
    Shell::with_settings(&stage.settings("fleet = 'other'")).run(&["migrate"]).await.exits(0);
    let read_only = format!("alter database {} set default_transaction_read_only = on", stage.name());
    sqlx::query(AssertSqlSafe(read_only)).execute(stage.db()).await.unwrap();

    let ran = Shell::with_settings(&stage.settings("")).run(&["doctor", "--json"]).await.exits(1);
    for check in ["queue.arguments", "database.schema", "database.writable"] {
        assert_eq!(finding(&ran, check)["level"], "problem");
    }
    let ran = Shell::with_settings("flet = 'a'").run(&["doctor", "--json"]).await.exits(1);
    assert!(finding(&ran, "settings")["summary"].as_str().unwrap().contains("did you mean `fleet`"));
}

#[tokio::test]
async fn no_password_shows_in_any_spelling() {
    let stage = Stage::new().await;
    let dead = dead_end().await;
    let wrong = |url: String| {
        format!("{}://ackwell:s3%40cret@{}", &url[..url.find(':').unwrap()], url.split_once('@').unwrap().1)
    };
    for (database, brokers) in [
        (wrong(stage.database_url()), vec![wrong(stage.amqp_url()), format!("amqp://a:s3%40cret@{dead}")]),
        (format!("postgres://a:s3@cret@{dead}/a"), vec![stage.amqp_url(), format!("amqp://a:s3%40cret@{dead}")]),
        (format!("postgres://{dead}/s3@cret@{dead}/a"), vec![format!("amqp:/a:s3%40cret@{dead}")]),
    ] {
        let shell = Shell::new().export("ACKWELL_DATABASE_URL", database);
        let ran = shell.export("ACKWELL_AMQP_URL", json!(brokers)).run(&["doctor"]).await.exits(1).prints("_url");
        assert!(!ran.out.contains("cret") && !ran.err.contains("cret"), "{ran:?}");
    }
}

#[tokio::test]
async fn queues_that_others_declare_too_have_the_arguments_that_those_use() {
    let stage = Stage::new().await;
    let classic = stage.settings("queues.error_type = 'classic'");
    WorkerProcess::spawn(PROGRAM, &classic).ready().await;
    // As Rebus does. A declaration with other arguments would get 406.
    stage.declare_queue_with("error", json!({})).await;

    Shell::with_settings(&classic).run(&["doctor"]).await.exits(0).prints("`error` is a classic queue");
    let ran = Shell::with_settings(&stage.settings("")).run(&["doctor", "--json"]).await.exits(0);
    let clash = finding(&ran, "queue.type").to_string();
    assert!(clash.contains("406") && clash.contains("Set `queues.error_type` to classic"), "{clash}");
}

#[tokio::test]
async fn servicecontrol_could_take_over_the_reports_queue_and_the_clash_with_rebus_is_named() {
    let stage = Stage::new().await;
    WorkerProcess::spawn(PROGRAM, &stage.settings("")).ready().await;
    stage.declare_queue_with("Particular.ServiceControl", json!({ "x-queue-type": "quorum" })).await;
    Shell::with_settings(&stage.settings("")).run(&["doctor"]).await.exits(0).prints("Rebus");
}

#[tokio::test]
async fn the_permissions_in_the_manual_are_enough_and_that_on_the_default_exchange_is_tried() {
    let stage = Stage::new().await;
    let (management, name) = (stage.management(), stage.name());
    management.put(&format!("/api/users/{name}"), json!({ "password": "secret", "tags": "" })).await.expect(201);
    let own = r"ackwell\..*|error|Particular\.ServiceControl";
    let permit = async |write: &str| {
        let permissions = json!({ "configure": format!("^({own})$"), "write": write, "read": format!("^({own})$") });
        assert!(management.put(&format!("/api/permissions/{name}/{name}"), permissions).await.status < 300);
    };
    let mut url = url::Url::parse(&stage.amqp_url()).unwrap();
    url.set_username(name).and(url.set_password(Some("secret"))).unwrap();
    let settings = stage.settings(&format!("amqp_url = '{url}'\nhandlers = [{{ type = 'A', exec = ['true'] }}]"));
    let shell = Shell::with_settings(&settings);

    permit(&format!("^({own})$")).await;
    let ran = shell.run(&["doctor", "--json"]).await.exits(1);
    assert!(finding(&ran, "broker.publish")["remedy"].as_str().unwrap().contains(r"amq\.default"));

    permit(&format!(r"^(amq\.default|{own})$")).await;
    let worker = WorkerProcess::spawn(PROGRAM, &settings);
    let shell = shell.export("ACKWELL_URL", worker.ready().await.url());
    shell.run(&["send", "A", "--wait"]).await.exits(0);
    shell.run(&["doctor"]).await.exits(0);
    management.delete(&format!("/api/users/{name}")).await.expect(204);
}

#[tokio::test]
async fn each_source_is_checked_and_another_consumer_is_named() {
    let stage = Stage::new().await;
    let settings = stage.settings("sources = [{ queue = 'celery', format = 'celery' }]");
    let shell = Shell::with_settings(&settings);
    shell.run(&["doctor"]).await.exits(0).prints("`celery` does not exist yet");
    let unbound = Shell::with_settings(&stage.settings("sources = [{ queue = 'orders', exchange = 'shop' }]"));
    assert!(
        finding(&unbound.run(&["doctor", "--json"]).await.exits(1), "source.exchange").to_string().contains("`shop`")
    );

    stage.declare_queue_with("celery", json!({})).await;
    stage.publish("celery", &ackwell_messages::Message::default()).await;
    finding(&shell.run(&["doctor", "--json"]).await.exits(0), "source.backlog");
    let worker = WorkerProcess::spawn(PROGRAM, &settings);
    worker.ready().await;
    ackwell_tests::until("a consumer", async || stage.consumers("celery").await == 1).await;
    assert!(!shell.run(&["doctor", "--json"]).await.json().to_string().contains("source."));

    let (channel, topic) = (stage.channel().await, lapin::ExchangeKind::Topic);
    channel
        .exchange_declare("celery_delayed_delivery".into(), topic, Default::default(), Default::default())
        .await
        .unwrap();
    finding(&shell.run(&["doctor", "--json"]).await, "source.delays");
    let _other =
        channel.basic_consume("celery".into(), "".into(), Default::default(), Default::default()).await.unwrap();
    finding(&shell.run(&["doctor", "--json"]).await, "source.consumers");
}

#[tokio::test]
async fn it_refuses_the_settings_that_a_worker_refuses_for_the_same_cause() {
    let stage = Stage::new().await;
    for (settings, cause) in [
        ("handlers = [{ type = 'A', exec = ['true'], limits = ['vendr'] }]", "`vendr`, which does not exist"),
        ("handlers = [{ type = 'A', exec = ['true'], heavy = true, hold_after_failure = true }]", "no order"),
        ("handlers = [{ type = 'A', exec = ['true'], saga = { type = 'S', starts = true } }]", "needs its `key`"),
        ("schedules = [{ name = 'n', type = 'A', cron = '61 * * * *' }]", "not a cron line"),
    ] {
        let shell = Shell::with_settings(&stage.settings(settings));
        shell.run(&["worker"]).await.exits(2).says(cause);
        let found = finding(&shell.run(&["doctor", "--json"]).await.exits(1), "settings");
        assert!(found["summary"].as_str().unwrap().contains(cause), "{found}");
    }
}

#[tokio::test]
async fn a_name_that_matches_no_handler_gets_advice() {
    let stage = Stage::new().await;
    let advice = async |saga: &str, scheduled: &str, limits: &str| {
        let settings = format!(
            "limits = [{{ name = 'vendor', rate = '1/s' }}]
             schedules = [{{ name = 'n', cron = '@daily', type = '{scheduled}' }},
                          {{ name = 'o', cron = '@daily', type = 'Other', queue = 'elsewhere' }}]
             handlers = [{{ type = 'Placed', exec = ['true'], saga = {{ type = 'Order', key = '/id', starts = true }} }},
                         {{ type = 'Due', exec = ['true'], saga = {{ type = '{saga}' }} }},
                         {{ type = 'Nightly', exec = ['true'], limits = [{limits}] }}]"
        );
        let all = Shell::with_settings(&stage.settings(&settings)).run(&["doctor", "--json"]).await.exits(0).json();
        let found = all.as_array().unwrap().iter().filter(|one| one["check"] == "settings.names");
        Vec::from_iter(found.map(|one| one["summary"].as_str().unwrap().to_owned()))
    };

    assert_eq!(advice("Order", "Nightly", "'vendor'").await, [""; 0]);
    let expected = [
        "no handler of this worker starts the saga `Ordr`",
        "the schedule `n` sends `Nigthly`, for which this worker has no handler",
        "no handler of this worker uses the limit `vendor`",
    ];
    assert_eq!(advice("Ordr", "Nigthly", "").await, expected);
}
