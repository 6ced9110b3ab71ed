//! `setup`, `uninstall` and the install script.

use std::path::Path;

use serde_json::json;

use crate::support::model::Model;
use crate::support::{BIDCTL, Json, User, assert_has};

fn with_agents() -> User {
    let user = User::new();
    user.program("codex", "#!/bin/sh\n");
    user.sh(r#"cd; mkdir -p .claude/skills/mine .hermes dotfiles; echo mine >.claude/skills/mine/SKILL.md
        printf '{\n  "numStartups": 3,\n  "mcpServers": {"other": {}}\n}' >.claude.json; chmod 640 .claude.json
        printf '# mine\r\nmodel: x\r\n' >dotfiles/hermes.yaml; ln -s ../dotfiles/hermes.yaml .hermes/config.yaml"#);
    user
}

#[test]
fn setup_is_shown_first_is_safe_to_repeat_and_uninstall_gives_back_every_byte() {
    let user = with_agents();
    let before = user.tree("~");
    let shown =
        ["Found codex", "Found claude", "skill for hermes", "MCP server in", "default_executor = codex", "completions"];
    assert_has(&user.text(&["setup", "--dry-run"]), &shown);
    assert_has(&user.refused(&["setup"], "approval_required"), &["--yes"]);
    assert_eq!((user.tree("~"), user.sh("ls -A $BID_HOME")), (before.clone(), String::new()));

    user.ok(&["setup", "--yes", "--service"]);
    assert_has(&user.note("home/.codex/skills/bid/SKILL.md"), &["name: bid", BIDCTL]);
    assert_has(
        &user.note("home/dotfiles/hermes.yaml"),
        &["# mine\r\nmodel: x\r\nmcp_servers:\r\n", user.home.to_str().unwrap()],
    );
    assert_has(
        &user.sh("bash -c '. ~/.local/share/bash-completion/completions/bidctl 2>/dev/null; type _bidctl'"),
        &["handoff"],
    );
    let service =
        user.sh("cat ~/.config/systemd/user/default.target.wants/* ~/Library/LaunchAgents/* 2>/dev/null || true");
    assert_has(&service, &[BIDCTL, "serve"]);
    assert_eq!(user.ok(&["config", "get", "default_executor"]), "codex");
    assert_eq!(user.ok(&["setup"])["changes"], json!([]));

    user.ok(&["uninstall", "--yes"]);
    assert_eq!(user.tree("~"), before);
    assert_eq!(user.ok(&["config", "get", "default_executor"]), "local");
    assert_eq!(user.ok(&["uninstall", "--yes"])["changes"], json!([]));
}

#[test]
fn what_the_user_wrote_before_or_since_is_kept() {
    let user = with_agents();
    user.sh("mkdir -p ~/.hermes/skills/bid; echo own >~/.hermes/skills/bid/SKILL.md; echo '{broken' >~/.claude.json");
    user.configure("default_executor", "hermes");
    assert_has(&user.ok(&["setup", "--yes"])["notes"].to_string(), &["Yours is kept", ".claude.json cannot be edited"]);
    user.sh("echo more >>~/.codex/skills/bid/SKILL.md; printf '[later]\\nx = 1\\n' >>~/.codex/config.toml");
    assert_has(&user.ok(&["uninstall", "--yes"])["notes"].to_string(), &["You have changed the skill for codex"]);
    let kept = user.sh("cd; cat .hermes/skills/bid/* .claude.json .codex/config.toml; tail -1 .codex/skills/bid/*");
    assert_eq!(kept, "own\n{broken\n[later]\nx = 1\nmore\n");
    assert_eq!(user.ok(&["config", "get", "default_executor"]), "hermes");
}

#[test]
fn a_moved_program_is_registered_afresh() {
    let user = with_agents();
    let before = user.tree("~");
    user.sh(&format!("cp '{BIDCTL}' ../bin/bidctl; bidctl setup --yes"));
    assert_has(&user.text(&["doctor"]), &["out of date"]);
    user.ok(&["setup", "--yes"]);
    assert_eq!(user.note("home/.claude.json").matches("\"bid\"").count(), 1);
    assert_has(&user.note("home/.claude.json"), &[BIDCTL]);
    user.ok(&["uninstall", "--yes"]);
    assert_eq!(user.tree("~"), before);
}

#[test]
fn a_running_model_server_becomes_the_default_executor() {
    let mut user = User::new();
    let model = Model::serving(&mut user);
    model.be_plain();
    user.env.remove("BID_MODEL_ENDPOINT");
    user.set("BID_SERVER_PORTS", model.url.rsplit(':').next().unwrap());
    user.ok(&["setup", "--yes"]);
    let local = user.ok(&["config", "get", "executor.local"]);
    assert_eq!(local, json!({"endpoint": format!("{}/v1/chat/completions", model.url), "model": "scripted"}));
    assert_has(&user.note("bid/config.toml"), &["default_executor = \"local\""]);
}

#[test]
fn uninstall_keeps_data_unless_told_and_never_enters_a_project() {
    let mut user = User::new();
    user.agent("mine", &format!("ln -s '{}' link; echo x >made; finish", user.project.display()));
    user.write("mine.txt", "mine");
    let task = user.runs(&["Work", "--executor", "mine", "--managed"], "completed");
    user.set("BID_UNINSTALL_SKIP_RUNNER", 1);
    user.refused(&["uninstall", "--yes", "--remove-records"], "wrong_state");
    user.ok(&["uninstall", "--yes"]);
    assert_eq!(user.ok(&["runner", "status"])["running"], true);
    user.env.remove("BID_UNINSTALL_SKIP_RUNNER");
    user.ok(&["uninstall", "--yes"]);
    assert_eq!(user.ok(&["runner", "status"])["running"], false);
    assert!(user.home.join("journal.db").exists() && Path::new(task["dir"].text()).exists());
    if user.borrow("python3") {
        assert_has(&user.on_terminal(&["uninstall"], "n\ny\ny\n"), &["all records", "all artifacts", "Done"]);
        assert!(user.home.join("journal.db").exists() && !Path::new(task["dir"].text()).exists());
    }
    user.ok(&["uninstall", "--yes", "--remove-records", "--remove-artifacts"]);
    assert!(!user.has_stored("Work") && user.has("mine.txt"));
}

#[test]
fn a_release_archive_is_installed_only_with_the_right_checksum() {
    let user = User::new();
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../installer");
    user.program("bidctl", "#!/bin/sh\necho packaged");
    user.sh(&format!("{scripts:?}/package.sh ../bin/bidctl 'a release.tar.gz'"));
    let install = |arguments: &[&str]| user.other(scripts.join("install.sh")).args(arguments).output().unwrap();
    assert_has(
        &String::from_utf8_lossy(&install(&["a release.tar.gz", &"0".repeat(64)]).stderr),
        &["checksum of a release.tar.gz is wrong"],
    );
    assert!(!user.root.join("home/.local").exists());
    assert!(install(&["a release.tar.gz"]).status.success());
    assert_eq!(user.sh("~/.local/bin/bidctl; rm *.sha256"), "packaged\n");
    assert!(!install(&["a release.tar.gz"]).status.success());
}

#[test]
fn hermes_active_profile_and_agentbcs_variables_are_followed() {
    let mut user = User::new();
    user.sh("mkdir -p ~/.hermes/profiles/work; echo work >~/.hermes/active_profile");
    user.ok(&["setup", "--yes"]);
    assert!(
        user.note("home/.hermes/profiles/work/config.yaml").contains("bid")
            && !user.root.join("home/.hermes/skills").exists()
    );
    user.set("AGENTBC_RUNNER_SPOOL", user.root.join("spool").display().to_string());
    user.set("AGENTBC_UNINSTALL_SKIP_RUNNER", 1);
    user.runner_pid();
    user.ok(&["uninstall", "--yes"]);
    assert!(user.root.join("spool/socket").exists() && user.ok(&["runner", "status"])["running"] == true);
}
