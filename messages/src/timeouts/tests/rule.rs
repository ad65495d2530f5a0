use std::collections::{BTreeMap, HashSet};

use Kind::*;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn after(reports: impl IntoIterator<Item = Report>) -> Timeout {
    let mut timeout = Timeout::new("a");
    for report in reports {
        timeout.apply(&report, Ticks::default());
    }
    timeout
}

/// The timeout after these (kind, version, tick) reports, which must not depend on their direction.
fn story(steps: &[(Kind, i64, i64)]) -> Timeout {
    let reports = steps.iter().map(|&(kind, version, ticks)| report("a", kind, version, origin(ticks)));
    let forward = after(reports.clone());
    assert_eq!(forward, after(reports.rev()));
    forward
}

#[test]
fn state_moves_only_forward_by_version_and_rank() {
    for (steps, status, version) in [
        ([(Requested, 1, 9), (Rescheduled, 2, 1)], Status::Pending, 2),
        ([(Rescheduled, 2, 9), (Canceled, 2, 1)], Status::Canceled, 2),
        ([(Canceled, 1, 9), (Rescheduled, 2, 1)], Status::Pending, 2),
        ([(Triggered, 1, 1), (Canceled, 1, 2)], Status::Triggered, 1),
        ([(Triggered, 1, 2), (Canceled, 1, 1)], Status::Canceled, 1),
        ([(Triggered, 1, 1), (Canceled, 1, 1)], Status::Canceled, 1),
        ([(Requested, 1, 1), (Rejected, 1, 2)], Status::Pending, 1),
        ([(Rejected, 1, 1), (Rejected, 1, 2)], Status::Unknown, 0),
    ] {
        let timeout = story(&steps);
        assert_eq!((timeout.status(), timeout.version(), timeout.history().len()), (status, version, 2), "{steps:?}");
    }
}

#[test]
fn the_highest_schedule_gives_the_due_time_even_after_the_cancel() {
    let timeout = story(&[(Canceled, 3, 5), (Rescheduled, 3, 4), (Requested, 1, 1), (Rejected, 1, 6)]);
    assert_eq!((timeout.due_time(), timeout.trigger_id()), (Some(at(3001).into()), Some("t3")));
    assert_eq!(timeout.payloads().iter().map(|payload| payload.version).collect::<Vec<_>>(), [1, 3]);
    assert_eq!(timeout.requested_at(), Some(at(1).into()));
    assert_eq!(timeout.last_change().map(|step| (step.kind, step.changed_at)), Some((Canceled, at(5).into())));
    assert_eq!(timeout.awaited_trigger(), None);
}

#[test]
fn a_fact_comes_from_the_newest_report_that_has_it() {
    let from = |host: Option<&str>, ticks| Origin { host: host.map(Into::into), ..origin(ticks) };
    let reports = [
        report("a", Rescheduled, 3, from(None, 3)),
        report("a", Requested, 1, from(Some("old"), 1)),
        report("a", Rescheduled, 2, from(Some("new"), 2)),
    ];
    assert_eq!(after(reports.clone()).host(), Some("new"));
    assert_eq!(after(reports.into_iter().rev()).host(), Some("new"));
}

#[test]
fn a_known_key_changes_nothing() {
    let mut timeout = story(&[(Requested, 1, 1), (Rejected, 1, 2)]);
    let before = timeout.clone();
    assert!(!timeout.apply(&report("a", Requested, 1, origin(50)), at(60).into()));
    assert!(!timeout.apply(&report("a", Rejected, 1, origin(2)), at(60).into()));
    assert_eq!(timeout, before);
}

#[test]
fn history_keeps_the_request_and_the_newest_others() {
    let steps = |last| (1..=last).map(|n| (if n == 1 { Requested } else { Rescheduled }, n, n)).collect::<Vec<_>>();
    assert!(!story(&steps(100)).history_truncated());
    let timeout = story(&steps(130));
    let versions: Vec<_> = timeout.history().iter().map(|entry| entry.version).collect();
    assert_eq!(versions, [1].into_iter().chain(32..=130).collect::<Vec<_>>());
    assert_eq!((timeout.history_truncated(), timeout.payloads().len()), (true, 130));
}

/// Folds batch by batch, through the stored form.
fn project(reports: &[Report], batch: usize) -> BTreeMap<String, Timeout> {
    let (mut stored, mut tombstones) = (BTreeMap::new(), HashSet::new());
    for batch in reports.chunks(batch) {
        let batch: Vec<_> = batch.iter().collect();
        let folded = fold(&batch, stored.values().cloned().collect(), tombstones.clone(), Ticks::default());
        for Changed { timeout, .. } in folded.changed {
            let read: Timeout = serde_json::from_slice(&serde_json::to_vec(&timeout).unwrap()).unwrap();
            assert_eq!(read, timeout);
            stored.insert(timeout.id().to_owned(), read);
        }
        tombstones.extend(folded.completed);
        stored.retain(|_, timeout| !tombstones.contains(&timeout.saga_id()));
    }
    stored
}

/// Reports with distinct keys and many ties in time. Timeout 0 may overflow its history; saga 2 may complete.
fn reports() -> impl Strategy<Value = Vec<Report>> {
    let keys = prop_oneof![5 => (Just(0u8), 0..5usize, 1..70i64), 1 => (1..3u8, 0..5usize, 1..4i64)];
    let entries = prop::collection::btree_map(keys, (0..20i64, prop::option::of(0..3u8)), 0..180);
    (entries, any::<bool>()).prop_map(|(entries, completes)| {
        let mut reports = Vec::new();
        for ((timeout, kind, version), (ticks, host)) in entries {
            let ticks = if KINDS[kind] == Rejected { version / 2 } else { ticks };
            let (saga_id, host) = (Uuid::from_u128(timeout.into()), host.map(|host| host.to_string()));
            reports.push(report(&timeout.to_string(), KINDS[kind], version, Origin { saga_id, host, ..origin(ticks) }));
        }
        let origin = Origin { saga_id: Uuid::from_u128(2), ..origin(0) };
        reports.extend(completes.then_some(Report::Completed(SagaCompleted { origin })));
        reports
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_order_and_any_repetition_gives_one_state(
        (reports, shuffled) in reports().prop_flat_map(|reports| {
            let repeated: Vec<_> = reports.iter().chain(reports.iter().step_by(3)).cloned().collect();
            (Just(reports), Just(repeated).prop_shuffle())
        }),
        batch in 10..60usize,
    ) {
        prop_assert_eq!(project(&shuffled, batch), project(&reports, usize::MAX));
    }
}
