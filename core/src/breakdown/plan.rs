//! Making the checklist. Where the request already is one, or is small, no model is asked.

use super::talk::consult;
use super::{Decider, LoopEvent, NewItem, Prompt, Query, Survey, clues, grammar, prompts};
use crate::task::{Action, Reason, Role, Task};
use crate::{limits, regex};

const SMALL_REQUEST_BYTES: usize = 600;
const SMALL_REQUEST_FILES: usize = 3;

pub fn decide(task: &Task) -> Action {
    let (spec, request) = (&task.spec, task.spec.prompt.trim());
    let steps = spec.steps.iter().filter(|step| !spec.locked_steps.contains(&step.id));
    let items: Vec<_> = steps.map(|step| NewItem { id: step.id, description: step.description.clone() }).collect();
    if !items.is_empty() {
        return LoopEvent::Planned { items, by: Decider::Rule }.into();
    }
    let Some(survey) = &task.breakdown.survey else {
        return Action::Survey(Query { subject: request.into(), request: request.into(), ..Query::default() });
    };
    if let Some(items) = evident_plan(request, survey).filter(|_| spec.team.is_worker_model(Role::Manager)) {
        return planned(items, Decider::Rule);
    }
    let prompt =
        || Prompt::opening(Role::Manager, prompts::plan(&prompts::request(task), survey), grammar::checklist());
    consult(task, prompt, |reply| Ok(planned(read_checklist(reply)?, Decider::Manager)), Reason::PlanInvalid)
}

fn planned(items: Vec<String>, by: Decider) -> Action {
    let items = (1..).zip(items).map(|(id, description)| NewItem { id, description }).collect();
    LoopEvent::Planned { items, by }.into()
}

fn evident_plan(request: &str, survey: &Survey) -> Option<Vec<String>> {
    let listed = list_items(request);
    let opens_with_file = |item: &String| {
        let first = clues::mentions(item, clues::looks_like_file).into_iter().next();
        first.is_some_and(|mention| matches!(mention.intent, clues::Intent::Subject | clues::Intent::Create))
    };
    if (2..=limits::PLAN_ITEMS).contains(&listed.len()) && listed.iter().all(opens_with_file) {
        return Some(listed);
    }
    if let Some(files) = file_list(request).filter(|files| files.iter().all(|path| survey.targets.contains(path))) {
        return Some(files.iter().map(|path| format!("{path}: do what the request asks of this file")).collect());
    }
    let files = survey.targets.len() + survey.create.len() + survey.absent.len();
    // One term in many files is still one change, and must be made in all of them before anything works.
    let named =
        files - survey.targets.iter().filter(|path| !request.contains(path.rsplit('/').next().unwrap_or(path))).count();
    let small = request.len() <= SMALL_REQUEST_BYTES && named <= SMALL_REQUEST_FILES && (files > 0 || survey.total > 0);
    small.then(|| vec![request.to_owned()])
}

/// The files of a request that names them in one list of three or more, and names no other.
fn file_list(request: &str) -> Option<Vec<String>> {
    let mut mentions = clues::mentions(request, clues::looks_like_file);
    mentions.retain(|mention| mention.intent != clues::Intent::Spare);
    let one_list = mentions.iter().skip(1).all(|mention| mention.follows_in_list);
    // These make the files depend on each other, so that none can be finished alone.
    let joint = regex!(r"(?i)\b(renam|mov|merg|split|extract|combin|swap)(e|es|ing)?\b").is_match(request);
    (one_list && !joint && (3..=limits::PLAN_ITEMS).contains(&mentions.len()))
        .then(|| mentions.iter().map(|mention| mention.word.to_owned()).collect())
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
        0 => Err(prompts::unreadable_checklist()),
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
            assert!(file_list(reply).is_none_or(|files| files.iter().all(|file| reply.contains(file))));
            read_checklist(reply).inspect(|items| assert!(items.iter().all(|item| !item.trim().is_empty()))).is_ok()
        });
    }
}
