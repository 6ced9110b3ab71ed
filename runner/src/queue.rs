//! Who may run now. Work on overlapping folders takes turns, in the order that it arrived.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bid_core::TaskId;
use bid_core::api::Wait;
use bid_core::spec::Spec;
use bid_core::task::Task;
use jiff::Timestamp;
use tokio::sync::watch;

use crate::lock;

#[derive(Clone, PartialEq)]
pub struct Need {
    task: Option<TaskId>,
    folder: PathBuf,
    slot: bool,
    /// The executors that serve only so many tasks at once.
    limited: Vec<(String, usize)>,
    parent: Option<TaskId>,
    /// Every executor with a role.
    executors: Vec<String>,
    may_move: bool,
}

/// A usage limit that one task has met, and that others need not meet in turn.
struct Limit {
    met_by: TaskId,
    executor: String,
    until: Timestamp,
}

impl Need {
    pub fn to_run(task: &Task) -> Self {
        let Task { id, spec, .. } = task;
        let limit = |executor: &bid_core::config::Executor| Some((executor.name.clone(), executor.max_parallel?.get()));
        let limited = spec.team.members().into_iter().filter_map(limit).collect();
        let executors = spec.team.members().iter().map(|executor| executor.name.clone()).collect();
        let (folder, may_move) = (spec.workdir().into(), spec.mobility.is_some());
        Self { task: Some(*id), folder, slot: true, limited, parent: spec.parent, executors, may_move }
    }

    /// For an undo or an apply, which write to the project itself.
    pub fn to_patch(id: TaskId, spec: &Spec, caller: Option<TaskId>) -> Self {
        Self {
            task: Some(id),
            folder: spec.dir.clone(),
            slot: false,
            limited: Vec::new(),
            parent: caller,
            executors: Vec::new(),
            may_move: false,
        }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.folder.starts_with(&other.folder) || other.folder.starts_with(&self.folder)
    }
}

struct QueueEntry {
    number: u64,
    need: Need,
    granted: watch::Sender<bool>,
}

#[derive(Default)]
struct QueueState {
    max_parallel: usize,
    issued: u64,
    running: Vec<QueueEntry>,
    waiting: VecDeque<QueueEntry>,
    limits: Vec<Limit>,
    on_free_slot: Option<Box<dyn Fn() + Send>>,
}

#[derive(Default)]
pub struct Queue(Arc<Mutex<QueueState>>);

/// A place in the queue, and then the right to work. Dropping it gives up either.
pub struct Ticket {
    state: Arc<Mutex<QueueState>>,
    number: u64,
    granted: watch::Receiver<bool>,
    pub need: Need,
}

impl Queue {
    pub fn set_max_parallel(&self, max_parallel: usize) {
        let mut state = lock(&self.0);
        if std::mem::replace(&mut state.max_parallel, max_parallel) < max_parallel {
            state.advance();
        }
    }

    pub fn on_free_slot(&self, tell: impl Fn() + Send + 'static) {
        lock(&self.0).on_free_slot = Some(Box::new(tell));
    }

    /// How many more tasks it has slots for. One that waits here counts only if it could have gone to another Runner.
    pub fn room(&self) -> usize {
        let state = lock(&self.0);
        let waiting = state.waiting.iter().filter(|entry| entry.need.may_move).count();
        state.max_parallel.saturating_sub(waiting + state.running.iter().filter(|entry| entry.need.slot).count())
    }

    pub fn join(&self, need: Need) -> Ticket {
        let mut state = lock(&self.0);
        let (entry, ticket) = self.issue(&mut state, need);
        state.waiting.push_back(entry);
        // Nothing has changed for those ahead of it, unless it starts and lends to them.
        if state.may_run(state.waiting.len() - 1) {
            state.advance();
        }
        ticket
    }

    /// For work that was already running when the Runner started.
    pub fn reclaim(&self, need: Need) -> Ticket {
        let mut state = lock(&self.0);
        let (entry, ticket) = self.issue(&mut state, need);
        state.admit(entry);
        ticket
    }

    /// Holds an executor's queue while `task` is stopped at its usage limit: until that ends, or the user moves it on.
    pub fn note_limit(&self, task: &Task) {
        let mut state = lock(&self.0);
        let was_held = state.limits.extract_if(.., |limit| limit.met_by == task.id).collect::<Vec<_>>().pop();
        match (task.limit.clone(), was_held) {
            (Some((executor, until)), _) if until > Timestamp::now() => {
                state.limits.push(Limit { met_by: task.id, executor, until });
                let state = self.0.clone();
                tokio::spawn(async move {
                    crate::driver::sleep_until(until).await;
                    let mut state = lock(&state);
                    state.limits.retain(|limit| limit.until > until);
                    state.advance();
                });
            }
            (_, Some(lifted)) => {
                // The user's word that one may go on is good for all that met the same limit.
                state.limits.retain(|limit| limit.executor != lifted.executor || task.state.is_final());
                state.advance();
            }
            _ => {}
        }
    }

    pub fn limit_on(&self, task: TaskId) -> Option<Wait> {
        let state = lock(&self.0);
        state.limits.first()?;
        let limit = state.limit_on(&state.waiting.iter().find(|entry| entry.need.task == Some(task))?.need)?;
        Some(Wait::Limit { executor: limit.executor.clone(), until: limit.until, met_by: limit.met_by })
    }

