//! Revoking a grant, and ladders.

use serde_json::Value;

use crate::questions::PERMISSION;
use crate::support::chat::{Chat, says};
use crate::support::{BIDCTL, Json, User, assert_has, eventually};
use crate::sweep::crashing_runner;

const CHECK: &str = "test -e made";

impl User {
    /// Of its three rungs, the second adds the executor `wide`.
    fn with_ladder(promote_after: &str) -> Self {
        let user = Self::new();
        user.agent("narrow", "touch made; finish");
        user.agent("wide", "touch made; finish");
        user.agent("idle", "finish");
        let rungs = [
            &["--executor=narrow", "--executor=idle"][..],
            &["--executor=narrow", "--executor=idle", "--executor=wide"],
        ];
        let (low, high, root) = (user.grant("low", rungs[0]), user.grant("high", rungs[1]), user.grant("root", &[]));
        let terms = [
            "--from",
            &root,
            "--rung",
            &low,
            "--rung",
            &high,
            "--rung",
            &high,
            "--promote-after",
            promote_after,
            "--check",
            CHECK,
        ];
        user.ok(&[&["grant", "ladder", "trust"], &terms[..]].concat());
        user
    }

    #[track_caller]
    fn climbs(&self, executor: &str, state: &str) -> Value {
        self.runs(&["Make it", "--executor", executor, "--ladder", "trust", "--isolate"], state)
    }

    fn standing(&self) -> (u64, u64) {
        let ladder = self.ok(&["grant", "show", "trust"]);
        (ladder["rung"].as_u64().unwrap(), ladder["streak"].as_u64().unwrap())
    }
}

#[test]
fn a_revocation_binds_all_below_it_from_their_next_claim() {
    let user = User::with_acts();
    let source = "step = [{ name = 'one', run = ['sh', '-c', 'await go; act one'], undo = { run = ['act', 'undo'] } },
        { name = 'two', run = ['act', 'two'] }]";
    let flow = user.file("flow.toml", source);
    let root = user.grant("root", &["--effects", &flow]);
    let (child, other) = (user.grant("child", &["--from", &root]), user.grant("other", &["--effects", &flow]));
    let id = user.ok(&["flow", "submit", &flow, "--grant", &child]).id();
    user.reached("go");
    let current = user.text(&["audit", "evidence", "--grant", &child]);
    user.ok(&["grant", "revoke", &root, "--reason", "leaked"]);
    user.kill_runner();
    user.release("go");
    user.proves(&id, "failed");
    assert_eq!(user.acts(), ["one", "undo"]);
    assert_has(&user.refused(&["flow", "submit", &flow, "--grant", &child], "grant_exceeded"), &["revoked", "leaked"]);
    user.refused(&["grant", "--from", &child], "grant_exceeded");
    assert_has(&user.text(&["grant", "show", &child]), &["Not in force", "leaked"]);
    user.proves(&user.ok(&["flow", "submit", &flow, "--grant", &other]).id(), "completed");

    assert_eq!(user.verify(&current).0, 0);
    let (key, since) = (user.root.join("bid.pub"), user.file("now", user.text(&["audit", "checkpoint"])));
    let verify = ["audit", "verify", &user.file("old", &current), "--key", key.to_str().unwrap(), "--since", &since];
    user.refused(&verify, "verification_failed");
    assert_has(
        user.verify(user.text(&["audit", "evidence", "--grant", &child])).1["error"]["message"].text(),
        &["not current"],
    );
}

