//! The steps of a bulk action: choose, count, ask, start and follow.

use std::time::Duration;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::Follow;
use crate::bulk::JobView;
use crate::cli::{
    client::Query,
    exit::{CliResult, Exit},
    json::Answer,
    listing::Session,
    output::{self, count},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Bulk")]
pub(in crate::cli) struct Bulk {
    /// Act on every record to which the action applies
    #[arg(long)]
    all: bool,
    /// Act on at most this many, oldest first
    #[arg(long, short = 'n', value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Show what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// Start the job, print its id, and exit without waiting for it
    #[arg(long)]
    pub detach: bool,
}

/// What the answers of all routes that start jobs have in common.
#[derive(Deserialize)]
struct Started {
    count: u64,
    job: Option<Answer<JobView>>,
}

/// A request to a route that starts jobs, and answers with a `T`.
pub(in crate::cli) struct Order<T> {
    pub path: &'static str,
    pub noun: &'static str,
    /// With a capital, as it begins the question.
    pub verb: &'static str,
    pub request: Value,
    /// The rest of the question, after "Replay 3 failures", from the request and its dry run.
    pub details: fn(&Value, &T) -> String,
    /// A dry run as a table.
    pub preview: fn(&T) -> String,
    /// How long to wait for answers once the last item is sent, if at all.
    pub answers: Option<Duration>,
}

impl Bulk {
    /// An action on everything has to be asked for in so many words.
    pub fn filter(&self, query: Query, verb: &str) -> CliResult<Value> {
        let filter: Map<_, _> =
            query.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?.into()))).collect();
        if filter.is_empty() && !self.all {
            return Err(
                Exit::BadInput.because(format!("say what to {}: an id, a filter or --all", verb.to_lowercase()))
            );
        }
        Ok(filter.into())
    }

    /// Returns the worker's answer if it needed no job, for the caller to report.
    pub async fn run<T: DeserializeOwned>(
        &self,
        session: &Session,
        mut order: Order<T>,
    ) -> CliResult<Option<Answer<T>>> {
        let (action, is_named) = (order.verb.to_lowercase(), order.request.get("filter").is_none());
        order.request["action"] = action.as_str().into();
        if let Some(limit) = self.limit {
            order.request["limit"] = limit.into();
        }
        if (self.dry_run || !is_named) && !self.agree(session, &mut order).await? {
            return Ok(None);
        }
        let follow = Follow::own_job(order.answers)?;
        let answer: Answer<T> = session.client.post(order.path, &order.request).await?;
        let Some(job) = answer.json.read::<Started>()?.job else { return Ok(Some(answer)) };
        let (id, total) = (job.id, job.total);
        if total == 0 && is_named {
            return Err(Exit::Refused.because(format!("there is nothing to {action}: `show` has the status of each")));
        }
        output::say(format!("Job {id} will {action} {}.", count(total, order.noun)));
        match self.detach {
            true if session.json => output::json(&job.json),
            true => output::print(format!("{id}\n")),
            false => follow.to_the_end(session, job).await,
        }
        .map(|()| None)
    }

    /// Makes a dry run, and says whether to go on.
    async fn agree<T: DeserializeOwned>(&self, session: &Session, order: &mut Order<T>) -> CliResult<bool> {
        let mut trial = order.request.clone();
        trial["dry_run"] = true.into();
        let plan: Answer<T> = session.client.post(order.path, &trial).await?;
        let (action, found) = (order.verb.to_lowercase(), plan.json.read::<Started>()?.count);
        let what = count(found, order.noun) + &(order.details)(&order.request, &plan);
        if found == 0 {
            session.done(&plan.json, format!("There is nothing to {action}."))?;
        } else if self.dry_run {
            if !session.json {
                output::print((order.preview)(&plan))?;
            }
            session.done(&plan.json, format!("This would {action} {what}."))?;
        } else {
            output::confirm(&format!("{} {what}", order.verb), self.yes).await?;
            // More may match by now, and a yes covers no more than were counted.
            order.request["limit"] = found.into();
        }
        Ok(found > 0 && !self.dry_run)
    }
}
