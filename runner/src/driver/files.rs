//! Actions on the task's folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use bid_core::breakdown::{self, Edit, LoopEvent, Observation, Query, edit};
use bid_core::snapshot::{self, Change, OnLaterEdit, RelPath, Workspace};
use bid_core::task::{Event, Patch, Purpose};
use bid_core::{Digest, IoContext, Result, text};

use super::{Driver, Step};
use crate::blocking;

const SURVEY_FILE_BYTES: u64 = 1 << 20;
const SURVEY_TOTAL_BYTES: u64 = 64 << 20;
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
        let Some(copy) = self.spec.copy.as_ref().filter(|copy| first_start || !copy.exists()) else { return Ok(()) };
        // What is here before the first start is half a copy, left by a crash.
        fs::remove_dir_all(copy).ok();
        blocking(|| snapshot::copy_project(dir, copy, &self.runner.private_paths(&self.spec)))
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

    pub(super) fn survey(&self, query: &Query) -> Step {
        let survey = self.in_workdir(|workspace| {
            let (mut files, mut room) = (BTreeMap::new(), SURVEY_TOTAL_BYTES);
            for (path, digest) in snapshot::files(workspace.objects, workspace.capture()?)? {
                let size = workspace.objects.size_of(digest)?.filter(|size| *size <= SURVEY_FILE_BYTES.min(room));
                room -= size.unwrap_or(0);
                let bytes = size.map(|_| workspace.objects.get(digest)).transpose()?;
                files.insert(
                    path.to_string(),
                    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|text| !text.contains('\0')),
                );
            }
            Ok(breakdown::survey(query, &files))
        })?;
        Ok(vec![Event::Loop(LoopEvent::Surveyed(survey))])
    }

    pub(super) fn read(&self, path: &str, from_line: usize) -> Step {
        let observation = match self.in_workdir(|workspace| Ok(open(workspace, path)))? {
            Ok((_, Some(content))) => {
                let (text, whole) = edit::view(path, &content, from_line);
                Observation::Shown { text, whole }
            }
            Ok((_, None)) => refusal(format!("{path} does not exist.")),
            Err(problem) => refusal(problem),
        };
        Ok(vec![Event::Loop(LoopEvent::Observed(observation))])
    }

    pub(super) fn edit(&self, command: &Edit, seen: Option<Digest>) -> Step {
        let observed = |observation| Ok(Event::Loop(LoopEvent::Observed(observation)));
        let event = self.in_workdir(|workspace| {
            let (path, current) = match open(workspace, &command.path) {
                Ok(opened) => opened,
                Err(problem) => return observed(refusal(problem)),
            };
            let content = match edit::apply(command, current.as_deref(), seen) {
                Ok(content) => content,
                Err(observation) => return observed(observation),
            };
            let plan = workspace.plan_write(&path, current.as_ref().map(String::as_bytes), content.into_bytes())?;
            if !plan.conflicts.is_empty() || !plan.unstored.is_empty() {
                return observed(refusal(format!(
                    "{} cannot be written: something else is in its place.",
                    command.path
                )));
            }
            Ok(Event::PatchClaimed(Patch { purpose: Purpose::Edit, changes: plan.changes }))
        })?;
        Ok(vec![event])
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

fn refusal(text: String) -> Observation {
    Observation::Refused { text, whole: None }
}

/// Where a Worker's path really leads, and the text that is there. The error is for the Worker to read.
fn open(workspace: &Workspace, path: &str) -> Result<(RelPath, Option<String>), String> {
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
