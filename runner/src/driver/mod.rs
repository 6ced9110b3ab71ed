//! The driver takes one task from action to action until it comes to rest.

mod client;
mod confine;
mod contest;
mod copy;
mod delegation;
mod effects;
mod files;
mod launch;
mod lookups;
mod model;
mod placement;
mod progress;
mod runs;
mod steps;
mod stop;
mod survey;
mod team;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bid_core::agent::AgentAction;
use bid_core::api::Wait;
use bid_core::config::{Executor, Variables};
use bid_core::journal::Epoch;
use bid_core::outcome::{Outcome, Reason, State};
use bid_core::run::Role;
use bid_core::spec::Spec;
use bid_core::task::{Action, Event, Lookahead, Task, decide};
use bid_core::team::Catalog;
use bid_core::{Code, Error, TaskId, TaskRef};
use jiff::Timestamp;

pub use client::Heartbeats;
pub use copy::import_from_copy;
pub use effects::WAKING_AT_ONCE;
pub use launch::{begin, bring_home, receive, resume_all, wake};

use survey::Survey;

use crate::cluster::intake::Arrival;
use crate::cluster::late;
use crate::collector::Pin;
use crate::queue::{Need, Ticket};
use crate::servers::InUse;
use crate::tasks::Handle;
use crate::{Runner, crash, lock};

const STORE_PAUSE: Duration = Duration::from_millis(250);

/// What an action gives: events to record, or the reason that the task must stop.
type ActionResult = Result<Vec<Event>, Halt>;

struct Halt(Box<Outcome>);

impl Halt {
    /// Whether the fault is with the shared store, or with this Runner's right to the task, and so none of the task's.
    fn is_passing(&self) -> bool {
        self.0.reason == Some(Reason::StoreUnavailable)
    }
}

impl From<Outcome> for Halt {
    fn from(outcome: Outcome) -> Self {
        Self(Box::new(outcome))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        let reason = match error.code {
            Code::SandboxUnavailable => Reason::SandboxUnavailable,
            Code::StoreUnavailable | Code::TaskMoved | Code::RunnerStopped => Reason::StoreUnavailable,
            _ => Reason::StorageError,
        };
        Outcome::needs_recovery(reason, error.message, error.hint).into()
    }
}

struct Driver {
    runner: Arc<Runner>,
    handle: Arc<Handle>,
    /// In which this Runner got the task.
    epoch: Epoch,
    spec: Arc<Spec>,
    ticket: Option<Ticket>,
    arrival: Option<Arrival>,
    /// A running task keeps its model loaded between calls.
    servers: Mutex<Vec<InUse>>,
    /// Protects what the present action has stored, until its entries name it.
    pin: Mutex<Option<Pin>>,
    /// What the loop knows of the folder between its items.
    survey: Option<Box<Survey>>,
    catalog: Mutex<Option<Box<Catalog>>>,
}

impl Driver {
    /// Goes on until the task rests, and waits for a shared store that is out of reach. An error is one that could
    /// not be recorded in the usual way.
    async fn drive(&mut self) -> Result<(), Halt> {
        loop {
            match self.drive_while_connected().await {
                Err(halt) if halt.is_passing() => self.wait_for_store(&halt.0.summary).await,
                driven => return driven,
            }
        }
    }

    /// It may turn out that the task has changed hands, and that ends this driver.
    async fn wait_for_store(&self, cause: &str) {
        self.handle.set_waiting(Some(Wait::Storage { message: cause.into() }));
        self.runner.refresh(&self.handle).ok();
        tokio::time::sleep(STORE_PAUSE).await;
        self.handle.set_waiting(None);
    }

    async fn drive_while_connected(&mut self) -> Result<(), Halt> {
        let may_move = self.spec.mobility.is_some();
        if may_move {
            late::note_visit(&self.runner, self.handle.id)?;
        }
        let mut lookahead = Lookahead::default();
        while !self.handle.is_deleted() {
            if may_move {
                Box::pin(self.arrive()).await?;
            }
            crash::fault(&self.spec.prompt);
            let (action, revision, state, messages) = self
                .handle
                .read(|task| (decide(task, Timestamp::now()), task.revision, task.state, task.spec.messages.len()));
            if matches!(action, Action::Rest) {
                break;
            }
            let finishing_for_user = state != State::Running && matches!(action, Action::ApplyPatch);
            let expected = (!action.gives_facts()).then_some(revision);
            let (events, expected) = match self.perform(action, revision).await {
                Ok(events) => (events, expected),
                Err(halt) if halt.is_passing() => return Err(halt),
                Err(Halt(outcome)) => (self.stop(self.explain(*outcome)).await, None),
            };
            let mut stops = events.iter().any(|event| matches!(event, Event::Stopped { .. }));
            let unless_stale = |task: &Task, at| {
                let is_overtaken = events.iter().any(|event| task.has_overtaken(event, messages));
                let is_stale = is_overtaken || expected.is_some_and(|revision| revision != task.revision);
                stops &= !is_stale;
                Ok(lookahead.extend(task, if is_stale { Vec::new() } else { events.clone() }, at))
            };
            if !events.is_empty() {
                self.record_with_retry(unless_stale).await?;
                lookahead.note_recorded();
            }
            self.handle.set_waiting(None);
            *lock(&self.pin) = None;
            if stops || finishing_for_user {
                self.release();
            }
            tokio::task::yield_now().await;
        }
        if may_move && !self.handle.read(|task| task.effects().open().any(|(_, it)| it.orphan.is_some())) {
            late::forget_visit(&self.runner, self.handle.id);
        }
        self.release();
        self.runner.collector.collect_if_due(&self.runner);
        Ok(())
    }

