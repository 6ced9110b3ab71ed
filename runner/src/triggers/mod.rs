//! Keeping triggers, and firing them. A firing is its task's key, so the two are on disk together or not at all.

pub mod listener;
pub mod schedules;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bid_core::api::Submission;
use bid_core::journal::Journal;
use bid_core::trigger::{Action, Fired, FiringOutcome, Occasion, Plan, StoredTrigger, Trigger, TriggerView};
use bid_core::{Code, Digest, Error, IoContext, Result, TaskId, read_secret};
use jiff::Timestamp;
use tokio::sync::Notify;

use crate::cluster::offer::Machine;
use crate::commands::submit;
use crate::{Runner, blocking, crash, lock};

pub struct Triggers {
    journal: Arc<Journal>,
    all: Mutex<BTreeMap<String, Arc<StoredTrigger>>>,
    /// Held while a trigger is changed on disk. Readers never wait for it.
    writing: Mutex<()>,
    changed: Notify,
    listener: listener::Listener,
}

fn unknown(name: &str) -> Error {
    Error::new(Code::UnknownTrigger, format!("there is no trigger {name:?}"), "`bidctl trigger list` shows them.")
}

impl Triggers {
    pub fn load(journal: Arc<Journal>) -> Result<Self> {
        let (all, writing, changed, listener) = Default::default();
        let triggers = Self { journal, all, writing, changed, listener };
        for (name, error) in triggers.read()? {
            tracing::error!(trigger = name, %error, "cannot be read, and will not fire");
        }
        Ok(triggers)
    }

    /// Learns what other Runners have done to them.
    pub fn reload(&self) -> Result<()> {
        blocking(|| self.read()).map(drop)
    }

    /// Gives those that cannot be read.
    fn read(&self) -> Result<Vec<(String, Error)>> {
        let (_writing, mut all, mut unreadable) = (lock(&self.writing), BTreeMap::new(), Vec::new());
        for (name, stored) in self.journal.triggers()? {
            match stored {
                Ok(stored) => drop(all.insert(name, Arc::new(stored))),
                Err(error) => unreadable.push((name, error)),
            }
        }
        *lock(&self.all) = all;
        self.changed.notify_one();
        Ok(unreadable)
    }

    pub fn get(&self, name: &str) -> Result<Arc<StoredTrigger>> {
        lock(&self.all).get(name).cloned().ok_or_else(|| unknown(name))
    }

    pub fn all(&self) -> Vec<Arc<StoredTrigger>> {
        lock(&self.all).values().cloned().collect()
    }

    pub fn view(&self, stored: &StoredTrigger) -> TriggerView {
        let mut view = stored.view(self.listener.address());
        let unreadable =
            stored.trigger.secret_files().into_iter().filter_map(|file| blocking(|| read_secret(file)).err());
        view.warnings.extend(unreadable.map(|error| error.message));
        let unsigned = self.listener.last_unsigned(&view.name);
        view.warnings
            .extend(unsigned.map(|at| format!("At {at:.0} a delivery's signature was missing, wrong or too old.")));
        view
    }

    pub fn secret_files(&self) -> Vec<PathBuf> {
        self.all().iter().flat_map(|stored| stored.trigger.secret_files()).cloned().collect()
    }

    /// Stores what `change` makes of the trigger of that name, or of there being none.
    fn put(
        &self,
        name: &str,
        change: impl Fn(Result<StoredTrigger>) -> Result<StoredTrigger>,
    ) -> Result<Arc<StoredTrigger>> {
        blocking(|| {
            let _writing = lock(&self.writing);
            crash::point();
            let stored =
                Arc::new(self.journal.change_trigger(name, |stored| change(stored.ok_or_else(|| unknown(name))))?);
            lock(&self.all).insert(name.into(), stored.clone());
            self.changed.notify_one();
            Ok(stored)
        })
    }

