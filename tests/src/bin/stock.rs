//! The same program as `ackwell`. A package's tests can only find that package's own binaries.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    ackwell::Worker::new().run_cli().await
}
