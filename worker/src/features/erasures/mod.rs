//! Erasures: a text is removed from everything that the database holds, by a job that goes through each kind of record.

mod job;
pub(crate) mod routes;

use std::sync::Arc;

use ackwell_store::{
    Store,
    erasure::{Found, Kind},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    features::parts::Parts,
    http::access::{Permission, Role},
};

const MANAGE: Permission = Permission::new("erasures:manage", Role::Admin);

pub(crate) struct Erasures {
    pub store: Store,
}

impl Erasures {
    pub fn install(self, parts: &mut Parts) {
        let feature = Arc::new(self);
        parts.serve(routes::routes(), feature.clone());
        parts.job_kinds.add(&[job::ERASE], feature);
    }
}

/// What a request allows beyond the default. It is stored as the job's parameters.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Consent {
    unfinished: bool,
    streams: bool,
}

/// The field of a request without which some records stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ErasureOption)]
pub(crate) enum Needs {
    Unfinished,
    Streams,
}

impl Needs {
    fn of(kind: Kind, row: &Found) -> Option<Self> {
        if kind == Kind::Streams { Some(Self::Streams) } else { row.is_unfinished.then_some(Self::Unfinished) }
    }
}

impl Consent {
    /// Whether a record of this kind that needs this is to be erased.
    fn covers(self, kind: Kind, needs: Option<Needs>) -> bool {
        match needs {
            Some(Needs::Unfinished) => self.unfinished,
            Some(Needs::Streams) => self.streams,
            None => kind != Kind::Settings,
        }
    }
}
