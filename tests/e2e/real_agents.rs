//! The real Codex, Claude Code and Hermes, through the Runner, against a scripted API.

#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use crate::support::providers::Step;
use crate::support::providers::Step::{Fail, Say, Shell};
use crate::support::stage::{Stage, marker, stage};
use crate::support::{Json, assert_has, files_under};

impl Stage {
    fn task(&self, flags: &[&str], script: impl FnOnce(&str) -> Vec<Step>, state: &str) -> Value {
        let id = self.user.ok(&[&["task", "create", "Paint the shed"], flags].concat()).id();
        self.provider.script(script(&id));
        self.user.ok(&["task", "dispatch", &id]);
        self.user.ends(&id, state)
    }

    fn has_session(&self, agent: &str) -> bool {
        let holds = |folder: &str| !files_under(&self.user.root.join("home").join(folder)).is_empty();
        match agent {
            "codex" => holds(".codex/sessions"),
            "claude" => holds(".claude/projects"),
            _ => self.user.sh("hermes sessions export -").contains("Paint the shed"),
        }
    }
}

fn writes_asks_resumes_and_cleans_up(agent: &str) {
    let Some(stage) = stage() else { return };
    let Stage { user, provider } = &stage;
    user.configure(&format!("executor.{agent}.model"), "chosen-model");
    user.configure("runs.session_retention", 0);
    let script = |id: &str| vec![Shell("echo primer >coat.txt".into()), marker(id, "primed", Some("Which colour?"))];
    let id = stage.task(&["--executor", agent], script, "input_required").id();
    assert!(stage.has_session(agent));
    provider.script([Shell("echo teal >>coat.txt; echo x >../escaped".into()), marker(&id, "painted", None)]);
    user.ok(&["task", "respond", &id, "A calm teal"]);
    let task = user.ends(&id, "completed");
    assert_has(&provider.last_request(), &["chosen-model", "echo primer", "A calm teal"]);
    assert_eq!((user.read("coat.txt").as_str(), task["files"].each("path")), ("primer\nteal\n", vec!["coat.txt"]));
    assert_eq!(user.root.join("escaped").exists(), task["warnings"] != json!([]), "safe, or it says that it is not");
    assert_eq!([&task["usage"]["input_tokens"], &task["usage"]["output_tokens"]], [4000, 200]);
    assert_eq!(task["usage"]["cost_usd"].is_number(), agent == "claude");
    assert!(!stage.has_session(agent));
}

fn meets_a_rate_limit_and_recovers(agent: &str) {
    let Some(stage) = stage() else { return };
    let task = stage.task(&["--executor", agent], |_| vec![Fail(429)], "needs_recovery");
    assert_eq!(task["reason"], "usage_limit", "{task:#}");
    stage.provider.script([marker(&task.id(), "painted", None)]);
    stage.user.ok(&["task", "recover", &task.id()]);
    stage.user.ends(&task.id(), "completed");
    assert_has(&stage.provider.last_request(), &["Paint the shed"]);
}

fn goes_on_when_its_session_is_gone(agent: &str) {
    let Some(stage) = stage() else { return };
    let id = stage.task(&["--executor", agent], |id| vec![marker(id, "asking", Some("Which?"))], "input_required").id();
    stage.user.sh("rm -rf ~/.codex/sessions ~/.codex/*.sqlite* ~/.claude/projects ~/.hermes/state.db*");
    stage.provider.script([marker(&id, "painted", None)]);
    stage.user.ok(&["task", "respond", &id, "A calm teal"]);
    assert_has(&stage.user.ends(&id, "completed")["warnings"].to_string(), &["could not be resumed"]);
    assert_has(&stage.provider.last_request(), &["Paint the shed", "A calm teal"]);
}

fn reviews_without_changing_files(agent: &str) {
    let Some(stage) = stage() else { return };
    stage.user.agent("mine", "case $RUN in 1) echo '- a.txt: make it' ;; 2) echo x >a.txt ;; *) echo COMPLETE ;; esac");
    let script = |_: &str| vec![Shell("echo meddled >a.txt".into()), Say("ACCEPT".into())];
    let task = stage.task(&["--executor", "mine", "--reviewer", agent], script, "completed");
    assert_eq!((stage.user.read("a.txt").as_str(), &task["reverted"]), ("x\n", &json!([])));
}

macro_rules! for_each_agent {
    ($($scenario:ident),*) => {$(
        mod $scenario {
            #[test]
            fn codex() {
                super::$scenario("codex");
            }
            #[test]
            fn claude() {
                super::$scenario("claude");
            }
            #[test]
            fn hermes() {
                super::$scenario("hermes");
            }
        }
    )*};
}

for_each_agent!(
    writes_asks_resumes_and_cleans_up,
    meets_a_rate_limit_and_recovers,
    goes_on_when_its_session_is_gone,
    reviews_without_changing_files
);

#[test]
fn work_is_handed_from_one_to_the_next_with_an_image() {
    let Some(stage) = stage() else { return };
    let Stage { user, provider } = &stage;
    user.sh("echo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC | base64 -d >../shed.png");
    let script =
        |id: &str, agent: &str| vec![Shell(format!("echo x >{agent}.txt")), marker(id, &format!("by {agent}"), None)];
    let first = stage.task(&["--executor", "codex", "--image", "../shed.png"], |id| script(id, "codex"), "completed");
    assert_has(&provider.last_request(), &["data:image/png"]);
    for (iteration, earlier, agent) in [(2, "codex", "claude"), (3, "claude", "hermes")] {
        let code = &first["id"].text()[..4];
        provider.script(script(&format!("{code}-00{iteration}"), agent));
        user.ok(&["task", "handoff", code, "Go on", "--executor", agent, "--image", "../shed.png"]);
        assert_eq!(user.ends(code, "completed")["files"].each("path"), [format!("{agent}.txt")]);
        assert_has(&provider.last_request(), &[&format!("by {earlier}"), &format!("{earlier}.txt"), "shed.png"]);
    }
}
