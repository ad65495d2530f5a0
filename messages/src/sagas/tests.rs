use std::{collections::HashSet, time::Duration};

use chrono::{DateTime, TimeDelta};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    command::Command,
    names,
    timeouts::{Change, Origin, Reason, Report, Status, fold},
};

fn handled(fired: Option<Trigger>, changes: Changes) -> Handled {
    let saga = SagaName { id: Uuid::nil(), saga_type: "Order".into(), key: "7".into() };
    Handled { saga, command_id: "c".into(), command_type: "T".into(), outcome: Outcome::Handled, fired, changes }
}

fn setting(name: &str) -> Changes {
    let (due, message) = (Due::After(Duration::from_secs(60)), Message::json("id", "Due", "{}"));
    Changes {
        timeouts: vec![NewTimeout { name: name.into(), timeout_type: "Due".into(), due, message }],
        ..Changes::default()
    }
}

#[test]
fn a_message_finds_its_saga_by_its_key_and_a_timeout_by_its_header() {
    let trigger = Trigger { id: Uuid::from_u128(1), version: 2 };
    let plain = |body: &'static str| Message::json("id", "T", body);
    let mut with_aggregate = plain(r#"{"order": 7}"#);
    with_aggregate.headers.set(names::AGGREGATE, "saga:Order:8");
    for (pointer, message, heavy, expected) in [
        ("saga:Order:/order", plain(r#"{"order": 7}"#), false, Ok("saga:Order:7")),
        ("saga:Order:/order", plain(r#"{"order": "a:b/c"}"#), false, Ok("saga:Order:a:b/c")),
        ("saga:Order:/order", with_aggregate, false, Ok("saga:Order:7")),
        ("saga:Order:/order", trigger.command(plain("{}"), "saga:Order:8"), false, Ok("saga:Order:8")),
        ("saga:Order:", trigger.command(plain("{}"), r"saga:Order:\x00"), false, Ok(r"saga:Order:\x00")),
        ("saga:Order:", trigger.command(plain("{}"), "saga:Orders:8"), false, Err("timeout of the saga `Orders`")),
        ("saga:Order:", plain(r#"{"order": 7}"#), false, Err("only a timeout")),
        ("saga:Order:/order", plain(r#"{"order": null}"#), false, Err("`/order` finds `null`")),
        ("saga:Order:/order", plain("{}"), false, Err("`/order` finds nothing")),
        ("saga:Order:/order", plain(r#"{"order": 7}"#), true, Err("heavy queue")),
    ] {
        match (Command::decode(&message).unwrap().aggregate_by(Some(pointer), heavy), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found.as_deref(), Some(expected)),
            (Err(cause), Err(expected)) => assert!(cause.message.contains(expected), "{}", cause.message),
            (found, expected) => panic!("{found:?} for {expected:?}"),
        }
    }
}

#[test]
fn an_operator_changes_only_the_version_that_is_pending_and_not_running() {
    let mut timers = Timers::default();
    timers.apply(&handled(None, setting("a")), DateTime::UNIX_EPOCH);
    let first = timers.0[0].trigger;
    timers.apply(&handled(None, setting("a")), DateTime::UNIX_EPOCH);
    let second = Trigger { version: 2, ..first };
    for (expected, running, answer) in [
        (second, None, Ok(())),
        (second, Some(first), Ok(())),
        (second, Some(second), Err(Reason::TimeoutNotFound)),
        (first, None, Err(Reason::VersionMismatch)),
        (Trigger { id: Uuid::nil(), ..second }, None, Err(Reason::TimeoutNotFound)),
    ] {
        let mut timers = timers.clone();
        assert_eq!(timers.change(expected, &Change::Cancel, Message::default(), running).map(drop), answer);
        assert_eq!(timers.awaits(second), answer.is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_fold_of_the_reports_has_the_pending_timeouts(steps in prop::collection::vec((0..6, 0..3_usize), 0..40)) {
        let (mut timers, mut reports, mut now) = (Timers::default(), Vec::new(), DateTime::UNIX_EPOCH);
        for (action, index) in steps {
            now += TimeDelta::seconds(1);
            let (name, some) = (index.to_string(), timers.0.get(index).map(|timer| timer.trigger));
            let mut operator = |change| some.and_then(|it| timers.change(it, &change, Message::default(), None).ok());
            let events = match action {
                0 => Vec::from_iter(operator(Change::Cancel)),
                1 => Vec::from_iter(operator(Change::Reschedule { due_time: now, payload: None })),
                2 => timers.apply(&handled(None, setting(&name)), now),
                3 => timers.apply(&handled(some, setting(&name)), now),
                4 => timers.apply(&handled(None, Changes { canceled: vec![name.clone()], ..setting(&name) }), now),
                _ => timers.apply(&handled(some, Changes { canceled: vec![name], ..Changes::default() }), now),
            };
            let origin = Origin { changed_at: now, ..Origin::default() };
            reports.extend(events.iter().map(|event| event.report(origin.clone(), None).encode()));
        }
        let reports = Vec::from_iter(reports.iter().rev().map(|message| Report::decode(message).unwrap().unwrap()));
        let folded = fold(&Vec::from_iter(&reports), Vec::new(), HashSet::new(), now.into());
        let pending = folded.changed.iter().map(|it| &it.timeout).filter(|it| it.status() == Status::Pending);
        let reported: HashSet<String> = pending.filter_map(|timeout| timeout.awaited_trigger()).collect();
        prop_assert_eq!(reported, timers.0.iter().map(|timer| timer.trigger.to_string()).collect());
        prop_assert_eq!(timers.0.iter().map(|timer| &timer.name).collect::<HashSet<_>>().len(), timers.0.len());
    }
}
