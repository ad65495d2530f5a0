//! The services that a whole test run shares.

use std::{
    io::Write,
    sync::{Arc, LazyLock},
};

use ackwell::dev::{Services, ServicesBuilder, Way};
use tokio::{runtime::Runtime, sync::OnceCell};

/// For what outlives a test: each test's own runtime ends with it.
pub(crate) static BACKGROUND: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime")
});

/// Options for private services as tests want them: no fsync, and the way that `ACKWELL_SERVICES` names.
pub fn services_builder() -> ServicesBuilder {
    let way = match std::env::var("ACKWELL_SERVICES") {
        Ok(way) if !way.is_empty() => way.parse().unwrap_or_else(|error| panic!("ACKWELL_SERVICES: {error}")),
        _ => Way::Auto,
    };
    Services::builder().way(way).fsync(false)
}

/// Starts them on first use. They are never dropped: their guards end them when the process exits.
pub(crate) async fn shared() -> Arc<Services> {
    static SHARED: OnceCell<Result<Arc<Services>, String>> = OnceCell::const_new();
    // Unlike `eprintln!`, this is not captured, so a long first install does not look like a hang.
    let builder = services_builder().on_progress(|line| drop(writeln!(std::io::stderr(), "{line}")));
    let start = || async { builder.start().await.map(Arc::new).map_err(|error| error.to_string()) };
    let started = BACKGROUND.spawn(SHARED.get_or_init(start)).await.expect("starting the services");
    started.clone().unwrap_or_else(|error| panic!("{error}"))
}
