//! A model Worker's pipeline on code that really runs: the example, the candidates, and the choice among them.

use serde_json::Value;

use crate::support::model::Role::{Reviewer, Worker};
use crate::support::model::{Model, block, start};
use crate::support::{Json, User, assert_has};

const SCOPE: &str = "Kind: fix\nEDIT src/shop/words.py";
const REQUEST: &str = "singular('glass') returns 'glas'. It should be 'glass'.";
const CALLS: &str = "assert singular('glass') == 'glass'\nassert singular('cats') == 'cat'";
const OLD: &str = "    return word[:-1]\n";
const RIGHT: &str = "    return word if word.endswith('ss') else word[:-1]\n";

fn module(body: &str) -> String {
    let doc = format!(
        "    \"\"\"Drops a plural's ending.\n\n{}    >>> singular('dogs')\n    \"\"\"\n",
        "    Prose.\n".repeat(30)
    );
    let others: String = (0..80).map(|number| format!("def other_{number}(text):\n    return text\n\n\n")).collect();
    format!("{others}def singular(word):\n{doc}{body}")
}

fn candidate(body: &str) -> String {
    block(&format!("def singular(word):\n{body}"))
}

/// A package with a fault, and one attempt to mend it.
fn package() -> Option<(User, Model)> {
    let (mut user, model) = start();
    model.accept_all();
    user.set("BID_MAX_TASK_REWORKS", 0);
    user.set("BID_MAX_MANAGER_REWORKS", 0);
    user.write("src/shop/__init__.py", "");
    user.write("src/shop/words.py", module(OLD));
    user.write("CHANGES.md", "singular returns glass\n");
    user.borrow("python3").then_some((user, model))
}

fn warnings(task: &Value) -> String {
    task["warnings"].to_string()
}

#[test]
fn a_fix_that_turns_a_failing_example_is_confirmed_and_only_its_definition_is_shown() {
    let Some((user, model)) = package() else { return };
    model.script(Worker, [SCOPE, CALLS, &candidate(RIGHT)]);
    let task = user.runs(&[REQUEST, "--confirm"], "completed");
    assert_eq!((task["confirmed"].as_bool(), user.read("src/shop/words.py")), (Some(true), module(RIGHT)));
    assert_eq!(task["files"].each("path"), ["src/shop/words.py"]);
    let shown = ["(confirmed: the model's example failed", "singular('glass') should give 'glass'", "it gives 'glas'"];
    assert_has(&user.text(&["task", "status", &task.id()]), &shown);
    let asked = model.requests();
    let context = asked[0].last().rsplit_once("\n\n").unwrap().0;
    assert!(context.len() < 400 && !context.contains("other_") && !context.contains("Prose"), "{context}");
    assert!(asked.iter().all(|request| request.last().starts_with(context)), "each question extends the same context");
    assert_has(asked[3].last(), &["`singular('glass')` now gives 'glass'"]);
}

#[test]
fn a_candidate_that_crashes_or_changes_nothing_or_does_not_load_is_out() {
    let cases = [
        ("    return word if word.endswith('ss') else word[9]\n", "raises IndexError"),
        ("    return word\n", "`singular('dogs')` now gives 'dogs', where it gives 'dog' before"),
        ("    return word[0:-1]\n", "still gives 'glas'"),
        ("    return word[:-2] if word[0] == 'g' else word[:-1]\n", "gives 'gla', which is wrong"),
        ("    return re.sub('x', '', word)\n", "neither imports nor defines: re"),
        ("    return word\nreturn 1\n", "does not load: SyntaxError"),
        ("    return word[\n", "syntax error"),
        (OLD, "changed nothing"),
    ];
    for (wrong, told) in cases {
        let Some((user, model)) = package() else { return };
        model.script(Worker, [SCOPE, CALLS, &candidate(wrong), &candidate(RIGHT)]);
        assert_eq!(user.runs(&[REQUEST], "completed")["confirmed"], true);
        assert_has(model.asked(Worker)[3].last(), &[told]);
        assert_eq!(user.read("src/shop/words.py"), module(RIGHT));
    }
}

#[test]
fn a_candidate_that_changes_other_calls_gives_way_to_one_that_does_not_and_then_the_smaller_wins() {
    let Some((user, model)) = package() else { return };
    let loose = "    return word[:-1] if word[0] == 'd' else word\n";
    model.script(Worker, [SCOPE, CALLS, &candidate(loose), &candidate(RIGHT)]);
    assert_eq!(warnings(&user.runs(&[REQUEST], "completed")), "[]");
    assert_eq!(user.read("src/shop/words.py"), module(RIGHT));

    user.write("src/shop/words.py", module(OLD));
    model.script(Worker, [SCOPE, CALLS, &candidate(loose), &candidate(&format!("    word = str(word)\n{loose}"))]);
    let task = user.runs(&[REQUEST], "completed");
    assert_eq!((task["confirmed"].as_bool(), user.read("src/shop/words.py")), (Some(false), module(loose)));
    assert_has(&warnings(&task), &["`singular('cats')` now gives 'cats', where it gives 'cat' before"]);
}

