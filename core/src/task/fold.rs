//! How each entry changes a task.

use jiff::Timestamp;

use super::{Event, Resumption, Task, Work};
use crate::Digest;
use crate::checks::CheckResult;
use crate::flow::EffectEvent;
use crate::journal::Entry;
use crate::ledger::Purpose;
use crate::outcome::{Answer, Outcome, State};
use crate::run::{Access, Program, Role, Run, RunResult, Spend};
use crate::snapshot::{Change, RelPath};
use crate::team::{LoopEvent, LoopState};
use crate::usage::Usage;

impl Task {
    pub fn apply(&mut self, Entry { number, at, event }: Entry<Event>) {
        if self.state == State::Running {
            self.busy_millis += (at.as_millisecond() - self.updated.as_millisecond()).max(0);
        }
        self.revision = number;
        self.updated = at;
        self.state = event.state_after().unwrap_or(self.state);
        match event {
            Event::Submitted(_) => {}
            Event::Dispatched => {
                self.spec.held = false;
                self.released = true;
            }
            Event::Copied => {
                self.copied = Some(at);
                self.copy_is_fresh = true;
            }
            Event::Started { base } => self.start(base, at),
            Event::CallerSandboxed => self.spec.sandboxed_caller = true,
            Event::CloseRequested => self.closing = true,
            Event::Revoked { outcome } => {
                self.closing = true;
                self.revocation = Some(outcome);
            }
            Event::Stopped { outcome, snapshot } => self.stop(outcome, snapshot),
            Event::Resumed(how) => self.resume(how),
            Event::Responded { question, answer } => self.respond(&question, answer, at),
            Event::RunClaimed(run) => self.claim_run(run),
            Event::RunEnded { result, changes } => self.end_run(result, changes),
            Event::PatchClaimed(patch) => self.ledger.pending = Some(patch),
            Event::PatchApplied { skipped } => self.end_patch(&skipped),
            Event::PatchAbandoned { .. } => drop(self.ledger.take_pending()),
            Event::PatchFailed { cause } => self.ledger.failure = Some(cause),
            Event::RolledBack { to } => self.roll_back(to),
            Event::CheckInputsInspected { changed } => self.checks.changed_inputs = Some(changed),
            Event::SessionsDeleted => self.sessions.clear(),
            Event::ChangesUnrecorded { cause } => self.unrecorded = Some(cause),
            Event::Effect(EffectEvent::Changed { changes }) => self.ledger.add(changes, false),
            Event::Effect(event) => self.change_effects(|effects, flow| effects.apply(flow, event, at)),
            Event::Loop(event) => self.apply_to_loop(event),
        }
        if let Some(plan) = self.work.plan_mut() {
            plan.settle(at, &self.ledger);
        }
    }

    fn start(&mut self, base: Digest, at: Timestamp) {
        // The first format made the copy as part of the start.
        self.copied = self.copied.or(self.spec.copy.as_ref().map(|_| at));
        self.outcome = None;
        self.fault = None;
        self.starts_over = false;
        self.forget_results();
        self.change_plan(|plan| plan.shown.is_current = false);
        self.snapshots.push(base);
    }

    fn stop(&mut self, outcome: Outcome, snapshot: Option<Digest>) {
        self.snapshots.extend(snapshot);
        // A flow stops at the same question again, whenever another branch has moved.
        self.questions +=
            u32::from(outcome.question.as_ref().is_some_and(|asked| asked.id != format!("q{}", self.questions)));
        self.limit_waits += u32::from(outcome.retry_at.is_some());
        if let Some(agent) = self.work.agent_mut() {
            agent.note_stop(&outcome);
        }
        self.spec.held |= self.spec.checklist && outcome.state == State::Pending && outcome.retry_at.is_none();
        if outcome.state.is_final() {
            self.closing = false;
            self.revocation = None;
            if self.run.take().is_some() {
                self.unrecorded = Some("it ended before the folder could be compared after its last run".into());
            }
            // Part of it may have been written, and undo must know.
            if self.ledger.unfinished().is_none() {
                self.ledger.settle(&[]);
            }
        }
        self.outcome = Some(outcome);
    }

    fn resume(&mut self, how: Resumption) {
        self.outcome = None;
        self.released = true;
        self.ledger.unrestored.clear();
        // A task that was closed before its dispatch starts when it is retried.
        self.spec.held &= matches!(how, Resumption::Reassign(_)) && !self.spec.checklist;
        self.change_effects(|effects, flow| effects.resume(flow, !matches!(how, Resumption::Recover)));
        match how {
            Resumption::Recover => return,
            Resumption::Retry => self.work.retry(),
            Resumption::Reassign(team) => {
                self.spec.team = *team;
                self.work.reassign(&self.spec);
            }
        }
        self.limit_waits = 0;
        self.starts_over = true;
        self.copy_is_fresh = false;
        if self.ledger.undone.is_some() {
            self.change_plan(LoopState::forget_work);
            self.ledger.restart();
        }
        self.checks.start_over(&self.ledger);
    }

