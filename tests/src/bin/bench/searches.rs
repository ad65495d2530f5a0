//! How long pages take over 100,000 records, and over 1,000,000.

use std::time::Instant;

use ackwell_messages::{Message, text};

use crate::{
    failures, reports,
    results::{Figures, percentile},
    rig::{self, Rig},
};

pub async fn failures(rig: &Rig) -> Figures {
    let pages = [
        ("failures_first_page", "/api/errors?status=unresolved".to_owned()),
        ("failures_groups", "/api/recoverability/groups/cause".to_owned()),
    ];
    measure(rig, failures::QUEUE, |n| failures::failure(n, 2), pages.into()).await
}

pub async fn timeouts(rig: &Rig) -> Figures {
    let known = rig.scaled(100_000) - 1;
    let pages = [
        ("timeouts_by_due_time", "sort=due_time".to_owned()),
        ("timeouts_by_last_change", "sort=last_changed_at".to_owned()),
        ("timeouts_by_endpoint", "sort=endpoint".to_owned()),
        ("timeouts_by_saga_type", "sort=saga_type".to_owned()),
        ("timeouts_by_timeout_type", "sort=timeout_type".to_owned()),
        ("timeouts_of_saga_id", format!("saga_id={}", text::key(&known.to_string()))),
        ("timeouts_of_correlation_value", format!("correlation_value=order-{known}")),
        ("timeouts_word_search", format!("q=order-{known}")),
    ];
    let pages = pages.map(|(name, query)| (name, format!("/api/timeouts?{query}")));
    measure(rig, reports::QUEUE, |n| reports::report("SagaTimeoutRequested", n, 1), pages.into()).await
}

/// The records come in through the queue. Each figure is the median of 21 requests.
async fn measure(rig: &Rig, queue: &str, record: impl Fn(usize) -> Message, pages: Vec<(&str, String)>) -> Figures {
    let stage = rig.prepared().await;
    let worker = rig::worker(&stage, "");
    let api = worker.ready().await;
    let (mut stored, mut figures) = (0, Figures::new());
    for (size, count) in [("small", rig.scaled(100_000)), ("large", rig.scaled(1_000_000))] {
        stage.publish_all(queue, (stored..count).map(&record)).await;
        rig::reach(count, queue, async || rig::taken_in(&api, queue).await).await;
        stored = count;
        // What autovacuum would do within a minute or so.
        rig::execute(&stage, "vacuum analyze").await;
        for (name, path) in &pages {
            let mut times = Vec::new();
            for _ in 0..21 {
                let began = Instant::now();
                let page = api.get(path).await.expect(200);
                times.push(began.elapsed().as_secs_f64() * 1000.0);
                assert!(page.json().as_array().is_some_and(|items| !items.is_empty()), "{path} found nothing");
            }
            figures.push((format!("{name}_{size}_ms"), percentile(&times, 0.5)));
        }
    }
    figures
}
