//! The one place where a task's entries are appended, and where everyone is told of them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bid_core::config::Config;
use bid_core::flow::{EffectEvent, StepVerdict};
use bid_core::journal::{Entry, Epoch, Listing};
use bid_core::spec::Spec;
use bid_core::task::{Event, Task};
use bid_core::{Code, Result, TaskId};
use jiff::Timestamp;

use crate::authority::ladders;
use crate::collector::holdings;
use crate::notifier::Notification;
use crate::tasks::{Handle, Writer};
use crate::{Runner, blocking, crash};

impl Runner {
    pub fn create(&self, id: TaskId, spec: Spec) -> Result<Arc<Handle>> {
        let at = Timestamp::now();
        let mut task = Task::new(id, spec.clone(), at);
        let mut entries = vec![Entry { number: 1, at, event: Event::Submitted(Box::new(spec)) }];
        if let Some(event) = task.opening_move() {
            let entry = Entry { number: 2, at, event };
            task.apply(entry.clone());
            entries.push(entry);
        }
        let handle = self.tasks.add(task, |task| {
            let listing = task.routed(Listing { details: Some(task.details(true)), ..task.listing(&[]) });
            self.append(id, 0, None, &entries, listing)?;
            self.records.write_brief(task);
            Ok(())
        })?;
        self.announce_entry(&handle);
        Ok(handle)
    }

    /// Appends the events that `decide` gives for the task as it is now. They take effect only once they are on disk.
    /// If another Runner appends first, `decide` is asked again.
    pub fn record(&self, handle: &Handle, mut decide: impl FnMut(&Task) -> Result<Vec<Event>>) -> Result<()> {
        self.record_at(handle, |task, _| decide(task))
    }

    /// Like [`record`](Self::record), for a decision that rests on the time that its entries will bear.
    pub fn record_at(&self, handle: &Handle, decide: impl FnMut(&Task, Timestamp) -> Result<Vec<Event>>) -> Result<()> {
        self.record_in(None, handle, decide)
    }

    /// Likewise, for a driver. It is refused if the task has changed hands since `epoch`.
    pub fn record_in(
        &self,
        epoch: Option<Epoch>,
        handle: &Handle,
        mut decide: impl FnMut(&Task, Timestamp) -> Result<Vec<Event>>,
    ) -> Result<()> {
        blocking(|| {
            let mut writer = handle.writer()?;
            loop {
                let at = Timestamp::now();
                let events = decide(&handle.task(), at)?;
                if events.is_empty() {
                    return Ok(());
                }
                match self.commit(epoch, handle, &mut writer, events, at) {
                    Err(error) if error.code == Code::Conflict && self.cluster.is_some() => {
                        self.catch_up(handle, &writer)?
                    }
                    committed => return committed,
                }
            }
        })
    }

    fn commit(
        &self,
        epoch: Option<Epoch>,
        handle: &Handle,
        writer: &mut Writer,
        events: Vec<Event>,
        at: Timestamp,
    ) -> Result<()> {
        let (mut task, stops) = (handle.task(), events.iter().any(Event::is_news));
        let is_denied = events.iter().any(
            |event| matches!(event, Event::Effect(EffectEvent::Ended { ending, .. }) if ending.verdict == StepVerdict::Denied),
        );
        let (mut listing, revision) = (task.listing(&events), task.revision);
        let _change = (listing.state != <&str>::from(task.state)).then(|| self.tasks.begin_change(handle.id));
        let entries: Vec<_> = (revision + 1..).zip(events).map(|(number, event)| Entry { number, at, event }).collect();
        let stays_active = task.state.is_active() && !stops;
        if stays_active && task.spec.mobility.is_none() {
            self.append(handle.id, revision, epoch, &entries, listing)?;
            drop(task);
            writer.apply(entries);
            self.queue.note_limit(&handle.task());
        } else {
            // Readers see the new state only afterwards, so that whoever sees the task stopped finds its report.
            let changed = Arc::make_mut(&mut task);
            entries.iter().for_each(|entry| changed.apply(entry.clone()));
            let view = (!task.state.is_active()).then(|| task.view());
            if !stays_active {
                listing.summary = view.as_ref().map(|view| self.summaries.of(view)).transpose()?;
                listing.details = Some(task.details(false));
            }
            if task.spec.mobility.is_some() && !handle.holder().is_elsewhere {
                self.share_objects(&task, writer)?;
            }
            let listing = task.routed(listing);
            let goes_home = listing.routing.goes_home;
            self.append(handle.id, revision, epoch, &entries, listing)?;
            if let Some(view) = &view {
                self.records.write_report(&task, view);
            }
            self.queue.note_limit(&task);
            writer.replace(task);
            if goes_home && let Ok(holder) = self.journal.holder(handle.id) {
                handle.set_holder(holder);
            }
        }
        if (stops || is_denied)
            && let Err(error) = ladders::judge(self, &handle.task())
        {
            tracing::warn!(task = %handle.id, %error, "will be counted on its ladder when that is next used");
        }
        if stops {
            self.announce_stop(&handle.task());
        }
        self.announce_entry(handle);
        Ok(())
    }

