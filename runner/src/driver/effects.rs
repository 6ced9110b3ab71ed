//! Tending a task's effects: recording the moves that the rules allow, and seeing to the acts that are open.

use std::collections::HashSet;

use bid_core::api::EmitRequest;
use bid_core::flow::{Act, Declared, EffectEvent, Ending, Phase, Witness, Work};
use bid_core::task::{Action, Event, State, Task, decide};
use bid_core::{Result, create_private_dir};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;

use super::{Driver, Step, sleep_until};

impl Driver {
    pub(super) async fn attend(&mut self) -> Step {
        if self.handle.read(|task| task.state != State::Running && !task.effects.wants_claim()) {
            self.release();
        }
        self.tend(|task, now| !matches!(decide(task, now), Action::Attend)).await
    }

    /// It may be dropped at any point, since whatever it starts is found again from the journal.
    pub(super) async fn tend(&self, is_done: impl Fn(&Task, Timestamp) -> bool) -> Step {
        let Some(declared) = self.spec.effects.as_deref() else { return std::future::pending().await };
        let (mut changes, mut carrying, mut carried) = (self.handle.changes(), FuturesUnordered::new(), HashSet::new());
        let mut states = self.runner.states.changed.subscribe();
        let has_conditions = declared.definition.steps.iter().any(|step| step.condition.is_some());
        loop {
            changes.mark_unchanged();
            states.mark_unchanged();
            let mut now = Timestamp::now();
            self.insist(|task, at| {
                now = at;
                self.moves(task, declared, at)
            })
            .await;
            let (is_done, deadline) = self.handle.read(|task| {
                let is_busy = |act: &Act| matches!(act.phase, Phase::Claimed { .. }) || act.delegates() || act.emits();
                for (position, act) in
                    task.effects.open().filter(|(position, act)| is_busy(act) && carried.insert(*position))
                {
                    let act = act.clone();
                    carrying.push(async move { (position, self.carry(declared, position, act).await) });
                }
                let deadlines = task.effects.open().filter_map(|(_, act)| act.deadline(declared));
                (is_done(task, now), deadlines.filter(|time| *time > now).min())
            });
            if is_done {
                return Ok(Vec::new());
            }
            tokio::select! {
                Some((position, events)) = carrying.next() => {
                    self.record(events?).await;
                    carried.remove(&position);
                }
                _ = changes.changed() => {}
                _ = states.changed(), if has_conditions => {}
                () = sleep_until(deadline.unwrap_or(Timestamp::MAX)) => {}
            }
        }
    }

    fn moves(&self, task: &Task, declared: &Declared, now: Timestamp) -> Result<Vec<Event>> {
        if task.closing || task.spec.grant.limits().has_expired(now) {
            return Ok(Vec::new());
        }
        let moves = task.effects.advance(
            declared,
            now,
            task.state == State::Running,
            &self.runner.sightings(&declared.definition)?,
        );
        for event in &moves {
            // Made before the claim, so that a claim without its folder is known to have lost it.
            if let EffectEvent::Claimed { run, .. } = event {
                create_private_dir(&self.runner.home.effect_run(task.id, *run))?;
            }
        }
        Ok(moves.into_iter().map(Event::from).collect())
    }

    async fn carry(&self, declared: &Declared, position: usize, act: Act) -> Step {
        let ending = match (act.phase, &act.work) {
            (Phase::Claimed { run, reconciles }, _) => self.do_deed(declared, &act, run, reconciles).await?,
            (_, Work::Emit(emission)) => {
                let request = EmitRequest { event: emission.event.clone(), key: Some(act.key) };
                let emitted = self.runner.emit(&emission.state, request, Some(self.handle.id))?;
                Ending::done(
                    Witness::State,
                    serde_json::json!({"applied": emitted.applied, "values": emitted.values}).to_string(),
                )
            }
            _ => return self.delegate(declared, position, &act).await,
        };
        Ok(vec![EffectEvent::Ended { act: position, ending }.into()])
    }
}
