//! A worker with the handlers of [`ackwell_tests::scripted`], for tests in which a process has to die.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let url = std::env::var("SCRIPTED_DATABASE_URL").expect("SCRIPTED_DATABASE_URL names the database for the record");
    ackwell_tests::scripted::worker(&url).run_cli().await
}
