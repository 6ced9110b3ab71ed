//! Holds watched snapshots to a look at the whole folder.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

fn change_a_file(fixture: &Fixture, random: &mut Rng) {
    let folder = *random.choice(&["large/", "large/", "large/", "small/", "small/deep/", ""]).unwrap();
    let name = format!("{folder}{}.{}", random.u8(..150), random.choice(["txt", "txt", "log"]).unwrap());
    let path = fixture.root.join(&name);
    match random.u8(..40) {
        0 => fixture.write(&format!("{folder}.gitignore"), random.choice(["*.log", "1*", "deep", ""]).unwrap()),
        1 => fixture.write("small/deep/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55"),
        2 => drop(fs::remove_file(fixture.root.join("small/deep/CACHEDIR.TAG"))),
        3 => drop(fs::hard_link(fixture.root.join("linked"), path)),
        4 => fixture.write("linked", &random.u8(..).to_string()),
        5 => fixture.write(&name, &"too large".repeat(500)),
        6 | 7 => mutate(&fixture.root.join("odd"), random),
        8..12 => drop(fs::rename(path, fixture.root.join(format!("large/{}.txt", random.u8(..150))))),
        12..15 => drop(fs::set_permissions(path, Permissions::from_mode(0o755))),
        15..25 => drop(fs::remove_file(path)),
        _ => fixture.write(&name, &random.u8(..).to_string()),
    }
}

#[test]
fn a_watched_snapshot_holds_what_a_whole_one_does_after_any_changes() {
    for seed in 0..6 {
        let fixture = Fixture::new(&[("linked", ""), ("odd/a", ""), ("small/deep/a", "")]);
        let (workspace, objects) = (fixture.workspace(), &fixture.objects);
        let (mut random, mut watch) = (Rng::with_seed(seed), Watch::open());
        (0..30 * seed).for_each(|number| fixture.write(&format!("large/{number}.txt"), "x"));
        for round in 0..60 {
            (0..random.u8(1..4)).for_each(|_| change_a_file(&fixture, &mut random));
            let (watched, whole) = (workspace.capture_watched(&mut watch).unwrap(), workspace.capture().unwrap());
            let members = |snapshot| tree::members(objects, snapshot).unwrap();
            assert_eq!(members(watched), members(whole), "seed {seed}, round {round}");
            assert_eq!(compare(objects, watched, whole).unwrap(), [], "seed {seed}, round {round}");
        }
    }
}

#[test]
fn a_large_folder_can_be_emptied_and_filled_one_file_at_a_time() {
    let (fixture, mut watch) = (Fixture::new(&[]), Watch::open());
    let mut count = || files(&fixture.objects, fixture.workspace().capture_watched(&mut watch).unwrap()).unwrap().len();
    for number in 0..100 {
        assert_eq!(count(), number);
        fixture.write(&number.to_string(), "x");
    }
    for number in 0..100 {
        fs::remove_file(fixture.root.join(number.to_string())).unwrap();
        assert_eq!(count(), 99 - number);
    }
}

#[test]
fn a_file_is_left_out_as_soon_as_anything_outside_the_watched_folders_says_so() {
    let names =
        ["by-index", "by-exclude", "by-global", "by-parent", "inner/by-own-exclude", "by-being-private", "kept"];
    let (fixture, mut watch) = (Fixture::new(&[(".gitignore", "by-index\n")]), Watch::open());
    let root = fixture.root.join("sub");
    names.iter().for_each(|name| fixture.write(&format!("sub/{name}"), "x"));
    let git = |folder: &Path, arguments: &[&str]| like_git::git(&fixture, folder, arguments, b"").unwrap();
    git(&fixture.root, &["init", "-q"]);
    git(&root.join("inner"), &["init", "-q"]);
    git(&root, &["add", "-f", "by-index"]);
    let mut private = Vec::new();
    for (done, name) in names.iter().enumerate() {
        let workspace = Workspace { root: &root, private: &private, ..fixture.workspace() };
        let held = files(&fixture.objects, workspace.capture_watched(&mut watch).unwrap()).unwrap();
        let held = BTreeSet::from_iter(held.iter().map(|(path, _)| path.to_string()));
        assert_eq!(held, BTreeSet::from_iter(names[done..].iter().map(|name| name.to_string())));
        match *name {
            "by-index" => drop(git(&root, &["rm", "-q", "--cached", name])),
            "by-exclude" => fixture.write(".git/info/exclude", name),
            "by-global" => fixture.write("../.config/git/ignore", name),
            "by-parent" => fixture.write(".gitignore", "by-index\nby-parent\n"),
            "inner/by-own-exclude" => fixture.write("sub/inner/.git/info/exclude", "by-own-exclude"),
            _ => private.push(root.join(name)),
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_watch_reads_only_the_files_that_were_reported_until_it_forgets() {
    let (fixture, mut watch) = (Fixture::new(&[("src/reported", "old"), ("src/unreported", "old")]), Watch::open());
    let workspace = fixture.workspace();
    fs::hard_link(fixture.root.join("src/unreported"), fixture.root.join("../outside")).unwrap();
    let first = workspace.capture_watched(&mut watch).unwrap();
    let changed = |watch: &mut Watch| {
        let changes = compare(&fixture.objects, first, workspace.capture_watched(watch).unwrap()).unwrap();
        Vec::from_iter(changes.iter().map(|change| change.path.to_string()))
    };
    fixture.write("src/reported", "new");
    fixture.write("../outside", "new");
    assert_eq!(changed(&mut watch), ["src/reported"]);
    watch.forget_unless(|_| false);
    assert_eq!(changed(&mut watch), ["src/reported", "src/unreported"]);
}
