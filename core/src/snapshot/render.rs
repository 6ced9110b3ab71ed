//! Changes as a patch in git's format. It is bytes, since a text file need not be UTF-8.

use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use similar::{Algorithm, ChangeTag, DiffOp};

use super::change::is_unstored;
use super::{Change, Node, RelPath};
use crate::Result;
use crate::journal::Objects;

/// Past this, files are only named, since the patch is held in memory.
const PATCH_BYTES: usize = 64 << 20;
const CONTEXT_LINES: usize = 3;
const LINK_MODE: u32 = 0o120_000;

/// A file or a link, as git sees it.
#[derive(PartialEq)]
struct Side {
    mode: u32,
    bytes: Vec<u8>,
}

pub fn render(objects: &Objects, changes: &[Change]) -> Result<Vec<u8>> {
    // Git passes over a header with no change after it, but misreads a real one that follows. So these come last.
    let (mut patch, mut remarks) = (Vec::new(), String::new());
    for Change { path, before, after } in changes.iter().filter(|change| !change.only_folders()) {
        let mut remark = |text: &str| remarks += &format!("{}Changed, but {text}\n", header(path));
        if is_unstored(before) || is_unstored(after) {
            remark("too large to store or not readable");
            continue;
        }
        if patch.len() > PATCH_BYTES {
            remark("left out: this patch is over 64 MB");
            continue;
        }
        match (side(objects, before)?, side(objects, after)?) {
            (old, new) if old == new => remark("only in permissions that git does not keep"),
            (Some(old), Some(new)) if (old.mode == LINK_MODE) != (new.mode == LINK_MODE) => {
                render_file(&mut patch, path, Some(old), None);
                render_file(&mut patch, path, None, Some(new));
            }
            (old, new) => render_file(&mut patch, path, old, new),
        }
    }
    patch.extend(remarks.bytes());
    Ok(patch)
}

fn side(objects: &Objects, node: &Option<Node>) -> Result<Option<Side>> {
    Ok(match node {
        Some(Node::File { digest, mode }) => {
            Some(Side { mode: if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 }, bytes: objects.get(*digest)? })
        }
        Some(Node::Link { target }) => {
            Some(Side { mode: LINK_MODE, bytes: target.as_path().as_os_str().as_bytes().to_vec() })
        }
        _ => None,
    })
}

fn header(path: &RelPath) -> String {
    format!("diff --git {} {}\n", label("a", path), label("b", path))
}

fn render_file(patch: &mut Vec<u8>, path: &RelPath, old: Option<Side>, new: Option<Side>) {
    let modes = match (&old, &new) {
        (None, Some(new)) => format!("new file mode {:o}\n", new.mode),
        (Some(old), None) => format!("deleted file mode {:o}\n", old.mode),
        (Some(old), Some(new)) if old.mode != new.mode => format!("old mode {:o}\nnew mode {:o}\n", old.mode, new.mode),
        _ => String::new(),
    };
    patch.extend((header(path) + &modes).bytes());
    let named = |side: Option<Side>, prefix| match side {
        Some(side) => (label(prefix, path), side.bytes),
        None => ("/dev/null".to_owned(), Vec::new()),
    };
    let ((old_name, old), (new_name, new)) = (named(old, "a"), named(new, "b"));
    if old == new {
        return;
    }
    if old.contains(&0) || new.contains(&0) {
        return patch.extend(format!("Binary files {old_name} and {new_name} differ\n").bytes());
    }
    // A tab shows where a name with a space ends.
    let ended = |name: String| if name.contains(' ') { name + "\t" } else { name };
    patch.extend(format!("--- {}\n+++ {}\n", ended(old_name), ended(new_name)).bytes());
    // As in git, only a line feed ends a line.
    let [old, new] = [&old, &new].map(|bytes| Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n')));
    let deadline = Some(Instant::now() + Duration::from_secs(2));
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    for hunk in similar::group_diff_ops(operations, CONTEXT_LINES) {
        render_hunk(patch, &hunk, &old, &new);
    }
}

fn render_hunk(patch: &mut Vec<u8>, hunk: &[DiffOp], old: &[&[u8]], new: &[&[u8]]) {
    let range = |side: fn(&DiffOp) -> std::ops::Range<usize>| {
        let mut ranges = hunk.iter().map(side).filter(|range| !range.is_empty()).peekable();
        let start = ranges.peek().map_or(0, |first| first.start + 1);
        match ranges.map(|range| range.len()).sum::<usize>() {
            1 => start.to_string(),
            count => format!("{start},{count}"),
        }
    };
    patch.extend(format!("@@ -{} +{} @@\n", range(DiffOp::old_range), range(DiffOp::new_range)).bytes());
    for line in hunk.iter().flat_map(|operation| operation.iter_changes(old, new)) {
        patch.push(match line.tag() {
            ChangeTag::Equal => b' ',
            ChangeTag::Delete => b'-',
            ChangeTag::Insert => b'+',
        });
        patch.extend(line.value());
        if !line.value().ends_with(b"\n") {
            patch.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

/// Quoted as git does it, when the name could otherwise pass for more lines of the patch.
fn label(prefix: &str, path: &RelPath) -> String {
    let is_plain = |character: char| !character.is_control() && character != '"' && character != '\\';
    if path.as_path().to_str().is_some_and(|name| name.chars().all(is_plain)) {
        return format!("{prefix}/{path}");
    }
    let escape = |&byte: &u8| match char::from(byte) {
        character if byte.is_ascii() && is_plain(character) => character.to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}/{}\"", String::from_iter(path.as_path().as_os_str().as_bytes().iter().map(escape)))
}

/// How many lines a patch adds to one file, and removes from it.
#[derive(Debug, PartialEq, serde::Serialize)]
pub struct LineCount {
    pub path: String,
    pub added: usize,
    pub removed: usize,
}

/// Counts the lines of a patch that [`render`] made.
pub fn count_lines(patch: &str) -> Vec<LineCount> {
    let (mut files, mut in_hunks) = (Vec::<LineCount>::new(), false);
    for line in patch.split('\n') {
        match (line.strip_prefix("diff --git "), files.last_mut()) {
            (Some(names), _) => {
                // The two names are of one length.
                let path = names[names.len() / 2 + 1..].replacen("b/", "", 1);
                files.push(LineCount { path, added: 0, removed: 0 });
                in_hunks = false;
            }
            (None, Some(file)) if in_hunks => {
                file.added += usize::from(line.starts_with('+'));
                file.removed += usize::from(line.starts_with('-'));
            }
            (None, _) => in_hunks = line.starts_with("@@"),
        }
    }
    files
}
