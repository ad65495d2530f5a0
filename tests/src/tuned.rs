//! Services of a test's own, with other settings than the shared ones have.

use std::{fs, path::PathBuf, sync::Arc};

use tempfile::TempDir;

use crate::{Stage, services_builder};

/// A stage whose servers run from their own programs, so that their files are within reach.
pub struct Tuned {
    /// The stage.
    pub stage: Stage,
    // Dropped after the servers.
    folder: TempDir,
}

impl Tuned {
    /// `rabbit` is settings of RabbitMQ's application of that name, as Erlang terms with commas between them.
    pub async fn start(rabbit: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("ackwell-").tempdir().expect("a data folder");
        let home = folder.path().join("rabbitmq");
        fs::create_dir(&home).expect("the broker's folder");
        for (name, text) in [
            ("tuned.config", format!("[{{rabbit, [{rabbit}]}}].\n")),
            ("rabbitmq-env.conf", "SERVER_START_ARGS='-config tuned'\n".to_owned()),
        ] {
            fs::write(home.join(name), text).expect("writing the broker's settings");
        }
        let services = services_builder().data_dir(folder.path()).start().await;
        let services = Arc::new(services.unwrap_or_else(|error| panic!("{error}")));
        let tuned = Self { stage: Stage::on(services).await, folder };
        assert!(
            home.join("rabbitmq.config").exists() && tuned.postgres_data().exists(),
            "this test needs RabbitMQ and PostgreSQL installed or from conda-forge; Docker will not do"
        );
        tuned
    }

    /// PostgreSQL's data folder.
    pub fn postgres_data(&self) -> PathBuf {
        self.folder.path().join("postgres/data")
    }
}
