//! What the loop's events add up to: the plan, and the attempt under way.

use std::sync::Arc;

use jiff::Timestamp;

use super::checklist::Shown;
use super::conversation::Conversation;
use super::item::{Item, ItemStatus, Rejection};
use super::worker::attempt::{Attempt, Phase};
use super::worker::reproduce::{Report, Reproduction};
use super::worker::select::Rank;
use super::{Context, Decider, Decision, History, LoopEvent, NewItem, Verdict};
use crate::checks::CheckResult;
use crate::ledger::Ledger;
use crate::model::{Ending, Message, Reply};
use crate::outcome::Reason;
use crate::run::{Probe, RunResult};
use crate::snapshot::{Change, reversed, summarize};
use crate::spec::Spec;

/// What the rejected attempts since the last accepted one leave to the next, even if the item is replaced.
#[derive(Debug, Clone, Default)]
pub struct Setbacks {
    /// The latest that had an example.
    pub reproduction: Option<Arc<Reproduction>>,
    pub best: Option<(Rank, Vec<Change>)>,
    /// Changes that a Reviewer objected to, and why.
    pub objections: Vec<(Vec<Change>, String)>,
    /// Whether the Worker has taken the request as one for a change. Failing at that does not make it a question.
    pub asks_for_change: bool,
    /// Whether `best` has been kept for `task restore`.
    pub is_shelved: bool,
}

#[derive(Debug, Clone, Default)]
pub struct LoopState {
    pub items: Vec<Item>,
    pub planned_by: Option<Decider>,
    /// What the Manager is shown of the project.
    pub overview: Option<Context>,
    pub conversation: Option<Conversation>,
    /// The Worker's latest exchange with all that led to it, and that as it stood when the present attempt began.
    latest_exchange: Vec<Message>,
    earlier_exchange: Vec<Message>,
    pub attempt: Option<Attempt>,
    pub setbacks: Setbacks,
    /// What probes gave on the files as they are now.
    pub probes: Vec<(Probe, Report)>,
    pub shown: Shown,
    /// Only an `init` project keeps its states.
    pub history: Option<History>,
    /// Items accepted since the last reconciliation.
    pub unreconciled: usize,
    /// Reconciliations that brought new items.
    pub additions: u32,
    pub complete: bool,
    last_id: i64,
}

impl LoopState {
    pub fn new(spec: &Spec) -> Self {
        Self { history: spec.checklist.then(History::new), ..Self::default() }
    }

    /// Starts over. It still knows what its checklist's files hold, and the states that it has passed through.
    pub fn restart(&mut self) {
        *self = Self { shown: self.shown.clone(), history: self.history.take(), ..Self::default() };
    }

    /// Drops the plan and the states, since the work that they describe has been undone.
    pub fn forget_work(&mut self) {
        self.items.clear();
        self.complete = false;
        if let Some(history) = &mut self.history {
            *history = History::new();
        }
    }

    /// Follows each of the task's entries.
    pub fn settle(&mut self, at: Timestamp, ledger: &Ledger) {
        if let Some(history) = &mut self.history {
            history.settle(at, &self.items, ledger);
        }
    }

    pub fn with(&self, status: ItemStatus) -> impl DoubleEndedIterator<Item = &Item> {
        self.items.iter().filter(move |item| item.status == status)
    }

    pub fn accepted(&self) -> impl DoubleEndedIterator<Item = &Item> {
        self.items.iter().filter(|item| item.status != ItemStatus::Open)
    }

    pub fn next_item(&self) -> Option<&Item> {
        self.with(ItemStatus::Open).next()
    }

    /// A panel's word on the candidate so far: each Reviewer, and its objection.
    pub fn votes(&self) -> &[(String, Option<String>)] {
        match self.attempt.as_ref().map(|attempt| &attempt.phase) {
            Some(Phase::Reviewing(review)) => &review.votes,
            _ => &[],
        }
    }

    pub fn report(&self, probe: &Probe) -> Option<&Report> {
        self.probes.iter().find(|(ran, _)| ran == probe).map(|(_, report)| report)
    }

