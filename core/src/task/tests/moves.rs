//! Which of a flow's entries share a commit.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::flow::unstarted_flow;
use super::{apply, record, started};
use crate::flow::FlowDefinition;
use crate::grant::{Chain, Limits, Party};
use crate::journal::Fact;
use crate::spec::Mobility;
use crate::task::{Event, Task};

type Change = fn(&mut Task);

fn submitted(step: &str) -> Task {
    let mut task = unstarted_flow(FlowDefinition::parse(&format!("step = [{{ name = 'a', {step} }}]"), "f").unwrap());
    task.spec_mut().grant = Chain::root("user", Party::Task(task.id), Limits::default());
    task
}

fn may_move(task: &mut Task) {
    task.spec_mut().mobility = Some(Box::new(Mobility { on: None, suits_home: true, lease: 30 }));
}

#[test]
fn only_a_move_that_follows_from_the_submission_is_made_with_it() {
    let expired: Change = |task| {
        let limits = Limits { expires: Some(task.created), ..Limits::default() };
        task.spec_mut().grant = Chain::root("user", Party::Task(task.id), limits);
    };
    let issued: Change = |task| task.spec_mut().grant = Chain::root("a", Party::Name("b".into()), Limits::default());
    let cases: [(&str, Change, Option<&str>); 8] = [
        ("sleep = '1s'", |_| (), Some("effect_began")),
        // It is claimed only once the flow has its folder.
        ("run = ['x']", |_| (), Some("effect_began")),
        ("run = ['x'], wait_for = { state = 's', holds = 'on == yes' }", |_| (), None),
        ("run = ['x']", |task| task.spec_mut().held = true, None),
        ("run = ['x']", |task| task.spec_mut().after = Some(task.id), None),
        ("run = ['x']", may_move, None),
        ("run = ['x']", expired, None),
        ("run = ['x']", issued, None),
    ];
    for (number, (step, change, expected)) in cases.into_iter().enumerate() {
        let mut task = submitted(step);
        change(&mut task);
        assert_eq!(task.opening_move().map(|event| event.kind()), expected, "case {number}");
    }
}

#[test]
fn a_stop_is_made_with_the_last_moves_only_if_there_is_nothing_to_tidy() {
    let cases: [(&str, Change, &str); 6] = [
        ("sleep = '1s'", |_| (), "effect_began effect_ended completed"),
        ("sleep = '1h'", |_| (), "effect_began"),
        ("signal = 'go', timeout = '1s'", |_| (), "effect_began effect_ended effect_faulted failed"),
        ("sleep = '1s'", |task| record(task, started()), "effect_began effect_ended"),
        ("sleep = '1s'", |task| task.spec_mut().managed = true, "effect_began effect_ended"),
        ("sleep = '1s'", |task| task.id = task.id.next(), "effect_began effect_ended"),
    ];
    for (number, (step, change, expected)) in cases.into_iter().enumerate() {
        let mut task = submitted(step);
        let mut events = Vec::from_iter(task.opening_move());
        apply(&mut task, events[0].clone());
        change(&mut task);
        let later = task.created + SignedDuration::from_mins(1);
        let moves = task.effects().advance(task.spec.flow().unwrap(), later, false, &BTreeMap::new());
        assert_eq!(task.has_move(later), !moves.is_empty(), "case {number}");
        events.extend(task.with_stop(moves.into_iter().map(Event::from).collect(), later));
        let word = |event: &Event| event.state_after().map_or(event.kind(), Into::into);
        assert_eq!(Vec::from_iter(events.iter().map(word)).join(" "), expected, "case {number}");
    }
}
