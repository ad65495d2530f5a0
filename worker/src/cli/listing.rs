//! What the lists have in common.

use super::{
    client::{Client, Query},
    exit::Outcome,
    json::Json,
    output::{self, count},
    view,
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
pub(super) struct Columns<const N: usize> {
    pub noun: &'static str,
    pub header: [&'static str; N],
    pub row: fn(&Json) -> [String; N],
}

impl Session {
    pub async fn list<const N: usize>(&self, path: &str, query: &Query, limit: &Limit, columns: Columns<N>) -> Outcome {
        let listing = self.client.list(path, query, limit.limit).await?;
        let (shown, noun) = (listing.items.len() as u64, columns.noun);
        self.print_list(&listing.items, columns)?;
        if listing.total > shown {
            output::say(format!("{shown} of {}; see more with --limit", count(listing.total, noun)));
        }
        Ok(())
    }

    pub fn print_list<const N: usize>(&self, items: &[Json], columns: Columns<N>) -> Outcome {
        if self.json {
            output::json(&Json::list(items))
        } else if items.is_empty() {
            output::say(format!("No {}s.", columns.noun));
            Ok(())
        } else {
            output::print(view::table(columns.header, items.iter().map(columns.row)))
        }
    }

    pub async fn counts(&self, path: &str) -> Outcome {
        let counts = self.client.get(path).await?;
        if self.json {
            return output::json(&counts);
        }
        view::Page::default().fields(counts.entries().into_iter().map(|(name, count)| (name, count.as_text()))).print()
    }

    /// Reports an action: its answer for scripts, or a sentence for people.
    pub fn done(&self, answer: &Json, sentence: impl std::fmt::Display) -> Outcome {
        if self.json {
            return output::json(answer);
        }
        output::say(sentence);
        Ok(())
    }
}
