//! `timeouts`, with the test as the endpoint.

use ackwell_messages::{Message, text, time, timeouts::ChangeRequest};
use ackwell_tests::{Api, until};
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{ESCAPES, Fleet, ODD_IDS, Ran};

const SATELLITE: &str = "Sales.SagaTimeouts";

async fn report(fleet: &Fleet, kind: &str, id: &str, more: Value) {
    let mut body = json!({
        "TimeoutId": id, "TimeoutType": "Deadline", "Version": 1, "TriggerId": "t", "DueTime": "2020-01-01T00:00:00Z",
        "EndpointName": "Sales", "SagaType": "Order", "SagaId": text::key(id), "CorrelationPropertyValue": ESCAPES,
        "ChangedAt": Utc::now(), "ManagementAddress": SATELLITE, "Payload": "G1sySg==",
    });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let message = Message::json("report", &format!("NServiceBus.SagaTimeout{kind}"), body.to_string());
    fleet.stage.publish("Particular.ServiceControl", &message).await;
}

async fn fleet_with(ids: &[&str]) -> Fleet {
    let fleet = Fleet::new("").await;
    fleet.stage.declare_queue(SATELLITE).await;
    for id in ids {
        report(&fleet, "Requested", id, json!({})).await;
    }
    let listed = async || fleet.api.get("/api/timeouts/counts").await.json()["overdue"] == ids.len();
    until("the timeouts to be listed", listed).await;
    fleet
}

/// Runs a command, and answers the request that it causes with a report.
async fn answered(fleet: &Fleet, args: &[&str], kind: &str, mut more: Value) -> (Ran, Message) {
    let endpoint = async {
        let message = fleet.stage.receive(SATELLITE).await;
        let request = ChangeRequest::decode(&message).unwrap();
        more["OperationId"] = json!(request.operation_id);
        report(fleet, kind, &request.timeout_id, more).await;
        message
    };
    tokio::join!(fleet.run(args), endpoint)
}

#[tokio::test]
async fn odd_ids_reach_their_timeouts_and_escapes_stay_text() {
    let fleet = fleet_with(&ODD_IDS).await;
    assert_eq!(
        fleet.run(&["timeouts", "list"]).await.exits(0).harms_no_terminal().out.lines().count(),
        1 + ODD_IDS.len()
    );
    fleet.run(&["timeouts", "list", "-n", "2"]).await.exits(0).says("2 of 7");
    fleet.run(&["timeouts", "show", ESCAPES]).await.exits(0).harms_no_terminal().prints(r"\u{1b}[2J");
    for id in ODD_IDS {
        assert_eq!(
            fleet.run(&["timeouts", "show", id, "--json"]).await.exits(0).harms_no_terminal().json()["timeout_id"],
            id
        );
    }
    fleet.run(&["timeouts", "forget", "50%2F"]).await.exits(0);
    fleet.api.get(&format!("/api/timeouts/{}", Api::escape("50%2F"))).await.expect(404);
    fleet.run(&["timeouts", "forget", "50%2F"]).await.exits(3);
}

#[tokio::test]
async fn a_filter_moves_many_after_a_yes() {
    let fleet = fleet_with(&["a", "b"]).await;
    let saga = text::key("b").to_string();
    fleet.run(&["timeouts", "cancel", "--yes"]).await.exits(2).says("--all");
    fleet.run(&["timeouts", "cancel", "a", "--endpoint", "Sales"]).await.exits(2);
    fleet.run(&["timeouts", "reschedule", "--all", "--by", "1d", "--payload", "{}"]).await.exits(2);
    fleet.run(&["timeouts", "cancel", "--endpoint", "Sales"]).await.exits(4).says("Cancel 2 timeouts");
    fleet.run(&["timeouts", "trigger", "--all", "--dry-run"]).await.exits(0).prints("Deadline").says("2 timeouts");

    let args = ["timeouts", "reschedule", "--saga-id", &saga, "--by", "-36h", "--yes"];
    let (ran, request) = answered(&fleet, &args, "Rescheduled", json!({ "Version": 2 })).await;
    ran.exits(0).says("1 succeeded");
    let header = |name| request.headers.text(&format!("NServiceBus.SagaTimeoutManagement.{name}")).unwrap();
    assert_eq!([header("TimeoutId"), header("DueTime")], ["b", "2019-12-30 12:00:00:000000 Z"]);
    assert_eq!(fleet.stage.depth(SATELLITE).await, 0);
}

#[tokio::test]
async fn the_exit_code_is_the_endpoints_answer() {
    let fleet = fleet_with(&["a"]).await;
    let before = Utc::now();
    let args = ["timeouts", "reschedule", "a", "+2h", "--payload", "[1.10]"];
    let (ran, request) = answered(&fleet, &args, "Rescheduled", json!({ "Version": 2 })).await;
    ran.exits(0).says("Rescheduled a");
    let due = time::parse(&request.headers.text("NServiceBus.SagaTimeoutManagement.DueTime").unwrap()).unwrap();
    assert!((before..Utc::now()).contains(&(due - TimeDelta::hours(2))), "{due}");
    assert_eq!(request.body, "[1.10]");

    fleet.run(&["timeouts", "cancel", "a", "--expected-version", "1"]).await.exits(4);
    let refusal = json!({ "RequestedChange": "Cancel", "Reason": "SagaNotFound" });
    answered(&fleet, &["timeouts", "cancel", "a"], "ChangeRejected", refusal).await.0.exits(1).says("Rejected");
    fleet.run(&["timeouts", "trigger", "a", "--timeout", "1ms"]).await.exits(7);
    fleet.run(&["timeouts", "reschedule", "a", "01/03/2027"]).await.exits(2).says("put the year first");
}
