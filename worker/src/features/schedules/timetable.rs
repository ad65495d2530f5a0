//! The times at which a cron line ticks in a time zone.
//!
//! croner matches the times on the wall clock, and this module turns them into moments. croner can do that too, but it
//! loses a tick in a gap that ends on a day that the line does not name.

use ackwell_messages::text::{printable, truncate};
use chrono::{DateTime, Utc};
use croner::{
    Cron, CronComponent, JobType,
    parser::{CronParser, FixedTimeRule, Year},
};
use jiff::{
    Timestamp, civil,
    tz::{AmbiguousOffset, TimeZone, TimeZoneDatabase},
};

const MAX_CRON_BYTES: usize = 1000;
const FIELDS: &str = "its fields are minute 0-59, hour 0-23, day 1-31, month 1-12 or JAN-DEC and weekday 0-7 or SUN-SAT, \
                      and a range goes upwards";
const DAY: i64 = 24 * 3600;

/// Ticks fall on whole seconds. Inside this module, a moment is a count of seconds since 1970.
#[derive(Clone, Debug)]
pub(super) struct Timetable {
    cron: Cron,
    zone: TimeZone,
    /// Whether the line names its times of day with no `*` and no step. Each of them then ticks once a day, whatever the
    /// clocks do. Any other line ticks whenever the wall clock matches.
    is_fixed: bool,
}

impl Timetable {
    /// The error has the field, and what is wrong with it.
    pub fn new(line: &str, zone: &str) -> Result<Self, (&'static str, String)> {
        let cron = parse_cron(line).map_err(|problem| ("cron", format!("`{}` {problem}", quoted(line))))?;
        let zone = parse_zone(zone).map_err(|problem| ("timezone", problem))?;
        Ok(Self { is_fixed: cron.determine_job_type() == JobType::FixedTime, cron, zone })
    }

    /// The ticks after this time, in order.
    pub fn after(&self, time: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        let mut last = time.timestamp();
        std::iter::from_fn(move || {
            last = self.next(last)?;
            DateTime::from_timestamp(last, 0)
        })
    }

    /// How many ticks come after `from`, up to and including `to`. It takes one step for each day that has ticks.
    pub fn count(&self, from: DateTime<Utc>, to: DateTime<Utc>) -> u64 {
        self.count_between(from.timestamp(), to.timestamp())
    }

