//! Select: a candidate is written to the folder and run. It stays if nothing speaks against it, and is taken out if not.

mod assessment;
mod behaviour;
pub mod checks;

pub use assessment::{Assessment, Rank, Support};
use checks::CheckEffect;

use super::attempt::Trial;
use super::propose::Finding;
use super::reproduce::MOST_FILES_PROBED;
use super::{Turn, reject, scope};
use crate::outcome::Reason;
use crate::run::{Probe, Program};
use crate::team::{LoopAction, LoopEvent};

/// Once this many candidates have survived, the best of them will do.
const ENOUGH_SURVIVORS: usize = 2;

/// Between candidates: settles on the best when there have been enough, and otherwise lets another be proposed.
pub(super) fn choose(turn: Turn) -> Option<LoopAction> {
    let tried = &turn.attempt.tried;
    let survivors = tried.iter().enumerate().filter(|(_, (candidate, it))| candidate.is_some() && it.fault.is_none());
    // A scope with no file to write has only the one candidate.
    let most_rounds =
        if turn.attempt.scope.write.is_empty() { 1 } else { turn.task.spec.settings.r#loop.candidates.get() };
    if turn.attempt.rounds < most_rounds && survivors.clone().count() < ENOUGH_SURVIVORS {
        return None;
    }
    if let Some((candidate, _)) = survivors.min_by_key(|(_, (_, assessment))| assessment.rank()) {
        return Some(LoopEvent::Chosen { candidate }.into());
    }
    let faulty = tried.iter().rev().map(|(_, assessment)| assessment).filter(|it| it.fault.is_some());
    let fault = faulty.min_by_key(|assessment| assessment.support)?.fault.as_ref()?;
    Some(reject(&fault.reason, fault.cause))
}

pub(super) fn decide(turn: Turn, trial: &Trial) -> LoopAction {
    let assessment = match assess(turn, trial) {
        Ok(assessment) => Assessment { size: trial.candidate.size, ..assessment },
        Err(needed) => return *needed,
    };
    let is_beyond_doubt = assessment.doubts.is_empty() || assessment.support == Support::Corroborated;
    let is_last =
        turn.attempt.places.len() <= 1 && turn.attempt.rounds + 1 >= turn.task.spec.settings.r#loop.candidates.get();
    let survivors = Vec::from_iter(turn.attempt.tried.iter().map(|(_, it)| it).filter(|it| it.fault.is_none()));
    let is_best = survivors.iter().all(|other| assessment.rank() <= other.rank());
    let is_enough = is_beyond_doubt || is_last || survivors.len() + 1 >= ENOUGH_SURVIVORS;
    // Writing it again would run its commands again.
    let must_stay = trial.is_final || !trial.candidate.runs.is_empty();
    let kept = assessment.fault.is_none() && (must_stay || is_best && is_enough);
    LoopEvent::Judged { assessment, kept }.into()
}

/// The error is what has to be done before the candidate can be judged. The cheap tests come first.
fn assess(turn: Turn, trial: &Trial) -> Result<Assessment, Box<LoopAction>> {
    let Turn { task, attempt, .. } = turn;
    let (state, candidate) = (&task.state, &trial.candidate);
    // A loss that comes of a guessed place is not the model's doing, and nothing to ask it about.
    let is_placed = !attempt.places.is_empty();
    if let Some(finding) = candidate.findings.iter().find(|finding| is_placed && finding.removal().is_some()) {
        return Ok(Assessment::misplaced(finding.to_string()));
    }
    if let Some(finding) = candidate.findings.iter().find(|finding| finding.is_fatal()) {
        return Ok(Assessment::unusable(finding.to_string()));
    }
    // A reply that was just `Done` says that nothing needs to change, and the Reviewer is asked about that.
    if candidate.changes.is_empty() && candidate.runs.is_empty() && !attempt.scope.changed_paths().is_empty() {
        return Ok(Assessment::unusable(
            "It changed nothing. If the request is not already met, really make the change.",
        ));
    }
    if let Some((_, objection)) = state.setbacks.objections.iter().find(|(changes, _)| *changes == candidate.changes) {
        return Ok(Assessment::unusable(format!("That very change was rejected before: {objection}")));
    }
    for (finding, removal) in candidate.findings.iter().filter_map(|it| Some((it, it.removal()?))) {
        match attempt.removals.get(&removal) {
            None => return Err(scope::weigh_removal(turn, removal).into()),
            Some(false) => return Ok(Assessment::unusable(finding.to_string())),
            Some(true) => {}
        }
    }
    if let Some(failure) = &trial.failure {
        return Ok(Assessment::unusable(failure));
    }
    if !trial.is_written {
        return Err(LoopAction::Write(candidate.changes.clone()).into());
    }
    if attempt.last_run_had_no_tests && (!candidate.runs.is_empty() || candidate.changes.is_empty()) {
        return Ok(Assessment::unusable("The last test run executed no test."));
    }
    let written =
        candidate.changes.iter().filter(|change| change.after.is_some()).map(|change| change.path.to_string());
    // The calls load their module too.
    let load = |path: String| attempt.calls.clone().filter(|calls| calls.path == path).unwrap_or(Probe::loading(&path));
    let loads = Vec::from_iter(written.filter(|path| Probe::supports(path)).take(MOST_FILES_PROBED).map(load));
    let reproductions = [attempt.reproduction.as_ref(), attempt.reproduction_or(&state.setbacks)];
    let mut probes = loads.iter().chain(reproductions.iter().flatten().map(|reproduction| &reproduction.probe));
    if let Some(probe) = probes.find(|probe| state.report(probe).is_none()) {
        return Err(LoopAction::Launch(Program::Probe(probe.clone())).into());
    }
    let mut assessment = behaviour::assess(turn, candidate, &loads);
    // A place that was guessed needs the example behind it, and is no second opinion on that example.
    if is_placed && (assessment.support != Support::Proven || assessment.fault.is_some()) {
        let reason = assessment.fault.map_or("The example still fails.".into(), |fault| fault.reason);
        return Ok(Assessment::misplaced(reason));
    }
    if assessment.fault.is_some() {
        return Ok(assessment);
    }
    let alters_checks = candidate.findings.iter().any(|it| matches!(it, Finding::CheckInputChanged { .. }));
    match checks::effect(turn, assessment.support == Support::Proven)? {
        CheckEffect::Blamed { failure, cause } => return Ok(assessment.ruled_out(failure, cause)),
        CheckEffect::Cured if !alters_checks => assessment.support = Support::Proven,
        CheckEffect::Disturbed(failure) => assessment.doubts.push(failure),
        CheckEffect::Cured | CheckEffect::None => {}
    }
    let is_doubt = |finding: &&Finding| finding.removal().is_none();
    assessment.doubts.extend(candidate.findings.iter().filter(is_doubt).map(Finding::to_string));
    Ok(assessment)
}

/// The reason code for a candidate that running it has shown to be wrong.
const SHOWN_WRONG: Reason = Reason::ReworksExhausted;
