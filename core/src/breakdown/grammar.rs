//! GBNF grammars that leave a model only real paths and legal moves.

use super::excerpt::NOT_SHOWN;
use super::protocol::REPLACE_WITH;

const NEW_PATH: &str = r"[A-Za-z0-9_.] [A-Za-z0-9_./-]{1,80}";

/// `plan` is at most two sentences. Left alone, a small model goes on saying the same thing.
///
/// `gap` follows whatever ends a part. One token often holds the last character and the blank line after it, and a
/// model that is denied that token misses the ending and rambles on.
const SHARED: &str = r#"plan ::= "PLAN: " sentence (". " sentence)? "."? "\n" gap
sentence ::= ([^.\n] | "." [a-z0-9_`'")/]){1,240}
gap ::= "\n"{0,2}
"#;

const MOST_FILES: usize = 12;
const MOST_FILES_REPAIRED: usize = 3;
const LONGEST_OLD_TEXT: usize = 12;
/// Past this, a grammar of the file's own lines is slow to apply.
const MOST_LINES_OFFERED: usize = 300;

fn literal(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

fn one_of<'a>(options: impl IntoIterator<Item = &'a String>) -> String {
    options.into_iter().map(|option| literal(option)).collect::<Vec<_>>().join(" | ")
}

/// The moves open to a Worker that owes no file.
pub struct Moves {
    pub editable: Vec<String>,
    pub any_path: bool,
    pub repairing: bool,
    pub readable: Vec<String>,
    pub look: bool,
    pub find: bool,
    pub search: bool,
    pub run: bool,
    pub finish: bool,
}

pub fn approach(moves: &Moves) -> String {
    let mut paths = one_of(&moves.editable);
    if moves.any_path {
        paths = if paths.is_empty() { NEW_PATH.into() } else { format!("{paths} | {NEW_PATH}") };
    }
    let most = if moves.any_path { MOST_FILES } else { moves.editable.len().clamp(1, MOST_FILES) };
    // Asked what caused a failure, it tends to list every file that it knows.
    let most = if moves.repairing { most.min(MOST_FILES_REPAIRED) } else { most };
    let mut next = vec![format!(r#""FILES: " path (", " path){{0,{}}}"#, most - 1)];
    next.extend((!moves.readable.is_empty()).then(|| format!(r#""READ " ({})"#, one_of(&moves.readable))));
    next.extend(moves.look.then(|| format!(r#""MAP" (" " {NEW_PATH})?"#)));
    next.extend(moves.find.then(|| r#""FIND " [^\n]{1,100}"#.into()));
    next.extend(moves.search.then(|| r#""SEARCH " [^\n]{1,200}"#.into()));
    next.extend(moves.run.then(|| r#""RUN " [^\n]{1,200}"#.into()));
    next.extend(moves.finish.then(|| r#""Done""#.into()));
    format!("root ::= plan ({}) gap\npath ::= {paths}\n{SHARED}", next.join(" | "))
}

/// A whole file inside `fence`, in which no line can close the fence.
pub fn write(fence: &str) -> String {
    let starts: Vec<_> =
        (0..fence.len()).map(|ticks| format!("{} ([^`\\n] [^\\n]*)?", literal(&fence[..ticks]))).collect();
    let (fence, starts) = (literal(fence), starts.join(" | ").replacen("\"\" ", "", 1));
    format!("root ::= {fence} [a-z+]{{0,12}} \"\\n\" line* {fence} gap\nline ::= ({starts}) \"\\n\"\n{SHARED}")
}

/// Given the file's `text`, the old text can only be a run of its lines that occurs once.
pub fn replace(path: &str, text: Option<&str>, planned: bool) -> String {
    let (opening, middle) =
        (literal(&format!("REPLACE {path}\n```\n")), literal(&format!("```\n{REPLACE_WITH}\n```\n")));
    format!(
        "root ::= {}edit (\"\\n\" gap edit){{0,{}}} gap\nedit ::= {opening} old {middle} line* \"```\\nEND REPLACE\"\n\
         line ::= ([^`\\n] [^\\n]* | \"`\" [^`\\n] [^\\n]*)? \"\\n\"\nold ::= {}\n{SHARED}",
        if planned { "plan " } else { "" },
        if planned { 1 } else { 7 },
        text.and_then(|text| unique_runs(text, !planned)).unwrap_or_else(|| "line+".into()),
    )
}

/// Unless they `may_extend`, runs are as short as can be: a model that takes the whole file copies it out again.
fn unique_runs(text: &str, may_extend: bool) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    let usable = |at: &usize| !lines[*at].starts_with("``") && !lines[*at].starts_with(NOT_SHOWN);
    let run = |start: usize| {
        let run: Vec<_> = (start..lines.len()).take(LONGEST_OLD_TEXT).take_while(usable).collect();
        let needed = run.iter().position(|&end| text.matches(&lines[start..=end].join("\n")).count() == 1)?;
        let optional = run[needed + 1..]
            .iter()
            .filter(|_| may_extend)
            .rev()
            .fold(String::new(), |rest, at| format!(" (l{at}{rest})?"));
        let required: Vec<_> = run[..=needed].iter().map(|at| format!("l{at}")).collect();
        Some(required.join(" ") + &optional).filter(|_| !lines[start].trim().is_empty())
    };
    let offered = (lines.len() <= MOST_LINES_OFFERED).then(|| (0..lines.len()).filter_map(run).collect::<Vec<_>>());
    let rules = lines.iter().enumerate().map(|(at, line)| format!("\nl{at} ::= {}", literal(&format!("{line}\n"))));
    Some(offered.filter(|runs| !runs.is_empty())?.join(" | ") + &rules.collect::<String>())
}

pub fn checklist() -> String {
    format!("root ::= item (\"\\n\" item){{0,39}} gap\nitem ::= \"- \" {NEW_PATH} \": \" [^\\n]{{3,300}}\n{SHARED}")
}

pub fn verdict() -> String {
    format!("root ::= \"ACCEPT\" | \"REWORK\\nReason: \" sentence (\". \" sentence)? \".\"? gap\n{SHARED}")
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
    fn a_blank_line_may_follow_a_closing_fence() {
        let rules = write("```");
        assert!(
            rules.lines().next().unwrap().ends_with(r#"line* "```" gap"#) && rules.contains(r#"gap ::= "\n"{0,2}"#)
        );
    }

    #[test]
    fn only_runs_of_real_lines_that_occur_once_are_offered() {
        let rules = unique_runs("a:\n  \"n\"\nb:\n  \"n\"\n[not shown from line 5]\n", true).unwrap();
        assert_eq!(rules.lines().next(), Some("l0 (l1 (l2 (l3)?)?)? | l1 l2 (l3)? | l2 (l3)?"));
        assert!(rules.contains(r#"l1 ::= "  \"n\"\n""#));
    }
}
