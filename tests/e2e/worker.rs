//! What a model Worker is shown, and what it may do to files.

use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{Reply, start, write};
use crate::support::{Json, assert_has};

#[test]
fn the_worker_is_shown_the_file_that_the_request_is_about() {
    let (user, model) = start();
    user.write("deep/messages.po", "\u{feff}a\r\nThnaks a lot\r\nb");
    user.write("other.txt", "unrelated words");
    user.sh("chmod 755 deep/messages.po");
    let replace = "REPLACE deep/messages.po\nThnaks\n---REPLACE_WITH---\nThanks\nEND REPLACE";
    model.script(Worker, [replace]);
    user.runs(&["Correct `Thnaks a lot`"], "completed");
    let first = model.asked(Worker)[0].conversation();
    assert!(first.contains("a\nThnaks a lot\nb") && !first.contains("unrelated"), "{first}");
    assert_eq!(user.read("deep/messages.po"), "\u{feff}a\r\nThanks a lot\r\nb");
    user.sh("test -x deep/messages.po");
}

#[test]
fn a_worker_going_round_in_a_cycle_is_reset_once_and_then_ended() {
    let (mut user, model) = start();
    for (name, value) in [("BID_REPEAT_ACTION_LIMIT", 3), ("BID_MAX_TASK_REWORKS", 0), ("BID_MAX_MANAGER_REWORKS", 0)] {
        user.set(name, value);
    }
    user.sh("echo 1 >a; echo 2 >b");
    model.script(Worker, ["READ a", "READ b"].into_iter().cycle().take(30));
    let task = user.runs(&["Improve things"], "failed");
    assert_has(task["summary"].text(), &["stalled"]);
    let openings = model.requests().iter().filter(|request| request.body["messages"][2].is_null()).count();
    assert_eq!((openings, model.requests().len()), (2, 6));
}

#[test]
fn paths_stay_inside_the_project_and_away_from_git() {
    let (user, model) = start();
    user.sh("mkdir .git ../outside; echo secret >../outside/key; ln -s ../outside link; ln -s .git repo");
    let escapes = ["../outside/x", "link/x", ".git/config", "repo/config"].map(|path| write(path, "x\n"));
    model.script(Worker, [escapes[1].clone() + &escapes[3] + "READ link/key", escapes[0].clone(), escapes[2].clone()]);
    model.script(Worker, [write("a.txt", "x\n")]);
    user.runs(&["Create a.txt"], "completed");
    assert_eq!(user.sh("ls .git ../outside"), "../outside:\nkey\n\n.git:\n");
    assert!(!model.asked(Worker)[3].conversation().contains("secret"));
}

#[test]
fn a_cut_off_placeholder_or_runaway_reply_never_replaces_a_file() {
    let (user, model) = start();
    user.write("a.txt", "one\ntwo\n");
    let (cut_off, placeholder) = (write("a.txt", "cut\n"), write("a.txt", "ONE\n# ... rest of the file\n"));
    model.script(Worker, [Reply::CutOff(cut_off), placeholder.into(), Reply::Endless("again and again ", 0)]);
    model.script(Worker, [write("a.txt", "ONE\ntwo\n")]);
    let task = user.runs(&["Capitalise the first line of a.txt"], "completed");
    assert_eq!(user.read("a.txt"), "ONE\ntwo\n");
    assert_eq!(user.text(&["task", "logs", &task.id()]).matches("modified a.txt").count(), 1);
}

#[test]
fn a_command_inside_reasoning_is_never_executed() {
    let (user, model) = start();
    model.be_plain();
    let thought = "RUN touch thought\n";
    model.script(Worker, [Reply::Reasoning(thought.into()), format!("<think>\n{thought}</think>").into()]);
    model.script(Worker, [write("a.txt", "END WRITE\nRUN touch content\n")]);
    user.runs(&["Create a.txt"], "completed");
    assert_eq!(user.sh("ls; cat a.txt"), "a.txt\nEND WRITE\nRUN touch content\n");
}

