//! Times as people type them, in an option or a query string.

use ackwell_messages::{text, time};
use chrono::{DateTime, Datelike, Days, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

/// Each names the month or starts with the year, so that no day is taken for a month.
const DAY_FORMS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%d %B %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%A %B %d %Y",
    "%A, %B %d, %Y",
];
const CLOCK_FORMS: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// What a time is for, which decides the parts that were left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meaning {
    /// The start of a range in the past. A bare duration counts back, and a day alone is its first moment.
    Since,
    /// The included end of such a range. A day alone is its last moment.
    Until,
    /// A due time. A bare duration counts on, and a time of day alone is its next occurrence.
    Due,
}

/// A time that was read.
#[derive(Debug)]
pub(crate) struct Moment {
    pub at: DateTime<Utc>,
    /// Whether the text named no zone, so that the reader's decided.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub is_local: bool,
}

/// Reads a filter of the HTTP API, where a time with no offset is UTC.
pub(crate) fn in_query(text: &str, meaning: Meaning) -> Result<DateTime<Utc>, String> {
    let read = |text: &str| parse(text, meaning, Utc::now(), Ok(&TimeZone::UTC)).map(|moment| moment.at);
    // A query string turns the `+` before an offset into a space.
    read(text).or_else(|refusal| match text.trim().rsplit_once(' ') {
        Some((time, offset)) if time.contains(':') => read(&format!("{time}+{offset}")).map_err(|_| refusal),
        _ => Err(refusal),
    })
}

/// `zone` is for a text that names none. If it is unknown, such a text is refused with that reason.
pub(crate) fn parse(
    typed: &str,
    meaning: Meaning,
    now: DateTime<Utc>,
    zone: Result<&TimeZone, &String>,
) -> Result<Moment, String> {
    let text = typed.split_whitespace().collect::<Vec<_>>().join(" ");
    let shifted = |is_back: bool, length: &str| match time::parse_duration(length) {
        Ok(length) => Ok(if is_back { now - length } else { now + length }),
        Err(error) => Err(error.to_string()),
    };
    let at = match (text.split_once(' '), text.rsplit_once(' ')) {
        _ if text.eq_ignore_ascii_case("now") => now,
        _ if text.starts_with('+') => shifted(false, &text[1..])?,
        _ if text.starts_with('-') => shifted(true, &text[1..])?,
        (Some((word, length)), _) if word.eq_ignore_ascii_case("in") => shifted(false, length)?,
        (_, Some((length, word))) if word.eq_ignore_ascii_case("ago") => shifted(true, length)?,
        _ => match (with_offset(&text), Written::read(&text)) {
            (Some(at), _) => at,
            (None, Some(written)) => {
                let at = written.zone.as_ref().map_or(zone, Ok).map_err(String::clone);
                let at = at.and_then(|zone| written.resolve(meaning, now, zone));
                let at = at.map_err(|cause| format!("{} {cause}", quoted(&text)))?;
                return Ok(Moment { at, is_local: written.zone.is_none() });
            }
            // To .NET `12:00:00` is a duration, but here it may as well be noon.
            (None, None) if text.contains(':') => return Err(refusal(&text)),
            (None, None) => shifted(meaning != Meaning::Due, &text).map_err(|_| refusal(&text))?,
        },
    };
    Ok(Moment { at, is_local: false })
}

/// The forms that programs write: RFC 3339, NServiceBus's, and that of mail and HTTP.
fn with_offset(text: &str) -> Option<DateTime<Utc>> {
    if text.ends_with(['Z', 'z']) || DateTime::parse_from_rfc3339(text).is_ok() {
        return time::parse(text).ok();
    }
    DateTime::parse_from_rfc2822(text).ok().filter(|_| text.contains(',')).map(|time| time.to_utc())
}

enum Day {
    Date(NaiveDate),
    FromToday(i64),
}

