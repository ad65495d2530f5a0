//! Decides which of a schedule's ticks are sent, which wait and which are skipped. It is pure: the caller brings the time.

use ackwell_messages::text::{printable, truncate};
use ackwell_store::schedules::Progress;
use chrono::{DateTime, TimeDelta, Utc};

use super::timetable::Timetable;

/// The most missed ticks that [`CatchUp::All`] runs.
pub(super) const MAX_CATCH_UP: usize = 1000;

/// The most ticks that one decision sends.
const MAX_SENT: usize = 20;

/// Up to [`MAX_LATE_TICKS`] ticks that are no older than this are only late. More or older ones have been missed.
const TOLERANCE: TimeDelta = TimeDelta::seconds(5);
const MAX_LATE_TICKS: usize = 2;

/// What a [`Schedule`](super::Schedule) does about the ticks that it missed while the fleet was down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CatchUp {
    /// The latest one runs.
    #[default]
    Last,
    /// The latest 1,000 run, oldest first.
    All,
    /// None of them runs.
    None,
}

/// What a [`Schedule`](super::Schedule) does with a tick while its previous command has not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// The tick is skipped. Missed ticks that are caught up wait, and run one after another.
    #[default]
    Skip,
    /// The tick runs.
    Allow,
}

impl CatchUp {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Last => "last",
            Self::All => "all",
            Self::None => "none",
        }
    }

    pub(super) fn parse(written: &str) -> Result<Self, String> {
        choose(written, [Self::Last, Self::All, Self::None], Self::name)
    }
}

impl Overlap {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Allow => "allow",
        }
    }

    pub(super) fn parse(written: &str) -> Result<Self, String> {
        choose(written, [Self::Skip, Self::Allow], Self::name)
    }
}

fn choose<T: Copy, const N: usize>(written: &str, all: [T; N], name: fn(T) -> &'static str) -> Result<T, String> {
    all.into_iter().find(|one| written.trim().eq_ignore_ascii_case(name(*one))).ok_or_else(|| {
        format!("expected one of {}, not `{}`", all.map(name).join(", "), printable(truncate(written, 100)))
    })
}

#[derive(Clone, Debug)]
pub(super) struct Rule {
    pub timetable: Timetable,
    pub catch_up: CatchUp,
    pub overlap: Overlap,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Decision {
    /// The ticks to send now, oldest first.
    pub send: Vec<DateTime<Utc>>,
    /// How many ticks are skipped because they were missed, and how many because the last command had not ended.
    pub missed: u64,
    pub overlapped: u64,
    pub progress: Progress,
}

impl Rule {
    /// `busy_since` is when the schedule's last command was sent, if that has not ended.
    pub fn decide(&self, progress: Progress, busy_since: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Decision {
        let Progress { position, mut waiting } = progress;
        let is_blocked = self.overlap == Overlap::Skip && busy_since.is_some();
        let due = self.timetable.after(position).take_while(|tick| *tick <= now);
        let due = Vec::from_iter(due.take(MAX_LATE_TICKS + 1));
        let (mut missed, mut overlapped) = (0, 0);
        if due.len() > MAX_LATE_TICKS || due.first().is_some_and(|oldest| now - *oldest > TOLERANCE) {
            let caught_up = self.caught_up(position, now);
            missed = self.timetable.count(position, now) - caught_up.len() as u64;
            waiting.extend(caught_up);
            missed += keep_last(&mut waiting, if self.catch_up == CatchUp::All { MAX_CATCH_UP } else { 1 });
        } else {
            for tick in due {
                if self.admits(tick, &waiting, busy_since) {
                    waiting.push(tick);
                } else {
                    overlapped += 1;
                }
            }
        }
        let most_waiting = match (self.catch_up, self.overlap) {
            (CatchUp::None, _) if is_blocked => 0,
            (CatchUp::Last | CatchUp::None, Overlap::Skip) => 1,
            (CatchUp::All, _) | (_, Overlap::Allow) => MAX_CATCH_UP + MAX_LATE_TICKS,
        };
        overlapped += keep_last(&mut waiting, most_waiting);
        let room = match self.overlap {
            Overlap::Allow => MAX_SENT,
            Overlap::Skip => usize::from(!is_blocked),
        };
        let send = waiting.drain(..room.min(waiting.len())).collect();
        Decision { send, missed, overlapped, progress: Progress { position: position.max(now), waiting } }
    }

    /// Those of the missed ticks that run.
    fn caught_up(&self, position: DateTime<Utc>, now: DateTime<Utc>) -> Vec<DateTime<Utc>> {
        match self.catch_up {
            CatchUp::All => self.timetable.last(MAX_CATCH_UP, position, now),
            CatchUp::Last => self.timetable.last(1, position, now),
            // The fleet may be back just after a tick. Where ticks are frequent it always is, so there that does not count.
            CatchUp::None => {
                let is_alone = |tick: &DateTime<Utc>| self.timetable.count(*tick - TimeDelta::minutes(1), *tick) == 1;
                let recent = self.timetable.last(1, position.max(now - TOLERANCE), now);
                recent.into_iter().filter(is_alone).collect()
            }
        }
    }

    /// Whether a tick that is on time gets in line.
    fn admits(&self, tick: DateTime<Utc>, waiting: &[DateTime<Utc>], busy_since: Option<DateTime<Utc>>) -> bool {
        let Some(since) = busy_since.filter(|_| self.overlap == Overlap::Skip) else { return true };
        // It lines up behind missed ticks only while their commands are quick, or the line would never get shorter.
        let is_quick = || self.timetable.after(tick).next().is_some_and(|next| tick - since < (next - tick) / 2);
        !waiting.is_empty() && (self.catch_up != CatchUp::All || is_quick())
    }
}

/// Drops the oldest ticks, and returns how many.
fn keep_last(ticks: &mut Vec<DateTime<Utc>>, most: usize) -> u64 {
    ticks.drain(..ticks.len().saturating_sub(most)).count() as u64
}

/// How a schedule's definition has changed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Change<'a> {
    /// It was edited while the fleet was down, or it is back after the fleet has run without it.
    Restart,
    /// One running worker has taken it over from another, with the same cron line and zone.
    SameTimes,
    /// One running worker has taken it over from another, which had this timetable.
    OtherTimes(&'a Timetable),
}

/// Where a changed schedule goes on. It sends nothing for the past, but a handover loses no tick that has just fallen due.
pub(super) fn after_change(progress: Progress, change: Change<'_>, now: DateTime<Utc>) -> Progress {
    let just_due = match change {
        Change::SameTimes => return progress,
        Change::Restart => None,
        Change::OtherTimes(earlier) => {
            earlier.after(progress.position).next().filter(|tick| (now - TOLERANCE..=now).contains(tick))
        }
    };
    let position = just_due.map_or(now, |tick| tick - TimeDelta::seconds(1));
    Progress { position: position.max(progress.position), waiting: Vec::new() }
}

#[cfg(test)]
mod tests;
