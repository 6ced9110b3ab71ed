//! Replaying a task, and drawing what ran. Every task that another test waits for is replayed too, by `User::ends`.

use bid_core::replay::replay;
use bid_core::task::Event;
use bid_core::team::LoopEvent;
use serde_json::json;

use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{start, write};
use crate::support::{Json, User, assert_has};

const SAGA: &str = "step = [{ name = 'book', run = ['act', 'book'], undo = { run = ['act', 'cancel'] } },
    { name = 'never', run = ['act', 'never'], when = 'false' }, { name = 'pay', run = ['false'], after = ['book'] }]";

fn reworked() -> (User, crate::support::model::Model, String) {
    let (user, model) = start();
    model.accept_all();
    model.script(Worker, [write("a.txt", "wrong\n"), write("a.txt", "right\n")]);
    model.script(Reviewer, ["REWORK\nReason: it says wrong"]);
    let id = user.runs(&["Create a.txt", "--check", "test -e a.txt"], "completed").id();
    (user, model, id)
}

#[test]
fn a_replay_asks_nobody_and_changes_nothing() {
    let (user, model, id) = reworked();
    user.add_acts();
    let saga = user.ends(&user.flow(SAGA), "failed").id();
    let world = || (model.requests().len(), user.acts(), user.tree("."), user.text(&["audit", "checkpoint"]));
    let before = world();
    for id in [&id, &saga] {
        let found = user.ok(&["task", "replay", id, "--live-checks"]);
        assert_eq!((&found["identical"], &found["entries"]), (&json!(true), &user.status(id)["revision"]));
        assert!(found["decisions"].as_u64().unwrap() > 5, "{found}");
        let evidence = user.file("evidence", user.text(&["audit", "evidence", id]));
        assert_eq!(User::new().ok(&["task", "replay", &evidence])["decisions"], found["decisions"]);
        let edited = user.file("edited", user.note("evidence").replace("\\\"title", "\\\"tilte"));
        user.refused(&["task", "replay", &edited], "verification_failed");
    }
    assert_eq!(user.ok(&["task", "replay", &id, "--until", "3"])["entries"], 3);
    assert_eq!((world(), user.acts()), (before, vec!["book".into(), "cancel".into()]));
}

#[test]
fn another_rule_shows_at_its_entry_and_other_words_only_as_such() {
    let (user, _model, id) = reworked();
    let (id, entries) = bid_core::audit::entries_in(&user.text(&["audit", "evidence", &id])).unwrap();
    let rejection =
        entries.iter().find(|entry| matches!(entry.event, Event::Loop(LoopEvent::Reviewed { .. }))).unwrap();
    let second_try =
        entries.iter().rfind(|it| matches!(it.event, Event::Loop(LoopEvent::AttemptBegan { .. }))).unwrap();
    let mut stricter = entries.clone();
    let Event::Submitted(spec) = &mut stricter[0].event else { panic!() };
    spec.settings.r#loop.max_task_reworks = 0;
    let divergence = replay(id, stricter, None).unwrap().divergence.unwrap();
    assert!((rejection.number..=second_try.number).contains(&divergence.entry), "{divergence:?}");
    assert_ne!(divergence.recorded, divergence.replayed);

    user.agent("mine", "finish");
    let id = user.runs(&["Work", "--executor", "mine"], "completed").id();
    let (id, mut entries) = bid_core::audit::entries_in(&user.text(&["audit", "evidence", &id])).unwrap();
    let launch = entries.iter_mut().find(|entry| matches!(entry.event, Event::RunClaimed(_))).unwrap();
    let mut event = json!(launch.event);
    event["program"]["agent"]["message"] = "in the words of another release".into();
    launch.event = serde_json::from_value(event).unwrap();
    let number = launch.number;
    let found = replay(id, entries, None).unwrap();
    assert_eq!((found.identical, found.reworded), (true, vec![number]));
}

#[test]
fn a_timer_that_ran_out_while_a_decision_was_being_recorded_is_no_difference() {
    let user = User::new();
    let id = user.flow("step = [{ name = 'a', run = ['true'] }, { name = 'nap', sleep = '1h' }]");
    user.waits_on(&id, "timer");
    crate::support::eventually(|| user.status(&id)["state"] == "pending");
    let (id, mut entries) = bid_core::audit::entries_in(&user.text(&["audit", "evidence", &id])).unwrap();
    let stop = entries.last_mut().unwrap();
    assert!(matches!(stop.event, Event::Stopped { .. }));
    stop.at += jiff::SignedDuration::from_hours(2);
    assert!(replay(id, entries, None).unwrap().identical);
}

#[test]
fn live_checks_run_on_the_recorded_files_and_find_one_that_has_changed_its_mind() {
    let user = User::new();
    user.agent("mine", "echo right >file; finish");
    user.program("weather", "#!/bin/sh\ntest -e generated");
    user.write(".gitignore", "generated\n");
    user.write("generated", "");
    let id = user.runs(&["Fix", "--executor=mine", "--check=grep right file", "--check=weather"], "completed").id();
    user.write("file", "edited since\n");
    let found = user.ok(&["task", "replay", &id, "--live-checks"]);
    let outcomes = Vec::from_iter(found["checks"].as_array().unwrap().iter().map(|check| check["passes_now"] == true));
    assert_eq!(outcomes, [false, true, true, true]);
    user.program("weather", "#!/bin/sh\necho it rains; exit 1");
    let (exit, found) = user.json(&["task", "replay", &id, "--live-checks"]);
    assert_eq!((exit, &found["divergence"], found["checks"][3]["output"].text()), (1, &json!(null), "it rains\n"));

    user.ok(&["runner", "stop"]);
    user.sh("rm ../bid/snapshots.db*");
    user.refused(&["task", "replay", &id, "--live-checks"], "snapshot_missing");
    user.ok(&["task", "replay", &id]);
}

#[test]
fn a_graph_shows_what_ran_and_keeps_text_inert() {
    let (user, _model, id) = reworked();
    user.add_acts();
    assert_has(
        &user.text(&["task", "graph", &id]),
        &["flowchart", "rejected by reviewer", "accepted", "test -e a.txt", "completed"],
    );
    let saga = user.text(&["task", "graph", &user.ends(&user.flow(SAGA), "failed").id()]);
    assert_has(&saga, &["book", "pay", "failed", "undone", "undoes"]);
    assert!(!saga.contains("never"), "{saga}");
    user.agent("mine", "finish");
    let id = user.runs(&["\"] --> x[<script>", "--executor", "mine"], "completed").id();
    let graph = user.text(&["task", "graph", &id]);
    assert!(!graph.contains("<script>") && !graph.contains("\"] --> x"), "{graph}");
}
