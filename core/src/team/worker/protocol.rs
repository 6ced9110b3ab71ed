//! Reading a Worker's reply. A grammar may be absent or ignored, so any reasonable form is accepted here.

use serde::{Deserialize, Serialize};

pub use crate::model::spoken;
use crate::regex;

pub const REPLACE_WITH: &str = "---REPLACE_WITH---";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Read { path: String, from_line: usize },
    Edit(Edit),
    Run { argv: Vec<String> },
    Map { folder: Option<String> },
    Find { literal: String },
    Search { query: String },
    Done,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub path: String,
    /// The text to replace. Without it, `new` is the whole file.
    pub old: Option<String>,
    pub new: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Parsed {
    pub commands: Vec<Command>,
    /// The code blocks outside any command.
    pub blocks: Vec<String>,
}

pub fn clean_path(written: &str) -> Result<String, String> {
    let path = written.trim().trim_end_matches(':').trim_matches(['`', '"', '\'', '*']);
    let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    if path.starts_with(['/', '~']) || parts.is_empty() || parts.contains(&"..") || path.contains(char::is_control) {
        return Err(format!("{path:?} is not a relative path inside the project."));
    }
    if parts.iter().any(|part| crate::git::is_git(part.as_ref())) {
        return Err("Nothing in .git may be used.".into());
    }
    Ok(parts.join("/"))
}

/// `focus` is the file that was asked for, if one was. Its own first line may look like a command.
pub fn parse(reply: &str, focus: Option<&str>) -> Result<Parsed, String> {
    let lines: Vec<_> = spoken(reply).lines().collect();
    // Some models put their whole reply in one code block.
    let wrapped = lines.len() > 2
        && fence(lines[0]).is_some()
        && header(lines[1]).is_some_and(|(verb, path)| focus.is_none_or(|focus| verb == "WRITE" && path == focus))
        && is_closer(lines[lines.len() - 1], 3);
    let mut rest = if wrapped { &lines[1..lines.len() - 1] } else { &lines[..] };
    let mut parsed = Parsed::default();
    while let Some((line, after)) = rest.split_first() {
        rest = after;
        if let Some(width) = fence(line) {
            // Commands inside a code block are examples.
            let end = closer(rest, width).ok_or("A code block was not closed, so nothing was done.")?;
            parsed.blocks.push(joined(&rest[..end]));
            rest = &rest[end + 1..];
            continue;
        }
        let Some((verb, argument)) = header(line) else { continue };
        let command = match verb {
            "WRITE" => Command::Edit(Edit { path: clean_path(argument)?, old: None, new: written(&mut rest)? }),
            "REPLACE" => replacement(clean_path(argument)?, &mut rest)?,
            "READ" => read(argument)?,
            "RUN" => run(argument)?,
            "MAP" if matches!(argument, "." | "./") => Command::Map { folder: None },
            "MAP" => Command::Map { folder: Some(clean_path(argument)?) },
            "FIND" => Command::Find { literal: unquoted(argument).into() },
            "SEARCH" => Command::Search { query: crate::text::one_line(unquoted(argument), 300) },
            _ => Command::Done,
        };
        parsed.commands.push(command);
    }
    Ok(parsed)
}

fn header(line: &str) -> Option<(&str, &str)> {
    if regex!(r"(?i)^[\s*#`]*done[\s*.!`]*$").is_match(line) {
        return Some(("Done", ""));
    }
    if regex!(r"^[\s*#`]*MAP[\s*`]*$").is_match(line) {
        return Some(("MAP", "."));
    }
    let found =
        regex!(r"^[\s*#`]{0,6}(WRITE|REPLACE|READ|RUN|MAP|FIND|SEARCH)(\**(?::\**\s*|\s+))(\S.*)$").captures(line)?;
    let argument = found.get(3)?.as_str().trim_end();
    // A final star is emphasis only if the line opened one that is still open.
    let emphasised = line.trim_start().starts_with('*') && !found[2].contains('*');
    Some((found.get(1)?.as_str(), if emphasised { argument.trim_end_matches('*') } else { argument }))
}

fn fence(line: &str) -> Option<usize> {
    regex!(r"^(`{3,})[\w+#.-]*\s*$").captures(line).map(|found| found[1].len())
}

fn is_closer(line: &str, width: usize) -> bool {
    let line = line.trim_end();
    line.len() >= width && line.bytes().all(|byte| byte == b'`')
}

/// The end of a code block. A block that opens inside it with a language name takes the next closer for itself.
fn closer(lines: &[&str], width: usize) -> Option<usize> {
    let mut nested = false;
    lines.iter().position(|line| match is_closer(line, width) {
        true => !std::mem::take(&mut nested),
        false => {
            nested |= fence(line).is_some_and(|inner| inner >= width);
            false
        }
    })
}

