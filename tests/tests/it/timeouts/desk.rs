//! An operator's desk: workers on a stage, and the ways to tell and ask them things.

use std::cell::Cell;

use ackwell::{Running, Settings, Worker};
use ackwell_messages::Message;
use ackwell_tests::{Api, Stage, eventually, until, within_deadline};
use serde_json::{Value, json};

use super::{SATELLITE, each};

pub const REPORTS: &str = "Particular.ServiceControl";

pub struct Desk {
    workers: Vec<(Running, Api)>,
    published: Cell<u64>,
    /// The first worker's.
    pub api: Api,
    pub stage: Stage,
}

impl Desk {
    pub async fn new(settings: &str) -> Self {
        Self::with_workers(1, settings).await
    }

    pub async fn with_workers(count: usize, settings: &str) -> Self {
        let stage = Stage::new().await;
        stage.declare_queue(SATELLITE).await;
        let mut workers = Vec::new();
        for _ in 0..count {
            let worker = Worker::new().start(Settings::from_toml(&stage.settings(settings)).unwrap()).await.unwrap();
            let api = Api::new(format!("http://{}", worker.address()));
            workers.push((worker, api));
        }
        for (worker, _) in &workers {
            assert!(within_deadline("a worker to be ready", worker.ready()).await);
        }
        Self { api: workers[0].1.clone(), workers, published: Cell::new(0), stage }
    }

    pub fn api_of(&self, worker: usize) -> &Api {
        &self.workers[worker].1
    }

    /// Publishes to the reports queue, and waits until all of it has been committed.
    pub async fn report(&self, reports: impl IntoIterator<Item = impl Into<Message>>) {
        self.publish(reports).await;
        self.drained().await;
    }

    pub async fn publish(&self, reports: impl IntoIterator<Item = impl Into<Message>>) {
        let messages: Vec<Message> = reports.into_iter().map(Into::into).collect();
        self.published.set(self.published.get() + messages.len() as u64);
        self.stage.publish_all(REPORTS, messages).await;
    }

    pub async fn drained(&self) {
        until("the reports to be taken in", async || self.taken_in().await.iter().sum::<u64>() >= self.published.get())
            .await;
    }

    /// How many messages each worker has taken from the reports queue.
    pub async fn taken_in(&self) -> Vec<u64> {
        let mut counts = Vec::new();
        for (_, api) in &self.workers {
            let metrics = api.get("/metrics").await.expect(200).text().into_owned();
            let lines = metrics.lines().filter(|line| line.starts_with("ackwell_messages") && line.contains(REPORTS));
            counts.push(lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum());
        }
        counts
    }

    pub async fn get(&self, path: &str) -> Value {
        self.api.get(path).await.expect(200).json()
    }

    pub async fn timeout(&self, id: &str) -> Value {
        self.get(&format!("/api/timeouts/{}", Api::escape(id))).await
    }

    /// The ids on one page of the list, which must be the only page.
    pub async fn list(&self, query: &str) -> Value {
        let reply = self.api.get(&format!("/api/timeouts?{query}")).await.expect(200);
        let items = reply.json();
        assert_eq!(reply.header("total-count"), Some(&*items.as_array().unwrap().len().to_string()), "{query}");
        each(&items, "timeout_id")
    }

    /// Asks for a trigger or a cancel, and returns the operation's id.
    pub async fn ask(&self, verb: &str, id: &str, version: i64) -> String {
        self.ask_with(verb, id, json!({ "expected_version": version })).await
    }

    pub async fn ask_with(&self, verb: &str, id: &str, body: Value) -> String {
        let reply = self.api.post(&format!("/api/timeouts/{}/{verb}", Api::escape(id)), body).await.expect(202);
        reply.json()["operation_id"].as_str().unwrap().to_owned()
    }

    pub async fn operation(&self, id: &str) -> Value {
        self.get(&format!("/api/operations/{id}")).await
    }

    /// Waits until the operation is no longer pending.
    pub async fn ended(&self, id: &str) -> Value {
        eventually("the operation to end", async || {
            Some(self.operation(id).await).filter(|it| it["outcome"] != "Pending")
        })
        .await
    }

    pub async fn rows(&self, table: &str) -> i64 {
        let statement = sqlx::AssertSqlSafe(format!("select count(*) from ackwell.{table}"));
        sqlx::query_scalar(statement).fetch_one(self.stage.db()).await.unwrap()
    }

    pub async fn sql(&self, statements: &'static str) {
        sqlx::raw_sql(statements).execute(self.stage.db()).await.unwrap();
    }
}
