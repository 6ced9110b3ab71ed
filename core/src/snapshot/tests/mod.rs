mod like_git;
mod watched;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::*;

struct Fixture {
    _scratch: tempfile::TempDir,
    root: PathBuf,
    objects: Objects,
    git: GitUser,
}

impl Fixture {
    fn new(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (root, objects) = (scratch.path().join("project"), Objects::open(&scratch.path().join("db")).unwrap());
        fs::create_dir(&root).unwrap();
        let git = GitUser { home: Some(scratch.path().into()), ..GitUser::default() };
        let fixture = Self { _scratch: scratch, root, objects, git };
        files.iter().for_each(|(path, text)| fixture.write(path, text));
        fixture
    }

    fn workspace(&self) -> Workspace<'_> {
        Workspace {
            root: &self.root,
            objects: &self.objects,
            max_file_bytes: 4096,
            private: &[],
            git: &self.git,
            rules: None,
            umask: 0o022,
        }
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    fn changes(&self, work: impl FnOnce()) -> Vec<Change> {
        let before = self.workspace().capture().unwrap();
        work();
        compare(&self.objects, before, self.workspace().capture_since(before).unwrap()).unwrap()
    }

    fn undo(&self, changes: &[Change]) -> Plan {
        let plan = self.workspace().plan(&reversed(changes), OnLaterEdit::Merge).unwrap();
        assert_eq!(self.workspace().apply(&plan.changes, HardLinks::Keep).unwrap(), []);
        plan
    }
}

/// The folder as the file system reports it, read without any of the code under test.
fn listing(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let metadata = path.symlink_metadata().unwrap();
        let content = match metadata.file_type() {
            kind if kind.is_symlink() => fs::read_link(&path).unwrap().as_os_str().as_bytes().to_vec(),
            kind if kind.is_file() => fs::read(&path).unwrap(),
            _ => {
                all.extend(listing(&path));
                Vec::new()
            }
        };
        all.insert(path, (metadata.permissions().mode(), content));
    }
    all
}

fn mutate(root: &Path, random: &mut fastrand::Rng) {
    // macOS refuses names that are not UTF-8.
    let odd: &[u8] = if cfg!(target_os = "linux") { b"\xff\xfe" } else { b"x" };
    let names = [b"a", b"b", &b"a.b"[..], b"with space", b"-\n\"", "日本".as_bytes(), odd];
    let folders = listing(root).into_keys().filter(|path| path.symlink_metadata().unwrap().is_dir());
    let folders: Vec<_> = folders.chain([root.to_owned()]).collect();
    let path = random.choice(&folders).unwrap().join(OsStr::from_bytes(random.choice(names).unwrap()));
    let action = random.u8(..8);
    if action == 0 && !path.is_symlink() && path.exists() {
        return fs::set_permissions(&path, Permissions::from_mode(0o700 | random.u32(..0o100))).unwrap();
    }
    fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
    match action {
        1 | 2 => fs::create_dir(&path).unwrap(),
        3 => symlink(random.choice(["a", "..", "missing"]).unwrap(), &path).unwrap(),
        4 => {}
        _ => fs::write(&path, vec![random.u8(..); random.usize(..3)]).unwrap(),
    }
}

#[test]
fn undo_gives_back_the_exact_tree_even_when_interrupted_and_can_itself_be_undone() {
    for seed in 0..150 {
        let (fixture, mut random) = (Fixture::new(&[]), fastrand::Rng::with_seed(seed));
        (0..random.u8(..25)).for_each(|_| mutate(&fixture.root, &mut random));
        let original = listing(&fixture.root);
        let mut ledger = Vec::new();
        for _ in 0..random.u8(1..4) {
            ledger.extend(fixture.changes(|| (0..random.u8(..8)).for_each(|_| mutate(&fixture.root, &mut random))));
        }
        let edited = listing(&fixture.root);

        let plan = fixture.workspace().plan(&reversed(&net(&ledger)), OnLaterEdit::Merge).unwrap();
        assert_eq!(plan.conflicts, [], "seed {seed}");
        let steps = apply::steps(&plan.changes);
        for step in &steps[..random.usize(..=steps.len())] {
            apply::Writer::new(&fixture.workspace(), HardLinks::Keep).perform(*step).unwrap();
        }
        assert_eq!(fixture.workspace().apply(&plan.changes, HardLinks::Keep).unwrap(), [], "seed {seed}");
        assert_eq!(listing(&fixture.root), original, "seed {seed}");

        fixture.undo(&plan.changes);
        assert_eq!(listing(&fixture.root), edited, "seed {seed}");
    }
}

