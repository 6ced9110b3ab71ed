//! Holds snapshots and patches to what the real git does, on random projects.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::*;

pub(super) fn git(fixture: &Fixture, folder: &Path, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("HOME", fixture.git.home.as_ref().unwrap());
    git.current_dir(folder).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

const FOLDERS: [&str; 7] = ["", "", "src/", "src/deep/", "src/Build/", "build/", "build/keep/"];
const FILES: [&str; 9] = ["a.js", "b.LOG", "c.log", "x.{js,map}", "out", "#n", "!n", "sp ace", "é"];

fn random_rules(random: &mut Rng) -> String {
    let stems = [
        "*.log",
        "*.{js,map}",
        "out",
        "build",
        "deep",
        "keep",
        "*",
        "src/*",
        "src/**",
        "**/deep/*.js",
        "src/**/out",
        "[a-b].*",
        "[!a]*.log",
        "?.js",
        "\\#n",
        "#n",
        "\\!n",
        "sp ace ",
        "é",
        ".gitignore",
        "build/keep",
        "[",
        "",
    ];
    let mut line = || {
        let [start, stem, end] = [&["", "", "", "!", "!", "/", "**/"][..], &stems, &["\n", "\n", "\r\n", "/\n"]]
            .map(|choices| *random.choice(choices).unwrap());
        format!("{start}{stem}{end}")
    };
    [line(), line()].concat()
}

fn random_path(random: &mut Rng) -> String {
    format!("{}{}", random.choice(FOLDERS).unwrap(), random.choice(FILES).unwrap())
}

#[test]
fn a_snapshot_holds_exactly_the_files_that_git_lists() {
    let (mut listed, mut left_out) = (0, 0);
    for seed in 0..200 {
        let (fixture, mut random) = (Fixture::new(&[("src/tracked", "")]), Rng::with_seed(seed));
        let run = |arguments: &[&str]| git(&fixture, &fixture.root, arguments, b"").unwrap();
        run(&["init", "-q", "--template=", if seed % 7 == 0 { "--object-format=sha256" } else { "." }]);
        run(&["config", "core.ignoreCase", if seed % 3 == 0 { "true" } else { "false" }]);
        let paths = Vec::from_iter((0..25).map(|_| random_path(&mut random)));
        paths.iter().for_each(|path| fixture.write(path, ""));
        run(&["--literal-pathspecs", "add", "src/tracked", &paths[0], &paths[1]]);
        run(&["update-index", ["--index-version=2", "--index-version=4", "--split-index"][random.usize(..3)]]);
        let own_rules = FOLDERS.map(|folder| format!("{folder}.gitignore"));
        let outer_rules = [".git/info/exclude", "../.config/git/ignore", "../named"];
        for file in own_rules.iter().map(String::as_str).chain(outer_rules) {
            if random.bool() {
                fixture.write(file, &random_rules(&mut random));
            }
        }
        if random.bool() {
            fixture.write("../.gitconfig", "[include]\npath = more\n");
            fixture.write("../more", "[core]\nexcludesFile = ~/named\n");
        }

        let root = fixture.root.join(if random.bool() { "src" } else { "" });
        let workspace = Workspace { root: &root, ..fixture.workspace() };
        let by_git = || {
            let names = git(&fixture, &root, &["ls-files", "-z", "-co", "--exclude-standard"], b"").unwrap();
            BTreeSet::from_iter(String::from_utf8(names).unwrap().split_terminator('\0').map(str::to_owned))
        };
        let by_us = |snapshot| {
            BTreeSet::from_iter(files(&fixture.objects, snapshot).unwrap().iter().map(|(path, _)| path.to_string()))
        };
        let base = workspace.capture().unwrap();
        assert_eq!(by_us(base), by_git(), "seed {seed}");

        (0..10).for_each(|_| fixture.write(&random_path(&mut random), "new"));
        let expected = by_git();
        assert_eq!(by_us(workspace.capture_since(base).unwrap()), expected, "seed {seed}");
        for path in paths.iter().filter_map(|path| Some(fixture.root.join(path).strip_prefix(&root).ok()?.to_owned())) {
            let is_listed = expected.contains(path.to_str().unwrap());
            assert_eq!(workspace.is_ignored(&path.as_path().into()).unwrap(), !is_listed, "seed {seed}: {path:?}");
            *if is_listed { &mut listed } else { &mut left_out } += 1;
        }
    }
    assert!(listed > 500 && left_out > 500, "{listed} listed, {left_out} left out");
}

fn random_text(random: &mut Rng) -> Vec<u8> {
    let pieces: [&[u8]; 16] = [
        b"a\n",
        b"a\n",
        b"b\n",
        b"c\n",
        b"\n",
        b"\r\n",
        b"\r",
        b"x",
        b" \t",
        b"\xe9",
        b"\x0c",
        "\u{2028}\u{85}".as_bytes(),
        b"\\ No newline at end of file\n",
        b"--- a/a\n",
        b"@@ -1 +1 @@\n",
        b"diff --git a/a b/a\n",
    ];
    (0..random.usize(..30)).flat_map(|_| random.choice(pieces).unwrap().to_vec()).collect()
}

fn change_text(root: &Path, random: &mut Rng) {
    let odd: &[u8] = if cfg!(target_os = "linux") { b"\xff" } else { b"x" };
    let names =
        [b"a", &b"a b"[..], b"end ", b"q\"\\", b"t\tn\n", "é \u{200b}\u{85}".as_bytes(), b"d", b"d/in b/x", odd];
    let path = root.join(OsStr::from_bytes(random.choice(names).unwrap()));
    let old = if path.is_symlink() { Vec::new() } else { fs::read(&path).unwrap_or_default() };
    if path.ends_with("x") && !root.join("d").symlink_metadata().is_ok_and(|it| it.is_dir()) {
        fs::remove_file(root.join("d")).ok();
    }
    fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let cut = random.usize(..=old.len());
    match random.u8(..8) {
        // A patch cannot say that a folder is empty.
        0 if path.ends_with("x") => return fs::remove_dir_all(root.join("d")).unwrap_or_default(),
        0 => return,
        1 => return symlink("no where", &path).unwrap(),
        2 => fs::write(&path, old).unwrap(),
        3 => fs::write(&path, &old[cut..]).unwrap(),
        _ => fs::write(&path, [&old[..cut], &random_text(random), &old[cut..]].concat()).unwrap(),
    }
    fs::set_permissions(&path, Permissions::from_mode(*random.choice(&[0o644, 0o600, 0o755]).unwrap())).unwrap();
}

/// Each file's kind, whether it is executable, and its content.
fn as_git_sees(root: &Path) -> Vec<(PathBuf, u32, Vec<u8>)> {
    let files = listing(root).into_iter().filter(|(_, (mode, _))| mode & 0o170_000 != 0o040_000);
    files.map(|(path, (mode, bytes))| (path.strip_prefix(root).unwrap().into(), mode & 0o170_100, bytes)).collect()
}

#[test]
fn git_applies_the_patch_of_any_text() {
    for seed in 0..300 {
        let (fixture, twin) = (Fixture::new(&[]), Fixture::new(&[]));
        let [mut random, _] = [&fixture, &twin].map(|project| {
            let mut random = Rng::with_seed(seed);
            (0..12).for_each(|_| change_text(&project.root, &mut random));
            random
        });
        let changes = fixture.changes(|| {
            (0..6).for_each(|_| change_text(&fixture.root, &mut random));
            fixture.write("always", "new\n");
        });
        let patch = render(&fixture.objects, &changes).unwrap();
        let shown = String::from_utf8_lossy(&patch);
        git(&twin, &twin.root, &["apply"], &patch).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{shown}"));
        assert_eq!(as_git_sees(&twin.root), as_git_sees(&fixture.root), "seed {seed}\n{shown}");
    }
}
