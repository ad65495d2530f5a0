//! A worker with the handlers of [`ackwell_tests::scripted`], for tests in which a process has to die, or with those of
//! [`ackwell_tests::witness`], for the fault run.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    if let Some(journal) = std::env::var_os("SCRIPTED_JOURNAL") {
        return ackwell_tests::witness::worker(journal.as_ref()).run_cli().await;
    }
    let url = std::env::var("SCRIPTED_DATABASE_URL").expect("SCRIPTED_DATABASE_URL names the database for the record");
    let (mut worker, limits) =
        (ackwell_tests::scripted::worker(&url), std::env::var("SCRIPTED_LIMITS").unwrap_or_default());
    if std::env::var_os("SCRIPTED_SAGAS").is_some() {
        worker = ackwell_tests::scripted::sagas::with_sagas::<1>(worker);
    }
    match limits.split_once(';') {
        Some((first, second)) => ackwell_tests::scripted::with_limits(worker, first, second).run_cli().await,
        None => worker.run_cli().await,
    }
}
