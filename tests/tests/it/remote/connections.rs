//! The connections to the handlers' servers.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use ackwell::Worker;
use ackwell_messages::{Message, names};
use ackwell_tests::Stage;
use axum::{Router, body::Bytes, serve::ListenerExt};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::QUEUE;

#[tokio::test]
async fn handlers_on_one_server_share_their_connections() {
    const TYPES: u64 = 40;
    let (stage, listener) = (Stage::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (address, accepted) = (listener.local_addr().unwrap(), Arc::new(AtomicU64::new(0)));
    let counted = accepted.clone();
    let listener = listener.tap_io(move |_| _ = counted.fetch_add(1, Relaxed));
    let serving = axum::serve(listener, Router::new().fallback(async |_: Bytes| ())).into_future();
    let _server = AbortOnDropHandle::new(tokio::spawn(serving));
    let handlers = (0..TYPES).map(|n| format!("[[handlers]]\ntype = 'Job{n}'\nurl = 'http://{address}/{n}'\n"));
    let worker = stage.start(Worker::new(), &String::from_iter(handlers)).await;

    // They have one aggregate, so they run one after another.
    let job = |n: u64| {
        let mut message = Message::json(&n.to_string(), &format!("Job{n}"), "{}");
        message.headers.set(names::AGGREGATE, "a");
        message
    };
    stage.publish_all(QUEUE, (0..TYPES).map(job)).await;
    assert_eq!(worker.api.all_ended(TYPES).await["completed"], TYPES);
    assert!(accepted.load(Relaxed) < TYPES / 2, "{accepted:?} connections");
}
