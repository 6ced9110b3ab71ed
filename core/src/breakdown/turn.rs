//! What a model Worker is asked next: what must change, and then one file at a time.

use super::attempt::Attempt;
use super::excerpt::WHOLE_FILE_BYTES;
use super::grammar::{self, Moves};
use super::state::{Item, Standing};
use super::survey::ShownFile;
use super::{Prompt, Survey, clues, hints, prompts};
use crate::config::{Continuity, RepoContext};
use crate::snapshot::summarize;
use crate::task::Task;
use crate::{regex, text};

/// Asking again at a low temperature gives the same mistake again.
const AGAIN: f32 = 0.7;
const SHOWN_AGAIN_BYTES: usize = 1500;
const SAID_AGAIN_BYTES: usize = 300;

#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub task: &'a Task,
    pub item: &'a Item,
    pub attempt: &'a Attempt,
    pub survey: &'a Survey,
}

/// The files that the item plainly asks for, and that have not been written.
pub fn required(attempt: &Attempt, survey: &Survey) -> Vec<String> {
    let asked = survey.subject.iter().chain(survey.create.iter().filter(|_| survey.subject.is_none()));
    let asked = asked.chain(&survey.filing.referrers);
    asked.filter(|path| !attempt.written.contains(*path) && attempt.failure.is_none()).cloned().collect()
}

#[derive(PartialEq, Eq)]
pub enum Method {
    Whole,
    Replace,
    /// Whole, in a new conversation that lacks the old content.
    Afresh,
    /// Whole, in a new conversation that has no other file.
    Alone,
}