    /// The accepted items whose examples passed.
    pub fn passed_examples(&self) -> impl Iterator<Item = (&Item, &Reproduction)> {
        self.accepted().filter_map(|item| match &item.example {
            Some((reproduction, true)) => Some((item, &**reproduction)),
            _ => None,
        })
    }

    /// Whether the reproduction's example passes on the files as they are now.
    pub fn is_cured(&self, reproduction: &Reproduction) -> bool {
        self.report(&reproduction.probe).is_some_and(|report| reproduction.is_cured_in(report))
    }

    /// Whether every item that changed a file has an example, and they all pass now.
    pub fn examples_pass(&self) -> bool {
        let changing = self.accepted().filter(|item| !item.files.is_empty()).count();
        let cured = self.passed_examples().filter(|(item, it)| !item.files.is_empty() && self.is_cured(it)).count();
        cured > 0 && cured == changing
    }

    /// `checks` are the results on the files as they are now.
    pub fn apply(&mut self, event: LoopEvent, ledger: &mut Ledger, checks: &[CheckResult]) {
        self.shown.note(&event);
        if let Some(history) = &mut self.history {
            let item = self.items.iter().find(|item| item.status == ItemStatus::Open);
            history.note(&event, item.map_or(0, |item| item.id));
        }
        match event {
            LoopEvent::Asked(prompt) => {
                self.conversation =
                    Some(Conversation::extended(self.conversation.take(), &self.earlier_exchange, prompt));
            }
            LoopEvent::Answered(reply) => self.note_reply(reply),
            LoopEvent::Located(context) if self.attempt.is_none() => self.overview = Some(context),
            LoopEvent::Planned { items, by } => {
                self.last_id = items.iter().map(|item| item.id).max().unwrap_or(0);
                let item = |new: NewItem| Item { id: new.id, description: new.description, ..Item::default() };
                self.items = items.into_iter().map(item).collect();
                self.planned_by = Some(by);
                self.conversation = None;
            }
            LoopEvent::AttemptBegan { .. } => {
                self.attempt = Some(Attempt::new(ledger.mark()));
                self.conversation = None;
                self.earlier_exchange = self.latest_exchange.clone();
            }
            LoopEvent::Restarted => {
                ledger.revert_from = self.attempt.take().map(|attempt| attempt.mark);
                self.conversation = None;
            }
            LoopEvent::Reviewed { verdict: Verdict::Accept { worker }, .. } => self.accept(worker, ledger, checks),
            LoopEvent::Reviewed { verdict: Verdict::Rework { reason, cause }, by } => {
                self.reject(reason, cause, by, ledger);
            }
            LoopEvent::HandedUp { item } => {
                if let Some(item) = self.items.iter_mut().find(|candidate| candidate.id == item) {
                    item.handed_up = true;
                    item.rejections = 0;
                }
            }
            LoopEvent::Shelved => {
                ledger.reverted.extend(self.setbacks.best.iter().flat_map(|(_, changes)| reversed(changes)));
                self.setbacks.is_shelved = true;
            }
            LoopEvent::Replanned { item, with } => {
                let Some(position) = self.items.iter().position(|candidate| candidate.id == item) else { return };
                let replacements = self.new_items(with, self.items[position].revisions + 1);
                self.items.splice(position..=position, replacements);
                self.conversation = None;
            }
            LoopEvent::ChecklistShown { .. } => {}
            LoopEvent::ChecklistEdited { open, .. } => self.take_up(open),
            LoopEvent::Reconciled { decision, .. } => self.reconcile(decision, ledger),
            event => self.advance_attempt(event, ledger),
        }
    }

