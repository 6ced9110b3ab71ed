//! How each entry changes a task.

use jiff::Timestamp;

use super::{Event, Resumption, Task, ToolRequest, Work};
use crate::checks::CheckResult;
use crate::contest::ContestEvent;
use crate::conversation::ConversationEvent;
use crate::flow::EffectEvent;
use crate::journal::Entry;
use crate::ledger::Purpose;
use crate::outcome::{Answer, Outcome, Reason, State};
use crate::run::{Access, Cause, Exit, Program, Role, Run, RunResult, Spend};
use crate::snapshot::{Change, RelPath};
use crate::spec::Origin;
use crate::team::{Decider, LoopEvent, LoopState};
use crate::usage::Usage;
use crate::{Digest, agent};

impl Task {
    pub fn apply(&mut self, Entry { number, at, event }: Entry<Event>) {
        if self.state == State::Running {
            self.busy_millis += (at.as_millisecond() - self.updated.as_millisecond()).max(0);
        }
        self.revision = number;
        self.updated = at;
        self.state = event.state_after().unwrap_or(self.state);
        self.note_whereabouts(&event);
        match event {
            Event::Submitted(_) => {}
            Event::Dispatched => {
                self.spec_mut().held = false;
                self.released = true;
            }
            Event::Copied { origin, is_adopted } => self.take_copy(origin, is_adopted, at),
            Event::Packed(packed) => self.whereabouts.packed = Some(packed),
            Event::LeftBehind(left) => self.whereabouts.note_left(left),
            Event::Placed(placed) => self.place(*placed),
            Event::Carried { conflicts } => {
                self.ledger.carried.clear();
                self.spec_mut().conflicts = conflicts;
            }
            Event::MessageSent { text, interrupt } => {
                self.spec_mut().messages.push(text);
                self.interrupt |= interrupt;
            }
            Event::ToolRequested { number, question } => {
                self.questions += 1;
                self.tool_request = Some(ToolRequest { number, question, is_approved: None });
            }
            Event::ToolAnswered { answer } => {
                self.tool_request.iter_mut().for_each(|request| request.is_approved = Some(answer == Answer::Approved));
            }
            Event::Attached { base } => {
                self.snapshots.push(base);
                self.is_attached = true;
            }
            Event::UserEdited { changes, snapshot } => self.add_users_edits(changes, snapshot),
            Event::Branched(branch) => {
                self.branch = Some(branch);
                self.branch_mark = Some(self.ledger.mark());
            }
            Event::Delivered { by, stands } => self.ledger.note_delivery(by, stands),
            Event::Continued { by } => self.continued_by = Some(by),
            Event::Contest(event) => self.apply_to_contest(event),
            Event::Started { base } => self.start(base, at),
            Event::CallerSandboxed => self.spec_mut().sandboxed_caller = true,
            Event::CloseRequested => self.closing = true,
            Event::Revoked { outcome } => {
                self.closing = true;
                self.revocation = Some(outcome);
            }
            Event::Stopped { outcome, snapshot } => self.stop(outcome, snapshot, at),
            Event::Resumed(how) => self.resume(how),
            Event::Responded { question, answer } => self.respond(&question, answer, at),
            Event::RunClaimed(run) => self.claim_run(run),
            Event::RunEnded { result, changes } => self.end_run(result, changes),
            Event::PatchClaimed(patch) => self.ledger.pending = Some(patch),
            Event::PatchApplied { skipped } => self.end_patch(&skipped),
            Event::PatchAbandoned { .. } => drop(self.ledger.take_pending()),
            Event::PatchFailed { cause } => self.ledger.failure = Some(cause),
            Event::RolledBack { to } => self.roll_back(to),
            Event::CheckInputsInspected { changed, outside } => {
                self.checks.changed_inputs = Some(changed);
                self.checks.changed_outside = outside;
            }
            Event::SessionsDeleted => self.sessions.clear(),
            Event::ChangesUnrecorded { cause } => self.unrecorded = Some(cause),
            Event::Effect(EffectEvent::Changed { changes }) => self.ledger.add(changes, false),
            Event::Effect(event) => self.change_effects(|effects, flow| effects.apply(flow, event, at)),
            Event::Retrieved { documents } => self.spec_mut().documents.push(documents),
            Event::Spent { role, usage } => self.charge(role, &usage),
            Event::Conversation(event) => self.apply_to_conversation(event),
            Event::Loop(event) => self.apply_to_loop(event),
        }
        if self.state == State::Running || self.state.is_final() || self.outcome.is_none() {
            self.limit = None;
        }
        if let Some(plan) = self.work.plan_mut() {
            plan.settle(at, &self.ledger);
        }
    }

    fn take_copy(&mut self, origin: Origin, is_adopted: bool, at: Timestamp) {
        self.copied = Some(at);
        self.copy_is_fresh = true;
        self.origin = origin;
        if is_adopted {
            self.ledger.adopt_carried();
        }
    }

