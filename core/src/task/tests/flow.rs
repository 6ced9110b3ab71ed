//! A flow's decisions, from a task that is folded from its events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{apply, next, record, started, submitted};
use crate::config::{Executor, Variables};
use crate::flow::*;
use crate::outcome::{Outcome, Reason, State};
use crate::run::{Exit, RunResult};
use crate::spec::Spec;
use crate::task::{Action, Task};

pub(super) fn flow(definition: FlowDefinition) -> Task {
    let mut task = unstarted_flow(definition);
    record(&mut task, started());
    task
}

pub(super) fn unstarted_flow(definition: FlowDefinition) -> Task {
    let task = submitted(json!({"team": {"solo": Executor::flow()}}));
    let (dir, nonce) = (task.spec.dir.clone(), String::new());
    let spec = FlowSpec {
        files: Default::default(),
        definition,
        task: task.id,
        dir,
        nonce,
        secrets: Default::default(),
        env: Variables::default(),
    };
    Task::new(task.id, Spec { effects: Some(Box::new(spec)), ..Spec::clone(&task.spec) }, task.created)
}

/// Drives the flow until it stops, with `run` in place of each program, and holds each move to the audit's rules.
fn drive(definition: FlowDefinition, mut run: impl FnMut(&StepRun) -> RunResult) -> Outcome {
    let mut task = flow(definition);
    let spec = task.spec.effects.clone().unwrap();
    loop {
        if let Action::Stop(outcome) = next(&task) {
            return outcome;
        }
        let mut events = task.effects().advance(&spec, task.updated, true, &BTreeMap::new());
        if events.is_empty() {
            let (position, step_run) = task.effects().open().next().unwrap();
            events.push(EffectEvent::Ended { step_run: position, ending: StepOutcome::of_run(run(step_run), false) });
        }
        for event in events {
            assert!(task.effects().permits(&spec, &event, task.updated), "{event:?}");
            apply(&mut task, event.into());
        }
    }
}

const SOURCE: &str = r#"{"id": 123456789012345678901234, "price": 2.50, "n": 7, "all": [1.0, "1.0"]}"#;

fn passing(step: &str) -> FlowDefinition {
    let source = format!(
        "input = {{ v = 1.10, mode = 0o755, day = 2027-01-31, given = 1.0 }}
        step = [{{ name = 'a', run = ['a'] }}, {{ name = 'long', run = ['long'] }}, {{ name = 'b', {step} }}]"
    );
    let mut definition = FlowDefinition::parse(&source, "f").unwrap();
    definition.set_inputs(&[("given".into(), "2.20".into())].into()).unwrap();
    definition
}

/// What the last step is given, or `None` if the flow fails for an expression before that runs.
fn received(definition: FlowDefinition) -> Option<String> {
    let mut given = None;
    let outcome = drive(definition, |step_run| {
        if step_run.label == "b" {
            given = Some(match &step_run.work.call().unwrap().operation {
                Operation::Run(command) => command.argv[1].clone(),
                Operation::Mcp(_) | Operation::Client => unreachable!(),
                Operation::Http(http) => http.json.as_ref().map(Value::to_string).unwrap(),
            });
        }
        RunResult { output: SOURCE.into(), is_inexact: step_run.label == "long", ..RunResult::new(Exit::Code(0)) }
    });
    assert_eq!(outcome.reason, given.is_none().then_some(Reason::ExpressionFailed));
    given
}

#[test]
fn a_literal_arrives_as_it_was_written() {
    for literal in ["1.10", "0o755", "1_000", "1e3", "+1", "2027-01-31 09:00:00Z", "true"] {
        assert_eq!(received(passing(&format!("run = ['b', {literal}]"))).unwrap(), literal);
    }
    let inexact = "step = [{ name = 'a', http = { url = 'http://a', json = { n = 0.12345678901234567890123 } } }]";
    assert!(FlowDefinition::parse(inexact, "f").unwrap_err().message.contains("cannot carry that number"));
}

#[test]
fn a_computed_argument_is_exact_or_its_step_fails() {
    let cases = [
        ("input.v", Some("1.10")),
        ("input.mode", Some("0o755")),
        ("input.day", Some("2027-01-31")),
        ("input.given", Some("2.20")),
        ("'v' ~ input.given", Some("v2.20")),
        ("input.given * 2", Some("4.4")),
        ("steps.a.json.id", Some("123456789012345678901234")),
        ("steps['a'].json.price | default(0)", Some("2.50")),
        ("steps.a.json.all", Some(r#"[1.0,"1.0"]"#)),
        ("[steps.a.json.price, steps.a.json.n]", Some("[2.50,7]")),
        ("steps.a.json.price + steps.a.json.n", Some("9.5")),
        ("steps.a.json.id + 1", None),
        ("steps.long.code", Some("0")),
        ("steps.long.output", None),
        ("steps.long.output[:3]", None),
        ("'ERROR' in steps.long.output", None),
        ("'%900000000000000d' | format(1)", None),
        ("'a' | indent(9000000000, true)", None),
        ("[1] | batch(9000000000, 0) | list", None),
        ("[1] | slice(9000000000) | list", None),
    ];
    for (from, expected) in cases {
        assert_eq!(received(passing(&format!("run = ['b', {{ from = {from:?} }}]"))).as_deref(), expected, "{from}");
    }
    let body = |from: &str| received(passing(&format!("http = {{ url = 'http://a', json = {{ from = '{from}' }} }}")));
    assert_eq!((body("steps.a.json.price"), body("steps.a.json.id")), (Some("2.5".into()), None));
}

#[test]
fn a_flow_of_the_first_format_computes_what_it_always_did() {
    let definition = FlowDefinition { spellings: None, ..passing("run = ['b', { from = 'steps.a.json.price' }]") };
    assert_eq!(received(definition).unwrap(), "2.5");
}

#[test]
fn how_a_step_ends_decides_what_is_run_again_and_what_is_undone() {
    let cases = [
        ("", Exit::Code(0), "a b c", State::Completed),
        ("", Exit::Code(1), "a b c b.undo a.undo", State::Failed),
        (", may_fail = true", Exit::Code(1), "a b c", State::Completed),
        ("", Exit::Lost, "a b c", State::NeedsRecovery),
        ("", Exit::Code(UNKNOWN), "a b c", State::NeedsRecovery),
        (
            ", repeat = { from = 'b', until = 'false', times = 2 }",
            Exit::Code(0),
            "a b c b#2 c#2 b.undo b.undo#2 a.undo",
            State::Failed,
        ),
    ];
    for (more, exit, expected, state) in cases {
        let source = format!(
            "step = [{{ name = 'a', run = ['x'], undo = ['x'] }}, {{ name = 'b', run = ['x'], undo = ['x'] }},
                {{ name = 'c', run = ['x']{more} }}]"
        );
        let mut ran = Vec::new();
        let outcome = drive(FlowDefinition::parse(&source, "f").unwrap(), |step_run| {
            ran.push(step_run.label.clone());
            RunResult::new(if step_run.label == "c" { exit.clone() } else { Exit::Code(0) })
        });
        assert_eq!((ran.join(" ").as_str(), outcome.state), (expected, state), "{more} {exit}");
    }
}
