//! Batches of commands.

mod failures;
mod input;
mod members;

use super::*;

/// A command that starts the batch `id`, whose callbacks have the ids `ID-then` and `ID-failure` and return what they read.
fn starting(id: &str, members: Value) -> Value {
    let callback = |name: &str, read: &str| json!({"id": format!("{id}-{name}"), "script": {"read_batch": read}});
    json!({"batch": {"id": id, "members": members, "then": callback("then", "results"), "on_failure": callback("failure", "failures")}})
}

async fn start_batch(stage: &Stage, id: &str, members: Value) {
    stage.publish(QUEUE, &command(id, STEP, None, starting(id, members))).await;
}

/// Waits for a callback, and returns what it has read.
async fn read_by(api: &Api, callback: &str) -> Value {
    ends_as(api, callback, "Completed", 1).await["result"].take()
}

/// Waits until the batch shows its status, then its completed members, its failed ones and its total.
async fn shows(api: &Api, id: &str, expected: &str) -> Value {
    eventually(&format!("the batch {id} to show {expected}"), async || {
        let batch = api.get(&format!("/api/batches/{}", Api::escape(id))).await.json();
        let shown =
            format!("{} {}+{}/{}", batch["status"].as_str()?, batch["completed"], batch["failed"], batch["total"]);
        (shown == expected).then_some(batch)
    })
    .await
}

/// Waits until all changes have been folded, so that every callback that is due has been sent.
async fn folded(stage: &Stage) {
    until("the fold", async || number(stage, "select count(*) from ackwell.batch_changes").await == 0).await;
}
