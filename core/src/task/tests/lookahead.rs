//! Which of the loop's decisions share a commit with the entries before them.

use serde_json::{Value, json};

use super::team::task;
use super::{apply, started, submitted};
use crate::Digest;
use crate::task::{Event, Lookahead, Task};

fn event(json: Value) -> Event {
    serde_json::from_value(json).unwrap()
}

fn located() -> Event {
    event(json!({"type": "loop", "step": "located", "listing": ["a.py"], "total": 1, "excerpts": [], "unreadable": []}))
}

fn attempt_began() -> Event {
    event(json!({"type": "loop", "step": "attempt_began", "item": 1, "base": Digest::of("")}))
}

fn message() -> Event {
    Event::MessageSent { text: "Mind the last page".into(), interrupt: false }
}

fn names(events: &[Event]) -> String {
    let name = |json: Value| json.get("step").unwrap_or(&json["type"]).as_str().unwrap().to_owned();
    Vec::from_iter(events.iter().map(|event| name(json!(event)))).join(" ")
}

#[test]
fn decisions_follow_until_something_is_needed_from_outside() {
    let closing = || event(json!({"type": "close_requested"}));
    let cases: [(Task, Vec<Event>, &str); 6] = [
        (task("Fix the paging", &[]), vec![located()], "located planned"),
        (task("Fix the paging", &[]), vec![located(), closing()], "located close_requested"),
        (task("Fix the paging", &[]), vec![message()], "message_sent"),
        (task(&"Do a great deal. ".repeat(40), &[]), vec![located()], "located asked"),
        (task("Fix the paging", &[]), vec![], ""),
        (submitted(json!({})), vec![event(started())], "started"),
    ];
    for (task, events, expected) in cases {
        assert_eq!(names(&Lookahead::default().extend(&task, events, task.updated)), expected);
    }
}

#[test]
fn a_decision_that_panics_loses_none_of_the_entries_before_it() {
    let task = task("Fix the paging", &[]);
    let events = Lookahead::default().extend_with(&task, vec![located()], task.updated, |_, _| panic!("a defect"));
    assert_eq!(names(&events), "located");
}

#[test]
fn entries_that_were_never_written_leave_no_trace() {
    let (mut task, mut lookahead) = (task("Fix the paging", &[]), Lookahead::default());
    for event in lookahead.extend(&task, vec![message()], task.updated) {
        apply(&mut task, event);
    }
    lookahead.note_recorded();
    let lost = lookahead.extend(&task, vec![located()], task.updated);
    // Another writer takes the task to the very revision that those would have.
    for _ in &lost {
        apply(&mut task, message());
    }
    assert_eq!(names(&lookahead.extend(&task, vec![located()], task.updated)), "located planned");
}

#[test]
fn another_writers_entry_reaches_the_next_decision() {
    for has_message in [false, true] {
        let (mut task, mut lookahead) = (task("Fix the paging", &[]), Lookahead::default());
        for event in lookahead.extend(&task, vec![located()], task.updated) {
            apply(&mut task, event);
        }
        lookahead.note_recorded();
        if has_message {
            apply(&mut task, message());
        }
        let events = lookahead.extend(&task, vec![attempt_began(), located()], task.updated);
        assert_eq!(names(&events), "attempt_began located asked");
        assert_eq!(json!(events[2]).to_string().contains("Mind the last page"), has_message);
    }
}
