//! Running a service in a container.

use std::{
    env,
    ffi::OsStr,
    io::PipeWriter,
    path::{Path, PathBuf},
    process::Child,
    time::Duration,
};

use futures_util::StreamExt;
use testcontainers::{
    ContainerRequest, GenericImage, ImageExt,
    bollard::{
        Docker,
        models::PortBinding,
        query_parameters::{LogsOptions, RemoveContainerOptions, StopContainerOptions},
    },
    core::{Mount, client::docker_client_instance},
    runners::AsyncRunner,
};

use super::{Ports, Service, ServicesError, USER, guard, postgres, rabbitmq, server::Context};

/// A service's place in Docker: a volume for its data, and a new container for each start.
pub(super) struct Container {
    service: Service,
    docker: Docker,
    /// Of the container and of the volume.
    name: String,
    guard: Child,
    pipe: Option<PipeWriter>,
}

impl Container {
    /// Prepares the clean-up, and starts nothing yet. The error says why Docker can't be used.
    pub(super) async fn find(service: Service, context: &Context) -> Result<Self, String> {
        // The guard needs the program, to remove the container when this process no longer can.
        let program: PathBuf = which::which("docker").map_err(|_| "no `docker` on PATH")?;
        let silent = |error: &dyn std::fmt::Display| format!("the Docker daemon does not answer: {error}");
        let docker = docker_client_instance().await.map_err(|error| silent(&error))?;
        let ping = tokio::time::timeout(Duration::from_secs(20), docker.ping()).await;
        ping.map_err(|error| silent(&error))?.map_err(|error| silent(&error))?;
        Self::guarded(service, docker, &program, context).map_err(|error| error.to_string())
    }

    fn guarded(service: Service, docker: Docker, program: &Path, context: &Context) -> Result<Self, ServicesError> {
        let name = format!("ackwell-{}-{}", service.slug(), context.record.id);
        let script = match context.folder.is_kept() {
            // Killed just after a quorum queue's declaration, RabbitMQ may never start that queue again.
            true if service == Service::RabbitMq => r#""$1" stop -t 15 "$2"; "$1" rm --force --volumes "$2""#,
            true => r#""$1" rm --force --volumes "$2""#,
            false => r#""$1" rm --force --volumes "$2"; "$1" volume rm --force "$2""#,
        };
        let (guard, pipe) = guard::on_close(script, &[program.as_os_str(), OsStr::new(&name)], context.folder.hold()?)?;
        Ok(Self { service, docker, name, guard, pipe: Some(pipe) })
    }

    pub(super) async fn spawn(&self, ports: Ports, context: &Context) -> Result<(), ServicesError> {
        // After a power cut, the last run's container is still there.
        self.kill().await?;
        let (variable, image) = image(self.service);
        if self.docker.inspect_image(&image).await.is_err() {
            context.progress(&format!("Pulling the image {image} (first run only)"));
        }
        let container = self.request(&image, ports, context).start().await.map_err(|error| {
            self.failed(format!(
                "did not start from the image {image}: {error}\n\
                 Check that `docker pull {image}` works, or name another image in {variable}."
            ))
        })?;
        // The guard removes it. testcontainers would need a live runtime for that, and can't after a kill.
        std::mem::forget(container);
        Ok(())
    }

