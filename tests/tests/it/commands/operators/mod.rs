//! What an operator sees of commands and does with them on an ordinary day.

mod actions;
mod erasure;
mod flows;
mod inside;
mod lists;

use ackwell_messages::names;

use super::*;

fn delayed(id: &str) -> Message {
    with_header(plain(id, None), names::DELAY, "1h")
}

/// The ids in a list of commands, which must be as many as its total says.
async fn ids(api: &Api, query: &str) -> Vec<String> {
    let reply = api.get(&format!("/api/commands?{query}")).await.expect(200);
    let ids = ids_of(&reply.json());
    assert_eq!(reply.header("total-count"), Some(&*ids.len().to_string()), "{query}");
    ids
}

fn ids_of(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap().into()).collect()
}

/// Starts a job, waits until it has completed, and returns its items.
async fn job_items(api: &Api, path: &str, request: Value) -> Value {
    let started = api.post(path, request).await.expect(202).json();
    let job = format!("/api/jobs/{}", started["job"]["id"].as_str().unwrap());
    until("the job to complete", async || get(api, &job).await["status"] == "Completed").await;
    get(api, &format!("{job}/items")).await
}

async fn has_failure(api: &Api, id: &str) -> Value {
    api.command_when(id, "to have its failure", |command| command["failure_status"] == "unresolved").await
}

/// Keeps new messages in the outbox, as when the broker is away.
async fn detain_outgoing(stage: &Stage) {
    let detain = "create function detain() returns trigger language plpgsql as
                      'begin new.available_at := now() + interval ''1h''; return new; end';
                  create trigger detain before insert on ackwell.outbox for each row execute function detain()";
    sql(stage, detain).await;
}
