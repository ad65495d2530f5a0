//! What limits and tenants cost, and how well a rate is used. No command here has an aggregate.

use std::time::Duration;

use ackwell_messages::{Message, names};
use ackwell_tests::{Stage, WorkerProcess, until};
use futures_util::future::join_all;
use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable},
};
use tempfile::NamedTempFile;

use crate::{
    commands,
    handlers::command,
    latency,
    limited::{self, FREE, HANDLER_TIME, NARROW, RATE, RATED, SLOTS_WIDE, Start, TIMED, WIDE},
    meter::Meter,
    results::{Figures, figures, percentile},
    rig::{self, COMMANDS, Contender, Rig},
};

const TENANTS: usize = 1000;
const SECOND: i64 = 1_000_000;

/// The rates, which are measured in every round.
pub fn contenders() -> Vec<Contender> {
    vec![
        ("flow_empty_plain", |rig| Box::pin(drain(rig, "flow_empty_plain", FREE, 100_000, false))),
        ("flow_empty_tenants", |rig| Box::pin(drain(rig, "flow_empty_tenants", FREE, 100_000, true))),
        ("flow_empty_tenants_limited", |rig| Box::pin(drain(rig, "flow_empty_tenants_limited", WIDE, 100_000, true))),
        ("flow_20ms_plain", |rig| Box::pin(drain(rig, "flow_20ms_plain", TIMED, 30_000, false))),
        ("flow_20ms_limited", |rig| Box::pin(drain(rig, "flow_20ms_limited", SLOTS_WIDE, 30_000, false))),
    ]
}

/// The measurements on three workers, which are made once.
pub fn on_a_fleet() -> Vec<Contender> {
    vec![
        ("flow_rate", |rig| Box::pin(rate(rig))),
        ("flow_noisy_tenant", |rig| Box::pin(beside_backlog(rig, "flow_noisy_tenant", TIMED, 1_000_000))),
        ("flow_full_key", |rig| Box::pin(beside_backlog(rig, "flow_full_key", NARROW, 200_000))),
    ]
}

fn of_tenant(command_type: &str, tenant: Option<String>, n: i64) -> Message {
    let mut message = command(&uuid::Uuid::new_v4().to_string(), command_type, None, n);
    message.headers.extend(tenant.map(|tenant| (names::TENANT, tenant)));
    message
}

/// Workers with the handlers of [`limited`], and the file in which those note their starts.
struct Fleet {
    workers: Vec<WorkerProcess>,
    starts: NamedTempFile,
}

impl Fleet {
    fn start(stage: &Stage, size: usize) -> Self {
        let starts = NamedTempFile::new().expect("a file for the starts");
        let worker = |_| rig::worker_with(stage, "", |command| _ = command.env(limited::STARTS, starts.path()));
        Self { workers: (0..size).map(worker).collect(), starts }
    }

    fn starts(&self) -> Vec<Start> {
        limited::read_starts(self.starts.path())
    }

    /// Has all these commands recorded before the first of them starts.
    async fn preload(&self, stage: &Stage, command_type: &str, backlog: impl ExactSizeIterator<Item = Message>) {
        let apis = join_all(self.workers.iter().map(WorkerProcess::ready)).await;
        let recorded =
            async || join_all(apis.iter().map(|api| rig::taken_in(api, COMMANDS))).await.into_iter().sum::<usize>();
        let total = backlog.len() + recorded().await;
        apis[0].post_empty(&format!("/api/command-types/{command_type}/pause")).await.expect(202);
        stage.publish_all(COMMANDS, backlog).await;
        rig::reach(total, "recording the backlog", recorded).await;
        rig::settle(stage).await;
        apis[0].post_empty(&format!("/api/command-types/{command_type}/resume")).await.expect(202);
    }

