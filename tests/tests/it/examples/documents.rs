//! The example `documents`, in the kit and as a worker.

use ackwell_messages::Message;
use ackwell_tests::Stage;
use serde_json::{Value, json};

fn document(id: &str, pages: [&str; 2]) -> Value {
    json!({"id": id, "pages": pages})
}

const HAMLET: [&str; 2] = ["<p>To be, or not", "to be</p>"];
const HALF_BLANK: [&str; 2] = ["<p>Words", "</p>"];

#[expect(dead_code, reason = "its `main` is not called here")]
mod in_the_kit {
    include!("../../../../worker/examples/documents.rs");

    use ackwell::testing::TestWorker;

    #[tokio::test]
    async fn a_document_is_ranked_or_its_bad_page_is_reported() {
        let worker = TestWorker::new(worker());
        worker.run(Envelope::json(Split::TYPE, &super::document("a", super::HAMLET))).await;
        let runs = worker.deliver().await;
        assert_eq!(runs.types(), [Count::TYPE, Count::TYPE, Rank::TYPE]);
        assert_eq!(runs[0].progress.last().unwrap(), "4 different words so far");
        assert_eq!(runs[2].result::<super::Value>(), super::json!([["be", 2], ["to", 2], ["not", 1]]));

        worker.run(Envelope::json(Split::TYPE, &super::document("b", super::HALF_BLANK))).await;
        let runs = worker.deliver().await;
        assert_eq!(runs.types(), [Count::TYPE, Count::TYPE, Report::TYPE]);
        assert_eq!(runs[2].result::<Vec<String>>(), ["b-page-2: the page has no text"]);
    }
}

#[tokio::test]
async fn each_document_is_ranked_once_its_heavy_pages_are_counted() {
    let stage = Stage::new().await;
    let worker = super::worker("documents", &stage, "heavy.cluster_limit = 2");
    let api = worker.ready().await;
    let split = |id: &str, pages| Message::json(id, "Docs.Split", document(id, pages).to_string());
    let documents = (0..10).map(|n| split(&n.to_string(), HAMLET));
    stage.publish_all("ackwell.commands", documents.chain([split("blank", HALF_BLANK)])).await;
    let counts = api.all_ended(44).await;
    assert_eq!((&counts["completed"], &counts["failed"]), (&json!(43), &json!(1)));
    assert_eq!(api.ended("9-rank").await["result"], json!([["be", 2], ["to", 2], ["not", 1]]));
    assert_eq!(api.ended("9-page-2").await["heavy"], true);
    assert_eq!(api.ended("blank-report").await["result"], json!(["blank-page-2: the page has no text"]));
    let batch = api.get("/api/batches/blank").await.expect(200).json();
    assert_eq!(json!([batch["status"], batch["completed"], batch["failed"]]), json!(["Failed", 1, 1]));
    api.get("/api/commands/blank-rank").await.expect(404);
}
