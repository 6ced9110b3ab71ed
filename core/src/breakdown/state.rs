//! What the loop's events add up to.

use super::attempt::Attempt;
use super::checklist::Shown;
use super::talk::Talk;
use super::{Command, Decider, Decision, Edit, Ending, LoopEvent, Observation, Reply, Survey, Verdict};
use crate::api::StepView;
use crate::snapshot::{Change, Node, summarize};
use crate::task::{Ledger, Reason, Role, RunResult, State, StepState};
use crate::text;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Open,
    Provisional,
    Ratified,
}

impl Standing {
    pub fn mark(self) -> char {
        match self {
            Self::Open => ' ',
            Self::Provisional => '-',
            Self::Ratified => 'x',
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Item {
    pub id: i64,
    pub description: String,
    pub standing: Standing,
    /// How many times the Manager has revised the plan on the way to this item.
    pub revisions: u32,
    pub rejections: u32,
    pub reviewer_rejections: u32,
    pub last_rejection: Option<Rejection>,
    pub handed_up: bool,
    pub searches: u32,
    /// The files that its accepted attempt changed, and who made it.
    pub files: Vec<String>,
    pub worker: Option<String>,
    mark: usize,
}

impl Item {
    pub fn role(&self) -> Role {
        if self.handed_up { Role::Escalation } else { Role::Worker }
    }
}

#[derive(Debug, Clone)]
pub struct Rejection {
    pub reason: String,
    pub cause: Reason,
    pub diff: String,
}

#[derive(Debug, Clone, Default)]
pub struct Breakdown {
    pub items: Vec<Item>,
    pub planned_by: Option<Decider>,
    pub survey: Option<Survey>,
    pub talk: Option<Talk>,
    /// The Worker's last conversation, for a Worker that carries on from one attempt to the next.
    pub parked: Option<Talk>,
    pub attempt: Option<Attempt>,
    /// Whether the checks passed when the last item was accepted.
    pub green: bool,
    pub shown: Shown,
    /// Items accepted since the last reconciliation.
    pub unreconciled: usize,
    /// Reconciliations that brought new items.
    pub additions: u32,
    pub complete: bool,
    pub(crate) last_id: i64,
}

impl Breakdown {
    pub fn with(&self, standing: Standing) -> impl Iterator<Item = &Item> {
        self.items.iter().filter(move |item| item.standing == standing)
    }

    pub fn next_item(&self) -> Option<&Item> {
        self.with(Standing::Open).next()
    }

    pub fn apply(&mut self, event: LoopEvent, ledger: &mut Ledger) {
        self.shown.note(&event);
        match event {
            LoopEvent::Surveyed(survey) => self.survey = Some(survey),
            LoopEvent::Asked(prompt) => {
                if let (Some(attempt), Some(survey)) = (&mut self.attempt, &self.survey) {
                    let shown = survey.shown.iter().filter(|file| prompt.shows.contains(&file.path));
                    attempt.seen.extend(shown.filter_map(|file| Some((file.path.clone(), file.whole?))));
                    attempt.shown.extend(prompt.shows.iter().cloned());
                    attempt.news.clear();
                }
                let parked = self.parked.take_if(|_| prompt.role == Role::Worker);
                self.talk = Some(Talk::extended(self.talk.take().or(parked), prompt));
            }
            LoopEvent::Answered(reply) => self.hear(reply),
            LoopEvent::Planned { items, by } => {
                self.last_id = items.iter().map(|item| item.id).max().unwrap_or(0);
                let item = |new: super::NewItem| Item { id: new.id, description: new.description, ..Item::default() };
                self.items = items.into_iter().map(item).collect();
                (self.planned_by, self.talk) = (Some(by), None);
            }
            LoopEvent::AttemptBegan { .. } => {
                self.attempt = Some(Attempt { mark: ledger.mark(), ..Attempt::default() });
                (self.survey, self.talk) = (None, None);
            }
            LoopEvent::Reviewed { verdict, by } => self.judge(verdict, by, ledger),
            LoopEvent::HandedUp { item } => {
                if let Some(item) = self.items.iter_mut().find(|candidate| candidate.id == item) {
                    (item.handed_up, item.rejections, item.reviewer_rejections) = (true, 0, 0);
                }
            }
            LoopEvent::Replanned { item, with } => {
                let Some(position) = self.items.iter().position(|candidate| candidate.id == item) else { return };
                let replacements = self.new_items(with, self.items[position].revisions + 1);
                self.items.splice(position..=position, replacements);
                self.talk = None;
            }
            LoopEvent::ChecklistShown { .. } => {}
            LoopEvent::ChecklistEdited { open, .. } => self.take_up(open),
            LoopEvent::Observed(observation) => self.observe(observation),
            LoopEvent::Reconciled { decision, .. } => self.reconcile(decision, ledger),
            event => self.advance_attempt(event, ledger),
        }
    }

    fn advance_attempt(&mut self, event: LoopEvent, ledger: &Ledger) {
        let Some(attempt) = &mut self.attempt else { return };
        match event {
            LoopEvent::Instructed { commands, owed, complaint } => {
                attempt.done = complaint.is_none() && commands.contains(&Command::Done);
                if commands == [Command::Done] {
                    attempt.owed.clear();
                }
                attempt.queue = commands.into_iter().filter(|command| *command != Command::Done).collect();
                for path in owed {
                    if !attempt.owed.contains(&path) {
                        attempt.owed.push(path);
                    }
                }
                attempt.news.extend(complaint);
                attempt.turns += 1;
                attempt.idle_turns += 1;
                self.talk.iter_mut().for_each(|talk| talk.reply = None);
            }
            LoopEvent::Pressed => attempt.press(),
            LoopEvent::Reset => {
                attempt.next_round();
                attempt.was_reset = true;
                attempt.shown.clear();
                attempt.seen.clear();
                (self.survey, self.talk, self.parked) = (None, None, None);
            }
            LoopEvent::Proposed { diff, .. } => attempt.candidate = Some(diff),
            LoopEvent::Voted { reviewer, objection } => {
                attempt.votes.push((reviewer, objection));
                self.talk = None;
            }
            LoopEvent::SentForRepair { failure, again } => {
                attempt.votes.clear();
                attempt.next_round();
                attempt.repairs += u32::from(attempt.candidate.is_some());
                attempt.saw_the_fault |= attempt.candidate.is_none();
                // The part that it edited is shown again as it now is.
                attempt.shown.retain(|path| attempt.seen.contains_key(path) || !attempt.written.contains(path));
                if !again.is_empty() {
                    attempt.unchanged.extend(again);
                    attempt.press();
                }
                (attempt.failure, attempt.candidate) = (Some((failure, ledger.mark())), None);
                self.survey = None;
            }
            _ => {}
        }
    }

    fn observe(&mut self, observation: Observation) {
        let Some(attempt) = &mut self.attempt else { return };
        if let Some(Command::Search { .. }) = attempt.queue.front()
            && let Some(item) = self.items.iter_mut().find(|item| item.standing == Standing::Open)
        {
            item.searches += 1;
        }
        attempt.observe(observation);
    }

    /// The user's list takes the place of the open items. One whose words are the same keeps its history.
    fn take_up(&mut self, open: Vec<(Option<i64>, String)>) {
        let before = std::mem::take(&mut self.items);
        self.items.extend(before.iter().filter(|item| item.standing != Standing::Open).cloned());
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
    pub fn return_to(&mut self, items: Vec<Item>) {
        (self.items, self.complete, self.green) = (items, false, false);
        self.change_hands();
        self.unreconciled = self.with(Standing::Provisional).count();
    }

    fn hear(&mut self, reply: Reply) {
        self.attempt.iter_mut().for_each(|attempt| attempt.spend(reply.millis));
        self.talk.iter_mut().for_each(|talk| talk.hear(reply.clone()));
        if let Some(talk) = self.talk.as_ref().filter(|talk| talk.role == Role::Worker) {
            self.parked = Some(talk.clone());
        }
    }

    fn judge(&mut self, verdict: Verdict, by: Decider, ledger: &mut Ledger) {
        self.talk = None;
        let item = self.items.iter_mut().find(|item| item.standing == Standing::Open);
        let (Some(item), Some(attempt)) = (item, self.attempt.take()) else { return };
        match verdict {
            Verdict::Accept { worker } => {
                (item.standing, item.mark, item.worker) = (Standing::Provisional, attempt.mark, Some(worker));
                item.files = summarize(&ledger.since(attempt.mark)).into_iter().map(|file| file.path).collect();
                self.unreconciled += 1;
            }
            Verdict::Rework { reason, cause } => {
                item.rejections += 1;
                item.reviewer_rejections += u32::from(by == Decider::Reviewer);
                item.last_rejection = Some(Rejection { reason, cause, diff: attempt.candidate.unwrap_or_default() });
                ledger.revert_from = Some(attempt.mark);
            }
        }
    }

    fn reconcile(&mut self, decision: Decision, ledger: &mut Ledger) {
        (self.talk, self.unreconciled, self.complete) = (None, 0, decision.complete);
        for item in self.items.iter_mut().filter(|item| decision.ratify.contains(&item.id)) {
            item.standing = Standing::Ratified;
        }
        if decision.replace_open.is_some() || !decision.add.is_empty() {
            self.additions += 1;
        }
        if let Some(replacements) = decision.replace_open {
            self.items.retain(|item| item.standing != Standing::Open);
            let replacements = self.new_items(replacements, 0);
            self.items.extend(replacements);
        }
        let added = self.new_items(decision.add, 0);
        self.items.extend(added);
        let Some((id, reason)) = decision.send_back else { return };
        let mut from_there = self.items.iter_mut().skip_while(|item| item.id != id).peekable();
        if let Some(item) = from_there.peek_mut() {
            ledger.revert_from = Some(item.mark);
            (item.revisions, item.rejections) = (item.revisions + 1, 0);
            item.last_rejection = Some(Rejection { reason, cause: Reason::ReworksExhausted, diff: String::new() });
        }
        for item in from_there.filter(|item| item.standing == Standing::Provisional) {
            (item.standing, item.files, item.worker) = (Standing::Open, Vec::new(), None);
        }
    }

    fn new_items(&mut self, descriptions: Vec<String>, revisions: u32) -> Vec<Item> {
        let item = |description| {
            self.last_id += 1;
            Item { id: self.last_id, description, revisions, ..Item::default() }
        };
        descriptions.into_iter().map(item).collect()
    }

    /// Whether an item that was accepted changed the file.
    pub fn is_earlier_work(&self, path: &str) -> bool {
        self.items.iter().flat_map(|item| &item.files).any(|file| file == path)
    }

    pub fn note_edit(&mut self, changes: &[Change]) {
        let Some(attempt) = &mut self.attempt else { return };
        let Some(digest) = changes.iter().find_map(|change| change.after.as_ref().and_then(Node::digest)) else {
            let text = "The file changed while it was being written. READ it again.".into();
            return attempt.observe(Observation::Refused { text, whole: None });
        };
        let Some(Command::Edit(Edit { path, old, .. })) = attempt.queue.pop_front() else { return };
        attempt.learn(format!("{path} {digest}"));
        attempt.finish_edit(&path);
        // Replacing a part of a file does not show it the rest.
        if old.is_none() || attempt.seen.contains_key(&path) {
            attempt.seen.insert(path, digest);
        }
    }

    pub fn note_command(&mut self, result: &RunResult) {
        let Some(attempt) = &mut self.attempt else { return };
        let Some(Command::Run { argv }) = attempt.queue.pop_front() else { return };
        let output = text::fenced(&text::clip(&result.output, 3000));
        let report = format!("`{}` {}:\n{output}", argv.join(" "), result.exit);
        attempt.spend(result.millis);
        // Timings differ on every run, and are nothing learned.
        attempt.learn(report.replace(|c: char| c.is_ascii_digit(), ""));
        attempt.last_run_had_no_tests = result.no_tests;
        attempt.done &= result.exited_cleanly();
        attempt.evidence.push(report.clone());
        attempt.news.push(report);
        // The Worker is to be shown the files as the loop's own commands have left them.
        if self.talk.is_none() {
            self.survey = None;
        }
    }

    pub fn note_agent_reply(&mut self, result: RunResult) {
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.candidate.is_none()) {
            attempt.evidence.push(format!("The Worker said:\n{}", text::fenced(&text::clip(&result.output, 2000))));
        }
        self.hear(Reply {
            text: result.output,
            ending: Ending::Complete,
            usage: result.usage,
            millis: result.millis,
            endpoint: None,
        });
    }

    /// A command whose outcome is unknown is never run again on our own account.
    pub fn note_interruption(&mut self) {
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| !attempt.queue.is_empty()) {
            let text = "Your command was interrupted, and may or may not have taken effect.".into();
            attempt.observe(Observation::Refused { text, whole: None });
        }
    }

    /// Keeps the plan and the accepted work for a new team.
    pub fn change_hands(&mut self) {
        (self.talk, self.parked, self.attempt, self.survey) = (None, None, None, None);
        (self.additions, self.shown.is_current) = (0, false);
        for item in &mut self.items {
            (item.rejections, item.reviewer_rejections, item.revisions, item.handed_up) = (0, 0, 0, false);
        }
    }

    pub fn step_views(&self, task: State) -> Vec<StepView> {
        let current = self.next_item().map(|item| item.id);
        let view = |item: &Item| {
            let state = match (item.standing, task) {
                (Standing::Ratified, _) => StepState::Done,
                (Standing::Provisional, _) => StepState::Provisional,
                (Standing::Open, State::Running) if Some(item.id) == current => StepState::Running,
                (Standing::Open, State::Failed) if Some(item.id) == current => StepState::Failed,
                (Standing::Open, _) => StepState::Pending,
            };
            StepView { id: item.id, description: item.description.clone(), state, executor: item.worker.clone() }
        };
        self.items.iter().map(view).collect()
    }

    pub fn activity(&self) -> String {
        let (Some(attempt), Some(item)) = (&self.attempt, self.next_item()) else {
            return match (self.items.is_empty(), &self.talk) {
                (true, _) => "planning",
                (false, Some(_)) => "updating the plan",
                (false, None) => "working",
            }
            .into();
        };
        let doing = match (&attempt.candidate, self.talk.as_ref().and_then(|talk| talk.last.focus.as_ref())) {
            (Some(_), _) => "reviewing".into(),
            (None, Some(path)) => format!("writing {path}"),
            (None, None) if attempt.failure.is_some() => "repairing".into(),
            (None, None) => "working".into(),
        };
        match item.rejections {
            0 => format!("T{}: {doing}", item.id),
            rejections => format!("T{}, attempt {}: {doing}", item.id, rejections + 1),
        }
    }
}
