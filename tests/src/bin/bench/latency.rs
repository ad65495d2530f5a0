//! An idle fleet: how soon a command starts, and what waiting costs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use ackwell_tests::Stage;
use futures_util::StreamExt;
use lapin::{BasicProperties, Channel};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{
    floors,
    handlers::{PING, now},
    results::{Figures, figures, percentile},
    rig::{self, COMMANDS, Contender, Rig},
};

pub const PINGS: usize = 300;

pub fn contenders() -> Vec<Contender> {
    vec![("bare_latency", |rig| Box::pin(bare(rig))), ("latency", |rig| Box::pin(idle_fleet(rig)))]
}

fn summary(name: &str, micros: &[f64]) -> Figures {
    let at = |share| percentile(micros, share) / 1000.0;
    figures([(&format!("{name}_median_ms"), at(0.5)), (&format!("{name}_p99_ms"), at(0.99))])
}

/// Publishes one command at a time, with its time in it.
async fn ping(stage: &Stage, queue: &str, count: usize) {
    let channel = stage.channel().await;
    for _ in 0..count {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(15..25))).await;
        publish_time(&channel, queue, BasicProperties::default().with_type(PING.into())).await;
    }
}

/// Publishes a persistent message whose `n` is the time of publishing.
pub async fn publish_time(channel: &Channel, queue: &str, properties: BasicProperties) {
    let (body, properties) = (format!("{{\"n\":{}}}", now()), properties.with_delivery_mode(2));
    let sent = channel.basic_publish("".into(), queue.into(), Default::default(), body.as_bytes(), properties);
    sent.await.expect("a publish");
}

/// From publish to the start of the handler, in a fleet that is running.
pub async fn measure(rig: &Rig, stage: &Stage, name: &str) -> Figures {
    const RESULTS: &str = "from ackwell.command_outcomes where result !~ '^\\['";
    let pings = async || rig::count(stage, &format!("select count(*) {RESULTS}")).await;
    let (before, count) = (pings().await, rig.scaled(PINGS));
    ping(stage, COMMANDS, count).await;
    rig::reach(before + count, name, pings).await;
    let latest = sqlx::AssertSqlSafe(format!("select result::float8 {RESULTS} order by seq desc limit {count}"));
    summary(name, &sqlx::query_scalar(latest).fetch_all(stage.db()).await.expect("the results"))
}

async fn idle_fleet(rig: &Rig) -> Figures {
    let stage = rig.prepared().await;
    let workers = [(); 3].map(|()| rig::worker(&stage, ""));
    for worker in &workers {
        worker.ready().await;
    }
    measure(rig, &stage, "latency").await
}

/// From publish until a bare consumer has committed one insert.
async fn bare(rig: &Rig) -> Figures {
    let (stage, count) = (rig.stage().await, rig.scaled(PINGS));
    stage.declare_queue("pings").await;
    rig::execute(&stage, "create table inserted (n bigint)").await;
    let mut db = stage.db().acquire().await.expect("a connection");
    let (_channel, consumer) = floors::consume(&stage, "pings", 100).await;
    let consuming = tokio::spawn(async move {
        let (mut deliveries, mut micros) = (consumer.take(count), Vec::new());
        while let Some(Ok(delivery)) = deliveries.next().await {
            let body: serde_json::Value = serde_json::from_slice(&delivery.data).expect("a ping");
            let sent = body["n"].as_i64().expect("a time");
            sqlx::query("insert into inserted values ($1)").bind(sent).execute(&mut *db).await.expect("an insert");
            micros.push((now() - sent) as f64);
            delivery.ack(Default::default()).await.expect("an acknowledgement");
        }
        micros
    });
    ping(&stage, "pings", count).await;
    let micros = consuming.await.expect("the consumer");
    assert_eq!(micros.len(), count);
    summary("bare_latency", &micros)
}

/// A worker alone, so that it has every duty too.
pub async fn idle_cost(rig: &Rig) -> Figures {
    let stage = rig.prepared().await;
    let (url, statements) = count_statements(&stage.database_url()).await;
    let worker = rig::worker(&stage, &format!("database_url = '{url}'"));
    worker.ready().await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let (began, cpu, before) = (Instant::now(), rig::cpu_seconds(&worker), statements.load(Relaxed));
    tokio::time::sleep(Duration::from_secs(rig.scaled(45) as u64)).await;
    figures([
        ("idle_cpu_percent", (rig::cpu_seconds(&worker) - cpu) * 100.0 / began.elapsed().as_secs_f64()),
        ("idle_statements_per_second", rig::rate(statements.load(Relaxed) - before, began)),
        ("idle_resident_mib", rig::peak_mib(&worker)),
    ])
}

/// A way to the database that counts the protocol's Query and Execute messages, `begin` and `commit` among them.
async fn count_statements(database_url: &str) -> (String, Arc<AtomicUsize>) {
    let mut url = url::Url::parse(database_url).expect("a URL");
    let (server, listener) = (url.port().expect("a port"), TcpListener::bind("127.0.0.1:0").await.expect("a port"));
    url.set_port(Some(listener.local_addr().expect("an address").port())).expect("a port");
    url.set_query(Some("sslmode=disable"));
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(pass_on(client, server, counted.clone()));
        }
    });
    (url.into(), count)
}

async fn pass_on(client: TcpStream, port: u16, count: Arc<AtomicUsize>) -> std::io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (client.into_split(), server.into_split());
    tokio::spawn(async move { tokio::io::copy(&mut replies, &mut to_client).await });
    // The first message has no kind.
    let mut kind = None;
    loop {
        let length = requests.read_u32().await?;
        let mut content = vec![0; length as usize - 4];
        requests.read_exact(&mut content).await?;
        count.fetch_add(usize::from(matches!(kind, Some(b'Q' | b'E'))), Relaxed);
        to_server.write_all(&[kind.as_slice(), &length.to_be_bytes(), &content].concat()).await?;
        kind = Some(requests.read_u8().await?);
    }
}
