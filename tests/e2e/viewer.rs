//! `task list --watch` and `view`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::questions::CHOICE;
use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{start, write};
use crate::support::process::Background;
use crate::support::{Json, User, assert_has, tools};

#[test]
fn the_watched_list_puts_what_needs_the_user_first_and_is_plain_text_in_a_pipe() {
    let user = User::new();
    user.agent("asks", &CHOICE.replace("Which", r"\u001b[31mWhich"));
    user.agent("slow", "await go; finish");
    let asking = user.runs(&["Ask \x1b[2J", "--executor", "asks"], "input_required").id();
    let slow = user.submit(&["Slow", "--executor", "slow"]);
    user.reached("go");
    let mut watcher = Background(user.command(&["task", "list", "--watch"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(watcher.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let table: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
    assert!(
        table[1].starts_with(&format!("{asking}  input_required")) && table[2].starts_with(&format!("{slow}  running"))
    );
    assert!(table[1].contains("Which store?") && !table.concat().contains('\x1b'), "{table:?}");
    user.release("go");
    assert!(lines.any(|line| line.starts_with(&format!("{slow}  completed"))));
}

fn status(url: &str, method: &str, host: Option<&str>) -> Option<u16> {
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "{method} /{path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", host.unwrap_or(address))
        .unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply[9..12].parse().ok()
}

#[test]
fn the_page_is_read_only_behind_its_token_and_its_host_name() {
    let user = User::new();
    let (id, url) = (user.ok(&["task", "create", "Later"]).id(), user.ok(&["view"])["url"].text().to_owned());
    let (origin, _) = url.trim_end_matches('/').rsplit_once('/').unwrap();
    let cases = [
        (url.clone(), "GET", None, 200),
        (format!("{url}v1/tasks/{id}"), "GET", None, 200),
        (url.clone(), "GET", Some("rebound.example"), 403),
        (format!("{origin}/"), "GET", None, 401),
        (format!("{origin}/wrong/v1/tasks"), "GET", None, 401),
        (format!("{url}v1/tasks"), "POST", None, 405),
        (format!("{url}v1/tasks/{id}/close"), "POST", None, 404),
    ];
    cases
        .iter()
        .for_each(|(url, method, host, expected)| assert_eq!(status(url, method, *host), Some(*expected), "{url}"));
    user.kill_runner();
    assert_eq!(user.ok(&["view"])["url"], url);
    user.ok(&["view", "--stop"]);
    user.kill_runner();
    assert_ne!(user.ok(&["view"])["url"], url);
}

#[test]
fn in_a_browser_it_is_live_and_text_stays_text() {
    let Some(tools) = tools::installed("Chromium") else { return };
    let (user, model) = start();
    let hostile = "<img src=x onerror=document.title='hacked'>";
    user.write("a.txt", "old\n");
    model.script(Worker, ["wrong", "poor", hostile].map(|text| write("a.txt", &format!("{text}\n"))));
    model.script(Reviewer, [format!("REWORK\nReason: {hostile}"), "ACCEPT".into()]);
    user.runs(&[&format!("Change a.txt {hostile}"), "--check", "! grep wrong a.txt"], "completed");
    let key = user.ok(&["approve", "keygen", "lead"])["key"].take();
    let steps = "{ name = 'gate', approval.need = 1 }, { name = 'pay', run = ['sh', '-c', 'exit 75'], after = [] }";
    user.ends(&user.flow(&format!("name = 'Payout'\napprovers = [{key}]\nstep = [{steps}]")), "needs_recovery");
    user.agent("asks", CHOICE);
    user.runs(&["Pick a store", "--executor", "asks"], "input_required");
    user.agent("slow", "echo early words; await go; finish");
    user.submit(&["Take a while", "--executor", "slow"]);
    user.borrow("node");
    let mut browser = user.other(user.root.join("bin/node"));
    browser.args(["-e", include_str!("viewer.cjs"), user.ok(&["view"])["url"].text(), hostile]);
    let output = browser.env("NODE_PATH", tools.join("web/node_modules")).output().unwrap();
    assert_has(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), &["all seen"]);
}