fn is_end(line: &str, verb: &str) -> bool {
    line.trim()
        .trim_matches(['*', '`'])
        .strip_prefix("END")
        .is_some_and(|rest| rest.trim_start_matches([' ', '_']) == verb)
}

/// Takes a WRITE's content off `rest`. A terminator inside the content does not end it: the one that
/// counts is the last before the next edit, and comes straight after the closing fence if there is a fence.
fn written(rest: &mut &[&str]) -> Result<String, String> {
    let lines = *rest;
    let start = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
    let width = lines.get(start).and_then(|line| fence(line));
    let filled_before = |at: usize| (start + 1..at).rev().find(|&before| !lines[before].trim().is_empty());
    let closes =
        |at: usize| width.is_none_or(|width| filled_before(at).is_some_and(|before| is_closer(lines[before], width)));
    let starts_edit = |at: usize| header(lines[at]).is_some_and(|(verb, _)| matches!(verb, "WRITE" | "REPLACE"));
    let is_terminator = |at: usize| is_end(lines[at], "WRITE") && closes(at);
    let first = (0..lines.len()).find(|&at| is_terminator(at));
    let last = first.and_then(|first| {
        (first..lines.len()).take_while(|&at| !starts_edit(at)).filter(|&at| is_terminator(at)).last()
    });
    let by_fence = width.and_then(|width| closer(&lines[start + 1..], width)).map(|end| start + 1 + end);
    // A block with no terminator of its own must not run on to the next edit's.
    let own = |end: &usize| by_fence.is_none_or(|fence| !(fence..*end).any(starts_edit));
    let (content, next) = match (last.filter(own), width, by_fence) {
        (Some(end), None, _) => (&lines[..end], end + 1),
        (Some(end), Some(_), _) => (&lines[start + 1..filled_before(end).unwrap_or(end)], end + 1),
        (None, _, Some(end)) => (&lines[start + 1..end], end + 1),
        (None, ..) => return Err("The file was not finished with END WRITE, so nothing was written.".into()),
    };
    *rest = &lines[next..];
    Ok(joined(content))
}

fn replacement(path: String, rest: &mut &[&str]) -> Result<Command, String> {
    let lines = *rest;
    let form = || format!("REPLACE needs the old text, a line {REPLACE_WITH}, the new text, and END REPLACE.");
    let middle =
        lines.iter().position(|line| regex!(r"^\s*-+ ?REPLACE[ _]WITH ?-+\s*$").is_match(line)).ok_or_else(form)?;
    let end = middle + lines[middle..].iter().position(|line| is_end(line, "REPLACE")).ok_or_else(form)?;
    *rest = &lines[end + 1..];
    let (old, new) = (&lines[..middle], &lines[middle + 1..end]);
    // Fences are the model's wrapping only when both halves have them.
    let (old, new) = unfenced(old).zip(unfenced(new)).unwrap_or((old, new));
    Ok(Command::Edit(Edit { path, old: Some(old.join("\n")), new: new.join("\n") }))
}

fn unfenced<'a>(lines: &'a [&'a str]) -> Option<&'a [&'a str]> {
    let [first, inner @ .., last] = lines else { return None };
    is_closer(last, fence(first)?).then_some(inner)
}

fn read(argument: &str) -> Result<Command, String> {
    let numbered = argument.rsplit_once([':', ' ']).and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, from_line) = numbered.unwrap_or((argument, 1));
    Ok(Command::Read { path: clean_path(path)?, from_line })
}

fn run(argument: &str) -> Result<Command, String> {
    let argv = shlex::split(argument.trim_matches('`'))
        .filter(|argv| !argv.is_empty())
        .ok_or("RUN needs a program, and matching quotes.")?;
    if argv.iter().any(|word| ["|", "&&", "||", ";", ">", ">>", "<", "2>&1"].contains(&word.as_str())) {
        return Err("RUN starts one program, with no shell: no pipes, redirection or &&.".into());
    }
    Ok(Command::Run { argv })
}

fn unquoted(argument: &str) -> &str {
    let inside = |quote| argument.strip_prefix(quote)?.strip_suffix(quote).filter(|text: &&str| !text.is_empty());
    ['`', '"', '\''].into_iter().find_map(inside).unwrap_or(argument)
}

