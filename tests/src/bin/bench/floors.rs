//! What broker and database can do with no Ackwell between them: a bare lapin consumer that, for each transaction,
//! locks the sagas, selects their timeouts, and inserts into two tables.

use ackwell_tests::Stage;
use futures_util::{StreamExt, stream};
use lapin::{Channel, Consumer, message::Delivery, options::BasicAckOptions};
use serde::Deserialize;
use sqlx::{PgPool, postgres::PgPoolOptions};
use uuid::Uuid;

use crate::{
    meter::Meter,
    reports,
    results::Figures,
    rig::{self, Contender, Rig},
};

pub const BATCH: Contender = ("batch_floor", |rig| Box::pin(drain(rig, "batch_floor", 200_000, 500, 2)));
pub const PER_MESSAGE: Contender =
    ("transaction_per_message", |rig| Box::pin(drain(rig, "transaction_per_message", 20_000, 1, 16)));

const QUEUE: &str = "floor";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Report {
    saga_id: Uuid,
    timeout_id: Uuid,
    version: i64,
}

pub async fn consume(stage: &Stage, queue: &str, prefetch: u16) -> (Channel, Consumer) {
    let channel = stage.channel().await;
    channel.basic_qos(prefetch, Default::default()).await.expect("a prefetch");
    let consumer = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await;
    (channel, consumer.expect("a consumer"))
}

async fn drain(rig: &Rig, name: &str, count: usize, batch: usize, at_once: usize) -> Figures {
    let (stage, (reports, _)) = (rig.stage().await, reports::mixture(rig.scaled(count)));
    let tables = "create table timeouts (id uuid primary key, saga uuid, version bigint);
                  create table history (id uuid, version bigint, body bytea)";
    rig::execute(&stage, tables).await;
    stage.declare_queue(QUEUE).await;
    stage.publish_all(QUEUE, &reports).await;
    rig::settle(&stage).await;
    // A plan that was made while the table was empty would read all of it for every batch.
    let url = format!("{}&options=-c%20enable_seqscan%3Doff", stage.database_url());
    let pool = PgPoolOptions::new().max_connections(at_once as u32).test_before_acquire(false).connect_lazy(&url);
    let pool = pool.expect("a pool");

    let meter = Meter::start();
    let (_channel, consumer) = consume(&stage, QUEUE, 1500).await;
    let batches = consumer.take(reports.len()).map(|delivery| delivery.expect("a delivery")).ready_chunks(batch);
    let written = batches.map(|deliveries| tokio::spawn(write(pool.clone(), deliveries))).buffered(at_once);
    let acknowledged = stream::StreamExt::for_each(written, async |last| {
        last.expect("a write").ack(BasicAckOptions { multiple: true }).await.expect("an acknowledgement");
    });
    acknowledged.await;
    let measured = meter.figures(name, reports.len());
    assert_eq!(rig::count(&stage, "select count(*) from history").await, reports.len());
    pool.close().await;
    measured
}

/// Returns the last delivery.
async fn write(pool: PgPool, mut deliveries: Vec<Delivery>) -> Delivery {
    let reports: Vec<Report> =
        deliveries.iter().map(|one| serde_json::from_slice(&one.data).expect("a report")).collect();
    let mut locks: Vec<i64> = reports.iter().map(|report| report.saga_id.as_u64_pair().0.cast_signed()).collect();
    locks.sort_unstable();
    let ids: Vec<_> = reports.iter().map(|report| report.timeout_id).collect();
    let sagas: Vec<_> = reports.iter().map(|report| report.saga_id).collect();
    let versions: Vec<_> = reports.iter().map(|report| report.version).collect();
    let bodies: Vec<&[u8]> = deliveries.iter().map(|delivery| &delivery.data[..]).collect();
    let statements = [
        sqlx::query("select count(pg_advisory_xact_lock(key)) from unnest($1::bigint[]) key").bind(locks),
        sqlx::query("select id, version from timeouts where id = any($1)").bind(&ids),
        sqlx::query(
            "insert into timeouts select * from unnest($1::uuid[], $2::uuid[], $3::bigint[]) on conflict do nothing",
        )
        .bind(&ids)
        .bind(sagas)
        .bind(&versions),
        sqlx::query("insert into history select * from unnest($1::uuid[], $2::bigint[], $3::bytea[])")
            .bind(&ids)
            .bind(&versions)
            .bind(bodies),
    ];
    let mut tx = pool.begin().await.expect("a transaction");
    for statement in statements {
        statement.execute(&mut *tx).await.expect("a statement");
    }
    tx.commit().await.expect("a commit");
    deliveries.pop().expect("a batch is not empty")
}
