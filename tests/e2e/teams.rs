//! Any executor in any role.

use crate::support::model::Role::{Manager, Reviewer, Worker};
use crate::support::model::{Model, write};
use crate::support::{Json, User, assert_has};

#[test]
fn one_agent_plans_a_model_writes_and_another_agent_reviews_and_neither_changes_files() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    let says = r#"if [ $RUN = 1 ]; then echo '- a.txt: make it'; else echo COMPLETE; fi"#;
    user.agent("claude", &format!(r#"echo x >by-manager; {says} | result '"is_error":false,"total_cost_usd":0.5'"#));
    user.agent("codex", "echo meddled >a.txt; echo ACCEPT | turn");
    model.script(Worker, [write("a.txt", "x\n")]);
    let task = user.runs(&["Create a.txt", "--manager", "claude", "--reviewer", "codex"], "completed");
    assert_eq!(user.sh("ls; cat a.txt"), "a.txt\nx\n");
    assert_has(&user.note("codex.1.input"), &["+x"]);
    assert_has(&user.note("codex.1.arguments"), &["read-only"]);
    assert_has(&user.note("claude.1.arguments"), &["--tools=Read,Grep,Glob"]);
    assert!(model.asked(Manager).is_empty() && model.asked(Reviewer).is_empty());
    let rows = ["| manager | claude | 2 |", "$1.0000", "| worker | local | 1 |", "| reviewer | codex | 1 | 100 |"];
    assert_has(&user.text(&["task", "report", &task.id()]), &rows);
}

#[test]
fn loop_runs_one_agent_in_all_three_roles() {
    let user = User::new();
    let script = r#"case $BID_ROLE$RUN in
        manager1) echo '1. a.txt: make it' ;; manager*) echo COMPLETE ;;
        worker2) echo wrong >a.txt; echo x >stray ;; worker*) echo right >a.txt ;;
        reviewer3) printf 'REWORK\nReason: it is wrong' ;; reviewer*) echo ACCEPT ;; esac"#;
    user.agent("mine", script);
    let task = user.runs(&["Build it", "--executor", "mine", "--loop"], "completed");
    assert_eq!(user.sh("ls; cat a.txt"), "a.txt\nright\n");
    assert_has(&user.note("mine.4.input"), &["it is wrong"]);
    assert_eq!(task["reverted"], serde_json::json!(["a.txt", "stray"]));
}

#[test]
fn escalate_hands_up_only_the_items_that_the_model_could_not_finish() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.accept_all();
    user.set("BID_MAX_TASK_REWORKS", 0);
    user.agent("strong", "echo strong >b.txt");
    model.script(Worker, ["a", "b", "c"].map(|name| write(&format!("{name}.txt"), "local\n")));
    model.script(Reviewer, ["ACCEPT", "REWORK\nReason: too hard"]);
    let task = user.runs(&["1. a.txt: easy\n2. b.txt: hard\n3. c.txt: easy too", "--escalate", "strong"], "completed");
    assert_eq!(user.sh("cat *"), "local\nstrong\nlocal\n");
    assert_eq!(task["steps"].each("executor"), ["local", "strong", "local"]);
    assert_has(&user.note("strong.1.input"), &["b.txt: hard", "too hard"]);
}

#[test]
fn a_panel_is_asked_until_enough_agree_or_too_many_object() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.accept_all();
    model.script(Worker, [write("a.txt", "poor\n"), write("a.txt", "good\n")]);
    user.agent("strict", "echo REWORK; echo Reason: never good enough");
    user.agent("fair", "grep -q good a.txt && echo ACCEPT || echo unsure");
    let panel = ["Create a.txt", "--reviewer=strict", "--reviewer=fair", "--reviewer=local"];
    let task = user.runs(&[&panel[..], &["--agree=2"]].concat(), "completed");
    assert_eq!(user.read("a.txt"), "good\n");
    assert_eq!((user.launches("strict"), user.launches("fair"), model.asked(Reviewer).len()), (2, 4, 1));
    assert_has(
        &model.asked(Worker)[1].conversation(),
        &["strict: never good enough", "fair: It gave no usable answer"],
    );
    assert!(!user.note("fair.4.input").contains("never good enough"));
    assert_eq!(task["spend"].each("executor"), ["local", "strict", "fair", "local"]);
    for flag in ["--agree=4", "--agree=0", "--reviewer=fair"] {
        user.refused(&[&["task", "submit"], &panel[..], &[flag]].concat(), "invalid_request");
    }
}
