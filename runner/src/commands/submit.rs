//! Admitting a task: everything is checked and frozen before its first entry is written.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bid_core::api::Submission;
use bid_core::config::{Config, environment};
use bid_core::outcome::{State, StepState};
use bid_core::run::Role;
use bid_core::spec::{Protected, Spec, validate_steps};
use bid_core::task::Task;
use bid_core::{Code, Digest, Error, IoContext, Result, TaskCode, TaskId, contest, limits, text};

use super::defaults::{Prepared, prepare};
use super::effects::{self, Declaration};
use super::folders::{copy_of, enclosing_repository, managed_folder, project_folder};
use super::follow_up::{Sequel, recollect};
use super::team::{entrants, team};
use super::tools;
use crate::authority::ladders;
use crate::cluster::offer;
use crate::tasks::Handle;
use crate::{Runner, blocking, driver};

pub fn submit(runner: &Arc<Runner>, submission: &Submission) -> Result<Arc<Handle>> {
    Ok(admit(runner, submission, None)?.0)
}

/// `None` if its key had been used.
pub fn submit_if_new(runner: &Arc<Runner>, submission: &Submission) -> Result<Option<Arc<Handle>>> {
    admit(runner, submission, None).map(|(handle, is_new)| is_new.then_some(handle))
}

/// What a submission would come to, or why it would be refused. No task is made.
pub fn rehearse(runner: &Runner, submission: &Submission) -> Result<Spec> {
    validate(submission, false)?;
    blocking(|| {
        let config = config_for(runner, submission)?;
        trial_spec(runner, &config, &prepare_with_tools(runner, &config, submission, None)?, None)
    })
}

fn config_for(runner: &Runner, submission: &Submission) -> Result<Config> {
    let config = Config::load(&runner.home.config)?;
    if submission.may_move() { offer::with_others_executors(runner, config) } else { Ok(config) }
}

fn trial_spec(
    runner: &Runner,
    config: &Config,
    prepared: &Prepared,
    previous: Option<(&Task, Sequel)>,
) -> Result<Spec> {
    let spec = freeze(runner, config, TaskCode::nth(0).first(), prepared, previous, Digest::of(""))?;
    runner.grants.require_granted(&spec).map(|()| spec)
}

/// A server is a program, so it is asked for its tools only once the grant is known to allow it.
fn prepare_with_tools(
    runner: &Runner,
    config: &Config,
    submission: &Submission,
    previous: Option<(&Task, Sequel)>,
) -> Result<Prepared> {
    let mut prepared = prepare(runner, config, submission, previous.map(|(task, _)| task))?;
    if submission.tools.as_ref().is_some_and(|source| source.contains("mcp")) {
        prepared.listings =
            tools::list(runner, &trial_spec(runner, config, &prepared, previous)?, &prepared.submission)?;
    }
    Ok(prepared)
}

/// Gives the task, and whether it is new.
pub(super) fn admit(
    runner: &Arc<Runner>,
    submission: &Submission,
    from: Option<(&Arc<Handle>, Sequel)>,
) -> Result<(Arc<Handle>, bool)> {
    validate(submission, from.is_some())?;
    blocking(|| admit_valid(runner, submission, from))
}