    async fn perform(&mut self, action: Action, revision: u32) -> ActionResult {
        match action {
            Action::Rest => Ok(Vec::new()),
            Action::SleepUntil(time) => {
                self.arrival = None;
                self.unless_changed(revision, sleep_until(time)).await;
                Ok(Vec::new())
            }
            Action::Start { after } => self.start(after, revision).await,
            Action::Stop(outcome) => Ok(self.stop(outcome).await),
            Action::AwaitRun => Box::pin(self.await_run()).await,
            Action::ApplyPatch => self.apply_patch(),
            Action::Revert(changes) => self.revert(&changes),
            Action::Carry(carried) => self.carry(carried),
            Action::Record(events) => Ok(events),
            Action::Converse(request) => Box::pin(self.converse(&request)).await,
            Action::Contest(action) => Box::pin(self.perform_for_contest(action, revision)).await,
            Action::Agent(action) => self.perform_for_agent(action).await,
            // Boxed, so that a sleeping flow does not hold room for a model call.
            Action::Loop(action) => Box::pin(self.perform_for_loop(action)).await,
            Action::DriveEffects => self.drive_effects().await,
        }
    }

    async fn perform_for_agent(&mut self, action: AgentAction) -> ActionResult {
        match action {
            AgentAction::Launch(program) => self.claim_run(program),
            AgentAction::InspectCheckInputs(changes) => self.inspect_check_inputs(&changes),
            AgentAction::Stop(outcome) => Ok(self.stop(outcome).await),
        }
    }

    async fn start(&mut self, after: Option<TaskId>, revision: u32) -> ActionResult {
        if let Some(earlier) = after.map(|earlier| self.awaited(earlier)).transpose()?.flatten() {
            self.arrival = None;
            self.handle.set_waiting(Some(Wait::Task { id: earlier }));
            let ended = self.unless_changed(revision, self.end_of(earlier)).await;
            self.handle.set_waiting(None);
            match ended.transpose()? {
                None => return Ok(Vec::new()),
                Some(Some(State::Completed)) => {}
                Some(state) => {
                    let summary = format!(
                        "It was to run after {earlier}, which is {}.",
                        state.map_or("deleted".into(), |s| s.to_string())
                    );
                    return Err(Outcome::failed(Reason::DependencyNotCompleted, summary).into());
                }
            }
        }
        self.spec = self.handle.read(|task| task.spec.clone());
        // Before the queue, so that the copy is of the project as it was at submit.
        if self.needs_copy() {
            return self.make_copy();
        }
        if self.handle.read(Task::is_unpacked) {
            return self.pack();
        }
        if self.handle.read(placement::must_leave) {
            self.unless_changed(revision, std::future::pending::<()>()).await;
            return Ok(Vec::new());
        }
        if !self.take_turn(revision).await? {
            return Ok(Vec::new());
        }
        self.prepare_folder()?;
        Ok(vec![Event::Started { base: self.snapshot()? }])
    }

    /// Waits for a slot and for the folder. False if the user acted first, or it has been left to any Runner that is free.
    async fn take_turn(&mut self, revision: u32) -> Result<bool, Halt> {
        let need = self.handle.read(Need::to_run);
        let mut ticket =
            self.ticket.take().filter(|ticket| ticket.need == need).unwrap_or_else(|| self.runner.queue.join(need));
        self.arrival = None;
        if !ticket.is_granted() && self.may_queue_for_any_runner() {
            drop(ticket);
            placement::hand_over(&self.runner, &self.handle, self.epoch, true)?;
            return Ok(false);
        }
        let turn = async {
            ticket.granted().await;
            self.hold_folder().await
        };
        let turn = self.unless_changed(revision, turn).await;
        self.ticket = Some(ticket);
        self.handle.set_waiting(None);
        Ok(turn.transpose()?.is_some())
    }

    /// When a task is started over, the one that let it down may have been continued by a handoff, or deleted.
    fn awaited(&self, earlier: TaskId) -> bid_core::Result<Option<TaskId>> {
        if !self.handle.read(|task| task.starts_over) {
            return Ok(Some(earlier));
        }
        let head = self.find_if_readable(TaskRef { code: earlier.code, iteration: None })?;
        Ok(head.map(|head| head.id).filter(|head| *head != self.handle.id))
    }

