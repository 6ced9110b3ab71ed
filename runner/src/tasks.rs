//! Tasks in memory. A reader gets the task as of its last entry, and never waits for a writer or for the disk.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use bid_core::api::Wait;
use bid_core::config::Variables;
use bid_core::journal::{Entry, Epoch, Holder, Journal};
use bid_core::outcome::State;
use bid_core::run::Progress;
use bid_core::snapshot::Reach;
use bid_core::spec::Spec;
use bid_core::task::{Event, Task};
use bid_core::{Code, Error, Result, TaskId};
use tokio::sync::watch;

use crate::live::Draft;
use crate::{blocking, lock};

/// Where a task's handle is found. It is locked while the task is replayed, which holds up no other task.
type Slot = Arc<Mutex<Weak<Handle>>>;

/// A task stays in memory while anything holds its handle, and there is never more than one handle.
pub struct Tasks {
    journal: Arc<Journal>,
    slots: Mutex<HashMap<TaskId, Slot>>,
    /// Tasks whose state in the journal's index may be ahead of their handles.
    changing: Mutex<HashSet<TaskId>>,
    secrets: Mutex<HashMap<TaskId, Variables>>,
}

pub struct Handle {
    pub id: TaskId,
    current: Mutex<Arc<Task>>,
    /// It guards what has been put in a shared store for the task.
    writing: Mutex<Option<Box<Reach>>>,
    holder: Mutex<Holder>,
    /// What it waits for, where the journal cannot know.
    waiting: Mutex<Option<Wait>>,
    progress: Mutex<Option<Box<Progress>>>,
    pub draft: watch::Sender<Draft>,
    changed: watch::Sender<()>,
    deleted: AtomicBool,
    /// Held by whoever is acting on the world for this task.
    pub turn: tokio::sync::Mutex<()>,
}

/// The sole right to change a task, or the files that are kept for it.
pub struct Writer<'a> {
    handle: &'a Handle,
    pub shared: MutexGuard<'a, Option<Box<Reach>>>,
}

pub struct StateChange<'a> {
    tasks: &'a Tasks,
    id: TaskId,
}

impl Drop for StateChange<'_> {
    fn drop(&mut self) {
        lock(&self.tasks.changing).remove(&self.id);
    }
}

impl Handle {
    fn new(task: Task, holder: Holder) -> Arc<Self> {
        Arc::new(Self {
            id: task.id,
            current: Mutex::new(Arc::new(task)),
            writing: Mutex::default(),
            holder: Mutex::new(holder),
            waiting: Mutex::default(),
            progress: Mutex::default(),
            draft: watch::Sender::default(),
            changed: watch::Sender::default(),
            deleted: AtomicBool::new(false),
            turn: tokio::sync::Mutex::default(),
        })
    }

    pub fn task(&self) -> Arc<Task> {
        lock(&self.current).clone()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Task) -> T) -> T {
        look(&self.task())
    }

    /// Waits for the task's other writers, so it must be called within [`blocking`].
    pub fn writer(&self) -> Result<Writer<'_>> {
        let writing = lock(&self.writing);
        if self.is_deleted() {
            return Err(Error::new(Code::UnknownTask, format!("{} was deleted", self.id), "Submit a new task."));
        }
        Ok(Writer { handle: self, shared: writing })
    }

    pub fn holder(&self) -> Holder {
        lock(&self.holder).clone()
    }

    /// Passes over one that is older than the one it has.
    pub fn set_holder(&self, holder: Holder) {
        let mut known = lock(&self.holder);
        if holder.epoch > known.epoch {
            *known = holder;
            drop(known);
            self.announce();
        }
    }

    /// Returns once the task has changed hands since `epoch`.
    pub async fn moved_on_from(&self, epoch: Epoch) {
        self.changes().wait_for(|()| lock(&self.holder).epoch != epoch).await.ok();
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted.load(Ordering::Relaxed)
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Wakes those who follow it, for a change that is in no entry of its own.
    pub fn announce(&self) {
        self.changed.send_replace(());
    }

    pub async fn until(&self, holds: impl Fn(&Task) -> bool) {
        self.changes().wait_for(|()| self.read(&holds)).await.ok();
    }

    pub fn waiting(&self) -> Option<Wait> {
        lock(&self.waiting).clone()
    }

    /// How its present run is doing.
    pub fn progress(&self) -> Option<Progress> {
        lock(&self.progress).as_deref().cloned()
    }

    /// Returns whether that is news.
    pub fn set_progress(&self, progress: Progress) -> bool {
        let progress = (progress != Progress::default()).then(|| Box::new(progress));
        let is_news = std::mem::replace(&mut *lock(&self.progress), progress.clone()) != progress;
        if is_news {
            self.changed.send_replace(());
        }
        is_news
    }

    pub fn set_waiting(&self, wait: Option<Wait>) {
        if std::mem::replace(&mut *lock(&self.waiting), wait.clone()) != wait {
            self.changed.send_replace(());
        }
    }
}

impl Writer<'_> {
    /// Folds in entries that are on disk. The task is copied only if a reader still has it.
    pub fn apply(&self, entries: Vec<Entry<Event>>) {
        let mut current = lock(&self.handle.current);
        let task = Arc::make_mut(&mut current);
        entries.into_iter().for_each(|entry| task.apply(entry));
        drop(current);
        self.handle.changed.send_replace(());
    }

    pub fn replace(&self, task: Arc<Task>) {
        *lock(&self.handle.current) = task;
        self.handle.changed.send_replace(());
    }

    /// Marks the task as deleted, so that a request that found it earlier cannot write to it.
    pub fn retire(self) {
        self.handle.deleted.store(true, Ordering::Relaxed);
    }
}

