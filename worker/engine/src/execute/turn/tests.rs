//! Drives turns through random histories, against a model of one aggregate's queue.

use std::collections::BTreeMap;

use ackwell_messages::failure::Cause;
use ackwell_store::queue::WaitReason;
use fastrand::Rng;

use super::*;
use crate::handler::Statement;

const HISTORIES: u64 = 100_000;

impl Member for Seq {
    fn seq(&self) -> Seq {
        *self
    }

    fn conflicts(&self) -> u32 {
        0
    }
}

#[derive(Clone, Default)]
struct Row {
    epoch: Option<Epoch>,
    cancel_requested: bool,
    has_receipt: bool,
}

/// What the database would have.
#[derive(Clone, Default)]
struct Store {
    queue: BTreeMap<Seq, Row>,
    /// The commands whose effects have committed, in that order.
    effects: Vec<Seq>,
    completed: Vec<Seq>,
    canceled: Vec<Seq>,
    /// The attempts that were charged, and the runs that called for one: those that succeeded or failed, and counted.
    attempts: u32,
    counted_runs: u32,
}

impl Store {
    /// A run's result is the effects that it saw. They must be exactly those that have committed before its own.
    fn add_effects(&mut self, step: &Step) {
        assert_eq!(step.end.result(), Some(&*format!("{:?}", self.effects)), "the run saw another past");
        assert_eq!(self.queue.keys().next(), Some(&step.seq), "it passed a command that has not ended");
        assert!(!self.effects.contains(&step.seq) && !self.canceled.contains(&step.seq));
        self.effects.push(step.seq);
    }

    /// Applies all the steps, or gives the index of the first that is fenced out.
    fn settle(&mut self, endings: &[Ending]) -> Result<(), usize> {
        let mut after = self.clone();
        for (index, Ending { step, .. }) in endings.iter().enumerate() {
            let is_cancel = matches!(step.end, End::Canceled { .. });
            let fits = |row: &&Row| {
                (row.epoch, row.cancel_requested, row.has_receipt) == (step.fence, is_cancel, step.has_receipt)
            };
            after.queue.get(&step.seq).filter(fits).ok_or(index)?;
            assert_eq!(after.queue.keys().next(), Some(&step.seq), "only a head can take a step");
            after.attempts += step.attempts;
            let stays_with = match step.end {
                End::Completed(_) => {
                    if !step.has_receipt {
                        after.add_effects(step);
                    }
                    after.completed.push(step.seq);
                    after.counted_runs += 1;
                    None
                }
                End::Rejected(_) | End::Failed { .. } => {
                    after.counted_runs += 1;
                    None
                }
                End::Canceled { .. } | End::Withdrawn | End::Park(_) => None,
                End::Wait { reason, .. } => {
                    after.counted_runs += u32::from(reason == WaitReason::Retry);
                    Some(None)
                }
                End::Release => Some(None),
                End::Keep { epoch, .. } => Some(Some(epoch)),
            };
            match stays_with {
                Some(epoch) => after.queue.insert(step.seq, Row { epoch, ..Row::default() }),
                None => after.queue.remove(&step.seq),
            };
        }
        *self = after;
        Ok(())
    }

    fn write_receipt(&mut self, epoch: Epoch, step: &Step) -> bool {
        let row = self.queue.get_mut(&step.seq).filter(|row| row.epoch == Some(epoch) && !row.cancel_requested);
        let Some(row) = row else { return false };
        assert!(!std::mem::replace(&mut row.has_receipt, true), "it ran again after its receipt");
        self.add_effects(step);
        true
    }

    fn cancel(&mut self, seq: Seq) {
        let Some(row) = self.queue.get_mut(&seq).filter(|row| !row.has_receipt) else { return };
        row.cancel_requested = true;
        self.canceled.push(seq);
        if row.epoch.is_none() {
            self.queue.remove(&seq);
        }
    }

