//! Choosing which files to show. A small model that has to look for them spends its turns guessing paths.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::clues::{self, Intent};
use super::excerpt::excerpt;
use super::filing::Filing;
use super::finder::Finder;
use super::project::Texts;
use crate::task::checks::is_test_path;
use crate::{Digest, regex, text};

const BUDGET: usize = 12_000;
/// A file that is only background gets this much.
const BACKGROUND: usize = 1200;
/// The files written so far get this much together.
const EARLIER_WORK: usize = 3600;
/// What a file costs to show beyond its text and path.
const FRAME: usize = 40;
const LISTED: usize = 60;

#[derive(Debug, Default)]
pub struct Query {
    /// The item, or the request when planning.
    pub subject: String,
    /// The request, whose files are background to an item.
    pub request: String,
    /// The other items, whose files are not this one's business.
    pub others: String,
    /// Files that the task has written so far, oldest first, so that each item's prompt extends the last one's.
    pub written: Vec<String>,
    pub failure: Option<String>,
    /// Show less: the last prompt did not fit, or led nowhere.
    pub sparing: bool,
    /// The folder's snapshot, if one has only just been taken.
    pub snapshot: Option<Digest>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub listing: Vec<String>,
    pub total: usize,
    pub shown: Vec<ShownFile>,
    /// The file that the item opens with.
    pub subject: Option<String>,
    /// Existing files that the item names, or that hold one of its terms.
    pub targets: Vec<String>,
    /// New files that it asks for.
    pub create: Vec<String>,
    /// Other files that it names and that do not exist.
    pub absent: Vec<String>,
    /// Existing files that the request says to leave alone.
    pub protected: Vec<String>,
    /// For a Worker that is given a map unasked.
    pub map: Option<String>,
    /// The files in which each of its terms occurs.
    pub terms: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub filing: Filing,
    /// Files that only an afterthought names, as in "…, and document it in the README".
    #[serde(default)]
    pub sequels: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShownFile {
    pub path: String,
    pub text: String,
    /// Its digest, when `text` is all of it.
    pub whole: Option<Digest>,
    /// Whether it is offered for editing. Tests are only when they are named.
    pub editable: bool,
}

pub fn survey(query: &Query, files: &Texts) -> Survey {
    let finder = Finder(files);
    let mut survey = Survey { total: files.len(), filing: Filing::read(&query.subject, files), ..Survey::default() };
    let Bystanders { spared, inputs } = sort_named(query, files, &mut survey);
    let named = survey.targets.clone();
    let keeps_tests = regex!(r"(?i)\b(not|don't|never|without) (chang|edit|modif|touch|alter)\w*( \w+){0,2} tests?\b")
        .is_match(&query.request);
    let tests = files.keys().filter(|path| keeps_tests && is_test_path(path) && !query.written.contains(path)).cloned();
    survey.protected = spared.iter().cloned().chain(tests).filter(|path| !named.contains(path)).take(1000).collect();
    survey.filing.referrers.retain(|path| !survey.protected.contains(path));
    survey.filing.referrers.iter().for_each(|path| push_new(&mut survey.targets, path.clone()));
    if survey.subject.is_none() {
        survey.terms = finder.terms(&query.subject);
        survey.terms.values_mut().for_each(|hits| {
            hits.retain(|path| !survey.protected.contains(path) && !inputs.contains(path) && !is_lock_file(path))
        });
        // Where the request names the file, a term elsewhere is a coincidence unless the term itself is to change.
        let everywhere = regex!(r"(?i)\b(renam\w+|everywhere|wherever|callers?|uses|usages?)\b");
        if !named.is_empty() && !everywhere.is_match(&query.subject) {
            for (term, hits) in &mut survey.terms {
                hits.retain(|path| named.contains(path) || !is_test_path(path) && !term.starts_with(char::is_numeric));
            }
        }
        survey.terms.values().flatten().for_each(|path| push_new(&mut survey.targets, path.clone()));
    }
    if let Some(main) = clues::before_afterthought(&query.subject).filter(|main| finder.named(main).is_empty())
        && !named.is_empty()
        && survey.targets == named
    {
        let is_candidate = |path: &String| !named.contains(path) && !is_test_path(path) && !is_lock_file(path);
        let related = finder.most_related(main).into_iter().filter(is_candidate).take(2);
        survey.targets = related.chain(named.clone()).collect();
        survey.sequels = named.clone();
    }

    let paths = |text: &str| finder.named(text).into_iter().map(|(path, _)| path).collect::<Vec<_>>();
    let foreign = paths(&query.others);
    let failing = paths(query.failure.as_deref().unwrap_or_default());
    let mut wanted: Vec<(String, usize)> = survey.targets.iter().map(|path| (path.clone(), BUDGET)).collect();
    wanted
        .extend(failing.into_iter().map(|path| (path.clone(), if is_test_path(&path) { BACKGROUND } else { BUDGET })));
    // A failed assertion names only the test, and the fault is in what that calls.
    let called = finder.definers(query.failure.as_deref().unwrap_or_default());
    wanted.extend(called.into_iter().filter(|path| !foreign.contains(path)).map(|path| (path, BUDGET / 3)));
    let background = paths(&query.request)
        .into_iter()
        .filter(|path| !foreign.contains(path))
        .chain(spared.clone())
        .chain(inputs.clone());
    wanted.extend(background.map(|path| (path, BACKGROUND)));
    // New code builds on what was written before it. An edit to an existing file shows its own context.
    if !survey.create.is_empty() || survey.targets.is_empty() {
        wanted.extend(earlier_work(query, files).map(|path| (path.clone(), BACKGROUND)));
    }
    if survey.targets.is_empty() && survey.create.is_empty() {
        let about = format!("{} {}", query.subject, query.failure.as_deref().unwrap_or_default());
        wanted.extend(finder.most_related(&about).into_iter().map(|path| (path, BUDGET / 3)));
    }

    let terms: Vec<&str> = survey.terms.keys().map(String::as_str).chain(clues::literals(&query.subject)).collect();
    let mut room = if query.sparing { BUDGET / 4 } else { BUDGET };
    for (path, limit) in wanted {
        let Some(Some(content)) = files.get(&path) else { continue };
        if room < 300 || survey.shown.iter().any(|file| file.path == path) {
            continue;
        }
        let (text, whole) = excerpt(content, &terms, limit.min(room));
        room = room.saturating_sub(text.len() + path.len());
        let editable = !spared.contains(&path)
            && !inputs.contains(&path)
            && (!is_test_path(&path)
                || named.contains(&path)
                || survey.targets.contains(&path)
                || query.written.contains(&path));
        survey.shown.push(ShownFile { path, text, whole, editable });
    }
    let mut listing: Vec<_> = files.keys().cloned().collect();
    listing.sort_by_key(|path| (path.starts_with('.'), path.matches('/').count()));
    listing.truncate(LISTED);
    Survey { listing, ..survey }
}

fn push_new(list: &mut Vec<String>, path: String) {
    if !list.contains(&path) {
        list.push(path);
    }
}

fn is_lock_file(path: &str) -> bool {
    regex!(r"(\.lock|-lock\.(json|yaml)|go\.sum)$").is_match(path)
}

/// Files that an item names, and that are only to be read.
#[derive(Default)]
struct Bystanders {
    spared: Vec<String>,
    inputs: Vec<String>,
}

/// Sorts the files that the item names by what it wants of them.
fn sort_named(query: &Query, files: &Texts, survey: &mut Survey) -> Bystanders {
    let mut others = Bystanders::default();
    let named = Finder(files).named(&query.subject);
    let is_prose = |path: &str| regex!(r"\.(md|rst|adoc)$|^README$").is_match(path);
    let documents = regex!(r"(?i)^(please )?(document|describe|explain|summari[sz]e) ").is_match(&query.subject)
        && named.iter().any(|(path, _)| is_prose(path));
    for (path, intent) in named {
        let list = match (files.contains_key(&path), intent) {
            (_, Intent::Spare) => &mut others.spared,
            (true, Intent::Input) => &mut others.inputs,
            (true, _) if documents && !is_prose(&path) => &mut others.inputs,
            (true, _) => &mut survey.targets,
            (false, Intent::Subject | Intent::Create) => &mut survey.create,
            (false, Intent::Input | Intent::Refer) => &mut survey.absent,
        };
        survey.subject = survey.subject.take().or((intent == Intent::Subject).then(|| path.clone()));
        push_new(list, path);
    }
    // A program is to be fitted to its input, and not the input to the program.
    if survey.targets.is_empty() && survey.create.is_empty() && !documents {
        survey.targets = std::mem::take(&mut others.inputs);
    }
    others.inputs.retain(|path| !survey.targets.contains(path));
    survey.targets.retain(|path| !survey.filing.deletions.contains(path));
    others.inputs.extend(survey.filing.deletions.clone());
    survey.absent.retain(|path| !survey.create.contains(path));
    others
}

/// The first files written, and any later one that the item or its failure speaks of.
fn earlier_work<'q>(query: &'q Query, files: &Texts) -> impl Iterator<Item = &'q String> {
    let said = format!("{} {}", query.subject, query.failure.as_deref().unwrap_or_default());
    let mut size = 0;
    query.written.iter().filter(move |path| {
        let Some(Some(content)) = files.get(*path) else { return false };
        let stem = path.rsplit('/').next().and_then(|name| name.split('.').next()).filter(|stem| !stem.is_empty());
        size += content.len().min(BACKGROUND) + path.len() + FRAME;
        size <= EARLIER_WORK
            || stem.into_iter().chain(clues::definitions(content)).any(|name| text::has_word(&said, name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look(request: &str, files: &[(&str, &str)]) -> Survey {
        let files = files.iter().map(|(path, text)| (path.to_string(), Some((*text).into()))).collect();
        survey(&Query { subject: request.into(), request: request.into(), ..Query::default() }, &files)
    }

    #[test]
    fn files_are_found_by_name_quotation_and_definition() {
        let files = [("src/a.rs", "fn area() {}"), ("src/b.rs", "area();"), ("msg.po", "Helo there"), ("c", "areas")];
        assert_eq!(look("Tidy b.rs", &files).targets, ["src/b.rs"]);
        assert_eq!(look("Fix `Helo there`", &files).targets, ["msg.po"]);
        assert_eq!(look("Rename the function area to size", &files).targets, ["src/a.rs", "src/b.rs"]);
    }

    #[test]
    fn tests_that_must_not_change_are_no_target() {
        let files = [("m.py", "def the_sum(): pass"), ("test_m.py", "the_sum()")];
        assert_eq!(look("Fix the_sum. Do not change the tests.", &files).targets, ["m.py"]);
    }

    #[test]
    fn a_programs_input_is_shown_and_not_offered_for_editing() {
        let files = [("sum.rb", "code"), ("in.txt", "1")];
        let survey = look("sum.rb hangs if in.txt has one line", &files);
        assert_eq!((&survey.targets[..], &*survey.shown[1].path), (&["sum.rb".to_owned()][..], "in.txt"));
        assert!(!survey.shown[1].editable);
        assert_eq!(look("If in.txt has one line, add another", &files).targets, ["in.txt"]);
    }

    #[test]
    fn files_are_found_by_type_name_version_and_everyday_name() {
        let files =
            [("q.py", "class Queue: pass"), ("Readme.rst", "v 2.0.1"), ("v.c", "2.0.1"), ("Cargo.lock", "2.0.1")];
        assert_eq!(look("Queue needs a length", &files).targets, ["q.py"]);
        assert_eq!(look("Go from 2.0.1 to 2.1.0", &files).targets, ["Readme.rst", "v.c"]);
        assert_eq!(look("In v.c go from 2.0.1 to 2.1.0", &files).targets, ["v.c"]);
        let documenting = look("Describe q.py in the readme", &files);
        assert_eq!((documenting.targets, documenting.shown.len()), (vec!["Readme.rst".into()], 2));
    }

    #[test]
    fn a_long_file_is_shown_around_its_hits() {
        let long = format!("{}retry_limit = 3\n", "filler line\n".repeat(5000));
        let shown = &look("Raise retry_limit", &[("big.conf", &long)]).shown[0];
        assert!(shown.whole.is_none() && shown.text.contains("retry_limit = 3") && shown.text.len() < 1000);
    }
}
