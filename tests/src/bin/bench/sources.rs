//! Intake alone: one worker records a backlog from one source, or from four at once. The type is paused, so nothing runs.

use ackwell_store::queue;

use crate::{
    commands::AGGREGATES,
    handlers::{EMPTY, command},
    meter::Meter,
    results::Figures,
    rig::{self, Contender, Rig},
};

pub fn contenders() -> Vec<Contender> {
    vec![
        ("intake_from_1_source", |rig| Box::pin(intake(rig, "intake_from_1_source", 1))),
        ("intake_from_4_sources", |rig| Box::pin(intake(rig, "intake_from_4_sources", 4))),
    ]
}

/// Each aggregate has one source.
async fn intake(rig: &Rig, name: &str, sources: usize) -> Figures {
    const QUEUED: &str = "select coalesce(sum(count), 0)::bigint from ackwell.command_tally where status = 'Queued'";
    let (stage, count, mut settings) = (rig.prepared().await, rig.scaled(100_000), String::new());
    queue::set_paused(&mut stage.db().acquire().await.expect("a connection"), EMPTY, true).await.expect("a pause");
    for source in 0..sources {
        let queue = format!("source-{source}");
        let one = |n: usize| command(&uuid::Uuid::new_v4().to_string(), EMPTY, Some(n % AGGREGATES), n as i64);
        stage.declare_queue(&queue).await;
        stage.publish_all(&queue, (source..count).step_by(sources).map(one)).await;
        settings += &format!("[[sources]]\nqueue = '{queue}'\n");
    }
    rig::settle(&stage).await;
    let meter = Meter::start();
    let _worker = rig::worker(&stage, &settings);
    rig::reach(count, name, async || rig::count(&stage, QUEUED).await).await;
    let measured = meter.figures(name, count);
    assert_eq!(rig::count(&stage, "select count(*) from ackwell.command_queue").await, count);
    measured
}
