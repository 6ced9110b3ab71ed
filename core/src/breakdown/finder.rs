//! Finding the files that a text speaks of: by name, by the terms that they hold, or by their wording.

use std::collections::{BTreeMap, BTreeSet};

use super::clues::{self, Intent};
use super::project::Texts;
use super::protocol;
use crate::task::checks::is_test_path;
use crate::{regex, text};

/// A term found in more files than this says nothing about where to work.
const MAX_HITS: usize = 12;

pub struct Finder<'a>(pub &'a Texts);

impl Finder<'_> {
    fn texts(&self) -> impl Iterator<Item = (&String, &str)> {
        self.0.iter().filter_map(|(path, content)| Some((path, content.as_deref()?)))
    }

    /// The project's path for a name that may be just its end, or an absolute path from a traceback.
    fn find(&self, word: &str) -> Option<String> {
        if self.0.contains_key(word) {
            return Some(word.to_owned());
        }
        if word.starts_with('/') {
            let mut tails = word.match_indices('/').map(|(at, _)| &word[at + 1..]);
            return tails.find(|tail| self.0.contains_key(*tail)).map(str::to_owned);
        }
        if regex!(r"(?i)^(readme|changelog)$").is_match(word) {
            let is_it = |path: &&String| path.split('.').next().is_some_and(|stem| stem.eq_ignore_ascii_case(word));
            return self.0.keys().filter(is_it).min_by_key(|path| path.len()).cloned();
        }
        let ending = format!("/{word}");
        let mut matches = self.0.keys().filter(|path| path.ends_with(&ending));
        matches.next().filter(|_| matches.next().is_none()).cloned()
    }

    pub fn named(&self, text: &str) -> Vec<(String, Intent)> {
        let is_file = |word: &str| {
            clues::looks_like_file(word)
                || word.contains(['.', '/']) && self.0.contains_key(word)
                || regex!(r"(?i)^(readme|changelog)$").is_match(word) && self.find(word).is_some()
        };
        let resolve = |mention: clues::Mention| {
            let found = self.find(mention.word).filter(|_| mention.intent != Intent::Create);
            Some((found.or_else(|| protocol::clean_path(mention.word).ok())?, mention.intent))
        };
        clues::mentions(text, is_file).into_iter().filter_map(resolve).collect()
    }

    pub fn terms(&self, text: &str) -> BTreeMap<String, Vec<String>> {
        let words: BTreeSet<_> = regex!(r"\w{3,}").find_iter(text).map(|word| word.as_str()).collect();
        let defined = self.texts().flat_map(|(_, content)| clues::definitions(content));
        // A plain word counts only where the text treats it as a name in the code.
        let as_name = |name: &&str| {
            words.contains(name)
                && ["function", "method", "class", "type", "struct", "variable", "constant", "ename", "helper"]
                    .iter()
                    .any(|kind| text.contains(&format!("{kind} {name}")) || text.contains(&format!("{name} {kind}")))
                || words.contains(name) && name.starts_with(char::is_uppercase)
                || text.contains(&format!("{name}("))
        };
        let terms: BTreeSet<_> = clues::literals(text).into_iter().take(40).chain(defined.filter(as_name)).collect();
        let hits = |term: &str| {
            let files = self.texts().filter(|(_, content)| text::has_word(content, term));
            let files: Vec<_> = files.map(|(path, _)| path.clone()).take(MAX_HITS + 1).collect();
            (1..=MAX_HITS).contains(&files.len()).then(|| (term.to_owned(), files))
        };
        terms.into_iter().filter_map(hits).collect()
    }

    /// The files, other than tests, that alone define a function that `text` calls.
    pub fn definers(&self, text: &str) -> Vec<String> {
        let calls = regex!(r"(\w{3,})\(").captures_iter(text).map(|call| call.extract::<1>().1[0]);
        let definer = |name: &str| {
            let defines = |content: &str| content.contains(name) && clues::functions(content).any(|own| own == name);
            let mut files = self.texts().filter(|(path, content)| !is_test_path(path) && defines(content));
            files.next().filter(|_| files.next().is_none()).map(|(path, _)| path.clone())
        };
        BTreeSet::from_iter(calls).into_iter().filter_map(definer).take(3).collect()
    }

    /// When nothing is named: the files that share the rarest words with the text.
    pub fn most_related(&self, text: &str) -> Vec<String> {
        let lowered = text.to_lowercase();
        let words: BTreeSet<_> = regex!(r"\p{L}{4,}").find_iter(&lowered).map(|word| word.as_str()).take(60).collect();
        let texts: Vec<_> =
            self.texts().map(|(path, content)| (path, format!("{path}\n{content}").to_lowercase())).collect();
        let mut scores = vec![0.0; texts.len()];
        for word in words {
            let hits: Vec<_> = (0..texts.len()).filter(|&index| texts[index].1.contains(word)).collect();
            for &index in &hits {
                let in_name = texts[index].0.to_lowercase().contains(word);
                scores[index] += if in_name { 3.0 } else { 1.0 } / hits.len() as f64;
            }
        }
        let mut ranked: Vec<_> = texts.iter().map(|(path, _)| *path).zip(scores).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        // Each file shown costs time and invites a needless edit, so those far behind the best are left out.
        let floor = ranked.first().map_or(0.0, |(_, best)| best / 3.0);
        ranked.into_iter().filter(|(_, score)| *score >= floor).take(4).map(|(path, _)| path.clone()).collect()
    }
}
