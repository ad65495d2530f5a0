//! Dates and durations, as endpoints and people write them.

use std::time::Duration;

use chrono::{DateTime, Datelike, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::text;

/// The last second of the year 9999.
const LAST_SECOND: i64 = 253_402_300_799;

/// When a command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Due {
    /// At once.
    Now,
    /// At this time.
    At(DateTime<Utc>),
    /// This long after it is recorded.
    After(Duration),
}

/// A date or duration that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}` is not {expected}", text::printable(.text))]
pub struct TimeError {
    text: String,
    expected: &'static str,
}

impl TimeError {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text::truncate(text, 80).to_owned(), expected }
    }
}

/// Reads ISO 8601 or NServiceBus's wire form, `2027-03-06 12:00:00:250000 Z`. With no offset, the time is UTC.
///
/// The result can be stored and written: a leap second counts as the next, and the year 9999 is the last.
pub fn parse(text: &str) -> Result<DateTime<Utc>, TimeError> {
    let trimmed = text.trim();
    DateTime::parse_from_rfc3339(trimmed)
        .map(|time| time.to_utc())
        .ok()
        .or_else(|| parse_other_forms(&trimmed.to_ascii_uppercase()))
        .filter(|time| (0..=10_000).contains(&time.year()))
        .and_then(ordinary)
        .ok_or_else(|| TimeError::new(text, "a date and time such as 2027-03-06T12:00:00Z"))
}

/// .NET's last moment, which stands for "never", is in the year 10000 if it has a western offset.
fn ordinary(time: DateTime<Utc>) -> Option<DateTime<Utc>> {
    const BILLION: u32 = 1_000_000_000;
    let nanos = time.timestamp_subsec_nanos();
    match time.timestamp() + i64::from(nanos / BILLION) {
        seconds if seconds > LAST_SECOND => DateTime::from_timestamp(LAST_SECOND, BILLION - 100),
        seconds => DateTime::from_timestamp(seconds, nanos % BILLION),
    }
}

fn parse_other_forms(text: &str) -> Option<DateTime<Utc>> {
    // chrono would read `01-03-26` as the year 1.
    if !text.get(..4)?.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    if let Ok(time) = NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S:%6f Z") {
        return Some(time.and_utc());
    }
    let text = text.trim_end_matches("UTC").trim_end().replacen('T', " ", 1);
    ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"].into_iter().find_map(|form| {
        let with_offset = DateTime::parse_from_str(&text, &format!("{form} %#z")).map(|time| time.to_utc());
        with_offset.or_else(|_| NaiveDateTime::parse_from_str(&text, form).map(|time| time.and_utc())).ok()
    })
}

/// NServiceBus's wire form, which has a colon before the microseconds.
pub fn to_wire(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S:%6f Z").to_string()
}

/// The longest duration that is read, so that adding one to a date cannot overflow.
pub const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// Reads `90s`, `2h`, `1h 30m`, `1.5 Hours`, `PT90S`, `00:01:30` and the like. A bare number has no unit and is
/// refused, and so is `5M`, which is minutes to some and months to others.
pub fn parse_duration(text: &str) -> Result<Duration, TimeError> {
    let spelled_out = with_units(text.trim());
    let trimmed = spelled_out.as_deref().unwrap_or(text.trim());
    if trimmed.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(TimeError::new(text, "clear: write `m` for minutes, or `d` for days"));
    }
    let lower = trimmed.to_lowercase();
    // humantime panics if the parts add up to exactly 2⁶⁴ seconds, so none that is too long reaches the sum.
    let too_long =
        parts(&lower).filter_map(|part| humantime::parse_duration(part).ok()).find(|part| *part > MAX_DURATION);
    match too_long.map_or_else(|| humantime::parse_duration(&lower), Ok) {
        Ok(duration) if duration <= MAX_DURATION => Ok(duration),
        Ok(_) => Err(TimeError::new(text, "a duration of at most 100 years")),
        Err(_) => Err(TimeError::new(text, "a duration with a unit, such as 500ms, 90s, 2h or 7d")),
    }
}

/// Each number with its unit.
fn parts(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let unit = rest.find(char::is_alphabetic)?;
        let end = rest[unit..].find(|c: char| !c.is_alphabetic()).map_or(rest.len(), |length| unit + length);
        let part;
        (part, rest) = rest.split_at(end);
        Some(part)
    })
}

/// ISO 8601's `P1DT2H` and .NET's `1.02:00:00`, as `1d2h`.
fn with_units(text: &str) -> Option<String> {
    if let Some(iso) = text.to_ascii_uppercase().strip_prefix('P') {
        let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
        return Some(format!("{date}{}", time.to_ascii_lowercase()));
    }
    let [hours, minutes, seconds] = text.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(format!("{}h {minutes}m {seconds}s", hours.replacen('.', "d ", 1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_date_form_is_read() {
        for (text, expected) in [
            ("2026-03-01 10:15:30:123456 Z", "2026-03-01T10:15:30.123456+00:00"),
            ("2026-03-01T10:15:30.1234567+02:00", "2026-03-01T08:15:30.123456700+00:00"),
            ("0001-01-01T00:00:00", "0001-01-01T00:00:00+00:00"),
            ("9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.999999900+00:00"),
            (" 2026-03-01t10:15z ", "2026-03-01T10:15:00+00:00"),
            ("2026-03-01 10:15:30 +0200", "2026-03-01T08:15:30+00:00"),
            ("2016-12-31T23:59:60.5Z", "2017-01-01T00:00:00.500+00:00"),
            ("9999-12-31T23:59:60.999Z", "9999-12-31T23:59:59.999999900+00:00"),
            ("9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59.999999900+00:00"),
            ("2026-03-01 10:15:30 UTC", "2026-03-01T10:15:30+00:00"),
        ] {
            assert_eq!(parse(text).map(|time| time.to_rfc3339()).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn ambiguous_dates_are_refused() {
        for text in ["01.03.2026", "01/03/2026 10:00", "01-03-26 10:00", "", "2026-02-30T00:00:00Z", "é€"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_wire_form_has_a_colon_before_the_microseconds() {
        assert_eq!(to_wire(parse("2027-03-06T12:00:00.25Z").unwrap()), "2027-03-06 12:00:00:250000 Z");
    }

    #[test]
    fn parts_that_add_up_to_the_end_of_the_integers_are_too_long() {
        for text in ["18446744073709551615s 1000ms", "1000ms18446744073709551615s", "307445734561825860m 15.5s 500ms"] {
            assert!(parse_duration(text).unwrap_err().to_string().contains("100 years"), "{text}");
        }
    }

    #[test]
    fn durations_need_a_clear_unit() {
        for (text, seconds) in [("90s", 90), (" 2H ", 7200), ("1h 30m", 5400), ("5 Minutes", 300), ("1.5h", 5400)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for (text, seconds) in [("PT1M30S", 90), ("p1dt1h", 90_000), ("00:01:30", 90), ("1.01:00:00", 90_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["90", "5M", "P1M", "01:30", "-1s", "soon", "", "9999999999999999999999s", "101years"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