#[test]
fn when_no_candidate_passes_the_task_fails_and_the_best_can_be_restored() {
    let Some((user, model)) = package() else { return };
    let (near, broken) = ("    return word[:-2]\n", block("return word[\n"));
    model.script(
        Worker,
        [SCOPE, CALLS, &candidate(near), &broken, &candidate("    return word.upper().lower()[:-3]\n")],
    );
    let task = user.runs(&[REQUEST], "failed");
    assert_eq!((task["examples"][0]["passed"].as_bool(), user.read("src/shop/words.py")), (Some(false), module(OLD)));
    let hinted = task["hint"].text().split('`').nth(1).unwrap();
    user.ok(&Vec::from_iter(hinted.split(' ').skip(1)));
    assert_eq!(user.read("src/shop/words.py"), module(near));
}

#[test]
fn an_example_that_asserts_the_fault_is_asked_for_again_and_a_wrong_one_is_outvoted_aloud() {
    let Some((user, model)) = package() else { return };
    model.script(Worker, [SCOPE, "assert singular('glass') == 'glas'", "assert singular('boss') == 'bosse'"]);
    model.script(Worker, [candidate(RIGHT), candidate(RIGHT)]);
    let task = user.runs(&["Leave words in a double s alone in singular"], "completed");
    assert_eq!((task["confirmed"].as_bool(), user.read("src/shop/words.py")), (Some(false), module(RIGHT)));
    assert_has(&warnings(&task), &["should give 'bosse'", "Two candidates agreed"]);
    assert!(model.asked(Worker)[3..].iter().all(|request| !request.last().contains("bosse")));
}

#[test]
fn the_trace_finds_the_function_behind_a_wrapper_and_the_example_cannot_write() {
    let Some((user, model)) = package() else { return };
    let wrapped = |body| {
        format!("{}\n\ndef _cut(w):\n    assert w\n    w = w.strip()\n{body}", module("    return _cut(word)\n"))
    };
    user.write("src/shop/words.py", wrapped("    return w[:-1]\n"));
    let calls = format!("assert open('made', 'w').write('x') == 2\n{CALLS}");
    let right = "    return w if w.endswith('ss') else w[:-1]\n";
    model.script(Worker, [SCOPE, &calls, &block(&format!("def _cut(w):\n    assert w\n    w = w.strip()\n{right}"))]);
    assert_eq!(user.runs(&[REQUEST], "completed")["confirmed"], true);
    let shows_helper = |at: usize| model.asked(Worker)[at].last().contains("def _cut");
    assert_eq!(([1, 2].map(shows_helper), user.has("made")), ([false, true], false));
    assert_eq!(user.read("src/shop/words.py"), wrapped(right));
}

#[test]
fn new_lines_stay_only_in_a_place_where_the_example_passes() {
    let Some((user, model)) = package() else { return };
    let steps = "    word = word.replace('-', ' ').replace('_', ' ')\n".repeat(9);
    let body = |guard| {
        format!("    if not word:\n        return word\n{steps}    short = word[:-1]\n{guard}    return short\n")
    };
    user.write("src/shop/words.py", module(&body("")));
    model.script(Worker, [SCOPE, CALLS, &block("print(word)\n"), &block("if short.endswith('s'):\n    return word\n")]);
    assert_eq!(user.runs(&[REQUEST], "completed")["confirmed"], true);
    assert_has(model.asked(Worker)[2].last(), &["only the new or changed lines"]);
    assert_eq!(user.read("src/shop/words.py"), module(&body("    if short.endswith('s'):\n        return word\n")));
}

#[test]
fn javascript_of_both_module_kinds_is_reproduced_too() {
    for (path, export) in [("index.js", "module.exports = { age };"), ("index.mjs", "export { age };")] {
        let (user, model) = start();
        model.accept_all();
        if !user.borrow("node") {
            return;
        }
        let source = |test| {
            format!("function age(n) {{\n  if ({test}) throw new TypeError('bad');\n  return n;\n}}\n{export}\n")
        };
        user.write(path, source("isNaN(n)"));
        let scope = format!("Kind: fix\nEDIT {path}");
        model.script(
            Worker,
            [&scope, "age(-1) // throws TypeError\nage(2) // => 2", &block(&source("isNaN(n) || n < 0"))],
        );
        let task = user.runs(&["age should reject a negative number"], "completed");
        assert_eq!((task["confirmed"].as_bool(), task["examples"][0]["before"].text()), (Some(true), "gives -1"));
    }
}

