//! Order within an aggregate.

use ackwell_tests::scripted::{self, STEP, command};
use serde_json::json;

use super::{QUEUE, most_at_once, start, texts};

#[tokio::test]
async fn one_aggregate_runs_in_publish_order_across_three_workers_and_retries() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '50ms'";
    let (worker, ..) = &tokio::join!(start(&stage, settings), start(&stage, settings), start(&stage, settings));
    let ids: Vec<_> = (0..100).map(|n| n.to_string()).collect();
    let script = |id: &str| json!({"fail": if id == "0" { 2 } else { 0 }});
    stage.publish_all(QUEUE, ids.iter().map(|id| command(id, STEP, Some("a"), script(id)))).await;
    assert_eq!(worker.api.all_ended(100).await["completed"], 100);
    assert_eq!(texts(&stage, "select id from runs order by n").await[2..], ids);
    assert_eq!(most_at_once(&stage).await, 1);
}

#[tokio::test]
async fn quick_commands_of_every_kind_commit_once_and_in_order() {
    let stage = scripted::stage().await;
    let settings = "commands.retry_delay = '5ms'";
    let (worker, _) = &tokio::join!(start(&stage, settings), start(&stage, settings));
    let mut random = fastrand::Rng::with_seed(7);
    let (mut commands, mut expected) = (Vec::new(), Vec::new());
    for n in 0..1500 {
        let (id, aggregate) = (n.to_string(), random.u8(..5));
        let effect = [Some("own"), Some("buffered"), None, None, None][random.usize(..5)];
        let script = json!({"unrecorded": true, "effect": effect, "fail": u8::from(random.u8(..50) == 0)});
        commands.push(command(&id, STEP, Some(&aggregate.to_string()), script));
        expected.extend(effect.map(|_| (aggregate, n)));
    }
    expected.sort_unstable();
    stage.publish_all(QUEUE, commands).await;
    assert_eq!(worker.api.all_ended(1500).await["completed"], 1500);
    let expected: Vec<_> = expected.iter().map(|(_, n)| n.to_string()).collect();
    assert_eq!(texts(&stage, "select id from effects order by aggregate, n").await, expected);
}
