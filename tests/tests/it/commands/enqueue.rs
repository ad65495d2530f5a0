//! `ackwell.enqueue`, in an application's transaction.

use ackwell::{Envelope, Worker};
use ackwell_messages::{names, time};
use ackwell_tests::{
    Stage,
    scripted::{self, STEP},
};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection, postgres::PgListener};

use super::{each_commits_once, ends_as, get, number, sql, start, texts, waits_for};

/// The id, or the SQLSTATE and the message.
async fn enqueue(db: &mut PgConnection, message: impl ToString) -> Result<String, String> {
    sqlx::query_scalar("select ackwell.enqueue($1)").bind(message.to_string()).fetch_one(db).await.map_err(|error| {
        let error = error.as_database_error().unwrap();
        format!("{} {}", error.code().unwrap(), error.message())
    })
}

async fn session(stage: &Stage) -> PgConnection {
    PgConnection::connect(&stage.database_url()).await.unwrap()
}

#[tokio::test]
async fn a_message_is_sent_if_its_transaction_commits_with_only_that_grant() {
    let stage = scripted::stage().await;
    let (worker, role) = (start(&stage, "").await, stage.name());
    let grants = format!(
        "create role {role}; grant usage on schema ackwell to {role};
                          grant execute on function ackwell.enqueue to {role}"
    );
    sql(&stage, &grants).await;
    let (mut db, mut ids) = (session(&stage).await, Vec::new());
    sqlx::query("select set_config('role', $1, false)").bind(role).execute(&mut db).await.unwrap();
    for begin in ["begin", "begin isolation level repeatable read", "begin isolation level serializable"] {
        let mut tx = db.begin_with(begin).await.unwrap();
        enqueue(&mut tx, json!({"type": STEP, "body": {"effect": "own"}})).await.unwrap();
        tx.rollback().await.unwrap();
        let mut tx = db.begin_with(begin).await.unwrap();
        ids.push(enqueue(&mut tx, json!({"type": STEP, "body": {"effect": "own"}})).await.unwrap());
        assert_eq!(enqueue(&mut tx, json!({"type": STEP, "body": {"effect": "own"}, "id": 7})).await.unwrap(), "7");
        tx.commit().await.unwrap();
    }
    let named = json!({"type": STEP, "body": {"effect": "own"}, "headers": {names::MESSAGE_ID: "7"}});
    assert_eq!(enqueue(&mut db, named).await.unwrap(), "7");
    for id in &ids {
        ends_as(&worker.api, id, "Completed", 1).await;
    }
    each_commits_once(&stage, &worker.api, 4).await;
}

#[tokio::test]
async fn messages_keep_their_order_and_one_that_commits_late_is_not_skipped() {
    let stage = scripted::stage().await;
    let workers = [start(&stage, "").await, start(&stage, "").await];
    let (mut slow, mut db) = (session(&stage).await, session(&stage).await);
    let mut late = slow.begin().await.unwrap();
    enqueue(&mut late, json!({"type": STEP, "body": {"effect": "own"}, "id": "late"})).await.unwrap();
    let ids = Vec::from_iter((0..1200).map(|n| n.to_string()));
    let all = "select count(ackwell.enqueue(json_build_object('type', $1, 'id', id, 'aggregate', 'a', 'body', json_build_object('effect', 'buffered', 'unrecorded', true))))
               from unnest($2::text[]) id";
    sqlx::query(all).bind(STEP).bind(&ids).execute(&mut db).await.unwrap();
    workers[0].api.all_ended(1200).await;
    assert_eq!(texts(&stage, "select id from ackwell.commands order by seq").await, ids);
    late.commit().await.unwrap();
    each_commits_once(&stage, &workers[1].api, 1201).await;
}