#[test]
fn a_javascript_call_may_start_with_the_module_and_not_with_a_method_or_a_number() {
    let function = |step| format!("module.exports = function (n) {{\n  return n + {step};\n}};\n");
    let class = |step| {
        format!(
            "function Dial() {{}}\nDial.prototype.turn = function turn(n) {{\n  return n + {step};\n}};\nmodule.exports = Dial;\n"
        )
    };
    let cases = [
        ([function(1), function(2)], "Given '200', it should make 202", "stepUp(200)", "stepUp"),
        ([class(1), class(2)], "turn(200) should make 202", "new Dial().turn(200)", "Dial"),
    ];
    for ([old, new], request, call, name) in cases {
        let (user, model) = start();
        if !user.borrow("node") {
            return;
        }
        user.write("package.json", r#"{"name": "step-up"}"#);
        user.write("index.js", old);
        model.accept_all().script(Worker, ["Kind: fix\nEDIT index.js", &format!("{call} // => 202"), &block(&new)]);
        assert_eq!(user.runs(&[request], "completed")["confirmed"], true);
        let grammar = model.asked(Worker)[1].body["grammar"].text().to_owned();
        let offers = |name: &str| grammar.contains(&format!("\"{name}\""));
        assert_eq!([name, "turn", "200"].map(offers), [true, false, false], "{grammar}");
    }
}

#[test]
fn the_likeliest_code_is_shown_beside_a_document_that_matches_better_unless_a_file_is_named() {
    for (request, shows_code) in [("Late parcels get a refund of postage", true), ("Tidy guide.md on postage", false)] {
        let (user, model) = start();
        user.write("guide.md", "# Late parcels\n\nLate parcels get a refund of postage.\n");
        user.write("fees.py", format!("def owed(postage):\n{}    return postage\n", "    postage += 0\n".repeat(3)));
        model.accept_all().script(Worker, ["Kind: question", "No", "They do."]);
        user.runs(&[request], "completed");
        let shown = model.asked(Worker)[0].conversation();
        assert_eq!((shown.contains("# Late parcels"), shown.contains("def owed")), (true, shows_code), "{shown}");
    }
}

#[test]
fn a_change_that_a_reviewer_objected_to_is_never_accepted_later() {
    let Some((mut user, model)) = package() else { return };
    user.set("BID_MAX_TASK_REWORKS", 1);
    user.configure("loop.candidates", 1);
    model
        .script(Worker, [SCOPE, CALLS, &candidate(RIGHT)].repeat(2))
        .script(Reviewer, ["REWORK\nReason: it misses 'es'"]);
    let task = user.runs(&[REQUEST, "--check", "true"], "failed");
    assert_has(task["summary"].text(), &["rejected before: it misses 'es'"]);
    assert_eq!((model.asked(Reviewer).len(), user.read("src/shop/words.py")), (1, module(OLD)));
}

#[test]
fn an_escalated_agent_is_confirmed_by_the_models_example() {
    let Some((user, model)) = package() else { return };
    user.configure("loop.candidates", 1);
    user.agent("strong", &format!("[ $RUN = 1 ] || cp '{}' src/shop/words.py", user.file("right.py", module(RIGHT))));
    model.script(Worker, [SCOPE, CALLS, &candidate("    return word[:-2]\n")]);
    let task = user.runs(&[REQUEST, "--escalate", "strong"], "completed");
    assert_eq!((task["confirmed"].as_bool(), task["steps"].each("executor")), (Some(true), vec!["strong"]));
    assert_has(&user.note("strong.2.input"), &["singular('glass') should give 'glass', and it does not"]);
}

#[test]
fn a_definition_is_found_in_each_language_among_many_files_and_beyond_its_namesakes() {
    let (user, model) = start();
    model.accept_all();
    user.sh("mkdir a; for n in $(seq 300); do echo \"the name of a type $n, which is parsed\" >a/$n.txt; done");
    let filler = |line: &str| (0..90).map(|number| line.replace('N', &number.to_string())).collect::<String>();
    let long_body = "    n += 1;\n".repeat(100);
    let cases = [
        (
            "z/a.go",
            filler("func fN() int { return 1 }\n"),
            "func (s S) Go() int {\n\treturn 1\n}\n".to_owned(),
            "Go() is off",
        ),
        ("z/a.ts", filler("function fN() { return 1; }\n"), "const toWire = () => 1;\n".into(), "toWire is off"),
        ("z/a.rs", filler("fn fN() -> u8 { 1 }\n"), format!("fn sum_up() {{\n{long_body}}}\n"), "sum_up is off"),
        ("z/a.c", filler("int fN(void) { return 1; }\n"), "int *lex(void) {\n  return 0;\n}\n".into(), "lex() is off"),
        ("z/a.sh", filler("fN() { echo one two; }\n"), "clean_up() {\n  rm x\n}\n".into(), "clean_up is off"),
        (
            "z/a.md",
            filler("# Part N\n\nSome words.\n\n"),
            "# Unreleased\n\n- A fix\n".into(),
            "Add it under Unreleased",
        ),
    ];
    for (path, others, wanted, request) in cases {
        user.write(path, format!("{others}{wanted}"));
        model.script(Worker, ["Kind: question", "No", "So it is."]);
        user.runs(&[request], "completed");
        let shown = model.asked(Worker).pop().unwrap().last().to_owned();
        assert!(shown.contains(&wanted) && shown.len() < wanted.len() + 900, "{shown}");
    }
}
