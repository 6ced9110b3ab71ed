//! Projects as people really have them. In place and isolated, a good edit is verified and a breaking one fails.

use std::path::Path;

use crate::support::tools::installed;
use crate::support::{Json, User, assert_has};

/// A user whose BID_HOME has a space in it, as on a Mac.
fn start() -> User {
    let mut user = User::new();
    user.home = user.root.join("Application Support");
    std::fs::create_dir(&user.home).unwrap();
    user.set("BID_HOME", user.home.clone().display());
    user.configure("checks.tries", 1);
    user
}

/// `good` and `bad` are scripts that edit `file`, and `failure` is what the check says of the bad one.
fn verifies_only_the_good_edit(user: &User, check: &str, file: &str, [good, bad]: [&str; 2], failure: &str) {
    let before = user.read(file);
    for flags in [&["--isolate"][..], &[]] {
        let arguments = [&["Work", "--executor", "mine", "--check", check], flags].concat();
        user.agent("mine", &format!("{good} && finish"));
        let task = user.runs(&arguments, "completed");
        assert_eq!((task["completion"].text(), task["files"].each("path")), ("verified", vec![file]), "{task:#}");
        if !flags.is_empty() {
            assert_eq!(user.read(file), before);
            assert_eq!(user.ok(&["task", "apply", &task.id()])["left_alone"], serde_json::json!([]));
        }
        user.ok(&["task", "undo", &task.id()]);
        user.ok(&["task", "delete", &task.id()]);

        user.agent("mine", &format!("{bad} && finish"));
        let task = user.runs(&arguments, "failed");
        assert_eq!(task["reason"], "check_failed");
        assert_has(task["summary"].text(), &[failure]);
        user.write(file, &before);
    }
}

/// Unpacks itsdangerous as published, has `install` make `environment`, and activates that.
fn with_python_package(install: &str, environment: &str, checks: &[&str]) {
    let mut user = start();
    let Some(tools) = installed("a published package").filter(|_| user.borrow("python3")) else { return };
    user.link(&tools.join("python/bin/uv"), "uv");
    let packages = tools.join("packages").display().to_string();
    user.sh(&format!("tar xzf '{packages}'/itsdangerous-*.tar.gz --strip-components 1; echo .venv >.gitignore"));
    user.commit_all();
    user.sh(&format!("{install} -q --no-index --find-links '{packages}' -e . pytest freezegun"));
    let environment = user.project.join(environment).canonicalize().unwrap();
    user.set("PATH", format!("{}/bin:{}", environment.display(), user.env["PATH"]));
    user.set("VIRTUAL_ENV", environment.display());
    user.sh("pytest -q");

    let file = "src/itsdangerous/encoding.py";
    let good = format!("echo 'WIDTH = 4' >>{file} && pytest -q >/dev/null");
    let bad = format!(r#"sed -i.old 's/rstrip(b"=")/rstrip(b"")/' {file} && rm {file}.old"#);
    checks.iter().for_each(|check| verifies_only_the_good_edit(&user, check, file, [&good, &bad], " failed, "));
}

#[test]
fn a_published_package_in_an_activated_environment() {
    with_python_package(
        "python3 -m venv .venv; .venv/bin/pip install",
        ".venv",
        &[". .venv/bin/activate && pytest -q"],
    );
}

#[test]
fn a_published_package_under_uv() {
    with_python_package("uv venv -q; uv pip install", ".venv", &["uv run pytest -q"]);
}

#[test]
fn a_published_package_whose_environment_lies_outside_it() {
    with_python_package("uv venv -q ../outside; uv pip install -p ../outside", "../outside", &["pytest -q"]);
}

#[test]
fn a_package_of_an_npm_workspace_whose_tests_listen_on_a_port() {
    let mut user = start();
    if !user.borrow("node") {
        return;
    }
    user.link(&user.root.join("bin/node").read_link().unwrap().with_file_name("npm"), "npm");
    user.write("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#);
    user.write("packages/util/package.json", r#"{"name": "@m/util", "version": "1.0.0"}"#);
    user.write("packages/util/index.js", "exports.greet = (name) => `hello ${name}`;");
    user.write(
        "packages/app/package.json",
        r#"{"name": "@m/app", "version": "1.0.0", "scripts": {"test": "node --test"}}"#,
    );
    let app =
        "module.exports = require('http').createServer((_, reply) => reply.end(require('@m/util').greet('you')));\n";
    user.write("packages/app/index.js", app);
    let test = "require('node:test')('greets', async (t) => {
        const server = require('@m/app');
        await new Promise((listening) => server.listen(0, '127.0.0.1', listening));
        t.after(() => server.close());
        const reply = await fetch(`http://127.0.0.1:${server.address().port}`);
        require('assert').equal(await reply.text(), 'hello you');
    });";
    user.write("packages/app/app.test.js", test);
    user.sh("echo node_modules >.gitignore; npm install --offline --silent --no-audit");
    user.commit_all();
    user.project = user.project.join("packages/app");
    let edits = ["echo '// Serves.' >>index.js", "echo \"$(sed s/you/me/ index.js)\" >index.js"];
    verifies_only_the_good_edit(&user, "npm test", "index.js", edits, "hello me");
}

#[test]
fn a_cargo_workspace_and_one_of_its_members() {
    let mut user = start();
    if !["cargo", "rustc"].iter().all(|program| user.borrow(program)) {
        return;
    }
    user.write("Cargo.toml", "[workspace]\nmembers = ['app', 'util']\nresolver = '2'\n");
    user.write("util/Cargo.toml", "[package]\nname = 'util'\nedition = '2021'\n");
    user.write("util/src/lib.rs", "pub const ONE: u8 = 1;\n");
    user.write("app/Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nutil.path = '../util'\n");
    user.write("app/src/lib.rs", "pub const TWO: u8 = util::ONE * 2;\n");
    user.write("app/tests/two.rs", "#[test]\nfn two() { assert_eq!(app::TWO, 2); }\n");
    user.sh("cargo generate-lockfile -q");
    user.commit_all();
    let check = |user: &User, file: &str| {
        let edits = [format!("echo '// Two.' >>{file}"), format!("echo 'pub const TWO: u8 = 3;' >{file}")];
        verifies_only_the_good_edit(user, "cargo test --tests", file, [&edits[0], &edits[1]], "left: 3");
    };
    let top = user.project.clone();
    user.project = top.join("app");
    check(&user, "src/lib.rs");
    assert!(!top.join("target").exists());
    user.project = top.clone();
    check(&user, "app/src/lib.rs");
    // Now the member's checks build in the workspace's folder.
    user.project = top.join("app");
    user.agent("mine", "finish");
    user.runs(&["Work", "--executor", "mine", "--check", "cargo build --release"], "completed");
    assert!(top.join("target/release").exists());
}

#[test]
fn a_linked_worktree() {
    let mut user = start();
    user.write("notes.txt", "one\n");
    user.commit_all();
    user.sh("git worktree add -q -b feature ../linked");
    user.project = user.root.join("linked");
    let check = "test $(git branch --show-current) = feature && git log -1 && git diff --check";
    let edits = ["echo two >>notes.txt", "echo 'two ' >>notes.txt"];
    verifies_only_the_good_edit(&user, check, "notes.txt", edits, "trailing whitespace");
    assert!(Path::new(user.sh("git rev-parse --git-dir").trim()).ends_with("worktrees/linked"));
}
