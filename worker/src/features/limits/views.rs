//! Limits as JSON.

use std::{cmp::Reverse, collections::HashMap};

use ackwell_messages::limit::{Limit, LimitKey, Override, Per};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The most keys that are shown of one limit.
pub(super) const BUSIEST_KEYS: usize = 10;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Limit)]
pub(crate) struct LimitView {
    pub name: String,
    /// The values in force.
    #[serde(flatten)]
    pub values: LimitValues,
    pub burst: u32,
    /// `tenant`, `aggregate` or a JSON pointer. Left out if there is one count for the fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per: Option<String>,
    /// The types whose handlers name it. The heavy limit lists none.
    pub types: Vec<String>,
    /// What the workers' settings say. It is there only while an operator's values hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configured: Option<LimitValues>,
    /// The permits that are held, for all its keys together.
    pub running: i64,
    /// Its commands that are due and not running, whatever they wait for.
    pub waiting: i64,
    /// Up to ten, of a limit that has `per`.
    pub busiest_keys: Vec<KeyView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct LimitValues {
    /// The maximum number of commands that run concurrently, for each key.
    pub concurrency: Option<u32>,
    /// How often commands start, for each key, such as `10/s`, `100/m` or `5/10s`.
    pub rate: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = LimitKey)]
pub(crate) struct KeyView {
    /// The tenant, aggregate or value. It is null for the commands that have none.
    pub key: Option<String>,
    pub running: i64,
    /// The commands that a claim has found to be over this key's limit, or another of their own.
    pub waiting: i64,
}

impl From<&Limit> for LimitValues {
    fn from(limit: &Limit) -> Self {
        Self { concurrency: limit.concurrency, rate: limit.rate.map(|rate| rate.to_string()) }
    }
}

impl LimitView {
    pub fn new(
        configured: Limit,
        by: Option<&Override>,
        waiting: i64,
        running: &HashMap<LimitKey, i64>,
        lines: &HashMap<LimitKey, i64>,
    ) -> Self {
        let before = by.map(|_| LimitValues::from(&configured));
        let limit = by.into_iter().fold(configured, Limit::overridden);
        let count = |counts: &HashMap<LimitKey, i64>, key| counts.get(key).copied().unwrap_or_default();
        let mut keys = Vec::from_iter(running.keys().chain(lines.keys()).filter(|key| key.limit() == limit.name));
        keys.sort_by_key(|key| (Reverse((count(lines, key), count(running, key))), *key));
        keys.dedup();
        let per = (limit.per != Per::Fleet).then(|| limit.per.to_string());
        let view = |key: &&LimitKey| KeyView {
            key: key.value().map(str::to_owned),
            running: running.get(*key).copied().unwrap_or_default(),
            waiting: lines.get(*key).copied().unwrap_or_default(),
        };
        Self {
            values: LimitValues::from(&limit),
            configured: before,
            running: keys.iter().map(|key| count(running, key)).sum(),
            waiting,
            busiest_keys: keys.iter().filter(|_| per.is_some()).take(BUSIEST_KEYS).map(view).collect(),
            per,
            name: limit.name,
            burst: limit.burst,
            types: limit.types,
        }
    }
}
