//! What expires, and what never does.

use ackwell_tests::until;
use serde_json::json;

use super::*;

#[tokio::test]
async fn everything_expires_but_pending_timeouts_and_operations() {
    let desk = Desk::new("retention.errors = '1s'").await;
    let [pending, canceled, completed] = ["pending", "canceled", "completed"].map(Sample::new);
    desk.report([pending.requested(), canceled.requested().payload([b'x'; 5000])]).await;
    let (waiting, applied) = (desk.ask("cancel", "pending", 1).await, desk.ask("cancel", "canceled", 1).await);
    let finished = (0..1100).map(|id| Sample::new(&id.to_string()).with("EndpointName", "Old").triggered(1));
    let others = [canceled.canceled(1).answering(&applied), completed.saga_completed(), Sample::new("odd").rejected(1)];
    desk.report(finished.chain(others)).await;

    for (table, left) in [("timeouts", 1), ("timeout_payloads", 0), ("completed_sagas", 0), ("operations", 1)] {
        until(&format!("{table} to expire"), async || desk.rows(table).await == left).await;
    }
    until("empty tallies to go", async || desk.rows("timeout_tallies where stage <> 1").await == 0).await;
    assert_eq!(desk.list("status=all").await, json!(["pending"]));
    assert_eq!(desk.operation(&waiting).await["outcome"], "Pending");
    desk.report([completed.requested()]).await;
    assert_eq!(desk.timeout("completed").await["status"], "Pending");
}
