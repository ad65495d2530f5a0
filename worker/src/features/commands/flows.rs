//! A flow: everything that has followed from one command.

use std::collections::{BTreeSet, HashMap};

use ackwell_messages::sagas;
use ackwell_store::{
    Db, batches,
    commands::{
        self,
        flows::{self, Node},
    },
    queue::Seq,
};
use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    VIEW,
    routes::{Commands, Shared, unknown},
    views::{CommandView, Counts},
};
use crate::http::{ApiError, ApiResult, Id, Params, Routes};

const MAX_LISTED: usize = 20_000;

/// The most batches, and the most sagas.
const MAX_OTHERS: usize = 200;

/// Statuses, from the one that an operator most needs to see.
const BY_NEED: [&str; 7] = ["Failed", "Waiting", "Running", "Scheduled", "Rejected", "Canceled", "Completed"];

const MAX_ERROR_CHARACTERS: i32 = 500;

pub(super) fn routes() -> Routes<Commands> {
    Routes::default().add(VIEW, routes!(flow))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Flow {
    /// Of all its commands, also those that `commands` leaves out.
    pub counts: Counts,
    pub total: i64,
    /// False if it has more than 100,000 commands, and only the first of those were read.
    pub complete: bool,
    /// The ids of the listed commands that have failed, and then of those that are stuck.
    pub attention: Vec<String>,
    /// In the order of their arrival. One whose `parent_id` is not among them is a root.
    pub commands: Vec<CommandView>,
    /// Those that the listed commands have started.
    pub batches: Vec<FlowBatch>,
    /// Those that the listed commands are messages of.
    pub sagas: Vec<FlowSaga>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct FlowBatch {
    pub id: String,
    /// The command that started it.
    pub parent_id: String,
    /// It includes members that are still in the broker, or were stored as failures before they became commands.
    pub total: i64,
    pub completed: i64,
    pub failed: i64,
    pub created_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct FlowSaga {
    pub id: Uuid,
    pub r#type: String,
    pub key: String,
    /// The first of its messages in this flow.
    pub parent_id: String,
    pub started_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<DateTime<Utc>>,
    /// Those that have not fallen due, soonest first.
    pub timeouts: Vec<FlowTimeout>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct FlowTimeout {
    pub id: Uuid,
    pub name: String,
    pub due_time: DateTime<Utc>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FlowQuery {
    /// The most commands to list beside the one with this id. Those that have failed or not ended are chosen first, each with those that led to it.
    #[param(minimum = 1, maximum = 20_000, default = 20_000)]
    limit: Option<usize>,
}

/// From any command's id: the first command of its flow, and all that have followed from that.
#[utoipa::path(get, path = "/api/flows/{id}", tag = "commands", operation_id = "show_flow", params(("id" = String, Path), FlowQuery),
    responses((status = 200, body = Flow), (status = 404, body = ApiError)))]
async fn flow(State(feature): Shared, Id(id): Id, Params(query): Params<FlowQuery>) -> ApiResult<Json<Flow>> {
    let limit = query.limit.unwrap_or(MAX_LISTED);
    if !(1..=MAX_LISTED).contains(&limit) {
        return Err(ApiError::bad_request(format!("query parameter `limit`: must be from 1 to {MAX_LISTED}")));
    }
    let mut db = feature.store.snapshot().await?;
    let nodes = flows::walk(&mut db, &id).await?;
    if nodes.is_empty() {
        return Err(unknown());
    }
    let commands = feature.views(&mut db, &chosen(&nodes, limit), MAX_ERROR_CHARACTERS).await?;
    let mut attention = Vec::from_iter(commands.iter().filter(|command| command.needs_attention()));
    attention.sort_by_key(|command| command.waiting_for.is_some());
    let ids = Vec::from_iter(commands.iter().map(|command| command.id.as_str()));
    let batches = batches::views::started_by(&mut db, &ids, MAX_OTHERS as i64).await?.into_iter().map(|batch| {
        let batches::views::BatchRow { id, parent_id, total, completed, failed, created_at, completed_at, .. } = batch;
        FlowBatch { id, parent_id, total, completed, failed, created_at, completed_at }
    });
    Ok(Json(Flow {
        counts: counts(&nodes).into(),
        total: nodes.len() as i64,
        complete: nodes.len() < flows::MAX_COMMANDS,
        attention: attention.into_iter().map(|command| command.id.clone()).collect(),
        batches: batches.collect(),
        sagas: sagas_of(&mut db, &commands).await?,
        commands,
    }))
}

fn counts(nodes: &[Node]) -> commands::Counts {
    let count = |status: &str| nodes.iter().filter(|node| node.status == status).count() as i64;
    commands::Counts {
        waiting: count("Waiting") + count("Scheduled"),
        scheduled: count("Scheduled"),
        running: count("Running"),
        completed: count("Completed"),
        failed: count("Failed"),
        canceled: count("Canceled"),
        rejected: count("Rejected"),
    }
}

/// Up to `limit` commands, in the order of their arrival. Those that matter most are taken first, each with its ancestors for as
/// long as there is room. The one that was asked about is never left out.
fn chosen(nodes: &[Node], limit: usize) -> Vec<Seq> {
    let parents: HashMap<Seq, Option<Seq>> = nodes.iter().map(|node| (node.seq, node.parent)).collect();
    let mut by_need = Vec::from_iter(nodes);
    by_need.sort_by_key(|node| BY_NEED.iter().position(|status| *status == node.status));
    let mut chosen = BTreeSet::new();
    for node in by_need {
        let mut next = Some(node.seq);
        while let Some(seq) = next.filter(|seq| chosen.len() < limit && chosen.insert(*seq)) {
            next = parents[&seq];
        }
    }
    chosen.extend(nodes.iter().filter(|node| node.is_own).map(|node| node.seq));
    chosen.into_iter().collect()
}

async fn sagas_of(db: &mut Db, commands: &[CommandView]) -> ApiResult<Vec<FlowSaga>> {
    let mut seen = BTreeSet::new();
    let firsts = commands.iter().filter_map(|command| {
        let aggregate =
            command.aggregate.as_deref().filter(|name| sagas::type_in(name).is_some() && seen.insert(*name))?;
        Some((&command.id, (aggregate, command.received_at)))
    });
    let (ids, aggregates): (Vec<_>, Vec<_>) = firsts.take(MAX_OTHERS).unzip();
    let rows = flows::sagas(db, &aggregates).await?;
    let saga = |rows: &[flows::SagaRow]| FlowSaga {
        id: rows[0].id,
        r#type: rows[0].r#type.clone(),
        key: rows[0].key.clone(),
        parent_id: ids[rows[0].position as usize - 1].clone(),
        started_at: rows[0].started_at,
        completed_at: rows[0].completed_at,
        timeouts: (rows.iter())
            .filter_map(|row| {
                Some(FlowTimeout { id: row.timeout_id?, name: row.timeout_name.clone()?, due_time: row.due_time? })
            })
            .collect(),
    };
    Ok(rows.chunk_by(|one, next| one.id == next.id).map(saga).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_failed_is_listed_first_with_the_way_to_it() {
        let tree = [
            (1, None, "Completed"),
            (2, Some(1), "Completed"),
            (3, Some(1), "Waiting"),
            (4, Some(1), "Completed"),
            (5, Some(4), "Failed"),
        ];
        let nodes = tree.map(|(seq, parent, status)| Node {
            seq: Seq(seq),
            parent: parent.map(Seq),
            status: status.into(),
            is_own: false,
        });
        for (limit, listed) in [(1, &[5][..]), (3, &[1, 4, 5]), (4, &[1, 3, 4, 5]), (9, &[1, 2, 3, 4, 5])] {
            assert_eq!(Vec::from_iter(chosen(&nodes, limit).iter().map(|seq| seq.0)), listed);
        }
    }
}
