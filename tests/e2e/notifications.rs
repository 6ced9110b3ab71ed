//! Desktop notifications: macOS by a recording `osascript`, and Linux by a real daemon on a private bus.

use crate::questions::{CHOICE, PERMISSION};
use crate::support::{Json, User, assert_has, eventually};

const HOSTILE: &str = r#"-e "<b>x</b>" & (do shell script "touch ran")"#;

/// Each call is recorded as its script and its arguments, and a dialog waits for `$NOTES/click`.
fn mac() -> User {
    let user = User::new();
    let script = r#"#!/bin/sh
        cd "$HOME/.."; printf '%s\n' "$2" >>scripts; dialog=$(echo "$2" | grep -c 'display dialog'); shift 3
        echo $$ >dialog; printf '%s|' "$@" >>shown; echo END >>shown
        [ $dialog = 0 ] || { until [ -s click ]; do sleep 0.02; done; cat click; rm click; }"#;
    user.program("osascript", script);
    user.configure("notifications.via", "osascript");
    user
}

fn shown(user: &User, count: usize) -> String {
    eventually(|| user.note("shown").matches("END").count() == count);
    user.note("shown")
}

fn asking(user: &User, question: &str) -> String {
    user.agent("mine", &format!("if grep -q 'The user' $NOTES/mine.$RUN.input; then finish; else {question}; fi"));
    user.runs(&["Work", "--executor", "mine"], "input_required").id()
}

#[test]
fn text_is_passed_as_data_and_a_burst_is_merged() {
    let user = mac();
    user.agent("good", "finish");
    user.agent("bad", "exit 1");
    let first = user.runs(&["--executor", "good", "--", HOSTILE], "completed").id();
    assert_has(&shown(&user, 1), &[&format!("{first} completed|{HOSTILE}\nfinished|")]);
    assert!(!user.note("scripts").contains("touch"));
    let burst = ["good", "good", "bad"].map(|name| user.submit(&["Work", "--executor", name]));
    assert_has(&shown(&user, 2), &["3 tasks|", &format!("failed (1): {}", burst[2]), "completed (2)"]);
}

#[test]
fn a_choice_has_two_buttons_and_dismissing_it_leaves_the_task_waiting() {
    let user = mac();
    let id = asking(&user, CHOICE);
    assert_has(&shown(&user, 1), &["Which store?", "Postgres: large|SQLite|Postgres|300|none|"]);
    user.sh("echo dismissed >../click");
    eventually(|| !user.root.join("click").exists());
    let next = asking(&user, CHOICE);
    shown(&user, 2);
    user.sh("echo second >../click");
    eventually(|| user.status(&next)["state"] == "completed");
    assert_has(&user.note("mine.3.input"), &["answered: Postgres"]);
    assert_eq!(user.status(&id)["state"], "input_required");
}

#[test]
fn a_permission_defaults_to_deny_and_is_denied_when_closed() {
    let user = mac();
    let id = asking(&user, PERMISSION);
    assert_has(&shown(&user, 1), &["to install it", "|Deny|Approve|", "|first|"]);
    user.sh("echo dismissed >../click");
    eventually(|| user.status(&id)["reason"] == "permission_denied");
}

#[test]
fn an_answer_from_the_terminal_takes_the_dialog_down() {
    let user = mac();
    let id = asking(&user, PERMISSION);
    shown(&user, 1);
    let dialog = user.pid("dialog");
    user.ok(&["task", "respond", &id, "approve"]);
    user.ends(&id, "completed");
    eventually(|| !crate::support::process::is_alive(dialog));
}

#[test]
fn without_a_desktop_a_permission_keeps_waiting() {
    let user = mac();
    user.program("osascript", "#!/bin/sh\necho END >>$HOME/../shown; exit 1");
    let id = asking(&user, PERMISSION);
    shown(&user, 1);
    asking(&user, PERMISSION);
    shown(&user, 2);
    assert_eq!(user.status(&id)["state"], "input_required");
}

#[cfg(target_os = "linux")]
#[test]
fn a_real_daemon_shows_text_as_text_and_its_buttons_answer() {
    use std::io::BufRead;
    use std::process::Stdio;

    use crate::support::process::Background;

    let Some(_) = crate::support::tools::installed("dunst") else { return };
    let mut user = User::new();
    let start = |user: &User, command: &str| {
        let mut shell = user.other("sh");
        Background(
            shell
                .args(["-c", &format!("exec {command}")])
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let ready = |server: &mut Background| {
        std::io::BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    };
    let bus = format!(
        "<busconfig><listen>{}</listen><policy context='default'><allow own='*'/><allow send_destination='*'/>\
         <allow receive_sender='*'/></policy></busconfig>",
        user.env["DBUS_SESSION_BUS_ADDRESS"]
    );
    std::fs::write(user.root.join("bus.conf"), bus).unwrap();
    let (mut bus, mut screen) =
        (start(&user, "dbus-daemon --config-file ../bus.conf --print-address"), start(&user, "Xvfb -displayfd 1"));
    ready(&mut bus);
    user.set("DISPLAY", format!(":{}", ready(&mut screen)));
    // Its menu is how a button is pressed without a pointer.
    let menu = user.program("menu", "#!/bin/sh\ngrep -F \"#$(cat $HOME/../click) \"");
    user.sh(&format!("printf '[global]\\nmarkup = full\\ndmenu = {}\\n' >../dunstrc", menu.display()));
    let _daemon = start(&user, "stdbuf -oL dunst -print -config ../dunstrc >../shown");
    let showing = |count: &str| eventually(|| user.sh("dunstctl count displayed 2>/dev/null || true").trim() == count);
    let press = |label: &str| user.sh(&format!("echo {label} >../click; dunstctl context"));
    showing("0");

    let choice = asking(&user, CHOICE);
    showing("1");
    press("Postgres");
    eventually(|| user.status(&choice)["state"] == "completed");
    assert_has(&user.note("mine.2.input"), &["answered: Postgres"]);
    eventually(|| user.note("shown").contains(&format!("{choice} completed")));
    user.agent("mine", "finish");
    user.runs(&["--executor", "mine", "--", HOSTILE], "completed");
    eventually(|| user.note("shown").contains("&lt;b&gt;x&lt;/b&gt;"));
    user.sh("dunstctl close-all");

    let denied = asking(&user, PERMISSION);
    showing("1");
    user.sh("dunstctl close");
    eventually(|| user.status(&denied)["reason"] == "permission_denied");
    eventually(|| user.note("shown").contains(&format!("{denied} failed")));
    user.sh("dunstctl close-all");

    user.configure("notifications.dialog_timeout", 1);
    let unanswered = asking(&user, CHOICE);
    ["1", "0"].into_iter().for_each(showing);
    assert_eq!(user.status(&unanswered)["state"], "input_required");
}
