//! What the API says of every record in a dump.

use ackwell::Worker;
use ackwell_messages::text;
use ackwell_tests::{Api, Stage, Started, until};
use serde_json::{Map, Value, json};

use super::SETTINGS;

const LISTS: &[&str] = &[
    "audit",
    "command-types",
    "commands/counts",
    "errors/counts",
    "eventlogitems",
    "jobs",
    "limits",
    "recoverability/groups",
    "schedules?from=2999-01-01",
    "timeouts/counts",
    "timeouts/history",
    "timeouts?status=all",
];

/// Statements that list ids, and the routes that show each.
const RECORDS: &[(&str, &[&str])] = &[
    ("select id from ackwell.batches", &["batches/{}"]),
    ("select id::text from ackwell.sagas", &["sagas/{}"]),
    ("select id from ackwell.commands", &["commands/{}"]),
    ("select id::text from ackwell.failures", &["errors/{}", "messages/{}/body"]),
    ("select id::text from ackwell.jobs", &["jobs/{}/items"]),
    ("select id::text from ackwell.operations", &["operations/{}"]),
    ("select id from ackwell.streams", &["streams/{}"]),
    ("select distinct saga_id::text from ackwell.timeouts", &["sagas/{}/timeline"]),
];

/// A worker that only looks, as the dump's own worker is made to keep its leases, receipts and duties.
async fn onlooker(stage: &Stage) -> Started {
    let frozen = "update ackwell.duties set held_until = '2999-01-01';
                  update ackwell.command_receipts set written_at = '2999-01-01';
                  update ackwell.workers set alive_until = '2999-01-01';
                  update ackwell.command_queue set lease_until = '2999-01-01' where lease_until is not null";
    sqlx::raw_sql(frozen).execute(stage.db()).await.unwrap();
    let worker = stage.start(Worker::new(), SETTINGS).await;
    until("both workers to be listed", async || ask(&worker.api, "workers").await[1].is_object()).await;
    worker
}

async fn ask(api: &Api, path: &str) -> Value {
    let reply = api.get(&format!("/api/{path}")).await;
    assert!(matches!(reply.status, 200 | 204), "{path}: {}", reply.text());
    if path.ends_with("/body") || path.ends_with("/payload") {
        json!(text::identifier(&reply.body))
    } else {
        reply.json()
    }
}

/// A JSON object of the answers by path, with a line for each.
pub async fn record(stage: &Stage) -> String {
    let worker = onlooker(stage).await;
    let mut paths: Vec<_> = LISTS.iter().map(ToString::to_string).collect();
    for (ids, routes) in RECORDS {
        for id in sqlx::query_scalar::<_, String>(*ids).fetch_all(stage.db()).await.unwrap() {
            paths.extend(routes.iter().map(|route| route.replace("{}", &Api::escape(&id))));
        }
    }
    for timeout in ask(&worker.api, "timeouts?status=all").await.as_array().unwrap() {
        let path = format!("timeouts/{}", Api::escape(timeout["timeout_id"].as_str().unwrap()));
        paths.extend([format!("{path}/payload"), path]);
    }
    paths.sort();
    let mut lines = Vec::new();
    for path in paths {
        lines.push(format!("{}: {}", json!(path), ask(&worker.api, &path).await));
    }
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

/// Both sides are backdated, as the dump has some times in binary form, which have not moved.
pub async fn assert_same(stage: &Stage, recorded: &str, backdate: impl Fn(&str) -> String) {
    let worker = onlooker(stage).await;
    let recorded: Map<String, Value> = serde_json::from_str(&backdate(recorded)).unwrap();
    assert!(recorded.len() > LISTS.len());
    for (path, then) in &recorded {
        let now = backdate(&ask(&worker.api, path).await.to_string());
        assert_kept(path, then, &serde_json::from_str(&now).unwrap());
    }
}

/// An answer may have gained fields.
fn assert_kept(place: &str, then: &Value, now: &Value) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            // The API may reword why a command waits.
            let facts = then.iter().filter(|(field, _)| !(place.ends_with(" waiting_for") && *field == "detail"));
            facts.for_each(|(field, then)| assert_kept(&format!("{place} {field}"), then, &now[field]));
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            (0..then.len()).for_each(|at| assert_kept(&format!("{place} {at}"), &then[at], &now[at]));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}
