//! Rates, and the rule that keeps starts within one: the generic cell rate algorithm (GCRA).
//!
//! A worker reserves a time for each start, and may begin a little later than that. The starts are spaced so that even
//! then no span of a period or more has more of them than the rate and the burst allow.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{flow::quoted, time};

/// The largest count of a rate, and the largest burst or concurrency.
pub const MAX_COUNT: u32 = 1_000_000;

/// Each period is stretched by at least 25 ms, so with a shorter one, much of the rate would go unused.
const SHORTEST_PERIOD: Duration = Duration::from_millis(100);
const LONGEST_PERIOD: Duration = Duration::from_secs(31 * 24 * 3600);

/// A time on the database's clock, or a span of time, in microseconds.
pub type Micros = i64;

/// So many starts in each period, as in `10/s`, `100/m` or `5/10s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    period: Duration,
}

impl Rate {
    /// The error says which of the two is out of range.
    pub fn new(count: u32, period: Duration) -> Result<Self, String> {
        if !(1..=MAX_COUNT).contains(&count) {
            Err(format!("a rate has from 1 to {MAX_COUNT} starts, not {count}"))
        } else if !(SHORTEST_PERIOD..=LONGEST_PERIOD).contains(&period) {
            Err("a rate's period must be from 100ms to 31d; the starts are spread evenly over it".into())
        } else {
            Ok(Self { count, period })
        }
    }

    /// How many starts it allows in a second, in the long run.
    pub fn per_second(self) -> f64 {
        f64::from(self.count) / self.period.as_secs_f64()
    }

    /// How much later than its reserved time a command may start.
    pub fn tolerance(self) -> Duration {
        (self.period / 40).clamp(Duration::from_millis(25), Duration::from_secs(1))
    }

    /// The time between two reserved starts. It makes up for the tolerance in each period.
    pub fn interval(self) -> Micros {
        (self.period + self.tolerance()).as_nanos().div_ceil(1000 * u128::from(self.count)) as Micros
    }

    /// The one that allows fewer starts in the long run.
    pub fn slower(self, other: Self) -> Self {
        let weigh = |one: Self, other: Self| (u128::from(one.count) * other.period.as_nanos(), one.count);
        if weigh(self, other) <= weigh(other, self) { self } else { other }
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let wrong =
            |problem: &str| format!("`{}` is not a rate such as 10/s, 100/m or 5/10s: {problem}", quoted(written));
        let (count, period) = written.split_once('/').ok_or_else(|| wrong("it has no period"))?;
        let count = count.trim().parse().map_err(|_| wrong("it must begin with a whole number"))?;
        let period = period.trim();
        let period = if period.starts_with(char::is_alphabetic) { &format!("1{period}") } else { period };
        let period = time::parse_duration(period).map_err(|error| wrong(&error.to_string()))?;
        Self::new(count, period).map_err(|problem| wrong(&problem))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MS: u128 = 1_000_000;
        let units = [("d", 86_400_000 * MS), ("h", 3_600_000 * MS), ("m", 60_000 * MS), ("s", 1000 * MS), ("ms", MS)];
        let nanos = self.period.as_nanos();
        let (unit, length) = units.into_iter().find(|(_, length)| nanos.is_multiple_of(*length)).unwrap_or(("ns", 1));
        match nanos / length {
            1 => write!(f, "{}/{unit}", self.count),
            many => write!(f, "{}/{many}{unit}", self.count),
        }
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// All that a rate has to remember of one key. It can be forgotten once `paid_until` has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bucket {
    /// When the bucket is full again, if nothing more starts.
    pub paid_until: Micros,
    /// The [`Rate::interval`] by which that was counted.
    pub interval: Micros,
}

impl Bucket {
    /// The bucket of a key under `rate`. If the rate has changed, the tokens that are owed stay the same in number.
    pub fn new(stored: Option<Self>, rate: Rate, now: Micros) -> Self {
        let interval = rate.interval();
        let paid_until = match stored {
            Some(stored) if stored.interval == interval || stored.paid_until <= now => stored.paid_until,
            Some(stored) => {
                let owed = i128::from(stored.paid_until - now) * i128::from(interval) / i128::from(stored.interval);
                now + owed.min(i128::from(interval) * i128::from(MAX_COUNT)) as Micros
            }
            None => 0,
        };
        Self { paid_until, interval }
    }

