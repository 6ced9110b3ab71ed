//! Requests whose wording could mislead a rule. Only the model's own answers may decide what happens to a file.

use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{Model, block, lines, start};
use crate::support::{Json, User, assert_has, files_under};

type Files<'a> = &'a [(&'a str, &'a str)];

/// Runs a request with one attempt of one candidate. Every reply must be used, and no other asked for.
#[track_caller]
fn run(request: &str, files: Files, replies: &[&str], state: &str) -> (User, Model, serde_json::Value) {
    let (mut user, model) = start();
    model.accept_all();
    user.set("BID_MAX_TASK_REWORKS", 0);
    user.set("BID_MAX_MANAGER_REWORKS", 0);
    user.configure("loop.candidates", 1);
    files.iter().for_each(|(path, content)| user.write(path, content));
    model.script(Worker, replies.iter().copied());
    let task = user.runs(&[request], state);
    assert_eq!(model.asked(Worker).len(), replies.len(), "{request}");
    (user, model, task)
}

fn contents(user: &User) -> Vec<(String, String)> {
    let entry = |path: std::path::PathBuf| {
        (path.strip_prefix(&user.project).unwrap().display().to_string(), std::fs::read_to_string(path).unwrap())
    };
    let mut all = Vec::from_iter(files_under(&user.project).into_iter().map(entry));
    all.sort();
    all
}

fn owned(files: Files) -> Vec<(String, String)> {
    let mut all = Vec::from_iter(files.iter().map(|(path, content)| (path.to_string(), content.to_string())));
    all.sort();
    all
}

#[test]
fn the_file_that_the_model_names_is_written_and_no_other_whatever_the_wording() {
    // The request, the file that it is about, and the others that it could be taken to be about.
    let cases: &[(&str, &str, &[&str])] = &[
        ("Open index.html and remove jquery.js.", "index.html", &["jquery.js"]),
        ("Summarise a.txt, b.txt and c.txt in sum.md", "sum.md", &["a.txt", "b.txt", "c.txt"]),
        ("Make the app log less", "settings.ini", &["app.txt"]),
        ("In a.sql use `g` in place of `fetch_data`", "a.sql", &["b.sql"]),
        ("Bump it. Don't forget to update README.md.", "README.md", &["main.txt"]),
        ("It crashes without a valid config.cfg", "config.cfg", &["main.txt"]),
        ("Add a fixture", "fixture.txt", &["main.txt"]),
        ("Add an error page", "error.html", &["index.html"]),
        ("Login returns 500", "login.php", &["index.html"]),
        ("Add a graph with Chart.js", "index.html", &["main.css"]),
        ("Create Justfile", "Justfile", &["main.txt"]),
        ("When users.csv is loaded app.rb crashes; fix its header", "users.csv", &["app.rb"]),
        ("Parse the rows and record totals in stats.rb", "stats.rb", &["rows.rb", "totals.rb"]),
        ("Allow versions such as `3.10`", "versions.txt", &["main.txt"]),
        ("Document the functions of api.rb with comments and link them in README.md", "api.rb", &["README.md"]),
        ("Fix the typo in `docs/release notes.md`", "docs/release notes.md", &["notes.md"]),
        ("Create docs/user guide.md", "docs/user guide.md", &["guide.md"]),
        ("把config.rb里的端口改成80", "app/config.rb", &["app/main.rb"]),
        ("設定.txtを直してください", "設定.txt", &["main.txt"]),
        ("Fix it. Leave the tests alone.", "main.rb", &["test_main.rb"]),
        ("Fix it. Don’t change the tests", "main.rb", &["test_main.rb"]),
        ("perl average.pl dies when scores.txt is empty", "average.pl", &["scores.txt"]),
    ];
    let is_new = |path: &str| ["sum.md", "fixture.txt", "error.html", "Justfile", "docs/user guide.md"].contains(&path);
    for (request, target, others) in cases {
        let mut files = Vec::from_iter(others.iter().map(|path| (*path, "fetch_data\n")));
        let after = [&files[..], &[(*target, "new\n")]].concat();
        files.extend((!is_new(target)).then_some((*target, "fetch_data\n")));
        let scope = format!("Kind: text\n{} {target}", if is_new(target) { "CREATE" } else { "EDIT" });
        let (user, model, _) = run(request, &files, &[&scope, &block("new\n")], "completed");
        assert_eq!(contents(&user), owned(&after), "{request}");
        let grammar = model.asked(Worker)[0].body["grammar"].text().to_owned();
        assert_has(&grammar, &[&format!("\"{}\"", if is_new(target) { "CREATE " } else { target })]);
    }
}

