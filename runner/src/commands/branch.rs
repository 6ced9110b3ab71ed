//! `apply --branch`: one commit of a task's work. The user's index and files are not touched.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use bid_adapters::git::{Blob, Git};
use bid_core::api::{Instruction, PatchView};
use bid_core::config::environment;
use bid_core::git::Repository;
use bid_core::ledger::Purpose;
use bid_core::snapshot::{Change, Node, is_in_cache, merge_text, net};
use bid_core::spec::Branch;
use bid_core::task::{Event, Task};
use bid_core::{Code, Error, IoContext, Result, text};

use super::{changes, stack, takeover};
use crate::tasks::Handle;
use crate::{Runner, blocking};

const LINK_MODE: u32 = 0o120_000;

pub async fn land(runner: &Arc<Runner>, handle: &Handle, name: &str, instruction: &Instruction) -> Result<PatchView> {
    handle.read(|task| task.require_stopped(Purpose::Apply))?;
    let _turn = handle.turn.lock().await;
    takeover::adopt_edits(runner, handle)?;
    let (_pin, task) = (runner.collector.pin(), handle.task());
    let mut env = task.spec.own_variables();
    env.0.extend(instruction.env.only(environment::GIT_IDENTITY).0);
    let landing = Landing { runner, task: &task, git: Git { folder: task.spec.top().into(), env }, name };
    let view = blocking(|| landing.commit(instruction.dry_run))?;
    if let Some(branch) = view.branch.clone().filter(|_| !instruction.dry_run) {
        runner.record(handle, |_| Ok(vec![Event::Branched(branch.clone())]))?;
    }
    Ok(view)
}

struct Landing<'a> {
    runner: &'a Runner,
    task: &'a Task,
    git: Git,
    name: &'a str,
}

