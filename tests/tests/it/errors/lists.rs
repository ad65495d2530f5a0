//! Finding failures: groups, filters, order and pages.

use super::*;

#[tokio::test]
async fn failures_fall_into_their_causes_and_the_counts_follow_every_change() {
    let scene = Scene::new().await;
    let errors = (0..9).map(|number| match number {
        0..4 => ("Sales", format!("order {} timed out after {number}.5s", uuid::Uuid::new_v4())),
        4..7 => ("Billing", format!("no rate at 2026-03-0{number} 10:15:30")),
        _ => ("Billing", "the card was declined".to_owned()),
    });
    scene.take_in(errors.enumerate().map(|(number, (queue, error))| failed(number, queue, &error))).await;

    let causes = json!([
        ["Shop.Error: order # timed out after #", 4],
        ["Shop.Error: no rate at #", 3],
        ["Shop.Error: the card was declined", 2],
    ]);
    assert_eq!(scene.groups("cause").await, causes);
    assert_eq!(scene.groups("Exception%20Type%20and%20Stack%20Trace").await, causes);
    assert_eq!(scene.groups("Message%20Type").await, json!([["Shop.Order", 9]]));
    assert_eq!(scene.groups("Endpoint%20Address").await, json!([["Billing", 5], ["Sales", 4]]));

    assert_eq!(scene.get("/api/recoverability/groups/cause?page=9").await.header("total-count"), Some("3"));

    let group = &scene.array("/api/recoverability/groups/Endpoint%20Name").await[1];
    assert_eq!(group["id"], failure_id("Endpoint Name", "Sales"));
    let shown = ["type", "first", "last", "operation_status"].map(|field| text(&group[field]));
    assert_eq!(shown, ["Endpoint Name", "2023-11-14T22:13:20Z", "2023-11-14T22:13:23Z", "None"]);
    let path = format!("/api/recoverability/groups/{}/errors", text(&group["id"]));
    assert_eq!(column(&scene.array(&path).await, "message_id"), ["m-3", "m-2", "m-1", "m-0"]);

    scene.once(&job_path(scene.post_empty(&format!("{path}/archive")).await), "/succeeded", 4).await;
    assert_eq!(scene.groups("endpoint").await, json!([["Billing", 5]]));
    assert_eq!(scene.json("/api/errors/groups/endpoint").await[0]["count"], 4);
    scene.patch("/api/errors/unarchive", [failure_id("m-0", "Sales")]).await.expect(202);
    let counts = json!({"unresolved": 6, "archived": 3, "resolved": 0, "retryIssued": 0});
    assert_eq!(scene.json("/api/errors/counts").await, counts);
    scene.once(&job_path(scene.post_empty(&format!("{path}/unarchive")).await), "/succeeded", 3).await;
    assert_eq!(scene.groups("cause").await, causes);
    let audited = ["failure.archive Accepted", "failure.unarchive Accepted", "failure.unarchive Accepted"];
    assert_eq!(scene.audited().await, audited);
}

#[tokio::test]
async fn a_generic_type_is_not_cut_and_versions_do_not_split_its_group() {
    let scene = Scene::new().await;
    let boxed = |number| {
        let types = format!("A.Box`1[[B.Item, B, Version=2.{number}.0.0]], A, Version=1.{number}.0.0;A.IBox, A");
        with_header(failed(number, "Sales", "no"), names::MESSAGE_TYPES, types)
    };
    scene.take_in([boxed(1), boxed(2)]).await;
    assert_eq!(scene.failure("m-2").await["message_type"], "A.Box`1[[B.Item, B, Version=2.2.0.0]]");
    assert_eq!(scene.groups("type").await, json!([["A.Box`1[[B.Item, B]]", 2]]));
}

