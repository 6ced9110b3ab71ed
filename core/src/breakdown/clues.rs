//! What a piece of prose says about files: the paths it names, and the terms worth searching for.

use crate::regex;

/// Endings that make a word a file name even though no such file exists yet.
const EXTENSIONS: &str = "bash c cc cfg clj cmake conf cpp cs css csv dart env erl ex exs go gradle graphql h hpp hs htm html \
    ini java jl js json jsonl jsx kt lua md mjs cjs ml php pl properties proto py r rb rs rst scala scss sh sql svelte svg \
    swift tcl tex tf toml ts tsv tsx txt vue xml yaml yml zig zsh";
const BARE_NAMES: [&str; 6] = ["Makefile", "Dockerfile", "LICENSE", "Gemfile", ".gitignore", ".editorconfig"];
const PRODUCT_NAMES: [&str; 6] = ["Node.js", "Next.js", "Vue.js", "React.js", "Express.js", "Three.js"];

#[derive(Debug, PartialEq, Eq)]
pub struct Mention<'a> {
    pub word: &'a str,
    pub intent: Intent,
    /// Only a comma or an "and" parts it from the file before it.
    pub follows_in_list: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// The text opens with `path:`, as a plan's items do.
    Subject,
    /// The object of "create", "write" and the like.
    Create,
    /// After a "do not".
    Spare,
    /// Data that some program is said to read.
    Input,
    Refer,
}

pub fn looks_like_file(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    let known = |(stem, ending): (&str, &str)| !stem.is_empty() && EXTENSIONS.split_whitespace().any(|e| e == ending);
    BARE_NAMES.contains(&name) || name.rsplit_once('.').is_some_and(known) && !PRODUCT_NAMES.contains(&word)
}

fn is_input(before: &str, word: &str, after: &str) -> bool {
    let is_read = regex!(r"(?i)\b(when|whenever|if|unless|given|reads|loads|parses|opens)( the)?( file)? [`'\x22]?$");
    let is_then_edited = regex!(r"(?i)^[^.\n]{0,200}\b(add|update|change|set|edit|correct|create|remove) (it|them)\b");
    regex!(r"\.(txt|csv|tsv|jsonl?|log|dat)$").is_match(word)
        && is_read.is_match(before)
        && !is_then_edited.is_match(after)
}

/// The words of `text` that `is_file` accepts, with what the sentence seems to want of each.
pub fn mentions(text: &str, is_file: impl Fn(&str) -> bool) -> Vec<Mention<'_>> {
    let mut found: Vec<Mention> = Vec::new();
    let mut last_end = 0;
    for token in regex!(r"[\w.@+:/-]*\w").find_iter(text) {
        let word = token.as_str().trim_start_matches("./");
        // `path:12` names the path.
        let word = word.split(':').next().unwrap_or(word);
        if word.is_empty() || text[token.end()..].starts_with('(') || !is_file(word) {
            continue;
        }
        let before = &text[..token.start()];
        let window = &before[before.floor_char_boundary(before.len().saturating_sub(200))..];
        let clause = regex!(r"[.;!?]\s|\n").split(window).last().unwrap_or_default();
        let listed = regex!(r"^[`'\x22]?,? (and )?[`'\x22]?$").is_match(&text[last_end..token.start()]);
        let intent = match found.last() {
            Some(previous) if listed && previous.intent != Intent::Subject => previous.intent,
            _ if regex!(r"^[`*\s]*$").is_match(before) && regex!(r"^[`*]*:").is_match(&text[token.end()..]) => Intent::Subject,
            _ if regex!(r"(?i)\b(do not|don't|never|without) \w+( \w+){0,2} [`'\x22]?$").is_match(clause) => Intent::Spare,
            _ if regex!(r"(?i)(^|\b(and|then|also|please) )\s*(create|write|add|make|generate)( (an?|the|new|file|script|module|called|named|\w+ (file|script|module)))* [`'\x22]?$")
                .is_match(clause) => Intent::Create,
            _ if is_input(clause, word, &text[token.end()..]) => Intent::Input,
            _ => Intent::Refer,
        };
        last_end = token.end();
        found.push(Mention { word, intent, follows_in_list: listed });
    }
    found
}