#[test]
fn a_file_is_deleted_or_renamed_only_when_the_model_says_so_twice() {
    let notes: Files = &[("notes.txt", "milk\n"), ("keep.txt", "x\n")];
    let cases: &[(&str, &[&str], Files)] = &[
        ("Delete notes.txt. Keep everything else.", &["DELETE notes.txt", "Yes"], &[("keep.txt", "x\n")]),
        (
            "Delete notes.txt. Keep a copy in backup/notes.txt first.",
            &["CREATE backup/notes.txt\nDELETE notes.txt", "Yes", "```\nmilk\n```"],
            &[("keep.txt", "x\n"), ("backup/notes.txt", "milk\n")],
        ),
        (
            "Call it a/my list",
            &["RENAME notes.txt TO a/my list", "Yes"],
            &[("keep.txt", "x\n"), ("a/my list", "milk\n")],
        ),
        (
            "Get rid of the milk",
            &["DELETE notes.txt", "No", "EDIT notes.txt", "```\neggs\n```"],
            &[("keep.txt", "x\n"), ("notes.txt", "eggs\n")],
        ),
    ];
    for (request, replies, after) in cases {
        let (user, _, task) = run(request, notes, replies, "completed");
        assert_eq!(contents(&user), owned(after), "{request}");
        user.ok(&["task", "undo", &task.id()]);
        assert_eq!(contents(&user), owned(notes), "{request}");
    }
    let files = [("a/utils.rb", "a\n"), ("b/utils.rb", "b\n"), ("main.rb", "require 'b/utils'\n")];
    let (user, ..) =
        run("Rename a/utils.rb to a/tools.rb", &files, &["RENAME a/utils.rb TO a/tools.rb", "Yes"], "completed");
    assert_eq!(contents(&user), owned(&[("a/tools.rb", "a\n"), files[1], files[2]]));
    let (user, _, task) = run("Rename notes.txt", notes, &["RENAME notes.txt TO keep.txt", "Yes"], "failed");
    assert_has(task["summary"].text(), &["keep.txt exists"]);
    assert_eq!(contents(&user), owned(notes));
}

#[test]
fn a_question_gets_an_answer_and_changes_nothing() {
    let files = [("tax.rb", "RATE = 0.2\n")];
    let answer = "It is 0.2:\n```\nRATE = 0.2\n```\nWRITE tax.rb\nx\nEND WRITE";
    for request in ["What does tax.rb do?", "What is the default rate in tax.rb? Just tell me, and change nothing."] {
        let (user, model, task) =
            run(request, &files, &["RUN touch made", "Kind: question", "No", answer], "completed");
        assert_eq!((task["answer"].text(), task["confirmed"].as_bool()), (answer, Some(false)));
        assert_eq!(contents(&user), owned(&files));
        assert_has(model.asked(Reviewer)[0].last(), &["taken as a question", "It is 0.2"]);
        for command in ["status", "report"] {
            assert_has(&user.text(&["task", command, &task.id()]), &["It is 0.2"]);
        }
    }
}

#[test]
fn a_fault_that_was_first_taken_for_a_question_is_mended() {
    let replies = ["Kind: question", "Yes", "Kind: fix\nEDIT a.txt", &block("new\n")];
    let (user, _, task) = run("a.txt says old", &[("a.txt", "old\n")], &replies, "completed");
    assert_eq!((user.read("a.txt").as_str(), task["answer"].is_null()), ("new\n", true));
}

#[test]
fn a_change_that_failed_does_not_become_a_question() {
    let (user, model) = start();
    model.accept_all();
    user.write("a.txt", "old\n");
    user.configure("loop.candidates", 1);
    model.script(Worker, ["EDIT a.txt", &block("old\n"), "Kind: question", "EDIT a.txt", &block("new\n")]);
    assert!(user.runs(&["Renew a.txt"], "completed")["answer"].is_null());
    assert!(!model.asked(Worker)[2].body["grammar"].text().contains("question"));
    assert_eq!(user.read("a.txt"), "new\n");
}

#[test]
fn what_a_rewrite_loses_stays_lost_only_if_the_request_asks_for_that() {
    let toml = [("app.toml", "[server]\nport = 1\n\n[cache]\nttl = 5\nsize = 9\n")];
    for request in ["Take out the cache section of app.toml", "Entferne den Cache-Abschnitt aus app.toml"] {
        let (user, model, _) =
            run(request, &toml, &["EDIT app.toml", &block("[server]\nport = 1\n"), "Yes"], "completed");
        assert_eq!(user.read("app.toml"), "[server]\nport = 1\n");
        assert_has(model.asked(Worker)[2].last(), &["remove or rename cache, cache.size, cache.ttl"]);
    }
    let long: String = (0..120).map(|number| format!("line {number}\n")).collect();
    let class = "class M:\n    def a(self):\n        return 1\n\n    def b(self):\n        return 2\n";
    let cases = [
        ("Add a dropdown to form.ts", "form.ts", "function a() {}\nfunction b() {}\n", "const dropdown = 1;\n"),
        ("Speed up b in m.pyi", "m.pyi", class, "class M:\n    # ...\n    def b(self):\n        return 3\n"),
        ("Set LIMIT to 2", "a.txt", &long, "LIMIT 2\nline 1\n"),
        ("Set LIMIT to 2", "a.css", "a {}\nb {}\n", "a { limit: 2 }\n/* ... */\n"),
        ("Set LIMIT to 2", "a.txt", "LIMIT 1\nb\n", "LIMIT 2\n... rest unchanged\n"),
    ];
    for (request, path, before, rewrite) in cases {
        let (user, model) = start();
        user.write(path, before);
        model.otherwise(move |request| match request.last() {
            asked if asked.contains("Give the scope") => format!("EDIT {path}").into(),
            asked if asked.contains("give the whole new") => block(rewrite).into(),
            _ => "ACCEPT".into(),
        });
        user.configure("loop.max_task_reworks", 0);
        user.configure("loop.max_manager_reworks", 0);
        user.configure("loop.candidates", 1);
        assert_has(user.runs(&[request, "--check", "true"], "failed")["summary"].text(), &["was not asked for"]);
        assert_eq!(user.read(path), before);
    }
}

