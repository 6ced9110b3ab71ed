//! Locate: choosing the parts of the project that a model is shown. This is where guesses belong, as they only rank.

mod catalog;
mod excerpt;
mod mentions;
mod project;
mod rank;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

pub use catalog::{Catalog, File};
pub use excerpt::Excerpt;
pub use mentions::{Frame, file_names, name_strength, names_path, path_strength};
pub use project::Project;
use serde::{Deserialize, Serialize};

use super::Turn;
use super::scope::RequestKind;
use crate::config::RepoContext;
use crate::{Digest, Result, text};

/// Reading is the cost on a laptop, so beyond the best region and those of named files there is little room.
const EXTRA_BYTES: usize = 1200;
const EXTRA_REGIONS: usize = 4;
/// The room for the code that an example ran, or that earlier items wrote.
const RELATED_BYTES: usize = 2400;
const MOST_BYTES: usize = 12_000;
/// A region that scores less than this share of the best is not worth reading.
const NEAR_THE_BEST: f64 = 0.6;
/// A function that runs no more lines than this only passes the work on.
const WRAPPER_LINES: usize = 3;
const SMALL_PROJECT_FILES: usize = 20;
const LISTING_BYTES: usize = 160;
/// A Manager sees no code, and so has room for more names.
const PLAN_LISTING_BYTES: usize = 2000;

/// What is known when the project is searched.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Request,
    /// The files that are to be changed or read.
    Scope,
    /// The lines that the example ran.
    Trace,
}

#[derive(Debug, Default)]
pub struct Query {
    pub stage: Stage,
    pub subject: String,
    /// The output of a failure that this item is to mend.
    pub failure: String,
    /// The places that failures name, or that the example ran.
    pub frames: Vec<Frame>,
    /// Whether the example ended in an error.
    pub crashed: bool,
    /// From the scope. Only these are searched, and each is shown.
    pub files: Vec<String>,
    /// The files that earlier items wrote last, which a new file is likely to build on.
    pub earlier_work: Vec<String>,
    pub shown: Vec<Excerpt>,
    /// Whether long documentation is shown, as the change may be to it.
    pub with_docs: bool,
    /// Show less: the last prompt did not fit, or led nowhere.
    pub sparing: bool,
    /// Only names are wanted.
    pub for_planning: bool,
    pub with_map: bool,
    /// The folder's snapshot, if it has not changed since.
    pub snapshot: Option<Digest>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Context {
    /// The likeliest paths, and how many there are in all.
    pub listing: Vec<String>,
    pub total: usize,
    /// The listed paths that were not shown at first. The prompt opens with them, so they must not change.
    #[serde(default)]
    pub others: Vec<String>,
    pub map: Option<String>,
    pub excerpts: Vec<Excerpt>,
    /// Files of the scope that exist and cannot be shown, each with the reason.
    pub unreadable: Vec<(String, String)>,
}

impl Query {
    pub(super) fn for_item(turn: Turn, stage: Stage) -> Self {
        let Turn { task, item, attempt } = turn;
        let state = task.state;
        let failed_check = turn.checks_before().iter().find(|check| !check.passed());
        let check_output = failed_check.map_or("", |check| &check.result.output);
        let rejection = item.last_rejection.as_ref().map_or("", |rejection| &rejection.reason);
        let example = attempt.reproduction_or(&state.setbacks).and_then(|it| it.example()).map(|(_, result)| result);
        let mut frames = example.map(|result| result.ran.clone()).unwrap_or_default();
        if stage != Stage::Trace {
            frames.extend([check_output, rejection, &item.description].into_iter().flat_map(mentions::frames));
        }
        let written = state.accepted().flat_map(|item| &item.files);
        let mut latest_work = Vec::from_iter(written.rev().take(rank::FILES_PARSED).cloned());
        latest_work.reverse();
        Self {
            stage,
            subject: item.description.clone(),
            // While other items are open, most of a failure is theirs.
            failure: if turn.is_last_item() { text::clip(check_output, 4000) } else { String::new() },
            frames,
            crashed: example.is_some_and(|result| result.error.is_some()),
            files: attempt.scope.files_to_show(),
            earlier_work: latest_work,
            shown: attempt.context.excerpts.clone(),
            with_docs: stage == Stage::Scope && matches!(attempt.scope.kind, RequestKind::Text | RequestKind::Question),
            sparing: attempt.effort.was_reset,
            for_planning: false,
            with_map: stage == Stage::Request
                && task.spec.settings.repo_context.mode == RepoContext::Inject
                && !attempt.effort.was_reset,
            snapshot: if task.ledger.mark() == attempt.mark { task.snapshot } else { None },
        }
    }
}

impl Context {
    pub fn extend(&mut self, found: Self) {
        if self.listing.is_empty() {
            self.listing = found.listing;
            self.total = found.total;
            self.others = found.others;
            self.map = found.map;
        }
        self.unreadable = found.unreadable;
        for excerpt in found.excerpts {
            self.add(excerpt);
        }
    }

