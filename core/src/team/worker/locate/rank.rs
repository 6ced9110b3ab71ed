//! Scoring files, and then the regions of the likeliest few, by names, BM25 and the frames of a failure.
//!
//! A BM25 score is scaled so that the best text has 1. The weights below are on that scale.

use std::collections::{BTreeSet, HashMap};

use super::catalog::File;
use super::mentions::{name_strength, path_strength};
use super::{Excerpt, Project, Query, Stage};
use crate::checks::is_test_path;
use crate::limits::PLAN_ITEMS;
use crate::source::terms::{Counts, Matches, bm25, words};
use crate::source::{self, Language, Region};
use crate::{Result, regex, text};

/// Only so many files are parsed, however large the project.
pub const FILES_PARSED: usize = 30;
const MOST_LITERALS: usize = 20;
const FEW_HOLDERS: usize = 4;
const NAMED_PATH: f64 = 2.5;
const NAMED_DEFINITION: f64 = 1.5;
const FRAME: f64 = 1.0;
const FAILURE_WORDS: f64 = 0.4;
/// A share of the best region's score, for a constant that it uses and that has a word of the request.
const USED_BY_THE_BEST: f64 = 0.5;
/// From this strength a file counts as named, and is shown whatever its words.
pub const PLAINLY_NAMED: f64 = 0.8;

pub struct Ranked {
    pub excerpt: Excerpt,
    pub score: f64,
    pub is_named: bool,
    /// Whether it defines a name that the request gives as code.
    pub defines_a_name: bool,
    pub has_frame: bool,
    /// Whether it is code, and neither a test nor generated.
    pub is_source: bool,
}

/// Lists the likeliest paths with their scores, the best first. There are as many as a plan can have items.
pub fn files<'a>(query: &Query, project: &'a Project) -> Result<Vec<(f64, &'a str)>> {
    let mut scores = scaled(&project.matches(&Counts::of(&query.subject).terms())?);
    if !query.failure.is_empty() {
        let by_failure = scaled(&project.matches(&Counts::of(&query.failure).terms())?);
        scores.iter_mut().zip(by_failure).for_each(|(score, more)| *score += FAILURE_WORDS * more);
    }
    let upper_case = query.subject.to_uppercase();
    let score = |(file, words): (&'a File, f64)| {
        let named = if file.stem.is_in(&upper_case) { path_strength(&query.subject, &file.path) } else { 0.0 };
        let frame = if query.frames.iter().any(|frame| frame.is_in(&file.path)) { FRAME } else { 0.0 };
        ((words + frame) * file.kind.prior(named) + NAMED_PATH * named, file)
    };
    let mut scored = Vec::from_iter(project.files().iter().zip(scores).map(score));
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.depth.cmp(&b.1.depth)));
    Ok(scored.into_iter().take(PLAN_ITEMS).map(|(score, file)| (score, file.path.as_str())).collect())
}

/// Lists the regions of the first of some scored files, the likeliest first.
pub fn regions(query: &Query, project: &Project, files: &[(f64, &str)]) -> Result<Vec<Ranked>> {
    let mut found: Vec<(Excerpt, Region)> = Vec::new();
    let parsed = if query.stage == Stage::Request { FILES_PARSED } else { files.len() };
    for (_, path) in files.iter().take(parsed) {
        let Some(digest) = project.digest_of(path) else { continue };
        let Some(plain) = project.text(digest)? else { continue };
        for region in source::regions(path, &plain) {
            if region.span.len() == plain.len() || !plain[region.span.clone()].trim().is_empty() {
                found.push((Excerpt::of_region(path, digest, &plain, &region, query.with_docs), region));
            }
        }
    }
    let counts = Vec::from_iter(found.iter().map(|(excerpt, _)| searchable(excerpt)));
    let against = |text: &str| {
        let terms = Counts::of(text).terms();
        scaled(&Vec::from_iter(counts.iter().map(|counts| counts.matches(&terms))))
    };
    let (by_subject, by_failure) = (against(&query.subject), against(&query.failure));
    let mut namesakes = HashMap::<&str, f64>::new();
    for name in found.iter().flat_map(|(_, region)| &region.names) {
        *namesakes.entry(name).or_default() += 1.0;
    }
    let by_name = |name: &String| {
        let strength = name_strength(&query.subject, name).max(FAILURE_WORDS * name_strength(&query.failure, name));
        strength / namesakes[name.as_str()].powf(0.25)
    };
    let best_file = files.iter().map(|(score, _)| *score).fold(f64::MIN_POSITIVE, f64::max);
    let share = |score: f64, path: &str| (score / best_file, path_strength(&query.subject, path));
    let by_file =
        HashMap::<_, _>::from_iter(files.iter().take(parsed).map(|&(score, path)| (path, share(score, path))));
    let by_literal = literal_scores(&query.subject, &found, |word| namesakes.contains_key(word));
    let mut ranked = Vec::new();
    for (at, (excerpt, region)) in found.iter().enumerate() {
        let (file_share, named) = by_file[excerpt.path.as_str()];
        let kind = FileKind::of(&excerpt.path);
        let lines = excerpt.line..excerpt.line + excerpt.original().lines().count();
        let has_frame = query.frames.iter().any(|frame| lines.contains(&frame.line) && frame.is_in(&excerpt.path));
        let own = by_subject[at] * (1.0 + file_share) / 2.0
            + by_literal[at]
            + FAILURE_WORDS * by_failure[at]
            + NAMED_DEFINITION * region.names.iter().map(by_name).fold(0.0, f64::max)
            + if has_frame { FRAME } else { 0.0 };
        let weight = if region.is_test { 0.3 } else { kind.prior(named) };
        // A file's name lifts all its regions, and leaves the choice among them to their own scores.
        let score = (own + 0.01 * named) * weight * (1.0 + NAMED_PATH * named);
        let defines_a_name = region.names.iter().any(|name| name_strength(&query.subject, name) >= 1.0);
        ranked.push(Ranked {
            excerpt: excerpt.clone(),
            score,
            is_named: named >= PLAINLY_NAMED,
            defines_a_name,
            has_frame,
            is_source: !region.is_test && kind == FileKind::Source,
        });
    }
    lift_constants(&mut ranked, &found, &by_subject);
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(ranked)
}

