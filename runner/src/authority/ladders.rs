//! Making ladders, and counting tasks on them.

use bid_core::api::{LadderRequest, LadderView, Submission};
use bid_core::audit::journal_key;
use bid_core::authority::{Conduct, GrantEvent, Ladder, LadderTerms};
use bid_core::grant::{Chain, Link, exceeded};
use bid_core::spec::Spec;
use bid_core::task::Task;
use bid_core::{Code, Error, Result, TaskId, limits};

use crate::Runner;

/// Repeating it with the same terms changes nothing.
pub fn make(
    runner: &Runner,
    LadderRequest { name, from, rungs, promote_after, checks }: LadderRequest,
) -> Result<LadderView> {
    let root = runner.grants.open(&from)?;
    runner.grants.require_in_force(&root)?;
    if root.tasks().next().is_some() {
        return Err(exceeded("a ladder cannot stand on a task's grant"));
    }
    let chains = rungs.iter().map(|rung| runner.grants.open(rung)).collect::<Result<Vec<_>>>()?;
    chains.iter().try_for_each(|chain| runner.grants.require_in_force(chain))?;
    let sources = chains.iter().flat_map(Chain::links).map(Link::digest).collect();
    let rungs = chains.iter().map(|chain| chain.limits().clone()).collect();
    let terms = LadderTerms { name: name.clone(), root, rungs, sources, promote_after, checks };
    terms.validate()?;
    runner.grants.standing.change(|authority| match authority.ladders.get(&name) {
        None => Ok(Some(GrantEvent::LadderMade(terms.clone().into()))),
        Some(ladder) if ladder.terms == terms => Ok(None),
        Some(_) => Err(Error::new(
            Code::Conflict,
            format!("the ladder {name} exists, with other terms"),
            "A ladder cannot be changed. Make it under a new name.",
        )),
    })?;
    show(runner, &name)
}

pub fn show(runner: &Runner, name: &str) -> Result<LadderView> {
    settle(runner, name)?;
    let (terms, rung, streak, last_reset, chain) = runner.grants.standing.read(|authority| {
        let ladder = authority.ladder(name)?;
        Ok::<_, Error>((
            ladder.terms.clone(),
            ladder.rung + 1,
            ladder.streak,
            ladder.last_reset.clone(),
            ladder.grant()?,
        ))
    })??;
    Ok(LadderView {
        spent: runner.grants.spent(&terms.root)?,
        lapse: runner.grants.require_in_force(&chain).err().map(|error| error.message),
        grant: journal_key(&runner.home).and_then(|key| chain.sign(&key)).ok(),
        name: terms.name,
        rungs: terms.rungs,
        promote_after: terms.promote_after.get(),
        checks: terms.checks,
        rung,
        streak,
        last_reset,
    })
}

pub fn flag(runner: &Runner, name: &str, reason: &str) -> Result<LadderView> {
    limits::require_at_most("the reason", reason.len(), limits::PROMPT_BYTES)?;
    let flagged = GrantEvent::Flagged { ladder: name.into(), reason: reason.into() };
    runner.grants.standing.change(|authority| authority.ladder(name).map(|_| Some(flagged.clone())))?;
    runner.states.changed.send_replace(());
    show(runner, name)
}

/// Resets the ladder, if any, whose grant `caller` has just tried to go beyond.
pub fn note_excess(runner: &Runner, caller: TaskId) -> Result<()> {
    let Some(chain) = runner.grants.caller(Some(caller))?.map(|handle| handle.task().spec.grant.clone()) else {
        return Ok(());
    };
    reset_behind(runner, &chain, &format!("{caller} asked for more than its grant allows"))
}

/// Once a ladder has been reset, the chain is no longer its own, so a repeat does nothing.
fn reset_behind(runner: &Runner, chain: &Chain, reason: &str) -> Result<()> {
    let flagged = |ladder: &Ladder| GrantEvent::Flagged { ladder: ladder.terms.name.clone(), reason: reason.into() };
    runner.grants.standing.change(|authority| Ok(authority.ladder_behind(chain).map(flagged)))?;
    runner.states.changed.send_replace(());
    Ok(())
}

/// Puts a submission on its ladder, or on that of the iteration before it, and gives it that ladder's checks.
pub fn prepare(runner: &Runner, submission: &mut Submission, earlier: Option<&Spec>) -> Result<()> {
    let has_own_grant = submission.grant.is_some() || runner.grants.caller(submission.parent)?.is_some();
    if submission.ladder.is_some() && has_own_grant {
        let hint = "Leave out --grant. Inside a task, what is dispatched runs under that task's grant.";
        return Err(Error::new(
            Code::InvalidRequest,
            "only the user puts a task on a ladder, which is then its grant",
            hint,
        ));
    }
    submission.ladder =
        submission.ladder.take().or(earlier.filter(|_| !has_own_grant).and_then(|spec| spec.ladder.clone()));
    let Some(name) = &submission.ladder else { return Ok(()) };
    settle(runner, name)?;
    let checks =
        runner.grants.standing.read(|authority| authority.ladder(name).map(|ladder| ladder.terms.checks.clone()))??;
    if !checks.is_empty() && !submission.checks.is_empty() && submission.checks != checks {
        return Err(Error::new(
            Code::InvalidRequest,
            format!("the ladder {name} fixes its tasks' checks"),
            "Leave out --check.",
        ));
    }
    if !checks.is_empty() {
        submission.checks = checks;
    }
    Ok(())
}

/// Only a chain's first iteration counts. It is entered before it exists, so that no crash can hide how it ends.
pub fn enter(runner: &Runner, task: TaskId, spec: &Spec) -> Result<()> {
    let Some(ladder) = spec.ladder.as_ref().filter(|_| task.iteration == 1) else { return Ok(()) };
    runner.grants.standing.change(|_| Ok(Some(GrantEvent::Entered { ladder: ladder.clone(), task })))
}

/// Counts a task that has ended, unless it has been counted. Trouble counts at once, from any task under a ladder's grant.
pub fn judge(runner: &Runner, task: &Task) -> Result<()> {
    if task.spec.grant.is_issued()
        && let Some(trouble) = Conduct::trouble(task)
    {
        return reset_behind(runner, &task.spec.grant, &format!("{} {trouble}", task.id));
    }
    let Some(ladder) = &task.spec.ladder else { return Ok(()) };
    let Some(conduct) = Conduct::of(task) else { return Ok(()) };
    runner.grants.standing.change(|authority| {
        let judged = GrantEvent::Judged { ladder: ladder.clone(), task: task.id, conduct: conduct.clone() };
        Ok(authority.ladder(ladder)?.open.contains(&task.id).then_some(judged))
    })?;
    runner.states.changed.send_replace(());
    Ok(())
}

/// Counts the tasks that ended just before a crash, or that are ending just now, and a rung whose budget they have spent.
fn settle(runner: &Runner, name: &str) -> Result<()> {
    let open = runner.grants.standing.read(|authority| authority.ladder(name).map(|ladder| ladder.open.clone()))??;
    let handles = open.into_iter().filter_map(|id| runner.find(id.into()).ok());
    handles.into_iter().try_for_each(|handle| judge(runner, &handle.task()))?;
    let chain = runner.grants.standing.read(|authority| authority.ladder(name)?.grant())??;
    let spent = runner.journal.spent(chain.last().digest())?;
    if (spent.tokens > 0 || spent.cost_usd > 0.0) && chain.last().limits.exhaustion(spent).is_some() {
        reset_behind(runner, &chain, "its rung's budget was used up")?;
    }
    Ok(())
}
