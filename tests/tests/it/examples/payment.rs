//! The example `payment`, in the kit and as a worker.

use ackwell_tests::{Stage, eventually};
use serde_json::json;

use super::{printed, run};

#[expect(dead_code, reason = "its `main` is not called here")]
mod in_the_kit {
    include!("../../../../worker/examples/payment.rs");

    use ackwell::{Envelope, testing::TestWorker};

    #[tokio::test]
    async fn only_the_unpaid_order_is_canceled_and_not_before_fifteen_minutes() {
        let worker = TestWorker::new(worker());
        for (message_type, order) in [(Placed::TYPE, 7), (Placed::TYPE, 8), (Paid::TYPE, 7)] {
            worker.run(Envelope::json(message_type, &super::json!({"order": order}))).await;
        }
        assert!(worker.advance(Duration::from_secs(15 * 60 - 1)).await.is_empty());
        assert_eq!(worker.advance(Duration::from_secs(1)).await.types(), [PaymentDue::TYPE]);
        let end = |key| worker.saga::<Order>(key).map(|order| (order.is_completed, order.state.canceled));
        assert_eq!([end(7), end(8)], [Some((true, false)), Some((true, true))]);
    }
}

#[tokio::test]
async fn an_order_is_paid_or_else_canceled_when_its_timeout_fires() {
    let stage = Stage::new().await;
    let worker = super::worker("payment", &stage, "");
    let api = worker.ready().await;
    let send = async |message_type, body| {
        printed(run("payment", &stage, &["send", message_type, body, "--wait", "--url", api.url()]).await)
    };
    send("Order.Placed", r#"{"order": 7}"#).await;
    send("Order.Placed", r#"{"order": 8}"#).await;
    assert!(send("Order.Paid", r#"{"order": 7}"#).await.contains("order 7 is paid"));

    let pending = api.get("/api/timeouts").await.expect(200).json();
    let [timeout] = &pending.as_array().unwrap()[..] else { panic!("{pending}") };
    assert_eq!(timeout["correlation_value"], "8");
    let trigger = format!("/api/timeouts/{}/trigger", timeout["timeout_id"].as_str().unwrap());
    api.post(&trigger, json!({"expected_version": 1})).await.expect(202);
    let path = format!("/api/sagas/{}", timeout["saga_id"].as_str().unwrap());
    let completed = async || Some(api.get(&path).await.expect(200).json()).filter(|saga| saga["status"] == "Completed");
    assert_eq!(eventually("the saga to complete", completed).await["state"], json!({"canceled": true}));
}
