//! The fault run's HTTP handler that writes its row and completes its command in a transaction of its own.
//!
//! Its input is the socket to listen on, so that its address outlasts a kill.

use std::{env, os::fd::AsFd, path::Path, sync::Arc, time::Duration};

use ackwell_tests::witness::{self, Journal, Mark, Note, STEP, Task};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use serde_json::json;
use sqlx::{PgPool, postgres::PgPoolOptions};
use tokio::{net::TcpListener, time::sleep};
use uuid::Uuid;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let listener = std::net::TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let journal = Arc::new(Journal::open(Path::new(&env::var("SCRIPTED_JOURNAL")?)));
    let pool = PgPoolOptions::new().max_connections(8).connect_lazy(&env::var("SCRIPTED_DATABASE_URL")?)?;
    let handle = async move |headers: HeaderMap, body: Bytes| {
        let header = |name: &str| headers[name].to_str().expect("a header in ASCII");
        let mark = Mark { command: header("ackwell-command-id").into(), run: Uuid::new_v4() };
        let attempt = header("ackwell-attempt").parse().expect("an attempt's number");
        // It cannot tell whether it still holds the lease, so only a run that commits counts as a holder.
        journal.note(Note::Began { mark: mark.clone(), attempt, pid: 0 });
        journal.note(Note::Ended { run: mark.run, stopped: true });
        let task = serde_json::from_slice(&body).expect("a task");
        // Like most servers, it goes on when its caller has gone.
        match tokio::spawn(work(pool, header("ackwell-lease").into(), mark, task)).await {
            Ok(Ok(())) => StatusCode::NO_CONTENT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    };
    Ok(axum::serve(TcpListener::from_std(listener)?, Router::new().fallback(handle)).await?)
}

/// It pauses before it completes, before it commits and before it answers, so that faults strike at each of those.
async fn work(pool: PgPool, lease: String, mark: Mark, task: Task) -> sqlx::Result<()> {
    let levels = ["begin", "begin isolation level repeatable read", "begin isolation level serializable"];
    let mut tx = pool.begin_with(levels[task.sleep_ms as usize % levels.len()]).await?;
    let insert = sqlx::query("insert into marks (command, run) values ($1, $2)");
    insert.bind(&mark.command).bind(mark.run).execute(&mut *tx).await?;
    let mut send = vec![json!({"type": "Witness.Mark", "queue": witness::QUEUE, "body": mark})];
    send.extend(task.child.map(|child| json!({"type": STEP, "id": child, "body": Task::default()})));
    let (pause, effects) = (Duration::from_millis(task.sleep_ms), json!({"send": send}).to_string());
    sleep(pause).await;
    sqlx::query("select ackwell.complete($1, $2)").bind(lease).bind(effects).execute(&mut *tx).await?;
    sleep(pause).await;
    tx.commit().await?;
    sleep(pause).await;
    Ok(())
}