impl Landing<'_> {
    fn commit(&self, dry_run: bool) -> Result<PatchView> {
        let (base, mut changes) = self.work()?;
        let (mut ignored, spec) = (Vec::new(), &self.task.spec);
        // A model may have been asked to edit an ignored file.
        for change in changes.iter().filter(|change| change.after.is_some() && !change.only_folders()) {
            let folder = if spec.workdir().is_dir() { spec.workdir() } else { &spec.dir };
            ignored.extend(
                self.runner.in_folder(spec, folder, |it| it.is_ignored(&change.path))?.then(|| change.path.clone()),
            );
        }
        changes.retain(|change| !change.only_folders() && !ignored.contains(&change.path));
        if changes.is_empty() {
            return Err(self.refusal("it changed no file that git would keep", "There is nothing to commit."));
        }
        let (tip, parent) = self.place(&base)?;
        let mut view = PatchView::new(self.task.id, dry_run, &changes);
        view.warnings = changes::doubts(self.runner, self.task)?;
        view.left_alone.extend(ignored.iter().map(ToString::to_string));
        view.left_alone.extend(self.runner.leftovers(self.task).iter().take(100).map(|it| it.display().to_string()));
        if dry_run {
            return Ok(view);
        }
        let mut entries = Vec::new();
        for steps in changes.chunk_by(|a, b| a.path == b.path) {
            entries.push(self.entry(&base, steps, &mut view.warnings)?);
        }
        // A file must go before a folder of its name can come.
        entries.sort_by_key(|(_, blob)| blob.is_some());
        let scratch = tempfile::tempdir().at("create", "a temporary folder")?;
        let tree = self.git.tree(&base, &entries, &scratch.path().join("index"))?;
        view.warnings.extend(self.untested(&tree, &scratch.path().join("other-index"))?);
        let commit = match &tip {
            // This is a repeat, perhaps after a crash.
            Some(tip)
                if self.git.parts(tip).is_ok_and(|(own, above)| own == tree && [tip, &above].contains(&&parent)) =>
            {
                tip.clone()
            }
            Some(tip) if *tip != parent => return Err(self.refusal("that branch exists", "Give a new name.")),
            tip => self.git.commit(&tree, &parent, &self.message(), self.name, tip.as_deref())?,
        };
        view.branch = Some(Branch { name: self.name.into(), commit, base, earlier_work: self.earlier_work() });
        Ok(view)
    }

    /// A warning if the checks saw files, such as the user's uncommitted ones, that the commit does not have.
    fn untested(&self, tree: &str, index: &Path) -> Result<Option<String>> {
        let spec = &self.task.spec;
        if spec.checks.is_empty() {
            return Ok(None);
        }
        let checked = if spec.work_top().is_dir() { spec.work_top() } else { spec.top() };
        let mut paths = self.git.differences(tree, checked, index)?;
        paths.retain(|path| !is_in_cache(checked, Path::new(path)));
        let names = text::one_line(&paths.join(", "), 400);
        Ok((!paths.is_empty())
            .then(|| format!("Its checks ran on files that differ from this commit, so they may fail on it: {names}")))
    }

    /// The commit to build on, and all the changes to lay over it. Stacked work goes on the branch of the work beneath it.
    fn work(&self) -> Result<(String, Vec<Change>)> {
        let task = self.task;
        if task.continued_by.is_some() && task.spec.copy.is_some() {
            return Err(task.cannot("apply"));
        }
        let (stack, own) = (stack::beneath(self.runner, task)?, task.ledger.since(0));
        task.require_known(&own)?;
        if let Some(commit) = self.earlier_work() {
            return Ok((commit, own));
        }
        if let Some(branch) = stack.tasks.last().and_then(|below| below.read(|task| task.current_branch().cloned())) {
            return Ok((branch.commit, own));
        }
        let Some(base) = &task.origin.base else {
            return Err(self.refusal("it did not start from a commit", "Apply it without --branch, and commit that."));
        };
        Ok((base.commit.clone(), net(stack.changes.iter().chain(&own))))
    }

    fn earlier_work(&self) -> Option<String> {
        self.task.branch.as_ref().filter(|branch| branch.name == self.name)?.earlier_work.clone()
    }

    /// Where the branch is now, and the commit's parent. A chain's later work follows its earlier commit.
    fn place(&self, base: &str) -> Result<(Option<String>, String)> {
        if !self.git.is_branch_name(self.name) {
            let message = format!("{:?} cannot be a branch's name", self.name);
            return Err(Error::new(Code::InvalidRequest, message, "Give one such as fix/paging."));
        }
        let Some(tip) = self.git.tip(self.name) else { return Ok((None, base.into())) };
        if self.git.is_checked_out(self.name)? {
            return Err(self.refusal("that branch is checked out", "Give a new name, or apply it without --branch."));
        }
        let is_ours =
            |branch: &Branch| branch.name == self.name && branch.commit == tip && (branch.base == base || tip == base);
        let started_here =
            tip == base && self.task.origin.base.as_ref().is_some_and(|it| it.branch.as_deref() == Some(self.name));
        if started_here || self.task.branch.as_ref().is_some_and(is_ours) {
            return Ok((Some(tip.clone()), tip));
        }
        match self.git.parts(&tip)?.1 == base {
            true => Ok((Some(tip), base.into())),
            false => Err(self.refusal("that branch exists", "Give a new name.")),
        }
    }

    /// One path of the commit. What the user had left uncommitted in the file is kept out where that can be done.
    fn entry(&self, base: &str, steps: &[Change], warnings: &mut Vec<String>) -> Result<(String, Option<Blob>)> {
        let (spec, objects) = (&self.task.spec, &self.runner.objects);
        let (before, Change { path, after, .. }) = (&steps[0].before, &steps[steps.len() - 1]);
        let without_branch = "Apply it without --branch, and commit that.";
        if let Some(inner) = path.ancestors().find(|folder| Repository::at(&spec.dir.join(folder.as_path())).is_some())
        {
            return Err(self.refusal(&format!("{inner} is a repository of its own"), without_branch));
        }
        let whole = spec.dir.strip_prefix(spec.top()).unwrap_or(Path::new("")).join(path.as_path());
        let name = whole.to_str().ok_or_else(|| self.refusal(&format!("{path} is not UTF-8"), without_branch))?;
        let blob = match after {
            None | Some(Node::Folder { .. }) => None,
            Some(Node::Unstored { .. }) => {
                return Err(self.refusal(&format!("{path} is too large to store"), without_branch));
            }
            Some(Node::Link { target }) => {
                Some(Blob { mode: LINK_MODE, id: self.git.store(target.as_path().as_os_str().as_bytes(), None)? })
            }
            Some(Node::File { digest, mode }) => {
                let (mut bytes, committed) = (objects.get(*digest)?, self.git.blob(base, name)?);
                if let Some(started) = before.as_ref().and_then(Node::digest).map(|it| objects.get(it)).transpose()? {
                    let committed = committed.as_ref().map(|blob| self.git.read(blob, name)).transpose()?;
                    match committed.filter(|it| *it != started).map(|it| merge_text(&started, &it, &bytes)) {
                        Some(Some(merged)) if !merged.has_markers => bytes = merged.bytes,
                        None if self.git.blob(base, name)?.is_some() => {}
                        _ => warnings.push(format!("The commit also has what you had not committed in {name}.")),
                    }
                }
                let keeps_mode = matches!(before, Some(Node::File { mode: old, .. }) if old == mode);
                let own_mode = if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 };
                let mode = committed.filter(|_| keeps_mode).map_or(own_mode, |blob| blob.mode);
                Some(Blob { mode, id: self.git.store(&bytes, Some(name))? })
            }
        };
        Ok((name.into(), blob))
    }

    /// Its subject is the chain's first request, unless that has a commit already.
    fn message(&self) -> String {
        let first = self.runner.find(self.task.id.code.first().into()).map(|first| first.task());
        let is_whole = self.task.branch.as_ref().is_none_or(|branch| branch.name != self.name);
        let subject = first.ok().filter(|_| is_whole).map_or(self.task.spec.headline(), |first| first.spec.headline());
        let summary = self.task.outcome.as_ref().map_or("", |outcome| outcome.summary.trim());
        format!("{}\n\n{}\n\nBID-Task: {}\n", text::one_line(&subject, 72), text::clip(summary, 4000), self.task.id)
    }

    fn refusal(&self, problem: &str, hint: &str) -> Error {
        Error::new(Code::Conflict, format!("cannot commit {} to {}: {problem}", self.task.id, self.name), hint)
    }
}
