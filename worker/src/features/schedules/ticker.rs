//! The loop that declares a worker's schedules, and sends their ticks.

use std::{sync::Arc, time::Duration};

use ackwell_engine::base::Retry;
use ackwell_store::{
    Result, StoreError,
    schedules::{self, Progress, ScheduleRow},
    within,
};
use chrono::{DateTime, Utc};
use tokio::time::{Instant, sleep_until};

use super::{
    declared::Declared,
    feature::{Feature, Occasion},
    rule::{self, CatchUp, Change, Decision, Overlap, Rule},
    timetable::Timetable,
};

/// A schedule has been removed once a worker has run for this long while none had the schedule. A shorter time is no
/// proof, as workers that start or stop together never do so at quite the same moment.
const ABSENCE: Duration = Duration::from_secs(5);

/// How long a removed schedule keeps its pause and its count of skips.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// The bounds of the time between two looks. A look finds what operators and other workers have changed.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The wait for a schedule that another transaction has locked.
const LOCKED_WAIT: Duration = Duration::from_millis(100);

/// The most schedules that are decided in one transaction.
const BATCH: usize = 20;

const TIMEOUT: Duration = Duration::from_secs(30);

const HEALTH_PART: &str = "schedules";

struct Ticker {
    feature: Arc<Feature>,
    declared: Vec<Declared>,
}

/// A worker that has schedules is not ready until they are in force. For one that has none, the task ends at once.
pub(super) fn start(feature: Arc<Feature>, declared: Vec<Declared>) -> impl Future<Output = ()> {
    feature.health.set_problem(HEALTH_PART, (!declared.is_empty()).then(|| "not declared yet".into()));
    let ticker = Ticker { feature, declared };
    async move {
        let mut retry = Retry::new("run the schedules");
        while let Err(error) = within(TIMEOUT, ticker.declare()).await {
            retry.failed(error).await;
        }
        retry.succeeded();
        while !ticker.declared.is_empty() {
            match within(TIMEOUT, ticker.look()).await {
                Ok(next_look) => {
                    retry.succeeded();
                    ticker.feature.health.set_problem(HEALTH_PART, None);
                    sleep_until(next_look).await;
                }
                Err(error) => retry.failed(error).await,
            }
        }
    }
}

impl Ticker {
    async fn declare(&self) -> Result<()> {
        let (worker, sender) = (self.feature.identity.id, self.feature.dispatcher().sender());
        let seal = |Declared { definition, message, .. }: &Declared| {
            Ok((definition.clone(), sender.seal(message.clone(), &[], None).map_err(StoreError::Unreadable)?))
        };
        let sealed = self.declared.iter().map(seal).collect::<Result<Vec<_>>>()?;
        let mut tx = self.feature.store.begin().await?;
        schedules::note_removals(&mut tx, worker, ABSENCE, RETENTION).await?;
        schedules::declare(&mut tx, worker, &sealed).await?;
        Ok(tx.commit().await?)
    }

    /// Decides the schedules that have something due, and returns when to look again.
    async fn look(&self) -> Result<Instant> {
        let Feature { store, identity, own, .. } = &*self.feature;
        let known = schedules::count_declared(&mut *store.connection().await?, identity.id).await?;
        if known < self.declared.len() as i64 {
            self.declare().await?;
        }
        let rows = self.feature.load(&mut *store.connection().await?, Some(own)).await?;
        let (read_at, mut due) = (Instant::now(), Vec::new());
        let mut next_look = read_at + LONGEST_WAIT;
        for row in rows {
            let Some(rule) = self.rule_of(&row) else { continue };
            let next_tick = |after| rule.timetable.after(after).next();
            let has_work = !row.progress.waiting.is_empty()
                || next_tick(row.progress.position).is_some_and(|tick| tick <= row.now);
            // Only the length of the wait is measured by this worker's clock.
            next_look = next_look.min(read_at + next_tick(row.now).map_or(LONGEST_WAIT, |tick| between(row.now, tick)));
            if row.is_changed || (has_work && !row.paused) {
                due.push(row.definition.name);
            }
        }
        for names in due.chunks(BATCH) {
            let wait = self.decide(names).await?;
            next_look = next_look.min(Instant::now() + wait);
        }
        Ok(next_look)
    }

