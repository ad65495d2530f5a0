//! Removing the data that earlier runs kept.

use std::{path::Path, process::Stdio};

use super::{
    Service, Services, ServicesError, Way,
    folder::{self, Folder},
};

impl Services {
    /// Removes a data folder, and the Docker volumes that belong to it. Fails if a run is using it.
    #[doc(hidden)]
    pub async fn remove_data(path: &Path) -> Result<(), ServicesError> {
        let folder = Folder::kept(path).await?;
        // A record that cannot be read is one reason for a reset.
        if let Ok(record) = folder.record() {
            let ways = [(Service::Postgres, record.postgres), (Service::RabbitMq, record.rabbitmq)];
            for (service, _) in ways.into_iter().filter(|(_, way)| *way == Way::Docker) {
                let mut docker = tokio::process::Command::new("docker");
                docker.args(["volume", "rm", "--force", &format!("ackwell-{}-{}", service.slug(), record.id)]);
                // The next start has a new id, so a volume that stays is only in the way on the disk.
                let _ = docker.stdout(Stdio::null()).kill_on_drop(true).status().await;
            }
        }
        folder::remove(folder.path())
    }
}
