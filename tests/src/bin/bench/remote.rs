//! Handlers in other processes.

use ackwell_tests::Stage;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use sqlx::postgres::PgPoolOptions;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    commands::{self, AGGREGATES, backlog},
    handlers::INSERT,
    meter::Meter,
    results::Figures,
    rig::{self, COMMANDS, Contender, Rig},
};

/// The line of a handler's settings that leads to a service, and the task that serves it.
type Service = (String, AbortOnDropHandle<std::io::Result<()>>);

pub fn contenders() -> Vec<Contender> {
    vec![
        ("http_handler", |rig| Box::pin(http(rig))),
        ("http_handler_own_transaction", |rig| Box::pin(http_in_own_transaction(rig))),
        ("program_handler", |rig| {
            Box::pin(async {
                drain(&rig.prepared().await, "program_handler", "exec = ['true']", rig.scaled(5000)).await
            })
        }),
    ]
}

async fn http(rig: &Rig) -> Figures {
    let (stage, (handler, _server)) = (rig.prepared().await, instant_service().await);
    drain(&stage, "http_handler", &handler, rig.scaled(30_000)).await
}

/// The handler inserts a row and calls `ackwell.complete`, on one of 16 connections.
async fn http_in_own_transaction(rig: &Rig) -> Figures {
    let (stage, count) = (rig.prepared().await, rig.scaled(15_000));
    let pool = PgPoolOptions::new().max_connections(16).test_before_acquire(false);
    let pool = pool.connect_lazy(&stage.database_url()).expect("a pool");
    let handle = async move |headers: HeaderMap, _: Bytes| {
        let header = |name: &str| headers[name].to_str().expect("a header in ASCII");
        let mut tx = pool.begin().await.expect("a transaction");
        sqlx::query(INSERT).bind(header("ackwell-command-id")).bind(0_i64).execute(&mut *tx).await.expect("an insert");
        let complete = sqlx::query("select ackwell.complete($1)").bind(header("ackwell-lease"));
        complete.execute(&mut *tx).await.expect("a receipt");
        tx.commit().await.expect("a commit");
        StatusCode::NO_CONTENT
    };
    let (handler, _server) = serve(Router::new().fallback(handle)).await;
    let measured = drain(&stage, "http_handler_own_transaction", &handler, count).await;
    assert_eq!(rig::count(&stage, "select count(*) from inserted").await, count);
    measured
}

async fn drain(stage: &Stage, name: &str, handler: &str, count: usize) -> Figures {
    stage.publish_all(COMMANDS, backlog("Bench.Remote", 0..count, AGGREGATES)).await;
    rig::settle(stage).await;
    let meter = Meter::start();
    let _worker = rig::worker(stage, &format!("[[handlers]]\ntype = 'Bench.Remote'\n{handler}"));
    rig::reach(count, name, async || rig::completed(stage).await).await;
    let measured = meter.figures(name, count);
    commands::check(stage, count).await;
    measured
}

/// A service that answers 204 at once.
pub async fn instant_service() -> Service {
    serve(Router::new().fallback(async |_: Bytes| StatusCode::NO_CONTENT)).await
}

async fn serve(router: Router) -> Service {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let url = format!("url = 'http://{}/'", listener.local_addr().expect("an address"));
    (url, AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())))
}