    /// What another worker does about the head's lease once that has expired.
    fn take_over(&mut self) {
        let Some(mut head) = self.queue.first_entry() else { return };
        if head.get().has_receipt {
            self.completed.push(head.remove_entry().0);
            (self.attempts, self.counted_runs) = (self.attempts + 1, self.counted_runs + 1);
        } else if head.get().cancel_requested {
            head.remove();
        } else {
            head.get_mut().epoch = None;
        }
    }

    fn claim(&mut self, random: &mut Rng) -> Option<Worker> {
        let epoch = Epoch(random.i64(..));
        self.queue.values_mut().next().filter(|head| head.epoch.is_none())?.epoch = Some(epoch);
        let commands = self.queue.keys().copied().take(random.usize(1..8)).collect();
        let turn = Turn::new(epoch, Some(Lane(1)), commands);
        Some(Worker {
            turn,
            epoch,
            known: self.effects.clone(),
            running: None,
            must_stop: false,
            may_leave_lease: false,
        })
    }
}

/// The holder of one lease, which it may have lost without knowing.
struct Worker {
    turn: Turn<Seq>,
    epoch: Epoch,
    /// The effects that it knows to have committed.
    known: Vec<Seq>,
    /// What the run that is under way has seen.
    running: Option<String>,
    must_stop: bool,
    /// Only a lost reply excuses a turn that ends with its lease still in the store.
    may_leave_lease: bool,
}

/// How often each path was taken.
type Paths = BTreeMap<&'static str, u32>;

impl Worker {
    /// Returns whether the turn goes on.
    fn act(&mut self, store: &mut Store, random: &mut Rng, paths: &mut Paths) -> bool {
        let mut path = |name| *paths.entry(name).or_default() += 1;
        if self.running.is_some() && self.turn.is_ahead() && random.bool() {
            let endings = self.turn.commit_now();
            path(self.commit(endings, store, random));
            return true;
        }
        if let Some(seen) = self.running.take() {
            self.finish_run(seen, store, random);
            return true;
        }
        self.must_stop |= random.u8(..20) == 0;
        let start = [Start::Now, Start::Now, Start::Now, Start::AfterCommit][random.usize(..4)];
        match self.turn.next(if self.must_stop { Start::Never } else { start }) {
            Action::Run => {
                assert!(!self.must_stop && self.turn.uncommitted().all(|(_, ending)| !ending.has_sql()));
                path(if self.turn.is_ahead() { "ran ahead" } else { "ran" });
                let ahead = self.turn.uncommitted().filter(|(_, ending)| ending.step.end.result().is_some());
                let seen: Vec<Seq> = self.known.iter().copied().chain(ahead.map(|(seq, _)| *seq)).collect();
                self.running = Some(format!("{seen:?}"));
            }
            Action::Conclude(..) => self.fail(random),
            Action::CommitAlone(ending) => {
                path("committed alone");
                self.write_receipt(ending.step, store);
            }
            Action::Commit(endings) => path(self.commit(endings, store, random)),
            Action::AwaitTransaction => unreachable!("no lease is lent here"),
            Action::Over => {
                assert!(self.may_leave_lease || store.queue.values().all(|row| row.epoch != Some(self.epoch)));
                return false;
            }
        }
        true
    }

    fn finish_run(&mut self, seen: String, store: &mut Store, random: &mut Rng) {
        let mut ending = Ending::from(Step { attempts: 1, ..self.turn.step(End::Completed(Some(seen))) });
        match random.u8(..10) {
            0 | 1 => self.fail(random),
            // A handler gets its own transaction only when all in front of it have committed.
            2 if !self.turn.is_ahead() => self.write_receipt(ending.step, store),
            kind => {
                let sql = [(3, "insert into t"), (4, "set local role app")].into_iter().find(|(n, _)| *n == kind);
                if let Some((_, sql)) = sql {
                    ending.effects.add_statement(Statement::new(sqlx::query(sql)).unwrap()).unwrap();
                }
                self.turn.end(ending);
            }
        }
    }

