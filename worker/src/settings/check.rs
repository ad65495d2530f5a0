//! Which values, and which combinations of them, a worker can start with.

use std::time::Duration;

use ackwell_messages::text::printable;
use ackwell_store::Options;

use super::Values;
use crate::{
    features::{limits, queues::Queues, remote, sagas, sources},
    support::setting::{SettingsError, at_least, between},
};

type Checked = Result<(), SettingsError>;

impl Values {
    /// Fills in what follows from the fleet's name, and checks the rest.
    pub(super) fn checked(mut self) -> Result<Self, SettingsError> {
        name("fleet", &self.fleet)?;
        let derived = [
            (&mut self.queues.commands, "commands"),
            (&mut self.queues.heavy, "heavy"),
            (&mut self.events.exchange, "events"),
        ];
        for (value, suffix) in derived.into_iter().filter(|(value, _)| value.is_empty()) {
            *value = format!("{}.{suffix}", self.fleet);
        }
        self.check_names()?;
        self.check_numbers()?;
        self.check_effects()?;
        limits::declared(&self.limits)?;
        self.declared_schedules(Vec::new())?;
        sources::declared(&self.sources, &self.queues)?;
        remote::check(&self.handlers)?;
        self.check_sagas(&[])?;
        Ok(self)
    }

    fn check_names(&self) -> Checked {
        let queues = &self.queues;
        let (failures, satellite) = (queues.failures(), sagas::satellite_queue(&self.fleet));
        let mut names = vec![
            ("queues.commands", &queues.commands),
            ("queues.commands", &failures),
            ("queues.heavy", &queues.heavy),
            ("queues.reports", &queues.reports),
            ("queues.error", &queues.error),
            ("events.exchange", &self.events.exchange),
        ];
        names.extend(self.errors.extra_queues.iter().map(|queue| ("errors.extra_queues", queue)));
        let source_keys = Vec::from_iter((0..self.sources.len()).map(|index| format!("sources[{index}].queue")));
        names.extend(source_keys.iter().zip(&self.sources).map(|(key, source)| (key.as_str(), &source.queue)));
        // The reports of another fleet may well go to a queue that has the name of this one's.
        let report_to = self.sagas.report_to.iter().filter(|queue| **queue != queues.reports);
        names.extend(report_to.map(|queue| ("sagas.report_to", queue)));
        if let Some((key, _)) = names.iter().find(|(_, value)| **value == satellite) {
            return Err(SettingsError::of(
                key,
                format!("`{satellite}` is the queue for requests to this fleet's sagas"),
            ));
        }
        for (index, (key, value)) in names.iter().enumerate() {
            name(key, value)?;
            if let Some((other, _)) = names[..index].iter().find(|(_, earlier)| earlier == value) {
                return Err(SettingsError::of(key, format!("`{value}` is already in use as `{other}`")));
            }
        }
        Ok(())
    }

    /// Refuses what would be accepted and then do nothing.
    fn check_effects(&self) -> Checked {
        let (queues, usual) = (&self.queues, Queues::default());
        // The usual two may stay listed in a file that several fleets share.
        let adoptable = [&queues.error, &queues.reports, &usual.error, &usual.reports, &queues.commands, &queues.heavy];
        let is_unread = |name: &&String| !adoptable.contains(name) && !self.errors.extra_queues.contains(name);
        if let Some(name) = queues.adopt.iter().find(is_unread) {
            let problem = format!(
                "`{}` is neither `queues.error` nor `queues.reports`, so nothing would consume it. \
                 To ingest another dead-letter queue, list it in `errors.extra_queues`",
                printable(name)
            );
            return Err(SettingsError::of("queues.adopt", problem));
        }
        if self.alerts.webhook_secret.is_some() && self.alerts.webhook_url.is_none() {
            return Err(SettingsError::of("alerts.webhook_secret", "no alert is sent without `alerts.webhook_url`"));
        }
        Ok(())
    }

    fn check_numbers(&self) -> Checked {
        let (commands, heavy) = (&self.commands, &self.heavy);
        between("database_connections", self.database_connections, Options::MIN_CONNECTIONS..=1000)?;
        between("commands.concurrency", commands.concurrency, 1..=100_000)?;
        between("commands.max_attempts", commands.max_attempts, 1..=1_000_000)?;
        between("commands.max_conflicts", commands.max_conflicts, 0..=1_000_000)?;
        between("commands.max_crashes", commands.max_crashes, 1..=1000)?;
        between("heavy.cluster_limit", heavy.cluster_limit, 1..=100_000)?;
        between("heavy.concurrency", heavy.concurrency, 1..=100_000)?;
        between("heavy.queued_limit", heavy.queued_limit, 1..=100_000)?;
        let at_once = heavy.cluster_limit.min(heavy.concurrency);
        if heavy.queued_limit < at_once {
            let problem = format!(
                "the pool includes running commands, and this worker runs up to {at_once} concurrently: \
                 raise it to {at_once} or more, or lower `heavy.concurrency` or `heavy.cluster_limit`"
            );
            return Err(SettingsError::of("heavy.queued_limit", problem));
        }
        at_least("metrics.sample_interval", self.metrics.sample_interval, Duration::from_millis(100))?;
        at_least("commands.grace", commands.grace, Duration::from_secs(1))?;
        [
            ("commands.timeout", commands.timeout),
            ("commands.unavailable_after", commands.unavailable_after),
            ("timeouts.operation_timeout", self.timeouts.operation_timeout),
            ("sagas.wait_for_start", self.sagas.wait_for_start.unwrap_or(Duration::MAX)),
            ("retention.commands", self.retention.commands),
            ("retention.errors", self.retention.errors),
            ("retention.audit", self.retention.audit),
            ("alerts.stalled_after", self.alerts.stalled_after),
        ]
        .into_iter()
        .try_for_each(|(key, value)| at_least(key, value, Duration::from_millis(1)))
    }
}

fn name(key: &str, value: &str) -> Checked {
    if value.is_empty() || value.len() > 240 || value.contains(char::is_control) || value.trim() != value {
        return Err(SettingsError::of(
            key,
            "a name has 1 to 240 bytes, no control characters and no leading or trailing space",
        ));
    }
    if value.starts_with("amq.") {
        return Err(SettingsError::of(key, "RabbitMQ reserves names that start with `amq.`"));
    }
    Ok(())
}