#[test]
fn undo_over_random_later_edits_loses_no_bytes() {
    for seed in 0..150 {
        let (fixture, mut random) = (Fixture::new(&[]), fastrand::Rng::with_seed(seed));
        (0..15).for_each(|_| mutate(&fixture.root, &mut random));
        let changes = fixture.changes(|| (0..6).for_each(|_| mutate(&fixture.root, &mut random)));
        (0..4).for_each(|_| mutate(&fixture.root, &mut random));
        let with_later_edits = listing(&fixture.root);
        let plan = fixture.undo(&changes);
        fixture.undo(&plan.changes);
        assert_eq!(listing(&fixture.root), with_later_edits, "seed {seed}");
    }
}

#[test]
fn a_failure_at_any_restore_step_has_deleted_nothing_before_the_writes_are_done() {
    let fixture = Fixture::new(&[("a", "1"), ("z", "1")]);
    let changes = fixture.changes(|| ["a", "m", "z"].iter().for_each(|path| fixture.write(path, "2")));
    let plan = fixture.workspace().plan(&reversed(&changes), OnLaterEdit::Merge).unwrap();
    for step in apply::steps(&plan.changes) {
        assert_eq!(fixture.read("m").as_deref(), Some("2"));
        apply::Writer::new(&fixture.workspace(), HardLinks::Keep).perform(step).unwrap();
    }
    assert_eq!([fixture.read("a"), fixture.read("m"), fixture.read("z")], [Some("1".into()), None, Some("1".into())]);
}

#[test]
fn nested_repositories_are_never_entered_or_changed() {
    let git = [(".git/HEAD", "top"), ("lib/.git/HEAD", "nested"), ("sub/.git", "gitdir: ../.git/modules/sub")];
    let fixture = Fixture::new(&[git[0], git[1], git[2], ("lib/code", "1")]);
    let original = listing(&fixture.root);
    let changes = fixture.changes(|| fixture.write("lib/code", "2"));
    assert_eq!(files(&fixture.objects, fixture.workspace().capture().unwrap()).unwrap().len(), 1);
    fixture.undo(&changes);
    assert_eq!(listing(&fixture.root), original);
}

#[test]
fn a_file_made_after_the_task_survives_the_undo_of_its_folder() {
    let fixture = Fixture::new(&[]);
    let changes = fixture.changes(|| fixture.write("out/report", "task"));
    fixture.write("out/data.jsonl", "user");
    assert_eq!(fixture.undo(&changes).conflicts, []);
    assert_eq!((fixture.read("out/report"), fixture.read("out/data.jsonl")), (None, Some("user".into())));
}

#[test]
fn later_edits_are_merged_or_named_as_conflicts() {
    let fixture = Fixture::new(&[("a", "1\n2\n3\n4\n"), ("b", "old"), ("c", "1\n")]);
    let changes = fixture.changes(|| {
        fixture.write("a", "task\n2\n3\n4\n");
        fixture.write("c", "task\n");
    });
    [("a", "task\n2\n3\nuser\n"), ("b", "user"), ("c", "user\n")].iter().for_each(|(p, text)| fixture.write(p, text));
    assert_eq!(fixture.undo(&changes).conflicts, ["c".into()]);
    assert_eq!(["a", "b", "c"].map(|path| fixture.read(path).unwrap()), ["1\n2\n3\nuser\n", "user", "user\n"]);
}

