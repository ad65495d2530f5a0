//! Export and import.

use ackwell_messages::HeaderValue;
use reqwest::Method;

use super::*;

async fn import(scene: &Scene, lines: impl Into<String>) -> Reply {
    Api::send(scene.request(Method::POST, "/api/errors/import").body(lines.into())).await
}

async fn export(scene: &Scene, query: &str) -> String {
    scene.get(&format!("/api/errors/export?{query}")).await.expect(200).text().into_owned()
}

#[tokio::test]
async fn an_export_carries_everything_to_another_fleet() {
    let (from, to) = tokio::join!(Scene::new(), Scene::new());
    tokio::join!(from.stage.declare_queue("Sales"), to.stage.declare_queue("Sales"));
    let mut odd = Message { body: b"\xFF\0"[..].into(), ..failed(0, "Sales", "no") };
    odd.headers.set_value(b"decimal", HeaderValue::new(b'D', b"\x02\0\0\0\x6E").unwrap());
    from.take_in([odd.clone()].into_iter().chain((1..600).map(|number| failed(number, "Sales", "no")))).await;
    from.post_empty("/api/errors/m-1/archive").await.expect(202);
    from.replay("m-2").await;
    from.fail_again(&from.stage.receive("Sales").await, "Sales").await;
    from.failure_once("m-2", "/number_of_processing_attempts", 2).await;
    from.post("/api/edit/m-3", json!({"message_body": "{}"})).await.expect(202);

    let lines = export(&from, "").await;
    assert_eq!((lines.lines().count(), export(&from, "status=archived").await.lines().count()), (600, 1));
    assert_eq!(import(&to, &lines).await.expect(200).json(), json!({"imported": 600, "existing": 0}));
    assert_eq!(import(&to, &lines).await.expect(200).json(), json!({"imported": 0, "existing": 600}));
    assert!(export(&to, "").await == lines);
    for id in ["m-0", "m-1", "m-2", "m-3"] {
        assert_eq!(to.failure(id).await, from.failure(id).await);
    }
    assert_eq!(to.groups("cause").await, from.groups("cause").await);

    to.replay("m-0").await;
    let replay = to.stage.receive("Sales").await;
    assert_eq!((&replay.body, replay.headers.get("decimal")), (&odd.body, odd.headers.get("decimal")));

    let first = lines.lines().next().unwrap();
    assert_refused(import(&to, format!("{first}\n\n{{\"id\": 7}}")).await, 400, "line 3: field `id`");
}
