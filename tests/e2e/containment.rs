//! Nothing that one task, flow or project holds can harm the Runner or another task.

use std::fs;

use crate::support::{Json, User, assert_has, eventually};

fn user_with_agent() -> User {
    let user = User::new();
    user.agent("mine", "finish");
    user.configure("default_executor", "mine");
    user
}

#[test]
fn a_damaged_task_is_one_row_that_can_be_deleted() {
    let user = user_with_agent();
    let ids = ["MARKER1", "MARKER2", "MARKER3"].map(|prompt| user.runs(&[prompt], "completed").id());
    user.ok(&["runner", "stop"]);
    let mut journal = fs::read(user.home.join("journal.db")).unwrap();
    while let Some(at) = journal.windows(7).position(|bytes| bytes == b"MARKER2") {
        journal[at] = b'X';
    }
    fs::write(user.home.join("journal.db"), journal).unwrap();
    let rows = user.ok(&["task", "list"]);
    assert_eq!(rows.each("state"), ["completed", "failed", "completed"]);
    assert_eq!(rows[1]["reason"], "record_damaged");
    assert_eq!(user.ok(&["record", "clean"])["tasks"], serde_json::json!([ids[2], ids[0]]));
    assert_has(&user.refused(&["task", "status", &ids[1]], "journal_damaged"), &["task delete"]);
    user.ok(&["task", "delete", &ids[1]]);
    assert_eq!(user.ok(&["task", "list"]).each("id"), [&ids[2], &ids[0]]);
    user.proven(&ids[2]);
}

#[test]
fn a_bottomless_tree_is_listed_as_unstored_and_is_not_copied() {
    let user = user_with_agent();
    user.agent("digger", &format!("mkdir -p {}; echo x >made; finish", "a/".repeat(450)));
    let task = user.runs(&["Work", "--executor", "digger"], "completed");
    assert_eq!(task["files"].each("path"), [&["a"; 201].join("/"), "made"]);
    assert_eq!(task["files"][0]["stored"], false);
    assert_has(&user.refused(&["task", "submit", "Work", "--isolate"], "too_large"), &["200 deep"]);
}

#[test]
fn a_project_file_that_is_endless_or_a_pipe_is_refused() {
    let user = user_with_agent();
    for (make, code) in [
        ("ln -s /dev/zero .bid.toml", "invalid_config"),
        ("mkfifo .bid.toml", "invalid_config"),
        ("head -c 2000000 /dev/zero >.bid.toml", "too_large"),
    ] {
        user.sh(&format!("rm -f .bid.toml; {make}"));
        assert_has(&user.refused(&["task", "submit", "Work"], code), &[".bid.toml"]);
    }
}

#[test]
fn a_loop_that_needs_no_process_can_be_listed_and_closed() {
    let user = user_with_agent();
    let steps: String = (1..=200).map(|number| format!("[[step]]\nname = 's{number}'\nsleep = '0s'\n")).collect();
    let id = user.flow(&format!("{steps}repeat = {{ from = 's1', until = 'false', times = 1000 }}"));
    eventually(|| user.ok(&["task", "list"])[0]["revision"].as_u64().unwrap() > 100);
    user.runs(&["Work", "--managed"], "completed");
    assert_eq!(user.ok(&["task", "close", &id])["state"], "closed");
}

#[test]
fn a_clipped_output_reaches_no_program() {
    let user = User::with_acts();
    let id = user.flow(
        "step = [{ name = 'rows', run = ['seq', 20000] }, { name = 'load', run = ['act', 'load'], stdin.from = 'steps.rows.output' }]",
    );
    assert_has(user.proves(&id, "failed")["summary"].text(), &["output of rows", "48 KB"]);
    assert_eq!(user.acts(), [""; 0]);
}

#[test]
fn json_logs_parse_and_records_are_inert_whatever_is_printed() {
    let user = User::new();
    user.agent("mine", r"printf '\177\302\233\342\200\256\n'; finish");
    let id = user.runs(&["clear \x1b[2J <b>", "--executor", "mine"], "completed").id();
    let log = user.text(&["task", "logs", &id, "--json"]);
    let records: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        records.iter().any(|record| record["output"].as_str().is_some_and(|text| text.contains("\x7f\u{9b}\u{202e}"))),
        "{log}"
    );
    let folder = id.replace('-', "/");
    for page in ["index.md".into(), format!("{folder}/brief.md"), format!("{folder}/report.md")] {
        let text = user.note(&format!("bid/records/{page}"));
        assert!(text.contains("2J") && !text.contains('\x1b'), "{text}");
    }
    assert!(user.note(&format!("bid/records/{folder}/brief.md")).starts_with(&format!("# Task {id}\n\n```")));
}