/// A day, a time of day or both, and perhaps a zone.
struct Written {
    day: Option<Day>,
    clock: Option<NaiveTime>,
    zone: Option<TimeZone>,
}

impl Written {
    fn read(text: &str) -> Option<Self> {
        let (day, rest) = day(text).map_or((None, text), |(day, rest)| (Some(day), rest));
        let rest = rest.trim_start_matches([',', ' ']);
        let rest = ["at ", "T"].into_iter().find_map(|word| strip_word(rest, word)).unwrap_or(rest);
        let (clock, rest) = clock(rest).map_or((None, rest.to_owned()), |(clock, rest)| (Some(clock), rest));
        // The day may come second, as in `9am tomorrow`.
        let later_day = self::day(rest.trim_start_matches([',', ' '])).filter(|_| day.is_none());
        let (day, rest) = later_day.map_or((day, rest.as_str()), |(day, rest)| (Some(day), rest));
        let is_duration = day.is_none() && text.matches(':').count() == 2 && time::parse_duration(text).is_ok();
        let zone = match rest.trim() {
            "" => None,
            // After a day alone, `-05` is more likely a mistake than an offset.
            name if clock.is_none() && name.starts_with(['+', '-']) => return None,
            name => Some(zone(name)?),
        };
        ((day.is_some() || clock.is_some()) && !is_duration).then_some(Self { day, clock, zone })
    }

    fn resolve(&self, meaning: Meaning, now: DateTime<Utc>, zone: &TimeZone) -> Result<DateTime<Utc>, String> {
        let here = in_zone(now, zone).naive_local();
        let date = match self.day {
            Some(Day::Date(date)) => date,
            Some(Day::FromToday(days)) => here.date() + TimeDelta::days(days),
            None if meaning == Meaning::Due && self.clock < Some(here.time()) => here.date() + Days::new(1),
            None => here.date(),
        };
        let at = match (self.clock, meaning) {
            (Some(clock), _) => match offsets(date.and_time(clock), zone)? {
                AmbiguousOffset::Unambiguous { offset } => in_utc(date.and_time(clock), offset),
                AmbiguousOffset::Gap { .. } => return Err("is skipped as the clocks go forward; give another".into()),
                AmbiguousOffset::Fold { before, after } => {
                    let [first, second] = [before, after].map(fixed);
                    return Err(format!("comes twice as the clocks go back; add {first} or {second}"));
                }
            },
            (None, Meaning::Since | Meaning::Due) => start_of(date, zone)?,
            (None, Meaning::Until) => start_of(date + Days::new(1), zone)? - TimeDelta::microseconds(1),
        };
        // Reading it back makes it one that can be stored and written, as a leap second cannot.
        let written = if at.year() > 9999 { "9999-12-31T23:59:59Z".into() } else { at.to_rfc3339() };
        time::parse(&written).map_err(|_| "is too far away".into())
    }
}

fn strip_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    text.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word)).map(|(_, rest)| rest)
}

fn day(text: &str) -> Option<(Day, &str)> {
    let named = [("yesterday", -1), ("today", 0), ("tomorrow", 1)];
    let named = named.into_iter().find_map(|(word, days)| Some((Day::FromToday(days), strip_word(text, word)?)));
    named.or_else(|| {
        let mut dates = DAY_FORMS.into_iter().filter_map(|form| NaiveDate::parse_and_remainder(text, form).ok());
        // chrono would read `01-03-27` as the year 1, and the start of any long number as a date.
        let is_whole = |date: &NaiveDate, rest: &str| {
            (0..=9999).contains(&date.year())
                && text.contains(&format!("{:04}", date.year()))
                && !rest.starts_with(|c: char| c.is_ascii_digit())
        };
        dates.find(|(date, rest)| is_whole(date, rest)).map(|(date, rest)| (Day::Date(date), rest))
    })
}