    fn write_receipt(&mut self, step: Step, store: &mut Store) {
        assert!(!self.turn.is_ahead());
        if store.write_receipt(self.epoch, &step) {
            self.turn.end(Step { has_receipt: true, ..step }.into());
        } else {
            self.must_stop = true;
        }
    }

    fn fail(&mut self, random: &mut Rng) {
        let wait = |reason| End::Wait { reason, delay: Duration::ZERO, note: None, refused: false, cause: None };
        let (attempts, end) = match random.u8(..5) {
            0 => (1, End::Rejected("no".into())),
            1 => (
                1,
                End::Failed {
                    cause: ackwell_messages::failure::Cause::invalid("boom"),
                    token: uuid::Uuid::nil(),
                    hold: random.bool(),
                },
            ),
            2 => (1, wait(WaitReason::Retry)),
            3 => (0, wait(WaitReason::Later)),
            // A conflict, after which it runs again under the same lease.
            _ => return,
        };
        self.turn.end(Step { attempts, ..self.turn.step(end) }.into());
    }

    fn commit(&mut self, endings: Vec<Ending>, store: &mut Store, random: &mut Rng) -> &'static str {
        assert!(endings.iter().all(|ending| !ending.effects.needs_own_transaction));
        let index = random.usize(..endings.len());
        let Ending { step, effects } = &endings[index];
        let (path, verdict) = match random.u8(..12) {
            0 if index > 0 => ("split", Verdict::Refused(index, Refusal::Split)),
            1 | 2 if !effects.statements.is_empty() => ("sent off alone", Verdict::Refused(index, Refusal::Alone)),
            3 | 4 if step.end.result().is_some() && !step.has_receipt => {
                ("rewound", Verdict::Refused(index, Refusal::Problem(Problem::Failed(Cause::invalid("refused")))))
            }
            5 if random.u8(..4) == 0 => {
                let _ = store.settle(&endings);
                self.may_leave_lease = true;
                (
                    "lost the reply",
                    if random.bool() { Verdict::Abandoned } else { Verdict::Refused(0, Refusal::FencedOut) },
                )
            }
            _ => match store.settle(&endings) {
                Ok(()) => ("committed", Verdict::Committed),
                Err(0) => ("lost the head", Verdict::Refused(0, Refusal::FencedOut)),
                Err(index) => ("lost a follower", Verdict::Refused(index, Refusal::FencedOut)),
            },
        };
        let answer = self.turn.answer(endings, verdict);
        let completed = answer.committed.iter().filter(|(_, ending)| ending.step.end.result().is_some());
        self.known.extend(completed.map(|(seq, _)| *seq));
        self.running.take_if(|_| !answer.run_counts);
        path
    }
}

fn history(seed: u64, paths: &mut Paths) {
    let mut random = Rng::with_seed(seed);
    let count = random.i64(1..=6);
    let mut store = Store { queue: (1..=count).map(|n| (Seq(n), Row::default())).collect(), ..Store::default() };
    let mut workers: Vec<Worker> = Vec::new();
    for _ in 0..10_000 {
        workers.extend(store.claim(&mut random));
        if store.queue.is_empty() && workers.is_empty() {
            assert!(store.effects.is_sorted() && store.effects == store.completed);
            assert_eq!(store.attempts, store.counted_runs, "waiting has cost an attempt");
            return;
        }
        match random.u8(..40) {
            0 => store.cancel(Seq(random.i64(1..=count))),
            1 => store.take_over(),
            _ if workers.is_empty() => store.take_over(),
            _ => {
                let index = random.usize(..workers.len());
                if random.u8(..100) == 0 || !workers[index].act(&mut store, &mut random, paths) {
                    workers.swap_remove(index);
                }
            }
        }
    }
    panic!("the commands never end");
}

#[test]
fn effects_commit_once_and_in_order_and_waiting_is_free_in_every_history() {
    let mut paths = Paths::new();
    for seed in 0..HISTORIES {
        let passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| history(seed, &mut paths)));
        assert!(passed.is_ok(), "seed {seed}");
    }
    assert!(paths.len() == 10 && paths.values().all(|count| *count > 1000), "{paths:?}");
}
