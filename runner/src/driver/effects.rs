//! Driving a task's effects: recording the moves that the rules allow, and seeing to the step runs that are open.

use std::collections::HashSet;

use bid_core::Result;
use bid_core::api::EmitRequest;
use bid_core::flow::{EffectEvent, FlowSpec, OutcomeSource, StepAction, StepOutcome, StepPhase, StepRun};
use bid_core::outcome::State;
use bid_core::task::{Action, Event, Task, decide};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;

use super::{ActionResult, Driver, Halt, sleep_until};
use crate::supervisor::Lease;

/// How many flows without a slot may record their moves at once. Each holds a thread until its commit is synced, and
/// commands need threads too.
pub const WAKING_AT_ONCE: usize = 64;

impl Driver {
    pub(super) async fn drive_effects(&mut self) -> ActionResult {
        let needs_no_slot = |task: &Task| task.state != State::Running && !task.effects().wants_claim();
        if self.handle.read(needs_no_slot) {
            self.release();
        }
        self.arrival = None;
        let has_ticket = self.ticket.is_some();
        // A ticket that is no longer needed is given up on the way back in.
        self.drive_effects_until(|task, now| {
            has_ticket && needs_no_slot(task) || !matches!(decide(task, now), Action::DriveEffects)
        })
        .await
    }

    /// Drives the effects until `is_done`. It may be dropped at any point, since whatever it starts is found again from the journal.
    pub(super) async fn drive_effects_until(&self, is_done: impl Fn(&Task, Timestamp) -> bool) -> ActionResult {
        let Some(flow) = self.spec.effects.as_deref() else { return std::future::pending().await };
        let (mut changes, mut running, mut started) = (self.handle.changes(), FuturesUnordered::new(), HashSet::new());
        let mut states = self.runner.states.changed.subscribe();
        // The withdrawal of a grant is announced like a change of state.
        let has_conditions = self.handle.read(Task::has_conditions);
        loop {
            changes.mark_unchanged();
            states.mark_unchanged();
            let mut now = Timestamp::now();
            if has_conditions || self.handle.read(|task| task.has_move(now)) {
                now = self.record_moves(flow).await?;
            }

            let (is_done, deadline) = self.handle.read(|task| {
                let is_busy = |step_run: &StepRun| {
                    matches!(step_run.phase, StepPhase::Claimed { .. }) || step_run.delegates() || step_run.emits()
                };
                for (position, step_run) in
                    task.effects().open().filter(|(position, step_run)| is_busy(step_run) && started.insert(*position))
                {
                    let step_run = step_run.clone();
                    running.push(async move { (position, self.execute(flow, position, step_run).await) });
                }
                (is_done(task, now), task.effects().next_deadline(flow, now))
            });
            if is_done {
                return Ok(Vec::new());
            }
            // A flow whose steps need no process would otherwise never let go of this thread.
            tokio::task::yield_now().await;
            tokio::select! {
                Some((position, events)) = running.next() => {
                    self.record(events?, None).await?;
                    started.remove(&position);
                }
                _ = changes.changed() => {}
                _ = states.changed(), if has_conditions => {}
                () = sleep_until(deadline.unwrap_or(Timestamp::MAX)) => {}
            }
        }
    }

    /// Records the next batch of moves, and gives the time that they were decided for.
    async fn record_moves(&self, flow: &FlowSpec) -> Result<Timestamp, Halt> {
        let mut now = Timestamp::now();
        let mut moves = |task: &Task, at| {
            now = at;
            self.moves(task, flow, at)
        };
        // Nothing else limits the tasks that have no slot, and thousands can wake at once.
        if self.ticket.is_none() {
            let _place = self.runner.waking_flows.acquire().await;
            if self.runner.record_in(Some(self.epoch), &self.handle, &mut moves).is_ok() {
                self.handle.set_waiting(None);
                return Ok(now);
            }
        }
        self.record_with_retry(moves).await?;
        Ok(now)
    }

    fn moves(&self, task: &Task, flow: &FlowSpec, now: Timestamp) -> Result<Vec<Event>> {
        if task.closing || task.spec.grant.limits().has_expired(now) {
            return Ok(Vec::new());
        }
        let mut moves = task.effects().advance(
            flow,
            now,
            task.state == State::Running,
            &self.runner.states.readings(&flow.definition)?,
        );
        if let Some(why) = self.runner.grants.standing.withdrawal(&task.spec.grant)? {
            moves = task.effects().without_grant(moves, &why);
        }
        for event in &moves {
            if let EffectEvent::Claimed { run, .. } = event {
                Lease::at(self.runner.home.effect_run(task.id, *run)).prepare()?;
            }
        }
        Ok(task.with_stop(moves.into_iter().map(Event::from).collect(), now))
    }

    async fn execute(&self, flow: &FlowSpec, position: usize, step_run: StepRun) -> ActionResult {
        let ending = match (step_run.phase, &step_run.work) {
            _ if step_run.is_clients() => return self.watch_client(position, &step_run).await,
            (StepPhase::Claimed { run, reconciles }, _) => self.run_step(flow, &step_run, run, reconciles).await?,
            (_, StepAction::Emit(emission)) => {
                let request = EmitRequest { event: emission.event.clone(), key: Some(step_run.key) };
                let emitted = self.runner.states.emit(&emission.state, request, Some(self.handle.id))?;
                StepOutcome::done(
                    OutcomeSource::State,
                    serde_json::json!({"applied": emitted.applied, "values": emitted.values}).to_string(),
                )
            }
            _ => return self.delegate(flow, position, &step_run).await,
        };
        Ok(vec![EffectEvent::Ended { step_run: position, ending }.into()])
    }
}