    /// Each of these events has used up the reply, if there was one, that it came from.
    fn advance_attempt(&mut self, event: LoopEvent, ledger: &mut Ledger) {
        let Some(attempt) = &mut self.attempt else { return };
        match &event {
            LoopEvent::Legacy(_) => return attempt.mark_legacy(),
            // An earlier release kept the files when it reset a Worker.
            LoopEvent::Reset if attempt.is_legacy() => return,
            LoopEvent::Reset => self.earlier_exchange.clear(),
            LoopEvent::Looked(_) if attempt.is_searching() => {
                if let Some(item) = self.items.iter_mut().find(|item| item.status == ItemStatus::Open) {
                    item.searches += 1;
                }
            }
            _ => {}
        }
        self.conversation = None;
        attempt.apply(event, ledger, &self.probes);
    }

    fn accept(&mut self, worker: String, ledger: &Ledger, checks: &[CheckResult]) {
        self.conversation = None;
        let Some(attempt) = self.attempt.take() else { return };
        let reproduction = attempt.reproduction_or(&self.setbacks);
        let example = reproduction.map(|reproduction| (reproduction.clone(), self.is_cured(reproduction)));
        self.setbacks = Setbacks::default();
        let Some(item) = self.items.iter_mut().find(|item| item.status == ItemStatus::Open) else { return };
        item.status = ItemStatus::Provisional;
        item.mark = attempt.mark;
        item.worker = Some(worker);
        item.files = summarize(&ledger.since(attempt.mark)).into_iter().map(|file| file.path).collect();
        item.checks = checks.into();
        item.example = example;
        if let Phase::Reviewing(review) = attempt.phase {
            let overruled = |(name, objection): (String, Option<String>)| {
                Some(format!("{name} objected, and was outvoted: {}", objection?))
            };
            item.answer = review.answer;
            item.changed_other_calls = review.assessment.changes_other_calls;
            item.doubts = review.assessment.doubts;
            item.doubts.extend(review.votes.into_iter().filter_map(overruled));
        }
        self.unreconciled += 1;
    }

    fn reject(&mut self, reason: String, cause: Reason, by: Decider, ledger: &mut Ledger) {
        self.conversation = None;
        let item = self.items.iter_mut().find(|item| item.status == ItemStatus::Open);
        let (Some(item), Some(attempt)) = (item, self.attempt.take()) else { return };
        if by == Decider::Reviewer && !attempt.kept.is_empty() {
            self.setbacks.objections.push((attempt.kept.clone(), reason.clone()));
        }
        let (best, diff) = attempt.best(ledger.since(attempt.mark));
        let earlier = self.setbacks.best.take();
        self.setbacks.best = earlier.into_iter().chain(best).min_by_key(|(rank, _)| *rank);
        self.setbacks.reproduction = attempt.reproduction_or(&self.setbacks).cloned();
        self.setbacks.asks_for_change |= !attempt.scope.changed_paths().is_empty();
        self.setbacks.is_shelved = false;
        item.rejections += 1;
        item.last_rejection = Some(Rejection { reason, cause, diff });
        ledger.revert_from = Some(attempt.mark);
    }

    /// The user's list takes the place of the open items. One whose words are the same keeps its history.
    fn take_up(&mut self, open: Vec<(Option<i64>, String)>) {
        let before = std::mem::take(&mut self.items);
        self.items.extend(before.iter().filter(|item| item.status != ItemStatus::Open).cloned());
        for (id, description) in open {
            let item = match id.and_then(|id| before.iter().find(|item| item.id == id)) {
                Some(item) if item.description == description => vec![item.clone()],
                Some(item) => vec![Item { id: item.id, description, ..Item::default() }],
                None => self.new_items(vec![description], 0),
            };
            self.items.extend(item);
        }
        self.complete &= self.next_item().is_none();
    }

    /// Returns to the plan as it stood. Ids are never given out twice.
    pub fn roll_back(&mut self, to: usize) {
        let Some(items) = self.history.as_mut().and_then(|history| history.roll_back(to)) else { return };
        self.items = items;
        self.complete = false;
        self.change_hands();
        self.unreconciled = self.with(ItemStatus::Provisional).count();
    }

    /// The role whose reply is awaited, if it is a model's.
    pub fn asked_role(&self) -> Option<crate::run::Role> {
        match &self.conversation {
            Some(conversation) => Some(conversation.role),
            None => self.attempt.as_ref()?.tools.as_ref().and(self.next_item()).map(Item::role),
        }
    }

