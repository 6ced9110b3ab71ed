//! Comparing what the code does with a candidate against what it did before.

use super::{Assessment, SHOWN_WRONG, Support};
use crate::run::{Call, Probe};
use crate::team::worker::Turn;
use crate::team::worker::propose::{Candidate, Finding};
use crate::team::worker::reproduce::{CallResult, Report, Reproduction};
use crate::team::worker::scope::RequestKind;
use crate::text;

/// `loads` are the probes that load its files. Those and the calls have all been run.
pub fn assess(turn: Turn, candidate: &Candidate, loads: &[Probe]) -> Assessment {
    let Turn { task, attempt, .. } = turn;
    let state = task.state;
    let removed = candidate.findings.iter().filter_map(|finding| match finding {
        Finding::LostDefinitions { names, .. } => Some(names.iter().filter_map(|name| name.rsplit('.').next())),
        _ => None,
    });
    let removed = Vec::from_iter(removed.flatten());
    for probe in loads {
        let before = attempt.before.iter().find(|(ran, _)| ran == probe).map(|(_, report)| report);
        let is_new =
            candidate.changes.iter().any(|change| change.before.is_none() && change.path.to_string() == probe.path);
        if let Some(fault) = state.report(probe).and_then(|after| load_fault(&probe.path, is_new, before, after)) {
            return Assessment::default().ruled_out(fault, SHOWN_WRONG);
        }
    }
    let Some(reproduction) = attempt.reproduction_or(&state.setbacks).or(attempt.reproduction.as_ref()) else {
        return Assessment::default();
    };
    let path = &reproduction.probe.path;
    let is_gone = candidate.changes.iter().any(|change| change.after.is_none() && change.path.to_string() == *path);
    // A module that is renamed or deleted takes its calls with it.
    if is_gone {
        return Assessment::default();
    }
    let Some(after) = state.report(&reproduction.probe) else { return Assessment::default() };
    if !reproduction.before.is_empty()
        && let Some(error) = &after.error
    {
        return Assessment::default().ruled_out(format!("{path} does not load: {error}"), SHOWN_WRONG);
    }
    let earlier_results = Vec::from_iter(attempt.tried.iter().filter_map(|(_, it)| it.example_result.as_deref()));
    let comparison = Comparison {
        reproduction,
        after: &after.calls,
        must_change: attempt.scope.kind == RequestKind::Behaviour,
        example_applies: turn.is_last_item() || attempt.reproduction.as_ref().is_some_and(|it| it.example().is_some()),
        removed: &removed,
        earlier_results: &earlier_results,
    };
    comparison.assess()
}

fn load_fault(path: &str, is_new: bool, before: Option<&Report>, after: &Report) -> Option<String> {
    let error = after.error.as_deref().unwrap_or_default();
    let was_sound = is_new || before.is_some_and(|before| !before.unparsable);
    if after.unparsable && was_sound || !after.loaded && before.is_some_and(|before| before.loaded) {
        return Some(format!("{path} does not load: {error}"));
    }
    let is_new_name = |name: &&String| was_sound && before.is_none_or(|before| !before.undefined.contains(name));
    let names = Vec::from_iter(after.undefined.iter().filter(is_new_name).map(String::as_str));
    (!names.is_empty()).then(|| format!("{path} uses names that it neither imports nor defines: {}.", names.join(", ")))
}

struct Comparison<'a> {
    reproduction: &'a Reproduction,
    after: &'a [CallResult],
    /// Whether the scope says that the code is to behave differently.
    must_change: bool,
    example_applies: bool,
    /// The names that the request wants gone.
    removed: &'a [&'a str],
    /// What the example gave with earlier candidates.
    earlier_results: &'a [&'a str],
}

