//! Rests the tenants of one type whose calls are throttled, each by itself, with a [`Circuit`] of its own.

use std::{collections::HashMap, time::Duration};

use ackwell_store::queue::{Seq, TenantKey};
use tokio::time::Instant;

use super::{RefusalKind, circuit::Circuit};

/// When more tenants than this are throttled at once, it is evidently not about them, and the type rests.
const MAX_TENANTS: usize = 256;

/// A tenant that could have been tried for this long, and was not, has no commands left.
const FORGET_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Throttled {
    /// Each with the time from which it may be forgotten.
    tenants: HashMap<TenantKey, (Circuit, Instant)>,
    /// Until a command has had a tenant, "no tenant" is the whole type.
    has_tenants: bool,
}

impl Throttled {
    /// Whether a command of this tenant may start. If the tenant rests, that command is then its probe.
    pub fn try_start(&mut self, tenant: TenantKey, now: Instant) -> bool {
        self.has_tenants |= tenant != TenantKey::default();
        self.tenants.get_mut(&tenant).is_none_or(|(circuit, _)| circuit.try_start(false, now))
    }

    /// Returns false if the refusal has to count against the type.
    pub fn refused(&mut self, tenant: TenantKey, command: Seq, asked: Option<Duration>, now: Instant) -> bool {
        self.forget_idle(now);
        if !self.has_tenants || (self.tenants.len() >= MAX_TENANTS && !self.tenants.contains_key(&tenant)) {
            return false;
        }
        let (circuit, forget_at) = self.tenants.entry(tenant).or_insert_with(|| (Circuit::default(), now));
        circuit.refused(command, RefusalKind::Throttled(asked), now);
        *forget_at = now + asked.unwrap_or_default().min(FORGET_AFTER) + FORGET_AFTER;
        true
    }

    /// A run of this tenant's, which began at `began`, has ended in another way.
    pub fn answered(&mut self, tenant: TenantKey, began: Instant, now: Instant) {
        let Some((circuit, _)) = self.tenants.get_mut(&tenant) else { return };
        circuit.answered(false, began, now);
        if !circuit.is_resting() {
            self.tenants.remove(&tenant);
        }
    }

    pub fn is_resting(&self, tenant: TenantKey) -> bool {
        self.tenants.get(&tenant).is_some_and(|(circuit, _)| circuit.is_resting())
    }

    /// The tenants that rest, each with whether a probe is due.
    pub fn resting(&mut self, now: Instant) -> impl Iterator<Item = (TenantKey, bool)> {
        self.forget_idle(now);
        let resting = self.tenants.iter().filter(|(_, (circuit, _))| circuit.is_resting());
        resting.map(move |(tenant, (circuit, _))| (*tenant, circuit.due_probe(now).is_some()))
    }

    pub fn next_probe_in(&self, now: Instant) -> Option<Duration> {
        self.tenants.values().filter_map(|(circuit, _)| circuit.next_probe_in(now)).min()
    }

    fn forget_idle(&mut self, now: Instant) {
        self.tenants.retain(|_, (_, forget_at)| *forget_at > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenant_rests_alone_until_its_probe_is_answered() {
        let (mut throttled, now, wait) = (Throttled::default(), Instant::now(), Duration::from_secs(30));
        let [noisy, other] = [TenantKey(1), TenantKey(2)];
        assert!(!throttled.refused(TenantKey::default(), Seq(0), None, now), "the type has no tenants");
        assert!(throttled.try_start(noisy, now));
        assert!((1..=3).all(|n| throttled.refused(noisy, Seq(n), Some(wait), now)));
        assert!(!throttled.try_start(noisy, now) && throttled.try_start(other, now));
        assert_eq!(Vec::from_iter(throttled.resting(now + wait)), [(noisy, true)]);
        assert!(throttled.try_start(noisy, now + wait) && !throttled.try_start(noisy, now + wait));
        throttled.answered(noisy, now + wait, now + wait);
        assert!(throttled.tenants.is_empty());
    }

    #[test]
    fn too_many_tenants_count_against_the_type_and_idle_ones_are_forgotten() {
        let (mut throttled, now) = (Throttled { has_tenants: true, ..Throttled::default() }, Instant::now());
        assert_eq!((1..1000).filter(|n| throttled.refused(TenantKey(*n), Seq(*n), None, now)).count(), MAX_TENANTS);
        assert!(throttled.refused(TenantKey(999), Seq(999), None, now + FORGET_AFTER));
        assert_eq!(throttled.tenants.len(), 1);
    }
}
