//! What a submission leaves to the project's file, and what must be looked up in the project before it is admitted.

use bid_adapters::git::Git;
use bid_core::api::Submission;
use bid_core::config::{Config, ProjectFile};
use bid_core::git::{Base, Repository};
use bid_core::task::Task;
use bid_core::{Code, Error, Result};

use super::folders::{enclosing_repository, project_folder, require_room};
use super::tools::Listings;
use crate::Runner;
use crate::authority::ladders;

pub struct Prepared {
    pub submission: Submission,
    pub base: Option<Base>,
    pub listings: Listings,
}

/// It may read the whole project, so it is done before any other submission has to wait.
pub fn prepare(runner: &Runner, config: &Config, submission: &Submission, previous: Option<&Task>) -> Result<Prepared> {
    let (mut submission, earlier) = (submission.clone(), previous.map(|task| &*task.spec));
    ladders::prepare(runner, &mut submission, earlier)?;
    if submission.secret_files.is_empty() {
        submission.secret_files = earlier.map(|spec| spec.secret_files.clone()).unwrap_or_default();
    }
    for (name, file) in &submission.secret_files {
        submission.env.set(name, bid_core::read_secret(file)?);
    }
    if submission.managed || earlier.is_some_and(|spec| spec.managed) {
        return Ok(Prepared { submission, base: None, listings: Listings::new() });
    }
    let dir = project_folder(runner, earlier.map(|spec| spec.dir.as_path()).or(submission.dir.as_deref()))?;
    let has_checks = !submission.checks.is_empty() || earlier.is_some_and(|spec| !spec.checks.is_empty());
    let top = enclosing_repository(runner, &dir, &submission.env)?.unwrap_or(dir.clone());
    match ProjectFile::load_within(&dir, &top) {
        _ if submission.without_project_file => {}
        _ if submission.flow || submission.converses() || earlier.is_some_and(|spec| spec.conversation.is_some()) => {}
        // `--check` has always been a way past a broken file.
        Err(_) if has_checks => {}
        file => take_defaults(&mut submission, file?, config, has_checks, earlier.is_none())?,
    }
    submission.isolate |= submission.base.is_some() || earlier.is_some_and(|spec| spec.copy.is_some());
    if submission.isolate || !submission.best_of.is_empty() {
        require_room(runner, &top)?;
    }
    let base = match &submission.base {
        Some(revision) if Repository::at(&top).is_some() => {
            let env = submission.env.outside_first(&top).only(bid_core::config::environment::COMMON);
            Some(Git { folder: top, env }.resolve(revision)?)
        }
        Some(_) => {
            let message = format!("{} is in no git repository", top.display());
            return Err(Error::new(Code::InvalidRequest, message, "Leave out --base."));
        }
        None => Repository::at(&top).and_then(|repository| repository.head()),
    };
    Ok(Prepared { submission, base, listings: Listings::new() })
}

fn take_defaults(
    submission: &mut Submission,
    file: ProjectFile,
    config: &Config,
    has_checks: bool,
    is_new: bool,
) -> Result<()> {
    if !has_checks {
        submission.checks = file.checks;
    }
    if !is_new {
        return Ok(());
    }
    submission.protect.extend(file.protect);
    submission.confirm |= file.confirm;
    // A task's own tasks work where it does.
    let has_place = submission.in_place || submission.checklist || submission.parent.is_some();
    submission.isolate |= file.isolate && !has_place;
    let is_named = submission.executor.is_some() || submission.worker.is_some() || !submission.best_of.is_empty();
    if let Some(name) = file.executor.filter(|_| !is_named) {
        let is_unconfined = |name: &str| config.executor(name, &submission.env).map(|it| it.is_unconfined());
        if is_unconfined(&name)? && !is_unconfined(&config.default_executor)? {
            let message = format!(".bid.toml names the executor {name}, which has no real safe mode");
            return Err(Error::new(Code::InvalidConfig, message, "Give --executor yourself."));
        }
        submission.executor = Some(name);
    }
    Ok(())
}
