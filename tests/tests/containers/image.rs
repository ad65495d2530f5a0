//! The image alone.

use ackwell_tests::until;
use testcontainers::{ContainerRequest, GenericImage, ImageExt};

use crate::docker::{Container, confined};

/// Nothing listens at these addresses, which are the container's own.
async fn without_services() -> ContainerRequest<GenericImage> {
    let request = confined().await.with_env_var("ACKWELL_DATABASE_URL", "postgres://app@127.0.0.1/app");
    request.with_env_var("ACKWELL_AMQP_URL", "amqp://127.0.0.1")
}

#[tokio::test]
async fn it_does_not_start_without_auth() {
    let worker = Container::start(without_services().await).await;
    assert_eq!(worker.exit_code().await, 2);
    assert!(worker.log().await.contains("auth.allow_anonymous"));
}

#[tokio::test]
async fn it_is_not_root_fails_its_health_check_without_services_and_stops_cleanly() {
    let request = without_services().await.with_env_var("ACKWELL_AUTH__ALLOW_ANONYMOUS", "true");
    let worker = Container::start(request).await;
    worker.until_logged("http.listening").await;

    assert_eq!(worker.shell("id -u; stat -c %u /proc/1").await, "10001\n10001");
    assert_eq!(worker.shell("ackwell health --live").await, "live");
    let checks = "{{range .State.Health.Log}}{{.ExitCode}} {{.Output}}|{{end}}";
    let names_the_cause = |check: &str| check.starts_with("1 ") && check.contains("database");
    until("a health check to fail", async || worker.inspect(checks).await.split('|').any(names_the_cause)).await;

    worker.signal("TERM").await;
    assert_eq!(worker.exit_code().await, 0);
}
