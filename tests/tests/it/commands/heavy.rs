//! The heavy queue, the pools and the fleet's limit.

use ackwell_tests::scripted::{self, STEP, command};
use serde_json::json;

use super::{HEAVY_QUEUE, most_at_once, number, spawn};

#[tokio::test]
async fn a_burst_stays_within_the_pools_and_the_limit_and_costs_no_attempt() {
    let stage = scripted::stage().await;
    let settings = "heavy = { cluster_limit = 2, queued_limit = 16 }\nlog.level = 'ackwell=debug'";
    let workers = [spawn(&stage, settings), spawn(&stage, settings)];
    let (api, _) = tokio::join!(workers[0].ready(), workers[1].ready());
    // The store itself notes the largest pool, at every change.
    let watch = "create table pools (size bigint);
        create function note_pools() returns trigger language plpgsql as $$ begin
            insert into pools select count(*) from ackwell.command_queue where worker is not null group by worker;
            return null;
        end $$;
        create trigger note_pools after insert or update on ackwell.command_queue execute function note_pools()";
    sqlx::raw_sql(watch).execute(stage.db()).await.unwrap();

    let script = json!({"sleep_ms": 10, "effect": "buffered"});
    stage.publish_all(HEAVY_QUEUE, (0..200).map(|n| command(&n.to_string(), STEP, None, script.clone()))).await;
    assert_eq!(api.all_ended(200).await["completed"], 200);
    assert_eq!(number(&stage, "select count(*) from runs where attempt = 1").await, 200);
    assert_eq!(number(&stage, "select count(*) from effects").await, 200);
    assert_eq!(most_at_once(&stage).await, 2);
    assert!((2..=16).contains(&number(&stage, "select max(size) from pools").await));
    let nacks = workers.iter().flat_map(|worker| worker.logs("heavy.nacked"));
    let nacks: u64 = nacks.map(|line| line["count"].as_u64().unwrap()).sum();
    assert!((1..=400).contains(&nacks), "{nacks}");
}