fn clock(text: &str) -> Option<(NaiveTime, String)> {
    let (hour, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let is_hour_alone = ["am", "pm"].into_iter().any(|half| strip_word(rest.trim_start(), half).is_some());
    let text = match strip_word(text, "noon") {
        Some(rest) => format!("12:00{rest}"),
        // chrono needs the minutes of `9pm`.
        None if is_hour_alone => format!("{hour}:00{rest}"),
        None => text.to_owned(),
    };
    let (clock, rest) = CLOCK_FORMS.into_iter().find_map(|form| NaiveTime::parse_and_remainder(&text, form).ok())?;
    Some((clock, rest.to_owned()))
}

/// An offset, or a name such as `Europe/Berlin`. Abbreviations are refused, as `CST` and `IST` each have several zones.
fn zone(name: &str) -> Option<TimeZone> {
    if ["Z", "UTC", "GMT"].iter().any(|utc| name.eq_ignore_ascii_case(utc)) {
        return Some(TimeZone::UTC);
    } else if name.contains('/') {
        return TimeZone::get(name).ok();
    }
    let time = DateTime::parse_from_str(&format!("2000-01-01 00:00 {name}"), "%F %R %#z").ok()?;
    Offset::from_seconds(time.offset().local_minus_utc()).ok().map(TimeZone::fixed)
}

fn offsets(local: NaiveDateTime, zone: &TimeZone) -> Result<AmbiguousOffset, String> {
    let [month, day, hour, minute] = [local.month(), local.day(), local.hour(), local.minute()].map(|part| part as i8);
    let civil = jiff::civil::DateTime::new(local.year().min(9999) as i16, month, day, hour, minute, 0, 0);
    Ok(zone.to_ambiguous_timestamp(civil.map_err(|_| "is too far away")?).offset())
}

/// In some zones the clocks change at midnight, and the day then starts at the first moment that it has.
fn start_of(date: NaiveDate, zone: &TimeZone) -> Result<DateTime<Utc>, String> {
    let midnight = date.and_time(NaiveTime::MIN);
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) = offsets(midnight, zone)?;
    Ok(in_utc(midnight, offset))
}

fn in_utc(local: NaiveDateTime, offset: Offset) -> DateTime<Utc> {
    (local - TimeDelta::seconds(offset.seconds().into())).and_utc()
}

fn fixed(offset: Offset) -> FixedOffset {
    FixedOffset::east_opt(offset.seconds()).unwrap_or(chrono::Offset::fix(&Utc))
}

/// The time as the clocks of a zone show it.
pub(crate) fn in_zone(at: DateTime<Utc>, zone: &TimeZone) -> DateTime<FixedOffset> {
    let timestamp = jiff::Timestamp::from_second(at.timestamp()).unwrap_or(jiff::Timestamp::MAX);
    at.with_timezone(&fixed(zone.to_offset(timestamp)))
}

fn quoted(text: &str) -> String {
    format!("`{}`", text::printable(text::truncate(text, 80)))
}

fn refusal(text: &str) -> String {
    let day: Vec<_> = text.split(' ').next().unwrap_or_default().split(['/', '.', '-']).collect();
    let cause = match day[..] {
        [first, _, _] if first.len() <= 2 && day.iter().all(|part| part.parse::<u16>().is_ok()) => {
            "could be read day first or month first: put the year first, as in 2027-03-06"
        }
        _ => "is not a time such as now, +2h, 30m ago, tomorrow 09:00, 2027-03-06 or 2027-03-06T12:00+01:00",
    };
    format!("{} {cause}", quoted(text))
}

#[cfg(test)]
mod tests {
    use super::{Meaning::*, *};

    /// It is 07:00 in New York, whose clocks go forward on 14 March and back on 7 November.
    fn read(text: &str, meaning: Meaning) -> Result<String, String> {
        let (now, zone) = (time::parse("2027-03-06T12:00:00Z").unwrap(), TimeZone::posix("EST5EDT,M3.2.0,M11.1.0"));
        parse(text, meaning, now, Ok(&zone.unwrap())).map(|moment| moment.at.format("%F %R").to_string())
    }

