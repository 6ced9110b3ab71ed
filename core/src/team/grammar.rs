//! GBNF grammars that leave a model only real paths and well-formed answers.

const NEW_PATH: &str = r#"[^\x00-\x20/`"':,] [^\x00-\x1f`"':,]{0,100}"#;

/// A `sentence` ends at its first full stop outside code and numbers. Left alone, a small model goes on saying the same.
///
/// `gap` follows whatever ends a part. One token often holds the last character and the blank line after it, and a
/// model that is denied that token misses the ending and rambles on.
const SHARED: &str = r#"sentence ::= piece{1,220}
piece ::= [^.\n`] | [0-9] "." [0-9] | "`" [^`\n]+ "`"
gap ::= "\n"{0,2}
"#;

const LONGEST_OLD_TEXT: usize = 12;
const MOST_REPLACEMENTS: usize = 4;
/// Past this, a grammar of the shown lines is slow to apply.
const MOST_LINES_OFFERED: usize = 300;

fn literal(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r"))
}

fn one_of<'a>(options: impl IntoIterator<Item = &'a String>) -> String {
    options.into_iter().map(|option| literal(option)).collect::<Vec<_>>().join(" | ")
}

/// What a Worker may say when it is asked for the scope.
pub struct ScopeOptions {
    /// The listed files that may be changed, and those that are not shown.
    pub existing: Vec<String>,
    pub unshown: Vec<String>,
    /// Those that are shown or named. A small model pads its list with any others that it is offered.
    pub evident: Vec<String>,
    /// A small model that may go on repeats its last line until it may not.
    pub most_files: usize,
    pub may_answer: bool,
    pub may_remove: bool,
    pub map: bool,
    pub find: bool,
    pub search: bool,
    pub finish: bool,
}

pub fn scope(options: &ScopeOptions) -> String {
    let operations = |paths: &[String]| {
        let mut operations = vec![r#""CREATE " new"#.to_owned()];
        if !paths.is_empty() {
            operations.push(format!(r#""EDIT " ({})"#, one_of(paths)));
        }
        if !paths.is_empty() && options.may_remove {
            operations.push(format!(r#""DELETE " ({0}) | "RENAME " ({0}) " TO " new"#, one_of(paths)));
        }
        operations.join(" | ")
    };
    let (first, further) = (operations(&options.existing), operations(&options.evident));
    let rules = format!("first ::= {first}\nfurther ::= {further}\nnew ::= {NEW_PATH}\n");
    let more = options.most_files - 1;
    let change = format!(r#"("fix" | "feature" | "refactoring" | "text") "\n" first ("\n" further){{0,{more}}}"#);
    let question = if options.may_answer { r#""question" | "# } else { "" };
    let mut replies = vec![format!(r#""Kind: " ({question}{change})"#), r#""RUN " [^\n]{1,200}"#.into()];
    replies.extend((!options.unshown.is_empty()).then(|| format!(r#""READ " ({})"#, one_of(&options.unshown))));
    let optional = [
        (options.map, r#""MAP" (" " new)?"#),
        (options.find, r#""FIND " [^\n]{1,100}"#),
        (options.search, r#""SEARCH " [^\n]{1,200}"#),
        (options.finish, r#""Done""#),
    ];
    replies.extend(optional.iter().filter(|(is_offered, _)| *is_offered).map(|(_, reply)| (*reply).to_owned()));
    format!("root ::= ({}) gap\n{rules}{SHARED}", replies.join(" | "))
}

pub fn yes_or_no() -> String {
    r#"root ::= "Yes" | "No""#.into()
}

/// No constraint, but sending one lets a limit on the reply's length apply.
pub fn free_text() -> String {
    r"root ::= [^\x00]+".into()
}

pub fn python_calls(count: usize) -> String {
    calls("python", r#""assert" (" "? ([^ \t\n#'"] | "'" [^'\n]* "'" | "\"" [^"\n]* "\""))+"#, count)
}

/// Each call starts with one of `names`. Otherwise a small model writes the opening lines of a test file.
pub fn javascript_calls(names: &[String], count: usize) -> String {
    let name = if names.is_empty() { "[a-zA-Z_$]+".into() } else { one_of(names) };
    let result = r#"" // " ("=> " [^\n]+ | "throws " [A-Za-z]* "Error")"#;
    calls("js", &format!(r#""new "? ({name}) [(.] ([^\n/] | "/" [^\n/])+ {result}"#), count)
}

fn calls(language: &str, call: &str, count: usize) -> String {
    format!("root ::= \"```{language}\\n\" call{{{count}}} \"```\" gap\ncall ::= {call} \"\\n\" gap\n{SHARED}")
}