    /// Adds an excerpt, in place of any that it overlaps or that show the file as it no longer is.
    pub fn add(&mut self, excerpt: Excerpt) {
        if !self.excerpts.contains(&excerpt) {
            self.excerpts.retain(|old| old.path != excerpt.path || old.file == excerpt.file && !old.overlaps(&excerpt));
            self.excerpts.push(excerpt);
        }
    }

    pub fn of<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Excerpt> {
        self.excerpts.iter().filter(move |excerpt| excerpt.path == path)
    }

    /// The files that are shown, at least in part, in the order that they were found.
    pub fn paths(&self) -> Vec<String> {
        let mut paths: Vec<String> = Vec::new();
        for excerpt in &self.excerpts {
            if !paths.contains(&excerpt.path) {
                paths.push(excerpt.path.clone());
            }
        }
        paths
    }

    pub fn seen_whole(&self) -> BTreeMap<String, Digest> {
        self.excerpts.iter().filter(|it| it.is_whole).map(|excerpt| (excerpt.path.clone(), excerpt.file)).collect()
    }
}

pub fn locate(query: &Query, project: &Project) -> Result<Context> {
    let mut context = Context { total: project.files().len(), ..Context::default() };
    let mut files = Vec::from_iter(query.files.iter().map(|path| (1.0, path.as_str())));
    if query.stage == Stage::Request {
        files = rank::files(query, project)?;
        context.listing = listing(query, &files);
    }
    if query.for_planning {
        return Ok(context);
    }
    let ranked = rank::regions(query, project, &files)?;
    context.excerpts = choose(query, &ranked);
    // Once the request's own name has found the definition, other files' names only lead a small model astray.
    if context.total > SMALL_PROJECT_FILES && ranked.first().is_some_and(|best| best.defines_a_name) {
        let shown = context.paths();
        context.listing.retain(|path| is_named_apart(&query.subject, path, &shown));
    }
    context.others = context.listing.iter().filter(|path| context.of(path).next().is_none()).cloned().collect();
    if query.stage == Stage::Scope && query.files.iter().any(|path| project.digest_of(path).is_none()) {
        let mut room = if query.sparing { 0 } else { RELATED_BYTES };
        let earlier_work = Vec::from_iter(query.earlier_work.iter().map(|path| (1.0, path.as_str())));
        for region in rank::regions(query, project, &earlier_work)? {
            let is_new = !query.shown.iter().chain(&context.excerpts).any(|it| it.overlaps(&region.excerpt));
            if is_new && region.excerpt.text.len() <= room {
                room -= region.excerpt.text.len();
                context.excerpts.push(region.excerpt);
            }
        }
    }
    Ok(context)
}

/// Whether the subject names `path`, other than by the stem that it shares with a file that is shown.
/// A module's tests and documents often have its name.
fn is_named_apart(subject: &str, path: &str, shown: &[String]) -> bool {
    let stem = |path: &str| Path::new(path).file_stem().map(OsStr::to_owned);
    let is_namesake = shown.iter().any(|other| other != path && stem(other) == stem(path));
    let names_its_folder = path.rsplit('/').skip(1).any(|folder| text::has_word(subject, folder));
    let strength = path_strength(subject, path);
    strength >= rank::PLAINLY_NAMED || strength > 0.0 && (!is_namesake || names_its_folder)
}

/// Every file that the subject names, and then as many of the likely ones as fit. A small project is listed whole.
fn listing(query: &Query, scored: &[(f64, &str)]) -> Vec<String> {
    let mut room = if query.for_planning { PLAN_LISTING_BYTES } else { LISTING_BYTES };
    let lists_all = query.for_planning || scored.len() <= SMALL_PROJECT_FILES;
    let best = scored.first().map_or(0.0, |(score, _)| *score);
    let mut listed = Vec::new();
    for (score, path) in scored {
        if room > 0 && (lists_all || *score >= best * NEAR_THE_BEST) || query.subject.contains(path) {
            room = room.saturating_sub(path.len() + 2);
            listed.push((*path).to_owned());
        }
    }
    listed
}

/// Whether the example's fault lies beyond what is shown: it crashed there, or that is where most of its work was done.
fn leads_elsewhere(query: &Query) -> bool {
    let is_shown =
        |frame: &&Frame| query.shown.iter().any(|it| frame.is_in(&it.path) && it.line_numbered(frame.line).is_some());
    let shown = query.frames.iter().filter(is_shown).count();
    query.crashed && query.frames.last().is_some_and(|last| !is_shown(&last))
        || shown <= WRAPPER_LINES && shown * 2 < query.frames.len()
}

fn choose(query: &Query, ranked: &[rank::Ranked]) -> Vec<Excerpt> {
    let best = ranked.first().map_or(0.0, |region| region.score);
    let mut total = if query.sparing { MOST_BYTES / 3 } else { MOST_BYTES };
    let mut extra_bytes = if query.stage == Stage::Trace { RELATED_BYTES } else { EXTRA_BYTES };
    let mut extra_regions = if query.sparing { 0 } else { EXTRA_REGIONS };
    // Documents and tests share more words with a request than code does, and a model edits only what it is shown.
    let names_a_file = ranked.iter().any(|region| region.is_named);
    let best_source = if names_a_file { None } else { ranked.iter().position(|region| region.is_source) };
    let mut chosen: Vec<Excerpt> = Vec::new();
    for (position, region) in ranked.iter().enumerate() {
        let (excerpt, size) = (&region.excerpt, region.excerpt.text.len());
        if let Some(shown) = query.shown.iter().find(|shown| shown.overlaps(excerpt)) {
            if query.with_docs && shown.hidden_doc.is_some() {
                chosen.push(excerpt.clone());
            }
            continue;
        }
        let is_files_first = !query.shown.iter().chain(&chosen).any(|shown| shown.path == excerpt.path);
        let is_needed = match query.stage {
            Stage::Request => {
                let is_best = position == 0 || Some(position) == best_source;
                is_best && region.score > 0.0 || is_files_first && region.is_named
            }
            Stage::Scope => is_files_first,
            Stage::Trace => false,
        };
        let is_worth_reading = match query.stage {
            Stage::Request => region.score > 0.0 && region.score >= best * NEAR_THE_BEST,
            Stage::Scope => {
                let is_new_file = !query.shown.iter().any(|shown| shown.path == excerpt.path);
                is_new_file && region.score > 0.0 && region.score >= best * NEAR_THE_BEST
            }
            Stage::Trace => region.has_frame && leads_elsewhere(query),
        };
        if is_needed && (size <= total || query.stage == Stage::Scope) {
            total = total.saturating_sub(size);
            chosen.push(excerpt.clone());
        } else if is_worth_reading && extra_regions > 0 && size <= extra_bytes {
            extra_regions -= 1;
            extra_bytes -= size;
            chosen.push(excerpt.clone());
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namesake_of_the_shown_module_is_listed_only_if_the_request_means_it() {
        let cases = [
            ("paging.last() is one short", "lib/paging.py", true),
            ("paging.last() is one short", "docs/paging.md", false),
            ("Mention paging.last() in the docs", "docs/paging.md", true),
            ("Mention paging.last() in paging.md", "docs/paging.md", true),
            ("paging.last() ignores its settings", "lib/settings.py", true),
            ("paging.last() is one short", "lib/settings.py", false),
        ];
        for (subject, path, expected) in cases {
            assert_eq!(is_named_apart(subject, path, &["lib/paging.py".into()]), expected, "{subject}: {path}");
        }
    }
}