#[test]
fn sound_content_is_taken_at_once() {
    let (zeros, grid) = (format!("N = 2\n[{}0]\n", "0, ".repeat(255)), format!("{}\n", "0 ".repeat(32)).repeat(32));
    let cases = [
        ("a.ts", "const web = /^https?:\\/\\//;\n"),
        ("a.rs", "// The rest of the fields are optional\nfn f() { 'outer: loop { g('x', r\"C:\\\"); } }\n"),
        ("a.c", "#ifdef A\nint f(void) { return 1; }\n#else\nint f(void) { return 2; }\n#endif\n"),
        ("tsconfig.json", "// note\n{}\n"),
        ("zeros.txt", &zeros),
        ("grid.txt", &grid),
    ];
    for (path, content) in cases {
        let (user, ..) =
            run(&format!("Create {path}"), &[], &[&format!("CREATE {path}"), &block(content)], "completed");
        assert_eq!(user.read(path), content);
    }
}

#[test]
fn a_file_with_code_blocks_of_its_own_is_written_whole_or_not_at_all() {
    let readme = "# Tool\n\nUsge:\n```\n## run\n```\nThen\nthis:\n```\nstop\n```\nEnd\n";
    let (files, mended) = ([("README.md", readme)], readme.replace("Usge", "Usage"));
    let (user, ..) = run("Fix the typo", &files, &["EDIT README.md", &format!("````\n{mended}````")], "completed");
    assert_eq!(user.read("README.md"), mended);
    let (user, ..) = run("Fix the typo", &files, &["EDIT README.md", &format!("```\n{mended}```")], "failed");
    assert_eq!(user.read("README.md"), readme);
}

#[test]
fn a_file_in_another_encoding_stops_the_task_at_once_and_says_why() {
    for bytes in [&b"int n = 1; /* caf\xe9 */\n"[..], b"\xff\xfei\0n\0t\0"] {
        let (user, model) = start();
        user.write("a.c", bytes);
        model.script(Worker, ["EDIT a.c"]);
        let task = user.runs(&["Set n to 2 in a.c"], "failed");
        assert_eq!((task["reason"].text(), model.requests().len()), ("file_not_editable", 1));
        assert_has(task["summary"].text(), &["a.c", "UTF-8"]);
        assert_eq!(std::fs::read(user.project.join("a.c")).unwrap(), bytes);
    }
}

#[test]
fn a_value_at_the_end_of_a_very_long_line_is_shown_and_changed() {
    let json = format!("{{{}\"retry_limit\":3}}", (0..2000).map(|n| format!("\"k{n}\":1,")).collect::<String>());
    let replies = ["EDIT data.json", &lines("\"retry_limit\":3", "\"retry_limit\":4")];
    let (user, model, _) = run("Set retry_limit to 4", &[("data.json", &json)], &replies, "completed");
    assert_eq!(user.read("data.json"), json.replace(":3}", ":4}"));
    let first = model.asked(Worker)[0].last().to_owned();
    assert!(first.contains("\"retry_limit\":3") && first.len() < 2500, "{first}");
}

#[test]
fn a_command_can_do_the_work_and_a_later_file_sees_an_earlier_one() {
    let (user, model, _) = run(
        "Regenerate api.rs with make gen",
        &[("api.rs", "")],
        &["RUN sh -c 'echo //new >api.rs'", "Done"],
        "completed",
    );
    assert_eq!(user.read("api.rs"), "//new\n");
    assert_has(model.asked(Worker)[0].body["grammar"].text(), &["\"RUN \""]);
    let replies = ["EDIT a.rb\nEDIT b.rb", &block("def added; end\n"), &block("added\n")];
    let (_user, model, _) =
        run("Use in b.rb the function you add to a.rb", &[("a.rb", "a\n"), ("b.rb", "b\n")], &replies, "completed");
    assert_has(model.asked(Worker)[2].last(), &["def added"]);
}

#[test]
fn one_small_request_can_span_several_files() {
    let replies =
        ["CREATE login.rb\nCREATE reset.rb\nCREATE test_login.rb", "```\na\n```", "```\nb\n```", "```\nc\n```"];
    let (user, ..) = run("Add login with sessions, password reset and tests", &[("app.rb", "")], &replies, "completed");
    assert_eq!(user.sh("cat login.rb reset.rb test_login.rb"), "a\nb\nc\n");
}