#[test]
fn an_agent_under_a_revoked_grant_is_not_launched_again() {
    let user = User::new();
    user.ok(&["state", "create", "s", &user.file("s.toml", "variables.on = 'bool'\nevent.start.set.on = 'true'")]);
    user.agent(
        "mine",
        &format!("await go; {BIDCTL} state emit s start 2>$NOTES/said; [ $RUN = 2 ] && touch made; finish"),
    );
    let grant = user.grant("g", &["--effect=s.start"]);
    let id = user.submit(&["Work", "--executor=mine", "--grant", &grant, "--check=test -e made"]);
    user.reached("go");
    user.ok(&["grant", "revoke", &grant]);
    user.release("go");
    let task = user.ends(&id, "failed");
    assert_eq!((task["reason"].text(), user.launches("mine")), ("grant_revoked", 1));
    assert_has(&user.note("said"), &["revoked"]);
    assert_eq!(user.ok(&["state", "show", "s"])["values"]["on"], false);
    user.refused(&["task", "retry", &id], "wrong_state");
    assert_has(&task["next"].to_string(), &["--grant FILE"]);
    user.ends(&user.ok(&["task", "handoff", &id, "Go on", "--grant", &user.grant("new", &[])]).id(), "completed");
}

#[test]
fn a_step_that_was_held_when_its_grant_was_revoked_never_goes() {
    let user = User::new();
    let registry =
        "variables = { open = 'bool', sent = 'bool' }\nevent.open.set.open = 'true'\nevent.send.set.sent = 'true'";
    user.ok(&["state", "create", "s", &user.file("s.toml", registry)]);
    let source = "step = [{ name = 'a', run = ['sh', '-c', 'exit 75'] },
        { name = 'b', after = [], emit = 's.send', wait_for = { state = 's', holds = 'open' } }]";
    let flow = user.file("flow.toml", source);
    let grant = user.grant("g", &["--effects", &flow, "--effect=s.send"]);
    let id = user.ends(&user.ok(&["flow", "submit", &flow, "--grant", &grant]).id(), "needs_recovery").id();
    user.ok(&["grant", "revoke", &grant]);
    user.ok(&["state", "emit", "s", "open"]);
    user.ok(&["task", "recover", &id, "--happened"]);
    assert_eq!(user.proves(&id, "failed")["reason"], "grant_revoked");
    assert_eq!(user.ok(&["state", "show", "s"])["values"]["sent"], false);
}

#[test]
fn a_revoked_ladder_stays_revoked() {
    for by_rung in [false, true] {
        let user = User::with_ladder("2");
        user.agent("narrow", &format!("await go; {BIDCTL} run More --executor wide; finish"));
        let id = user.submit(&["Make it", "--executor=narrow", "--ladder=trust"]);
        user.reached("go");
        user.ok(&["grant", "revoke", if by_rung { "../low" } else { "trust" }]);
        user.release("go");
        user.ends(&id, "failed");
        user.ok(&["grant", "flag", "trust", "--reason", "to get a new grant"]);
        let refusal =
            user.refused(&["task", "submit", "Again", "--executor=narrow", "--ladder=trust"], "grant_exceeded");
        assert_has(&refusal, &["revoked"]);
    }
}

#[test]
fn closing_a_task_hides_nothing_and_a_denial_counts_after_a_retry_too() {
    let user = User::with_ladder("2");
    user.climbs("narrow", "completed");
    user.agent("idle", &format!("{BIDCTL} task close $BID_TASK_ID"));
    user.climbs("idle", "closed");
    assert_eq!(user.standing(), (1, 0));
    user.agent("idle", &format!("[ $RUN = 2 ] && exit 1; {PERMISSION}"));
    let id = user.climbs("idle", "failed").id();
    (0..2).for_each(|_| drop(user.climbs("narrow", "completed")));
    assert_eq!(user.standing(), (2, 0));
    user.ok(&["task", "retry", &id]);
    user.ends(&id, "input_required");
    user.ok(&["task", "respond", &id, "deny"]);
    user.ends(&id, "failed");
    eventually(|| user.standing() == (1, 0));
}

