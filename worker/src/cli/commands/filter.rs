//! Which commands a list or an action is about.

use chrono::{DateTime, Utc};
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::cli::{client::Query, when};

#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub(in crate::cli) struct Filter {
    /// Only those with this status. `waiting` covers both `scheduled` and `backlog`
    #[arg(long, ignore_case = true, value_parser = statuses())]
    status: Option<String>,
    /// Only those of this type
    #[arg(long = "type", value_name = "TYPE")]
    command_type: Option<String>,
    /// Only those of this aggregate
    #[arg(long)]
    aggregate: Option<String>,
    /// Only those of this tenant
    #[arg(long)]
    tenant: Option<String>,
    /// Only those with this key
    #[arg(long)]
    key: Option<String>,
    /// Only those whose correlation id, or own id, is this
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Only those that this command sent
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Only heavy ones
    #[arg(long)]
    heavy: bool,
    /// Only those received at or after this time, or this long ago
    #[arg(long, value_name = "TIME", value_parser = when::since, allow_hyphen_values = true)]
    since: Option<DateTime<Utc>>,
    /// Only those received at or before this time, or this long ago
    #[arg(long, value_name = "TIME", value_parser = when::until, allow_hyphen_values = true)]
    until: Option<DateTime<Utc>>,
    /// Only those that have each of these words in their body
    #[arg(long, short = 'q', value_name = "WORDS")]
    search: Option<String>,
}

fn statuses() -> PossibleValuesParser {
    let plain =
        ["waiting", "scheduled", "backlog", "running", "completed", "rejected", "failed"].map(PossibleValue::new);
    PossibleValuesParser::new(plain.into_iter().chain([PossibleValue::new("canceled").alias("cancelled")]))
}

impl Filter {
    pub fn query(self) -> Query {
        vec![
            ("status", self.status),
            ("type", self.command_type),
            ("aggregate", self.aggregate),
            ("tenant", self.tenant),
            ("key", self.key),
            ("correlation_id", self.correlation_id),
            ("parent_id", self.parent),
            ("heavy", self.heavy.then(|| "true".into())),
            ("since", self.since.map(when::iso)),
            ("until", self.until.map(when::iso)),
            ("q", self.search),
        ]
    }
}
