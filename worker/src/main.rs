//! The `ackwell` program: a worker with no Rust handlers of its own.

#[tokio::main]
async fn main() -> std::process::ExitCode {
    ackwell::Worker::new().run_cli().await
}
