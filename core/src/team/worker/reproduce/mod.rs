//! Reproduce: the model writes a few calls, and they are run on the code as it is.
//!
//! The first that runs the project's code and fails is the example. The others show what else a candidate changes.

mod call;
mod probe;

use std::collections::BTreeSet;

use crate::run::{Call, Probe, Program};
use minijinja::context;
pub use probe::{CallResult, Report};

use super::Turn;
use super::locate::{Frame, name_strength};
use super::protocol::spoken;
use super::scope::RequestKind;
use crate::checks::{CheckResult, is_test_path};
use crate::source::terms::words;
use crate::source::{self, Language};
use crate::team::{ExampleView, LoopAction, LoopEvent, Prompt, grammar};

/// A model often first asserts the very fault that is to be mended, so it is asked once more.
const MOST_REQUESTS: u32 = 2;
const CALL_TOKENS: u32 = 160;
const MOST_DOCTESTS: usize = 4;
/// No more files than this are loaded for each candidate.
pub const MOST_FILES_PROBED: usize = 4;

/// A set of calls, and what they gave before the work.
#[derive(Debug, Clone)]
pub struct Reproduction {
    pub probe: Probe,
    pub before: Vec<CallResult>,
}

impl Reproduction {
    pub fn new(probe: &Probe, report: &Report) -> Self {
        Self { probe: probe.clone(), before: report.calls.clone() }
    }

    /// The position of the call that is the example.
    pub fn example_position(&self) -> Option<usize> {
        self.probe.calls.iter().zip(&self.before).position(|(call, result)| shows_the_fault(call, result))
    }

    pub fn example(&self) -> Option<(&Call, &CallResult)> {
        self.example_position().map(|at| (&self.probe.calls[at], &self.before[at]))
    }

    /// The project's lines that the example ran, the latest last.
    pub fn trace(&self) -> &[Frame] {
        self.example().map_or(&[], |(_, result)| &result.ran)
    }

    pub fn is_cured_in(&self, report: &Report) -> bool {
        self.example_position().and_then(|at| report.calls.get(at)).is_some_and(|result| result.holds)
    }

    pub fn view(&self, passed: bool) -> Option<ExampleView> {
        let (call, before) = self.example()?;
        Some(ExampleView { path: self.probe.path.clone(), code: call.to_string(), before: before.to_string(), passed })
    }
}

/// Whether a call fails because of the project, and not because of a slip in the call itself.
fn shows_the_fault(call: &Call, result: &CallResult) -> bool {
    // A function or a parameter that is yet to be written fails before any of the project's code runs.
    let lacks_what_is_asked =
        result.error.as_ref().is_some_and(|error| words(error).any(|word| call.new_names.iter().any(|it| it == word)));
    call.expects.is_some() && !result.holds && !result.invalid && (!result.ran.is_empty() || lacks_what_is_asked)
}

pub(super) fn decide(turn: Turn) -> LoopAction {
    let Turn { task, attempt, .. } = turn;
    let state = task.state;
    let is_runnable = |path: &&String| attempt.context.of(path).next().is_some() && Probe::supports(path);
    let runnable = Vec::from_iter(attempt.scope.write.iter().filter(is_runnable).take(MOST_FILES_PROBED));
    let loads = runnable.iter().map(|path| Probe::loading(path));
    if let Some(probe) = loads.chain(attempt.calls.clone()).find(|probe| state.report(probe).is_none()) {
        return LoopAction::Launch(Program::Probe(probe));
    }
    let is_loaded = |path: &str| state.report(&Probe::loading(path)).is_some_and(|report| report.loaded);
    let subject = runnable.into_iter().find(|path| is_loaded(path) && !is_test_path(path));
    // A check that fails already is a better example than any that a model writes.
    let has_failing_check = turn.checks_before().iter().any(CheckResult::failed);
    let subject = match subject {
        Some(subject) if !has_failing_check && attempt.scope.draft.is_none() => subject,
        _ => return LoopEvent::Reproduced.into(),
    };
    let so_far = attempt.calls.as_ref().and_then(|probe| Some(Reproduction::new(probe, state.report(probe)?)));
    let most_requests = match attempt.scope.kind {
        RequestKind::Behaviour => MOST_REQUESTS,
        RequestKind::Text | RequestKind::Other | RequestKind::Question => 1,
    };
    if attempt.call_requests >= most_requests || so_far.as_ref().is_some_and(|it| it.example().is_some()) {
        return LoopEvent::Reproduced.into();
    }
    match turn.reply() {
        Some(reply) => LoopEvent::CallsWritten(with_calls_of(turn, subject, spoken(&reply.text))).into(),
        None => turn.ask(question(turn, subject, so_far.as_ref())),
    }
}

fn question(turn: Turn, path: &str, so_far: Option<&Reproduction>) -> Prompt {
    let is_python = Language::of(path, "") == Language::Python;
    let earlier = so_far.and_then(|it| Some(format!("`{}` {}", it.probe.calls.first()?.code, it.before.first()?)));
    let values = context! { is_python, earlier };
    let count = if so_far.is_some() { 1 } else { 2 };
    let grammar =
        if is_python { grammar::python_calls(count) } else { grammar::javascript_calls(&callable(turn, path), count) };
    let prompt = turn.prompt("calls", values, grammar);
    Prompt { max_tokens: Some(CALL_TOKENS), ..prompt }
}

/// The names that a call may start with: the module's own, and those that the shown code defines or the request gives as code.
fn callable(turn: Turn, path: &str) -> Vec<String> {
    let request = &turn.item.description;
    let mut names =
        BTreeSet::from_iter(words(request).filter(|word| name_strength(request, word) >= 1.0).map(str::to_owned));
    for excerpt in turn.attempt.context.of(path) {
        names.extend(excerpt.label.iter().flat_map(|label| label.split('.')).map(str::to_owned));
        names.extend(source::definitions(path, &excerpt.text).into_iter().filter(|it| !it.is_local).map(|it| it.name));
    }
    if let Some(report) = turn.task.state.report(&Probe::loading(path)) {
        names.retain(|name| !report.methods.contains(name));
        names.extend(report.main.clone());
    }
    names.into_iter().filter(|name| !name.starts_with(char::is_numeric)).collect()
}

/// The reply's calls, then the earlier ones, and then those of the documentation's own examples.
fn with_calls_of(turn: Turn, path: &str, reply: &str) -> Probe {
    let context = &turn.attempt.context;
    let shown: String = context.of(path).map(|excerpt| excerpt.original()).collect();
    let request = format!("{} {}", turn.task.spec.prompt, turn.item.description);
    let written = reply.lines().filter_map(Call::read).take(3).map(|call| call.compared_with(&request, &shown));
    let rest: Vec<Call> = match &turn.attempt.calls {
        Some(earlier) => earlier.calls.clone(),
        None => Call::doctests(&shown).take(MOST_DOCTESTS).collect(),
    };
    // Told that its call passes already, a model may just turn its answer round, which shows that it does not know.
    let is_flipped =
        |call: &Call| !call.is_quoted && rest.iter().any(|old| old.expects.is_some() && old.code == call.code);
    Probe { path: path.into(), calls: written.filter(|call| !is_flipped(call)).chain(rest.iter().cloned()).collect() }
}
