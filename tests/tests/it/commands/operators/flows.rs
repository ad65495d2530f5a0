//! Everything that has followed from one command.

use ackwell_tests::scripted::sagas::{START, with_sagas};

use super::*;

#[tokio::test]
async fn a_flow_is_found_from_any_of_its_commands_with_what_has_failed_first() {
    let stage = scripted::stage().await;
    let worker = stage.start(with_sagas::<1>(scripted::worker(&stage.database_url())), "").await;
    let api = &worker.api;
    let members = json!([
        {"id": "stuck", "type": "Test.Unhandled"},
        {"id": "page", "script": {"send": [["failed", {"end": "give_up"}]]}},
        {"id": "saga", "type": START, "script": {"key": "k", "set": [["deadline", 3_600_000, {}]]}},
        {"id": "scheduled", "headers": {names::DELAY: "1h"}},
    ]);
    let script = json!({"batch": {"id": "pages", "members": members}});
    stage.publish_all(QUEUE, [command("root", STEP, None, script), plain("unrelated", None)]).await;
    api.all_ended(5).await;
    has_failure(api, "failed").await;

    let flow = get(api, "/api/flows/failed").await;
    let commands = flow["commands"].as_array().unwrap();
    let edges = Vec::from_iter(commands.iter().map(|it| format!("{}<{}", it["id"], it["parent_id"]).replace('"', "")));
    assert_eq!(edges, ["root<null", "stuck<root", "page<root", "saga<root", "scheduled<root", "failed<page"]);
    assert_eq!(flow["attention"], json!(["failed", "stuck"]));
    let counts =
        json!({"waiting": 2, "scheduled": 1, "running": 0, "completed": 3, "failed": 1, "canceled": 0, "rejected": 0});
    assert_eq!(flow["counts"], counts);
    assert_eq!([&flow["batches"][0]["id"], &flow["batches"][0]["parent_id"]], ["pages", "root"]);
    assert_eq!([&flow["sagas"][0]["parent_id"], &flow["sagas"][0]["timeouts"][0]["name"]], ["saga", "deadline"]);
    assert_eq!(ids_of(&get(api, "/api/flows/root").await["commands"]), ids_of(&flow["commands"]));

    let cut = get(api, "/api/flows/scheduled?limit=3").await;
    assert_eq!((ids_of(&cut["commands"]).join(" "), &cut["counts"]), ("root page scheduled failed".into(), &counts));
    api.get("/api/flows/none").await.expect(404);
}

#[tokio::test]
async fn a_flow_ends_where_parents_form_a_circle_and_has_the_siblings_of_an_unknown_parent() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let parents = [("a", "b"), ("b", "a"), ("c", "b"), ("own", "own"), ("x", "elsewhere"), ("y", "elsewhere")];
    stage.publish_all(QUEUE, parents.map(|(id, parent)| with_header(plain(id, None), names::RELATED_TO, parent))).await;
    worker.api.all_ended(6).await;
    for (id, members) in [("a", "a b c"), ("c", "a b c"), ("own", "own"), ("y", "x y")] {
        let flow = get(&worker.api, &format!("/api/flows/{id}")).await;
        assert_eq!(ids_of(&flow["commands"]).join(" "), members);
        assert_eq!(flow["total"], members.split(' ').count());
    }
}
