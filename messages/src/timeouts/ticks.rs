//! Times at the precision of .NET's clock.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

const PER_SECOND: i64 = 10_000_000;

/// Whole 100 ns ticks since 1970. PostgreSQL keeps only microseconds, which would make ties that the sender never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticks(i64);

impl From<DateTime<Utc>> for Ticks {
    fn from(time: DateTime<Utc>) -> Self {
        let fraction = i64::from(time.timestamp_subsec_nanos() / 100);
        Self(time.timestamp().saturating_mul(PER_SECOND).saturating_add(fraction))
    }
}

impl Ticks {
    /// The same moment as a date.
    pub fn time(self) -> DateTime<Utc> {
        // Every `i64` of ticks is within chrono's range.
        DateTime::from_timestamp(self.0.div_euclid(PER_SECOND), self.0.rem_euclid(PER_SECOND) as u32 * 100)
            .unwrap_or_default()
    }

    /// The microsecond that it falls in.
    pub fn whole_micros(self) -> Self {
        Self(self.0 - self.0.rem_euclid(10))
    }
}
