//! Times as people type them, in an option or a query string. With no offset, a time is UTC.

use ackwell_messages::{text, time};
use chrono::{DateTime, Datelike, NaiveDate, Utc};

/// Each names the month or starts with the year, so that no day is taken for a month.
const DAY_FORMS: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %B %Y", "%d-%b-%Y", "%B %d, %Y"];

/// A time, of which a bare duration counts back from now, as in `--since 2h`.
pub(crate) fn past(text: &str) -> Result<DateTime<Utc>, String> {
    parse(text, Utc::now(), -1)
}

/// A time, of which a bare duration counts on from now.
pub(crate) fn future(text: &str) -> Result<DateTime<Utc>, String> {
    parse(text, Utc::now(), 1)
}

fn parse(typed: &str, now: DateTime<Utc>, bare_sign: i8) -> Result<DateTime<Utc>, String> {
    let text = typed.split_whitespace().collect::<Vec<_>>().join(" ");
    let shifted = |sign: i8, length: &str| match time::parse_duration(length) {
        Ok(length) => Ok(if sign < 0 { now - length } else { now + length }),
        Err(error) => Err(error.to_string()),
    };
    match (text.split_once(' '), text.rsplit_once(' ')) {
        _ if text.eq_ignore_ascii_case("now") => Ok(now),
        _ if text.starts_with('+') => shifted(1, &text[1..]),
        _ if text.starts_with('-') => shifted(-1, &text[1..]),
        (Some((word, length)), _) if word.eq_ignore_ascii_case("in") => shifted(1, length),
        (_, Some((length, word))) if word.eq_ignore_ascii_case("ago") => shifted(-1, length),
        // To .NET `12:00:00` is a duration, but here it may as well be noon.
        _ if text.contains(':') => absolute(&text).ok_or_else(|| refusal(&text)),
        _ => absolute(&text).or_else(|| shifted(bare_sign, &text).ok()).ok_or_else(|| refusal(&text)),
    }
}

fn absolute(text: &str) -> Option<DateTime<Utc>> {
    // A query string turns the `+` before an offset into a space.
    let with_plus = || {
        let (time, offset) = text.rsplit_once(' ').filter(|(time, offset)| time.contains(':') && offset.len() >= 4)?;
        time::parse(&format!("{time}+{offset}")).ok()
    };
    let other_day = |form| {
        let (day, clock) = NaiveDate::parse_and_remainder(text, form).ok().filter(|(day, _)| day.year() >= 1000)?;
        time::parse(&format!("{day}{}", if clock.is_empty() { " 00:00" } else { clock })).ok()
    };
    let in_mail = || DateTime::parse_from_rfc2822(text).ok().filter(|_| text.contains(',')).map(|time| time.to_utc());
    time::parse(text).ok().or_else(with_plus).or_else(|| DAY_FORMS.into_iter().find_map(other_day)).or_else(in_mail)
}

fn refusal(text: &str) -> String {
    let day: Vec<_> = text.split(' ').next().unwrap_or_default().split(['/', '.', '-']).collect();
    let cause = match day[..] {
        [first, _, _] if first.len() <= 2 && day.iter().all(|part| part.parse::<u16>().is_ok()) => {
            "is in a form that is read day first by some and month first by others: put the year first, as in 2027-03-06"
        }
        _ => "is not a time such as now, +2h, 30m ago, 2027-03-06 or 2027-03-06T12:00+01:00",
    };
    format!("`{}` {cause}", text::printable(text::truncate(text, 80)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        parse(text, time::parse("2027-03-06T12:00:00Z").unwrap(), -1).map(|time| time.format("%F %R").to_string())
    }

    #[test]
    fn every_spelling_of_a_time_gives_that_time() {
        for (expected, spellings) in [
            ("2027-03-06 12:00", &["NOW", " now\r"][..]),
            ("2027-03-06 13:30", &["+90m", " In 1h  30m", "+PT1H30M", "+01:30:00"]),
            ("2027-03-06 11:55", &["5m", "-5m", "5 Minutes AGO", "5\u{A0}min"]),
            ("2027-04-01 00:00", &["2027-04-01", "2027-4-1", "2027/04/01", "20270401", "1 apr 2027", "April 1, 2027"]),
            ("2027-04-01 07:00", &["2027-04-01 09:00+02:00", "2027-04-01T09:00:00 02:00", "2027.04.01 07:00"]),
            ("2027-04-01 07:00", &["01-Apr-2027 07:00:00", "Thu, 01 Apr 2027 07:00:00 GMT"]),
        ] {
            for text in spellings {
                assert_eq!(read(text).as_deref(), Ok(expected), "{text}");
            }
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for text in ["01/03/2027", "01.03.2027 10:00", "01-03-27"] {
            assert!(read(text).unwrap_err().contains("put the year first"), "{text}");
        }
        for text in ["", "+2", "+5M", "+999999years", "12:00:00", "1801120300", "1 Apr 27", "2027-02-30", "é"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
