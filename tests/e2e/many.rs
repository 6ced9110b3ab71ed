//! Several tasks at once: contests, batches, limits and a project's defaults.

use serde_json::json;

use crate::support::model;
use crate::support::{Json, User, assert_has, eventually};

#[test]
fn checks_rank_the_tries_and_a_reviewer_breaks_the_tie() {
    let user = User::new();
    user.agent("wrong", "echo no >answer; finish");
    user.agent("short", "echo yes >answer; finish");
    user.agent("long", "printf 'yes\\nand why\\n' >answer; finish");
    user.agent("judge", "echo 'BEST: B'; finish");
    let flags = ["--best-of", "wrong,short,long", "--reviewer", "judge", "--check", "grep -q yes answer"];
    let best = user.ok(&[&["run", "Answer"], &flags[..]].concat());
    assert_eq!(
        (best["executor"].text(), best["candidates"].each("executor")),
        ("long", vec!["long", "short", "wrong"])
    );
    assert!(!user.note("judge.1.input").contains("+no") && !user.has("answer"));
    let [_, short, wrong] = best["candidates"].each("id")[..] else { panic!() };
    assert_has(&user.text(&["task", "diff", wrong]), &["+no"]);
    assert_eq!(user.status(short)["unapplied"], true);
    user.ok(&["task", "apply", best["parent"].text()]);
    assert_eq!(user.read("answer"), "yes\nand why\n");

    let (exit, _) =
        user.json(&["run", "Answer", "--best-of", "wrong,wrong", "--reviewer", "judge", "--check", "false"]);
    assert_eq!((exit, user.launches("judge")), (5, 1));
    user.refused(&["run", "Answer", "--best-of", "short"], "invalid_request");
    user.refused(&["run", "Answer", "--best-of", "short,nobody"], "unknown_executor");
}

#[test]
fn a_contest_outlasts_the_runner_and_closes_with_its_tries() {
    let (user, model) = model::start();
    user.agent("slow", "await go-$BID_TASK_ID; echo $BID_TASK_ID >answer; finish");
    let tries = || user.ok(&["list", "--executor", "slow", "--state", "running"]);
    let start = || {
        let id = user.submit(&["Answer", "--best-of", "slow,slow"]);
        eventually(|| tries().each("id").len() == 2);
        id
    };
    user.ok(&["task", "close", &start()]);
    eventually(|| tries() == json!([]));

    model.otherwise(|_| "BEST: B".into());
    let (id, running) = (start(), tries());
    user.kill_runner();
    running.each("id").iter().for_each(|id| user.release(&format!("go-{id}")));
    assert_eq!(user.ends(&id, "completed").id(), running[0].id());
    assert_eq!(user.ok(&["list", "--executor", "slow"]).each("id").len(), 4);
}

#[test]
fn a_batch_is_queued_once_and_handled_by_several_ids() {
    let user = User::new();
    user.agent("mine", "grep -q Bad \"$NOTES/$NAME.$RUN.input\" || { touch $BID_TASK_ID; finish; }");
    user.configure("default_executor", "mine");
    user.configure("max_parallel", 1);
    let file = user.file("backlog.txt", "# Monday\nFirst\n\nBad\nThird\n");
    let submit = ["task", "submit", "--batch", &file, "--isolate", "--key", "monday"];
    let tasks = user.ok(&submit);
    let ids = tasks.each("id");
    assert_eq!((tasks.each("title"), user.ok(&submit).each("id")), (vec!["First", "Bad", "Third"], ids.clone()));
    let (exit, waited) = user.json(&[&["task", "wait"], &ids[..]].concat());
    assert_eq!((exit, waited.each("state")), (5, vec!["completed", "failed", "completed"]));
    let (exit, applied) = user.json(&["task", "apply", ids[0], "ZZZZ", ids[2]]);
    assert_eq!((exit, applied[1]["error"]["code"].text()), (1, "unknown_task"));
    assert!(user.has(ids[0]) && user.has(ids[2]));

    let unknown = user.file("backlog.yaml", "- Fine\n- {prompt: Not, executor: nobody}\n");
    user.refused(&["run", "--batch", &unknown], "unknown_executor");
    assert_eq!(user.ok(&["list"]).each("id").len(), 3);
    assert_eq!(user.ok(&["run", "--batch", &user.file("one.txt", "Fine")]).each("state"), ["completed"]);
}

#[test]
fn a_usage_limit_holds_that_executors_queue_and_no_other() {
    let user = User::new();
    let limit = r#"echo '{"type":"turn.failed","error":{"message":"429 Too Many Requests"}}'; exit 1"#;
    user.agent("codex", &format!("thread t$RUN; if [ $RUN = 1 ]; then await go; {limit}; fi; finish | turn"));
    user.agent("mine", "finish");
    let [first, second, third] = ["a", "b", "c"].map(|prompt| user.submit(&[prompt, "--executor", "codex"]));
    user.release("go");
    assert_eq!(user.ends(&first, "needs_recovery")["reason"], "usage_limit");
    user.runs(&["Other", "--executor", "mine"], "completed");
    user.kill_runner();
    assert_eq!(user.waits_on(&third, "limit")["waiting_on"]["met_by"], first.as_str());
    assert_eq!(user.launches("codex"), 1);
    user.ok(&["task", "recover", &first]);
    assert_eq!(user.ok(&["task", "wait", &first, &second, &third]).each("state"), ["completed"; 3]);
}

#[test]
fn a_task_chooses_its_model_and_its_chain_keeps_it() {
    let user = User::new();
    user.agent("codex", "thread t1; finish | turn");
    user.agent("mine", "finish");
    let id = user.runs(&["Work", "--executor", "codex", "--model", "tiny"], "completed").id();
    user.ends(&user.ok(&["task", "send", &id, "More"]).id(), "completed");
    user.runs(&["Work", "--executor", "codex"], "completed");
    assert_eq!([1, 2, 3].map(|run| user.note(&format!("codex.{run}.arguments")).contains("tiny")), [true, true, false]);
    user.refused(&["run", "Work", "--executor", "mine", "--model", "tiny"], "invalid_request");
}

#[test]
fn a_project_sets_harmless_defaults_only() {
    let user = User::new();
    user.agent("codex", "thread t1; touch made; finish | turn");
    user.write(".bid.toml", "isolate = true\nexecutor = 'codex'\nprotect = ['tests/']\n");
    let task = user.runs(&["Work"], "completed");
    assert_eq!((&task["unapplied"], &task["protect"], user.has("made")), (&json!(true), &json!(["tests/"]), false));
    user.commit_all();
    user.sh("mkdir sub");
    assert_eq!(user.runs(&["Work", "--dir", "sub"], "completed")["unapplied"], true);
    user.runs(&["Work", "--in-place"], "completed");
    assert!(user.has("made"));
    user.configure("default_executor", "codex");
    for wider in ["permission = 'full'", "executor = 'hermes'"] {
        user.write(".bid.toml", wider);
        user.refused(&["run", "Work"], "invalid_config");
    }
}
