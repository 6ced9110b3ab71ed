//! Settling where a submitted task works.

use std::path::{Path, PathBuf};

use bid_core::config::Variables;
use bid_core::git::Repository;
use bid_core::snapshot::{ProjectCopy, Workspace};
use bid_core::{Code, Error, Result, TaskId};

use crate::Runner;

pub fn project_folder(runner: &Runner, path: Option<&Path>) -> Result<PathBuf> {
    let hint = "Give the absolute path of an existing folder with --dir, or use --managed.";
    let path = path
        .filter(|path| path.is_absolute())
        .ok_or_else(|| Error::new(Code::InvalidRequest, "`dir` is not an absolute path", hint))?;
    let real = path
        .canonicalize()
        .map_err(|error| Error::new(Code::MissingFolder, format!("cannot use {}: {error}", path.display()), hint))?;
    // As in AgentBC, a file means its folder.
    let folder = real.ancestors().find(|folder| folder.is_dir()).unwrap_or(&real).to_owned();
    let ours = folder.starts_with(&runner.home.data)
        && ![runner.home.artifacts(), runner.home.copies()].iter().any(|open| folder.starts_with(open));
    if ours || folder.to_str().is_none() {
        let why = if ours { "BID keeps its own data there" } else { "its path is not UTF-8" };
        return Err(Error::new(Code::UnsafeFolder, format!("{} cannot be a project: {why}", folder.display()), hint));
    }
    Ok(folder)
}

/// The top of the repository that `dir` is a subfolder of. One that holds the user's home is not the project's.
pub fn enclosing_repository(runner: &Runner, dir: &Path, env: &Variables) -> Result<Option<PathBuf>> {
    // Most folders are a repository's top or in none, and then there are no ignore rules to read.
    if Repository::around(dir, &[]).is_none_or(|repository| repository.root == dir) {
        return Ok(None);
    }
    let (objects, private, git) = (&runner.objects, &runner.own_paths(), &env.git_user());
    let repository =
        Workspace { root: dir, objects, max_file_bytes: 0, private, git, rules: None, umask: 0 }.repository()?;
    let home = git.home.as_ref().and_then(|home| home.canonicalize().ok());
    let holds_home = |top: &PathBuf| home.as_ref().is_some_and(|home| home.starts_with(top));
    Ok(repository.map(|repository| repository.root).filter(|top| !holds_home(top)))
}

/// Where `dir` is in the task's copy. The copy keeps the original's name, which tools may go by.
pub fn copy_of(runner: &Runner, id: TaskId, dir: &Path, repository: Option<&Path>) -> PathBuf {
    let top = repository.unwrap_or(dir);
    let mut copy = runner.home.copies().join(id.to_string()).join(top.file_name().unwrap_or("project".as_ref()));
    copy.extend(dir.strip_prefix(top).into_iter().flatten());
    copy
}

/// The folder that BID makes for a task, by the day in UTC, like every time that it records.
pub fn managed_folder(runner: &Runner, id: TaskId) -> PathBuf {
    let today: String = jiff::Timestamp::now().to_string().chars().take_while(|&character| character != 'T').collect();
    runner.home.artifacts().join(today).join(id.code.to_string())
}

/// Refuses a copy of `original` that would not fit.
pub fn require_room(runner: &Runner, original: &Path) -> Result<()> {
    let copies = runner.home.copies();
    bid_core::create_private_dir(&copies)?;
    ProjectCopy { original, copy: &copies, private: &runner.own_paths() }.require_room(&copies)
}