    fn request(&self, image: &str, ports: Ports, context: &Context) -> ContainerRequest<GenericImage> {
        let (name, tag) = split_tag(image);
        let published = match self.service {
            Service::Postgres => vec![(5432, ports.postgres)],
            Service::RabbitMq => vec![(5672, ports.amqp), (15672, ports.management)],
        };
        let expose = |image: GenericImage, (inside, _): &(u16, u16)| image.with_exposed_port((*inside).into());
        let request = published.iter().fold(GenericImage::new(name, tag), expose).with_container_name(&self.name);
        let password = &context.record.password;
        let request = match self.service {
            Service::Postgres => request
                .with_mount(Mount::volume_mount(&self.name, "/var/lib/postgresql"))
                .with_shm_size(256 << 20)
                .with_env_var("PGDATA", "/var/lib/postgresql/ackwell")
                .with_env_var("POSTGRES_USER", USER)
                .with_env_var("POSTGRES_PASSWORD", password)
                .with_env_var("POSTGRES_HOST_AUTH_METHOD", postgres::AUTHENTICATION)
                .with_cmd(["postgres".to_owned()].into_iter().chain(postgres::settings(context.options.fsync))),
            Service::RabbitMq => request
                .with_mount(Mount::volume_mount(&self.name, "/var/lib/rabbitmq"))
                .with_env_var("RABBITMQ_NODENAME", rabbitmq::NODE)
                .with_env_var("RABBITMQ_DEFAULT_USER", USER)
                .with_env_var("RABBITMQ_DEFAULT_PASS", password)
                .with_env_var("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", rabbitmq::SCHEDULER_FLAGS),
        };
        // testcontainers publishes every port on every interface, unless told otherwise.
        request.with_host_config_modifier(move |host| {
            let bindings = published.iter().map(|(inside, outside)| {
                let binding =
                    PortBinding { host_ip: Some("127.0.0.1".to_owned()), host_port: Some(outside.to_string()) };
                (format!("{inside}/tcp"), Some(vec![binding]))
            });
            host.port_bindings = Some(bindings.collect());
            host.publish_all_ports = Some(false);
        })
    }

    pub(super) async fn log(&self) -> String {
        let options = LogsOptions { stdout: true, stderr: true, ..LogsOptions::default() };
        let chunks = self.docker.logs(&self.name, Some(options));
        chunks.filter_map(|chunk| async move { Some(chunk.ok()?.to_string()) }).collect().await
    }

    pub(super) async fn is_running(&self) -> bool {
        let found = self.docker.inspect_container(&self.name, None).await;
        found.ok().and_then(|container| container.state?.running).unwrap_or(false)
    }

    pub(super) async fn stop(&self) -> Result<(), ServicesError> {
        if self.is_running().await {
            let signal = (self.service == Service::Postgres).then(|| "SIGINT".to_owned());
            let options = StopContainerOptions { t: Some(60), signal };
            let stopped = self.docker.stop_container(&self.name, Some(options)).await;
            stopped.map_err(|error| self.failed(format!("did not stop: {error}")))?;
        }
        Ok(())
    }

    pub(super) async fn kill(&self) -> Result<(), ServicesError> {
        if self.docker.inspect_container(&self.name, None).await.is_ok() {
            let options = RemoveContainerOptions { force: true, v: true, ..RemoveContainerOptions::default() };
            let removed = self.docker.remove_container(&self.name, Some(options)).await;
            removed.map_err(|error| self.failed(format!("is still in the container {}: {error}", self.name)))?;
        }
        Ok(())
    }

    fn failed(&self, problem: String) -> ServicesError {
        ServicesError::Failed { service: self.service, problem }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.pipe = None;
        let _ = self.guard.wait();
    }
}

/// The variable that can name another image, and the image to use.
fn image(service: Service) -> (&'static str, String) {
    let (variable, official) = match service {
        Service::Postgres => ("ACKWELL_POSTGRES_IMAGE", "postgres:18"),
        Service::RabbitMq => ("ACKWELL_RABBITMQ_IMAGE", "rabbitmq:4.3-management"),
    };
    (variable, env::var(variable).ok().filter(|image| !image.is_empty()).unwrap_or_else(|| official.to_owned()))
}

fn split_tag(image: &str) -> (&str, &str) {
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_port_is_not_a_tag() {
        assert_eq!(split_tag("postgres:18"), ("postgres", "18"));
        assert_eq!(split_tag("mirror:5000/postgres"), ("mirror:5000/postgres", "latest"));
        assert_eq!(split_tag("mirror:5000/postgres:18"), ("mirror:5000/postgres", "18"));
    }
}
