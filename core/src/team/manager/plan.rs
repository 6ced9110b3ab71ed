//! Making the checklist. Where the request already is one, or is small, no model is asked.

use minijinja::context;

use crate::outcome::Reason;
use crate::run::Role;
use crate::team::conversation::consult;
use crate::team::worker::locate::{file_names, names_path};
use crate::team::{Context, Decider, LoopAction, LoopEvent, LoopTask, NewItem, Prompt, Query, grammar, prompts};
use crate::{limits, regex};

const SMALL_REQUEST_BYTES: usize = 600;
const SMALL_REQUEST_FILES: usize = 4;

pub fn decide(task: &LoopTask) -> LoopAction {
    let (spec, request) = (&task.spec, task.spec.prompt.trim());
    let steps = spec.steps.iter().filter(|step| !spec.locked_steps.contains(&step.id));
    let items: Vec<_> = steps.map(|step| NewItem { id: step.id, description: step.description.clone() }).collect();
    if !items.is_empty() {
        return LoopEvent::Planned { items, by: Decider::Rule }.into();
    }
    let Some(overview) = &task.state.overview else {
        let snapshot = if task.ledger.mark() == 0 { task.snapshot } else { None };
        return LoopAction::Locate(Query { subject: request.into(), for_planning: true, snapshot, ..Query::default() });
    };
    if spec.team.is_worker_model(Role::Manager)
        && let Some(items) = evident_plan(request, overview)
    {
        return planned(items, Decider::Rule);
    }
    let prompt = || question(&spec.request(), overview);
    consult(task, prompt, |reply| Ok(planned(read_checklist(reply)?, Decider::Manager)), Reason::PlanInvalid)
}

pub fn question(request: &str, overview: &Context) -> Prompt {
    let (listing, more) = (overview.listing.join(", "), overview.total - overview.listing.len());
    Prompt::opening(Role::Manager, prompts::render("plan", context! { request, listing, more }), grammar::checklist())
}

fn planned(items: Vec<String>, by: Decider) -> LoopAction {
    let items = (1..).zip(items).map(|(id, description)| NewItem { id, description }).collect();
    LoopEvent::Planned { items, by }.into()
}

/// A request that is a list, or has one in the form of a plan, is its own plan. A small one is one item, whose scope can still have several files.
fn evident_plan(request: &str, overview: &Context) -> Option<Vec<String>> {
    let listed = list_items(request);
    let opens_with_list = request.lines().next().is_some_and(|line| !list_items(line).is_empty());
    let names_its_file = |item: &String| regex!(r"^[`*]*[^\s:]+\.\w+[`*]*: ").is_match(item);
    if (opens_with_list || listed.iter().all(names_its_file)) && (2..=limits::PLAN_ITEMS).contains(&listed.len()) {
        return Some(listed);
    }
    let named = overview.listing.iter().filter(|path| names_path(request, path)).count();
    let has_a_start = overview.total > 0 || file_names(request) > 0;
    (request.len() <= SMALL_REQUEST_BYTES && named <= SMALL_REQUEST_FILES && has_a_start)
        .then(|| vec![request.to_owned()])
}

/// The top-level entries of the lists in `text`, each with the lines indented under it.
pub fn list_items(text: &str) -> Vec<String> {
    let bullet = regex!(
        r"^(\s*)(?:(?:[-*+•]|\d+[.)]|\[[ xX-]?\]|(?:#+ )?\**(?:T|Task |Step |Item )\d+\**\s*[:.)–—-]\**)\s+)+(\S.*)$"
    );
    let mut items: Vec<String> = Vec::new();
    let mut depth = None;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        match (bullet.captures(line), items.last_mut()) {
            (Some(found), _) if indent <= *depth.get_or_insert(indent) => items.push(found[2].trim().to_owned()),
            (_, Some(item)) if depth.is_some_and(|depth| indent > depth) => *item += &format!(" {}", line.trim()),
            _ => {}
        }
    }
    items
}

pub fn read_checklist(reply: &str) -> Result<Vec<String>, String> {
    let mut items = list_items(reply);
    if items.is_empty() {
        let unbulleted =
            reply.lines().map(str::trim).filter(|line| regex!(r"^[`*]*[\w./-]+\.\w+[`*]*: \S").is_match(line));
        items = unbulleted.map(str::to_owned).collect();
    }
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.to_lowercase()));
    match items.len() {
        0 => Err("That is not a checklist. Reply with one item a line, as `- path: what to do in that file`.".into()),
        1..=limits::PLAN_ITEMS => Ok(items),
        _ => Err(format!("A plan has at most {} items.", limits::PLAN_ITEMS)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checklist_is_read_in_every_reasonable_form() {
        let forms = [
            "- [ ] T1: a.py: one\n- [ ] T2: b.py: two",
            "Here is the plan:\r\n\r\n1. a.py: one\r\n2) b.py:\r\n   - two\r\n\r\nGood luck!",
            "```\n**T1.** a.py: one\n### Step 2: b.py: two\n```",
            "a.py: one\nb.py: two\nb.py: two",
        ];
        for form in forms {
            assert_eq!(read_checklist(&form.replace("- two", "two")).unwrap(), ["a.py: one", "b.py: two"], "{form}");
        }
        assert_eq!(read_checklist("- a\n  - b\n- c").unwrap(), ["a - b", "c"]);
        assert!(read_checklist("I would be glad to help.").is_err());
    }

    #[test]
    fn a_fuzzed_plan_has_no_blank_item() {
        let samples = ["- [ ] T1: a.py: one\n  - more\n2) Fix `b.py`, c.py and d/e.py.", "**Step 1.** x", "a.py: one"];
        crate::fuzz::run(&samples, |reply| {
            read_checklist(reply).inspect(|items| assert!(items.iter().all(|item| !item.trim().is_empty()))).is_ok()
        });
    }
}