#[test]
fn editing_the_ignore_rules_neither_exposes_ignored_files_nor_hides_changes() {
    let fixture = Fixture::new(&[(".gitignore", "\u{feff}.env\r\ntarget/\r\n"), (".env", "key"), ("code", "1")]);
    let changes = fixture.changes(|| {
        fixture.write(".gitignore", "code\n");
        fixture.write("code", "2");
        fixture.write("target/build", "output");
    });
    fixture.undo(&changes);
    assert_eq!([".env", "code", "target/build"].map(|path| fixture.read(path).unwrap()), ["key", "1", "output"]);
}

#[test]
fn a_huge_file_is_listed_and_never_stored_or_deleted() {
    let fixture = Fixture::new(&[]);
    let changes = fixture.changes(|| fs::File::create(fixture.root.join("huge")).unwrap().set_len(1 << 40).unwrap());
    assert!(!summarize(&changes)[0].stored);
    assert_eq!(fixture.undo(&changes).unstored, ["huge".into()]);
    assert!(fixture.root.join("huge").exists() && fixture.objects.disk_bytes().unwrap() < 1 << 20);
}

#[test]
fn an_edit_that_keeps_size_and_modification_time_is_seen() {
    let fixture = Fixture::new(&[("a", "1")]);
    let backdate = || fs::File::open(fixture.root.join("a")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    backdate();
    let changes = fixture.changes(|| {
        fixture.write("a", "2");
        backdate();
    });
    assert_eq!(changes.len(), 1);
}

#[test]
fn undo_does_not_write_through_a_folder_that_became_a_link() {
    let (fixture, outside) = (Fixture::new(&[("dir/a", "1")]), tempfile::tempdir().unwrap());
    let changes = fixture.changes(|| fs::remove_file(fixture.root.join("dir/a")).unwrap());
    fs::remove_dir(fixture.root.join("dir")).unwrap();
    symlink(outside.path(), fixture.root.join("dir")).unwrap();
    assert_eq!(fixture.undo(&changes).conflicts, ["dir/a".into()]);
    assert!(listing(outside.path()).is_empty());
}

#[test]
fn collection_drops_the_oldest_and_spares_live_work_and_only_copies() {
    let fixture = Fixture::new(&[]);
    let [new, old, live, only] = [1, 2, 3, 4].map(|byte| fixture.objects.put(vec![byte; 100]).unwrap());
    let tasks = [
        Holdings { changed: vec![new], ..Holdings::default() },
        Holdings { changed: vec![old], only_copies: vec![only], ..Holdings::default() },
        Holdings { changed: vec![live], spared: true, ..Holdings::default() },
    ];
    collect(&fixture.objects, &tasks, 350).unwrap();
    assert_eq!([new, old, live, only].map(|digest| fixture.objects.get(digest).is_ok()), [true, false, true, true]);
}

#[test]
fn a_new_file_in_a_large_folder_stores_one_piece_again_and_collection_keeps_every_piece() {
    let fixture = Fixture::new(&[]);
    (0..500).for_each(|number| fixture.write(&format!("file-{number}"), "x"));
    let before = fixture.workspace().capture().unwrap();
    fixture.write("file-250-and-a-half", "x");
    let after = fixture.workspace().capture().unwrap();
    let [(tree, old), (_, new)] = [before, after].map(|it| tree::load_with_pieces(&fixture.objects, it).unwrap());
    assert!(new.len() > 8 && new.iter().filter(|piece| !old.contains(piece)).count() == 1, "{old:?} {new:?}");

    // The first format stored every folder whole.
    let whole = fixture.objects.put(serde_json::to_vec(&Vec::from_iter(tree)).unwrap()).unwrap();
    let holdings = Holdings { snapshots: vec![whole, after], spared: true, ..Holdings::default() };
    collect(&fixture.objects, &[holdings], 0).unwrap();
    let changes = compare(&fixture.objects, whole, after).unwrap();
    assert_eq!(Vec::from_iter(changes.iter().map(|change| change.path.to_string())), ["file-250-and-a-half"]);
    assert!(fixture.objects.get(before).is_err());
}

#[test]
fn a_folder_that_was_skipped_as_unchanged_is_read_again_after_any_change() {
    let edits: [fn(&Fixture); 5] = [
        |project| project.write("deep/er/a", "2"),
        |project| project.write("deep/.gitignore", "a"),
        |project| fs::rename(project.root.join("deep/er/a"), project.root.join("deep/er/b")).unwrap(),
        |project| fs::set_permissions(project.root.join("deep/er"), Permissions::from_mode(0o711)).unwrap(),
        |project| fs::remove_file(project.root.join("deep/er/a")).unwrap(),
    ];
    let projects = edits.map(|_| Fixture::new(&[("deep/er/a", "1"), ("other/b", "1")]));
    std::thread::sleep(std::time::Duration::from_millis(150));
    for (project, edit) in projects.iter().zip(edits) {
        let unstored = Workspace { max_file_bytes: 0, ..project.workspace() }.capture().unwrap();
        let before = project.workspace().capture().unwrap();
        assert_ne!(before, unstored);
        assert_eq!([0, 1].map(|_| project.workspace().capture().unwrap()), [before; 2]);
        edit(project);
        let (after, unseen) = (project.workspace().capture().unwrap(), Fixture::new(&[]));
        assert_ne!(after, before);
        assert_eq!(Workspace { root: &project.root, ..unseen.workspace() }.capture().unwrap(), after);
    }
}

#[test]
fn each_of_many_folders_keeps_its_own_files() {
    let fixture = Fixture::new(&[]);
    (0..150).for_each(|number| fixture.write(&format!("{number}/file-{number}"), "old"));
    let before = listing(&fixture.root);
    let changes =
        fixture.changes(|| (0..150).for_each(|number| fixture.write(&format!("{number}/file-{number}"), "newer")));
    assert_eq!(changes.len(), 150);
    fixture.undo(&changes);
    assert_eq!(listing(&fixture.root), before);
}

#[test]
fn a_plan_that_stopped_at_any_step_rolls_back_to_the_exact_tree() {
    for seed in 0..150 {
        let (fixture, mut random) = (Fixture::new(&[]), fastrand::Rng::with_seed(seed));
        (0..15).for_each(|_| mutate(&fixture.root, &mut random));
        let changes = fixture.changes(|| (0..8).for_each(|_| mutate(&fixture.root, &mut random)));
        let (edited, workspace) = (listing(&fixture.root), fixture.workspace());
        let plan = workspace.plan(&reversed(&changes), OnLaterEdit::Merge).unwrap();
        let (steps, mut writer) = (apply::steps(&plan.changes), apply::Writer::new(&workspace, HardLinks::Keep));
        for step in &steps[..random.usize(..=steps.len())] {
            writer.perform(*step).unwrap();
        }
        workspace.roll_back(&plan.changes).unwrap();
        assert_eq!(listing(&fixture.root), edited, "seed {seed}");
    }
}

#[test]
fn a_hard_linked_file_is_written_through_unless_a_model_edits_it() {
    for (links, other_name) in [(HardLinks::Keep, "old"), (HardLinks::Split, "newer")] {
        let fixture = Fixture::new(&[("a", "old")]);
        fs::hard_link(fixture.root.join("a"), fixture.root.join("../other")).unwrap();
        let changes = fixture.changes(|| fixture.write("a", "newer"));
        fixture.workspace().apply(&reversed(&changes), links).unwrap();
        assert_eq!(["a", "../other"].map(|path| fixture.read(path).unwrap()), ["old", other_name]);
        assert_eq!(listing(&fixture.root).len(), 1);
    }
}

#[test]
fn a_cache_tag_hides_no_change_to_a_folder_that_was_there() {
    let fixture = Fixture::new(&[("src/a", "1")]);
    let tag = "Signature: 8a477f597d28d172789f06886806bc55";
    let made = [("src/CACHEDIR.TAG", tag), ("src/b", ""), ("target/CACHEDIR.TAG", tag), ("src/__pycache__/a.pyc", "")];
    let changes = fixture.changes(|| made.iter().for_each(|(path, text)| fixture.write(path, text)));
    assert_eq!(Vec::from_iter(changes.iter().map(|change| change.path.to_string())), ["src/CACHEDIR.TAG", "src/b"]);
}