    /// The final state of `task`, or `None` if it has been deleted.
    async fn end_of(&self, task: TaskId) -> bid_core::Result<Option<State>> {
        let Some(handle) = self.find_if_readable(task.into())? else { return Ok(None) };
        handle.until(|task| task.state.is_final()).await;
        Ok(Some(handle.read(|task| task.state)))
    }

    fn find_if_readable(&self, task: TaskRef) -> bid_core::Result<Option<Arc<Handle>>> {
        match self.runner.find(task) {
            Err(error) if !error.code.may_pass() => Ok(None),
            found => found.map(Some),
        }
    }

    /// `None` if the user acted on the task first.
    async fn unless_changed<T>(&self, revision: u32, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.handle.until(|task| task.revision != revision) => None,
            done = work => Some(done),
        }
    }

    /// Appends `events`, unless the task has moved on from the `expected` revision. The driver then decides again.
    async fn record(&self, events: Vec<Event>, expected: Option<u32>) -> Result<(), Halt> {
        self.record_with_retry(|task, _| {
            let is_stale = expected.is_some_and(|revision| revision != task.revision);
            Ok(if is_stale { Vec::new() } else { events.clone() })
        })
        .await
    }

    /// Tries again for as long as the journal cannot be written, so that no finished work is lost.
    async fn record_with_retry(
        &self,
        mut decide: impl FnMut(&Task, Timestamp) -> bid_core::Result<Vec<Event>>,
    ) -> Result<(), Halt> {
        let mut pause = Duration::from_millis(250);
        loop {
            match self.runner.record_in(Some(self.epoch), &self.handle, &mut decide) {
                Err(error) if error.code == Code::StoreUnavailable => {
                    self.wait_for_store(&error.message).await;
                    continue;
                }
                Err(error) if error.code.may_pass() => {
                    self.handle
                        .set_waiting(Some(Wait::Storage { message: format!("{}. {}", error.message, error.hint) }));
                }
                recorded => {
                    self.handle.set_waiting(None);
                    return Ok(recorded?);
                }
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(10));
        }
    }

    /// A call or a run is let through while any budget is left, so the last one can overshoot.
    fn require_budget(&self) -> Result<(), Halt> {
        self.require_grant()?;
        let stop = |words| Outcome::failed(Reason::BudgetExhausted, format!("It can go no further, as {words}."));
        self.runner.grants.exhaustion(&self.spec.grant)?.map_or(Ok(()), |words| Err(stop(words).into()))
    }

    fn require_grant(&self) -> Result<(), Halt> {
        let stop = |why| Outcome::failed(Reason::GrantRevoked, format!("It can go no further, as {why}."));
        self.runner.grants.standing.withdrawal(&self.spec.grant)?.map_or(Ok(()), |why| Err(stop(why).into()))
    }

    fn executor(&self, role: Role) -> Executor {
        self.handle.read(|task| task.executor(role).clone())
    }

    fn release(&mut self) {
        self.ticket = None;
        self.arrival = None;
        lock(&self.servers).clear();
        self.survey = None;
        *lock(&self.catalog) = None;
    }

    /// Whatever went wrong, a folder that has gone is the real cause.
    fn explain(&self, outcome: Outcome) -> Outcome {
        let copy = self.spec.copy.as_ref().filter(|_| self.handle.read(|task| task.state == State::Running));
        let is_project_here = self.spec.copy.is_none() || !self.handle.read(Task::is_away);
        match is_project_here.then_some(&self.spec.dir).into_iter().chain(copy).find(|folder| !folder.is_dir()) {
            Some(folder) if outcome.reason == Some(Reason::StorageError) => {
                Outcome::failed(Reason::FolderMissing, format!("The folder {} no longer exists.", folder.display()))
            }
            _ => outcome,
        }
    }

    /// The executor's secret variables, and its API key if it has one.
    fn secrets(&self, executor: &Executor) -> Result<(Variables, Option<String>), Halt> {
        let secrets = self.kept_secrets(&executor.secrets)?;
        let key = executor.api_key(&secrets)?;
        Ok((secrets, key))
    }

    fn kept_secrets(&self, names: &BTreeSet<String>) -> Result<Variables, Halt> {
        let mut secrets = self.runner.tasks.secrets(self.handle.id).only(names);
        // The file stands, whatever the shell of an approver may hold under that name.
        for (name, file) in self.spec.secret_files.iter().filter(|(name, _)| names.contains(*name)) {
            secrets.set(name, crate::blocking(|| bid_core::read_secret(file))?);
        }
        let Some(name) = names.iter().find(|name| secrets.get(name).is_none()) else { return Ok(secrets) };
        let summary = format!("{name} was only in memory, and the Runner has restarted.");
        Err(Outcome::needs_recovery(Reason::SecretLost, summary, format!("Recover from a shell where {name} is set."))
            .into())
    }
}

/// The timer stands still while the machine sleeps, so a long wait is taken in parts against the real clock.
pub async fn sleep_until(time: Timestamp) {
    while let Ok(left) = Duration::try_from(time.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(Duration::from_secs(300))).await;
    }
}
