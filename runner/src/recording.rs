//! The one place where a task's entries are appended, and where everyone is told of them.

use std::sync::Arc;

use bid_core::journal::{Entry, Listing};
use bid_core::spec::Spec;
use bid_core::task::{Event, Task};
use bid_core::{Result, TaskId};
use jiff::Timestamp;

use crate::notifier::Notification;
use crate::tasks::Handle;
use crate::{Runner, blocking, crash};

impl Runner {
    pub fn create(&self, id: TaskId, spec: Spec) -> Result<Arc<Handle>> {
        let task = Task::new(id, spec.clone(), Timestamp::now());
        let entry = Entry { number: 1, at: task.created, event: Event::Submitted(Box::new(spec)) };
        let handle = self.tasks.add(task, |task| {
            self.append(id, 0, &[entry], Listing { details: Some(task.details(true)), ..task.listing(&[]) })?;
            self.records.write_brief(task);
            Ok(())
        })?;
        self.note_change();
        Ok(handle)
    }

    /// Appends the events that `decide` gives for the task as it is now. They take effect only once they are on disk.
    pub fn record(&self, handle: &Handle, decide: impl FnOnce(&Task) -> Result<Vec<Event>>) -> Result<()> {
        self.record_at(handle, |task, _| decide(task))
    }

    /// Like [`record`](Self::record), for a decision that rests on the time that its entries will bear.
    pub fn record_at(
        &self,
        handle: &Handle,
        decide: impl FnOnce(&Task, Timestamp) -> Result<Vec<Event>>,
    ) -> Result<()> {
        blocking(|| {
            let writer = handle.writer()?;
            let (mut task, at) = (handle.task(), Timestamp::now());
            let events = decide(&task, at)?;
            if events.is_empty() {
                return Ok(());
            }
            let stops = events.iter().any(Event::is_news);
            let listing = task.listing(&events);
            let _change = (listing.state != <&str>::from(task.state)).then(|| self.tasks.begin_change(handle.id));
            let entries: Vec<_> =
                (task.revision + 1..).zip(events).map(|(number, event)| Entry { number, at, event }).collect();
            if task.state.is_active() && !stops {
                self.append(handle.id, task.revision, &entries, listing)?;
                drop(task);
                writer.apply(entries);
                self.queue.note_limit(&handle.task());
            } else {
                // Readers see the new state only afterwards, so that whoever sees the task stopped finds its report.
                let revision = task.revision;
                let changed = Arc::make_mut(&mut task);
                entries.iter().for_each(|entry| changed.apply(entry.clone()));
                let summary = self.summaries.of(&task)?;
                self.append(
                    handle.id,
                    revision,
                    &entries,
                    Listing { summary, details: Some(task.details(false)), ..listing },
                )?;
                if !task.state.is_active() {
                    self.records.write_report(&task);
                }
                self.queue.note_limit(&task);
                writer.replace(task);
            }
            if stops {
                self.announce_stop(&handle.task());
            }
            self.note_change();
            Ok(())
        })
    }

    fn append(&self, id: TaskId, revision: u32, entries: &[Entry<Event>], listing: Listing) -> Result<()> {
        crash::point();
        self.journal.append(id, revision, entries, listing)?;
        crash::point();
        Ok(())
    }

    fn announce_stop(&self, task: &Task) {
        if task.state.is_final() {
            self.tasks.forget_secrets(task.id);
        }
        if let Some(notification) = Notification::of(task) {
            self.notifications.send(notification).ok();
        }
        if !task.state.is_active()
            && let Err(error) = self.post_notifications(task)
        {
            tracing::warn!(task = %task.id, %error, "could not queue its notifications");
        }
        self.publication.send_replace(task.spec.own_variables());
        self.stops.send((task.id, task.revision)).ok();
    }
}
