//! Reconciliation: the only step that ratifies items or completes the task.

use minijinja::context;

use super::plan;
use crate::outcome::{Outcome, Reason};
use crate::run::Role;
use crate::team::conversation::consult;
use crate::team::item::ItemStatus;
use crate::team::state::LoopState;
use crate::team::{Decider, Decision, LoopAction, LoopEvent, LoopTask, Prompt, grammar, prompts};
use crate::{checks, limits, regex};

pub fn decide(task: &LoopTask) -> LoopAction {
    let state = task.state;
    let (provisional, open) = (ids(state, ItemStatus::Provisional), state.next_item().is_some());
    // The Worker's own model has nothing to add to passing checks, or to a plan that it did not make.
    let by = match task.checks.status() {
        checks::CheckStatus::Passed if !open => Some(Decider::Checks),
        _ => state.planned_by.filter(|by| *by == Decider::Rule),
    };
    if task.spec.team.is_worker_model(Role::Manager)
        && let Some(by) = by
    {
        return LoopEvent::Reconciled {
            decision: Decision { ratify: provisional, complete: !open, ..Decision::default() },
            by,
        }
        .into();
    }
    let limit = task.spec.settings.r#loop.max_manager_reworks;
    let prompt = || {
        let labels: Vec<_> = provisional.iter().map(|id| format!("T{id}")).collect();
        let revisable =
            state.additions < limit && state.with(ItemStatus::Provisional).all(|item| item.revisions < limit);
        let values = context! {
            request => task.spec.request(),
            checklist => prompts::checklist(task),
            provisional => labels.join(", "),
            open,
        };
        Prompt::opening(
            Role::Manager,
            prompts::render("reconcile", values),
            grammar::decision(&labels, open, revisable),
        )
    };
    let read = |reply: &str| {
        let decision = validate(parse(reply)?, state)?;
        let sent_back = decision.send_back.as_ref().and_then(|(id, _)| state.items.iter().find(|item| item.id == *id));
        let adds = decision.replace_open.is_some() || !decision.add.is_empty();
        if sent_back.is_some_and(|item| item.revisions >= limit) || adds && state.additions >= limit {
            let summary = format!("The Manager revised the plan {limit} times and is still not satisfied:\n{reply}");
            return Ok(LoopAction::Stop(Outcome::failed(Reason::ReworksExhausted, crate::text::clip(&summary, 2000))));
        }
        Ok(LoopEvent::Reconciled { decision, by: Decider::Manager }.into())
    };
    consult(task, prompt, read, Reason::DecisionInvalid)
}

fn ids(state: &LoopState, status: ItemStatus) -> Vec<i64> {
    state.with(status).map(|item| item.id).collect()
}

fn parse(reply: &str) -> Result<Decision, String> {
    let heading = regex!(r"(?im)^[ \t#*`]*(done|rework|add|replace remaining plan|project)[ \t*`]*(?::[ \t*]*|\r?$)");
    let headings: Vec<_> =
        heading.captures_iter(reply).filter_map(|found| Some((found.get(0)?, found[1].to_lowercase()))).collect();
    let mut decision = Decision::default();
    let mut verdict_in = reply;
    for (position, (found, name)) in headings.iter().enumerate() {
        let body = &reply[found.end()..headings.get(position + 1).map_or(reply.len(), |(next, _)| next.start())];
        let numbers = |pattern: &regex::Regex| {
            pattern.captures_iter(body).filter_map(|id| id[1].parse().ok()).collect::<Vec<i64>>()
        };
        let mut items = plan::list_items(body);
        items.retain(|item| !regex!(r"(?i)^\W*(none|nothing|n/a)\W*$").is_match(item));
        match name.as_str() {
            "done" => decision.ratify.extend(numbers(regex!(r"\bT(\d+)\b"))),
            "rework" => match numbers(regex!(r"(?m)^\W*T(\d+)\b"))[..] {
                [] => {}
                [id] => decision.send_back = Some((id, crate::text::clip(body.trim(), 1000))),
                _ => return Err("Send back only the earliest faulty item. Those after it are reopened with it.".into()),
            },
            "add" => decision.add.extend(items),
            "project" => verdict_in = body,
            _ => decision.replace_open = Some(items).filter(|items| !items.is_empty()),
        }
    }
    let verdict = regex!(r"(?im)^\W*(continue|complete)\W*$").captures(verdict_in);
    decision.complete =
        verdict.ok_or("End with `# Project` and then CONTINUE or COMPLETE.")?[1].eq_ignore_ascii_case("complete");
    Ok(decision)
}

