//! The requests that ServicePulse's pages make, in its own spellings.

use super::*;

#[tokio::test]
async fn a_failure_can_be_opened_archived_restored_and_replayed() {
    let scene = Scene::new().await;
    scene.stage.declare_queue("Sales").await;
    scene.take_in([failed(1, "Sales", "no")]).await;
    let id = failure_id("m-1", "Sales");
    let root = scene.get("/api/").await.expect(200);
    assert_eq!(root.header("x-particular-version"), Some("6.6.0"));
    assert_says(&root.json()["archived_groups_url"], "/api/errors/groups/");
    assert_eq!(scene.json("/api/configuration").await["data_retention"]["error_retention_period"], "15.00:00:00");

    let message = &scene.array("/api/messages/search/m-1").await[0];
    assert_eq!((text(&message["id"]), text(&message["status"])), (id.as_str(), "failed"));
    assert!(message["headers"].as_array().unwrap().contains(&json!({"key": names::FAILED_QUEUE, "value": "Sales"})));
    assert_eq!(scene.json(&format!("/api{}", text(&message["body_url"]))).await, json!({"number": 1}));
    assert!(
        scene.json("/api/edit/config").await["locked_headers"].as_array().unwrap().contains(&json!(names::MESSAGE_ID))
    );

    scene.patch("/api/errors/archive/", [&id]).await.expect(202);
    assert_eq!(scene.json("/api/messages/search?q=number").await[0]["status"], "archivedFailure");
    let range = "2001-01-01T00:00:00.000Z...9000-01-01T00:00:00.000Z";
    scene.once(&job_path(scene.patch(&format!("/api/errors/{range}/unarchive"), ()).await), "/succeeded", 1).await;

    let groups = "/api/recoverability/groups/Endpoint%20Name?classifierFilter=Sales";
    let group = format!("/api/recoverability/groups/{}", text(&scene.json(groups).await[0]["id"]));
    scene.post_empty(&format!("{group}/comment?comment=known%20cause")).await.expect(202);
    assert_eq!(scene.json(groups).await[0]["comment"], "known cause");
    scene.delete(&format!("{group}/comment")).await.expect(202);
    assert_eq!(scene.json(groups).await[0].get("comment"), None);
    assert_eq!(scene.post_empty(&format!("{group}/errors/archive?dry_run=true")).await.expect(200).json()["count"], 1);
    assert_eq!(scene.json("/api/errors/summary").await["Endpoints"], json!({"Sales": 1}));

    scene.post_empty(&format!("{group}/errors/retry")).await.expect(202);
    scene.once("/api/recoverability/history", "/historic_operations/0/number_of_messages_processed", 1).await;
    let addresses = json!([{"physical_address": "Sales", "failed_message_count": 1}]);
    assert_eq!(scene.json("/api/errors/queues/addresses").await, addresses);
    let period = json!({"from": "1970-01-01T00:00:00.000Z", "to": "9000-01-01T00:00:00.000Z"});
    scene.patch("/api/pendingretries/resolve", period).await.expect(202);
    scene.failure_once(&id, "/status", "resolved").await;
}
