//! A failure's status, and how attempts and acknowledgements move it.

use chrono::{DateTime, Utc};

/// ServiceControl's statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It waits for an operator.
    Unresolved,
    /// It was replayed, and nothing has been heard since.
    RetryIssued,
    /// A replay worked, or an edit took its place.
    Resolved,
    /// An operator put it aside.
    Archived,
}

/// Text that is no status.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a status: use unresolved, retryIssued, resolved or archived")]
pub struct UnknownStatus(String);

impl Status {
    /// Every status.
    pub const ALL: [Self; 4] = [Self::Unresolved, Self::RetryIssued, Self::Resolved, Self::Archived];

    /// The name in the API and in the database.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unresolved => "unresolved",
            Self::RetryIssued => "retryIssued",
            Self::Resolved => "resolved",
            Self::Archived => "archived",
        }
    }

    /// The statuses that a comma list selects. `-` excludes one; with no other entry, the rest are selected.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, UnknownStatus> {
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            match entry.strip_prefix('-') {
                Some(name) => excluded.push(Self::try_from(name.to_owned())?),
                None => included.push(Self::try_from(entry.to_owned())?),
            }
        }
        // Commas alone would widen a bulk action to every status.
        if included.is_empty() && excluded.is_empty() && list.contains(',') {
            return Err(UnknownStatus(list.to_owned()));
        }
        let selected = |status: &Self| (included.is_empty() || included.contains(status)) && !excluded.contains(status);
        Ok(Self::ALL.into_iter().filter(selected).collect())
    }
}

impl TryFrom<String> for Status {
    type Error = UnknownStatus;

    fn try_from(name: String) -> Result<Self, UnknownStatus> {
        Self::ALL.into_iter().find(|status| status.name().eq_ignore_ascii_case(&name)).ok_or(UnknownStatus(name))
    }
}

/// What decides a failure's status.
///
/// Attempts and acknowledgements may arrive in any order, so the endpoints' own times decide. Those clocks may differ,
/// so the answer to a replay that is awaited counts whatever its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The status.
    pub status: Status,
    /// When the latest attempt failed.
    pub failed_at: DateTime<Utc>,
    /// The time in the newest acknowledgement.
    pub acknowledged_at: Option<DateTime<Utc>>,
}

impl Standing {
    /// Applies an attempt that was not known before. Returns whether it is now the latest.
    pub fn fail(&mut self, at: DateTime<Utc>, is_replay: bool) -> bool {
        let awaited = is_replay && self.status == Status::RetryIssued;
        if at < self.failed_at && !awaited {
            return false;
        }
        let overtaken = !awaited && self.acknowledged_at.is_some_and(|succeeded| succeeded >= at);
        self.status = if overtaken { Status::Resolved } else { Status::Unresolved };
        self.failed_at = at;
        true
    }

    /// Applies the acknowledgement of a replay. Returns whether it is the first one for the latest attempt.
    pub fn acknowledge(&mut self, at: DateTime<Utc>) -> bool {
        if self.acknowledged_at.is_some_and(|known| known >= at) {
            return false;
        }
        self.acknowledged_at = Some(at);
        let counts = self.status == Status::RetryIssued || at >= self.failed_at;
        if counts {
            self.status = Status::Resolved;
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Status::*, *};

    fn at(second: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(second, 0).unwrap()
    }

    fn standing(status: Status, failed: i64) -> Standing {
        Standing { status, failed_at: at(failed), acknowledged_at: None }
    }

    #[test]
    fn a_list_includes_and_excludes_in_any_case() {
        assert_eq!(Status::parse_list("Archived, RETRYISSUED"), Ok(vec![RetryIssued, Archived]));
        assert_eq!(Status::parse_list("-archived,-resolved"), Ok(vec![Unresolved, RetryIssued]));
        assert_eq!(Status::parse_list(""), Ok(Status::ALL.to_vec()));
        assert!(Status::parse_list(" , ").is_err());
        assert!(Status::parse_list("open").unwrap_err().to_string().contains("`open`"));
    }

    #[test]
    fn the_answer_to_a_replay_counts_though_its_clock_is_behind() {
        let (mut succeeds, mut fails) = (standing(RetryIssued, 100), standing(RetryIssued, 100));
        assert!(succeeds.acknowledge(at(5)) && fails.fail(at(5), true));
        assert_eq!((succeeds.status, fails.status), (Resolved, Unresolved));
    }

    #[test]
    fn an_old_attempt_or_a_repeated_acknowledgement_changes_nothing() {
        let before = Standing { acknowledged_at: Some(at(50)), ..standing(RetryIssued, 100) };
        let mut after = before;
        assert!(!after.fail(at(5), false) && !after.acknowledge(at(50)));
        assert_eq!(after, before);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_newest_word_decides_in_any_order(events in prop::collection::vec((any::<bool>(), 1..20i64), 0..8)) {
            let mut folded = standing(Unresolved, 0);
            for &(succeeded, second) in &events {
                if succeeded { folded.acknowledge(at(second)) } else { folded.fail(at(second), true) };
            }
            let newest = events.iter().max_by_key(|(succeeded, second)| (*second, *succeeded));
            prop_assert_eq!(folded.status == Resolved, newest.is_some_and(|(succeeded, _)| *succeeded));
        }
    }
}