#[test]
fn a_file_written_back_unchanged_is_asked_for_line_by_line() {
    let (user, model) = start();
    user.write("a.txt", "one\ntwo\n");
    model.script(Worker, ["```\none\ntwo\n```", "PLAN: it\nREPLACE a.txt\ntwo\n---REPLACE_WITH---\n2\nEND REPLACE"]);
    user.runs(&["Use a digit for two in a.txt"], "completed");
    let second = &model.asked(Worker)[1];
    assert_has(second.last(), &["That changed nothing"]);
    assert_has(second.body["grammar"].text(), &[r#"l1 ::= "two\n""#]);
    assert_eq!(user.read("a.txt"), "one\n2\n");
}

#[test]
fn a_second_attempt_is_shown_each_further_file_alone() {
    let (user, model) = start();
    user.sh("echo first >a.txt; echo second >b.txt");
    let attempt = ["PLAN: it\nFILES: a.txt, b.txt", "```\nFIRST\n```", "```\nSECOND\n```"];
    model.script(Worker, attempt.repeat(2)).script(crate::support::model::Role::Reviewer, ["REWORK\nReason: no"]);
    user.runs(&["Use capitals in a.txt and b.txt"], "completed");
    let has_other = |at: usize| model.asked(Worker)[at].conversation().to_lowercase().contains("first");
    assert_eq!(([2, 5].map(has_other), user.read("b.txt").as_str()), ([true, false], "SECOND\n"));
}

#[test]
fn a_long_file_is_shown_in_part_and_only_a_unique_match_is_replaced() {
    let (user, model) = start();
    let long: String = (0..500).map(|number| format!("job_{number}:\r\n  size: 1\r\n")).collect();
    user.write("jobs.yaml", &long);
    let replace = |old: &str| format!("REPLACE jobs.yaml\n{old}: 1\n---REPLACE_WITH---\n{old}: 2\nEND REPLACE");
    model.script(Worker, [write("jobs.yaml", "job_77: 2\n"), replace("  size"), replace("job_77:\n  size")]);
    user.runs(&["Give job_77 in jobs.yaml a size of 2"], "completed");
    assert!(model.asked(Worker)[0].last().len() < 1000);
    assert_has(model.asked(Worker)[2].last(), &["more than once"]);
    assert_eq!(user.read("jobs.yaml"), long.replace("job_77:\r\n  size: 1", "job_77:\r\n  size: 2"));
    model.script(Worker, [replace("  size")]);
    user.runs(&["Give job_78 in jobs.yaml a size of 2"], "completed");
    assert_has(&user.read("jobs.yaml"), &["job_78:\r\n  size: 2\r\njob_79:\r\n  size: 1"]);
}

#[test]
fn a_long_file_that_was_edited_in_part_is_still_never_replaced_by_a_fragment() {
    let (user, model) = start();
    let long: String = (0..500).map(|number| format!("def job_{number}():\n    return 1\n")).collect();
    user.write("jobs.txt", &long);
    let replace = |old, new| format!("REPLACE jobs.txt\nreturn {old}\n---REPLACE_WITH---\nreturn {new}\nEND REPLACE");
    let fragment = write("jobs.txt", "def job_77():\n    return 3\n");
    model.script(Worker, [replace(1, 2), "PLAN: it\nFILES: jobs.txt".into(), fragment, replace(2, 3)]);
    user.runs(&["Make job_77 in jobs.txt return 3", "--check", "grep -q 'return 3' jobs.txt"], "completed");
    let asked = model.asked(Worker);
    assert!(!asked[0].last().contains("job_0"));
    assert_has(asked[1].last(), &["job_77():\n    return 2"]);
    assert_has(asked[2].last(), &["REPLACE jobs.txt"]);
    assert_eq!(user.read("jobs.txt"), long.replace("job_77():\n    return 1", "job_77():\n    return 3"));
}

#[test]
fn an_edit_that_does_not_parse_is_refused_with_the_parsers_words() {
    let (user, model) = start();
    if !["python3", "node"].iter().all(|program| user.borrow(program)) {
        return;
    }
    let cases = [
        ("a.py", "def f():\nreturn 1\n", "open('ran', 'w')\n", "line 2: expected an indented block"),
        ("a.js", "let x = ;\n", "export const x = 1;\n", "SyntaxError"),
        ("a.sh", "if true; then\n", "touch ran\n", "syntax error"),
        ("a.json", "{\"a\": 1,}\n", "{}\n", "line 1 column 9"),
        ("a.rs", "fn f() {\n", "fn f() {}\n", "never closed"),
    ];
    for (path, broken, sound, complaint) in cases {
        model.script(Worker, [write(path, broken), write(path, sound)]);
        user.runs(&[&format!("Create {path}")], "completed");
        assert_has(model.asked(Worker).last().unwrap().last(), &[complaint]);
        assert_eq!(user.read(path), sound);
    }
    assert!(!user.has("ran"));
}

#[test]
fn a_dialect_that_the_parser_does_not_know_can_still_be_written() {
    let (user, model) = start();
    user.write("old.json", "// note\n{}\n");
    let commented = |path| write(path, "// note\n[]\n");
    model.script(Worker, [commented("old.json")]).script(Worker, ["new.json"; 5].map(commented));
    user.runs(&["Make old.json a list"], "completed");
    user.runs(&["Create new.json"], "completed");
    assert_eq!(user.sh("cat *.json"), "// note\n[]\n".repeat(2));
}

#[test]
fn tests_that_the_request_protects_cannot_be_edited() {
    let (user, model) = start();
    user.sh("echo old >a.txt; echo strict >test_a.txt");
    let weaken = "REPLACE test_a.txt\nstrict\n---REPLACE_WITH---\nlax\nEND REPLACE";
    model.script(Worker, [weaken.into(), write("a.txt", "new\n")]);
    user.runs(&["Fix a.txt. Do not change the tests."], "completed");
    assert_eq!(user.sh("cat *"), "new\nstrict\n");
}

#[test]
fn renaming_a_term_in_one_file_makes_the_others_owed() {
    let (user, model) = start();
    user.sh("echo old_name | tee a.txt >b.txt");
    model.script(Worker, ["PLAN: it\nFILES: a.txt", "```\nnew_name\n```", "```\nnew_name\n```"]);
    user.runs(&["Rename old_name to new_name"], "completed");
    assert_eq!(user.sh("cat *"), "new_name\nnew_name\n");
}

#[test]
fn an_earlier_items_fault_is_mended_from_a_fresh_sample_when_its_repair_changes_nothing() {
    let (user, model) = start();
    let block = |text: &str| format!("```\n{text}\n```");
    model.script(
        Worker,
        [block("faulty"), block("b"), "PLAN: it\nFILES: a.txt".into(), block("faulty"), block("sound")],
    );
    user.runs(
        &["1. a.txt: the first\n2. b.txt: the second", "--check", "test -e b.txt && grep -q sound a.txt"],
        "completed",
    );
    let fresh = model.asked(Worker)[4].conversation();
    assert!(fresh.contains("now:\na.txt: the first") && !fresh.contains("faulty"), "{fresh}");
}

#[test]
fn a_repair_is_checked_before_an_unchanged_file_is_asked_for_again_and_one_in_vain_gives_way_to_a_fresh_sample() {
    for (repair, calls) in [("sound", 5), ("faulty, with a comment", 7)] {
        let (user, model) = start();
        let block = |text: &str| format!("```\n{text}\n```");
        model.script(Worker, [block("faulty"), block("b"), "PLAN: it\nFILES: a.txt, b.txt".into()]);
        model.script(Worker, [repair, "b", "sound", "b"].map(block));
        let check = "test -e b.txt && grep -q sound a.txt";
        user.runs(&["1. a.txt: the first\n2. b.txt: the second", "--check", check], "completed");
        let asked = model.asked(Worker);
        assert_eq!(asked.len(), calls);
        assert!(asked.get(5).is_none_or(|fresh| !fresh.conversation().contains("faulty")));
    }
}

#[test]
fn an_item_that_breaks_checks_that_had_passed_answers_for_it_at_once() {
    let (user, model) = start();
    model.script(
        Worker,
        [("a", "x"), ("b", "poison"), ("b", "x"), ("c", "x")]
            .map(|(name, text)| write(&format!("{name}.txt"), &format!("{text}\n"))),
    );
    user.runs(&["1. a.txt: 1\n2. b.txt: 2\n3. c.txt: 3", "--check", "! grep -qr poison ."], "completed");
    assert_has(model.asked(Worker)[2].last(), &["exited with 1"]);
}

#[test]
fn passing_checks_outrank_a_reviewer_on_the_same_model_after_one_objection() {
    let (user, model) = start();
    model.script(Worker, [write("a.txt", "1\n"), write("a.txt", "2\n")]).script(Reviewer, ["REWORK\nReason: taste"; 2]);
    user.runs(&["Create a.txt", "--check", "test -e a.txt"], "completed");
    assert_eq!(model.asked(Reviewer).len(), 1);
}

#[test]
fn files_that_do_not_fit_the_context_are_shown_more_sparingly() {
    let (user, model) = start();
    user.configure("executor.local.context_tokens", 1500);
    ["a", "b"]
        .iter()
        .for_each(|name| user.write(&format!("{name}.txt"), format!("{}{name}\n", "some words\n".repeat(350))));
    model.script(Worker, ["REPLACE a.txt\nwords\na\n---REPLACE_WITH---\nb\nEND REPLACE"]);
    user.runs(&["End a.txt like b.txt"], "completed");
    assert!(model.requests().iter().all(|request| request.conversation().len() < 4 * 1500));
}

#[test]
fn python_that_uses_a_name_that_it_never_defines_is_refused() {
    let (user, model) = start();
    if !user.borrow("python3") {
        return;
    }
    let code = "def top(rows: List, *rest):\n    return [math.floor(row) for row in rows], rest, __file__, len\n";
    let sound = format!("import math\nfrom typing import List\n{code}");
    model.script(Worker, [write("a.py", code), write("a.py", &sound)]);
    user.runs(&["Create a.py"], "completed");
    assert_has(model.asked(Worker)[1].last(), &["nor defines: List, math.", "`from typing import List`"]);
    assert_eq!(user.read("a.py"), sound);

    model.script(Worker, [write("c.py", "top([])\n"), write("c.py", "from a import top\ntop([])\n")]);
    user.runs(&["Create c.py"], "completed");
    assert_has(model.asked(Worker)[3].last(), &["lacks this line: `from a import top`"]);

    // What was undefined before is given from outside, and a rename may take several replacements.
    user.write("b.py", "def old():\n    return injected\nold()\n");
    let replace = |old, new| format!("REPLACE b.py\n{old}\n---REPLACE_WITH---\n{new}\nEND REPLACE\n");
    let renamed = "def new():\n    return injected\nnew()\n";
    model.script(Worker, [replace("def old", "def new") + &replace("old()", "new()")]);
    user.runs(&["Give b.py better names"], "completed");
    assert_eq!(user.read("b.py"), renamed);
    model.script(Worker, [write("b.py", &renamed.repeat(2))]);
    user.runs(&["Double b.py"], "completed");
}

#[test]
fn an_example_in_the_item_is_pointed_out_when_its_file_is_asked_for() {
    let (user, model) = start();
    model.script(Worker, ["```\nx\n```"; 2]);
    user.runs(&["1. a.txt: the title\n2. b.txt: the date, like `3 May`"], "completed");
    let is_pointed_out = |at: usize| model.asked(Worker)[at].last().contains("format of `3 May`");
    assert_eq!([0, 1].map(is_pointed_out), [false, true]);
}

#[test]
fn a_fault_in_no_named_file_is_not_to_be_mended_in_its_test() {
    let (user, model) = start();
    user.sh("echo 'greet hullo' >code.txt; echo 'greet hello' >test_code.txt");
    model.script(Worker, ["PLAN: it\nFILES: code.txt", "```\ngreet hello\n```"]);
    user.runs(&["Fix how we greet"], "completed");
    let first = &model.asked(Worker)[0];
    assert_has(first.last(), &["test_code.txt:"]);
    assert_has(first.body["grammar"].text(), &["\npath ::= \"code.txt\"\n"]);
}

#[test]
fn a_rewrite_that_loses_a_setting_is_asked_for_afresh_and_then_made_good() {
    let (user, model) = start();
    user.write("a.ini", "; bytes\nsize = 1\nport = 2\n");
    model.script(Worker, ["```\nport = 3\n```", "```\nsize = 1\nport = 3\n```"]);
    user.runs(&["Use port 3 in a.ini"], "completed");
    let asked = model.asked(Worker);
    assert_has(asked[0].last(), &["Change a.ini to do this: Use port 3"]);
    assert_has(asked[1].last(), &["gone:\n```\n; bytes\nsize = 1\n```"]);
    assert!(!asked[1].conversation().contains("port = 3"));
    assert_eq!(user.read("a.ini"), "size = 1\nport = 3\n");
    model.script(Worker, ["```\nport = 4\n```", "```\nport = 4\n```"]);
    user.runs(&["Use port 4 in a.ini"], "completed");
    assert_eq!(user.read("a.ini"), "size = 1\nport = 4\n");
    model.script(Worker, [write("a.ini", "port = 3\n")]);
    user.runs(&["Keep only the port in a.ini"], "completed");
    assert_eq!(user.read("a.ini"), "port = 3\n");
}

#[test]
fn a_file_is_deleted_by_rule_after_the_other_work_and_can_be_had_back() {
    let (user, model) = start();
    user.sh("echo 1 >a.txt; echo 2 >b.txt");
    model.script(Worker, ["PLAN: it\nFILES: b.txt", "```\n2\n1\n```"]);
    user.runs(&["Append a.txt to b.txt, and delete a.txt"], "completed");
    assert_has(model.asked(Worker)[0].last(), &["a.txt:\n```\n1"]);
    assert_eq!(user.sh("ls; cat *"), "b.txt\n2\n1\n");
    let task = user.runs(&["Delete b.txt."], "completed");
    assert_eq!((user.sh("ls").as_str(), model.asked(Worker).len()), ("", 2));
    user.ok(&["task", "undo", &task.id()]);
    assert_eq!(user.read("b.txt"), "2\n1\n");
}

#[test]
fn a_file_is_renamed_by_rule_and_those_that_refer_to_it_are_owed() {
    let (user, model) = start();
    user.sh("echo 1 >a.txt; chmod +x a.txt; echo see a.txt | tee index.md >list.md");
    model.script(Worker, ["PLAN: it\nFILES: list.md", "```\nsee old/b.txt\n```", "```\nsee old/b.txt\n```"]);
    user.runs(&["Move a.txt to old/b.txt"], "completed");
    assert_has(model.asked(Worker)[0].last(), &["old/b.txt:\n```\n1"]);
    assert_eq!(user.sh("test -x old/b.txt && ! test -e a.txt && cat *.md"), "see old/b.txt\n".repeat(2));
}

#[test]
fn a_fault_that_the_request_does_not_place_is_first_shown_by_the_checks() {
    let (user, model) = start();
    user.sh("echo bad >deep.txt; for n in 1 2 3 4 5; do echo other >$n.txt; done");
    model.script(Worker, ["PLAN: it\nFILES: deep.txt", "```\ngood\n```"]);
    user.runs(&["It is broken", "--check", "! grep -r bad ."], "completed");
    assert_has(model.asked(Worker)[0].last(), &["deep.txt:bad", "deep.txt:\n```\nbad"]);
    assert!(model.asked(Reviewer).is_empty());
}

#[test]
fn a_stray_list_of_files_gives_way_to_the_file_that_the_plan_speaks_of() {
    for stray in ["Add", "other.txt"] {
        let (user, model) = start();
        user.sh("echo welcome >greeting.txt; echo x >other.txt");
        model.script(Worker, [format!("PLAN: Edit the greeting.\nFILES: {stray}"), "```\nwelcome!\n```".into()]);
        user.runs(&["Make our welcome louder"], "completed");
        assert_eq!(user.sh("cat *"), "welcome!\nx\n");
    }
}

#[test]
fn the_request_is_not_taken_as_a_files_new_text() {
    let (user, model) = start();
    user.write("a.md", "Get 1.0\n");
    model.script(Worker, ["```\nGo to version 2.0 in a.md\n```", "```\nGet 2.0\n```"]);
    user.runs(&["Go to version 2.0 in a.md"], "completed");
    assert_eq!(user.read("a.md"), "Get 2.0\n");
    assert!(!model.asked(Worker)[1].conversation().contains("to do this"));
}

#[test]
fn a_failed_assertion_shows_the_code_that_it_calls() {
    let (user, model) = start();
    user.write("maths.c", "static int twice(int n) {\n  return n;\n}\n");
    user.write("maths_test.c", "assert(twice(1) == 2);\n");
    user.write("check.sh", "grep -q 2 maths.c || { cat maths_test.c; exit 1; }\n");
    model.script(Worker, ["PLAN: it\nFILES: maths.c", "```\nint twice(int n) { return 2 * n; }\n```"]);
    user.runs(&["A test fails", "--check", "sh check.sh"], "completed");
    assert_has(model.asked(Worker)[0].last(), &["maths.c:\n```\nstatic int twice"]);
}

#[test]
fn a_file_that_only_an_afterthought_names_is_written_after_the_main_work() {
    let (user, model) = start();
    user.sh("echo 'timeout 1' >net.txt; echo Notes >README.md; echo x >other.txt");
    model.script(Worker, ["PLAN: it\nFILES: net.txt", "```\ntimeout 2\n```", "```\nNotes: 2\n```"]);
    user.runs(&["Double the timeout, and mention it in the README"], "completed");
    assert_has(model.asked(Worker)[0].last(), &["net.txt:\n```\ntimeout 1"]);
    assert_eq!(user.sh("cat net.txt README.md"), "timeout 2\nNotes: 2\n");
}

#[test]
fn an_existing_file_is_shown_before_it_is_asked_for() {
    let (user, model) = start();
    user.sh("echo welcome >a.txt; echo quiet >volume.txt");
    model.script(Worker, ["PLAN: Raise the volume.\nFILES: volume.txt", "```\nloud\n```"]);
    user.runs(&["Make our welcome louder"], "completed");
    assert_has(model.asked(Worker)[1].last(), &["volume.txt:\n```\nquiet", "the whole new volume.txt"]);
}

#[test]
fn the_section_that_an_item_names_is_pointed_out() {
    let (user, model) = start();
    user.write("a.md", "## New\n## Old\n");
    model.script(Worker, ["```\n## New\nhi\n## Old\n```"]);
    user.runs(&["Say hi under New in a.md"], "completed");
    assert_has(model.asked(Worker)[0].last(), &["belongs under `## New`, before `## Old`"]);
}
