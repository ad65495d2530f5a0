use super::*;

const MINUTELY: &str = "* * * * *";

fn at(seconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, 0).unwrap()
}

fn rule(line: &str, catch_up: CatchUp, overlap: Overlap) -> Rule {
    Rule { timetable: Timetable::new(line, "UTC").unwrap(), catch_up, overlap }
}

fn progress(position: i64, waiting: &[i64]) -> Progress {
    Progress { position: at(position), waiting: waiting.iter().copied().map(at).collect() }
}

fn summary(Decision { send, missed, overlapped, progress }: Decision) -> String {
    let seconds = |ticks: &[DateTime<Utc>]| Vec::from_iter(ticks.iter().map(DateTime::timestamp));
    format!(
        "send {:?}, wait {:?}, missed {missed}, overlapped {overlapped}",
        seconds(&send),
        seconds(&progress.waiting)
    )
}

#[test]
fn missed_ticks_run_as_catch_up_says() {
    for (catch_up, overlap, now, expected) in [
        (CatchUp::Last, Overlap::Skip, 59, "send [], wait [], missed 0"),
        (CatchUp::None, Overlap::Skip, 65, "send [60], wait [], missed 0"),
        (CatchUp::None, Overlap::Skip, 66, "send [], wait [], missed 1"),
        (CatchUp::Last, Overlap::Skip, 200, "send [180], wait [], missed 2"),
        (CatchUp::None, Overlap::Skip, 200, "send [], wait [], missed 3"),
        (CatchUp::None, Overlap::Skip, 181, "send [180], wait [], missed 2"),
        (CatchUp::All, Overlap::Allow, 200, "send [60, 120, 180], wait [], missed 0"),
        (CatchUp::All, Overlap::Skip, 200, "send [60], wait [120, 180], missed 0"),
    ] {
        let decision = rule(MINUTELY, catch_up, overlap).decide(progress(0, &[]), None, at(now));
        assert_eq!(summary(decision), format!("{expected}, overlapped 0"), "{catch_up:?} {overlap:?} at {now}");
    }
    let decision = rule("* * * * * *", CatchUp::None, Overlap::Skip).decide(progress(0, &[]), None, at(3));
    assert_eq!(summary(decision), "send [], wait [], missed 3, overlapped 0");
}

#[test]
fn a_command_that_has_not_ended_skips_a_tick_but_only_delays_a_missed_one() {
    for (catch_up, overlap, waiting, since, now, expected) in [
        (CatchUp::Last, Overlap::Skip, &[][..], 600, 660, "send [], wait [], missed 0, overlapped 1"),
        (CatchUp::Last, Overlap::Allow, &[], 600, 660, "send [660], wait [], missed 0, overlapped 0"),
        (CatchUp::Last, Overlap::Skip, &[], 600, 750, "send [], wait [720], missed 1, overlapped 0"),
        (CatchUp::Last, Overlap::Skip, &[540], 0, 660, "send [], wait [660], missed 0, overlapped 1"),
        (CatchUp::All, Overlap::Skip, &[540], 659, 660, "send [], wait [540, 660], missed 0, overlapped 0"),
        (CatchUp::All, Overlap::Skip, &[540], 600, 660, "send [], wait [540], missed 0, overlapped 1"),
    ] {
        let decision = rule(MINUTELY, catch_up, overlap).decide(progress(600, waiting), Some(at(since)), at(now));
        assert_eq!(summary(decision), expected, "{catch_up:?} {overlap:?} since {since} at {now}");
    }
}

#[test]
fn a_changed_schedule_goes_on_from_now_unless_it_is_handed_over() {
    let earlier = Timetable::new(MINUTELY, "UTC").unwrap();
    for (change, now, expected) in [
        (Change::Restart, 61, progress(61, &[])),
        (Change::SameTimes, 61, progress(10, &[0])),
        (Change::OtherTimes(&earlier), 61, progress(59, &[])),
        (Change::OtherTimes(&earlier), 50, progress(50, &[])),
        (Change::OtherTimes(&earlier), 90, progress(90, &[])),
    ] {
        assert_eq!(after_change(progress(10, &[0]), change, at(now)), expected, "{change:?} at {now}");
    }
}

/// The clock stalls, leaps and goes back, and commands take any time.
#[test]
fn each_tick_is_sent_once_or_counted_and_never_early() {
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let catch_up = random.choice([CatchUp::Last, CatchUp::All, CatchUp::None]).unwrap();
        let overlap = random.choice([Overlap::Skip, Overlap::Allow]).unwrap();
        let (line, period) = random.choice([("* * * * * *", 1), ("*/10 * * * * *", 10), (MINUTELY, 60)]).unwrap();
        let (rule, mut state) = (rule(line, catch_up, overlap), progress(0, &[]));
        let (mut now, mut accounted, mut last_sent) = (0, 0, at(0));
        for _ in 0..100 {
            now += random.choice([0, 1, 1, 1, 1, 1, 2, 2, 7, 59, -3, 700]).unwrap();
            let busy_since = random.bool().then(|| at(now - random.i64(0..2 * period)));
            let Decision { send, missed, overlapped, progress } = rule.decide(state, busy_since, at(now));
            let most = if overlap == Overlap::Allow { MAX_SENT } else { usize::from(busy_since.is_none()) };
            assert!(send.len() <= most && progress.waiting.len() <= MAX_CATCH_UP + MAX_LATE_TICKS, "seed {seed}");
            for tick in &send {
                assert!(last_sent < *tick && *tick <= progress.position, "seed {seed}");
                assert_eq!(tick.timestamp() % period, 0, "seed {seed}");
                last_sent = *tick;
            }
            accounted += send.len() as u64 + missed + overlapped;
            let all = progress.position.timestamp() / period;
            assert_eq!(accounted + progress.waiting.len() as u64, all.cast_unsigned(), "seed {seed}");
            state = progress;
        }
    }
}
