//! The fleet's own sagas.

mod input;
mod operator;
mod order;
mod timeouts;
mod versions;

use ackwell_tests::scripted::sagas::{DUE, NEXT, OPTIONAL, SAGA, START, STRICT, with_sagas};

use super::*;

const HOUR: u64 = 3_600_000;

async fn start_at<const VERSION: u32>(stage: &Stage, settings: &str) -> Started {
    stage.start(with_sagas::<VERSION>(scripted::worker(&stage.database_url())), settings).await
}

async fn start(stage: &Stage, settings: &str) -> Started {
    start_at::<1>(stage, settings).await
}

/// A message for the saga with this key.
fn message(id: &str, message_type: &str, key: &str, mut body: Value) -> Message {
    body["key"] = key.into();
    Message::json(id, message_type, body.to_string())
}

/// Publishes a message, and waits until it has completed.
async fn tell(stage: &Stage, api: &Api, message: Message) -> Value {
    stage.publish(QUEUE, &message).await;
    ends_as(api, str::from_utf8(message.id().unwrap()).unwrap(), "Completed", 1).await
}

/// Waits until the newest saga with this key passes the check.
async fn saga_when(api: &Api, key: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("the saga {key} {what}"), async || {
        let list = get(api, &format!("/api/sagas?type={SAGA}&status=all&key={}", Api::escape(key))).await;
        Some(get(api, &format!("/api/sagas/{}", list[0]["id"].as_str()?)).await).filter(&check)
    })
    .await
}

async fn saga(api: &Api, key: &str) -> Value {
    saga_when(api, key, "to exist", |_| true).await
}

async fn has_seen(api: &Api, key: &str, seen: &[&str]) -> Value {
    let is_through = |saga: &Value| saga["state"]["seen"].as_array().unwrap().len() >= seen.len();
    let saga = saga_when(api, key, &format!("to have seen {seen:?}"), is_through).await;
    assert_eq!(saga["state"]["seen"], json!(seen));
    saga
}

/// The id of the saga's pending timeout of this name.
async fn timeout_id(api: &Api, key: &str, name: &str) -> String {
    let saga = saga(api, key).await;
    let timeout = saga["timeouts"].as_array().unwrap().iter().find(|timeout| timeout["name"] == name);
    timeout.unwrap_or_else(|| panic!("no timeout {name}: {saga}"))["id"].as_str().unwrap().to_owned()
}

async fn timeout(api: &Api, id: &str) -> Value {
    get(api, &format!("/api/timeouts/{id}")).await
}

/// A saga's history, with a line for each entry.
fn story(saga: &Value) -> Vec<String> {
    let line = |entry: &Value| {
        let timeouts = entry["timeouts"].as_array().unwrap().iter().flat_map(|it| [&it["change"], &it["name"]]);
        Vec::from_iter([&entry["kind"]].into_iter().chain(timeouts).map(|word| word.as_str().unwrap())).join(" ")
    };
    saga["history"].as_array().unwrap().iter().map(line).collect()
}

/// Asks for a change of a timeout, and waits for the operation's end.
async fn ask(api: &Api, verb: &str, timeout: &str, body: Value) -> Value {
    let accepted = api.post(&format!("/api/timeouts/{timeout}/{verb}"), body).await.expect(202).json();
    let path = format!("/api/operations/{}", accepted["operation_id"].as_str().unwrap());
    eventually("the operation to end", async || Some(get(api, &path).await).filter(|it| it["outcome"] != "Pending"))
        .await
}

async fn ignored_count(api: &Api, reason: &str) -> u64 {
    let metrics = api.get("/metrics").await.expect(200).text().into_owned();
    let line = metrics.lines().find(|line| line.starts_with("ackwell_saga_messages_ignored") && line.contains(reason));
    line.map_or(0, |line| line.rsplit_once(' ').unwrap().1.parse().unwrap())
}
