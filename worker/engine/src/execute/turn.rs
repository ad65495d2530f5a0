//! An aggregate's turn, as a pure state machine: which of a lease's commands runs next, and what is committed when.
//!
//! A lease is on one command, the head, and also covers the followers that were read with it. A follower may run ahead,
//! before the commands in front of it have committed. If that commit is then refused, the turn rewinds: the later runs
//! are dropped at no cost, and made again.

#[cfg(test)]
mod tests;

use std::{collections::VecDeque, time::Duration};

use ackwell_store::queue::{End, Epoch, KeyId, Lane, Seq, Step};

use crate::{
    commit::{Ending, Refusal, Verdict},
    handler::Problem,
};

/// What a turn needs to know of a command.
pub(super) trait Member {
    fn seq(&self) -> Seq;
    /// The conflicts that it has had under this lease. They are stored when it leaves the lease.
    fn conflicts(&self) -> u32;

    fn key(&self) -> Option<KeyId> {
        None
    }

    /// Whether another process has been given the lease's token for it.
    fn is_lent(&self) -> bool {
        false
    }
}

pub(super) struct Turn<C> {
    epoch: Epoch,
    lane: Option<Lane>,
    /// In order. The lease is on the first.
    commands: VecDeque<C>,
    /// The endings of the first commands, which are not committed yet.
    endings: Vec<Ending>,
    /// Why the commit of the current command's run was refused, and how long that run took.
    refusal: Option<(Problem, Option<Duration>)>,
    /// The next commit takes only this many endings.
    split: Option<usize>,
    /// Whether the last commit met the transaction of the handler to which the lease is lent.
    is_contended: bool,
}

/// Whether the current command may start, as far as the worker is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    Now,
    /// Only once those in front of it have committed.
    AfterCommit,
    /// It goes back to the store, with all behind it.
    Never,
}

pub(super) enum Action {
    /// Run the current command, and report with [`Turn::end`] unless it has to run again.
    Run,
    /// The current command's run counts as if it had ended with this problem, after this long.
    Conclude(Problem, Option<Duration>),
    /// The current command's statements need a transaction of their own. Then it is to be reported as after a run.
    CommitAlone(Box<Ending>),
    /// The one command that has ended is lent, and its handler's transaction is in the way. Wait for that, and then
    /// [take the ending back](Turn::take_back) if it no longer holds.
    AwaitTransaction,
    /// Commit these together, and report with [`Turn::answer`].
    Commit(Vec<Ending>),
    Over,
}

/// What a verdict has done to the turn.
pub(super) struct Answer<C> {
    pub committed: Vec<(C, Ending)>,
    /// The command that has turned out to be no longer this lease's.
    pub lost: Option<(C, Ending)>,
    /// Whether a run of the current command that began before the commit still counts.
    pub run_counts: bool,
}

impl<C: Member> Turn<C> {
    pub fn new(epoch: Epoch, lane: Option<Lane>, commands: VecDeque<C>) -> Self {
        Self { epoch, lane, commands, endings: Vec::new(), refusal: None, split: None, is_contended: false }
    }

    /// The first command that has not ended.
    pub fn current(&self) -> Option<&C> {
        self.commands.get(self.endings.len())
    }

    pub fn current_mut(&mut self) -> Option<&mut C> {
        self.commands.get_mut(self.endings.len())
    }

    /// The commands that have ended and are not committed.
    pub fn uncommitted(&self) -> impl DoubleEndedIterator<Item = (&C, &Ending)> {
        self.commands.iter().zip(&self.endings)
    }

    pub fn has_lane(&self) -> bool {
        self.lane.is_some()
    }

    pub fn is_ahead(&self) -> bool {
        !self.endings.is_empty()
    }

    /// A step that ends the current command, at no cost unless the caller adds one.
    pub fn step(&self, end: End) -> Step {
        let current = self.current().expect("there is a current command");
        Step {
            conflicts: current.conflicts(),
            key: current.key(),
            is_lent: current.is_lent(),
            ..Step::new(current.seq(), self.lane, end)
        }
    }

