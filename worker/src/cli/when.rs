//! Times and durations, as people type and read them.

use std::time::Duration;

use ackwell_messages::time;
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use jiff::tz::TimeZone;

use super::output;
use crate::support::moment::{self, Meaning};

pub(super) fn since(text: &str) -> Result<DateTime<Utc>, String> {
    local(text, Meaning::Since)
}

pub(super) fn until(text: &str) -> Result<DateTime<Utc>, String> {
    local(text, Meaning::Until)
}

pub(super) fn due(text: &str) -> Result<DateTime<Utc>, String> {
    local(text, Meaning::Due)
}

/// A time that names no zone is in this machine's, and the user is told what it was taken for.
fn local(text: &str, meaning: Meaning) -> Result<DateTime<Utc>, String> {
    let zone = system_zone();
    let read = moment::parse(text, meaning, Utc::now(), zone.as_ref())?;
    if let (true, Ok(zone)) = (read.is_local, zone) {
        let name = zone.iana_name().map(|name| format!(" ({name})")).unwrap_or_default();
        output::note(format!("`{}` is {}{name}", text.trim(), moment::in_zone(read.at, &zone).format("%F %T %:z")));
    }
    Ok(read.at)
}

/// A machine with no zone, such as a slim container, is in UTC. One whose `TZ` cannot be found is not.
fn system_zone() -> Result<TimeZone, String> {
    match (TimeZone::try_system(), std::env::var("TZ")) {
        (Ok(zone), _) if !zone.is_unknown() => Ok(zone),
        (_, Ok(name)) if !["", "UTC", "Etc/UTC"].contains(&name.as_str()) => {
            Err(format!("needs an offset such as Z or +01:00, as the time zone TZ={name} is not known here"))
        }
        _ => Ok(TimeZone::UTC),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    time::parse_duration(text.trim().trim_start_matches('+')).map_err(|error| error.to_string())
}

/// A duration that may have a sign.
pub(super) fn shift(text: &str) -> Result<TimeDelta, String> {
    let (sign, length) = text.trim().strip_prefix('-').map_or((1, text), |length| (-1, length));
    TimeDelta::from_std(duration(length)?).map(|length| length * sign).map_err(|error| error.to_string())
}

/// What [`shift`] reads.
pub(super) fn signed(shift: TimeDelta) -> String {
    let length = humantime::format_duration(shift.abs().to_std().unwrap_or_default());
    format!("{}{length}", if shift < TimeDelta::zero() { "-" } else { "" })
}

/// `0.4ms`, `120ms`, `2.5s` or `3m 20s`.
pub(super) fn length(seconds: f64) -> String {
    match seconds.max(0.0) {
        short @ ..0.01 => format!("{:.1}ms", short * 1000.0),
        ..1.0 => format!("{:.0}ms", seconds * 1000.0),
        ..60.0 => format!("{seconds:.1}s"),
        _ => distance((seconds * 1000.0) as i64).trim_start_matches("in ").into(),
    }
}

/// A duration as a header has it.
pub(super) fn millis(duration: Duration) -> String {
    format!("{}ms", duration.as_millis())
}

pub(super) fn iso(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// `in 2h 5m` or `40s ago`, and nothing for no time.
pub(super) fn relative(at: impl Into<Option<DateTime<Utc>>>) -> String {
    at.into().map(|at| distance((at - Utc::now()).num_milliseconds())).unwrap_or_default()
}

/// `2027-03-06 12:00:00Z (in 2h 5m)`, and nothing for no time.
pub(super) fn full(at: impl Into<Option<DateTime<Utc>>>) -> String {
    at.into().map(|at| format!("{} ({})", exact(at), relative(at))).unwrap_or_default()
}

/// `2027-03-06 12:00:00Z`.
pub(super) fn exact(at: DateTime<Utc>) -> String {
    at.format("%F %TZ").to_string()
}

fn distance(milliseconds: i64) -> String {
    let seconds = (milliseconds.unsigned_abs() + 500) / 1000;
    let two = |large: u64, unit: &str, small: u64, minor: &str| match (seconds / large, seconds % large / small) {
        (10.., _) => format!("{}{unit}", (seconds + large / 2) / large),
        (many, 0) => format!("{many}{unit}"),
        (many, rest) => format!("{many}{unit} {rest}{minor}"),
    };
    let span = match seconds {
        0 => return "now".into(),
        1..60 => format!("{seconds}s"),
        60..3600 => two(60, "m", 1, "s"),
        3600..86_400 => two(3600, "h", 60, "m"),
        _ => two(86_400, "d", 3600, "h"),
    };
    if milliseconds > 0 { format!("in {span}") } else { format!("{span} ago") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_distance_has_at_most_two_units() {
        let shown = [0, 59_000, -90_000, 7_199_900, 90_000_000, -3_974_399_000].map(distance);
        assert_eq!(shown, ["now", "in 59s", "1m 30s ago", "in 2h", "in 1d 1h", "46d ago"]);
    }
}
