//! Actions on the task's folder.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use bid_adapters::syntax;
use bid_core::breakdown::{Edit, LoopEvent, Observation, edit, imports};
use bid_core::snapshot::{self, Change, OnLaterEdit, ProjectCopy, RelPath, Workspace};
use bid_core::task::{Event, Patch, Purpose};
use bid_core::{Digest, IoContext, Result, remove_tree, text};

use super::{Driver, Step, observed, refused};
use crate::blocking;

const REVIEWED_DIFF_BYTES: usize = 16_000;

impl Driver {
    pub(super) fn in_workdir<T>(&self, work: impl FnOnce(&Workspace) -> Result<T>) -> Result<T> {
        self.runner.in_folder(&self.spec, self.spec.workdir(), work)
    }

    pub(super) fn snapshot(&self) -> Result<Digest> {
        self.in_workdir(|workspace| workspace.capture())
    }

    pub(super) fn prepare_folder(&self, first_start: bool) -> Result<()> {
        let dir = &self.spec.dir;
        if self.spec.managed {
            fs::create_dir_all(dir).at("create", dir)?;
        }
        let Some(copy) = &self.spec.copy else { return Ok(()) };
        // A task that starts over does so on the project as it is now, unless its copy holds work.
        let is_spent = self
            .handle
            .read(|task| task.starts_over && !task.has_unapplied_work() && self.runner.leftovers(task).is_empty());
        if first_start || is_spent || !copy.exists() {
            // What is here before the first start is half a copy, left by a crash.
            blocking(|| remove_tree(copy))?;
            blocking(|| ProjectCopy { project: dir, copy, private: &self.runner.private_paths(&self.spec) }.make())?;
        }
        Ok(())
    }

    pub(super) fn apply_patch(&self) -> Step {
        let Some(patch) = self.handle.read(|task| task.ledger.pending.clone()) else { return Ok(Vec::new()) };
        let root = if patch.purpose.is_task_work() { self.spec.workdir() } else { &self.spec.dir };
        Ok(vec![Event::PatchApplied {
            skipped: self.runner.in_folder(&self.spec, root, |folder| folder.apply(&patch.changes))?,
        }])
    }

    pub(super) fn revert(&self, changes: &[Change]) -> Step {
        let plan = self.in_workdir(|workspace| workspace.plan(changes, OnLaterEdit::Leave))?;
        Ok(vec![Event::PatchClaimed(Patch { purpose: Purpose::Rework, changes: plan.changes })])
    }

    pub(super) async fn edit(&self, command: &Edit, seen: Option<Digest>, must_parse: bool) -> Step {
        let name = &command.path;
        let (path, current) = match self.in_workdir(|workspace| Ok(open(workspace, name)))? {
            Ok(opened) => opened,
            Err(problem) => return refused(problem),
        };
        let content = match edit::apply(command, current.as_deref(), seen) {
            Ok(content) => content,
            Err(observation) => return observed(observation),
        };
        if must_parse && let Some(fault) = self.fault(command, current.as_deref(), &content).await? {
            return observed(Observation::Malformed { text: format!("{name} was not changed, because {fault}") });
        }
        let old = current.as_ref().map(String::as_bytes);
        let plan = self.in_workdir(|workspace| workspace.plan_write(&path, old, content.into_bytes()))?;
        if !plan.conflicts.is_empty() || !plan.unstored.is_empty() {
            return refused(format!("{name} cannot be written: something else is in its place."));
        }
        Ok(vec![Event::PatchClaimed(Patch { purpose: Purpose::Edit, changes: plan.changes })])
    }

    async fn fault(&self, command: &Edit, before: Option<&str>, after: &str) -> Result<Option<String>> {
        if let Some(fault) = syntax::fault(&command.path, before, after, &self.spec.env).await {
            return Ok(Some(format!("it would have a syntax error:\n{}", text::fenced(&fault))));
        }
        let before = before.unwrap_or_default();
        let mut names = syntax::undefined_names(&command.path, before, after, &self.spec.env).await;
        // A rename by replacements leaves the old name undefined until the last of them.
        names.retain(|name, _| command.old.is_none() || !text::has_word(before, name));
        if names.is_empty() {
            return Ok(None);
        }
        Ok(Some(imports::lacking(&command.path, &names, &self.texts(None)?)))
    }

    pub(super) fn propose(&self, changes: &[Change]) -> Step {
        let patch = blocking(|| snapshot::render(&self.runner.objects, changes))?;
        // Git's own headers and carriage returns only distract a small model.
        let lines = patch.lines().filter(|line| !line.starts_with("new file mode") && !line.starts_with("diff --git"));
        let lines: Vec<_> = lines.collect();
        let diff = text::clip(&if lines.is_empty() { patch.clone() } else { lines.join("\n") }, REVIEWED_DIFF_BYTES);
        Ok(vec![Event::Loop(LoopEvent::Proposed { snapshot: self.snapshot()?, diff })])
    }
}

/// Where a Worker's path really leads, and the text that is there. The error is for the Worker to read.
pub fn open(workspace: &Workspace, path: &str) -> Result<(RelPath, Option<String>), String> {
    let unusable = |cause: &dyn std::fmt::Display| format!("{path} cannot be used: {cause}.");
    let named = workspace.root.join(path);
    let existing = named.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(workspace.root);
    let mut real = existing.canonicalize().map_err(|error| unusable(&error))?;
    real.extend(named.strip_prefix(existing).unwrap_or(Path::new("")));
    let inside = real.strip_prefix(workspace.root).map_err(|_| unusable(&"it leads outside the project"))?;
    let is_private = |private: &std::path::PathBuf| real.starts_with(private) && !workspace.root.starts_with(private);
    if inside.iter().any(snapshot::is_git) || workspace.private.iter().any(is_private) {
        return Err(unusable(&"it is off limits"));
    }
    let content = match fs::metadata(&real) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(unusable(&error)),
        Ok(folder) if folder.is_dir() => {
            let names = fs::read_dir(&real).into_iter().flatten().flatten().take(100);
            let names: Vec<_> = names.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
            return Err(format!("{path} is a folder. It holds: {}", names.join(", ")));
        }
        Ok(file) if !file.is_file() || file.len() > workspace.max_file_bytes => {
            return Err(unusable(&"it is too large, or not a file"));
        }
        Ok(_) => Some(fs::read_to_string(&real).map_err(|error| unusable(&error))?),
    };
    Ok((inside.into(), content))
}
