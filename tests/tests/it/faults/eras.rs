//! Moves the lanes to new eras and forgets the old ones, far more often than a worker under an old snapshot does.

use std::time::Duration;

use ackwell_store::{
    Result, Store, notify,
    queue::{self, Lane},
};
use tokio::time::sleep;

use super::World;

pub async fn keep_moving(world: &World) {
    let store = world.rig.stage.store(Duration::from_secs(5));
    loop {
        sleep(Duration::from_millis(200)).await;
        // It fails while the database is down.
        let moved = move_lanes(&store).await.unwrap_or_default();
        world.lanes_moved.set(world.lanes_moved.get() + moved);
    }
}

/// Returns how many lanes have moved.
async fn move_lanes(store: &Store) -> Result<i64> {
    let mut tx = store.begin().await?;
    // A frozen worker may have a lane's lock, and the others must not queue up behind this transaction.
    sqlx::raw_sql("set local lock_timeout = '20ms'").execute(&mut *tx).await?;
    let in_use = "select distinct lane from ackwell.command_queue where lane is not null";
    let lanes: Vec<Lane> = sqlx::query_scalar(in_use).fetch_all(&mut *tx).await?;
    let skipped = queue::begin_eras(&mut tx, &lanes).await?;
    let begun = "select count(*) from ackwell.lane_eras where xmin = pg_current_xact_id()::xid";
    let moved = sqlx::query_scalar(begun).fetch_one(&mut *tx).await?;
    queue::forget_eras(&mut tx, 5).await?;
    notify::runnable(&mut tx, &skipped).await?;
    tx.commit().await?;
    Ok(moved)
}
