//! Erasing a person's data.

use std::collections::BTreeSet;

use ackwell_tests::{
    gzip,
    scripted::sagas::{NEXT, START, with_sagas},
};
use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;
use crate::timeouts::sample::Sample;

const ERASURES: &str = "/api/erasures";
const ADA: &str = "ada.lovelace@example.com";

/// The tables with a row that has a part of the address: plainly, in UTF-16, in hexadecimal, in base64 or in these bytes. This
/// shares no code with the erasure's own search.
async fn tables_with_ada(stage: &Stage, compressed: &[u8]) -> Vec<String> {
    let hex = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).concat();
    let mut forms = vec![hex(compressed)];
    for part in ["lovelace", "LOVELACE"] {
        let utf16 = Vec::from_iter(part.encode_utf16().flat_map(u16::to_le_bytes));
        let base64 = (0..3).map(|skip| STANDARD.encode(&part[skip..skip + 6]));
        let texts = Vec::from_iter(base64.chain([part.to_owned()]));
        forms.extend(texts.iter().map(|text| hex(text.as_bytes())).chain([hex(&utf16)]));
        forms.extend(texts);
    }
    let mut found = Vec::new();
    for table in texts(stage, "select tablename::text from pg_tables where schemaname = 'ackwell' order by 1").await {
        let statement = format!(
            "select exists (select from ackwell.{table} t, unnest($1::text[]) form where strpos(t::text, form) > 0)"
        );
        if sqlx::query_scalar(sqlx::AssertSqlSafe(statement)).bind(&forms).fetch_one(stage.db()).await.unwrap() {
            found.push(table);
        }
    }
    found
}

#[tokio::test]
async fn every_column_that_can_hold_text_is_known_to_the_erasure() {
    let stage = scripted::stage().await;
    let _worker = start(&stage, "").await;
    let columns = "select relname || '.' || attname from pg_class c join pg_attribute on attrelid = c.oid
                   where relnamespace = 'ackwell'::regnamespace and relkind in ('r', 'p') and attnum > 0 and not attisdropped
                     and replace(format_type(atttypid, null), '[]', '') not in
                         ('boolean', 'smallint', 'integer', 'bigint', 'real', 'double precision', 'uuid', 'interval', 'xid8',
                          'timestamp with time zone')";
    let in_schema = BTreeSet::from_iter(texts(&stage, columns).await);
    let listed =
        BTreeSet::from_iter(ackwell_store::erasure::columns().map(|(table, column)| format!("{table}.{column}")));
    let differing = Vec::from_iter(in_schema.symmetric_difference(&listed));
    assert!(differing.is_empty(), "store/src/erasure/tables.rs and the schema differ in {differing:?}");
}