fn admit_valid(
    runner: &Arc<Runner>,
    submission: &Submission,
    from: Option<(&Arc<Handle>, Sequel)>,
) -> Result<(Arc<Handle>, bool)> {
    // Their errors wait, since a repeat of a key is answered whatever has become of the config and the folder.
    let config = config_for(runner, submission);
    let earlier = from.map(|(from, sequel)| (from.task(), sequel));
    let earlier = earlier.as_ref().map(|(task, sequel)| (&**task, *sequel));
    let prepared = config.clone().and_then(|config| prepare_with_tools(runner, &config, submission, earlier));
    let create = || {
        let fingerprint = fingerprint(submission, from.map(|(from, _)| from.id))?;
        if let Some(id) =
            submission.key.as_ref().map(|key| runner.journal.with_key(Digest::of(key))).transpose()?.flatten()
        {
            return Ok((repeated(runner, id, fingerprint)?, false));
        }
        let (config, previous) =
            (config.as_ref().map_err(Error::clone)?, from.map(|(from, sequel)| (from.task(), sequel)));
        let reservation;
        let id = match &previous {
            Some((previous, _)) => {
                runner.require_head(previous.id)?;
                previous.require_can_hand_off()?;
                previous.id.next()
            }
            None => {
                reservation = runner.admission.reserve(&runner.journal)?;
                reservation.code.first()
            }
        };
        let previous = previous.as_ref().map(|(task, sequel)| (&**task, *sequel));
        let spec = freeze(runner, config, id, prepared.as_ref().map_err(Error::clone)?, previous, fingerprint)?;
        runner.grants.require_granted(&spec)?;
        if spec.checklist
            && let Some(earlier) = runner.journal.newest_in(&spec.dir)?
        {
            let hint = format!("Go on with `bidctl resume`, or end it with `bidctl task close {earlier}`.");
            runner
                .task(earlier)?
                .read(|task| if task.state.is_final() { Ok(()) } else { Err(task.wrong_state("replace", &hint)) })?;
        }
        runner.follow(config);
        ladders::enter(runner, id, &spec)?;
        runner.tasks.keep_secrets(id, &spec, &submission.env);
        let handle = runner.create(id, spec).inspect_err(|_| runner.tasks.forget_secrets(id))?;
        driver::begin(runner, handle.clone());
        Ok((handle, true))
    };
    // Another Runner may have taken the key or the code just now. The second look finds that.
    let create = || create().or_else(|error: Error| if error.code == Code::Conflict { create() } else { Err(error) });
    let may_clash = submission.key.is_some() || submission.checklist || from.is_some();
    if may_clash { runner.admission.alone(create) } else { runner.admission.alongside(create) }
}

/// The task that has a submission's key, if the submission is a repeat of that task's.
fn repeated(runner: &Runner, id: TaskId, fingerprint: Digest) -> Result<Arc<Handle>> {
    let (problem, hint) = match runner.task(id) {
        Ok(earlier) if earlier.read(|task| task.spec.fingerprint == fingerprint) => return Ok(earlier),
        Ok(_) => ("asked for something else", "Repeat the first submission exactly, or use a new key."),
        Err(error) if error.code == Code::UnknownTask => {
            ("has ended and been deleted", "To do the work again, use a new key.")
        }
        Err(error) => return Err(error),
    };
    Err(Error::new(Code::KeyConflict, format!("that key belongs to {id}, which {problem}"), hint))
}