/// The rules for a code block inside `fence`, in which no line can close the fence.
fn block_rules(fence: &str) -> String {
    let starts =
        Vec::from_iter((0..fence.len()).map(|ticks| format!("{} ([^`\\n] [^\\n]*)?", literal(&fence[..ticks]))));
    let (fence, starts) = (literal(fence), starts.join(" | ").replacen("\"\" ", "", 1));
    format!(
        "open ::= {fence} [a-z+]{{0,12}} \"\\n\"\nclose ::= {fence} gap\nline ::= ({starts}) \"\\n\"\n\
         plan ::= \"To do this, we need to \" sentence [.:] \"\\n\" gap\n{SHARED}"
    )
}

/// One code block, after a sentence on what must change if it is `planned`.
pub fn block(fence: &str, planned: bool) -> String {
    format!("root ::= {}open line* close\n{}", if planned { "plan " } else { "" }, block_rules(fence))
}

/// Pairs of blocks. The first of each can only be a run of the shown lines that occurs once among them.
pub fn replacement(fence: &str, shown: &[&str]) -> String {
    format!(
        "root ::= plan edit{{1,{}}}\n\
         edit ::= \"Replace this:\\n\" open old close \"With this:\\n\" open line* close\nold ::= {}\n{}",
        shown.len().clamp(2, MOST_REPLACEMENTS),
        unique_runs(shown).unwrap_or_else(|| "line+".into()),
        block_rules(fence),
    )
}

fn unique_runs(shown: &[&str]) -> Option<String> {
    let all = shown.join("\n");
    let mut lines = Vec::new();
    let mut runs = Vec::new();
    for text in shown {
        let first = lines.len();
        lines.extend(text.lines());
        for start in (first..lines.len()).filter(|start| !lines[*start].trim().is_empty()) {
            let end = lines.len().min(start + LONGEST_OLD_TEXT);
            let is_unique = |last: &usize| all.matches(&lines[start..=*last].join("\n")).count() == 1;
            let Some(needed) = (start..end).find(is_unique) else { continue };
            let required = Vec::from_iter((start..=needed).map(|at| format!("l{at}"))).join(" ");
            runs.push(required + &(needed + 1..end).rev().fold(String::new(), |rest, at| format!(" (l{at}{rest})?")));
        }
    }
    let rules = lines.iter().enumerate().map(|(at, line)| format!("\nl{at} ::= {}", literal(&format!("{line}\n"))));
    (!runs.is_empty() && lines.len() <= MOST_LINES_OFFERED).then(|| runs.join(" | ") + &rules.collect::<String>())
}

pub fn checklist() -> String {
    format!("root ::= item (\"\\n\" item){{0,39}} gap\nitem ::= \"- \" {NEW_PATH} \": \" [^\\n]{{3,300}}\n{SHARED}")
}

pub fn verdict() -> String {
    format!("root ::= \"ACCEPT\" | \"REWORK\\nReason: \" sentence \".\"? gap\n{SHARED}")
}

/// Ratify them all and go on, or, while the plan may still be revised, send one back or add to it.
pub fn decision(provisional: &[String], open: bool, revisable: bool) -> String {
    let done = literal(&format!("# Done\n{}\n", provisional.join(", ")));
    let mut options =
        vec![format!("{done} {}", literal(if open { "# Project\nCONTINUE" } else { "# Project\nCOMPLETE" }))];
    if revisable {
        options.push(format!(r##"{done} "# Add\n- " {NEW_PATH} ": " [^\n]{{3,300}} "\n# Project\nCONTINUE""##));
    }
    if revisable && !provisional.is_empty() {
        options
            .push(format!(r##""# Rework\n" ({}) ": " [^\n]{{3,300}} "\n# Project\nCONTINUE""##, one_of(provisional)));
    }
    format!("root ::= {}\n", options.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_runs_of_shown_lines_that_occur_once_are_offered() {
        let rules = unique_runs(&["a:\n  \"n\"\nb:\n  \"n\"\n", "c\n"]).unwrap();
        assert_eq!(rules.lines().next(), Some("l0 (l1 (l2 (l3)?)?)? | l1 l2 (l3)? | l2 (l3)? | l4"));
        assert!(rules.contains(r#"l1 ::= "  \"n\"\n""#));
    }
}
