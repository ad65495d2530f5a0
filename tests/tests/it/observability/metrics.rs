//! What Prometheus scrapes.

use std::{collections::BTreeSet, path::Path};

use ackwell_tests::{Api, Proxy, Stage, eventually};
use reqwest::Method;
use serde_json::json;

use super::{COMMANDS, GOOD, Recorder, command, start};

/// Waits for a scrape that has all these lines.
pub(super) async fn scrape_with(api: &Api, lines: &[&str]) -> String {
    eventually(&format!("a scrape with {lines:?}"), async || {
        let text = api.get("/metrics").await.expect(200).text().into_owned();
        lines.iter().all(|wanted| text.lines().any(|line| line == *wanted)).then_some(text)
    })
    .await
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("ackwell_")).collect()
}

#[tokio::test]
async fn a_scrape_has_what_the_rules_the_dashboard_and_the_manual_name_and_no_label_from_a_message() {
    let (stage, receiver) = (Stage::new().await, Recorder::answering(200, "").await);
    let settings = format!("alerts = {{ webhook_url = '{}', webhook_secret = 'sixteen-bytes-long' }}", receiver.url);
    let named = "limits = [{ name = 'vendor', rate = '10/s' }]
                 schedules = [{ name = 'leap-day', cron = '0 0 29 2 *', type = 'Report' }]
                 handlers = [{ type = 'Placed', exec = ['true'], saga = { type = 'Order', key = '/id', starts = true } }]";
    let (_worker, api) = start(&stage, &format!("{settings}\n{named}")).await;

    let commands = [command("1", GOOD), command("2", "Stray.A;Go\"od"), command("3", "Bad"), command("4", "Stray.B")];
    stage.publish_all(COMMANDS, commands).await;
    let lines = [
        r#"ackwell_command_outcomes_total{type="Go\"od",outcome="completed"} 2"#,
        r#"ackwell_command_run_seconds_count{type="Bad"} 1"#,
        r#"ackwell_fleet_ended_commands_total{status="completed"} 2"#,
        r#"ackwell_fleet_ended_commands_total{status="failed"} 1"#,
        r#"ackwell_fleet_queue_messages{queue="ackwell.commands",role="commands"} 0"#,
        r#"ackwell_webhook_posts_total{outcome="delivered"} 1"#,
        r#"ackwell_batches_total{outcome="failed"} 0"#,
        r#"ackwell_saga_messages_ignored_total{saga_type="Order",reason="not_found"} 0"#,
        "ackwell_fleet_backlog_commands 1",
        "ackwell_fleet_unresolved_failures 1",
    ];
    let scrape = scrape_with(&api, &lines).await;
    assert!(!scrape.contains("Stray"), "{scrape}");

    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    for file in
        ["compose/prometheus/alerts.yml", "compose/grafana/dashboards/ackwell.json", "docs/reference/metrics.md"]
    {
        let text = std::fs::read_to_string(root.join(file)).unwrap();
        let (named, scraped) = (metric_names(&text), metric_names(&scrape));
        let unknown: Vec<_> = named.difference(&scraped).filter(|name| !name.ends_with('_')).collect();
        assert!(named.len() > 5 && unknown.is_empty(), "{file} names {unknown:?}");
    }
    // `.ci/run` gives this to promtool.
    std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("metrics.txt"), scrape).unwrap();
}

#[tokio::test]
async fn a_limits_gauges_have_its_name_and_no_tenant_and_follow_an_operator() {
    let stage = Stage::new().await;
    let settings = "
        limits = [{ name = 'vendor', rate = '41/s' }, { name = 'each', concurrency = 1, per = 'tenant' }]
        handlers = [{ type = 'Hang', exec = ['sleep', '600'], limits = ['vendor', 'each'] }]
        heavy.cluster_limit = 1
        commands.shutdown_timeout = '1s'";
    let (_worker, api) = start(&stage, settings).await;
    let with = |id, header: (&str, &str)| {
        let mut message = command(id, "Hang");
        message.headers.extend([header]);
        message
    };
    let [acme, zenith] = ["acme", "zenith"].map(|tenant| ("ackwell-tenant", tenant));
    let limited = [with("1", acme), with("2", acme), with("3", acme), with("4", acme), with("5", zenith)];
    let others = [with("6", ("ackwell-delay", "1h")), command("7", "Render"), command("8", "Render")];
    stage.publish_all(COMMANDS, limited.into_iter().chain(others)).await;
    let lines = [
        r#"ackwell_fleet_limit_concurrency{limit="each"} 1"#,
        r#"ackwell_fleet_limit_running_commands{limit="each"} 2"#,
        r#"ackwell_fleet_limit_waiting_commands{limit="each"} 3"#,
        r#"ackwell_fleet_limit_starts_per_second{limit="vendor"} 41.0"#,
        r#"ackwell_fleet_limit_running_commands{limit="vendor"} 2"#,
        r#"ackwell_fleet_limit_running_commands{limit="heavy"} 1"#,
        r#"ackwell_fleet_limit_waiting_commands{limit="heavy"} 1"#,
        "ackwell_fleet_delayed_commands 1",
    ];
    let scrape = scrape_with(&api, &lines).await;
    assert!(!scrape.contains("acme") && !scrape.contains(r#"concurrency{limit="vendor"}"#), "{scrape}");

    Api::send(api.request(Method::PUT, "/api/limits/each").json(&json!({"concurrency": 3}))).await.expect(200);
    let lines = [
        r#"ackwell_fleet_limit_concurrency{limit="each"} 3"#,
        r#"ackwell_fleet_limit_running_commands{limit="each"} 4"#,
        r#"ackwell_fleet_limit_waiting_commands{limit="each"} 1"#,
    ];
    scrape_with(&api, &lines).await;
}

#[tokio::test]
async fn an_outage_takes_out_only_the_gauges_that_cannot_be_read() {
    let stage = Stage::new().await;
    let database = Proxy::before(&stage.database_url()).await;
    let (_worker, api) = start(&stage, &format!("database_url = '{}'", database.url())).await;
    scrape_with(&api, &["ackwell_fleet_readable 1", "ackwell_ready 1"]).await;

    database.refuse();
    database.cut();
    let scrape = scrape_with(&api, &["ackwell_fleet_readable 0", "ackwell_ready 0"]).await;
    assert!(scrape.contains("ackwell_fleet_queue_messages{") && !scrape.contains("ackwell_fleet_backlog"), "{scrape}");
    assert!(api.get("/api/overview").await.expect(503).text().contains("database"));

    database.heal();
    scrape_with(&api, &["ackwell_fleet_readable 1", "ackwell_fleet_backlog_commands 0"]).await;
}
