//! Dates and durations: what is read can be written and read again, and what is refused is quoted safely.

#![no_main]

use ackwell_messages::{time, timeouts::Ticks};
use chrono::{DateTime, SecondsFormat, SubsecRound};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match time::parse(text) {
        Ok(read) => {
            assert_eq!(time::parse(&read.to_rfc3339_opts(SecondsFormat::AutoSi, true)), Ok(read));
            assert_eq!(time::parse(&time::to_wire(read)), Ok(read.trunc_subsecs(6)));
            // The forms in which it is stored keep it.
            assert_eq!(DateTime::from_timestamp_micros(read.timestamp_micros()), Some(read.trunc_subsecs(6)));
            assert_eq!(Ticks::from(read).time(), read.trunc_subsecs(7));
            assert_eq!(time::parse(&format!(" {text}\n")), Ok(read));
        }
        Err(error) => is_safe_to_show(&error.to_string()),
    }
    match time::parse_duration(text) {
        Ok(read) => {
            assert!(read <= time::MAX_DURATION);
            assert_eq!(time::parse_duration(&humantime::format_duration(read).to_string()), Ok(read));
            assert!(time::parse(text).is_err(), "both a date and a duration");
        }
        Err(error) => is_safe_to_show(&error.to_string()),
    }
});

fn is_safe_to_show(error: &str) {
    assert!(error.len() < 1000 && !error.contains(char::is_control), "{error:?}");
}
