//! Judging a candidate: the checks first, because they are evidence, and then the Reviewer.

use super::attempt::Attempt;
use super::state::{self, Item};
use super::talk::{Talk, consult};
use super::{Decider, LoopEvent, Prompt, Verdict, checklist, clues, grammar, panel, prompts, worker};
use crate::snapshot::summarize;
use crate::task::checks::{Standing, is_test_path};
use crate::task::{Action, CheckResult, Program, Reason, Role, Task};
use crate::{regex, text};

/// A longer diff needs the room for itself.
const DIFF_BESIDE_FILES: usize = 4000;

pub fn decide(task: &Task, item: &Item, attempt: &Attempt, diff: &str) -> Action {
    let files: Vec<_> = summarize(&task.ledger.since(attempt.mark)).into_iter().map(|file| file.path).collect();
    let accept = Verdict::Accept { worker: task.spec.team.executor(item.role()).name.clone() };
    if let Some(path) = files.iter().find(|path| checklist::is_ours(task, path)) {
        return worker::reject(&format!("It changed {path}, which only the user may."));
    }
    let mut notes = Vec::new();
    match task.standing() {
        Standing::Next(command) => return Action::Launch(Program::Check { command: command.into() }),
        Standing::Failed(check) => {
            if let Some(failure) = blame(task, item, &files, check) {
                return repair(task, attempt, failure, check.reason());
            }
        }
        Standing::Passed => notes.push("The project's checks pass.".into()),
        Standing::NoChecks => {}
    }
    if attempt.last_run_had_no_tests {
        return worker::reject("The last test run executed no test.");
    }
    // A model that reviews its own work invents faults. Where checks have the last word, it may object once,
    // and not at all to a change that cured the very failure that the item is about.
    let is_cured = attempt.saw_the_fault && !files.iter().any(|path| is_test_path(path));
    if !task.spec.checks.is_empty()
        && (is_cured || item.reviewer_rejections > 0)
        && task.spec.team.is_worker_model(Role::Reviewer)
    {
        return LoopEvent::Reviewed { verdict: accept, by: Decider::Checks }.into();
    }
    let ratified = task.breakdown.with(state::Standing::Ratified).flat_map(|item| &item.files);
    let reopened: Vec<_> = ratified.filter(|path| files.contains(path)).map(String::as_str).collect();
    if !reopened.is_empty() {
        notes.push(format!("These changed files belong to work that was already ratified: {}", reopened.join(", ")));
    }
    if diff.is_empty() {
        notes.extend(attempt.evidence.iter().rev().take(3).rev().cloned());
    }
    // After a repair the survey has the candidate's files, and no longer the base that the diff starts from.
    let cached = task.spec.team.is_worker_model(Role::Reviewer) && attempt.repairs == 0 && !attempt.was_reset;
    let survey = task.breakdown.survey.as_ref().filter(|_| cached && diff.len() <= DIFF_BESIDE_FILES);
    let text = || prompts::review(&prompts::context(task, item, survey), diff, &notes);
    let opening = |text| Prompt::opening(Role::Reviewer, text, grammar::verdict());
    let prompt = || match reads_the_reply(task, attempt, diff) {
        true => Prompt { system: None, ..opening(prompts::verdict(&notes)) },
        false => opening(text()),
    };
    if let Some(panel) = task.spec.team.panel() {
        return panel::decide(task, panel, attempt, prompt, accept);
    }
    let read = |reply: &str| {
        let verdict =
            objection(reply)?.map_or(accept, |reason| Verdict::Rework { reason, cause: Reason::ReworksExhausted });
        Ok(LoopEvent::Reviewed { verdict, by: Decider::Reviewer }.into())
    };
    consult(task, prompt, read, Reason::ReviewInvalid)
}

/// Where checks have the last word and one short reply is the whole change, the Worker's own model reviews that
/// reply, which its server has cached. Reading the same lines again as a diff takes a third as long as writing them.
fn reads_the_reply(task: &Task, attempt: &Attempt, diff: &str) -> bool {
    let is_whole_change =
        attempt.turns == 1 && attempt.repairs == 0 && !attempt.was_reset && attempt.evidence.is_empty();
    let is_workers = |talk: &Talk| talk.role == Role::Worker && talk.is_one_exchange();
    !task.spec.checks.is_empty()
        && task.spec.team.is_worker_model(Role::Reviewer)
        && is_whole_change
        && (1..=DIFF_BESIDE_FILES).contains(&diff.len())
        && task.breakdown.talk.as_ref().is_some_and(is_workers)
}

/// The same Worker gets the failure while it has tries left and is still changing things. After that a
/// fresh attempt does better than another repair.
fn repair(task: &Task, attempt: &Attempt, failure: String, cause: Reason) -> Action {
    // A fresh attempt would throw away what this one has mended in earlier items' files.
    let mends_others = attempt.written.iter().any(|path| task.breakdown.is_earlier_work(path));
    let tries = task.spec.settings.checks.tries.get().saturating_mul(if mends_others { 2 } else { 1 });
    if attempt.is_idle_repair(&task.ledger) || attempt.repairs + 1 >= tries {
        return LoopEvent::Reviewed { verdict: Verdict::Rework { reason: failure, cause }, by: Decider::Checks }.into();
    }
    LoopEvent::SentForRepair { again: repaired_in_vain(task, attempt, &failure), failure }.into()
}

