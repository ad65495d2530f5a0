//! One test's own database and virtual host.

use std::{sync::Arc, time::Duration};

use ackwell::dev::{Service, Services};
use ackwell_store::{Options, Store};
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, postgres::PgPoolOptions};
use tokio::sync::Mutex;
use url::Url;
use uuid::Uuid;

use crate::{Api, DEADLINE, services, services_builder, settings};

/// An empty database and virtual host, which are removed when this is dropped.
pub struct Stage {
    name: String,
    db: PgPool,
    pub(crate) amqp: Mutex<Option<lapin::Connection>>,
    postgres: Arc<Services>,
    rabbitmq: Arc<Services>,
    own: Option<Arc<Services>>,
}

impl Stage {
    /// A stage on the services that the whole run shares.
    pub async fn new() -> Self {
        let shared = services::shared().await;
        Self::create(shared.clone(), shared, None).await
    }

    /// A stage with one service to itself, to stop or kill through [`Stage::services`]. That costs seconds: where
    /// a broken link will do, use a [`Proxy`](crate::Proxy).
    pub async fn with_own(service: Service) -> Self {
        let (shared, own) = tokio::join!(services::shared(), services_builder().only(service).start());
        let own = Arc::new(own.unwrap_or_else(|error| panic!("{error}")));
        match service {
            Service::Postgres => Self::create(own.clone(), shared, Some(own)).await,
            _ => Self::create(shared, own.clone(), Some(own)).await,
        }
    }

    /// A stage on services that the caller started, as a benchmark or a fault run does.
    pub async fn on(services: Arc<Services>) -> Self {
        Self::create(services.clone(), services.clone(), Some(services)).await
    }

    async fn create(postgres: Arc<Services>, rabbitmq: Arc<Services>, own: Option<Arc<Services>>) -> Self {
        let name = format!("test_{}", Uuid::new_v4().simple());
        let pool = PgPoolOptions::new().max_connections(5).acquire_timeout(DEADLINE);
        let db = pool.connect_lazy(&with_path(&postgres.database_url(), &name)).expect("the database's URL");
        let stage = Self { name, db, amqp: Mutex::default(), postgres, rabbitmq, own };

        // Whoever creates a virtual host gets every permission on it.
        let (management, path) = (stage.management(), format!("/api/vhosts/{}", stage.name));
        let (database, host) = tokio::join!(
            administer(stage.postgres.database_url(), format!("CREATE DATABASE {}", stage.name)),
            management.put(&path, json!({})),
        );
        database.expect("creating the test's database");
        host.expect(201);
        stage
    }

    /// The name of the database and of the virtual host.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The database's URL, as a superuser.
    pub fn database_url(&self) -> String {
        with_path(&self.postgres.database_url(), &self.name)
    }

    /// A store like a worker's, with one connection for each use.
    pub fn store(&self, idle_timeout: Duration) -> Store {
        let options = Options { connections: Options::MIN_CONNECTIONS, idle_timeout };
        Store::new(&self.database_url(), options).expect("the database's URL")
    }

    /// The virtual host's URL.
    pub fn amqp_url(&self) -> String {
        with_path(&self.rabbitmq.amqp_url(), &self.name)
    }

    /// A small pool on the database.
    pub fn db(&self) -> &PgPool {
        &self.db
    }

    /// RabbitMQ's management API. Other tests share it, so keep to the virtual host [`Stage::name`].
    pub fn management(&self) -> Api {
        Api::new(self.rabbitmq.management_url())
    }

    /// The services that this stage has to itself.
    pub fn services(&self) -> &Services {
        self.own.as_deref().expect("shared services must keep running: use Stage::with_own")
    }

    /// A worker's settings for this stage, as TOML. `extra` is merged in, and can override anything.
    pub fn settings(&self, extra: &str) -> String {
        let base = json!({
            "database_url": self.database_url(),
            "amqp_url": self.amqp_url(),
            "http": { "listen": "127.0.0.1:0" },
        });
        settings::merged(base, extra)
    }
}

impl Drop for Stage {
    /// Idle quorum queues cost CPU, so they must not pile up. Nothing waits for this, and a failure harms no test.
    fn drop(&mut self) {
        // A service that ends with this stage needs no tidying, and its port may soon be another's.
        if Arc::strong_count(&self.rabbitmq) > self.references(&self.rabbitmq) {
            let request = self.management().request(reqwest::Method::DELETE, &format!("/api/vhosts/{}", self.name));
            services::BACKGROUND.spawn(async { request.send().await });
        }
        if Arc::strong_count(&self.postgres) > self.references(&self.postgres) {
            let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
            services::BACKGROUND.spawn(administer(self.postgres.database_url(), statement));
        }
    }
}

impl Stage {
    fn references(&self, services: &Arc<Services>) -> usize {
        [&self.postgres, &self.rabbitmq].into_iter().chain(&self.own).filter(|held| Arc::ptr_eq(held, services)).count()
    }
}

async fn administer(url: String, statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(&url).await?;
    sqlx::query(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

fn with_path(url: &str, path: &str) -> String {
    let mut url = Url::parse(url).expect("a service's URL");
    url.set_path(path);
    url.into()
}
