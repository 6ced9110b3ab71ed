//! What a move between Runners does to a task, from its events alone.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::flow::flow;
use super::{apply, next};
use crate::flow::{EffectEvent, FlowDefinition, FlowForm, OutcomeSource, StepOutcome, StepVerdict};
use crate::journal::Entry;
use crate::outcome::{Reason, State};
use crate::spec::Mobility;
use crate::task::{Action, Event, Placed, Task};

fn second(number: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs(number)
}

/// Adds the events, and holds each to the audit's rules.
fn add(task: &mut Task, events: Vec<Event>, at: i64) {
    for event in events {
        if let Event::Effect(effect) = &event {
            assert!(task.effects().permits(task.spec.flow().unwrap(), effect, second(at)), "{effect:?}");
        }
        task.apply(Entry { number: task.revision + 1, at: second(at), event });
    }
}

/// Makes the moves that are due, and says what was claimed: the work, its reconciler, or nothing.
fn claim(task: &mut Task, at: i64) -> &'static str {
    let moves = task.effects().advance(task.spec.flow().unwrap(), second(at), true, &BTreeMap::new());
    let claimed = match moves.last() {
        Some(EffectEvent::Claimed { reconciles: true, .. }) => "reconciler",
        Some(EffectEvent::Claimed { .. }) => "work",
        _ => "nothing",
    };
    add(task, moves.into_iter().map(Event::from).collect(), at);
    claimed
}

fn end(task: &mut Task, verdict: StepVerdict, by: OutcomeSource, at: i64) {
    add(task, vec![EffectEvent::Ended { step_run: 0, ending: StepOutcome::new(verdict, by, "") }.into()], at);
}

/// A flow of one step that may take 60 s, claimed by a Runner with a lease of 30 s, and taken over at 40 s.
fn taken_over(fields: &str) -> Task {
    let source = format!("step = [{{ name = 'pay', run = ['pay'], timeout = '60s', {fields} }}]");
    let mut task = flow(FlowDefinition::parse(&source, "f").unwrap());
    task.spec_mut().runner = Some("a".into());
    task.spec_mut().mobility = Some(Box::new(Mobility { on: None, suits_home: true, lease: 30 }));
    assert_eq!(claim(&mut task, 0), "work");
    let events = task.arrival(Placed { runner: "b".into(), lease: 5, surroundings: None, snapshot: None }, second(40));
    add(&mut task, events, 40);
    task
}

#[test]
fn only_a_step_that_is_safe_to_repeat_is_run_again_at_once() {
    for (fields, wanted) in [
        ("safety = 'idempotent'", "work"),
        ("safety = 'read_only'", "work"),
        ("reconcile = ['ask']", "reconciler"),
        ("retries = 0", "nothing"),
    ] {
        assert_eq!(claim(&mut taken_over(fields), 40), wanted, "{fields}");
    }
}

#[test]
fn did_not_happen_is_acted_on_only_after_the_timeout_and_the_lost_runners_lease() {
    let mut task = taken_over("reconcile = ['ask']");
    claim(&mut task, 129);
    end(&mut task, StepVerdict::NotHappened, OutcomeSource::Reconciler, 129);
    assert_eq!([claim(&mut task, 129), claim(&mut task, 130)], ["nothing", "reconciler"]);
    end(&mut task, StepVerdict::NotHappened, OutcomeSource::Reconciler, 131);
    assert_eq!(claim(&mut task, 131), "work");

    let mut task = taken_over("reconcile = ['ask']");
    claim(&mut task, 100);
    end(&mut task, StepVerdict::NotHappened, OutcomeSource::Reconciler, 140);
    assert_eq!(claim(&mut task, 140), "reconciler", "it was asked too early, however late it answered");

    let mut task = taken_over("retries = 0");
    end(&mut task, StepVerdict::NotHappened, OutcomeSource::User, 50);
    assert_eq!([claim(&mut task, 129), claim(&mut task, 130)], ["nothing", "work"]);
}

#[test]
fn a_late_result_counts_only_for_the_run_that_was_lost() {
    let done =
        |task: &Task, run| task.late_result(0, run, StepOutcome::done(OutcomeSource::Program, "receipt"), second(50));
    let mut task = taken_over("retries = 0");
    let Action::Stop(outcome) = next(&task) else { panic!() };
    assert_eq!(outcome.reason, Some(Reason::EffectUnknown));
    apply(&mut task, Event::Stopped { outcome, snapshot: None });
    assert!(done(&task, 2).is_empty());
    let events = done(&task, 1);
    add(&mut task, events, 50);
    assert_eq!((task.state, task.effects().step_runs[0].succeeded()), (State::Pending, true));
    assert!(done(&task, 1).is_empty());

    let mut task = taken_over("safety = 'idempotent'");
    claim(&mut task, 41);
    end(&mut task, StepVerdict::Unknown, OutcomeSource::Program, 42);
    assert!(done(&task, 1).is_empty());
}

#[test]
fn a_stop_for_an_unknown_outcome_gives_way_to_a_late_result() {
    let mut task = taken_over("safety = 'side_effect'");
    let Action::Stop(outcome) = next(&task) else { panic!("{:?}", next(&task)) };
    assert_eq!(outcome.reason, Some(Reason::EffectUnknown));
    let stop = Event::Stopped { outcome, snapshot: None };
    assert!(!task.has_overtaken(&stop, 0));
    end(&mut task, StepVerdict::Done, OutcomeSource::Program, 41);
    assert!(task.has_overtaken(&stop, 0));

    task.spec_mut().mobility = None;
    assert!(!task.has_overtaken(&stop, 0));
    task.spec_mut().effects.as_mut().unwrap().definition.form = FlowForm::Client;
    assert!(task.has_overtaken(&stop, 0));
}
