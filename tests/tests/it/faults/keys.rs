//! Checks keys and expiry, and that the commands which the fleet has canceled by itself deserved it.

use std::collections::{BTreeMap, HashMap};

use ackwell_tests::witness::{self, STEP};

use super::{
    check::Findings,
    outcomes::{Outcome, Stored},
    overlap::{Run, most_at_once},
    tenants::Flow,
    traffic::Sent,
};

/// In microseconds, how long a busy machine may take from a worker's look at the expiry to the handler's first step.
const START_TAKES: u64 = 250_000;

/// The runs of one key neither overlap nor go back to an older command, and no run starts after its expiry.
pub fn check_runs(commands: &[Sent], runs: &[(&Run, &Sent)], findings: &mut Findings) {
    let mut by_key = BTreeMap::<_, Vec<&Run>>::new();
    for &(run, Sent { flow, .. }) in runs {
        if let Some(expires) = flow.expires.filter(|at| run.began > at + START_TAKES && !run.follows_halt) {
            findings.broken.push(format!("expiry: {run:?} began after its expiry at {expires}"));
        }
        if let Some(key) = flow.tenants_key() {
            by_key.entry(key).or_default().push(run);
        }
    }
    let place = |run: &Run| commands.iter().position(|sent| sent.id == run.mark.command);
    for (key, mut runs) in by_key {
        let together = most_at_once(runs.iter().copied());
        if together.len() > 1 {
            findings.broken.push(format!("keys: runs of {key:?} overlap: {together:?}"));
        }
        runs.retain(|run| run.began < run.until);
        if let Some(pair) = runs.windows(2).find(|pair| place(pair[0]) > place(pair[1])) {
            findings.broken.push(format!("keys: of {key:?}, an older command ran after a newer one: {pair:?}"));
        }
    }
}

/// A replaced command names a later one of its key, or with `keep_first` an earlier one that is not canceled. So the
/// newest of a key has no way to end but to run, which [`outcomes`](super::outcomes) waits for.
///
/// Returns how many were replaced, were canceled by a handler, and expired.
pub fn check_cancels(commands: &[Sent], stored: &Stored, findings: &mut Findings) -> [usize; 3] {
    let places: HashMap<&str, usize> = commands.iter().enumerate().map(|(place, sent)| (&*sent.id, place)).collect();
    let mut counts = BTreeMap::from(["Replaced", "Handler", "Expired"].map(|reason| (reason, 0)));
    for (place, Sent { id, flow, .. }) in commands.iter().enumerate() {
        let Some(Outcome { canceled_because: Some(reason), replaced_by, .. }) = stored.outcomes.get(id) else {
            continue;
        };
        let key = flow.tenants_key();
        let is_successor = |other: usize| {
            let is_kept = other < place && stored.status(&commands[other].id) != "Canceled";
            commands[other].flow.tenants_key() == key && if flow.keep_first { is_kept } else { other > place }
        };
        let cancels_it = |other: &Sent| {
            let canceled = other.task.cancel_key.as_deref().map(|key| (other.flow.tenant.as_deref(), key));
            canceled == key && stored.status(&other.id) == "Completed"
        };
        let successor = replaced_by.as_deref().and_then(|id| places.get(id).copied());
        let is_deserved = match reason.as_str() {
            "Replaced" => key.is_some() && successor.is_some_and(is_successor),
            "Handler" => key.is_some() && commands.iter().any(cancels_it),
            "Expired" => flow.expires.is_some_and(|at| at <= witness::now()),
            _ => false,
        };
        if !is_deserved {
            findings.broken.push(format!("promise 1: {id} with {flow:?} is canceled as {reason}, by {replaced_by:?}"));
        }
        if let Some(count) = counts.get_mut(reason.as_str()) {
            *count += 1;
        }
    }
    let missing = counts.iter().filter(|(_, count)| **count == 0);
    findings.open.extend(missing.map(|(reason, _)| format!("keys and expiry: no command is canceled as {reason}")));
    [counts["Replaced"], counts["Handler"], counts["Expired"]]
}

#[test]
fn a_replaced_command_must_name_the_right_successor() {
    let keyed = |id, tenant| Sent::plain(id, STEP, Flow { key: Some("k".into()), ..Flow::of(tenant) });
    let commands = [keyed("older", "a"), keyed("it", "a"), keyed("newer", "a"), keyed("foreign", "b")];
    for successor in [None, Some("older"), Some("it"), Some("newer"), Some("foreign")] {
        let (canceled_because, replaced_by) = (Some("Replaced".into()), successor.map(str::to_owned));
        let outcome = Outcome { id: "it".into(), status: None, attempts: 0, canceled_because, replaced_by };
        let (stored, mut findings) =
            (Stored { outcomes: [("it".into(), outcome)].into(), rows: vec![] }, Findings::default());
        check_cancels(&commands, &stored, &mut findings);
        assert_eq!(findings.broken.is_empty(), successor == Some("newer"), "{successor:?}");
    }
}