    /// The last `most` of those ticks, in order.
    pub fn last(&self, most: usize, from: DateTime<Utc>, to: DateTime<Utc>) -> Vec<DateTime<Utc>> {
        // A binary search for the earliest moment that has no more than `most` ticks after it.
        let (mut low, mut high) = (from.timestamp(), to.timestamp());
        while low < high {
            let middle = low + (high - low) / 2;
            if self.count_between(middle, to.timestamp()) <= most as u64 {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        self.after(DateTime::from_timestamp(low, 0).unwrap_or(to)).take_while(|tick| *tick <= to).collect()
    }

    /// It searches one stretch of time with a constant offset after another.
    fn next(&self, after: i64) -> Option<i64> {
        // `wall` is on the clock of the stretch that contains `from`, and ticks are looked for after it.
        let mut from = Timestamp::from_second(after).ok()?;
        let mut wall = self.zone.to_datetime(from);
        loop {
            let offset = self.zone.to_offset(from);
            let found = self.cron.find_next_occurrence(&wall, false).ok()?;
            let moment = offset.to_timestamp(found).ok()?;
            match self.zone.following(from).next().filter(|change| change.timestamp() <= moment) {
                Some(change) => {
                    let resumes_at = change.offset().to_datetime(change.timestamp());
                    if self.is_fixed && found < resumes_at && change.offset() > offset {
                        return Some(change.timestamp().as_second());
                    }
                    from = change.timestamp();
                    wall = resumes_at.checked_sub(jiff::SignedDuration::from_secs(1)).ok()?;
                }
                None if self.is_fixed && self.is_second_pass(found, offset) => wall = found,
                None => return Some(moment.as_second()),
            }
        }
    }

    /// Whether the clocks have gone back, and show this time for the second time.
    fn is_second_pass(&self, wall: civil::DateTime, offset: jiff::tz::Offset) -> bool {
        matches!(self.zone.to_ambiguous_timestamp(wall).offset(), AmbiguousOffset::Fold { after, .. } if after == offset)
    }

    fn count_between(&self, mut from: i64, to: i64) -> u64 {
        let mut count = 0;
        while let Some(tick) = self.next(from).filter(|tick| *tick <= to) {
            let Ok(moment) = Timestamp::from_second(tick) else { break };
            let wall = self.zone.to_datetime(moment);
            (count, from) = (count + 1, tick);
            // A tick that has been moved out of a gap may be on a day that has no others.
            if self.cron.is_time_matching(&wall).unwrap_or(false) {
                let second = i64::from(wall.hour()) * 3600 + i64::from(wall.minute()) * 60 + i64::from(wall.second());
                let change = self.zone.following(moment).next().map_or(i64::MAX, |it| it.timestamp().as_second());
                from = to.min(tick - second + DAY - 1).min(change - 1);
                count += self.matches_through(second + from - tick) - self.matches_through(second);
            }
        }
        count
    }

    /// How many times of day match the line, from midnight up to and including this second of the day.
    fn matches_through(&self, second: i64) -> u64 {
        let pattern = &self.cron.pattern;
        let fields =
            [(&pattern.seconds, second % 60), (&pattern.minutes, second / 60 % 60), (&pattern.hours, second / 3600)];
        // For the fields so far: the matches up to this time, and all of them.
        let add_field = |(through, all): (u64, u64), (field, value): (&CronComponent, i64)| {
            let values = Vec::from_iter(field.values().into_iter().map(i64::from));
            let below = values.iter().filter(|other| **other < value).count() as u64;
            (below * all + if values.contains(&value) { through } else { 0 }, values.len() as u64 * all)
        };
        fields.into_iter().fold((1, 1), add_field).0
    }
}

fn quoted(text: &str) -> String {
    printable(truncate(text, 100)).into_owned()
}

/// The error completes a sentence about the line.
fn parse_cron(line: &str) -> Result<Cron, String> {
    let fields = line.split_whitespace().count();
    if line.len() > MAX_CRON_BYTES {
        return Err(format!("has more than {MAX_CRON_BYTES} bytes"));
    }
    if !(matches!(fields, 5 | 6) || (fields == 1 && line.trim().starts_with('@'))) {
        return Err(format!(
            "has {fields} field{}; write five (minute, hour, day, month and weekday), or six with seconds first",
            if fields == 1 { "" } else { "s" }
        ));
    }
    if line.contains("TZ=") {
        return Err("has a time zone in it; give that as `timezone`".into());
    }
    check_steps(line)?;
    let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
    let cron = parser.sloppy_ranges(true).build().parse(line).map_err(|error| match fields {
        1 => "is not one of @hourly, @daily, @weekly, @monthly and @yearly".to_owned(),
        _ => format!("is not a cron line ({}); {FIELDS}", printable(error.to_string().trim_end_matches('.'))),
    })?;
    match cron.find_next_occurrence(&civil::date(2000, 1, 1).at(0, 0, 0, 0), true) {
        Ok(_) => Ok(cron),
        Err(_) => Err("never ticks, as no month has such a day".into()),
    }
}

/// A step starts again with each round of its field, so `*/90` would tick every 60 minutes.
fn check_steps(line: &str) -> Result<(), String> {
    for (field, values) in line.split_whitespace().rev().zip([7, 12, 31, 24, 60, 60]) {
        let mut steps = field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
        if let Some(step) = steps.find(|step| *step > values) {
            return Err(format!("has a step of {step} in a field with {values} values; list the times instead"));
        }
    }
    Ok(())
}

/// The zone data is the program's own, so that workers on different systems agree.
fn parse_zone(name: &str) -> Result<TimeZone, String> {
    let database = TimeZoneDatabase::bundled();
    database.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let written = truncate(name, 100).to_lowercase().replace(' ', "_");
        let distance = |known: &String| {
            let known = known.to_lowercase();
            let city = known.rsplit('/').next().unwrap_or_default();
            strsim::damerau_levenshtein(&known, &written).min(strsim::damerau_levenshtein(city, &written))
        };
        let nearest = database.available().map(|known| known.to_string()).min_by_key(distance);
        let advice = match nearest.filter(|nearest| distance(nearest) <= written.len() / 6) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "write a name such as `Europe/Berlin` or `UTC`".into(),
        };
        format!("`{}` is not a time zone; {advice}", quoted(name))
    })
}

#[cfg(test)]
mod tests;
