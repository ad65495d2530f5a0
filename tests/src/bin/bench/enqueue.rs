//! An application's transactions that each insert a row, from 32 clients, with and without `ackwell.enqueue`.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{
    handlers::EMPTY,
    results::{Figures, figures},
    rig::{self, Contender, Rig},
};

const CLIENTS: usize = 32;

pub fn contenders() -> Vec<Contender> {
    vec![
        ("app_commits", |rig| Box::pin(commits(rig, "app_commits", "1"))),
        ("app_commits_with_enqueue", |rig| Box::pin(commits(rig, "app_commits_with_enqueue", "ackwell.enqueue($1)"))),
        ("app_commits_with_notify", |rig| {
            Box::pin(commits(rig, "app_commits_with_notify", "ackwell.enqueue($1), pg_notify('ackwell', 'outbox')"))
        }),
    ]
}

/// No worker runs, so that the clients have the cores. It samples how many of them wait for a lock.
async fn commits(rig: &Rig, name: &str, calls: &str) -> Figures {
    let (stage, each) = (rig.prepared().await, rig.scaled(1000));
    rig::execute(&stage, "create table orders (id bigint generated always as identity primary key, body text)").await;
    let message = serde_json::json!({"type": EMPTY, "body": {"n": 1}}).to_string();
    let statement =
        format!("with placed as (insert into orders (body) values ($1) returning id) select {calls} from placed");
    let url = stage.database_url();
    let clients = join_all((0..CLIENTS).map(|_| PgConnection::connect(&url))).await;
    let (began, mut waiting) = (Instant::now(), Vec::new());
    let work = join_all(clients.into_iter().map(async |client| {
        let mut db = client.expect("connecting");
        for _ in 0..each {
            sqlx::query(AssertSqlSafe(&*statement)).bind(&message).execute(&mut db).await.expect("an order");
        }
    }));
    let sample = async {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            waiting.push(
                rig::count(&stage, "select count(*) from pg_locks where locktype = 'object' and not granted").await,
            );
        }
    };
    tokio::select! { _ = work => {}, () = sample => {} }
    figures([
        (&format!("{name}_per_second"), rig::rate(CLIENTS * each, began)),
        (&format!("{name}_clients_waiting"), waiting.iter().sum::<usize>() as f64 / waiting.len().max(1) as f64),
    ])
}
