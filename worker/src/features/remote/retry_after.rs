//! How long an HTTP handler wants to be left alone.

use std::time::{Duration, SystemTime};

/// A handler that means more can say so again.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// Reads `Retry-After`: seconds, or a date. A date counts from the reply's own `Date` if it has one, as the handler's
/// clock may be off.
pub(super) fn parse(value: &str, date: Option<&str>, now: SystemTime) -> Option<Duration> {
    let wait = if value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        Duration::try_from_secs_f64(value.parse().ok()?).unwrap_or(LONGEST)
    } else {
        let now = date.and_then(|date| httpdate::parse_http_date(date).ok()).unwrap_or(now);
        httpdate::parse_http_date(value).ok()?.duration_since(now).unwrap_or_default()
    };
    Some(wait.min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_are_read_and_capped() {
        let now = httpdate::parse_http_date("Sun, 01 Mar 2026 10:00:00 GMT").unwrap();
        for (value, date, seconds) in [
            ("0", None, Some(0.0)),
            ("120", None, Some(120.0)),
            ("1.5", None, Some(1.5)),
            ("99999999999999999999", None, Some(86_400.0)),
            ("Sun, 01 Mar 2026 10:01:30 GMT", None, Some(90.0)),
            ("Sunday, 01-Mar-26 10:01:30 GMT", Some("noon"), Some(90.0)),
            ("Sun, 01 Mar 2026 09:00:05 GMT", Some("Sun, 01 Mar 2026 09:00:00 GMT"), Some(5.0)),
            ("Sun, 01 Mar 2026 09:00:05 GMT", None, Some(0.0)),
            ("Fri, 31 Dec 9999 23:59:59 GMT", None, Some(86_400.0)),
            ("-1", None, None),
            ("soon", None, None),
            ("", None, None),
        ] {
            assert_eq!(parse(value, date, now), seconds.map(Duration::from_secs_f64), "{value}");
        }
    }
}
