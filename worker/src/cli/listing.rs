//! What the lists have in common.

use serde::de::DeserializeOwned;

use super::{
    client::{Client, Query},
    exit::CliResult,
    json::Json,
    output::{self, count},
    view::{self, Page},
};

/// A worker to ask, and how to print its answers.
pub(super) struct Session {
    pub client: Client,
    pub json: bool,
}

#[derive(clap::Args)]
pub(super) struct Limit {
    /// List at most this many
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub limit: u64,
}

/// How records of one kind make a table.
pub(super) struct Columns<T, const N: usize> {
    pub noun: &'static str,
    pub header: [&'static str; N],
    pub row: fn(&T) -> [String; N],
}

impl Session {
    pub async fn list<T: DeserializeOwned, const N: usize>(
        &self,
        path: &str,
        query: &Query,
        limit: &Limit,
        columns: Columns<T, N>,
    ) -> CliResult {
        let listing = self.client.list(path, query, limit.limit).await?;
        let (shown, noun) = (listing.items.len() as u64, columns.noun);
        self.print_list(&listing.items, columns)?;
        if listing.total > shown {
            let at_least = if listing.is_minimum { "at least " } else { "" };
            output::say(format!("{shown} of {at_least}{}; see more with --limit", count(listing.total, noun)));
        }
        Ok(())
    }

    /// For a list that has no pages.
    pub async fn list_all<T: DeserializeOwned, const N: usize>(&self, path: &str, columns: Columns<T, N>) -> CliResult {
        self.print_list(&self.client.get::<Vec<Json>>(path).await?, columns)
    }

    pub fn print_list<T: DeserializeOwned, const N: usize>(&self, items: &[Json], columns: Columns<T, N>) -> CliResult {
        if self.json {
            output::json(&Json::list(items))
        } else if items.is_empty() {
            output::say(format!("No {}.", output::plural(columns.noun)));
            Ok(())
        } else {
            let views = items.iter().map(Json::read).collect::<CliResult<Vec<T>>>()?;
            output::print(view::table(columns.header, views.iter().map(columns.row)))
        }
    }

    /// Prints one record.
    pub async fn show<T: DeserializeOwned>(&self, path: &str, page: fn(&T) -> CliResult) -> CliResult {
        let answer: Json = self.client.get(path).await?;
        if self.json { output::json(&answer) } else { page(&answer.read()?) }
    }

    /// Reports an action: its answer for scripts, or a sentence for people.
    pub fn done(&self, answer: &Json, sentence: impl std::fmt::Display) -> CliResult {
        if self.json {
            return output::json(answer);
        }
        output::say(sentence);
        Ok(())
    }
}

pub(super) fn print_counts<L: AsRef<str>>(counts: impl IntoIterator<Item = (L, i64)>) -> CliResult {
    Page::default().fields(counts.into_iter().map(|(status, count)| (status, count.to_string()))).print()
}