    pub fn next(&mut self, start: Start) -> Action {
        if let Some((problem, ran_for)) = self.refusal.take() {
            return Action::Conclude(problem, ran_for);
        }
        if std::mem::take(&mut self.is_contended) {
            return Action::AwaitTransaction;
        }
        // No command runs ahead of one with SQL, so that one is the last.
        let last = self.endings.last();
        if last.is_some_and(|last| last.effects.needs_own_transaction) {
            return match self.endings.len() - 1 {
                0 => Action::CommitAlone(Box::new(self.endings.remove(0))),
                before => Action::Commit(self.take(before)),
            };
        }
        let may_run_ahead = start == Start::Now && self.split.is_none() && !last.is_some_and(Ending::has_sql);
        match (self.current().is_some(), self.is_ahead(), start) {
            (false, false, _) => return Action::Over,
            (true, false, Start::Now | Start::AfterCommit) => return Action::Run,
            (true, false, Start::Never) => self.end(self.step(End::Release).into()),
            (true, true, _) if may_run_ahead => return Action::Run,
            (_, true, Start::Never) => self.commands.truncate(self.endings.len()),
            (_, true, Start::Now | Start::AfterCommit) => {}
        }
        Action::Commit(self.commit_now())
    }

    /// Ends the current command. If it stays in the queue, the commands behind it must go on waiting.
    pub fn end(&mut self, ending: Ending) {
        let goes_on = match ending.step.end {
            End::Completed(_) | End::Rejected(_) | End::Failed { hold: false, .. } => !ending.effects.ends_turn,
            End::Failed { hold: true, .. }
            | End::Canceled { .. }
            | End::Withdrawn
            | End::Wait { .. }
            | End::Park(_)
            | End::Release
            | End::Keep { .. } => false,
        };
        self.endings.push(ending);
        if !goes_on {
            self.commands.truncate(self.endings.len());
        }
    }

    /// Makes the command that has ended last the current one again.
    pub fn take_back(&mut self) -> Option<Ending> {
        self.endings.pop()
    }

    /// Leaves all its commands as they are in the store.
    pub fn abandon(&mut self) {
        self.drop_from(0);
    }

    /// What to commit while the turn [is ahead](Self::is_ahead), even if the current command is running.
    pub fn commit_now(&mut self) -> Vec<Ending> {
        self.take(self.endings.len())
    }

    /// The first endings, then the step that passes the lease to the command behind them, if there is one.
    fn take(&mut self, most: usize) -> Vec<Ending> {
        let count = self.split.take().map_or(most, |split| split.min(most));
        let mut taken: Vec<Ending> = self.endings.drain(..count).collect();
        taken[0].step.fence = Some(self.epoch);
        let keep =
            |next: &C| Step::new(next.seq(), self.lane, End::Keep { epoch: self.epoch, is_running: true }).into();
        taken.extend(self.commands.get(count).map(keep));
        taken
    }

    /// Takes back what was to be committed, with the verdict on it.
    pub fn answer(&mut self, mut taken: Vec<Ending>, verdict: Verdict) -> Answer<C> {
        taken.pop_if(|last| last.step.end.is_keep());
        let mut answer = Answer { committed: Vec::new(), lost: None, run_counts: false };
        match verdict {
            Verdict::Committed => {
                answer.committed = self.commands.drain(..taken.len()).zip(taken).collect();
                answer.run_counts = true;
            }
            Verdict::Abandoned => self.abandon(),
            Verdict::Refused(index, refusal) => {
                self.endings.splice(..0, taken);
                answer.run_counts = matches!(refusal, Refusal::Split);
                answer.lost = self.refuse(index, refusal);
            }
        }
        answer
    }

    fn refuse(&mut self, index: usize, refusal: Refusal) -> Option<(C, Ending)> {
        match refusal {
            Refusal::Split => self.split = Some(index),
            Refusal::Contended => self.is_contended = true,
            Refusal::Alone => self.endings[index].effects.needs_own_transaction = true,
            Refusal::Problem(problem) => {
                self.refusal = Some((problem, self.endings[index].step.ran_for));
                self.endings.truncate(index);
            }
            // A follower was canceled. Those behind it are left to the next claim.
            Refusal::FencedOut if index > 0 => self.drop_from(index),
            // Either the head was asked to cancel, or the lease is lost. Only a commit of the cancel can tell.
            Refusal::FencedOut => {
                let (head, ending) = (self.commands.pop_front()?, self.endings.remove(0));
                self.drop_from(0);
                let Step { has_receipt, ran_for, ref end, .. } = ending.step;
                if matches!(end, End::Canceled { .. }) {
                    return Some((head, ending));
                }
                // Another worker has applied the receipt, so nothing is lost.
                if !has_receipt {
                    self.commands.push_back(head);
                    self.end(Step { ran_for, ..self.step(End::Canceled { token: None }) }.into());
                }
            }
        }
        None
    }

    fn drop_from(&mut self, index: usize) {
        self.commands.truncate(index);
        self.endings.truncate(index);
    }
}