/// When a repair leaves the failure as it was, the same question would get the same answer.
fn repaired_in_vain(task: &Task, attempt: &Attempt, failure: &str) -> Vec<String> {
    let gist = |failure: &str| failure.replace(char::is_numeric, "");
    let same = attempt.failure.as_ref().filter(|(last, _)| !attempt.was_pressed && gist(last) == gist(failure));
    let Some((_, mark)) = same else { return Vec::new() };
    let edited = summarize(&task.ledger.since(*mark)).into_iter().map(|file| file.path);
    let unchanged = attempt.unchanged.iter().filter(|path| !worker::is_better_undone(task, attempt, path));
    let edited = edited.filter(|path| task.breakdown.is_earlier_work(path) && task.ledger.has_added(path));
    edited.chain(unchanged.cloned()).collect()
}

/// The part of a failure that this item must answer for. While later items are open the checks are expected
/// to fail, so only failures that name this item's files, and none of theirs, count. Once the checks have
/// passed, any failure does.
pub(super) fn blame(task: &Task, item: &Item, files: &[String], check: &CheckResult) -> Option<String> {
    let later: Vec<_> = task.breakdown.with(state::Standing::Open).filter(|other| other.id != item.id).collect();
    let theirs =
        later.iter().filter_map(|other| clues::mentions(&other.description, clues::looks_like_file).into_iter().next());
    let theirs: Vec<_> = theirs.map(|mention| mention.word).collect();
    let names = |section: &str, path: &str| {
        let name = path.rsplit('/').next().unwrap_or(path);
        let stem = name.split('.').next().unwrap_or(name);
        !stem.is_empty() && (text::has_word(section, stem) || text::has_word(section, &format!("test_{stem}")))
    };
    let output = &check.result.output;
    let starts =
        regex!(r"(?m)^(={10,}|_{5,} .* _{5,}|---- .* ----|--- FAIL.*|\s*not ok .*|\s*● .*|error(\[\w+\])?: .*)$")
            .find_iter(output);
    let bounds: Vec<_> = [0].into_iter().chain(starts.map(|start| start.start())).chain([output.len()]).collect();
    // What comes before the first failure is progress output, which names passing tests too.
    let sections = bounds.windows(2).skip(usize::from(bounds.len() > 2)).map(|pair| &output[pair[0]..pair[1]]);
    let own: String = sections
        .filter(|section| {
            files.iter().any(|path| names(section, path)) && !theirs.iter().any(|path| names(section, path))
        })
        .collect();
    let answers_for_all = later.is_empty() || task.breakdown.green;
    let shown = if answers_for_all { output } else { &own };
    let shown =
        regex!(r"(?m)^[=_^~ -]{5,}\n|^\s+at .*\bnode:.*\n|^\s*[\w.<> ]+ \(node:.*\n|^(#|ℹ| +duration_ms:) .*\n|^make\S*: \*\*\* \[.*\] Error \d+$")
            .replace_all(shown, "")
            .replace(&format!("{}/", task.spec.workdir().display()), "");
    (answers_for_all || !own.is_empty())
        .then(|| format!("{}\n{}", check.headline(), text::fenced(&text::clip(shown.trim(), 2000))))
}

/// `None` for an accept, and the reason for a rework.
pub(super) fn objection(reply: &str) -> Result<Option<String>, String> {
    let stated = regex!(r"(?im)^\W*(?:(?:final )?(?:verdict|decision|answer)\W+)?(accept|rework)(?:ed)?\b");
    let mut verdicts: Vec<_> = stated.captures_iter(reply).collect();
    if verdicts.is_empty() {
        verdicts = regex!(r"(?:^|[.:!] )\W*(ACCEPT|REWORK)\W*$").captures_iter(reply.trim()).collect();
    }
    let reworks = verdicts.iter().filter(|found| found[1].eq_ignore_ascii_case("rework")).count();
    if verdicts.is_empty() || (1..verdicts.len()).contains(&reworks) {
        return Err(prompts::UNREADABLE_VERDICT.into());
    }
    let reason = regex!(r"(?is)reason\W*:[\s*]*(.+)").captures(reply).and_then(|found| found.get(1));
    Ok((reworks > 0).then(|| text::clip(reason.map_or(reply, |reason| reason.as_str()).trim(), 1000)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_is_read_in_every_reasonable_form() {
        for reply in ["ACCEPT", "**Verdict:** Accepted\nReason: no rework needed", "It is right. ACCEPT."] {
            assert_eq!(objection(reply), Ok(None), "{reply}");
        }
        assert_eq!(objection("## REWORK\r\n**Reason:** I cannot accept x"), Ok(Some("I cannot accept x".into())));
        for reply in ["", "I cannot ACCEPT", "ACCEPT\nREWORK", "Acceptable?"] {
            assert!(objection(reply).is_err(), "{reply}");
        }
    }

    #[test]
    fn no_fuzzed_reply_is_an_accept_without_the_word() {
        crate::fuzz::run(&["**Verdict:** ACCEPT", "REWORK\nReason: it is wrong", "Fine. ACCEPT."], |reply| {
            objection(reply)
                .inspect(|reason| assert!(reason.is_some() || reply.to_lowercase().contains("accept")))
                .is_ok()
        });
    }
}