/// Quoted text, version numbers, and words that are spelled like identifiers.
pub fn literals(text: &str) -> Vec<&str> {
    let quoted = regex!(r#"`([^`\n]{3,120})`|"([^"\n]{3,120})"|“([^”\n]{3,120})”|\B'([^'\n]{3,120})'\B"#);
    let quoted = quoted.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    let identifiers = regex!(r"\b\w*[A-Za-z0-9]_\w+\b|\b\w*[a-z][A-Z]\w*\b").find_iter(text);
    let versions = regex!(r"\b\d+(\.\d+){2,}\b").find_iter(text);
    quoted.chain(identifiers).chain(versions).map(|found| found.as_str()).collect()
}

/// A quoted sample of what some text should look like. A plain name is a pointer to other code, and no sample.
pub fn example(text: &str) -> Option<&str> {
    let offered =
        regex!(r#"(?i)\b(?:like|such as|as in|for example|e\.g\.)[,:]? (?:`([^`\n]{1,80})`|"([^"`\n]{1,80})")"#);
    let mut quoted = offered.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
    quoted.find(|sample| !regex!(r"^[A-Za-z_][\w./]*(\(.*\))?$").is_match(sample))
}

/// The main order of a text that ends by asking for it to be noted somewhere.
pub fn before_afterthought(text: &str) -> Option<&str> {
    let afterthought =
        regex!(r"(?i)(,? and|,? then|[.;] also,?) (also )?(list|document|mention|note|describe|record|explain) ");
    let main = &text[..afterthought.find(text)?.start()];
    (!regex!(r"(?i)^(please )?(list|document|mention|note|describe|record|explain|find|look|count) ").is_match(main))
        .then_some(main)
}

/// Whether the text reports something that is broken, rather than asking for something new.
pub fn reports_fault(text: &str) -> bool {
    regex!(r"(?i)\b(fix\w*|bugs?|wrong\w*|broken|fail\w*|crash\w*|dies|errors?|tests? pass|incorrect\w*)\b")
        .is_match(text)
}

/// As `definitions`, and also functions that begin with their type, as in C and Java.
pub fn functions(source: &str) -> impl Iterator<Item = &str> {
    let typed = regex!(r"(?m)^[ \t]*(?:[\w<>\[\],*&:]+ +)+[*&]*(\w{3,})\([^;()]*\)[\w ,]*\s*\{").captures_iter(source);
    definitions(source).chain(typed.map(|found| found.extract::<1>().1[0]))
}

/// The names that a source file defines, in most languages' spelling.
pub fn definitions(source: &str) -> impl Iterator<Item = &str> {
    let pattern = regex!(
        r"(?m)\b(?:def|fn|func|function|class|struct|enum|trait|interface|type|sub|proc)[ \t]+(\w{3,})|^(?:export )?(?:const|let|var) (\w{3,})|^(\w{3,}) ?\(\) ?\{"
    );
    pattern.captures_iter(source).filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

#[cfg(test)]
mod tests {
    use super::Intent::*;
    use super::*;

    fn read(text: &str) -> Vec<(&str, Intent)> {
        mentions(text, looks_like_file).into_iter().map(|mention| (mention.word, mention.intent)).collect()
    }

    #[test]
    fn only_the_object_of_a_creating_verb_is_to_be_created() {
        assert_eq!(
            read("Create a file called `a.py` and src/b.rs, which writes out.csv. Do not create c.md."),
            [("a.py", Create), ("src/b.rs", Create), ("out.csv", Refer), ("c.md", Spare)]
        );
        assert_eq!(read("app.go: reads ./data.json"), [("app.go", Subject), ("data.json", Input)]);
        assert_eq!(read("If a.json has no port, add it"), [("a.json", Refer)]);
        assert_eq!(read("Add a flag to cli.py:12"), [("cli.py", Refer)]);
    }

    #[test]
    fn other_dotted_words_are_not_files() {
        assert_eq!(read("Use os.path, e.g. in Node.js 1.5; call res.json() or https://example.org/a.html"), []);
    }

    #[test]
    fn an_example_is_a_quoted_sample_and_not_a_name() {
        assert_eq!(example("Like `parse(text)`, it returns a date, e.g. \"3 May\""), Some("3 May"));
        assert_eq!(example("Write it like `src/v2.rs`, and print `3 May`"), None);
    }

    #[test]
    fn quotes_and_identifiers_are_search_terms() {
        assert_eq!(
            literals("It's `two words` or 'this', don't use max_size or maxSize"),
            ["two words", "this", "max_size", "maxSize"]
        );
    }
}
