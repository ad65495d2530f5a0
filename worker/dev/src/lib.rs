//! A private RabbitMQ and PostgreSQL, for `ackwell dev` and for tests.

mod conda;
mod docker;
mod error;
mod folder;
mod guard;
mod installed;
mod options;
mod ports;
mod postgres;
mod rabbitmq;
mod reset;
mod server;

use std::{fmt, sync::Arc};

use tokio::sync::{Mutex, MutexGuard};

pub use self::{
    error::ServicesError,
    options::{Service, ServicesBuilder, Way},
    ports::Ports,
};
use self::{
    folder::{Folder, Record},
    server::{Context, Server},
};

/// The administrator's name on both services.
/// Not `ackwell`: PostgreSQL puts a user's tables in the schema of the same name, if there is one.
const USER: &str = "app";

/// A private RabbitMQ and PostgreSQL, on loopback and with a random password.
///
/// They end when this is dropped, and also when the process dies, however it dies. Servers and settings that the
/// environment names are never touched.
///
/// ```no_run
/// # async fn example() -> Result<(), ackwell::dev::ServicesError> {
/// let services = ackwell::dev::Services::builder().fsync(false).start().await?;
/// println!("{} {}", services.database_url(), services.amqp_url());
/// services.shutdown().await;
/// # Ok(())
/// # }
/// ```
pub struct Services {
    postgres: Option<Mutex<Server>>,
    rabbitmq: Option<Mutex<Server>>,
    record: Record,
}

impl Services {
    /// Options for a start: by default any way that works, temporary data, free ports and fsync on.
    pub fn builder() -> ServicesBuilder {
        ServicesBuilder::default()
    }

    async fn start(options: ServicesBuilder) -> Result<Self, ServicesError> {
        let folder = match &options.data_dir {
            Some(path) => Folder::kept(path).await?,
            None => Folder::temporary()?,
        };
        let mut record = folder.record()?;
        record.ports = options.ports.or(record.ports);
        // A service keeps the password of its first start, even if that start goes on to fail.
        folder.save(&record)?;
        let context = Arc::new(Context { options, folder, record: record.clone() });

        let start = async |service| match context.options.only {
            Some(only) if only != service => Ok(None),
            _ => Server::start(service, context.clone()).await.map(Some),
        };
        let (rabbitmq, postgres) = tokio::try_join!(start(Service::RabbitMq), start(Service::Postgres))?;
        if let Some(server) = &postgres {
            record.ports.postgres = server.ports().postgres;
            record.postgres = server.way();
        }
        if let Some(server) = &rabbitmq {
            record.ports = Ports { postgres: record.ports.postgres, ..server.ports() };
            record.rabbitmq = server.way();
        }
        context.folder.save(&record)?;
        Ok(Self { postgres: postgres.map(Mutex::new), rabbitmq: rabbitmq.map(Mutex::new), record })
    }

    /// The URL of the database `postgres`, as a superuser.
    pub fn database_url(&self) -> String {
        format!("postgres://{}:{}/postgres?sslmode=disable", self.authority(), self.record.ports.postgres)
    }

    /// The URL of the virtual host `/`, as an administrator.
    pub fn amqp_url(&self) -> String {
        format!("amqp://{}:{}/%2f", self.authority(), self.record.ports.amqp)
    }

    /// The URL of RabbitMQ's management pages and API, with the administrator's name and password.
    pub fn management_url(&self) -> String {
        format!("http://{}:{}", self.authority(), self.record.ports.management)
    }

    fn authority(&self) -> String {
        format!("{USER}:{}@127.0.0.1", self.record.password)
    }

    /// The ports in use.
    #[doc(hidden)]
    pub fn ports(&self) -> Ports {
        self.record.ports
    }

    /// Stops one service in good order, and waits until it is gone.
    #[doc(hidden)]
    pub async fn stop(&self, service: Service) -> Result<(), ServicesError> {
        self.server(service).await?.stop().await
    }

    /// Ends one service as a crash would, so that its next start has to recover.
    ///
    /// RabbitMQ records a new quorum queue on disk lazily. Killed within a second or so of the declaration, it comes
    /// back with that queue empty, confirmed messages or not.
    #[doc(hidden)]
    pub async fn kill(&self, service: Service) -> Result<(), ServicesError> {
        self.server(service).await?.kill().await
    }

    /// Starts one service again on the same ports and data, and waits until it is ready. If it runs, it is stopped first.
    #[doc(hidden)]
    pub async fn restart(&self, service: Service) -> Result<(), ServicesError> {
        let mut server = self.server(service).await?;
        server.stop().await?;
        server.run().await
    }

    /// Stops both services in good order. Merely dropping them ends them as a crash would, which their data survives.
    pub async fn shutdown(self) {
        // Whatever does not stop is ended by the drop.
        let _ = tokio::join!(self.stop(Service::Postgres), self.stop(Service::RabbitMq));
    }

    async fn server(&self, service: Service) -> Result<MutexGuard<'_, Server>, ServicesError> {
        let server = match service {
            Service::Postgres => &self.postgres,
            Service::RabbitMq => &self.rabbitmq,
        };
        Ok(server.as_ref().ok_or(ServicesError::LeftOut(service))?.lock().await)
    }
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Services").field("ports", &self.record.ports).finish_non_exhaustive()
    }
}