impl Tasks {
    pub fn new(journal: Arc<Journal>) -> Self {
        Self { journal, slots: Mutex::default(), changing: Mutex::default(), secrets: Mutex::default() }
    }

    pub fn load(&self, id: TaskId) -> Result<Arc<Handle>> {
        let slot = self.slot(id);
        blocking(|| {
            let mut slot = lock(&slot);
            if let Some(handle) = slot.upgrade().filter(|handle| !handle.is_deleted()) {
                return Ok(handle);
            }
            // In this order, so that a task which has just become ours comes with all of its entries.
            let holder = self.journal.holder(id)?;
            let handle = Handle::new(self.replay(id)?, holder);
            *slot = Arc::downgrade(&handle);
            Ok(handle)
        })
    }

    /// The task's handle, if something holds it and nobody is loading it just now.
    pub fn in_memory(&self, id: TaskId) -> Option<Arc<Handle>> {
        let slot = lock(&self.slots).get(&id)?.clone();
        slot.try_lock().ok()?.upgrade().filter(|handle| !handle.is_deleted())
    }

    /// Likewise, but it waits for whoever is loading it, who may have read less than the caller knows to be there.
    pub fn once_loaded(&self, id: TaskId) -> Option<Arc<Handle>> {
        let slot = lock(&self.slots).get(&id)?.clone();
        lock(&slot).upgrade().filter(|handle| !handle.is_deleted())
    }

    /// Wakes those who follow a task that another Runner has.
    pub fn announce_all(&self) {
        let ids = Vec::from_iter(lock(&self.slots).keys().copied());
        let handles = ids.into_iter().filter_map(|id| self.in_memory(id));
        handles.filter(|handle| handle.holder().is_elsewhere).for_each(|handle| handle.announce());
    }

    /// Newest first. A read that follows never shows a task in an earlier state than the list had it in.
    pub fn list(&self, state: Option<State>, before: Option<TaskId>, limit: u32) -> Result<Vec<TaskId>> {
        let ids = self.journal.list(state.map(Into::into), before, limit)?;
        let changing = lock(&self.changing).clone();
        for handle in changing.into_iter().filter_map(|id| self.in_memory(id)) {
            // The commit is already synced, so this waits only for the writer to publish it.
            if self.journal.revision(handle.id)? > handle.task().revision {
                drop(lock(&handle.writing));
            }
        }
        Ok(ids)
    }

    /// Marks a task's state as changing, from before its commit until the result is dropped.
    pub fn begin_change(&self, id: TaskId) -> StateChange<'_> {
        lock(&self.changing).insert(id);
        StateChange { tasks: self, id }
    }

    /// Loads the task, unless it is damaged or has been deleted. Work on many tasks passes over such a one.
    pub fn load_if_readable(&self, id: TaskId) -> Result<Option<Arc<Handle>>> {
        match self.load(id) {
            Err(error) if matches!(error.code, Code::JournalDamaged | Code::UnknownTask) => Ok(None),
            loaded => loaded.map(Some),
        }
    }

    pub fn readable(&self, ids: Vec<TaskId>) -> Result<Vec<Arc<Handle>>> {
        ids.into_iter().filter_map(|id| self.load_if_readable(id).transpose()).collect()
    }

    /// Adds a new task once `store` has written it. A request that finds it in the journal sooner waits for that.
    pub fn add(&self, task: Task, store: impl FnOnce(&Task) -> Result<()>) -> Result<Arc<Handle>> {
        let slot = self.slot(task.id);
        let mut slot = lock(&slot);
        store(&task)?;
        let holder = Holder { runner: task.spec.runner.clone(), ..Holder::default() };
        let handle = Handle::new(task, holder);
        *slot = Arc::downgrade(&handle);
        Ok(handle)
    }

    fn slot(&self, id: TaskId) -> Slot {
        let mut slots = lock(&self.slots);
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || lock(slot).strong_count() > 0);
        }
        slots.entry(id).or_default().clone()
    }

    fn replay(&self, id: TaskId) -> Result<Task> {
        match self.journal.entries(id, 0, u32::MAX) {
            Ok(entries) => Task::replay(id, entries),
            Err(error) if error.code == Code::JournalDamaged => {
                // A deleted task's entries have lost their content too.
                self.journal.resolve(id.into())?;
                if let Err(error) = self.journal.drop_summary(id) {
                    tracing::warn!(task = %id, %error, "could not drop a damaged task's summary");
                }
                let hint = format!(
                    "Other tasks are not affected. Restore the file from a backup, or give this one up with `bidctl task delete {id}`."
                );
                Err(Error { hint, ..error })
            }
            Err(error) => Err(error),
        }
    }

    /// Keeps, in memory only, those of `variables` that the task needs.
    pub fn keep_secrets(&self, id: TaskId, spec: &Spec, variables: &Variables) {
        let needed = variables.only(spec.secrets());
        lock(&self.secrets).entry(id).or_default().0.extend(needed.0);
    }

    pub fn secrets(&self, id: TaskId) -> Variables {
        lock(&self.secrets).get(&id).cloned().unwrap_or_default()
    }

    pub fn forget_secrets(&self, id: TaskId) {
        lock(&self.secrets).remove(&id);
    }
}
