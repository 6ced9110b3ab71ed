//! The search terms of a text, and BM25 over them. Terms are hashed, so an index is small and holds no text.

use std::collections::BTreeMap;

/// Only this much of a plain word counts, which makes `replace`, `replaced` and `replacement` one term.
const STEM_CHARS: usize = 6;
/// BM25's usual constants: how soon repeats stop counting, and how much a text's length counts against it.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    /// FNV-1a. Stored indexes rely on it, so it cannot be the standard library's hash, which may change.
    fn of(characters: impl Iterator<Item = char>) -> Self {
        let lower = characters.flat_map(char::to_lowercase);
        Self(lower.fold(0x811c_9dc5, |hash, character| (hash ^ u32::from(character)).wrapping_mul(0x0100_0193)))
    }
}

/// How often each term occurs in one text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Counts(Vec<(Term, u8)>);

impl Counts {
    pub fn of(text: &str) -> Self {
        let mut counts = BTreeMap::new();
        for word in words(text) {
            for term in terms_of(word) {
                let count: &mut u8 = counts.entry(term).or_default();
                *count = count.saturating_add(1);
            }
        }
        Self(counts.into_iter().collect())
    }

    pub fn terms(&self) -> Vec<Term> {
        self.0.iter().map(|(term, _)| *term).collect()
    }

    /// Keeps only what a search for `query` needs.
    pub fn matches(&self, query: &[Term]) -> Matches {
        let count = |term: &Term| self.0.binary_search_by_key(term, |(own, _)| *own).map(|at| self.0[at].1).ok();
        Matches {
            counts: query.iter().enumerate().filter_map(|(at, term)| Some((at, count(term)?))).collect(),
            length: self.0.iter().map(|(_, count)| u32::from(*count)).sum::<u32>().into(),
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|(term, count)| term.0.to_le_bytes().into_iter().chain([*count])).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let entry = |&[a, b, c, d, count]: &[u8; 5]| (Term(u32::from_le_bytes([a, b, c, d])), count);
        Self(bytes.as_chunks().0.iter().map(entry).collect())
    }
}

/// One text's share of a query: the count of each term that it has, by its position in the query.
#[derive(Debug, Default)]
pub struct Matches {
    counts: Vec<(usize, u8)>,
    length: f64,
}

/// Scores each text against the query that its matches were taken for.
pub fn bm25(texts: &[Matches]) -> Vec<f64> {
    let total = texts.len() as f64;
    let mean_length = (texts.iter().map(|text| text.length).sum::<f64>() / total).max(1.0);
    let mut holders: Vec<f64> = Vec::new();
    for (term, _) in texts.iter().flat_map(|text| &text.counts) {
        holders.resize(holders.len().max(term + 1), 0.0);
        holders[*term] += 1.0;
    }
    let rarity = Vec::from_iter(holders.iter().map(|holders| (1.0 + (total - holders + 0.5) / (holders + 0.5)).ln()));
    let score = |text: &Matches| {
        let damping = SATURATION * (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * text.length / mean_length);
        let weigh = |(term, count): &(usize, u8)| {
            rarity[*term] * f64::from(*count) * (SATURATION + 1.0) / (f64::from(*count) + damping)
        };
        text.counts.iter().map(weigh).sum()
    };
    texts.iter().map(score).collect()
}

/// Splits text into identifiers, numbers, and runs of the scripts that are written without spaces.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_part = |character: char| character.is_alphanumeric() || character == '_';
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = &rest[rest.find(is_part)?..];
        let unspaced = rest.starts_with(is_unspaced);
        let end = rest.find(|character| !is_part(character) || is_unspaced(character) != unspaced);
        let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after;
        Some(word)
    })
}

/// Thai, kana, Han and Hangul, next to which a name needs no space.
pub fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{0e00}'..='\u{0e7f}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// A word counts whole, and by the stem of each of its parts. Unspaced text counts by pairs of characters.
fn terms_of(word: &str) -> Vec<Term> {
    let characters = Vec::from_iter(word.chars());
    if word.starts_with(is_unspaced) {
        return characters.windows(2).map(|pair| Term::of(pair.iter().copied())).collect();
    }
    let continues = |a: &char, b: &char| {
        (*a == '_') == (*b == '_') && a.is_numeric() == b.is_numeric() && !(a.is_lowercase() && b.is_uppercase())
    };
    let stem = |part: &[char]| {
        let singular = part.strip_suffix(&['s']).filter(|rest| rest.len() > 2).unwrap_or(part);
        Term::of(singular.iter().copied().take(STEM_CHARS))
    };
    let mut terms =
        Vec::from_iter(characters.chunk_by(continues).filter(|part| part.len() > 1 && part[0] != '_').map(stem));
    if characters.chunk_by(continues).count() > 1 || characters.len() > STEM_CHARS + 1 {
        terms.push(Term::of(characters.into_iter()));
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_that_shares_the_rarest_terms_scores_highest() {
        let texts =
            ["def parseMaxAge(value): return value", "the value of the replaced cats", "設定ファイルを読む", "value"];
        for (query, best) in [("max_age value", 0), ("a replacement cat", 1), ("設定を変えて", 2)] {
            let query = Counts::of(query).terms();
            let scores = bm25(&texts.map(|text| Counts::of(text).matches(&query)));
            assert!((0..texts.len()).all(|other| other == best || scores[other] < scores[best]), "{scores:?}");
        }
    }

    #[test]
    fn counts_survive_storage() {
        let counts = Counts::of("one two two 三四");
        assert_eq!(Counts::from_bytes(&counts.to_bytes()), counts);
    }
}