#[tokio::test]
async fn failures_are_found_by_id_text_header_and_time_in_any_order() {
    let scene = Scene::new().await;
    scene
        .take_in([
            with_header(failed(1, "Sales", "The gateway is DOWN"), "tenant", "acme"),
            with_header(failed(2, "Sales", "100% full"), "tenant", "acme-west"),
            Message { body: r#"{"city":"Zürich"}"#.into(), ..failed(3, "Billing", "the gateway said no") },
        ])
        .await;
    scene.patch("/api/errors/m-2/archive", ()).await.expect(202);

    for (query, expected) in [
        ("", &["m-3", "m-2", "m-1"][..]),
        ("direction=asc&per_page=2&page=2", &["m-3"]),
        ("sort=modified&per_page=1", &["m-2"]),
        ("sort=status&direction=asc", &["m-2", "m-1", "m-3"]),
        ("sort=message_id&direction=asc", &["m-1", "m-2", "m-3"]),
        ("sort=message_type&status=Archived,RESOLVED", &["m-2"]),
        ("status=-archived", &["m-3", "m-1"]),
        ("status=archived,-archived", &[]),
        ("queueAddress=sales", &["m-2", "m-1"]),
        ("endpoint=Billing&type=Shop.Order", &["m-3"]),
        ("q=m-2", &["m-2"]),
        (&format!("q={}", failure_id("m-3", "Billing")), &["m-3"]),
        ("q=down+GATEWAY", &["m-1"]),
        ("q=%25", &["m-2"]),
        ("q=z%C3%BCrich", &["m-3"]),
        ("header=tenant", &["m-2", "m-1"]),
        ("header=tenant=acme", &["m-1"]),
        ("since=2023-11-14T22:13:22Z&until=2023-11-14T22:13:22Z", &["m-2"]),
        ("since=1h", &[]),
        ("modified=2001-01-01T00:00:00Z...2002-01-01T00:00:00Z", &[]),
        ("modified=2001-01-01T00:00:00Z...9000-01-01T00:00:00Z", &["m-3", "m-2", "m-1"]),
    ] {
        assert_eq!(scene.listed(query).await, expected, "{query}");
    }
    for (query, name) in [
        ("status=open", "`open`"),
        ("sort=size", "`sort`"),
        ("direction=up", "`direction`"),
        ("since=01.03.2026", "`since`"),
        ("modified=today", "`modified`"),
        ("per_page=0", "`per_page`"),
        ("group=7", "`group`"),
    ] {
        assert_refused(scene.get(&format!("/api/errors?{query}")).await, 400, name);
    }
    assert_refused(scene.get("/api/recoverability/groups/colour").await, 400, "Message Type");
    scene.get("/api/errors/m-4").await.expect(404);
}

#[tokio::test]
async fn ids_with_the_characters_of_a_url_reach_their_own_failure() {
    let scene = Scene::new().await;
    let ids = [r"a\1", "a/b", "a#b?c", "50%2F", "50/"];
    let named = |(number, id)| with_header(failed(number, "Sales", "no"), names::MESSAGE_ID, id);
    scene.take_in(ids.into_iter().enumerate().map(named)).await;
    for (number, id) in ids.into_iter().enumerate() {
        assert_eq!(scene.failure(id).await["id"], failure_id(id, "Sales"));
        assert_eq!(scene.json(&format!("/api/messages/{}/body", Api::escape(id))).await["number"], number);
        assert_eq!(scene.listed(&format!("q={}", Api::escape(id))).await, [id]);
    }
}

#[tokio::test]
async fn a_body_is_never_served_as_a_page() {
    let scene = Scene::new().await;
    let page = Message { body: "<script>1</script>".into(), ..failed(1, "Sales", "no") };
    scene.take_in([with_header(page, names::CONTENT_TYPE, "text/html")]).await;
    let reply = scene.get("/api/messages/m-1/body").await.expect(200);
    assert_eq!(
        (reply.header("content-type"), &*reply.text()),
        (Some("text/plain; charset=utf-8"), "<script>1</script>")
    );
}