#[test]
fn a_rung_whose_budget_is_overshot_resets_its_ladder() {
    let user = User::new();
    Chat::for_user(&user, "anthropic", |_| says("Done."));
    let [small, root] = ["1", "1000000"].map(|tokens| user.grant(tokens, &["--tokens", tokens, "--effect=a"]));
    user.ok(&["grant", "ladder", "trust", "--from", &root, "--rung", &small, "--rung", &root]);
    let tools = user.file("tools.toml", "effect = [{ name = 'a', run = ['true'] }]");
    for _ in 0..2 {
        let task = user.runs(&["Say so", "--tools", &tools, "--ladder=trust"], "completed");
        assert!(task["usage"]["input_tokens"].as_u64() > Some(1), "{task}");
        assert_has(user.ok(&["grant", "show", "trust"])["last_reset"].text(), &["budget"]);
    }
}

#[test]
fn confirmed_work_climbs_and_a_flag_takes_the_wider_grant_back() {
    let user = User::with_ladder("2");
    let wide = ["task", "submit", "Make it", "--executor=wide", "--ladder=trust"];
    user.refused(&wide, "grant_exceeded");
    user.refused(
        &["task", "submit", "Make it", "--executor=narrow", "--ladder=trust", "--check=true"],
        "invalid_request",
    );
    user.climbs("narrow", "completed");
    assert_eq!(user.standing(), (1, 1));
    user.climbs("idle", "failed");
    assert_eq!(user.standing(), (1, 0));
    (0..2).for_each(|_| drop(user.climbs("narrow", "completed")));
    assert_eq!(user.standing(), (2, 0));
    assert_eq!(user.proven(&user.climbs("wide", "completed").id())["grant"].as_array().unwrap().len(), 3);

    let earned = user.file("earned", user.ok(&["grant", "show", "trust"])["grant"].to_string());
    user.ok(&["grant", "flag", "trust", "--reason", "it lied"]);
    assert_eq!(user.standing(), (1, 0));
    user.refused(&wide, "grant_exceeded");
    let reused = ["task", "submit", "Make it", "--executor=wide", "--grant", &earned];
    assert_has(&user.refused(&reused, "grant_exceeded"), &["was reset", "it lied"]);
    user.refused(&["grant", "show", "nothing"], "unknown_ladder");
}

#[test]
fn a_task_cannot_promote_itself_and_asking_for_more_resets_its_ladder() {
    let user = User::with_ladder("1");
    user.climbs("narrow", "completed");
    user.agent("outside", "finish");
    let tries = format!("{BIDCTL} run Again --executor narrow --ladder trust; {BIDCTL} run More --executor outside");
    user.agent("wide", &format!("({tries}) >$NOTES/said 2>&1; touch made; finish"));
    assert_eq!(user.climbs("wide", "failed")["reason"], "grant_revoked");
    assert_has(&user.note("said"), &["only the user puts a task on a ladder", "executor outside"]);
    assert_eq!(user.standing(), (1, 0));
    assert_has(user.ok(&["grant", "show", "trust"])["last_reset"].text(), &["more than its grant"]);
}

#[test]
fn rungs_must_nest() {
    let user = User::new();
    let [small, large] = ["10", "20"].map(|tokens| user.grant(tokens, &["--tokens", tokens]));
    for [root, low, high] in [[&large, &large, &small], [&small, &small, &large]] {
        user.refused(&["grant", "ladder", "l", "--from", root, "--rung", low, "--rung", high], "grant_exceeded");
    }
}

#[test]
fn killed_around_any_write_a_promotion_climbs_one_rung() {
    let mut kills = 0;
    for point in 1.. {
        let user = User::with_ladder("1");
        user.ok(&["runner", "stop"]);
        let mut runner = crashing_runner(&user, point);
        let submit = ["task", "submit", "Make it", "--executor=narrow", "--ladder=trust", "--isolate", "--key=k"];
        user.json(&submit);
        let is_counted = || user.json(&["grant", "show", "trust"]).1["rung"] == 2;
        eventually(|| runner.0.try_wait().unwrap().is_some() || is_counted());
        if runner.0.try_wait().unwrap().is_none() {
            break;
        }
        kills += 1;
        user.ends(&user.ok(&submit).id(), "completed");
        assert_eq!(user.standing(), (2, 0), "{point}");
    }
    assert!(kills > 10, "{kills}");
}
