//! Making a candidate of a draft: its files' new contents go to the store, and the guards examine them.

use std::collections::BTreeMap;

use super::guards::{self, Revision};
use super::{Candidate, Draft, FileOp, Finding, text_edit};
use crate::journal::Objects;
use crate::snapshot::{self, Change, Node, RelPath, Workspace};
use crate::team::{LoopTask, checklist};
use crate::{Digest, Result, text};

const REVIEWED_DIFF_BYTES: usize = 16_000;

/// A file's content as it is, and as the draft would leave it.
struct Edited {
    before: Option<String>,
    plain: String,
    /// The offsets of what has been spliced, and by how much that moved the text after it.
    shifts: Vec<(usize, isize)>,
}

/// Reads the folder and writes nothing in it. A draft that cannot be applied gives a candidate with no changes.
pub fn build(task: &LoopTask, draft: &Draft, workspace: &Workspace) -> Result<Candidate> {
    let unusable = |problem| Candidate { findings: vec![Finding::Unusable { problem }], ..Candidate::default() };
    let edited = match edit(draft, workspace) {
        Ok(edited) => edited,
        Err(problem) => return Ok(unusable(problem)),
    };
    let (mut changes, mut findings) = (BTreeMap::new(), Vec::new());
    for (path, Edited { before, plain, .. }) in edited {
        let (name, old) = (path.to_string(), before.as_deref().map(text::plain));
        if old.as_ref() == Some(&plain) {
            continue;
        }
        let revision = Revision { path: &name, before: old.as_deref(), after: &plain };
        findings.extend(guards::examine(&revision, &task.spec.checks));
        let content = match before.as_ref().zip(old.as_ref()) {
            Some((original, old)) => text_edit::in_style_of(original, old, &plain),
            None => plain,
        };
        changes.insert(
            path.clone(),
            workspace.change_to(&path, before.as_ref().map(String::as_bytes), content.into_bytes())?,
        );
    }
    for op in &draft.ops {
        if let Err(problem) = move_or_delete(op, workspace, &mut changes)? {
            return Ok(unusable(problem));
        }
    }
    let protected = task.spec.protected();
    // By where a path really leads, so that a link is no way round.
    let mut paths = changes.keys().map(RelPath::to_string);
    if let Some(path) = paths.find(|path| protected.covers(path) || checklist::is_ours(task, path)) {
        return Ok(unusable(format!("{path} must not be changed.")));
    }
    let mut outside =
        Vec::from_iter(draft.ops.iter().map(FileOp::path).filter(|path| !draft.scope.iter().any(|it| it == path)));
    outside.dedup();
    findings.extend(outside.into_iter().map(|path| Finding::OutsideScope { path: path.into() }));
    let changes = Vec::from_iter(changes.into_values());
    let diff = reviewed_diff(workspace.objects, &changes)?;
    let size = diff.lines().filter(|line| line.starts_with(['+', '-'])).map(str::len).sum();
    Ok(Candidate { changes, runs: draft.runs.clone(), findings, diff, size })
}

fn edit(draft: &Draft, workspace: &Workspace) -> Result<BTreeMap<RelPath, Edited>, String> {
    let mut files = BTreeMap::<RelPath, Edited>::new();
    for op in draft.ops.iter().filter(|op| op.removal().is_none()) {
        let name = op.path();
        let (path, before) = workspace.open(name)?;
        let is_first = !files.contains_key(&path);
        let plain = text::plain(before.as_deref().unwrap_or_default());
        let file = files.entry(path).or_insert(Edited { before, plain, shifts: Vec::new() });
        match op {
            FileOp::Write { text, .. } => {
                let unseen =
                    file.before.as_ref().filter(|it| !it.is_empty() && draft.seen.get(name) != Some(&Digest::of(it)));
                if unseen.is_some() {
                    return Err(format!(
                        "{name} cannot be written whole, as you have not seen all of it as it is now."
                    ));
                }
                file.plain = text_edit::with_ending_of(&file.plain, text);
            }
            _ if file.before.is_none() && is_first => {
                return Err(format!("{name} does not exist. Create it with WRITE."));
            }
            FileOp::Replace { old, new, .. } => {
                file.plain = text_edit::replace(&file.plain, old, new)
                    .map_err(|why| format!("{name} was not changed. {why}"))?;
            }
            FileOp::Splice { at, old, new, .. } => {
                let shift = file.shifts.iter().filter(|(earlier, _)| earlier < at).map(|(_, shift)| shift).sum();
                let start = at.saturating_add_signed(shift);
                if file.plain.get(start..start + old.len()) != Some(old) {
                    return Err(format!("{name} has changed since you saw it. READ it again."));
                }
                file.plain.replace_range(start..start + old.len(), new);
                file.shifts.push((*at, new.len().cast_signed() - old.len().cast_signed()));
            }
            FileOp::Delete { .. } | FileOp::Rename { .. } => {}
        }
    }
    Ok(files)
}

/// Adds a deletion or a rename to `changes`, which may already hold an edit of that file.
fn move_or_delete(
    op: &FileOp,
    workspace: &Workspace,
    changes: &mut BTreeMap<RelPath, Change>,
) -> Result<Result<(), String>> {
    let (name, to) = match op {
        FileOp::Delete { path } => (path, None),
        FileOp::Rename { from, to } => (from, Some(to)),
        _ => return Ok(Ok(())),
    };
    let (path, before) = match workspace.entry(name)? {
        Ok((path, Some(node @ (Node::File { .. } | Node::Link { .. })))) => (path, node),
        Ok(_) => return Ok(Err(format!("{name} is not a file that can be deleted or renamed."))),
        Err(problem) => return Ok(Err(problem)),
    };
    let moved = changes.remove(&path).and_then(|edit| edit.after).unwrap_or(before.clone());
    changes.insert(path.clone(), Change { path, before: Some(before), after: None });
    let Some(to) = to else { return Ok(Ok(())) };
    Ok(match workspace.entry(to)? {
        Ok((path, None)) if !changes.contains_key(&path) => {
            changes.insert(path.clone(), Change { path, before: None, after: Some(moved) });
            Ok(())
        }
        Ok(_) => Err(format!("{name} cannot be renamed, as {to} exists.")),
        Err(problem) => Err(problem),
    })
}

/// A patch for a model to read, without git's own headers and carriage returns.
pub fn reviewed_diff(objects: &Objects, changes: &[Change]) -> Result<String> {
    let patch = String::from_utf8_lossy(&snapshot::render(objects, changes)?).into_owned();
    let lines = Vec::from_iter(
        patch.lines().filter(|line| !line.starts_with("new file mode") && !line.starts_with("diff --git")),
    );
    Ok(text::clip(&if lines.is_empty() { patch.clone() } else { lines.join("\n") }, REVIEWED_DIFF_BYTES))
}
