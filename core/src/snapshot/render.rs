//! Changes as a patch in git's format.

use std::time::Duration;

use similar::TextDiff;

use super::change::is_unstored;
use super::{Change, Node, RelPath};
use crate::Result;
use crate::journal::Objects;

/// Past this, files are only named, since the patch is held in memory.
const PATCH_BYTES: usize = 64 << 20;

pub fn render(objects: &Objects, changes: &[Change]) -> Result<String> {
    let mut patch = String::new();
    for change in changes.iter().filter(|change| !change.only_folders()) {
        let (old_name, new_name) = (label("a", &change.path), label("b", &change.path));
        patch += &format!("diff --git {old_name} {new_name}\n");
        if is_unstored(&change.before) || is_unstored(&change.after) {
            patch += "Changed, but too large to store or not readable\n";
            continue;
        }
        if patch.len() > PATCH_BYTES {
            patch += "Changed, but left out: this patch is over 64 MB\n";
            continue;
        }
        let (old, new) = (side(objects, &change.before)?, side(objects, &change.after)?);
        patch += &match (&old, &new) {
            (None, Some((mode, _))) => format!("new file mode {mode:o}\n"),
            (Some((mode, _)), None) => format!("deleted file mode {mode:o}\n"),
            (Some((from, _)), Some((to, _))) if from != to => format!("old mode {from:o}\nnew mode {to:o}\n"),
            _ => String::new(),
        };
        let named = |side: Option<(u32, Vec<u8>)>, name| {
            side.map_or(("/dev/null".to_owned(), Vec::new()), |(_, bytes)| (name, bytes))
        };
        let ((old_name, old), (new_name, new)) = (named(old, old_name), named(new, new_name));
        if [&old, &new].iter().any(|bytes| bytes.contains(&0) || str::from_utf8(bytes).is_err()) {
            patch += &format!("Binary files {old_name} and {new_name} differ\n");
            continue;
        }
        let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old[..], &new[..]);
        patch += &diff.unified_diff().header(&old_name, &new_name).to_string();
    }
    Ok(patch)
}

/// Git's mode for the node, and its content.
fn side(objects: &Objects, node: &Option<Node>) -> Result<Option<(u32, Vec<u8>)>> {
    Ok(match node {
        Some(Node::File { digest, mode }) => Some((0o100_000 | mode, objects.get(*digest)?)),
        Some(Node::Link { target }) => Some((0o120_000, target.to_string().into_bytes())),
        _ => None,
    })
}

/// Quoted when the name could otherwise pass for more lines of the patch.
fn label(prefix: &str, path: &RelPath) -> String {
    let name = format!("{prefix}/{path}");
    if name.contains(|c: char| c.is_control() || c == '"') { format!("{name:?}") } else { name }
}