    /// The time of the next token, which may have passed.
    pub fn next_token(self, burst: u32) -> Micros {
        self.paid_until - self.interval * Micros::from(burst - 1)
    }

    /// How many starts fit between these two times.
    pub fn tokens(self, burst: u32, from: Micros, until: Micros) -> usize {
        let first = Self { paid_until: self.paid_until.max(from), ..self }.next_token(burst);
        if first > until { 0 } else { ((until - first) / self.interval + 1) as usize }
    }

    /// Spends a token on a start at this time, which must not be before the next token.
    pub fn spend(&mut self, start: Micros) {
        self.paid_until = self.paid_until.max(start) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const SECOND: Micros = 1_000_000;
    const NOW: Micros = 1_800_000_000 * SECOND;

    fn rate(written: &str) -> Rate {
        written.parse().unwrap()
    }

    #[test]
    fn a_rate_is_read_as_people_write_it_and_shown_in_one_way() {
        for (written, shown) in [
            ("10/s", "10/s"),
            (" 100 / Minute ", "100/m"),
            ("5/10s", "5/10s"),
            ("3/1.5h", "3/90m"),
            ("1/24h", "1/d"),
            ("7/250ms", "7/250ms"),
        ] {
            assert_eq!((rate(written).to_string(), rate(shown)), (shown.to_owned(), rate(written)));
        }
        for (written, cause) in [
            ("10", "no period"),
            ("0/s", "from 1 to"),
            ("-1/s", "whole number"),
            ("0.5/s", "whole number"),
            ("10/", "with a unit"),
            ("10/0s", "from 100ms"),
            ("1/10ms", "from 100ms"),
            ("10/M", "minutes"),
            ("1/y", "to 31d"),
        ] {
            let error = written.parse::<Rate>().unwrap_err();
            assert!(error.contains(written) && error.contains(cause), "{error}");
        }
        assert_eq!(rate("100/m").slower(rate("2/s")), rate("100/m"));
    }

    #[test]
    fn a_changed_rate_applies_at_once() {
        let mut hourly = Bucket::new(None, rate("1/h"), NOW);
        hourly.spend(NOW);
        assert_eq!(Bucket::new(Some(hourly), rate("10/s"), NOW).next_token(1), NOW + rate("10/s").interval());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

        /// Each request has a pause before it, a worker's head start, and how late within the tolerance it begins.
        #[test]
        fn no_span_has_more_starts_than_the_rate_and_the_burst_allow(
            (count, millis, burst) in (1..40_u32, 100..4000_i64, 1..6_u32),
            requests in prop::collection::vec((prop_oneof![9 => 0..9000_i64, 1 => 0..3600 * SECOND], 0..90_000_i64, 0.0..=1.0), 300),
        ) {
            let rate = Rate::new(count, Duration::from_millis(millis.unsigned_abs())).unwrap();
            let (mut now, mut stored, mut starts) = (NOW, None::<Bucket>, Vec::new());
            for (pause, lead, lateness) in requests {
                now += pause;
                let mut bucket = Bucket::new(stored.filter(|stored| stored.paid_until > now), rate, now);
                let start = bucket.next_token(burst).max(now + lead);
                prop_assert!(bucket.tokens(burst, now + lead, start) > 0);
                bucket.spend(start);
                stored = Some(bucket);
                starts.push(start + rate.tolerance().mul_f64(lateness).as_micros() as Micros);
            }
            starts.sort_unstable();
            for periods in 1..4 {
                let allowed = (count * periods + burst - 1) as usize;
                let span = Micros::from(periods) * millis * 1000;
                prop_assert!(starts.windows(allowed + 2).all(|run| run[allowed + 1] - run[0] >= span));
                prop_assert!(burst > 1 || starts.windows(allowed + 1).all(|run| run[allowed] - run[0] >= span));
            }
        }

        #[test]
        fn a_rate_loses_at_most_a_fortieth_to_its_tolerance(count in 1..=1000_u32, millis in 1000..10_000_000_u64) {
            let rate = Rate::new(count, Duration::from_millis(millis)).unwrap();
            let period = (rate.interval() - 1) * Micros::from(count);
            prop_assert!(period * 40 <= millis.cast_signed() * 1000 * 41);
        }
    }
}