#[tokio::test]
async fn an_erasure_leaves_the_text_in_no_form_and_everything_else_working() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '10ms'
                    limits = [{ name = 'each', rate = '1/h', per = 'tenant' }]";
    let worker = scripted::with_limits(with_sagas::<1>(scripted::worker(&stage.database_url())), "each", "");
    let worker = stage.start(worker, settings).await;
    let api = &worker.api;
    shut(&stage, "g").await;
    let about = json!({"result": ADA, "effect": "buffered"});
    let step = |id: &str, script: Value| command(id, STEP, None, script);
    let compressed = gzip(json!({"result": ADA.repeat(9)}).to_string().as_bytes());
    let mut zipped = Message::json("zipped", STEP, compressed.clone());
    zipped.properties.content_encoding = Some("gzip".into());
    let utf16 = Vec::from_iter(ADA.encode_utf16().flat_map(u16::to_le_bytes));
    let saga = |id: &str, kind: &str, body: Value| Message::json(id, kind, body.to_string());
    let limited = |id| with_header(command(id, scripted::LIMITED, None, json!({})), names::TENANT, ADA);
    let named = command(&format!("for-{ADA}"), STEP, Some(ADA), json!({"effect": "buffered", "send": [["child", {}]]}));
    let once = [step("plain", about.clone()), named, zipped];
    let commands = [
        Message::json("escaped", STEP, r#"{"result": "ADA.LOVELACE\u0040EXAMPLE.COM"}"#),
        Message::json("unreadable", STEP, utf16),
        step("wrapped", json!({"value": STANDARD.encode(format!("To: {ADA}"))})),
        with_header(plain("header", None), "reply-to", ADA),
        step("retried", json!({"fail": 1, "error": format!("{ADA} has bounced")})),
        command("held", STEP, Some("h"), json!({"result": ADA, "end": "give_up"})),
        command("behind", STEP, Some("h"), json!({})),
        step("batch", json!({"batch": {"id": "b", "members": [{"id": "member", "script": {"result": ADA}}]}})),
        saga("in-state", START, json!({"key": "k", "name": ADA, "set": [["t", 3_600_000, {"name": ADA}]]})),
        saga("in-key", START, json!({"key": ADA, "set": [["t", 3_600_000, {}]]})),
        step("bystander", json!({"result": "grace@example.com"})),
        limited("allowed"),
        limited("limited"),
        with_header(with_header(step("delayed", about), names::DELAY, "1h"), names::KEY, ADA),
        step("running", json!({"gate": "g", "result": ADA})),
    ];
    stage.publish_all(QUEUE, once.iter().chain(&commands)).await;
    api.post("/api/commands", json!({"type": "Mail", "queue": "mail", "delay": "1h", "body": {"to": ADA}}))
        .await
        .expect(202);
    let mut failed = Message::json("foreign", "Mail", compressed.clone());
    failed.properties.content_encoding = Some("gzip".into());
    failed.headers.extend([(names::FAILED_QUEUE, "Sales"), (names::EXCEPTION_MESSAGE, &format!("no mailbox {ADA}"))]);
    stage.publish("error", &failed).await;
    let report = Sample::new("timeout")
        .with("CorrelationPropertyValue", ADA)
        .requested()
        .payload(json!({"to": ADA, "padding": "-".repeat(5000)}).to_string());
    stage.publish("Particular.ServiceControl", &report.into()).await;
    for (stream, email) in [("user-1", ADA), ("user-2", "grace@example.com")] {
        let events = json!({"events": [{"type": "Opened", "data": {}}, {"type": "Named", "data": {"email": email}}]});
        api.post(&format!("/api/streams/{stream}"), events).await.expect(200);
    }
    api.all_ended(16).await;
    at_gate(api, "running").await;
    waits_for(api, "limited", "Limit").await;
    has_failure(api, "held").await;
    has_failure(api, "unreadable").await;
    failure_kind(api, "foreign").await;
    until("the timeouts", async || get(api, "/api/timeouts").await.as_array().unwrap().len() == 3).await;
    job_items(
        api,
        "/api/commands/actions",
        json!({"action": "rerun", "filter": {"aggregate": ADA, "status": "Failed"}}),
    )
    .await;

    until("all but the mail to be sent", async || number(&stage, "select count(*) from ackwell.outbox").await == 1)
        .await;

    for text in ["", "ada", "      a", "1815"] {
        assert_says(&api.post(ERASURES, json!({"containing": text})).await.expect(400).json()["detail"], "too short");
    }
    let before = tables_with_ada(&stage, &compressed).await;
    let dry = api.post(ERASURES, json!({"containing": ADA, "dry_run": true})).await.expect(200).json();
    let findings = dry["found"].as_array().unwrap();
    let kept = Vec::from_iter(
        findings.iter().filter(|it| it["erased"] == false).map(|it| json!([it["kind"], it["needs"], it["ids"]])),
    );
    let expected = [
        json!(["messages", "unfinished", ["to mail"]]),
        json!(["commands", "unfinished", ["running", "delayed", "limited"]]),
        json!(["streams", "streams", ["user-1"]]),
    ];
    assert_eq!(kept, expected, "{dry}");
    assert_eq!(tables_with_ada(&stage, &compressed).await, before);
    assert!(before.len() >= 18, "{before:?}");

    let items = job_items(api, ERASURES, json!({"containing": ADA})).await;
    assert_eq!([&items[2]["id"], &items[2]["outcome"]], ["commands", "Skipped"]);
    assert_says(&items[2]["detail"], "kept 3 as the request did not set `unfinished`");
    assert_eq!(get(api, "/api/commands/delayed").await["status"], "Waiting");
    assert_eq!(get(api, "/api/streams/user-1").await["revision"], 1);
    ends_as(api, "behind", "Completed", 1).await;

    job_items(api, ERASURES, json!({"containing": ADA.to_uppercase(), "unfinished": true, "streams": true})).await;
    assert_eq!(tables_with_ada(&stage, &compressed).await, [""; 0]);
    let audit = get(api, "/api/audit").await;
    assert_eq!(audit[0]["action"], "data.erase");
    assert_says(&audit[0]["detail"], "commands: erased 3");

    let erased = get(api, "/api/commands/plain").await;
    assert_eq!(json!([erased["status"], erased["erased"], erased["result"]]), json!(["Completed", true, null]));
    api.get("/api/commands/plain/body").await.expect(404);
    assert_says(&api.post_empty("/api/commands/plain/rerun").await.expect(409).json()["detail"], "erased");
    assert_eq!(get(api, "/api/commands/running").await["status"], "Canceled");
    assert_eq!(get(api, "/api/flows/child").await["total"], 2);
    assert_eq!(get(api, "/api/commands/bystander").await["result"], "grace@example.com");
    assert_eq!(get(api, "/api/streams/user-2").await["revision"], 1);
    assert_eq!(get(api, "/api/timeouts/timeout").await["status"], "Pending");

    // A copy of an erased command is still a duplicate, and the saga that was redacted goes on.
    stage.publish_all(QUEUE, once.iter().chain([&saga("next", NEXT, json!({"key": "k"}))])).await;
    ends_as(api, "next", "Completed", 1).await;
    let saga = get(api, &format!("/api/sagas/{}", get(api, "/api/sagas").await[0]["id"].as_str().unwrap())).await;
    assert_eq!(saga["state"]["seen"], json!(["[erased]", "next"]));
    assert_eq!(number(&stage, "select count(*) from effects").await, 2);
    assert_eq!(get(api, "/api/errors").await, json!([]));
    assert_eq!(tables_with_ada(&stage, &compressed).await, [""; 0]);
}