    /// Sends what is due, and returns how soon these schedules need another look.
    async fn decide(&self, names: &[String]) -> Result<Duration> {
        let feature = &self.feature;
        let mut tx = feature.store.begin().await?;
        let locked = schedules::lock_free(&mut tx, names).await?;
        let mut wait = if locked.len() < names.len() { LOCKED_WAIT } else { LONGEST_WAIT };
        if locked.is_empty() {
            return Ok(wait);
        }
        let runs = feature.last_runs(&mut tx, &locked).await?;
        let (mut entries, mut decisions) = (Vec::new(), Vec::new());
        for row in feature.load(&mut tx, Some(&locked)).await? {
            let Some(rule) = self.rule_of(&row) else { continue };
            let open = runs.iter().filter(|last| last.is_open && last.run.name == row.definition.name);
            let busy_since = open.map(|last| last.run.sent_at).min();
            let progress = progress_of(&row);
            let decision = if row.paused {
                Decision { send: Vec::new(), missed: 0, overlapped: 0, progress }
            } else {
                rule.decide(progress, busy_since, row.now)
            };
            let skipped = decision.missed + decision.overlapped;
            if row.is_changed
                || skipped > 0
                || !decision.send.is_empty()
                || decision.progress.waiting != row.progress.waiting
            {
                schedules::save(&mut tx, &row.definition, &decision.progress, skipped).await?;
            }
            let ticks = Vec::from_iter(decision.send.iter().copied().map(Occasion::Tick));
            entries.extend(feature.prepare(&mut tx, &row, &ticks).await?);
            if !decision.progress.waiting.is_empty() {
                // The longer a command has run, the less often its end is looked for.
                let age = busy_since.filter(|_| ticks.is_empty()).map(|since| between(since, row.now));
                wait = wait.min(SHORTEST_WAIT.max(age.unwrap_or_default() / 4));
            }
            decisions.push((row.definition.name, decision));
        }
        feature.dispatcher().commit(tx, &entries).await?;
        for (schedule, Decision { send, missed, overlapped, .. }) in decisions {
            feature.metrics.count(&schedule, send.len() as u64, missed, overlapped);
            if missed + overlapped > 0 {
                tracing::info!(event = "schedule.skipped", schedule, missed, overlapped, "skipped ticks");
            }
        }
        Ok(wait)
    }

    /// A definition that only a newer program can read is left to the workers that declared it.
    fn rule_of(&self, ScheduleRow { definition, .. }: &ScheduleRow) -> Option<Rule> {
        let own = self.declared.iter().find(|own| own.definition.digest == definition.digest);
        own.map(|own| own.rule.clone()).or_else(|| {
            Some(Rule {
                timetable: Timetable::new(&definition.cron, &definition.timezone).ok()?,
                catch_up: CatchUp::parse(&definition.catch_up).ok()?,
                overlap: Overlap::parse(&definition.overlap).ok()?,
            })
        })
    }
}

/// The progress under the definition that holds now.
fn progress_of(row: &ScheduleRow) -> Progress {
    if !row.is_changed {
        return row.progress.clone();
    }
    let has_same_times = (&row.earlier_cron, &row.earlier_timezone) == (&row.definition.cron, &row.definition.timezone);
    let earlier = Timetable::new(&row.earlier_cron, &row.earlier_timezone).ok();
    let change = match earlier.as_ref().filter(|_| row.is_handover) {
        Some(_) if has_same_times => Change::SameTimes,
        Some(earlier) => Change::OtherTimes(earlier),
        None => Change::Restart,
    };
    rule::after_change(row.progress.clone(), change, row.now)
}

fn between(earlier: DateTime<Utc>, later: DateTime<Utc>) -> Duration {
    (later - earlier).to_std().unwrap_or_default()
}
