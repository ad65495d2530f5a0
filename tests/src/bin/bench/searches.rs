//! How long pages take over 100,000 records, and over 1,000,000.

use std::time::Instant;

use ackwell_messages::{Message, names, text};
use ackwell_tests::Api;

use crate::{
    failures,
    handlers::{EMPTY, PING, WAIT, command},
    reports,
    results::{Figures, percentile},
    rig::{self, COMMANDS, Rig},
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

/// Half of the commands run, and half are delayed. A tenant, a type and a status are each given as one that is common and one
/// that is rare.
pub async fn commands(rig: &Rig) -> Figures {
    let stage = rig.prepared().await;
    let worker = rig::worker(&stage, "");
    let api = worker.ready().await;
    stage.publish_all("ackwell.heavy", (0..100).map(|n| command(&format!("heavy-{n}"), EMPTY, None, 0))).await;
    stage.publish(COMMANDS, &command("running", WAIT, None, 3_600_000)).await;
    let (mut stored, mut figures, mut early) = (0, Figures::new(), None);
    for (size, count) in [("small", rig.scaled(200_000)), ("large", rig.scaled(2_000_000))] {
        stage.publish_all(COMMANDS, (stored..count).map(varied_command)).await;
        rig::reach(count + 1, COMMANDS, async || rig::taken_in(&api, COMMANDS).await).await;
        rig::reach(count / 2000 * 997 + 100, COMMANDS, async || rig::completed(&stage).await).await;
        stored = count;
        rig::execute(&stage, "vacuum analyze").await;
        let early = early.get_or_insert_with(|| chrono::Utc::now().format("%FT%TZ"));
        let filters = [
            ("all", String::new()),
            ("waiting", "status=Waiting".into()),
            ("scheduled", "status=Scheduled".into()),
            ("backlog", "status=Backlog".into()),
            ("running", "status=Running".into()),
            ("completed", "status=Completed".into()),
            ("failed", "status=Failed".into()),
            ("canceled", "status=Canceled".into()),
            ("of_common_type", format!("type={EMPTY}")),
            ("of_rare_type", format!("type={PING}")),
            ("scheduled_of_rare_type", format!("status=Scheduled&type={PING}")),
            ("completed_of_rare_type", format!("status=Completed&type={PING}")),
            ("failed_of_common_type", format!("status=Failed&type={EMPTY}")),
            ("heavy", "heavy=true".into()),
            ("ordinary", "heavy=false".into()),
            ("of_aggregate", "aggregate=account-10".into()),
            ("of_correlation_id", "correlation_id=command-100".into()),
            ("of_parent", "parent_id=command-100".into()),
            ("of_common_tenant", "tenant=common".into()),
            ("of_rare_tenant", "tenant=tenant-14".into()),
            ("scheduled_of_common_tenant", "status=Scheduled&tenant=common".into()),
            ("of_key", "key=key-11".into()),
            ("since", "since=2h".into()),
            ("until", format!("until={early}")),
        ];
        let lists = filters.map(|(name, query)| (name, format!("/api/commands?{query}")));
        let others =
            [("counts", "/api/commands/counts"), ("types", "/api/command-types"), ("flow", "/api/flows/command-110")];
        for (name, path) in others.map(|(name, path)| (name, path.to_owned())).into_iter().chain(lists) {
            figures.push((format!("commands_{name}_{size}_ms"), time(&api, &path).await));
        }
    }
    figures
}

fn varied_command(n: usize) -> Message {
    // Of each 1,000 that are not delayed, one has no handler, one fails and one has expired.
    let (command_type, aggregate) = match n % 2000 {
        2 => ("Bench.Unhandled", None),
        4 | 6 => (EMPTY, None),
        8 | 9 => (PING, None),
        _ => (EMPTY, Some(n % 1000)),
    };
    let mut message = command(&format!("command-{n}"), command_type, aggregate, 0);
    let tenant = if n % 10 < 2 { "common".into() } else { format!("tenant-{}", n % 1000) };
    message.headers.set(names::TENANT, tenant);
    if !n.is_multiple_of(100) {
        let root = format!("command-{}", n - n % 100);
        message.headers.extend([(names::RELATED_TO, &root), (names::CORRELATION_ID, &root)]);
    }
    match n % 2000 {
        4 => message.body = "{}".into(),
        6 => message.headers.set(names::EXPIRES, "2020-01-01T00:00:00Z"),
        _ if n % 2 == 1 => message.headers.set(names::DELAY, format!("{}s", 86_400 + n % 86_400)),
        _ => {}
    }
    if n % 100 == 11 {
        message.headers.set(names::KEY, format!("key-{n}"));
    }
    message
}

/// The median of 21 requests, in milliseconds.
async fn time(api: &Api, path: &str) -> f64 {
    let mut times = Vec::new();
    for _ in 0..21 {
        let began = Instant::now();
        let page = api.get(path).await.expect(200);
        times.push(began.elapsed().as_secs_f64() * 1000.0);
        assert!(page.json().as_array().is_none_or(|items| !items.is_empty()), "{path} found nothing");
    }
    percentile(&times, 0.5)
}

/// The records come in through the queue.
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
            figures.push((format!("{name}_{size}_ms"), time(&api, path).await));
        }
    }
    figures
}