/// All of a decision is checked before any of it applies.
fn validate(mut decision: Decision, state: &LoopState) -> Result<Decision, String> {
    let (provisional, ratified) = (ids(state, ItemStatus::Provisional), ids(state, ItemStatus::Ratified));
    decision.ratify.retain(|id| !ratified.contains(id));
    let sent_back = decision.send_back.as_ref().map(|(id, _)| *id);
    if let Some(id) = decision.ratify.iter().chain(&sent_back).find(|id| !provisional.contains(id)) {
        return Err(format!("T{id} is not a finished item, so it cannot be ratified or sent back."));
    }
    let new_items = decision.add.len() + decision.replace_open.as_ref().map_or(0, Vec::len);
    let more_work = sent_back.is_some() || new_items > 0 || state.next_item().is_some();
    match (decision.complete, more_work) {
        (true, true) => return Err("The project cannot be COMPLETE while items are open. Say CONTINUE.".into()),
        (false, false) => return Err("No item is open. Say COMPLETE, or add what is missing under `# Add`.".into()),
        (true, false) => decision.ratify.clone_from(&provisional),
        (false, true) => {}
    }
    // Sending an item back undoes everything after it, so what is ratified must come first.
    let leading = provisional.iter().take_while(|id| decision.ratify.contains(id) && Some(**id) != sent_back);
    let leading: Vec<_> = leading.copied().collect();
    if let Some(id) = decision.ratify.iter().find(|id| !leading.contains(id)) {
        return Err(format!(
            "T{id} cannot be ratified unless every finished item before it is, and it is not sent back."
        ));
    }
    if state.items.len() + new_items > limits::PLAN_ITEMS {
        return Err("That is too many items.".into());
    }
    Ok(Decision { ratify: leading, ..decision })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::team::NewItem;

    fn read(reply: &str, statuses: &[ItemStatus]) -> Result<Decision, String> {
        let mut state = LoopState::default();
        let items = (1..).zip(statuses).map(|(id, _)| NewItem { id, description: String::new() }).collect();
        state.apply(LoopEvent::Planned { items, by: Decider::Manager }, &mut Default::default(), &[]);
        state.items.iter_mut().zip(statuses).for_each(|(item, status)| item.status = *status);
        validate(parse(reply)?, &state)
    }

    const PLAN: [ItemStatus; 4] =
        [ItemStatus::Ratified, ItemStatus::Provisional, ItemStatus::Provisional, ItemStatus::Open];

    #[test]
    fn every_section_is_read() {
        let reply = "## Done\r\n- T1\r\n- T2\r\n**Rework:** T3: wrong\r\n# Add\r\n- none\r\n# Replace Remaining Plan\r\n1. b: x\r\nProject: continue";
        let expected = Decision {
            ratify: vec![2],
            send_back: Some((3, "T3: wrong".into())),
            replace_open: Some(vec!["b: x".into()]),
            ..Decision::default()
        };
        assert_eq!(read(reply, &PLAN), Ok(expected));
        assert_eq!(read("COMPLETE", &PLAN[..3]).unwrap().ratify, [2, 3]);
    }

    #[test]
    fn a_decision_with_any_fault_is_refused_whole() {
        let faulty = [
            "# Done\nT2",
            "# Done\nT2 T4\nCONTINUE",
            "# Done\nT2 T3\nCOMPLETE",
            "# Done\nT3\n# Rework\nT2\nCONTINUE",
            "# Rework\nT1\nCONTINUE",
        ];
        faulty.iter().for_each(|reply| assert!(read(reply, &PLAN).is_err(), "{reply}"));
        assert!(read("# Done\nT2 T3\n# Project\nCONTINUE", &PLAN[..3]).is_err());
    }

    #[test]
    fn a_fuzzed_decision_is_consistent_with_the_plan() {
        let samples = [
            "# Done\nT2\n# Rework\nT3: wrong\n# Add\n- b: x\n# Project\nCONTINUE",
            "Done: T1 T2 T3\nReplace remaining plan:\n1. none\nProject: COMPLETE",
        ];
        crate::fuzz::run(&samples, |reply| {
            let Ok(Decision { ratify, send_back, complete, .. }) = read(reply, &PLAN) else { return false };
            assert!([2, 3].starts_with(&ratify) && !complete);
            assert!(send_back.is_none_or(|(id, _)| [2, 3].contains(&id) && !ratify.contains(&id)));
            true
        });
    }
}