#[tokio::test]
async fn an_erasure_goes_through_long_tables_and_forgets_its_text_when_it_is_stopped() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let fill = format!(
        "insert into ackwell.audit (actor, action, target, outcome, detail)
         select 'someone', 'test', n, 'Accepted', case when n % 20 = 0 then '{ADA}' end from generate_series(1, 4500) n"
    );
    sql(&stage, &fill).await;
    assert_eq!(api.post(ERASURES, json!({"containing": ADA, "dry_run": true})).await.json()["count"], 225);
    assert_eq!(job_items(api, ERASURES, json!({"containing": ADA})).await[9]["detail"], "erased 225");
    assert_eq!(number(&stage, "select count(*) from ackwell.audit where action = 'test'").await, 4500);

    let suspend = "update ackwell.duties set worker = gen_random_uuid(), held_until = 'infinity'";
    sql(&stage, suspend).await;
    let job = api.post(ERASURES, json!({"containing": ADA})).await.expect(202).json();
    api.post_empty(&format!("/api/jobs/{}/stop", job["job"]["id"].as_str().unwrap())).await;
    assert_eq!(tables_with_ada(&stage, ADA.as_bytes()).await, [""; 0]);
    let entries =
        get(api, &format!("/api/audit?action=data.erase&target={}", job["job"]["id"].as_str().unwrap())).await;
    assert_eq!(entries[0]["detail"], "erased 0 in all");
}

