//! The viewer in Chromium. Each test sets the stage here, and the script of its name in this folder plays the user.

use std::path::Path;

use crate::questions::{CHOICE, MESSAGE, PERMISSION};
use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{self, Reply, write};
use crate::support::{BIDCTL, User, assert_has, tools};

const HOSTILE: &str = "<img src=x onerror=document.title='hacked'>";

fn has_browser() -> bool {
    tools::installed("Chromium").is_some()
}

fn play(user: &User, script: &str) {
    if !user.root.join("bin/node").exists() {
        user.borrow("node");
    }
    user.link(Path::new(BIDCTL), "bidctl");
    let mut node = user.other(user.root.join("bin/node"));
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/e2e/browser/{script}.cjs")));
    node.env("NODE_PATH", tools::installed("Chromium").unwrap().join("web/node_modules")).env("HOSTILE", HOSTILE);
    node.envs(std::env::var("BID_SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
    let output = node.output().unwrap();
    assert_has(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), &["all seen"]);
}

/// An agent that runs the line of its request that starts with `$`, and an executor that asks.
fn with_agents() -> User {
    let user = User::new();
    user.agent("mine", r#"eval "$(sed -n 's/^\$ //p' "$NOTES/$NAME.$RUN.input" | head -1)"; finish"#);
    let turns = format!("case $RUN in 1) {PERMISSION} ;; 2) {CHOICE} ;; 3) {MESSAGE} ;; *) finish ;; esac");
    user.agent("codex", &format!("thread t1; {turns} | turn"));
    user.configure("default_executor", "mine");
    user.add_acts();
    user
}

#[test]
fn every_action_works_and_asks_before_it_widens_or_destroys() {
    if has_browser() {
        let user = with_agents();
        user.write("a.txt", "old\n");
        user.commit_all();
        play(&user, "acting");
    }
}

#[test]
fn work_is_reviewed_like_a_pull_request() {
    if has_browser() {
        let user = with_agents();
        user.agent("other", "echo other >answer.txt; echo 'BEST: A'; finish");
        play(&user, "reviewing");
    }
}

#[test]
fn the_page_is_live_and_loses_nothing_to_an_update() {
    if has_browser() {
        play(&with_agents(), "following");
    }
}

#[test]
fn the_list_counts_and_searches_all_tasks_by_keyboard_and_through_another_port() {
    if has_browser() {
        play(&with_agents(), "listing");
    }
}

#[test]
fn a_loop_fits_a_phone_and_text_stays_text() {
    if !has_browser() {
        return;
    }
    let (user, model) = model::start();
    user.write("a.txt", "old\n");
    model.script(Worker, ["wrong", "poor", HOSTILE].map(|text| write("a.txt", &format!("{text}\n"))));
    model.script(Reviewer, [format!("REWORK\nReason: {HOSTILE}"), "ACCEPT".into()]);
    user.runs(&[&format!("Change a.txt {HOSTILE}"), "--check", "! grep wrong a.txt"], "completed");
    model.script(Worker, [Reply::Stall]);
    play(&user, "looping");
}

#[cfg(target_os = "linux")]
#[test]
fn real_agents_output_reads_as_prose() {
    use crate::support::providers::Step::{Finish, Say, Shell};
    use crate::support::stage::{Stage, stage};

    let Some(Stage { user, provider }) = stage() else { return };
    for agent in ["codex", "claude", "opencode"] {
        provider.script([
            Shell(format!("echo from {agent} | tee {agent}.txt")),
            Say("The shed is painted.".into()),
            Finish,
        ]);
        let permission = if agent == "opencode" { "full" } else { "safe" };
        user.runs(&[&format!("Paint with {agent}"), "--executor", agent, "--permission", permission], "completed");
    }
    play(&user, "agents");
}
