//! Managed folders, briefs, reports and the index.

use std::path::Path;

use crate::support::{Json, User, assert_has};

fn record(user: &User, id: &str, name: &str) -> String {
    user.note(&format!("bid/records/{}/{name}", id.replace('-', "/")))
}

#[test]
fn a_managed_folder_is_dated_and_removed_if_left_empty() {
    let user = User::new();
    user.agent("mine", "mkdir .litter; [ $RUN = 2 ] || echo x >made; finish");
    let [kept, empty] = [0, 1].map(|_| user.runs(&["Work", "--executor", "mine", "--managed"], "completed"));
    assert_has(kept["dir"].text(), &[&kept["created_at"].text()[..10]]);
    assert!(Path::new(kept["dir"].text()).join("made").exists());
    assert!(!Path::new(empty["dir"].text()).exists());
}

#[test]
fn a_report_says_what_happened_and_guesses_nothing() {
    let mut user = User::new();
    user.set("CODEX_THREAD_ID", "a-stale-id");
    user.agent("mine", "echo x >'a|b.txt'; echo 'My last words ```'; finish 'the summary'");
    let id = user.runs(&["Make <b>it</b> | so", "--executor", "mine"], "completed").id();
    let report = record(&user, &id, "report.md");
    assert_has(
        &report,
        &["not confirmed: nothing tested the work", "the summary", "````\nMy last words", r"a\|b.txt (added)", "Cost:"],
    );
    assert_has(&report, &["## Dispatcher Traceability", "Platform: unavailable", "Conversation id: unavailable"]);
    assert_eq!(user.ok(&["task", "report", &id])["markdown"], report);
    assert_has(&record(&user, &id, "brief.md"), &["Make <b>it</b> | so", "Dispatcher Traceability"]);
    assert_has(&user.note("bid/records/index.md"), &[&id, r"Make \<b\>it\</b\> \| so"]);
}

#[test]
fn the_compact_record_stays_within_ten_kilobytes() {
    let user = User::new();
    user.agent("mine", "seq -f 'a-rather-long-file-name-%0200g' 400 | xargs touch; finish $(seq -s x 5000)");
    let id = user.runs(&[&"é".repeat(40_000), "--executor", "mine"], "completed").id();
    let compact = record(&user, &id, "record.json");
    assert!(compact.len() <= 10_000);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&compact).unwrap()["files_changed"], 400);
}

#[test]
fn clean_drops_only_finished_tasks_diagnostics() {
    let user = User::new();
    user.agent("mine", "echo chatter >&2; [ $RUN = 1 ] || await go; echo x >made; finish");
    let finished = user.runs(&["Work", "--executor", "mine"], "completed").id();
    let live = user.submit(&["Work", "--executor", "mine"]);
    user.reached("go");
    assert_eq!(user.ok(&["record", "clean"])["tasks"], serde_json::json!([finished]));
    assert_eq!([&finished, &live].map(|id| user.home.join("runs").join(id).exists()), [false, true]);
    assert_has(&record(&user, &finished, "report.md"), &["made (added)"]);
    assert_has(&user.text(&["task", "logs", &finished]), &["submitted", "completed"]);
}

#[test]
fn the_list_is_newest_first_and_paged() {
    let user = User::new();
    let ids = ["One", "Two", "Three"].map(|title| user.ok(&["task", "create", title]).id());
    assert_eq!(user.ok(&["task", "list", "--limit", "2"]).each("title"), ["Three", "Two"]);
    assert_eq!(user.ok(&["task", "list", "--before", &ids[1]]).each("title"), ["One"]);
    let task = user.status(&ids[0]);
    for field in ["id", "state", "executor", "dir", "summary", "reason", "waiting_on", "steps"] {
        assert!(task.get(field).is_some(), "{field}");
    }
    assert_eq!(task["steps"][0]["id"], 1);
}
