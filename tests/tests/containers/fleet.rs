//! Three containers under faults. Each fault strikes while its worker is in the middle of a command.

use std::sync::Arc;

use ackwell::dev::Way;
use ackwell_tests::{Stage, services_builder, until};
use testcontainers::{ImageExt, core::Mount};
use url::Url;

use crate::{
    docker::{Container, confined, docker, image},
    records::Records,
};

/// The fields are dropped in this order, as the last worker takes the network with it, which the services must have left.
struct Fleet {
    stage: Stage,
    workers: Vec<Worker>,
    records: Records,
}

struct Worker {
    host: String,
    container: Container,
}

impl Fleet {
    /// The workers start one after another, which is the order in which they become the active consumer.
    async fn start() -> Self {
        let (services, _) = tokio::join!(services_builder().way(Way::Docker).start(), image());
        let stage = Stage::on(Arc::new(services.unwrap_or_else(|error| panic!("{error}")))).await;
        let mut fleet = Self { records: Records::new(&stage).await, workers: Vec::new(), stage };
        fleet.workers.push(fleet.spawn("first").await);
        let ports = fleet.stage.services().ports();
        for (alias, port) in [("postgres", ports.postgres), ("rabbitmq", ports.amqp)] {
            let running = docker(&["ps", "--format", "{{.ID}} {{.Ports}}"]).await;
            let line = running.lines().find(|line| line.contains(&format!("127.0.0.1:{port}->"))).unwrap();
            docker(&["network", "connect", "--alias", alias, fleet.network(), line.split(' ').next().unwrap()]).await;
        }
        fleet.workers[0].container.until_logged("worker.ready").await;
        fleet.add("second").await;
        fleet.add("third").await;
        fleet
    }

    fn network(&self) -> &str {
        self.stage.name()
    }

    async fn spawn(&self, host: &str) -> Worker {
        let handlers = r#"[{ type = "Step", exec = ["sh", "/shared/step.sh"], aggregate = "/aggregate" }]"#;
        let request = (confined().await.with_hostname(host).with_network(self.network()))
            .with_mount(Mount::bind_mount(self.records.folder().to_str().unwrap(), "/shared"))
            .with_env_var("ACKWELL_DATABASE_URL", moved(&self.stage.database_url(), "postgres"))
            .with_env_var("ACKWELL_AMQP_URL", moved(&self.stage.amqp_url(), "rabbitmq") + "?heartbeat=2")
            .with_env_var("ACKWELL_AUTH__ALLOW_ANONYMOUS", "true")
            .with_env_var("ACKWELL_HANDLERS", handlers)
            .with_env_var("ACKWELL_COMMANDS__CONCURRENCY", "2")
            .with_env_var("ACKWELL_COMMANDS__GRACE", "6s");
        Worker { host: host.to_owned(), container: Container::start(request).await }
    }

    async fn add(&mut self, host: &str) {
        let worker = self.spawn(host).await;
        worker.container.until_logged("worker.ready").await;
        self.workers.push(worker);
    }
}

/// The URL of a service, as the workers reach it.
fn moved(url: &str, host: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_host(Some(host)).unwrap();
    url.set_port(None).unwrap();
    url.into()
}

#[tokio::test]
async fn a_kill_a_partition_and_a_rolling_restart_lose_double_and_reorder_nothing() {
    let mut fleet = Fleet::start().await;

    let killed = fleet.records.hold(&fleet.stage, "first").await;
    fleet.workers[0].container.signal("KILL").await;
    fleet.workers.remove(0);
    fleet.records.publish(&fleet.stage).await;
    fleet.add("fourth").await;
    fleet.records.until_done(&fleet.stage).await;

    // Its run ends as if all were well, and the others have to do without it until they have finished everything.
    let cut_off = fleet.records.hold(&fleet.stage, "second").await;
    let second = &fleet.workers[0].container;
    docker(&["network", "disconnect", fleet.network(), second.id()]).await;
    fleet.records.release("second");
    fleet.records.publish(&fleet.stage).await;
    fleet.records.until_done(&fleet.stage).await;
    docker(&["network", "connect", fleet.network(), second.id()]).await;
    second.shell("ackwell health --wait 1m").await;

    let mut drained = Vec::new();
    for new in ["fifth", "sixth", "seventh"] {
        fleet.add(new).await;
        let old = fleet.workers.remove(0);
        drained.push(fleet.records.hold(&fleet.stage, &old.host).await);
        old.container.signal("TERM").await;
        old.container.until_logged("worker.stopping").await;
        fleet.records.publish(&fleet.stage).await;
        fleet.records.release(&old.host);
        assert_eq!(old.container.exit_code().await, 0);
    }

    // Every run leaves an orphan, so this worker is sure to have had one.
    fleet.records.hold(&fleet.stage, "fifth").await;
    fleet.records.release("fifth");

    let committed = fleet.records.check(&fleet.stage).await;
    assert!(!committed.contains(&killed) && !committed.contains(&cut_off), "a fault missed its run");
    assert!(drained.iter().all(|run| committed.contains(run)), "a worker stopped without finishing its run");
    for Worker { container, .. } in &fleet.workers {
        until("Docker to call it healthy", async || container.inspect("{{.State.Health.Status}}").await == "healthy")
            .await;
        let zombies = "grep -ls '^State:.*zombie' /proc/[0-9]*/status || true";
        until("the orphans to be reaped", async || container.shell(zombies).await.is_empty()).await;
    }
}
