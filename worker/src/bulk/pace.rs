//! How fast a job goes, and when it stops itself.

use std::time::Duration;

use ackwell_store::bulk::Counts;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::http::{ApiError, ApiResult};

const MAX_STEP: usize = 500;
const STEPS_A_SECOND: f64 = 10.0;

/// With no `pause_after`, a job pauses once this many have failed, if they are also one in [`DEFAULT_SHARE`].
const DEFAULT_FAILURES: i64 = 10;
const DEFAULT_SHARE: i64 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Pace {
    /// Items a second. No limit by default.
    pub rate: Option<f64>,
    /// Pause once this many have failed; 0 for never. The default is ten or more, and 20% of those tried.
    pub pause_after: Option<u32>,
}

impl Pace {
    pub fn checked(self) -> ApiResult<Self> {
        match self.rate {
            Some(rate) if !(0.001..=1e6).contains(&rate) => Err(ApiError::bad_request(
                "`rate`: must be from 0.001 to 1000000 per second; leave it out for no limit",
            )),
            _ => Ok(self),
        }
    }
}

/// How many items the next step takes, when `unsent` of the job's messages are still in the outbox.
///
/// What is in the outbox will be sent, so a job stays within two steps of it, and stopping the job stops its messages.
pub(super) fn step_size(rate: Option<f64>, unsent: usize) -> usize {
    let step = rate.map_or(MAX_STEP, |rate| ((rate / STEPS_A_SECOND).ceil() as usize).clamp(1, MAX_STEP));
    if unsent > step { 0 } else { step }
}

/// The time that `count` items use up.
pub(super) fn time_for(rate: Option<f64>, count: usize) -> Duration {
    rate.and_then(|rate| Duration::try_from_secs_f64(count as f64 / rate).ok()).unwrap_or_default()
}

/// Why a job must pause, given its counts since it was started or resumed.
pub(super) fn reason_to_pause(pause_after: Option<i64>, counts: Counts) -> Option<String> {
    let (failed, tried) = (counts.failed, counts.sent + counts.succeeded + counts.failed);
    let too_many = match pause_after {
        Some(limit) => limit > 0 && failed >= limit,
        None => failed >= DEFAULT_FAILURES && failed * DEFAULT_SHARE >= tried,
    };
    too_many.then(|| format!("{failed} of the last {tried} failed: see the job's items, then resume or stop it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_is_a_tenth_of_a_second_and_waits_for_the_outbox() {
        for (rate, unsent, size) in [
            (None, 500, 500),
            (None, 501, 0),
            (Some(0.5), 1, 1),
            (Some(0.5), 2, 0),
            (Some(95.0), 0, 10),
            (Some(1e6), 0, 500),
        ] {
            assert_eq!(step_size(rate, unsent), size, "{rate:?} {unsent}");
        }
        assert_eq!([time_for(Some(0.5), 2), time_for(None, 9)], [Duration::from_secs(4), Duration::ZERO]);
    }

    #[test]
    fn a_job_pauses_at_its_limit_or_else_at_ten_and_a_fifth() {
        for (limit, failed, sent, pauses) in [
            (None, 9, 0, false),
            (None, 10, 40, true),
            (None, 10, 41, false),
            (Some(3), 3, 1000, true),
            (Some(3), 2, 0, false),
            (Some(0), 1000, 0, false),
        ] {
            let counts = Counts { failed, sent, skipped: 1000, ..Counts::default() };
            assert_eq!(reason_to_pause(limit, counts).is_some(), pauses, "{limit:?} {failed} {sent}");
        }
    }
}