    /// What falls due while it is paused is not made up for.
    pub fn set_paused(&self, name: &str, is_paused: bool) -> Result<Arc<StoredTrigger>> {
        self.put(name, |stored| {
            let stored = stored?;
            let done_until = if stored.is_paused { Timestamp::now().max(stored.done_until) } else { stored.done_until };
            Ok(StoredTrigger { is_paused, done_until, ..stored })
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        blocking(|| {
            let _writing = lock(&self.writing);
            let was_there = self.journal.remove_trigger(name)?;
            lock(&self.all).remove(name);
            was_there.then_some(()).ok_or_else(|| unknown(name))
        })
    }

    /// Keeps a firing's result for `trigger show`, and moves a schedule on.
    fn note(&self, name: &str, fired: Option<Fired>, done_until: Option<Timestamp>) -> Result<()> {
        let noted = self.put(name, |stored| {
            let mut stored = stored?;
            stored.done_until = stored.done_until.max(done_until.unwrap_or(Timestamp::MIN));
            stored.last_task = fired.as_ref().and_then(|fired| fired.id).or(stored.last_task);
            stored.last = fired.clone().or(stored.last);
            Ok(stored)
        });
        noted.map(drop).or_else(|error| if error.code == Code::UnknownTrigger { Ok(()) } else { Err(error) })
    }
}

/// Checks all that can be known of a trigger before it fires, and stores it without the submitter's secrets.
pub fn add(runner: &Arc<Runner>, mut trigger: Trigger) -> Result<Arc<StoredTrigger>> {
    trigger.validate()?;
    for file in trigger.secret_files() {
        if !file.is_absolute() {
            return Err(std::io::Error::other("its path is not absolute")).at("read", file);
        }
        blocking(|| read_secret(file))?;
    }
    if let Action::Start { submission, inputs } = &mut trigger.action {
        submission.env = submission.env.storable();
        let spec = submit::rehearse(runner, submission).map_err(|error| match error.code {
            Code::InvalidSetting if error.message.ends_with("is not set") => {
                Error { hint: "A trigger has no shell to take it from. Give --secret NAME=FILE.".into(), ..error }
            }
            _ => error,
        })?;
        let is_undeclared = |name: &&String| spec.flow().is_some_and(|flow| !flow.definition.input.contains_key(*name));
        if let Some(name) = inputs.keys().find(is_undeclared) {
            let hint = "The file's [input] table names each input, with its default.";
            return Err(Error::new(Code::InvalidFlow, format!("the input `{name}` is not declared"), hint));
        }
        submission.title = spec.title;
    }
    let name = trigger.name.clone();
    runner.triggers.put(&name, |earlier| match earlier {
        Ok(_) => {
            let hint = format!("A definition is frozen. Run `bidctl trigger remove {name}` first.");
            Err(Error::new(Code::Conflict, format!("the trigger {name} exists already"), hint))
        }
        Err(_) => {
            let (trigger, runner) = (trigger.clone(), runner.cluster.as_ref().map(|cluster| cluster.name.clone()));
            Ok(StoredTrigger {
                trigger,
                is_paused: false,
                done_until: Timestamp::now(),
                last_task: None,
                last: None,
                runner,
            })
        }
    })
}

/// Fires for a delivery or for the user. It returns only once the task or the signal is on disk.
pub fn fire_and_note(runner: &Arc<Runner>, trigger: &Trigger, occasion: &Occasion) -> Result<Fired> {
    let fired = fire(runner, trigger, occasion);
    let news = fired.clone().unwrap_or_else(|error| refused(&error));
    // The user who fires it by hand is shown a refusal at once.
    if news.outcome != FiringOutcome::Repeated
        && (fired.is_ok() || !occasion.headers.is_empty())
        && let Err(error) = runner.triggers.note(&trigger.name, Some(news), None)
    {
        tracing::warn!(trigger = trigger.name, %error, "could not note its last firing");
    }
    fired
}

fn fired(outcome: FiringOutcome, id: Option<TaskId>) -> Fired {
    Fired { outcome, at: Timestamp::now(), id, problem: None }
}

fn refused(error: &Error) -> Fired {
    Fired { problem: Some(error.message.clone()), ..fired(FiringOutcome::Refused, None) }
}

/// The Runner that the trigger was added on, unless it is this one.
fn added_elsewhere(runner: &Runner, stored: &StoredTrigger) -> Option<String> {
    stored.runner.clone().filter(|name| runner.cluster.as_ref().is_some_and(|cluster| cluster.name != *name))
}

fn fire(runner: &Arc<Runner>, trigger: &Trigger, occasion: &Occasion) -> Result<Fired> {
    match blocking(|| trigger.plan(occasion))? {
        Plan::Filtered => Ok(fired(FiringOutcome::Filtered, None)),
        Plan::Start(mut submission) => {
            if let Some(name) =
                runner.triggers.get(&trigger.name).ok().and_then(|stored| added_elsewhere(runner, &stored))
            {
                if !submission.may_move() {
                    let message = format!("the trigger {} starts its task on the Runner {name}", trigger.name);
                    return Err(Error::new(
                        Code::Unavailable,
                        message,
                        format!("Fire it on {name}, or add it with --anywhere."),
                    ));
                }
                submission.env = blocking(|| Machine::of_runner(&runner.home))?.env;
            }
            start(runner, &submission)
        }
        Plan::Signal(task, signal) => {
            let (handle, mut outcome) = (runner.find(task)?, FiringOutcome::Signalled);
            runner.record(&handle, |task| {
                let events = task.signal(&signal)?;
                if events.is_empty() {
                    outcome = FiringOutcome::Repeated;
                }
                Ok(events)
            })?;
            Ok(fired(outcome, Some(handle.id)))
        }
    }
}

fn start(runner: &Arc<Runner>, submission: &Submission) -> Result<Fired> {
    let key = Digest::of(submission.key.as_deref().unwrap_or_default());
    let earlier = || blocking(|| runner.journal.with_key(key));
    let id = match earlier()? {
        Some(id) => id,
        // Two deliveries of one key may both have come this far. Admission lets only one through.
        None => match submit::submit_if_new(runner, submission) {
            Ok(Some(handle)) => return Ok(fired(FiringOutcome::Started, Some(handle.id))),
            other => earlier()?.ok_or_else(|| other.err().unwrap_or(Error::internal("a used key has no task")))?,
        },
    };
    let content =
        runner.tasks.load_if_readable(id)?.and_then(|handle| Some(handle.task().spec.firing.as_ref()?.content));
    if content.is_some() && content != submission.firing.as_ref().map(|firing| firing.content) {
        let message = format!("that key started {id}, with other content");
        return Err(Error::new(Code::KeyConflict, message, "A new event needs a new id."));
    }
    Ok(fired(FiringOutcome::Repeated, Some(id)))
}
