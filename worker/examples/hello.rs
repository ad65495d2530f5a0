// `cargo run --example hello dev`, and then: `cargo run --example hello send Greet '{"name": "Ada"}' --wait`
#[derive(serde::Deserialize)]
struct Greet {
    name: String,
}

impl ackwell::Command for Greet {
    const TYPE: &str = "Greet";
}

#[tokio::main]
async fn main() -> std::process::ExitCode {
    let greet = async |command: Greet, _context| Ok(format!("Hello, {}", command.name));
    ackwell::Worker::new().handle(greet).run_cli().await
}