    /// The running task whose folder or executor `task` is waiting for.
    pub fn ahead_of(&self, task: TaskId) -> Option<TaskId> {
        let state = lock(&self.0);
        let need = &state.waiting.iter().find(|entry| entry.need.task == Some(task))?.need;
        let shares =
            |other: &Need| other.overlaps(need) || other.limited.iter().any(|executor| need.limited.contains(executor));
        state.running.iter().find(|entry| shares(&entry.need))?.need.task
    }

    fn issue(&self, state: &mut QueueState, need: Need) -> (QueueEntry, Ticket) {
        state.issued += 1;
        let (number, (sender, granted)) = (state.issued, watch::channel(false));
        (
            QueueEntry { number, need: need.clone(), granted: sender },
            Ticket { state: self.0.clone(), number, granted, need },
        )
    }
}

impl QueueState {
    fn admit(&mut self, entry: QueueEntry) {
        entry.granted.send_replace(true);
        self.running.push(entry);
    }

    fn limit_on(&self, need: &Need) -> Option<&Limit> {
        self.limits.iter().filter(|limit| need.executors.contains(&limit.executor)).max_by_key(|limit| limit.until)
    }

    fn advance(&mut self) {
        let mut position = 0;
        while position < self.waiting.len() {
            match self.may_run(position).then(|| self.waiting.remove(position)).flatten() {
                Some(entry) => self.admit(entry),
                None => position += 1,
            }
        }
    }

    /// A task borrows the folder and the slot of the running tasks that dispatched it, which may be waiting for it.
    fn may_run(&self, position: usize) -> bool {
        let need = &self.waiting[position].need;
        let running = || self.running.iter().map(|entry| &entry.need);
        let parent_of = |child: &Need| running().find(|other| child.parent.is_some() && other.task == child.parent);
        let lenders: Vec<_> =
            std::iter::successors(parent_of(need), |child| parent_of(child)).map(|lender| lender.task).collect();
        let others = || running().filter(|other| !lenders.contains(&other.task));
        let has_room = |(name, limit): &(String, usize)| {
            others().filter(|other| other.limited.iter().any(|used| used.0 == *name)).count() < *limit
        };
        let is_first_in_line =
            |earlier: &QueueEntry| earlier.need.overlaps(need) && self.limit_on(&earlier.need).is_none();
        let overtakes = || self.waiting.iter().take(position).any(is_first_in_line);
        self.limit_on(need).is_none()
            && (!need.slot || others().filter(|other| other.slot).count() < self.max_parallel)
            && !others().any(|other| other.overlaps(need))
            && need.limited.iter().all(has_room)
            && (!lenders.is_empty() || !overtakes())
    }
}

impl Ticket {
    pub fn is_granted(&self) -> bool {
        *self.granted.borrow()
    }

    pub async fn granted(&mut self) {
        self.granted.wait_for(|granted| *granted).await.ok();
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        state.running.retain(|entry| entry.number != self.number);
        state.waiting.retain(|entry| entry.number != self.number);
        state.advance();
        state.on_free_slot.iter().for_each(|tell| tell());
    }
}

#[cfg(test)]
mod tests {
    use bid_core::TaskCode;

    use super::*;

    fn need(number: u32, folder: &str) -> Need {
        Need {
            task: Some(TaskCode::nth(number).first()),
            folder: folder.into(),
            slot: true,
            limited: Vec::new(),
            parent: None,
            executors: Vec::new(),
            may_move: false,
        }
    }

    fn with_slots(slots: usize) -> Queue {
        let queue = Queue::default();
        queue.set_max_parallel(slots);
        queue
    }

    fn granted(tickets: &[Ticket]) -> Vec<bool> {
        tickets.iter().map(Ticket::is_granted).collect()
    }

    #[test]
    fn overlapping_folders_take_turns_in_order_and_others_pass() {
        let queue = with_slots(4);
        let mut tickets =
            Vec::from([(1, "/a/b"), (2, "/a"), (3, "/a/c"), (4, "/ab")].map(|(n, folder)| queue.join(need(n, folder))));
        assert_eq!(granted(&tickets), [true, false, false, true]);
        tickets.remove(0);
        assert_eq!(granted(&tickets), [true, false, true]);
    }

    #[test]
    fn slots_and_executor_limits_hold() {
        let queue = with_slots(2);
        let local = |number, folder| Need { limited: vec![("local".into(), 1)], ..need(number, folder) };
        let tickets = [local(1, "/a"), local(2, "/b"), need(3, "/c"), need(4, "/d")].map(|need| queue.join(need));
        assert_eq!(granted(&tickets), [true, false, true, false]);
    }

    #[test]
    fn a_dispatched_task_borrows_from_its_parent() {
        let queue = with_slots(1);
        let child = |number, parent| Need { parent: need(parent, "").task, ..need(number, "/a") };
        let tickets =
            [need(1, "/a"), need(2, "/a"), child(3, 1), child(4, 1), child(5, 3)].map(|need| queue.join(need));
        assert_eq!(granted(&tickets), [true, false, true, false, true]);
    }
}
