//! The README and the manual: their examples work, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::tools::skip;
use crate::support::{BIDCTL, Json, User, assert_has};

const TOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Stands in for the reader's default executor.
const AGENT: &str = r#"
grep -q notes.txt "$NOTES/$NAME.$RUN.input" && echo hello >notes.txt
[ -e pages.py ] && printf 'def page_count(items, per_page):\n    "Run %s."\n    return -(-items // per_page)\n' $RUN >pages.py
grep -q README "$NOTES/$NAME.$RUN.input" && echo tidy >README
finish"#;

struct Block {
    text: String,
    /// A comment before it says what it needs.
    has_needs: bool,
}

fn pages() -> Vec<(PathBuf, String)> {
    let manual = fs::read_dir(format!("{TOP}/docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths =
        manual.chain([format!("{TOP}/README.md").into()]).filter(|path| path.extension() == Some("md".as_ref()));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks(page: &str, language: &str) -> Vec<Block> {
    let parts = Vec::from_iter(page.split(&format!("```{language}\n")));
    let block = |pair: &[&str]| Block {
        text: pair[1].split("```").next().unwrap().into(),
        has_needs: pair[0].lines().last().is_some_and(|line| line.starts_with("<!-- needs")),
    };
    parts.windows(2).map(block).collect()
}

#[test]
fn the_shell_examples_of_each_page_run_as_they_would_be_pasted() {
    let mut ran = 0;
    for (path, page) in pages() {
        let script = String::from_iter(blocks(&page, "sh").into_iter().filter(|it| !it.has_needs).map(|it| it.text));
        if script.is_empty() {
            continue;
        }
        let user = User::new();
        if !user.borrow("python3")
            || user.sh("command -v jq && command -v curl && echo both || true").lines().count() < 3
        {
            return skip("python3, jq and curl");
        }
        user.link(BIDCTL.as_ref(), "bidctl");
        user.agent("mine", AGENT);
        user.configure("default_executor", "mine");
        user.sh(&format!("mkdir docs; cp -r '{TOP}/docs/examples' docs"));
        user.commit_all();
        // No collector is listening, and the address may be the developer's own.
        let printed = user.sh(&script.replace("127.0.0.1:4318", "127.0.0.1:1"));
        if path.ends_with("tutorial.md") {
            assert_has(&printed, &["confirmed", "+    return -(-items // per_page)", "pages.py | 3"]);
            assert_eq!(user.sh("git status --short -uno"), "");
        }
        ran += 1;
    }
    assert!(ran >= 10, "{ran}");
}

#[test]
fn the_other_examples_use_only_commands_and_flags_that_exist() {
    let (user, mut tried) = (User::new(), 0);
    for block in pages().iter().flat_map(|(_, page)| blocks(page, "sh")).filter(|block| block.has_needs) {
        for line in block.text.replace("\\\n", "").lines().filter_map(|line| line.strip_prefix("bidctl ")) {
            let arguments = [" #", " | jq"].iter().fold(line, |line, end| line.split(end).next().unwrap());
            user.sh(&format!("'{BIDCTL}' {arguments} --help"));
            tried += 1;
        }
    }
    assert!(tried > 25, "{tried}");
}

#[test]
fn the_example_files_are_accepted() {
    let (user, mut tried) = (User::new(), 0);
    for (_, page) in pages() {
        for Block { mut text, .. } in blocks(&page, "toml") {
            while text.contains("PUBLIC KEY") {
                tried += 1;
                text =
                    text.replacen("PUBLIC KEY", user.ok(&["approve", "keygen", &format!("k{tried}")])["key"].text(), 1);
            }
            let (file, has) = (user.file("example.toml", &text), |table: &str| text.contains(table));
            let mut command = if ["[[step]]", "[[effect]]", "[[hook]]"].into_iter().any(has) {
                user.command(&["flow", "check", &file, "--json"])
            } else if has("[variables]") {
                user.command(&["state", "check", &file, "--json"])
            } else if text.starts_with("checks") {
                user.write(".bid.toml", &text);
                user.command(&["task", "submit", "Work", "--executor=local", "--json"])
            } else {
                fs::copy(&file, user.home.join("config.toml")).unwrap();
                user.command(&["config", "get", "max_parallel", "--json"])
            };
            let (_, reply) = crate::support::parse(&command.env("BID_BACKEND", "mock").output().unwrap());
            assert!(reply.get("error").is_none(), "{text}\n{reply}");
            fs::remove_file(user.home.join("config.toml")).ok();
            tried += 1;
        }
    }
    assert!(tried > 15, "{tried}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept =
            heading.trim_start_matches(['#', ' ']).chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(Path::new(file)) };
            let text = fs::read(&target).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
            let has_heading = |text: &str| text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            assert!(text.is_ok_and(|text| wanted.is_empty() || has_heading(&text)), "{}: {link}", path.display());
        }
    }
}
