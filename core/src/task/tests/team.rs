//! The loop's decisions, from a task that is folded from its events.

use serde_json::json;

use super::{apply, executor, next, record, started, submitted};
use crate::Digest;
use crate::agent::AgentAction;
use crate::run::{Exit, Program, RunResult};
use crate::task::{Action, Event, Task};
use crate::team::{LoopAction, LoopEvent};

/// A running task whose roles all go to the local model.
pub(super) fn task(prompt: &str, checks: &[&str]) -> Task {
    let local = executor("local");
    let team = json!({"loop": {"manager": local, "worker": local, "reviewer": local}});
    let mut task = submitted(json!({"prompt": prompt, "checks": checks, "team": team}));
    record(&mut task, started());
    task
}

fn planned(checks: &[&str]) -> Task {
    let mut task = task("Work", checks);
    record(&mut task, json!({"step": "planned", "items": [{"id": 1, "description": "Work"}], "by": "rule"}));
    task
}

#[test]
fn the_manager_is_asked_only_where_the_plan_is_not_evident() {
    let long = "Do a great deal. ".repeat(40);
    let cases: [(&str, &[&str], Option<usize>); 8] = [
        ("Fix the paging", &["a.py"], Some(1)),
        ("Create a.txt", &[], Some(1)),
        ("Build the thing", &[], None),
        (&long, &["a.py"], None),
        ("- one\n- two\n- three", &[], Some(3)),
        ("Fill these in:\n1. a.py: f\n2. b.py: g", &["a.py", "b.py"], Some(2)),
        ("Fix the paging. Mind that:\n- a.py is generated\n- it must be quick", &["a.py"], Some(1)),
        ("Tidy a.c, b.c, c.c, d.c and e.c", &["a.c", "b.c", "c.c", "d.c", "e.c"], None),
    ];
    for (request, files, items) in cases {
        let mut task = task(request, &[]);
        let found =
            json!({"step": "located", "listing": files, "total": files.len(), "excerpts": [], "unreadable": []});
        record(&mut task, found);
        let Action::Loop(LoopAction::Record(event)) = next(&task) else { panic!("{request}") };
        match *event {
            LoopEvent::Planned { items: planned, .. } => {
                assert_eq!(Some(planned.len()), items, "{request}")
            }
            LoopEvent::Asked(_) => assert_eq!(None, items, "{request}"),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn the_checks_run_before_the_first_attempt_and_never_once_work_has_begun() {
    let mut task = planned(&["make test"]);
    assert!(matches!(next(&task), Action::Loop(LoopAction::Launch(Program::Baseline { .. }))));
    record(&mut task, json!({"step": "attempt_began", "item": 1, "base": Digest::of("")}));
    record(&mut task, json!({"step": "restarted"}));
    record(&mut task, json!({"type": "patch_claimed", "purpose": "rework", "changes": []}));
    record(&mut task, json!({"type": "patch_applied", "skipped": []}));
    assert!(matches!(next(&task), Action::Loop(LoopAction::BeginAttempt { item: 1 })));
}

#[test]
fn an_earlier_releases_attempt_is_begun_again_unless_it_awaits_only_its_review() {
    let mut task = planned(&[]);
    let written = json!({"path": "a", "before": null, "after": {"file": {"digest": Digest::of("a"), "mode": 420}}});
    for event in [
        json!({"step": "attempt_began", "item": 1, "base": Digest::of("")}),
        json!({"step": "surveyed", "listing": [], "filing": {}}),
        json!({"step": "instructed", "commands": [], "owed": ["a", "b"], "complaint": null}),
        json!({"type": "patch_claimed", "purpose": "edit", "changes": [written]}),
        json!({"type": "patch_applied", "skipped": []}),
        json!({"step": "reset"}),
        json!({"step": "asked", "role": "worker", "system": "", "text": "b", "grammar": "", "temperature": 0, "shows": []}),
    ] {
        record(&mut task, event);
    }
    let mut proposed = task.clone();
    record(&mut proposed, json!({"step": "proposed", "snapshot": Digest::of(""), "diff": "+a"}));
    let Action::Loop(LoopAction::Record(event)) = next(&proposed) else { panic!() };
    assert!(matches!(*event, LoopEvent::Asked(prompt) if prompt.text.contains("+a")));

    let Action::Loop(LoopAction::Record(event)) = next(&task) else { panic!() };
    apply(&mut task, Event::Loop(*event));
    assert!(matches!(next(&task), Action::Revert(changes) if changes.len() == 1));
    assert_eq!(task.work.plan().unwrap().items[0].rejections, 0);
}

#[test]
fn a_plan_waits_while_an_agent_has_the_task_and_goes_on_when_it_is_handed_back() {
    let mut task = planned(&[]);
    let team = json!(task.spec.team);
    record(&mut task, json!({"type": "resumed", "how": "reassign", "team": {"solo": executor("codex")}}));
    record(&mut task, started());
    assert!(matches!(next(&task), Action::Agent(_)));
    record(&mut task, json!({"type": "resumed", "how": "reassign", "team": team}));
    record(&mut task, started());
    assert!(matches!(next(&task), Action::Loop(LoopAction::BeginAttempt { item: 1 })));
}

#[test]
fn a_run_that_was_open_at_a_reassignment_is_not_taken_for_the_new_executors() {
    let run = |role| {
        let launch = json!({"role": role, "cause": "start", "message": "", "access": "safe"});
        json!({"type": "run_claimed", "number": 1, "program": {"agent": launch}, "before": Digest::of("")})
    };
    let hand_over = |task: &mut Task, team, exit| {
        record(task, json!({"type": "resumed", "how": "reassign", "team": team}));
        record(task, started());
        apply(task, Event::RunEnded { result: RunResult::new(exit), changes: Vec::new() });
    };
    let mut of_loop = planned(&[]);
    let team = json!(of_loop.spec.team);
    record(&mut of_loop, run("worker"));
    hand_over(&mut of_loop, json!({"solo": executor("codex")}), Exit::Code(0));
    assert!(matches!(next(&of_loop), Action::Agent(AgentAction::Launch(_))));

    let mut of_agent = submitted(json!({}));
    record(&mut of_agent, run("solo"));
    hand_over(&mut of_agent, team, Exit::Code(1));
    assert!(matches!(next(&of_agent), Action::Loop(LoopAction::Locate(_))));
}