fn validate(submission: &Submission, is_handoff: bool) -> Result<()> {
    let is_contest = !submission.best_of.is_empty();
    let wants_copy = submission.isolate || submission.base.is_some() || is_contest;
    limits::require_at_most("the prompt", submission.prompt.len(), limits::PROMPT_BYTES)?;
    limits::require_at_most("the key", submission.key.as_ref().map_or(0, String::len), limits::KEY_BYTES)?;
    limits::require_at_most("the name", submission.on_behalf_of.as_ref().map_or(0, String::len), limits::KEY_BYTES)?;
    validate_steps(&submission.steps)?;
    let faults = [
        (submission.prompt.trim().is_empty(), "the prompt is empty", "Say what the task should do."),
        (submission.key.as_deref() == Some(""), "the key is empty", "Give the key some text, or leave it out."),
        (
            submission.checks.iter().any(|check| check.trim().is_empty()),
            "a check is empty, and would always pass",
            "Give a command.",
        ),
        (
            submission.managed && submission.dir.is_some(),
            "a task takes a folder or a managed one, not both",
            "Leave one out.",
        ),
        (
            submission.checklist && (wants_copy || submission.managed),
            "a planned project works in its own folder",
            "Leave out --isolate.",
        ),
        (
            submission.flow && has_agent_settings(submission),
            "a flow names its agents and their checks in its steps",
            "Move them there.",
        ),
        (
            submission.max_turns == Some(0) || submission.top == Some(0),
            "--max-turns and --top start at 1",
            "Give more.",
        ),
        (is_contest && !submission.retrieve.is_empty(), "--best-of takes no retriever", "Leave out --retrieve."),
        (
            submission.anywhere && submission.on.is_some(),
            "a task runs anywhere or on one Runner, not both",
            "Leave one out.",
        ),
        (
            submission.may_move() && (is_contest || submission.checklist),
            "a --best-of and a planned project stay on their Runner",
            "Leave out --anywhere and --on.",
        ),
        (!submission.flow && !submission.inputs.is_empty(), "only a flow takes inputs", "Leave them out."),
        (
            submission.managed && wants_copy,
            "a managed folder is already private",
            "Leave out --isolate, --base and --best-of.",
        ),
        (submission.in_place && wants_copy, "a task works in place or in a copy, not both", "Leave out --in-place."),
        (
            submission.model.as_deref().is_some_and(|name| name.trim().is_empty()),
            "the model's name is empty",
            "Leave out --model.",
        ),
        (
            is_contest && !(2..=contest::LETTERS.len()).contains(&submission.best_of.len()),
            "--best-of takes from 2 to 8 executors",
            "Name them as in --best-of codex,claude.",
        ),
        (
            is_contest && (is_handoff || has_team(submission) || submission.model.is_some()),
            "--best-of starts new tasks, each with the whole job and its executor's own model",
            "Of the flags that name executors, keep only --reviewer.",
        ),
    ];
    faults
        .iter()
        .find(|(broken, ..)| *broken)
        .map_or(Ok(()), |(_, problem, hint)| Err(Error::new(Code::InvalidRequest, *problem, *hint)))
}

/// Refuses what only work on files has a use for.
pub(super) fn require_plain_conversation(submission: &Submission) -> Result<()> {
    let Submission { checks, protect, steps, best_of, input_files, reviewer, .. } = submission;
    let has_lists = checks.len() + protect.len() + steps.len() + best_of.len() + input_files.len() > 0;
    if has_lists
        || reviewer.is_some()
        || submission.confirm
        || submission.checklist
        || has_team(&Submission { executor: None, ..submission.clone() })
    {
        let message = "a conversation is one model with its tools, and takes no checks, steps, files or team";
        return Err(Error::new(Code::InvalidRequest, message, "Leave those flags out, or make it one step of a flow."));
    }
    Ok(())
}

/// Whether it names who does the work, or what they may call.
fn has_team(submission: &Submission) -> bool {
    let Submission { executor, manager, worker, escalate, effects, .. } = submission;
    [executor, manager, worker, escalate, effects].into_iter().any(Option::is_some)
        || submission.r#loop
        || !submission.panel.is_empty()
}

fn has_agent_settings(submission: &Submission) -> bool {
    let Submission { reviewer, base, model, checks, steps, best_of, .. } = submission;
    has_team(submission)
        || [reviewer, base, model].into_iter().any(Option::is_some)
        || submission.isolate
        || submission.checklist
        || submission.confirm
        || submission.converses()
        || !submission.retrieve.is_empty()
        || !submission.protect.is_empty()
        || checks.len() + steps.len() + best_of.len() > 0
}

/// The request without the submitter's surroundings, and without unset fields, so that a later release that
/// adds one still recognises a repeat.
fn fingerprint(submission: &Submission, from: Option<TaskId>) -> Result<Digest> {
    let request =
        Submission { env: Default::default(), dispatcher: Default::default(), parent: from, ..submission.clone() };
    let serde_json::Value::Object(mut fields) = serde_json::to_value(request).map_err(Error::internal)? else {
        return Err(Error::internal("a submission is not an object"));
    };
    let unset = serde_json::to_value(Submission::default()).map_err(Error::internal)?;
    fields.retain(|name, value| *value != unset[name]);
    fields.sort_keys();
    fields.values_mut().for_each(serde_json::Value::sort_all_objects);
    Ok(Digest::of(serde_json::to_vec(&fields).map_err(Error::internal)?))
}

