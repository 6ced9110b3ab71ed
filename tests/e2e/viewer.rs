//! `task list --watch` and `view`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::questions::CHOICE;
use crate::support::process::Background;
use crate::support::{Json, User};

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

fn exchange(url: &str, method: &str, host: Option<&str>, headers: &str, body: &str) -> Option<(u16, String)> {
    let (address, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    let head = format!(
        "Host: {}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}",
        host.unwrap_or(address),
        body.len()
    );
    stream.write_all(format!("{method} /{path} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    Some((reply[9..12].parse().ok()?, reply.split_once("\r\n\r\n")?.1.into()))
}

fn status(url: &str, method: &str, host: Option<&str>) -> Option<u16> {
    exchange(url, method, host, "", "").map(|(status, _)| status)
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
fn acting_needs_a_one_time_link_and_the_pages_own_origin() {
    let user = User::new();
    let (id, view) = (user.ok(&["task", "create", "Later"]).id(), user.ok(&["view"]));
    let (url, link) = view["link"].text().split_once("#link=").unwrap();
    let own = format!("Origin: {}\r\n", url.trim_end_matches('/').rsplit_once('/').unwrap().0);
    let post = |route: &str, headers: &str, body: &str| {
        exchange(&format!("{url}act/{route}"), "POST", None, headers, body).unwrap()
    };
    let (redeem, close) = (json!({"link": link}).to_string(), format!("v1/tasks/{id}/close"));
    assert_eq!(post("session", "Origin: http://127.0.0.1:1\r\n", &redeem).0, 403);
    let session: Value = post("session", &own, &redeem).1.parse().unwrap();
    let bearer = format!("Authorization: Bearer {}\r\n", session["session"].text());
    assert_eq!(post("session", &own, &redeem).0, 401);
    let cases = [
        (own.clone(), 401),
        (format!("{own}Authorization: Bearer {link}\r\n"), 401),
        (bearer.clone(), 403),
        (format!("Origin: null\r\n{bearer}"), 403),
    ];
    cases.iter().for_each(|(headers, expected)| assert_eq!(post(&close, headers, "").0, *expected, "{headers}"));
    assert_eq!(status(&format!("{url}page/live"), "GET", None), Some(403));
    assert_eq!(user.status(&id)["state"], "pending");
    assert_eq!(post(&close, &(own.clone() + &bearer), "").0, 200);
    assert_eq!(user.status(&id)["state"], "closed");

    assert_eq!(user.ok(&["view", "--read-only"])["link"], Value::Null);
    assert_eq!(user.command(&["view"]).output().unwrap().stdout, format!("{url}\n").as_bytes());
    user.kill_runner();
    user.runner_pid();
    assert_eq!(post(&close, &(own + &bearer), "").0, 401);
}
