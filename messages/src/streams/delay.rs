//! How long a command waits before it runs again after a conflict. It waits only where waiting helps.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(1);

/// The most that the waits of one command's retries in place add up to, before jitter.
pub const BUDGET: Duration = Duration::from_secs(2);

/// What a command has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// A conflict on its own aggregate's stream.
    Own {
        /// The stream's revision, if there is a stream.
        actual: Option<i64>,
        /// The revision that the read model has reached now, if there is one.
        read_model: Option<i64>,
    },
    /// One on another aggregate's stream, a deadlock, a serialization failure or a handler's own word.
    Other,
}

/// The wait before the `retry`th run in place, from 1. `random`, from 0 to 1, picks the jitter, and 0.5 gives none.
pub fn wait(conflict: Conflict, retry: u32, random: f64) -> Duration {
    let helps = match conflict {
        Conflict::Own { actual: Some(actual), read_model: Some(reached) } => reached < actual,
        Conflict::Own { .. } => false,
        Conflict::Other => true,
    };
    if !helps {
        return Duration::ZERO;
    }
    let left = (1..retry).try_fold(BUDGET, |left, earlier| left.checked_sub(schedule(earlier)));
    schedule(retry).min(left.unwrap_or_default()).mul_f64(0.75 + random.clamp(0.0, 1.0) / 2.0)
}

fn schedule(retry: u32) -> Duration {
    FIRST.saturating_mul(2u32.saturating_pow(retry.saturating_sub(1))).min(LONGEST)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn own(actual: Option<i64>, read_model: Option<i64>) -> Conflict {
        Conflict::Own { actual, read_model }
    }

    #[test]
    fn it_waits_only_where_waiting_helps() {
        let table: [(Conflict, &[u64]); 6] = [
            (own(Some(7), Some(6)), &[10, 20, 40, 80, 160, 320, 640, 730, 0, 0]),
            (own(Some(7), Some(7)), &[0]),
            (own(Some(7), Some(9)), &[0]),
            (own(Some(7), None), &[0]),
            (own(None, Some(6)), &[0]),
            (Conflict::Other, &[10]),
        ];
        for (conflict, waits) in table {
            for (retry, millis) in (1..).zip(waits) {
                assert_eq!(wait(conflict, retry, 0.5), Duration::from_millis(*millis), "{conflict:?}, retry {retry}");
            }
        }
    }

    fn conflicts() -> impl Strategy<Value = Conflict> {
        let revision = || proptest::option::of(prop_oneof![0..4i64, any::<i64>()]);
        prop_oneof![Just(Conflict::Other), (revision(), revision()).prop_map(|(actual, reached)| own(actual, reached))]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn jitter_stays_within_a_quarter(conflict in conflicts(), retry in 1..12u32, random in 0.0..=1.0) {
            let plain = wait(conflict, retry, 0.5);
            prop_assert!((plain * 3 / 4..=plain * 5 / 4).contains(&wait(conflict, retry, random)));
            prop_assert_eq!([0.0, 1.0].map(|end| wait(conflict, retry, end)), [plain * 3 / 4, plain * 5 / 4]);
        }

        #[test]
        fn any_series_of_conflicts_stays_within_the_budget(series in proptest::collection::vec(conflicts(), 0..80)) {
            let total: Duration = (1..).zip(series).map(|(retry, conflict)| wait(conflict, retry, 0.5)).sum();
            prop_assert!(total <= Duration::from_secs(2));
        }

        #[test]
        fn no_retry_number_overflows(retry in prop_oneof![9..200u32, 9..=u32::MAX, Just(u32::MAX)]) {
            prop_assert_eq!(schedule(retry), LONGEST);
            prop_assert_eq!(wait(Conflict::Other, retry, 1.0), Duration::ZERO);
        }
    }
}