impl Turn<'_> {
    /// A model that has copied a file out unchanged will do so again, so the next request is of another kind.
    pub fn method(&self, path: &str) -> Method {
        let Self { task, attempt, survey, .. } = *self;
        let is_long = match survey.shown.iter().find(|file| file.path == path) {
            Some(file) => {
                file.text.len() > WHOLE_FILE_BYTES || !attempt.seen.contains_key(path) && file.whole.is_none()
            }
            None => {
                (attempt.shown.contains(path) || attempt.written.contains(path)) && !attempt.seen.contains_key(path)
            }
        };
        match (is_long, attempt.unchanged.contains(path)) {
            (false, false) if self.has_just_lost(path) || self.may_copy_from_the_last(path) => Method::Alone,
            (false, false) => Method::Whole,
            (false, true) if task.ledger.has_added(path) => Method::Afresh,
            _ => Method::Replace,
        }
    }

    /// With that rewrite in view, it would lose the same lines again.
    fn has_just_lost(&self, path: &str) -> bool {
        self.attempt.lossy.contains(path) && !self.attempt.news.is_empty()
    }

    /// The last attempt may have gone wrong by copying into this file from the one that it had just written.
    fn may_copy_from_the_last(&self, path: &str) -> bool {
        let Self { item, attempt, .. } = *self;
        let follows_an_edit = attempt.edited && attempt.failure.is_none() && attempt.news.is_empty();
        item.rejections % 2 == 1 && follows_an_edit && self.as_shown(path).is_some()
    }

    pub fn knows(&self, path: &str) -> bool {
        let Self { attempt, survey, .. } = *self;
        attempt.shown.contains(path)
            || attempt.written.contains(path)
            || survey.shown.iter().any(|file| file.path == path)
    }

    /// The file's text, if it was shown whole and has not been changed since.
    pub fn as_shown(&self, path: &str) -> Option<&str> {
        let file = self.survey.shown.iter().find(|file| file.path == path)?;
        (file.whole? == *self.attempt.seen.get(path)?).then_some(&file.text)
    }

    fn afresh(&self, path: &str) -> Prompt {
        let Self { task, item, .. } = *self;
        let maker = task.breakdown.items.iter().find(|item| item.files.iter().any(|file| file == path)).unwrap_or(item);
        self.apart(maker, path, |file| file.path != path)
    }

    /// Asks for one whole file in a new conversation, which has only some of the files.
    fn apart(&self, item: &Item, path: &str, is_shown: impl Fn(&&ShownFile) -> bool) -> Prompt {
        let Self { task, survey, .. } = *self;
        let view = Survey { shown: survey.shown.iter().filter(is_shown).cloned().collect(), ..survey.clone() };
        let (fence, exists) = (self.fence(path), view.shown.iter().any(|file| file.path == path));
        let ask = self.ask_for_whole(item, path, exists);
        let news: String = self.attempt.news.iter().filter(|_| exists).map(|news| format!("{news}\n\n")).collect();
        let text = prompts::context(task, item, Some(&view)) + &news + &ask;
        let opening = Prompt::opening(self.item.role(), text, grammar::write(&fence));
        Prompt { temperature: AGAIN, focus: Some(path.into()), ..opening }
    }

    /// The item, to be said again beside the question. With a file in between, a small model just copies that file.
    fn aim(&self) -> Option<&str> {
        let Self { task, item, attempt, .. } = *self;
        let was_just_said = item.description != task.spec.prompt.trim() && task.breakdown.talk.is_none();
        let is_short = item.description.len() <= SAID_AGAIN_BYTES;
        (is_short && !was_just_said && attempt.failure.is_none()).then_some(&item.description)
    }

    fn fence(&self, path: &str) -> String {
        // Markdown is likely to hold code blocks of its own.
        let likely = if path.ends_with(".md") { "```" } else { "" };
        text::fence_for(self.survey.shown.iter().find(|file| file.path == path).map_or(likely, |file| &file.text))
    }

    pub fn prompt(&self) -> Prompt {
        let Self { task, item, attempt, survey } = *self;
        match attempt.owed.first().map(|path| (path, self.method(path))) {
            Some((path, Method::Afresh)) => return self.afresh(path),
            Some((path, Method::Alone)) => return self.apart(item, path, |file| file.path == *path),
            _ => {}
        }
        let opening = task.breakdown.talk.is_none();
        let continuous = task.spec.settings.r#loop.worker_continuity == Continuity::Continuous;
        let carries_on = !opening || continuous && task.breakdown.parked.is_some() && !item.handed_up;
        let is_new = |file: &&ShownFile| {
            !attempt.seen.contains_key(&file.path) && (file.whole.is_some() || !attempt.shown.contains(&file.path))
        };
        let unseen: Vec<_> = survey.shown.iter().filter(|file| opening || is_new(file)).collect();
        let mut text = match (opening, carries_on) {
            (true, false) => prompts::context(task, item, Some(survey)) + &prompts::earlier_attempt(item, false),
            (true, true) => prompts::surroundings(task, item, Some(survey)) + &prompts::earlier_attempt(item, false),
            (false, _) => prompts::files(unseen.iter().copied()),
        };
        let failure = attempt.failure.iter().filter(|_| attempt.turns == 0).map(|(failure, _)| failure);
        text.extend(failure.chain(&attempt.news).map(|news| format!("{news}\n\n")));

        let focus = attempt.owed.first().cloned().or_else(|| self.evident_file());
        let (ask, grammar) = focus.as_deref().map_or_else(|| self.approach(), |path| self.edit(path));
        let fresh = Prompt::opening(item.role(), text + &ask, grammar);
        let again = item.rejections > 0 || item.revisions > 0 || attempt.was_reset || attempt.idle_turns > 1;
        Prompt {
            system: fresh.system.clone().filter(|_| !carries_on),
            temperature: if again { AGAIN } else { fresh.temperature },
            focus,
            shows: unseen.into_iter().map(|file| file.path.clone()).collect(),
            ..fresh
        }
    }

    /// The file to ask for at once, where there is nothing to choose and nothing to diagnose.
    fn evident_file(&self) -> Option<String> {
        let Self { task, item, attempt, survey } = *self;
        let about = format!("{} {}", item.description, if survey.subject.is_some() { &task.spec.prompt } else { "" });
        let is_fault = clues::reports_fault(&about);
        let plain_edit = |path: &&String| {
            !is_fault && item.last_rejection.is_none() && survey.shown.iter().any(|file| file.path == **path)
        };
        let file = match (&survey.subject, &survey.targets[..]) {
            _ if attempt.turns > 0 || attempt.failure.is_some() || self.acts() || self.researches() => None,
            (Some(subject), _) => Some(subject).filter(|path| survey.create.contains(path) || plain_edit(path)),
            (None, _) if !survey.absent.is_empty() => None,
            (None, []) => survey.create.first(),
            (None, [only]) if survey.create.is_empty() => Some(only).filter(plain_edit),
            (None, _) => None,
        };
        file.filter(|path| !attempt.written.contains(*path)).cloned()
    }

    /// Whether the item may need a command, and not just an edit.
    fn acts(&self) -> bool {
        regex!(r"(?i)(^|[.:;,] |\b(and|then) )(run|execute|delete|remove|move)\b").is_match(&self.item.description)
    }

    fn researches(&self) -> bool {
        let search = &self.task.spec.settings.search;
        (search.endpoint.is_some() || search.mock) && self.item.searches < search.max_searches
    }

    fn edit(&self, path: &str) -> (String, String) {
        let Self { item, attempt, survey, .. } = *self;
        let shown = survey.shown.iter().find(|file| file.path == path);
        if self.method(path) == Method::Replace {
            let is_current = |file: &&ShownFile| match attempt.seen.get(path) {
                Some(seen) => file.whole == Some(*seen),
                None => !attempt.has_just_written(path) && attempt.news.is_empty(),
            };
            let (text, pressed) =
                (shown.filter(is_current).map(|file| file.text.as_str()), attempt.unchanged.contains(path));
            let aim = self.aim().filter(|_| pressed);
            return (prompts::replace(path, pressed, aim), grammar::replace(path, text, pressed));
        }
        let fence = self.fence(path);
        // Otherwise it tends to continue from the file that it has just written.
        let follows_another = attempt.edited && !attempt.written.contains(path);
        let reminder = prompts::files(shown.filter(|file| follows_another && file.text.len() <= SHOWN_AGAIN_BYTES));
        let exists = shown.is_some() || attempt.seen.contains_key(path);
        (reminder + &self.ask_for_whole(item, path, exists), grammar::write(&fence))
    }

    fn ask_for_whole(&self, item: &Item, path: &str, exists: bool) -> String {
        let shown = self.survey.shown.iter().find(|file| file.path == path);
        let hints = hints::about(&item.description, path, shown.map_or("", |file| &file.text));
        // Said again, the item may be what it copies into the file.
        let aim = self.aim().filter(|_| !self.attempt.lossy.contains(path));
        prompts::write(path, &self.fence(path), exists, aim, &hints)
    }

    fn approach(&self) -> (String, String) {
        let Self { task, item, attempt, survey } = *self;
        let is_locked = |path: &String| survey.shown.iter().any(|file| file.path == *path && !file.editable);
        let shown = || survey.shown.iter().map(|file| &file.path);
        let known = shown().chain(&survey.create).chain(&survey.absent).chain(&attempt.shown).chain(&attempt.written);
        // A check is not to be passed by changing the data that it reads.
        let is_input = |path: &String| {
            attempt.failure.is_some()
                && regex!(r"\.(csv|tsv|jsonl)$").is_match(path)
                && survey.subject.as_ref() != Some(path)
                && !summarize(task.ledger.all()).iter().any(|file| file.path == *path)
        };
        let mut editable: Vec<_> = known.filter(|path| !is_locked(path) && !is_input(path)).cloned().collect();
        editable.sort();
        editable.dedup();
        if let (Some(subject), None) = (&survey.subject, &attempt.failure) {
            editable = vec![subject.clone()];
        }
        let unguided = survey.targets.is_empty() && survey.create.is_empty();
        let explores = unguided || item.rejections > 0;
        let unread =
            survey.listing.iter().filter(|path| !attempt.shown.contains(*path) && !shown().any(|seen| seen == *path));
        let context = &task.spec.settings.repo_context;
        let tools = explores && context.mode != RepoContext::Off && survey.total > survey.shown.len();
        let earlier_work = task.breakdown.with(Standing::Open).count() < task.breakdown.items.len();
        // A fault lies in code that exists. Free to name any file, a small model rewrites the test that shows it.
        let may_invent = unguided && !clues::reports_fault(&item.description);
        let moves = Moves {
            any_path: may_invent || editable.is_empty() || item.rejections > 0 && survey.subject.is_none(),
            editable,
            repairing: attempt.failure.is_some(),
            readable: unread.filter(|_| explores).cloned().collect(),
            look: tools && survey.total > survey.listing.len(),
            find: tools && attempt.found.len() < context.max_finds,
            search: self.researches(),
            run: unguided || self.acts(),
            finish: attempt.failure.is_none()
                && (unguided || attempt.edited || !attempt.evidence.is_empty() || earlier_work && item.rejections > 0),
        };
        (prompts::approach(&moves), grammar::approach(&moves))
    }
}