    fn announce_entry(&self, handle: &Handle) {
        if self.publishes_entries.load(Ordering::Relaxed) {
            self.publication.send_replace(handle.read(|task| task.spec.own_variables()));
        }
        self.note_change();
    }

    /// Whatever the task's entries are about to name must be where the next Runner can find it.
    fn share_objects(&self, task: &Task, writer: &mut Writer) -> Result<()> {
        let (holdings, shared) = (holdings(task), writer.shared.get_or_insert_default());
        let new =
            shared.beyond(&self.objects, &[holdings.changed, holdings.only_copies].concat(), &holdings.snapshots)?;
        self.objects.share(task.id, &Vec::from_iter(new.objects.iter().copied()))?;
        shared.extend(new);
        Ok(())
    }

    /// Learns what other Runners have done to the task. It waits for the task's writer only if there are new entries.
    pub fn refresh(&self, handle: &Handle) -> Result<()> {
        blocking(|| {
            let (holder, revision) = (self.journal.holder(handle.id)?, self.journal.revision(handle.id)?);
            if revision > handle.task().revision {
                self.catch_up(handle, &handle.writer()?)?;
            }
            handle.set_holder(holder);
            Ok(())
        })
    }

    fn catch_up(&self, handle: &Handle, writer: &Writer) -> Result<()> {
        match self.journal.entries(handle.id, handle.task().revision, u32::MAX) {
            Ok(entries) => writer.apply(entries),
            // The entry of a deletion has no content.
            Err(error) => return self.journal.resolve(handle.id.into()).and(Err(error)),
        }
        self.queue.note_limit(&handle.task());
        Ok(())
    }

    fn append(
        &self,
        id: TaskId,
        revision: u32,
        epoch: Option<Epoch>,
        entries: &[Entry<Event>],
        listing: Listing,
    ) -> Result<()> {
        crash::point();
        self.journal.append(id, revision, epoch, entries, listing)?;
        crash::point();
        Ok(())
    }

    pub fn notify_desktop(&self, task: &Task) {
        if let Some(notification) = Notification::of(task) {
            self.notifications.send(notification).ok();
        }
    }

    fn announce_stop(&self, task: &Task) {
        if task.state.is_final() {
            self.tasks.forget_secrets(task.id);
        }
        if !task.is_away() {
            self.notify_desktop(task);
        }
        if let Err(error) = self.tell_users_programs(task) {
            tracing::warn!(task = %task.id, %error, "could not queue its notifications");
        }
        self.stops.send((task.id, task.revision)).ok();
    }

    /// Hands a stop to whatever the config names: the publisher of checkpoints, a command and a webhook.
    fn tell_users_programs(&self, task: &Task) -> Result<()> {
        let config = Config::load(&self.home.config)?;
        if !config.audit.publish.is_empty() {
            self.publication.send_replace(task.spec.own_variables());
        }
        if task.state.is_active() { Ok(()) } else { self.post_notifications(task, &config.notifications) }
    }
}