    fn note_reply(&mut self, reply: Reply) {
        if let Some(attempt) = &mut self.attempt {
            attempt.effort.spend(reply.millis);
            if let (Some(session), None) = (&mut attempt.tools, &self.conversation) {
                attempt.effort.take_turn();
                return session.note_reply(reply);
            }
        }
        let Some(conversation) = &mut self.conversation else { return };
        conversation.note_reply(reply);
        if conversation.last.continues {
            self.latest_exchange = conversation.messages.clone();
        }
    }

    fn reconcile(&mut self, decision: Decision, ledger: &mut Ledger) {
        self.conversation = None;
        self.unreconciled = 0;
        self.complete = decision.complete;
        for item in self.items.iter_mut().filter(|item| decision.ratify.contains(&item.id)) {
            item.status = ItemStatus::Ratified;
        }
        if decision.replace_open.is_some() || !decision.add.is_empty() {
            self.additions += 1;
        }
        if let Some(replacements) = decision.replace_open {
            self.items.retain(|item| item.status != ItemStatus::Open);
            let replacements = self.new_items(replacements, 0);
            self.items.extend(replacements);
        }
        let added = self.new_items(decision.add, 0);
        self.items.extend(added);
        let Some((id, reason)) = decision.send_back else { return };
        let mut from_there = self.items.iter_mut().skip_while(|item| item.id != id).peekable();
        if let Some(item) = from_there.peek_mut() {
            ledger.revert_from = Some(item.mark);
            item.revisions += 1;
            item.rejections = 0;
            item.last_rejection = Some(Rejection { reason, cause: Reason::ReworksExhausted, diff: String::new() });
        }
        for item in from_there.filter(|item| item.status == ItemStatus::Provisional) {
            item.reopen();
        }
    }

    fn new_items(&mut self, descriptions: Vec<String>, revisions: u32) -> Vec<Item> {
        let item = |description| {
            self.last_id += 1;
            Item { id: self.last_id, description, revisions, ..Item::default() }
        };
        descriptions.into_iter().map(item).collect()
    }

    /// Notes that a candidate was written. It is not `whole` if a file changed under it.
    pub fn note_written(&mut self, whole: bool) {
        if let Some(attempt) = &mut self.attempt {
            attempt.note_written(whole);
        }
    }

    pub fn note_command(&mut self, result: &RunResult) {
        if let Some(attempt) = &mut self.attempt {
            attempt.note_command(result);
        }
    }

    pub fn note_probe(&mut self, probe: &Probe, result: &RunResult) {
        self.probes.push((probe.clone(), Report::read(result)));
    }

    pub fn note_agent_reply(&mut self, result: RunResult) {
        if let Some(attempt) = &mut self.attempt {
            attempt.note_agent_reply(&result.output);
        }
        let RunResult { output, usage, millis, .. } = result;
        self.note_reply(Reply { usage, millis, ..Reply::new(output, Ending::Complete) });
    }

    /// Drops a command whose outcome is unknown, so that it is never run again on our own account.
    pub fn note_interruption(&mut self) {
        if let Some(attempt) = &mut self.attempt {
            attempt.note_interruption();
        }
    }

    /// Keeps the plan and the accepted work for a new team.
    pub fn change_hands(&mut self) {
        self.conversation = None;
        self.latest_exchange.clear();
        self.attempt = None;
        self.setbacks = Setbacks::default();
        self.additions = 0;
        self.shown.is_current = false;
        for item in &mut self.items {
            item.rejections = 0;
            item.revisions = 0;
            item.handed_up = false;
        }
    }

    /// The changes of candidates that may yet be written, whose bytes the store must keep.
    pub fn candidate_changes(&self) -> impl Iterator<Item = &Change> {
        let best = self.setbacks.best.iter().flat_map(|(_, changes)| changes);
        self.attempt.iter().flat_map(Attempt::candidates).flat_map(|candidate| &candidate.changes).chain(best)
    }
}
