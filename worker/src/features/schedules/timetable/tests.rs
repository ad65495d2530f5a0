use ackwell_messages::time;
use chrono::TimeDelta;

use super::*;

fn at(text: &str) -> DateTime<Utc> {
    time::parse(text).unwrap()
}

/// The first ticks after `from`, as days of the month and times in UTC.
fn ticks(line: &str, zone: &str, from: &str, count: usize) -> String {
    let timetable = Timetable::new(line, zone).unwrap();
    Vec::from_iter(timetable.after(at(from)).take(count).map(|tick| tick.format("%d %R").to_string())).join(", ")
}

/// In 2027, Berlin's clocks go forward on 28 March and back on 31 October, each time at 01:00 UTC.
#[test]
fn a_fixed_time_ticks_once_on_each_night_on_which_the_clocks_change() {
    for (line, zone, from, expected) in [
        ("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00:00Z", "27 01:30, 28 01:00, 29 00:30"),
        ("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00:00Z", "30 00:30, 31 00:30, 01 01:30"),
        ("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10:00Z", "01 01:30, 02 01:30, 03 01:30"),
        ("0,30 2,3 * * *", "Europe/Berlin", "2027-03-28T00:00:00Z", "28 01:00, 28 01:30, 29 00:00"),
        ("30 2 * * *", "America/New_York", "2027-03-13T00:00:00Z", "13 07:30, 14 07:00, 15 06:30"),
        ("15 2 * * *", "Australia/Lord_Howe", "2027-10-01T00:00:00Z", "01 15:45, 02 15:30, 03 15:15"),
        // Samoa left out Friday, 30 December 2011.
        ("0 12 * * FRI", "Pacific/Apia", "2011-12-23T00:00:00Z", "23 22:00, 30 10:00, 05 22:00"),
    ] {
        assert_eq!(ticks(line, zone, from, 3), expected, "{line} in {zone} from {from}");
    }
}

#[test]
fn every_fifteen_minutes_goes_on_all_through_both_nights() {
    let timetable = Timetable::new("*/15 * * * *", "Europe/Berlin").unwrap();
    for from in ["2027-03-27T23:00:00Z", "2027-10-30T23:00:00Z"].map(at) {
        let expected = (1..=20).map(|quarters| from + TimeDelta::minutes(15 * quarters));
        assert_eq!(Vec::from_iter(timetable.after(from).take(20)), Vec::from_iter(expected));
    }
}

#[test]
fn the_usual_forms_are_read() {
    // It is a Friday.
    let from = "2027-01-01T00:00:00.5Z";
    for (line, expected) in [
        ("@daily", "02 00:00, 03 00:00"),
        ("0 9 * * mon-fri", "01 09:00, 04 09:00"),
        ("0 9 * * 7", "03 09:00, 10 09:00"),
        ("0 9 L * *", "31 09:00, 28 09:00"),
        ("0 9 * * MON#2", "11 09:00, 08 09:00"),
        ("0 9 2 * MON", "02 09:00, 04 09:00"),
        ("0 0/20 9 * * ?", "01 09:00, 01 09:20"),
        ("0 0 29 FEB *", "29 00:00, 29 00:00"),
    ] {
        assert_eq!(ticks(line, "utc", from, 2), expected, "{line}");
    }
}

/// The ticks by definition, from a look at the wall clock of every minute.
fn by_minute(timetable: &Timetable, from: DateTime<Utc>, minutes: i64) -> Vec<DateTime<Utc>> {
    let wall = |time: DateTime<Utc>| timetable.zone.to_datetime(Timestamp::from_second(time.timestamp()).unwrap());
    let matches = |wall: &civil::DateTime| timetable.cron.is_time_matching(wall).unwrap();
    let mut latest = (0..180).map(|back| wall(from - TimeDelta::minutes(back))).max().unwrap();
    let is_tick = |time: &DateTime<Utc>| {
        let mut is_reached = false;
        while latest < wall(*time) {
            latest = latest.checked_add(jiff::SignedDuration::from_mins(1)).unwrap();
            is_reached |= matches(&latest);
        }
        if timetable.is_fixed { is_reached } else { matches(&wall(*time)) }
    };
    (1..=minutes).map(|minute| from + TimeDelta::minutes(minute)).filter(is_tick).collect()
}

#[test]
fn ticks_and_their_counts_agree_with_a_look_at_every_minute() {
    let changes = [
        ("Europe/Berlin", "2027-03-28T01:00:00Z"),
        ("Europe/Berlin", "2027-10-31T01:00:00Z"),
        ("America/Santiago", "2024-04-07T03:00:00Z"),
        ("America/Santiago", "2024-09-08T04:00:00Z"),
        ("Australia/Lord_Howe", "2027-04-03T15:00:00Z"),
        ("Pacific/Apia", "2011-12-30T10:00:00Z"),
    ];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (zone, change) = random.choice(changes).unwrap();
        let fields: [&[&str]; 3] = [
            &["0", "30", "0,45", "10-12", "*/15", "*"],
            &["0", "2", "23", "1-3", "*/2", "*"],
            &["*", "*", "SUN", "FRI,SAT"],
        ];
        let [minute, hour, weekday] = fields.map(|forms| random.choice(forms).unwrap());
        let timetable = Timetable::new(&format!("{minute} {hour} * * {weekday}"), zone).unwrap();
        let reach = random.choice([100, 1500]).unwrap();
        let (from, minutes) = (at(change) + TimeDelta::minutes(random.i64(-reach..60)), random.i64(0..2 * reach));
        let (to, expected) = (from + TimeDelta::minutes(minutes), by_minute(&timetable, from, minutes));
        assert_eq!(Vec::from_iter(timetable.after(from).take_while(|tick| *tick <= to)), expected, "seed {seed}");
        assert_eq!(timetable.count(from, to), expected.len() as u64, "seed {seed}");
        assert_eq!(timetable.last(3, from, to), expected[expected.len().saturating_sub(3)..], "seed {seed}");
    }
}

#[test]
fn a_year_of_seconds_is_counted() {
    let timetable = Timetable::new("* * * * * *", "Europe/Berlin").unwrap();
    let (from, to) = (at("2027-01-01T00:00:00Z"), at("2028-01-01T00:00:00Z"));
    assert_eq!(timetable.count(from, to), 365 * DAY as u64);
    assert_eq!(timetable.last(2, from, to), [to - TimeDelta::seconds(1), to]);
}