    fn add_users_edits(&mut self, changes: Vec<Change>, snapshot: Digest) {
        self.is_attached = false;
        self.snapshots.push(snapshot);
        if !changes.is_empty() {
            self.was_edited = true;
            self.ledger.add(changes, false);
            self.forget_results();
        }
    }

    fn apply_to_contest(&mut self, event: ContestEvent) {
        if let ContestEvent::Judged { usage, .. } = &event {
            self.charge(Role::Reviewer, usage);
        }
        if let Work::Contest(contest) = &mut self.work {
            contest.apply(event);
        }
    }

    fn apply_to_conversation(&mut self, event: ConversationEvent) {
        match &event {
            ConversationEvent::Replied(reply) => self.charge(Role::Solo, &reply.usage),
            ConversationEvent::Added { messages, .. } => {
                self.messages_read = self.spec.messages.len().min(self.messages_read + messages);
                self.interrupt = false;
            }
            _ => {}
        }
        if let Work::Conversation(conversation) = &mut self.work {
            conversation.apply(event);
        }
    }

    fn start(&mut self, base: Digest, at: Timestamp) {
        // The first format made the copy as part of the start.
        self.copied = self.copied.or(self.spec.copy.as_ref().map(|_| at));
        self.outcome = None;
        self.fault = None;
        self.is_attached = false;
        self.was_edited = false;
        self.starts_over = false;
        self.forget_results();
        self.change_plan(|plan| plan.shown.is_current = false);
        self.snapshots.push(base);
    }

    fn stop(&mut self, outcome: Outcome, snapshot: Option<Digest>, at: Timestamp) {
        self.snapshots.extend(snapshot);
        self.has_halted |= outcome.state == State::NeedsRecovery;
        self.tool_request = None;
        if outcome.reason == Some(Reason::UsageLimit) {
            let of_agent = self.fault.as_ref().and_then(|(program, _)| Some(program.agent()?.role));
            let of_model = self.work.plan().and_then(LoopState::asked_role);
            let executor = self.executor(of_agent.or(of_model).unwrap_or(Role::Solo)).name.clone();
            self.limit = Some((executor, agent::limit_reset(&self.spec, self.stated_reset, at)));
        }
        // A flow stops at the same question again, whenever another branch has moved.
        self.questions +=
            u32::from(outcome.question.as_ref().is_some_and(|asked| asked.id != format!("q{}", self.questions)));
        self.limit_waits += u32::from(outcome.retry_at.is_some());
        if let Some(agent) = self.work.agent_mut() {
            agent.note_stop(&outcome);
        }
        if self.spec.checklist && outcome.state == State::Pending && outcome.retry_at.is_none() {
            self.spec_mut().held = true;
        }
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
        self.step_runs_at_resume = self.effects().step_runs.len();
        // A task that was closed before its dispatch starts when it is retried.
        self.spec_mut().held &= matches!(how, Resumption::Reassign(_)) && !self.spec.checklist;
        self.change_effects(|effects, flow| effects.resume(flow, !matches!(how, Resumption::Recover)));
        match how {
            Resumption::Recover => return,
            Resumption::Retry => self.work.retry(),
            Resumption::Reassign(team) => {
                self.spec_mut().team = *team;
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
        self.interrupt = false;
        if let (Some(agent), Some(launch)) = (self.work.agent_mut(), run.program.agent()) {
            agent.note_launch(launch);
            // A launch that repeats one whose session was lost has the messages in its brief.
            self.messages_read = self.spec.messages.len();
            self.checks.note_work_began();
        }
        self.run = Some(run);
    }

    fn end_run(&mut self, result: RunResult, changes: Vec<Change>) {
        let was_interrupted = self.is_interrupted() && result.exit == Exit::Stopped;
        let Some(Run { program, .. }) = self.run.take() else { return };
        self.tool_request = None;
        self.stated_reset = result.fault.as_ref().and_then(|fault| fault.resets_at);
        self.denied.extend(result.denied.iter().cloned());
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
                // An agent that is reminded of the marker seldom repeats its answer.
                let earlier = self.final_message.take().filter(|_| launch.cause == Cause::MarkerMissing);
                self.final_message = Some(earlier.map(|earlier| earlier + "\n").unwrap_or_default() + &result.output);
                if let Some(agent) = self.work.agent_mut() {
                    agent.note_result(result, restored);
                }
                return;
            }
        }
        if was_interrupted && !result.git_changed {
            return;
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
        self.spec_mut().held = true;
        self.outcome = None;
        self.forget_results();
    }

    fn apply_to_loop(&mut self, event: LoopEvent) {
        match (&event, self.work.plan().and_then(LoopState::asked_role)) {
            (LoopEvent::Answered(reply), Some(role)) => self.charge(role, &reply.usage),
            (LoopEvent::AttemptBegan { .. }, _) => {
                self.checks.note_work_began();
                self.interrupt = false;
                // The only item is the whole request, and that has the messages in it.
                if self.work.plan().is_some_and(|plan| plan.items.len() == 1) {
                    self.messages_read = self.spec.messages.len();
                }
            }
            (LoopEvent::Reconciled { by: Decider::User, .. }, _) => self.messages_read = self.spec.messages.len(),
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
