//! GBNF grammars that leave a model only real paths and legal moves.

use super::protocol::REPLACE_WITH;

const NEW_PATH: &str = r"[A-Za-z0-9_.] [A-Za-z0-9_./-]{1,80}";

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
    pub readable: Vec<String>,
    pub run: bool,
    pub finish: bool,
}

pub fn approach(moves: &Moves) -> String {
    let mut paths = one_of(&moves.editable);
    if moves.any_path {
        paths = if paths.is_empty() { NEW_PATH.into() } else { format!("{paths} | {NEW_PATH}") };
    }
    let mut next = vec![r#""FILES: " path (", " path){0,7}"#.to_owned()];
    next.extend((!moves.readable.is_empty()).then(|| format!(r#""READ " ({})"#, one_of(&moves.readable))));
    next.extend(moves.run.then(|| r#""RUN " [^\n]{1,200}"#.into()));
    next.extend(moves.finish.then(|| r#""Done""#.into()));
    format!("root ::= \"PLAN: \" [^\\n]{{1,500}} \"\\n\" ({})\npath ::= {paths}\n", next.join(" | "))
}

/// A whole file inside `fence`, in which no line can close the fence.
pub fn write(path: &str, fence: &str) -> String {
    let starts: Vec<_> =
        (0..fence.len()).map(|ticks| format!("{} ([^`\\n] [^\\n]*)?", literal(&fence[..ticks]))).collect();
    format!(
        "root ::= {} [a-z+]{{0,12}} \"\\n\" line* {}\nline ::= ({}) \"\\n\"\n",
        literal(&format!("WRITE {path}\n{fence}")),
        literal(&format!("{fence}\nEND WRITE")),
        starts.join(" | ").replacen("\"\" ", "", 1),
    )
}

pub fn replace(path: &str) -> String {
    let middle = literal(&format!("```\n{REPLACE_WITH}\n```\n"));
    format!(
        "root ::= edit (\"\\n\" edit){{0,7}}\nedit ::= {} line+ {middle} line* \"```\\nEND REPLACE\"\n\
         line ::= ([^`\\n] [^\\n]* | \"`\" [^`\\n] [^\\n]*)? \"\\n\"\n",
        literal(&format!("REPLACE {path}\n```\n")),
    )
}

pub fn checklist() -> String {
    format!("root ::= item (\"\\n\" item){{0,39}}\nitem ::= \"- \" {NEW_PATH} \": \" [^\\n]{{3,300}}\n")
}

pub fn verdict() -> String {
    "root ::= \"ACCEPT\" | \"REWORK\\nReason: \" [^\\n]{3,300}\n".into()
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