/// Scores each region for the request's quoted words and coined names that it holds, and that few others do.
fn literal_scores(subject: &str, found: &[(Excerpt, Region)], is_defined: impl Fn(&str) -> bool) -> Vec<f64> {
    let literals =
        BTreeSet::from_iter(words(subject).filter(|word| word.len() > 3 && name_strength(subject, word) >= 1.0));
    let mut scores = vec![0.0_f64; found.len()];
    for literal in literals.into_iter().filter(|word| !is_defined(word)).take(MOST_LITERALS) {
        let holders = Vec::from_iter((0..found.len()).filter(|at| text::has_word(&found[*at].0.text, literal)));
        if holders.len() > FEW_HOLDERS {
            continue;
        }
        for at in &holders {
            scores[*at] = scores[*at].max(NAMED_DEFINITION / (holders.len() as f64).powf(0.25));
        }
    }
    scores
}

/// A change to a function is often a change to a table or a pattern that it uses.
fn lift_constants(ranked: &mut [Ranked], found: &[(Excerpt, Region)], by_subject: &[f64]) {
    let Some(best) = ranked.iter().max_by(|a, b| a.score.total_cmp(&b.score)) else { return };
    let (user, lift) = (best.excerpt.clone(), USED_BY_THE_BEST * best.score);
    for (at, (excerpt, region)) in found.iter().enumerate() {
        let is_used = excerpt.path == user.path && excerpt.name().is_some_and(|name| text::has_word(&user.text, name));
        if region.is_value && is_used && by_subject[at] > 0.0 {
            ranked[at].score = (ranked[at].score + lift).min(lift / USED_BY_THE_BEST * 0.99).max(ranked[at].score);
        }
    }
}

/// A region is found by its text, its file's name, and above all its own name.
fn searchable(excerpt: &Excerpt) -> Counts {
    let file = excerpt.path.rsplit('/').next().unwrap_or_default();
    let label = excerpt.label.as_deref().unwrap_or_default();
    Counts::of(&format!("{file} {label} {label} {}", excerpt.original()))
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Source,
    Document,
    TestOrGenerated,
}

impl FileKind {
    pub fn of(path: &str) -> Self {
        let is_generated =
            regex!(r"(^|/)(dist|build|vendor|third_party)/|\.egg-info/|\.min\.|\.lock$|-lock\.|\.map$|\.d\.ts$|\.pyi$");
        if is_test_path(path) || is_generated.is_match(path) {
            Self::TestOrGenerated
        } else if Language::of(path, "").is_code() {
            Self::Source
        } else {
            Self::Document
        }
    }

    /// Tests, documents and generated files echo the code's words, and are seldom what a request is about unless it says so.
    fn prior(self, named: f64) -> f64 {
        match self {
            _ if named >= PLAINLY_NAMED => 1.0,
            Self::Source => 1.0,
            Self::Document => 0.5,
            Self::TestOrGenerated => 0.3,
        }
    }
}

fn scaled(matches: &[Matches]) -> Vec<f64> {
    let scores = bm25(matches);
    let best = scores.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    scores.into_iter().map(|score| score / best).collect()
}