#[tokio::test]
async fn an_erasure_starts_nothing_that_it_cancels_and_leaves_no_batch_or_aggregate_waiting() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    shut(&stage, "g").await;
    detain_outgoing(&stage).await;
    let script = json!({"result": ADA});
    let members = json!([
        {"id": "scheduled", "script": script, "headers": {names::DELAY: "1h"}},
        {"id": "unsent", "script": script, "type": HEAVY, "heavy": true, "headers": {names::DELAY: "1h"}},
    ]);
    let batch =
        json!({"id": format!("for-{ADA}"), "members": members, "on_failure": {"id": "callback", "script": script}});
    let commands = [
        command("parent", STEP, None, json!({"batch": batch})),
        command("held", STEP, Some("h"), json!({"result": ADA, "end": "give_up"})),
        command("behind", STEP, Some("h"), script.clone()),
        plain("innocent", Some("h")),
        command("head", STEP, Some("a"), json!({"gate": "g"})),
    ];
    let line = (0..250).map(|n| command(&n.to_string(), STEP, Some("a"), script.clone()));
    stage.publish_all(QUEUE, commands.into_iter().chain(line)).await;
    api.all_ended(2).await;
    waits_for(api, "249", "Order").await;
    assert_eq!(texts(&stage, "select purpose from ackwell.outbox order by 1").await, ["failure", "message"]);
    // The order of the cancels decides whether a command can start between two steps.
    let note = "create table canceled (seq bigint, step xid8);
                create function note() returns trigger language plpgsql as
                    'begin insert into public.canceled values (new.seq, pg_current_xact_id()); return null; end';
                create trigger note after insert on ackwell.command_outcomes for each row when (new.status = 'Canceled')
                execute function note()";
    sql(&stage, note).await;

    job_items(api, ERASURES, json!({"containing": ADA, "unfinished": true})).await;
    assert_eq!(number(&stage, "select count(*) from canceled").await, 252);
    assert_eq!(
        number(&stage, "select count(*) from canceled a, canceled b where a.seq < b.seq and a.step < b.step").await,
        0
    );
    ends_as(api, "innocent", "Completed", 1).await;
    let batch = format!("/api/batches/{}", get(api, "/api/batches").await[0]["id"].as_str().unwrap());
    until("both members to end", async || get(api, &batch).await["failed"] == 2).await;
    assert_eq!(texts(&stage, "select id from runs order by id").await, ["head", "held", "innocent", "parent"]);
    assert_eq!(tables_with_ada(&stage, ADA.as_bytes()).await, [""; 0]);
    open(&stage, "g").await;
}

#[tokio::test]
async fn a_copy_of_an_erased_cloud_event_is_a_duplicate_and_another_senders_is_not() {
    let stage = scripted::stage().await;
    stage.declare_queue("events").await;
    let worker = start(&stage, "sources = [{ queue = 'events', format = 'cloudevents' }]").await;
    let api = &worker.api;
    let event = |id: &str, source: &str, result: &str| {
        let data = json!({"result": result, "effect": "buffered"});
        let event = json!({"specversion": "1.0", "id": id, "source": source, "type": STEP, "data": data});
        let mut message = Message { body: event.to_string().into(), ..Message::default() };
        message.properties.content_type = Some("application/cloudevents+json".into());
        message
    };
    let erased = [event("1", "/shop", ADA), event("1", &format!("/{ADA}"), ""), event(ADA, "/shop", "")];
    stage.publish_all("events", &erased).await;
    api.all_ended(3).await;
    job_items(api, ERASURES, json!({"containing": ADA})).await;
    stage.publish_all("events", erased.iter().chain([&event("1", "/other", "")])).await;
    ends_as(api, "events:1:/other", "Completed", 1).await;
    each_commits_once(&stage, api, 4).await;
    assert_eq!(tables_with_ada(&stage, ADA.as_bytes()).await, [""; 0]);
}
