//! Deleting or renaming a file that an item plainly names. Left to a small model, the file is emptied or copied.

use serde::{Deserialize, Serialize};

use super::project::Texts;
use super::{Command, clues, protocol};
use crate::{regex, text};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filing {
    pub deletions: Vec<String>,
    /// From a file that exists, to a name that is free.
    pub renames: Vec<(String, String)>,
    /// Files that refer to a renamed one by its old name.
    pub referrers: Vec<String>,
    /// Whether the item asks for nothing else.
    pub is_all: bool,
}

impl Filing {
    pub fn read(item: &str, files: &Texts) -> Self {
        // Only a whole clause counts: "remove a.txt from the list" and "if it is empty, delete a.txt" do not.
        let order = regex!(
            r"(?im)(?:^|[.;!] |,? and |,? then )(?:please |then )?(?:(?:delete|remove)(?: the file)? `?([\w./-]*\w)`?|(?:rename|move)(?: the file)? `?([\w./-]*\w)`? to `?([\w./-]*\w)`?)([.;!](?:\s|$)|$|,? and |,? then )"
        );
        let is_hedged = regex!(r"(?i)\b(if|unless|whether|script|program|should|not|never)\b|n't\b");
        let (mut filing, mut rest, mut at) = (Self::default(), item.to_owned(), 0);
        while let Some(found) = order.captures_at(item, at) {
            at = found.get(4).map_or(item.len(), |end| end.start());
            let path = |group| protocol::clean_path(found.get(group)?.as_str()).ok();
            let sentence = regex!(r"[.;!]\s").split(&item[..at]).last().unwrap_or_default();
            match (path(1), path(2), path(3)) {
                _ if is_hedged.is_match(sentence) => continue,
                (Some(path), ..) if files.contains_key(&path) => filing.deletions.push(path),
                (_, Some(from), Some(to)) if clues::looks_like_file(&from) && clues::looks_like_file(&to) => {
                    let is_rename = found[0].to_lowercase().contains("rename ") && !to.contains('/');
                    let to =
                        from.rsplit_once('/').filter(|_| is_rename).map_or(to.clone(), |(at, _)| format!("{at}/{to}"));
                    let referrers = files.iter().filter(|(path, content)| {
                        ![&from, &to].contains(path) && content.as_ref().is_some_and(|content| refers(content, &from))
                    });
                    filing.referrers.extend(referrers.map(|(path, _)| path.clone()));
                    filing
                        .renames
                        .extend((files.contains_key(&from) && !files.contains_key(&to)).then_some((from, to)));
                }
                _ => continue,
            }
            rest = rest.replacen(found[0].trim_end_matches(&found[4]), "", 1);
        }
        let asks_nothing = |sentence: &str| {
            regex!(r"(?i)^\W*($|(and )?(keep|leave|do not|don't|nothing|it is|it's|we no longer|change nothing)\b)")
                .is_match(sentence)
        };
        filing.is_all = filing != Self::default()
            && filing.referrers.is_empty()
            && regex!(r"[.;!]\s|\n").split(&rest).all(asks_nothing);
        filing
    }

    pub fn renaming(&self) -> Vec<Command> {
        let commands = |(from, to): &(String, String)| {
            let folder = to.rsplit_once('/').map(|(folder, _)| run(&["mkdir", "-p", "--", folder]));
            folder.into_iter().chain([run(&["mv", "-n", "--", from, to])])
        };
        self.renames.iter().flat_map(commands).collect()
    }
}

pub fn deleting(path: &str) -> Command {
    run(&["rm", "--", path])
}

fn run(argv: &[&str]) -> Command {
    Command::Run { argv: argv.iter().map(|word| (*word).to_owned()).collect() }
}

fn refers(content: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let mut imports =
        regex!(r"(?m)^\s*(import|from|use|mod|pub mod|export .* from|\} from) .*|\brequire\w*\b.*").find_iter(content);
    text::has_word(content, name) || !stem.is_empty() && imports.any(|line| text::has_word(line.as_str(), stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(item: &str) -> Filing {
        let files = [
            ("a.txt", ""),
            ("b.txt", ""),
            ("lib/old.py", ""),
            ("app.py", "from lib.old import x"),
            ("c.py", "old = 1"),
        ];
        Filing::read(item, &Texts::from(files.map(|(path, text)| (path.into(), Some(text.into())))))
    }

    #[test]
    fn a_plain_order_is_read_and_is_known_to_be_all_or_not() {
        let only = read("Please delete `a.txt`. Remove the file b.txt. Leave the rest.");
        assert_eq!((only.deletions, only.is_all), (vec!["a.txt".into(), "b.txt".into()], true));
        for item in ["Merge a.txt into b.txt, and delete a.txt", "Delete a.txt and b.txt"] {
            assert_eq!(read(item), Filing { deletions: vec!["a.txt".into()], ..Filing::default() });
        }
        let renamed = read("Rename lib/old.py to new.py.");
        assert_eq!(renamed.renames, [("lib/old.py".into(), "lib/new.py".into())]);
        assert_eq!((renamed.referrers, renamed.is_all), (vec!["app.py".into()], false));
    }

    #[test]
    fn nothing_is_deleted_or_overwritten_on_a_guess() {
        let items = [
            "Remove a.txt from the list",
            "Do not delete a.txt.",
            "Don't edit b.txt and delete a.txt",
            "If it is empty, then delete a.txt.",
            "The job should read b.txt and delete a.txt.",
            "Write a script to back up and delete a.txt",
            "Delete missing.txt",
            "Rename a.txt to b.txt",
            "Move a.txt to ../c.txt",
        ];
        items.into_iter().for_each(|item| assert_eq!(read(item), Filing::default(), "{item}"));
    }
}
