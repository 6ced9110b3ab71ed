//! An agent's task: what is decided after each history, and what the user may do in each state.

use serde_json::{Value, json};

use super::{apply, executor, next, record, started, submitted};
use crate::Digest;
use crate::agent::{AgentAction, marker};
use crate::ledger::Purpose;
use crate::outcome::{Outcome, State};
use crate::run::{Exit, Program, Run, RunResult};
use crate::spec::Team;
use crate::task::{Action, Event, Instruction, Task, Transition};

fn stopped(state: State) -> Event {
    Event::Stopped { outcome: Outcome::new(state, None, ""), snapshot: None }
}

/// The next action in a word or two.
fn gist(task: &Task) -> String {
    match next(task) {
        Action::Stop(outcome) | Action::Agent(AgentAction::Stop(outcome)) => {
            format!("{} {}", outcome.state, outcome.reason.map(|reason| reason.to_string()).unwrap_or_default())
        }
        Action::Agent(AgentAction::Launch(Program::Agent(launch))) => format!("launch {:?}", launch.cause),
        Action::Agent(AgentAction::Launch(Program::Baseline { .. })) => "baseline".into(),
        Action::Agent(AgentAction::Launch(Program::Check { .. })) => "check".into(),
        other => format!("{other:?}"),
    }
}

/// Claims the run that is decided on, and ends it.
fn run(task: &mut Task, exit: Exit, output: &str) {
    let Action::Agent(AgentAction::Launch(program)) = next(task) else { panic!("{}", gist(task)) };
    apply(task, Event::RunClaimed(Run::new(task.runs + 1, program, Digest::of(""))));
    assert_eq!(gist(task), "AwaitRun");
    apply(
        task,
        Event::RunEnded { result: RunResult { output: output.into(), ..RunResult::new(exit) }, changes: Vec::new() },
    );
}

fn marker(task: &Task, state: &str, step: &str) -> String {
    let marker = json!({"version": 1, "task_id": task.id, "final_state": state, "summary": "So", "step_results": [{"id": 1, "status": step}]});
    format!("{} {marker}", marker::PREFIX)
}

fn running(fields: Value) -> Task {
    let mut task = submitted(fields);
    record(&mut task, started());
    task
}

#[test]
fn a_stop_gives_way_to_a_message_that_came_after_it_was_decided() {
    let mut task = running(json!({}));
    apply(&mut task, Event::MessageSent { text: "And this".into(), interrupt: false });
    assert!(task.has_overtaken(&stopped(State::Completed), 0));
    assert!(!task.has_overtaken(&stopped(State::Completed), 1));
    assert!(!task.has_overtaken(&Event::SessionsDeleted, 0));
}

#[test]
fn the_lifecycle_decides_before_the_work_does() {
    let close = || json!({"type": "close_requested"});
    let cases = [
        (json!({}), vec![], "Start { after: None }"),
        (json!({"held": true}), vec![], "Rest"),
        (json!({"held": true}), vec![json!({"type": "dispatched"})], "Start { after: None }"),
        (json!({"held": true}), vec![close()], "closed closed_by_user"),
        (json!({}), vec![started()], "launch Start"),
        (json!({"checks": ["true"]}), vec![started()], "baseline"),
        (json!({}), vec![started(), close()], "closed closed_by_user"),
        (json!({}), vec![started(), json!(stopped(State::NeedsRecovery))], "Rest"),
    ];
    for (fields, events, expected) in cases {
        let mut task = submitted(fields);
        events.iter().for_each(|event| record(&mut task, event.clone()));
        assert_eq!(gist(&task), expected, "{events:?}");
    }
}

#[test]
fn an_agent_is_believed_only_with_a_clean_exit_and_a_marker() {
    let said = |state, step| marker(&submitted(json!({})), state, step);
    let cases = [
        (Exit::Code(0), said("completed", "done"), "completed "),
        (Exit::Lingered, said("completed", "done"), "completed "),
        (Exit::Code(0), said("failed", "failed"), "failed executor_declared_failure"),
        (Exit::Code(0), "All done!".into(), "launch MarkerMissing"),
        (Exit::Code(1), said("completed", "done"), "failed executor_exit_nonzero"),
        (Exit::Lost, said("completed", "done"), "needs_recovery supervisor_lost"),
        (Exit::TimedOut, String::new(), "needs_recovery executor_timeout"),
        (Exit::Signal(9), String::new(), "needs_recovery executor_interrupted"),
    ];
    for (exit, output, expected) in cases {
        let mut task = running(json!({}));
        run(&mut task, exit, &output);
        assert_eq!(gist(&task), expected);
    }
}

#[test]
fn a_failed_check_sends_the_agent_back_until_its_tries_are_used() {
    let mut task = running(json!({"checks": ["make test"], "settings": {"checks": {"tries": 2}}}));
    let done = marker(&task, "completed", "done");
    run(&mut task, Exit::Code(0), "");
    for expected in ["launch CheckFailed", "failed check_failed"] {
        run(&mut task, Exit::Code(0), &done);
        assert_eq!(gist(&task), "check");
        run(&mut task, Exit::Code(1), "");
        assert_eq!(gist(&task), expected);
    }
}

#[test]
fn each_state_allows_only_its_own_transitions() {
    let cases = [
        (State::Pending, "reassign close"),
        (State::Running, "close"),
        (State::InputRequired, "reassign close"),
        (State::NeedsRecovery, "dispatch recover retry reassign close undo handoff"),
        (State::Completed, "undo handoff"),
        (State::Failed, "dispatch retry reassign undo handoff"),
        (State::Closed, "retry reassign undo handoff"),
    ];
    for (state, expected) in cases {
        let mut task = running(json!({}));
        apply(&mut task, stopped(state));
        let allows = |transition| task.transition(transition, &Instruction::default(), task.updated).is_ok();
        let verbs = [
            ("dispatch", allows(Transition::Dispatch)),
            ("recover", allows(Transition::Recover)),
            ("retry", allows(Transition::Retry)),
            ("reassign", allows(Transition::Reassign(Box::new(Team::Solo(Box::new(executor("claude"))))))),
            ("close", task.close().is_ok()),
            ("undo", task.require_stopped(Purpose::Undo).is_ok()),
            ("handoff", task.require_can_hand_off().is_ok()),
        ];
        let allowed: Vec<_> = verbs.iter().filter(|(_, is_allowed)| *is_allowed).map(|(verb, _)| *verb).collect();
        assert_eq!(allowed.join(" "), expected, "{state}");
    }
}