#[test]
fn snapshots_are_collected_while_another_task_runs() {
    let user = user_with_agent();
    user.configure("snapshots.budget_mb", 4);
    user.agent("slow", "await go; echo new >kept; finish");
    user.agent("noisy", "head -c 1000000 /dev/urandom >data; finish");
    user.sh("mkdir ../other; echo old >../other/kept");
    let slow = user.submit(&["Work", "--executor", "slow", "--dir", "../other"]);
    user.reached("go");
    let ids: Vec<_> = (0..8).map(|_| user.runs(&["Work", "--executor", "noisy"], "completed").id()).collect();
    eventually(|| user.json(&["task", "diff", &ids[0]]).1["error"]["code"] == "snapshot_missing");
    user.release("go");
    user.ends(&slow, "completed");
    user.ok(&["task", "undo", &slow]);
    assert_eq!(user.note("other/kept"), "old\n");
}

/// The faults are planted by hooks that only a debug build has.
#[cfg(debug_assertions)]
mod planted_faults {
    use std::process::Stdio;

    use super::*;
    use crate::support::process::Background;

    fn serve(user: &User, fault: &str) -> Background {
        let mut serve = user.command(&["runner", "serve"]);
        Background(serve.env(fault, "Poison").stderr(Stdio::null()).spawn().unwrap())
    }

    #[test]
    fn a_driver_that_panics_leaves_its_task_for_recovery() {
        let user = user_with_agent();
        let _runner = serve(&user, "BID_PANIC_IN");
        eventually(|| user.home.join("spool/socket").exists());
        let task = user.runs(&["Poison"], "needs_recovery");
        assert_eq!(task["reason"], "internal_error");
        user.runs(&["Work"], "completed");
        assert_eq!(user.ok(&["task", "close", &task.id()])["state"], "closed");
    }

    #[test]
    fn a_task_that_keeps_killing_the_runner_is_set_aside() {
        let user = user_with_agent();
        let id = user.ok(&["task", "create", "Poison"]).id();
        user.kill_runner();
        for _ in 0..3 {
            let mut runner = serve(&user, "BID_ABORT_IN");
            eventually(|| runner.0.try_wait().unwrap().is_some());
        }
        let mut runner = serve(&user, "BID_ABORT_IN");
        eventually(|| user.home.join("records").join(id.replace('-', "/")).join("report.md").exists());
        assert_eq!(user.ends(&id, "needs_recovery")["reason"], "runner_crashed");
        user.runs(&["Work"], "completed");
        assert!(runner.0.try_wait().unwrap().is_none());
    }
}

#[test]
fn a_status_is_never_older_than_a_list_that_came_before_it() {
    let user = user_with_agent();
    user.runs(&["Start the Runner"], "completed");
    let get = |route: &str| user.request(&user.token(), &format!("GET /v1/{route}"), "").1;
    for _ in 0..20 {
        let id = user.submit(&["Work"]);
        // No pause, since the moment between a commit and its publication is short.
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while ["pending", "running"].iter().any(|state| !get(&format!("tasks?state={state}")).each("id").is_empty()) {
            assert!(std::time::Instant::now() < deadline);
        }
        assert_eq!(get(&format!("tasks/{id}"))["state"], "completed");
    }
}

#[test]
fn a_list_is_read_from_summaries_and_agrees_with_each_status() {
    let user = user_with_agent();
    let ids = ["First", "Second"].map(|prompt| user.runs(&[prompt], "completed").id());
    user.ok(&["task", "undo", &ids[1]]);
    let statuses = serde_json::json!([user.status(&ids[1]), user.status(&ids[0])]);
    let tamper = |sql: &str| {
        user.ok(&["runner", "stop"]);
        rusqlite::Connection::open(user.home.join("journal.db")).unwrap().execute_batch(sql).unwrap();
    };
    tamper("UPDATE summaries SET body = CAST(replace(body, 'First', 'Wrong') AS BLOB)");
    assert_eq!(user.ok(&["task", "list"]), statuses);

    // With the entries gone behind the table's back, only a summary can give these rows.
    tamper("DROP TRIGGER blob_deleted; DELETE FROM blobs");
    assert_eq!(user.ok(&["task", "list"]), statuses);
    user.refused(&["task", "status", &ids[0]], "journal_damaged");
    assert_eq!(user.ok(&["task", "list"]).each("state"), ["completed", "failed"]);
}
