//! A day with three real agents at once, from the first request to a pushed branch.

#![cfg(target_os = "linux")]

use crate::support::providers::Step::{Say, Shell};
use crate::support::stage::{Stage, marker, stage};
use crate::support::{Json, assert_has, eventually};

#[test]
fn three_tasks_are_corrected_followed_up_merged_and_pushed() {
    let Some(Stage { user, provider }) = stage() else { return };
    user.write("shed.txt", "walls: bare\n");
    user.commit_all();
    user.sh("git init -q --bare ../remote; git remote add origin ../remote");
    user.program("gh", "#!/bin/sh\necho http://127.0.0.1/pull/1");
    let shell = |command: &str| Shell(command.into());
    let start = |agent: &str, request: &str, check: &str| {
        user.ok(&["task", "create", request, "--executor", agent, "--isolate", "--check", check]).id()
    };
    let walls = start("codex", "Paint the walls", "grep -q teal shed.txt");
    let door = start("claude", "Hang a door", "test -e door.txt");
    let roof = start("opencode", "Tar the walls and the roof", "grep -q tar shed.txt");
    provider.script_for("codex", [shell("echo 'walls: red' >shed.txt; sleep 600"), Say("Waiting".into())]);
    provider.script_for("claude", [shell("echo oak >door.txt"), marker(&door, "hung", None)]);
    provider.script_for("opencode", [shell("echo 'walls: tar' >shed.txt"), marker(&roof, "tarred", None)]);
    [&walls, &door, &roof].iter().for_each(|id| drop(user.ok(&["task", "dispatch", id])));

    // One is corrected in the middle of its run.
    eventually(|| user.text(&["task", "diff", &walls]).contains("red"));
    provider.script_for("codex", [shell("echo 'walls: teal' >shed.txt"), marker(&walls, "painted", None)]);
    user.ok(&["task", "send", &walls, "Teal, not red", "--interrupt"]);
    user.ends(&roof, "input_required");
    user.ok(&["task", "respond", &roof, "approve"]);
    assert_eq!(user.ok(&["task", "wait", &walls, &door, &roof]).each("state"), ["completed"; 3]);
    assert!(
        provider.requests().iter().any(|request| request.contains("walls: red") && request.contains("Teal, not red"))
    );

    // One is followed up before it is applied.
    let handle = door.replace("-001", "-002");
    provider.script_for("claude", [shell("echo handle >>door.txt"), marker(&handle, "fitted", None)]);
    user.ok(&["task", "send", &door, "Fit a handle"]);
    user.ends(&handle, "completed");
    assert_has(&provider.last_request(), &["echo oak", "Fit a handle"]);
    assert_eq!(user.sh("git status --porcelain"), "");

    // Two conflict, and the second's agent settles that.
    user.ok(&["task", "apply", &roof]);
    user.sh("git commit -qam tar");
    user.refused(&["task", "apply", &walls], "conflict");
    let merged = walls.replace("-001", "-002");
    let settle = shell("grep -q '<<<<<<<' shed.txt && echo 'walls: teal over tar' >shed.txt");
    provider.script_for("codex", [settle, marker(&merged, "merged", None)]);
    user.ok(&["task", "rebase", &walls]);
    assert_eq!(user.ends(&merged, "completed")["confirmed"], true);
    user.ok(&["task", "apply", &merged]);
    assert_eq!(user.read("shed.txt"), "walls: teal over tar\n");

    user.ok(&["task", "apply", &handle, "--branch", "door", "--pr"]);
    assert_eq!(user.sh("git -C ../remote show door:door.txt door:shed.txt"), "oak\nhandle\nwalls: bare\n");
    assert_eq!(user.sh("git status --porcelain"), " M shed.txt\n");
    assert_has(&user.text(&["logs", &handle]), &["$ echo handle >>door.txt"]);
    assert_eq!(user.ok(&["usage"])["executors"].each("name"), ["claude", "codex", "opencode"]);
}