    #[test]
    fn every_spelling_of_a_time_gives_that_time() {
        for (expected, spellings) in [
            ("2027-03-06 12:00", &["NOW", " now\r", "07:00", "7am", "today at 7:00 AM", "noon UTC"][..]),
            ("2027-03-06 13:30", &["+90m", " In 1h  30m", "+PT1H30M", "+01:30:00"]),
            ("2027-03-06 11:55", &["5m", "-5m", "5 Minutes AGO", "5\u{A0}min"]),
            ("2027-03-06 05:00", &["Today", "12:00 AM"]),
            ("2027-03-07 02:00", &["9:00 PM", "9:00\u{202F}pm", "9 pm", "21:00", "9:00:00 PM"]),
            (
                "2027-03-07 14:00",
                &[
                    "tomorrow 09:00",
                    "Tomorrow, 9am",
                    "9am tomorrow",
                    "Sunday, March 7, 2027 9:00",
                    "Mar 7 2027 9:00",
                    "March 7, 2027 at 9:00 AM",
                ],
            ),
            ("2027-04-01 04:00", &["2027-04-01", "2027-4-1", "2027/04/01", "20270401", "1 apr 2027", "April 1, 2027"]),
            ("2027-04-01 07:00", &["2027-04-01 09:00+02:00", "2027-04-01T09:00+02", "2027.04.01 03:00"]),
            ("2027-04-01 07:00", &["01-Apr-2027 03:00:00", "Thu, 01 Apr 2027 07:00:00 GMT", "2027-04-01t07:00z"]),
            ("2027-04-01 07:00", &["2027-04-01 07:00:00:000000 Z", "2027-04-01 07:00 UTC", "2027-04-01T03:00:00.5"]),
        ] {
            for text in spellings {
                assert_eq!(read(text, Since).as_deref(), Ok(expected), "{text}");
            }
        }
    }

    #[test]
    fn what_is_left_out_follows_from_the_meaning() {
        for (text, expected) in [
            ("2h", ["2027-03-06 10:00", "2027-03-06 10:00", "2027-03-06 14:00"]),
            ("06:00", ["2027-03-06 11:00", "2027-03-06 11:00", "2027-03-07 11:00"]),
            ("yesterday", ["2027-03-05 05:00", "2027-03-06 04:59", "2027-03-05 05:00"]),
            ("2027-03-14", ["2027-03-14 05:00", "2027-03-15 03:59", "2027-03-14 05:00"]),
            ("9999-12-31", ["9999-12-31 05:00", "9999-12-31 23:59", "9999-12-31 05:00"]),
        ] {
            assert_eq!([Since, Until, Due].map(|meaning| read(text, meaning).unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn a_query_string_may_have_lost_the_plus_of_an_offset() {
        for text in ["2027-04-01T09:00:00 02:00", "2027-04-01 09:00 0200", "2027-04-01T09:00 02", "2027-04-01 07:00"] {
            assert_eq!(in_query(text, Due), Ok(time::parse("2027-04-01T07:00Z").unwrap()), "{text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for text in ["01/03/2027", "01.03.2027 10:00", "01-03-27"] {
            assert!(read(text, Due).unwrap_err().contains("put the year first"), "{text}");
        }
        assert!(read("2027-03-14 02:30", Due).unwrap_err().contains("skipped"));
        assert!(read("2027-11-07 01:30", Due).unwrap_err().contains("-04:00 or -05:00"));
        for text in ["", "+2", "+5M", "+999999years", "12:00:00", "1801120300", "1 Apr 27", "2027-02-30", "é"] {
            assert!(read(text, Due).is_err(), "{text}");
        }
        for text in [
            "13:00 PM",
            "09:00 CST",
            "2027-04-01 09:00 10:00",
            "2027-04-01-05",
            "Mar 6",
            "Mon Mar 7 2027",
            "todays",
            "9",
        ] {
            assert!(read(text, Due).is_err(), "{text}");
        }
    }
}
