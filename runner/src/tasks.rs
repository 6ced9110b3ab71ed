//! Tasks in memory, and the one place where entries are appended.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use bid_core::api::{TaskView, Wait};
use bid_core::config::Variables;
use bid_core::journal::{Entry, Listing};
use bid_core::task::{Event, Spec, State, Task};
use bid_core::{Code, Error, Result, TaskId, TaskRef};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::notifier::Notification;
use crate::{Runner, blocking, crash, lock};

/// A task stays in memory while anything holds its handle, and there is never more than one handle.
#[derive(Default)]
pub struct Tasks {
    loaded: Mutex<HashMap<TaskId, Weak<Handle>>>,
    secrets: Mutex<HashMap<TaskId, Variables>>,
}

pub struct Handle {
    pub id: TaskId,
    task: Mutex<Task>,
    /// What it waits for, where the journal cannot know.
    waiting: Mutex<Option<Wait>>,
    changed: watch::Sender<()>,
    deleted: AtomicBool,
    /// Held by whoever is acting on the world for this task.
    pub turn: tokio::sync::Mutex<()>,
}

impl Handle {
    pub fn read<T>(&self, look: impl FnOnce(&Task) -> T) -> T {
        look(&lock(&self.task))
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub async fn until(&self, holds: impl Fn(&Task) -> bool) {
        self.changes().wait_for(|()| self.read(&holds)).await.ok();
    }

    /// A request that found the task before it was deleted must not write to it afterwards.
    pub fn retire(&self) {
        self.deleted.store(true, Ordering::Relaxed);
    }

    pub fn set_waiting(&self, wait: Option<Wait>) {
        if std::mem::replace(&mut *lock(&self.waiting), wait.clone()) != wait {
            self.changed.send_replace(());
        }
    }
}

impl Tasks {
    fn admit(loaded: &mut HashMap<TaskId, Weak<Handle>>, task: Task) -> Arc<Handle> {
        let (waiting, changed, deleted, turn) = Default::default();
        let handle = Arc::new(Handle { id: task.id, task: Mutex::new(task), waiting, changed, deleted, turn });
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, handle| handle.strong_count() > 0);
        }
        loaded.insert(handle.id, Arc::downgrade(&handle));
        handle
    }

    /// Keeps, in memory only, those of `variables` that the task needs.
    pub fn keep_secrets(&self, id: TaskId, spec: &Spec, variables: &Variables) {
        let needed = variables.only(spec.secrets());
        lock(&self.secrets).entry(id).or_default().0.extend(needed.0);
    }

    pub fn secrets(&self, id: TaskId) -> Variables {
        lock(&self.secrets).get(&id).cloned().unwrap_or_default()
    }
}

impl Runner {
    pub fn task(&self, id: TaskId) -> Result<Arc<Handle>> {
        blocking(|| {
            let mut loaded = lock(&self.tasks.loaded);
            if let Some(handle) = loaded.get(&id).and_then(Weak::upgrade) {
                return Ok(handle);
            }
            Ok(Tasks::admit(&mut loaded, Task::replay(id, self.journal.entries(id, 0)?)?))
        })
    }

    pub fn find(&self, task: TaskRef) -> Result<Arc<Handle>> {
        self.task(blocking(|| self.journal.resolve(task))?)
    }

    pub fn create(&self, id: TaskId, spec: Spec) -> Result<Arc<Handle>> {
        let task = Task::new(id, spec.clone(), Timestamp::now());
        let entry = Entry { number: 1, at: task.created, event: Event::Submitted(Box::new(spec)) };
        let handle = Tasks::admit(&mut lock(&self.tasks.loaded), task);
        // Under its lock, so that a request that finds it this early waits for its brief.
        handle.read(|task| self.append(id, &[entry], task.listing(&[])).map(|()| self.write_brief(task)))?;
        self.note_change();
        Ok(handle)
    }

    fn append(&self, id: TaskId, entries: &[Entry], listing: Listing) -> Result<()> {
        crash::point();
        self.journal.append(id, entries, listing).inspect(|()| crash::point())
    }

    /// Appends the events that `decide` gives for the task as it is now. They take effect only once they are on disk.
    pub fn record(&self, handle: &Handle, decide: impl FnOnce(&Task) -> Result<Vec<Event>>) -> Result<()> {
        self.record_at(handle, |task, _| decide(task))
    }

    /// For a decision that rests on the time, which must be the one that its entries bear.
    pub fn record_at(
        &self,
        handle: &Handle,
        decide: impl FnOnce(&Task, Timestamp) -> Result<Vec<Event>>,
    ) -> Result<()> {
        blocking(|| {
            let mut task = lock(&handle.task);
            if handle.deleted.load(Ordering::Relaxed) {
                return Err(Error::new(Code::UnknownTask, format!("{} was deleted", task.id), "Submit a new task."));
            }
            let at = Timestamp::now();
            let events = decide(&task, at)?;
            if events.is_empty() {
                return Ok(());
            }
            let stops = events.iter().any(|event| matches!(event, Event::Stopped { .. }));
            let listing = task.listing(&events);
            let entries: Vec<_> =
                (task.revision + 1..).zip(events).map(|(number, event)| Entry { number, at, event }).collect();
            self.append(handle.id, &entries, listing)?;
            entries.into_iter().for_each(|entry| task.apply(entry));
            if task.state.is_final() {
                lock(&self.tasks.secrets).remove(&handle.id);
            }
            // Still under the lock, so that whoever sees the task stopped finds its report.
            if !task.state.is_active() {
                self.write_report(&task);
            }
            if stops && let Some(news) = Notification::of(&task) {
                self.news.send(news).ok();
            }
            if stops {
                self.publication.send_replace(task.spec.env.clone());
                self.stops.send((task.id, task.revision)).ok();
            }
            // Watchers read the task while they hold the channel.
            drop(task);
            handle.changed.send_replace(());
            self.note_change();
            Ok(())
        })
    }

    pub fn view(&self, handle: &Handle) -> TaskView {
        let mut view = handle.read(Task::view);
        if let Some(wait) = lock(&handle.waiting).clone() {
            view.waiting_on = Some(wait);
        } else if let (State::Pending, Some(Wait::Queue { behind })) = (view.state, &mut view.waiting_on) {
            *behind = self.queue.ahead_of(handle.id);
        }
        view
    }
}