    fn respond(&mut self, id: &str, answer: Answer, at: Timestamp) {
        let question = self.outcome.take().and_then(|outcome| outcome.question);
        match (&mut self.work, answer) {
            (Work::Flow(flow), Answer::Text(text)) => flow.answer(id, &text, at),
            (Work::Agent { state, .. }, answer) => state.answer = question.map(|question| (question, answer)),
            _ => {}
        }
    }

    fn claim_run(&mut self, run: Run) {
        self.runs = run.number;
        if let (Some(agent), Some(launch)) = (self.work.agent_mut(), run.program.agent()) {
            agent.note_launch(launch);
            self.checks.note_work_began();
        }
        self.run = Some(run);
    }

    fn end_run(&mut self, result: RunResult, changes: Vec<Change>) {
        let Some(Run { program, .. }) = self.run.take() else { return };
        self.disabled_repositories.extend(result.disabled_repositories.iter().cloned());
        self.git_settings_changed |= result.git_settings_changed;
        let is_read_only = program.agent().is_some_and(|launch| launch.access == Access::ReadOnly);
        let restored = self.ledger.note_protected(&changes, &self.spec);
        if matches!(program, Program::Agent(_) | Program::Command { .. }) && !is_read_only {
            self.ledger.note_work(&changes);
            self.forget_results();
            self.protected_restored.extend(restored.iter().cloned());
        }
        self.ledger.add(changes, is_read_only);
        if let Some(launch) = program.agent() {
            self.charge(launch.role, &result.usage);
            if let Some(id) = &result.session
                && self.sessions.iter().all(|(_, known)| known != id)
            {
                self.sessions.push((self.executor(launch.role).clone(), id.clone()));
            }
            // The task may have been reassigned while this run was open, so the role says whose result it is.
            if launch.role == Role::Solo {
                self.final_message = Some(result.output.clone());
                if let Some(agent) = self.work.agent_mut() {
                    agent.note_result(result, restored);
                }
                return;
            }
        }
        if result.stops_the_task(&program) {
            self.change_plan(LoopState::note_interruption);
            self.fault = Some((program, result));
            return;
        }
        match program {
            Program::Check { command } => self.checks.results.push(CheckResult { command, result }),
            Program::Baseline { command } => self.checks.note_baseline(CheckResult { command, result }, &self.ledger),
            Program::Probe(probe) => self.change_plan(|plan| plan.note_probe(&probe, &result)),
            Program::Agent(_) => self.change_plan(|plan| plan.note_agent_reply(result)),
            Program::Command { .. } => self.change_plan(|plan| plan.note_command(&result)),
        }
    }

    fn end_patch(&mut self, skipped: &[RelPath]) {
        // Putting back what a check wrote must not call for that check again.
        let restores_protected = self.ledger.is_restoring_protected();
        let Some(patch) = self.ledger.settle(skipped) else { return };
        if patch.purpose == Purpose::Edit {
            self.ledger.note_work(&patch.changes);
            self.change_plan(|plan| plan.note_written(skipped.is_empty()));
        }
        if patch.purpose.is_task_work() && !restores_protected {
            self.forget_results();
        }
    }

    fn roll_back(&mut self, to: usize) {
        self.change_plan(|plan| plan.roll_back(to));
        self.spec.held = true;
        self.outcome = None;
        self.forget_results();
    }

    fn apply_to_loop(&mut self, event: LoopEvent) {
        let asked = self.work.plan().and_then(|plan| plan.conversation.as_ref());
        match (&event, asked) {
            (LoopEvent::Answered(reply), Some(conversation)) => self.charge(conversation.role, &reply.usage),
            (LoopEvent::AttemptBegan { .. }, _) => self.checks.note_work_began(),
            _ => {}
        }
        self.snapshots.extend(event.snapshot());
        if let Some(plan) = self.work.plan_mut() {
            plan.apply(event, &mut self.ledger, &self.checks.results);
        }
    }

    fn change_plan(&mut self, change: impl FnOnce(&mut LoopState)) {
        if let Some(plan) = self.work.plan_mut() {
            change(plan);
        }
    }

    /// Drops what was known of the files, which have changed.
    fn forget_results(&mut self) {
        self.checks.forget_results();
        self.change_plan(|plan| plan.probes.clear());
    }

    fn charge(&mut self, role: Role, usage: &Usage) {
        let executor = self.executor(role).name.clone();
        match self.spend.iter_mut().find(|spend| spend.role == role && spend.executor == executor) {
            Some(spend) => {
                spend.calls += 1;
                spend.usage = spend.usage.plus(usage);
            }
            None => self.spend.push(Spend { role, executor, calls: 1, usage: *usage }),
        }
    }
}