fn freeze(
    runner: &Runner,
    config: &Config,
    id: TaskId,
    Prepared { submission, base, listings }: &Prepared,
    previous: Option<(&Task, Sequel)>,
    fingerprint: Digest,
) -> Result<Spec> {
    let (previous, sequel) = previous.unzip();
    let earlier = previous.map(|task| &*task.spec);
    let (dir, managed) = match earlier {
        Some(_) if submission.dir.is_some() || submission.managed => {
            return Err(Error::new(
                Code::InvalidRequest,
                "a handoff stays in its task's folder",
                "Leave the folder out, or submit a new task.",
            ));
        }
        Some(spec) if spec.managed => (spec.dir.clone(), true),
        Some(spec) => (project_folder(runner, Some(&spec.dir))?, false),
        None if submission.managed => (managed_folder(runner, id), true),
        None => (project_folder(runner, submission.dir.as_deref())?, false),
    };
    let mut settings = config.settings(&submission.env)?;
    settings.sandbox.check_network |=
        submission.check_network || earlier.is_some_and(|spec| spec.settings.sandbox.check_network);
    let given = [Some(&submission.checks), earlier.map(|spec| &spec.checks)]
        .into_iter()
        .flatten()
        .find(|checks| !checks.is_empty());
    let checks = given.cloned().unwrap_or_default();
    if !checks.is_empty() {
        runner.confinement(settings.sandbox.allow_host_run)?;
    }
    // After a failure the same steps go on, and those that were finished stay finished.
    let unfinished = previous
        .filter(|task| task.state != State::Completed && submission.steps.is_empty() && !task.spec.steps.is_empty());
    let done = |task: &Task| {
        task.view()
            .steps
            .into_iter()
            .filter(|step| step.state == StepState::Done)
            .map(|step| step.id)
            .collect::<Vec<_>>()
    };
    let mut protect = earlier.map(|spec| spec.protect.clone()).unwrap_or_default();
    // A shell completes a path as an absolute one, and a pattern's leading slash means the project's top.
    protect.extend(submission.protect.iter().map(|glob| match Path::new(glob).strip_prefix(&dir) {
        Ok(below) => format!("./{}", below.display()),
        Err(_) => glob.clone(),
    }));
    Protected::new(&protect)?;
    let repository = if managed { None } else { enclosing_repository(runner, &dir, &submission.env)? };
    let mut team = team(config, submission, earlier.map(|spec| &spec.team))?;
    let conversation = tools::conversation(submission, &team, previous)?;
    if conversation.is_some() {
        team = tools::alone(&team)?;
    }
    let same_worker = earlier.filter(|spec| spec.team.members()[0].name == team.members()[0].name);
    let model = submission.model.clone().or_else(|| same_worker?.model.clone());
    model.iter().try_for_each(|name| team.worker_mut().use_model(name))?;
    if !submission.images.is_empty() && submission.best_of.is_empty() && team.executor(Role::Worker).agent().is_none() {
        let message = format!("{} is a model, and BID sends models no images", team.executor(Role::Worker).name);
        return Err(Error::new(Code::InvalidRequest, message, "Give the task to an agent, or leave out --image."));
    }
    let moves = submission.base.is_some();
    let recollected =
        previous.zip(sequel).map(|(task, sequel)| recollect(runner, task, &team, sequel, moves)).transpose()?;
    // Agents find their sessions by the folder, so a new copy takes the old one's place unless that holds something.
    let is_free =
        |task: &&Task| recollected.as_ref().is_some_and(|it| it.keeps_copy) || runner.leftovers(task).is_empty();
    let copy = match previous.filter(is_free).and_then(|task| task.spec.copy.clone()) {
        Some(same) if earlier.is_some_and(|spec| spec.repository == repository) => Some(same),
        _ => (submission.isolate && submission.best_of.is_empty())
            .then(|| copy_of(runner, id, &dir, repository.as_deref())),
    };
    let earlier_base = earlier.filter(|spec| spec.checks_out_base && !moves && sequel == Some(Sequel::Handoff));
    let earlier_tools =
        earlier.filter(|spec| spec.conversation.is_some()).and_then(|spec| Some(&spec.effects.as_ref()?.definition));
    let may_leave = submission.may_move() && runner.cluster.is_some();
    let declaration = Declaration {
        submission,
        may_leave,
        team: &team,
        converses: conversation.is_some(),
        earlier: earlier_tools,
        listings,
    };
    let effects = effects::declare(config, declaration, id, &dir)?;
    effects.iter().try_for_each(|flow| runner.states.require_known(&flow.definition))?;
    let flow = effects.as_ref().filter(|flow| flow.is_flow());
    let grant = runner.grants.grant_for(id, config, submission, earlier)?;
    // A task acts for whomever its dispatcher does, and cannot name another.
    let principal = match runner.grants.caller(submission.parent)? {
        Some(parent) => parent.read(|task| task.spec.principal.clone()),
        None => submission.on_behalf_of.clone().or(earlier.and_then(|spec| spec.principal.clone())),
    };
    let mut spec = Spec {
        title: submission.title.clone().or(flow.map(|flow| flow.definition.title())),
        prompt: text::without_bom(&submission.prompt).to_owned(),
        steps: unfinished.map_or(&submission.steps, |task| &task.spec.steps).clone(),
        locked_steps: unfinished.map(|task| [done(task), task.spec.locked_steps.clone()].concat()).unwrap_or_default(),
        copy,
        base: earlier_base.map_or(base, |spec| &spec.base).clone(),
        checks_out_base: moves || earlier_base.is_some(),
        entrants: entrants(config, submission)?,
        model,
        messages: Vec::new(),
        conflicts: Vec::new(),
        documents: Vec::new(),
        unpacked: None,
        conversation,
        firing: submission.firing.clone(),
        secret_files: submission.secret_files.clone(),
        repository,
        dir,
        managed,
        team,
        effects,
        permission: submission.permission.or(earlier.map(|spec| spec.permission)).unwrap_or(config.permission),
        check_variables: if checks.is_empty() {
            [].into()
        } else {
            submission.env.only(&config.pass_env).0.into_keys().collect()
        },
        checks,
        key_files: config.key_files(&submission.env),
        protect,
        confirm: submission.confirm || previous.is_some_and(|task| still_needs_confirming(task, submission, sequel)),
        settings,
        env: submission.env.only(environment::COMMON),
        desktop: submission.env.only(environment::DESKTOP),
        sandboxed_caller: submission.sandboxed_caller || earlier.is_some_and(|spec| spec.sandboxed_caller),
        key: submission.key.clone(),
        fingerprint,
        after: submission.after.map(|task| runner.journal.resolve(task)).transpose()?,
        parent: grant.tasks().filter(|above| *above != id).last(),
        grant,
        held: submission.hold,
        checklist: submission.checklist,
        dispatcher: submission.dispatcher.clone(),
        images: attachments(&submission.images)?,
        input_files: attachments(&submission.input_files)?,
        previous: recollected.map(Box::new),
        runner: runner.cluster.as_ref().map(|cluster| cluster.name.clone()),
        mobility: None,
        principal,
        ladder: submission.ladder.clone(),
    };
    offer::mobilize(runner, &mut spec, submission)?;
    Ok(spec)
}

/// `--confirm` carries over, except to checks that confirmed work has left passing: those cannot fail first again.
fn still_needs_confirming(previous: &Task, submission: &Submission, sequel: Option<Sequel>) -> bool {
    let has_same_checks = submission.checks == previous.spec.checks || submission.checks.is_empty();
    let is_settled = sequel == Some(Sequel::Handoff) && has_same_checks && previous.view().confirmed;
    previous.spec.confirm && !is_settled
}

fn attachments(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let attach = |path: &PathBuf| match path.canonicalize().at("find", path)? {
        folder if folder.is_dir() => Err(Error::new(
            Code::InvalidRequest,
            format!("{} is a folder", folder.display()),
            "Attach files one by one.",
        )),
        file => Ok(file),
    };
    paths.iter().map(attach).collect()
}
