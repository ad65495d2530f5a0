//! Schedules: their ticks, their definitions, and what operators do with them.

mod catch_up;
mod definitions;
mod input;
mod operator;
mod overlap;
mod ticks;

use ackwell_messages::{Message, names, time};
use ackwell_tests::{
    Api, Stage, Started, eventually,
    scripted::{self, STEP},
    until,
};
use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde_json::{Value, json};

const EVERY_SECOND: &str = "* * * * * *";

/// The settings of a schedule whose commands follow the script in `body`. `more` has any other keys.
fn schedule(name: &str, cron: &str, more: &str) -> String {
    format!("[[schedules]]\nname = '{name}'\ncron = '{cron}'\ntype = '{STEP}'\n{more}\n")
}

/// A time of day that is hours away in both directions, so that no tick falls due while a test runs.
struct Nightly {
    latest: DateTime<Utc>,
    cron: String,
}

impl Nightly {
    fn new() -> Self {
        let latest = Utc::now().duration_trunc(TimeDelta::hours(1)).unwrap() - TimeDelta::hours(12);
        Self { latest, cron: latest.format("0 %-H * * *").to_string() }
    }

    /// Its latest `count` ticks, oldest first.
    fn last(&self, count: i64) -> Vec<DateTime<Utc>> {
        (0..count).rev().map(|days| self.latest - TimeDelta::days(days)).collect()
    }
}

async fn start(stage: &Stage, settings: &str) -> Started {
    stage.start(scripted::worker(&stage.database_url()), settings).await
}

/// Starts a worker and stops it. By then its schedules have been decided once.
async fn start_and_stop(stage: &Stage, settings: &str) {
    start(stage, settings).await.running.stop().await.unwrap();
}

async fn sql(stage: &Stage, statements: &str) {
    sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).execute(stage.db()).await.unwrap();
}

async fn until_true(stage: &Stage, condition: &str) {
    let ask = || sqlx::query_scalar(sqlx::AssertSqlSafe(format!("select {condition}"))).fetch_one(stage.db());
    until(condition, async || ask().await.unwrap()).await;
}

async fn database_time(stage: &Stage) -> DateTime<Utc> {
    sqlx::query_scalar("select now()").fetch_one(stage.db()).await.unwrap()
}

/// Makes it so that no schedule has been looked at for this many days.
async fn let_days_pass(stage: &Stage, days: i64) {
    sql(stage, &format!("update ackwell.schedules set position = position - interval '{} hours'", 24 * days)).await;
}

fn scheduled_for(message: &Message) -> DateTime<Utc> {
    time::parse(&message.headers.text(names::SCHEDULED_FOR).unwrap()).unwrap()
}

fn time_in(value: &Value) -> DateTime<Utc> {
    time::parse(value.as_str().unwrap()).unwrap()
}

/// The recorded commands of schedules, in order.
async fn commands(stage: &Stage) -> Vec<Message> {
    let rows = sqlx::query_as("select properties, body from ackwell.commands order by seq").fetch_all(stage.db());
    let decode = |(properties, body): (Vec<u8>, Vec<u8>)| Message::decode(properties.into(), body.into()).unwrap();
    let messages = rows.await.unwrap().into_iter().map(decode);
    messages.filter(|message| message.headers.get(names::SCHEDULED_FOR).is_some()).collect()
}

/// The times for which those were scheduled.
async fn ticks(stage: &Stage) -> Vec<DateTime<Utc>> {
    commands(stage).await.iter().map(scheduled_for).collect()
}

async fn until_ticks(stage: &Stage, least: usize) -> Vec<DateTime<Utc>> {
    eventually(&format!("{least} ticks"), async || Some(ticks(stage).await).filter(|all| all.len() >= least)).await
}

async fn show(api: &Api, name: &str) -> Value {
    api.get(&format!("/api/schedules/{name}")).await.expect(200).json()
}

async fn show_when(api: &Api, name: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("the schedule {name} {what}"), async || Some(show(api, name).await).filter(&check)).await
}

async fn steer(api: &Api, name: &str, action: &str) -> Value {
    api.post_empty(&format!("/api/schedules/{name}/{action}")).await.expect(202).json()
}