    /// From publish to the handler's start, in milliseconds, for commands that are sent one at a time.
    async fn waits(&self, rig: &Rig, stage: &Stage, command_type: &str) -> Vec<f64> {
        let (channel, before, mut headers) = (stage.channel().await, self.starts().len(), FieldTable::default());
        headers.insert(names::TENANT.into(), AMQPValue::LongString("quiet".into()));
        let properties = BasicProperties::default().with_type(command_type.into()).with_headers(headers);
        for sent in before..before + rig.scaled(latency::PINGS) {
            tokio::time::sleep(HANDLER_TIME + Duration::from_millis(fastrand::u64(10..30))).await;
            latency::publish_time(&channel, COMMANDS, properties.clone()).await;
            until("the quiet tenant's command to start", async || self.starts().len() > sent).await;
        }
        self.starts()[before..].iter().map(|start| (start.at - start.published) as f64 / 1000.0).collect()
    }
}

/// One worker drains a backlog. The clock includes the worker's start.
async fn drain(rig: &Rig, name: &str, command_type: &str, count: usize, has_tenants: bool) -> Figures {
    let (stage, count) = (rig.prepared().await, rig.scaled(count));
    let one = |n| of_tenant(command_type, has_tenants.then(|| format!("tenant-{}", n % TENANTS)), 0);
    stage.publish_all(COMMANDS, (0..count).map(one)).await;
    rig::settle(&stage).await;
    let meter = Meter::start();
    let _fleet = Fleet::start(&stage, 1);
    rig::reach(count, name, async || rig::completed(&stage).await).await;
    let measured = meter.figures(name, count);
    commands::check(&stage, count).await;
    measured
}

/// Twenty seconds' worth of commands under a rate, by the handlers' own clocks.
async fn rate(rig: &Rig) -> Figures {
    let (stage, count) = (rig.prepared().await, rig.scaled(20 * RATE as usize).max(2));
    let fleet = Fleet::start(&stage, 3);
    fleet.preload(&stage, RATED, (0..count).map(|_| of_tenant(RATED, None, 1))).await;
    rig::reach(count, "commands under a rate", async || rig::completed(&stage).await).await;
    commands::check(&stage, count).await;

    let mut starts = Vec::from_iter(fleet.starts().iter().map(|start| start.at));
    assert!(starts.len() >= count, "every command has noted its start");
    starts.sort_unstable();
    let per_second = (count - 1) as f64 * SECOND as f64 / (starts[starts.len() - 1] - starts[0]) as f64;
    let in_second_from = |first: usize| starts[first..].partition_point(|at| *at < starts[first] + SECOND);
    figures([
        ("flow_rate_used_percent", per_second * 100.0 / f64::from(RATE)),
        ("flow_rate_most_starts_in_a_second", (0..starts.len()).map(in_second_from).max().unwrap_or(0) as f64),
    ])
}

/// The wait of one tenant's commands on an idle fleet, and then beside another tenant's backlog of the same type.
async fn beside_backlog(rig: &Rig, name: &str, command_type: &str, count: usize) -> Figures {
    let (stage, count) = (rig.prepared().await, rig.scaled(count));
    let fleet = Fleet::start(&stage, 3);
    join_all(fleet.workers.iter().map(WorkerProcess::ready)).await;
    let idle = fleet.waits(rig, &stage, command_type).await;
    fleet.preload(&stage, command_type, (0..count).map(|_| of_tenant(command_type, Some("noisy".into()), 0))).await;
    rig::reach(idle.len() + 1, "the backlog's first command", async || rig::completed(&stage).await).await;
    let beside = fleet.waits(rig, &stage, command_type).await;
    let is_waiting = "select count(*) from (select from ackwell.command_queue where worker is null limit 1) one";
    assert_eq!(rig::count(&stage, is_waiting).await, 1, "{name}: the backlog ran out during the measurement");
    let idle = percentile(&idle, 0.5);
    figures([
        (&format!("{name}_idle_median_ms"), idle),
        (&format!("{name}_allowed_ms"), 2.0 * idle + HANDLER_TIME.as_secs_f64() * 1000.0),
        (&format!("{name}_median_ms"), percentile(&beside, 0.5)),
        (&format!("{name}_p99_ms"), percentile(&beside, 0.99)),
    ])
}