impl Comparison<'_> {
    fn assess(&self) -> Assessment {
        let Reproduction { probe, before } = self.reproduction;
        let example = self.reproduction.example_position();
        let mut assessment = Assessment::default();
        let (mut ran, mut changed) = (0, 0);
        for (position, ((call, before), after)) in probe.calls.iter().zip(before).zip(self.after).enumerate() {
            if before.invalid || self.removed.iter().any(|name| text::has_word(&call.code, name)) {
                continue;
            }
            if after.crashed() && before.error.is_none() {
                return assessment.ruled_out(format!("With it, `{}` {after}", call.code), SHOWN_WRONG);
            }
            ran += usize::from(!before.ran.is_empty());
            if after.behaves_like(before) {
                continue;
            }
            changed += 1;
            assessment.observed.push(format!("`{}` now {after}", call.code));
            let was_right = before.holds || call.expects.is_none();
            if was_right && Some(position) != example && (example.is_some() || !self.must_change) {
                let difference = format!("`{}` now {after}, where it {before} before the change.", call.code);
                // The request says which result is to change, and the project's own documentation that this one is not.
                let is_contradicted = |(asked, _): (&Call, _)| asked.is_quoted && asked.code != call.code;
                if call.expects.is_none() && self.reproduction.example().is_some_and(is_contradicted) {
                    return assessment.ruled_out(difference, SHOWN_WRONG);
                }
                assessment.changes_other_calls = true;
                assessment.doubts.push(difference);
            }
        }
        match example.zip(example.and_then(|at| self.after.get(at))) {
            Some((_, after)) if after.holds => Assessment { support: Support::Proven, ..assessment },
            Some((at, after)) if self.must_change && self.example_applies => {
                self.failing_the_example(at, after, assessment)
            }
            _ if self.must_change && ran > 0 && changed == 0 => {
                assessment.ruled_out("With it, every call that was tried gives what it gave before.", SHOWN_WRONG)
            }
            _ => assessment,
        }
    }

    /// A model's sum can be wrong too. It is outvoted by two candidates that agree, and the user's own word never is.
    fn failing_the_example(&self, position: usize, after: &CallResult, mut assessment: Assessment) -> Assessment {
        let (call, before) = (&self.reproduction.probe.calls[position], &self.reproduction.before[position]);
        let result = after.to_string();
        if after.behaves_like(before) {
            return assessment.ruled_out(format!("With it, `{}` still {result}", call.code), SHOWN_WRONG);
        }
        if call.is_quoted || after.crashed() {
            return assessment.ruled_out(format!("With it, `{}` {result}, which is wrong.", call.code), SHOWN_WRONG);
        }
        let disagreement = format!("The model expected that {call}, and it {result}");
        assessment.example_result = Some(result.clone());
        if self.earlier_results.contains(&result.as_str()) {
            assessment
                .doubts
                .push(format!("{disagreement}. Two candidates agreed on that, so the example was set aside."));
            return Assessment { support: Support::Corroborated, ..assessment };
        }
        // The next candidate is a second opinion, so it is told nothing.
        assessment.ruled_out_quietly(disagreement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::team::worker::locate::Frame;

    /// `=v` is a value that holds, `v` one that does not, `!` a crash and `^` an error raised on purpose.
    fn result(code: &str) -> CallResult {
        let is_error = code == "!" || code == "^";
        CallResult {
            value: (!is_error).then(|| code.trim_start_matches('=').into()),
            error: is_error.then(|| code.into()),
            deliberate: code == "^",
            holds: code.starts_with('='),
            invalid: false,
            ran: vec![Frame { path: "a.py".into(), line: 1 }],
        }
    }

    #[test]
    fn a_candidate_is_judged_by_what_the_calls_give() {
        let (behaviour, other) = (true, false);
        let cases = [
            // The request, its kind, the results before and after, earlier candidates' results, and the judgement.
            ("", behaviour, ["1", "=5"], ["=2", "=5"], "", "Proven"),
            ("", behaviour, ["!", "=5"], ["=2", "6"], "", "Proven, doubted"),
            ("", behaviour, ["1", "=5"], ["=2", "!"], "", "out"),
            ("", behaviour, ["1", "=5"], ["=2", "^"], "", "Proven, doubted"),
            ("", behaviour, ["1", "=5"], ["1", "6"], "", "out"),
            ("", behaviour, ["1", "=5"], ["3", "=5"], "gives 4", "out"),
            ("", behaviour, ["1", "=5"], ["3", "=5"], "gives 3", "Corroborated, doubted"),
            ("It should be 2", behaviour, ["1", "=5"], ["3", "=5"], "gives 3", "out"),
            ("", behaviour, ["=2", "=5"], ["=2", "=5"], "", "out"),
            ("", behaviour, ["=2", "=5"], ["3", "=5"], "", "Untested"),
            ("", other, ["=2", "=5"], ["=2", "=5"], "", "Untested"),
            ("", other, ["=2", "=5"], ["3", "=5"], "", "Untested, doubted"),
            ("", other, ["1", "=5"], ["1", "=5"], "", "Untested"),
        ];
        for (request, must_change, before, after, earlier, expected) in cases {
            let calls =
                ["assert f(1) == 2", "assert g() == 5"].map(|it| Call::read(it).unwrap().compared_with(request, ""));
            let probe = Probe { path: "a.py".into(), calls: calls.into() };
            let comparison = Comparison {
                reproduction: &Reproduction { probe, before: before.map(result).into() },
                after: &after.map(result),
                must_change,
                example_applies: true,
                removed: &[],
                earlier_results: &[earlier],
            };
            let Assessment { fault, support, doubts, .. } = comparison.assess();
            let doubted = if doubts.is_empty() { "" } else { ", doubted" };
            let judgement = if fault.is_some() { "out".into() } else { format!("{support:?}{doubted}") };
            assert_eq!(judgement, expected, "{before:?} to {after:?}");
        }
    }
}