#[tokio::test]
async fn it_goes_where_the_message_says_and_a_delay_counts_from_the_call() {
    let stage = scripted::stage().await;
    start(&stage, "").await.running.stop().await.unwrap();
    let (mut db, body) = (session(&stage).await, r#"{"n":10000000000000000001,"z":"\u0000"}"#);
    stage.declare_queue("mail").await;
    stage.bind("mail", "amq.topic", "Placed").await;
    enqueue(&mut db, format!(r#"{{"type": "Mail", "queue": "mail", "body": {body}, "headers": {{"a": 1}}}}"#))
        .await
        .unwrap();
    enqueue(&mut db, json!({"type": "Placed", "exchange": "amq.topic"})).await.unwrap();
    for (id, delay) in [("due", "1h"), ("later", "3h")] {
        enqueue(&mut db, json!({"type": STEP, "id": id, "body": {"effect": "own"}, "delay": delay, "tenant": "north"}))
            .await
            .unwrap();
    }
    sql(&stage, "update ackwell.enqueued set added_at = added_at - interval '2 h'").await;
    let worker = start(&stage, "").await;
    assert_eq!(ends_as(&worker.api, "due", "Completed", 1).await["tenant"], "north");
    waits_for(&worker.api, "later", "DueTime").await;
    let mut sent = [stage.receive("mail").await, stage.receive("mail").await];
    sent.sort_by_key(|message| message.types().map(Vec::from));
    assert_eq!((&sent[0].body[..], sent[0].headers.text("a").as_deref()), (body.as_bytes(), Some("1")));
    assert_eq!(sent[1].headers.text(names::MESSAGE_TYPES).unwrap(), "Placed");
}

#[tokio::test]
async fn neither_way_to_enqueue_notifies() {
    let stage = scripted::stage().await;
    let worker = stage.start(Worker::new(), "").await;
    worker.running.stop().await.unwrap();
    let mut listener = PgListener::connect(&stage.database_url()).await.unwrap();
    listener.listen("ackwell").await.unwrap();
    let mut db = session(&stage).await;
    enqueue(&mut db, json!({"type": STEP})).await.unwrap();
    ackwell::enqueue(&mut db, Envelope::json(STEP, &json!({}))).await.unwrap();
    sql(&stage, "notify ackwell, 'the end'").await;
    assert_eq!(listener.recv().await.unwrap().payload(), "the end");
}

/// The function has its own checks, as a worker reads the message only after the commit.
#[tokio::test]
async fn it_refuses_what_a_worker_would_refuse_and_names_the_field() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let mut db = session(&stage).await;
    let long = "x".repeat(20_000);
    let values = [
        json!(""),
        json!(" "),
        json!("a"),
        json!("a\0"),
        json!("a\n"),
        json!(long[..300]),
        json!(long),
        json!("1h"),
        json!("2030-01-01T00:00:00Z"),
        json!("high"),
        json!(1),
        json!(1.5),
        json!(true),
        json!(false),
        json!([]),
        json!({"a": "b"}),
        json!({"": 1}),
        json!({"a": {}}),
        Value::Null,
    ];
    let fields = [
        "type",
        "id",
        "aggregate",
        "delay",
        "at",
        "heavy",
        "tenant",
        "priority",
        "expires",
        "key",
        "keep_first",
        "max_delay",
        "headers",
        "routing_key",
        "other",
    ];
    let mut accepted = std::collections::HashSet::new();
    for (field, value) in fields.iter().flat_map(|field| values.iter().map(move |value| (*field, value))) {
        let mut message = json!({"type": "Unhandled"});
        message[field] = value.clone();
        match enqueue(&mut db, &message).await {
            Ok(id) => _ = accepted.insert(id),
            Err(refusal) => {
                let is_named = refusal.contains(&format!("`{field}")) || refusal.contains("NUL");
                assert!(refusal.starts_with("22023") && is_named, "{field}: {refusal}");
            }
        }
    }
    assert!(accepted.len() > 40, "{}", accepted.len());
    enqueue(&mut db, json!({"type": STEP, "id": "last", "body": {"effect": "own"}, "heavy": true})).await.unwrap();
    worker.api.ended("last").await;
    assert_eq!(get(&worker.api, "/api/errors").await, json!([]));
    assert_eq!(number(&stage, "select count(*) from ackwell.commands").await as usize, accepted.len() + 1);
}

#[tokio::test]
async fn it_takes_no_duration_or_time_that_a_worker_does_not() {
    let (stage, mut random) = (scripted::stage().await, fastrand::Rng::with_seed(1));
    start(&stage, "").await.running.stop().await.unwrap();
    let durations = [
        "1",
        "0",
        "90",
        "1.5",
        "99999999999",
        " ",
        "s",
        "ms",
        "m",
        "M",
        "h",
        "H",
        "d",
        "w",
        "y",
        "min",
        "months",
        "µs",
        "ns",
        "P",
        "T",
        "S",
        "D",
        ":",
        "00",
        ".",
        "-",
    ];
    let durations =
        (0..30_000).map(|_| String::from_iter((0..random.u8(1..6)).map(|_| random.choice(durations).unwrap())));
    let mut samples = Vec::from_iter(durations.map(|text| (text, false)));
    let parts: [&[&str]; _] = [
        &["2027-", "2028-", "0000-", "9999-", "27-"],
        &["02-", "2-", "12-", "13-"],
        &["29", "1", "31", "00"],
        &["T", " ", "t", ""],
        &["12:00", "24:00", "1:05", "12:60"],
        &["", ":00", ":60", ":00.123456789012", ":00:123456"],
        &["", "Z", " Z", "z", " UTC", "+02", "+0200", "-02:30", " +02:00", "+24:00"],
    ];
    samples.extend((0..30_000).map(|_| (String::from_iter(parts.map(|part| *random.choice(part).unwrap())), true)));
    let (written, are_times): (Vec<_>, Vec<_>) = samples.iter().cloned().unzip();
    let ask = "select case when is_time then ackwell.is_time(written) else ackwell.is_duration(written) end
               from unnest($1::text[], $2::bool[]) as sample (written, is_time)";
    let verdicts: Vec<bool> =
        sqlx::query_scalar(ask).bind(written).bind(are_times).fetch_all(stage.db()).await.unwrap();
    let taken =
        Vec::from_iter(samples.iter().zip(verdicts).filter_map(|(sample, is_taken)| is_taken.then_some(sample)));
    let is_read =
        |text: &str, is_time| if is_time { time::parse(text).is_ok() } else { time::parse_duration(text).is_ok() };
    let wrong = Vec::from_iter(taken.iter().filter(|(text, is_time)| !is_read(text, *is_time)).take(30));
    assert!(taken.len() > 2000 && wrong.is_empty(), "{wrong:?}");
    for usual in ["500ms", "90s", "1h 30m", "1.5h", "7d", "PT1H30M", "P1D", "01:30:00", "1.02:00:00", "0", "2 hours"] {
        assert!(
            sqlx::query_scalar::<_, bool>("select ackwell.is_duration($1)")
                .bind(usual)
                .fetch_one(stage.db())
                .await
                .unwrap()
        );
    }
}