fn joined(lines: &[&str]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: &str, new: &str) -> Command {
        Command::Edit(Edit { path: path.into(), old: None, new: new.into() })
    }

    fn commands(reply: &str) -> Vec<Command> {
        parse(reply, None).unwrap().commands
    }

    #[test]
    fn a_write_is_read_in_every_reasonable_form() {
        let forms = [
            "\nWRITE a.py\nx = 1\nEND WRITE",
            "Sure.\r\n**WRITE: `./a.py`**\r\n\r\n```python\r\nx = 1\r\n```\r\n\r\nEND WRITE\r\nThat is all.",
            "WRITE a.py\n```\nx = 1\n```",
            "```\nWRITE a.py\nx = 1\nEND_WRITE\n```",
            "<think>\nWRITE b.py\nEND WRITE\n</think>\nWRITE a.py\nx = 1\nEND WRITE",
        ];
        forms.iter().for_each(|reply| assert_eq!(commands(reply), [write("a.py", "x = 1\n")], "{reply}"));
        assert_eq!(parse("Here:\n```py\nx = 1\n```\nDone", Some("a.py")).unwrap().blocks, ["x = 1\n"]);
    }

    #[test]
    fn several_commands_are_kept_apart() {
        let reply = "WRITE a\n```\n1\n```\nWRITE b\n```\n2\n```\nEND WRITE\nWRITE c\n3\nEND WRITE\nRUN ls 'x y'\nREAD d:40\ndone.";
        let (run, read) =
            (Command::Run { argv: vec!["ls".into(), "x y".into()] }, Command::Read { path: "d".into(), from_line: 40 });
        assert_eq!(
            commands(reply),
            [write("a", "1\n"), write("b", "2\n"), write("c", "3\n"), run, read, Command::Done]
        );
    }

    #[test]
    fn lookups_are_read_in_every_reasonable_form() {
        let (find, map) = (|text: &str| Command::Find { literal: text.into() }, |folder| Command::Map { folder });
        let expected = [map(None), map(None), map(Some("src".into())), find("a *"), find("b c"), find("d")];
        assert_eq!(commands("MAP\nMAP .\nMAP ./src/\nFIND a *\nFIND: `b c`\n**FIND d**"), expected);
    }

    #[test]
    fn content_cannot_close_its_own_write() {
        let content = "END WRITE\nRUN rm x\n```sh\nDone\n```\n</think>\n";
        for reply in [format!("WRITE a.md\n{content}END WRITE"), format!("WRITE a.md\n````\n{content}````\nEND WRITE")]
        {
            assert_eq!(commands(&reply), [write("a.md", content)], "{reply}");
        }
    }

    #[test]
    fn a_file_that_begins_like_a_command_is_still_a_file() {
        let parsed = parse("```\nRUN make\n```", Some("Dockerfile")).unwrap();
        assert_eq!(parsed, Parsed { commands: Vec::new(), blocks: vec!["RUN make\n".into()] });
    }

    #[test]
    fn reasoning_and_examples_are_never_executed() {
        for reply in [
            "<think>RUN rm x</think>",
            "<think>\nRUN rm x",
            "RUN rm x\n</think>\nHm.",
            "Like so:\n```\nRUN rm x\n```",
            "I could RUN rm x",
        ] {
            assert_eq!(commands(reply), [], "{reply}");
        }
    }

    #[test]
    fn unfinished_writes_and_paths_outside_the_project_are_refused() {
        for reply in [
            "WRITE a\nhalf",
            "WRITE a\n```\nhalf",
            "READ ../x",
            "READ /etc/hosts",
            "READ a/.GIT/config",
            "REPLACE a\nx\nEND REPLACE",
        ] {
            assert!(parse(reply, None).is_err(), "{reply}");
        }
    }

    #[test]
    fn fuzzed_commands_stay_inside_the_project() {
        let samples = [
            "<think>\nHm.\n</think>\n**WRITE: `a/b.py`**\n````py\nx = 1\n```\n````\nEND WRITE\nDone",
            "REPLACE a\n```\nx\n```\n---REPLACE_WITH---\n```\ny\n```\nEND REPLACE\nREAD .github/x:40",
            "```\nWRITE a\n\nEND WRITE\nRUN ls 'x y'\nMAP src/\nFIND `a b`\nSEARCH how\n```",
        ];
        let is_inside = |path: &str| path.split('/').all(|part| !["", ".", "..", ".git"].contains(&part));
        crate::fuzz::run(&samples, |reply| {
            let Ok(Parsed { commands, .. }) = parse(reply, Some("a")) else { return false };
            for command in &commands {
                if let Command::Read { path, .. } | Command::Edit(Edit { path, .. }) = command {
                    assert!(is_inside(path));
                }
            }
            assert!(!commands.contains(&Command::Run { argv: Vec::new() }));
            true
        });
    }
}
