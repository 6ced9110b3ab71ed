//! What holds on one Runner holds across several.

use std::collections::BTreeSet;

use super::{runners, runners_at};
use crate::support::postgres::Database;
use crate::support::{Json, User, assert_has, eventually};

fn at_once<T: Send>(users: &[User], work: impl Fn(&User) -> T + Sync) -> Vec<T> {
    let each = users.iter().cycle().take(users.len() * 4);
    std::thread::scope(|scope| {
        Vec::from_iter(each.map(|user| scope.spawn(|| work(user)))).into_iter().map(|it| it.join().unwrap()).collect()
    })
}

#[test]
fn a_key_a_signal_and_a_states_event_count_once_whichever_runners_get_them() {
    let Some(database) = Database::start() else { return };
    let users = runners(&database, ["a", "b", "c"]);
    let registry = "variables.n = { min = 0, max = 20 }\nevent.add.set.n = 'n + 1'";
    let registry = users[0].file("registry.toml", registry);
    at_once(&users, |user| user.ok(&["state", "create", "count", &registry]));
    let flow = "step = [{ name = 'w', signal = 'go' }, { name = 'a', run = ['act', 'a'], wait_for = { state = 'count', holds = 'n == 13' } }]";
    let flow = users[0].file("flow.toml", flow);
    let ids = BTreeSet::from_iter(at_once(&users, |user| {
        user.ok(&["flow", "submit", &flow, "--managed", "--key", "once"]).id()
    }));
    assert_eq!(ids.len(), 1);
    let id = ids.first().unwrap();
    at_once(&users, |user| user.ok(&["signal", id, "go"]));
    users[1].waits_on(id, "state");
    at_once(&users, |user| user.ok(&["state", "emit", "count", "add"]));
    let others =
        Vec::from_iter(["a", "b", "c"].iter().zip(&users).filter(|(name, user)| user.status(id)["runner"] != **name));
    assert_eq!(others.len(), 2);
    std::thread::scope(|scope| {
        for (_, user) in &others {
            scope.spawn(|| user.ok(&["state", "emit", "count", "add", "--key", "last"]));
        }
    });
    users[2].proves(id, "completed");
    assert_eq!(users[0].ok(&["state", "show", "count"])["values"]["n"], 13);
    assert_eq!((users.iter().flat_map(User::acts).count(), database.entries_with("signalled")), (1, 1));
}

#[test]
fn approvals_and_budgets_are_counted_across_runners() {
    let Some(database) = Database::start() else { return };
    let users = runners(&database, ["a", "b"]);
    let keys = [("ann", &users[0]), ("ben", &users[1])]
        .map(|(name, user)| user.ok(&["approve", "keygen", name])["key"].take());
    let id = users[0].flow(&format!(
        "approvers = [{}, {}]\nstep = [{{ name = 'pay', run = ['act'], approval.need = 2 }}]",
        keys[0], keys[1]
    ));
    users[1].ends(&id, "input_required");
    users[0].ok(&["approve", &id]);
    assert_eq!(users[1].status(&id)["state"], "input_required");
    users[1].ok(&["approve", &id]);
    users[1].proves(&id, "completed");

    let grant = users[0].file("grant", users[0].text(&["grant", "--for", "team", "--tokens", "100"]));
    users.iter().for_each(|user| user.agent("codex", "thread t$RUN; finish | turn"));
    users[1].runs(&["Work", "--executor", "codex", "--grant", &grant], "completed");
    assert_has(
        &users[0].refused(&["task", "submit", "Work", "--executor", "codex", "--grant", &grant], "grant_exceeded"),
        &["110"],
    );
}

#[test]
fn a_schedule_fires_once_for_each_instant_and_goes_on_when_its_runner_is_lost() {
    let Some(database) = Database::start() else { return };
    let [a, b, c] = runners_at(database.port, ["a", "b", "c"]);
    let flow = a.file(
        "flow.toml",
        "input.at = ''\nstep = [{ name = 'a', run = ['act', { from = 'input.at' }], safety = 'idempotent' }]",
    );
    let add = ["--flow", &flow, "--cron", "* * * * * *", "--overlap", "queue", "--input", "at=time", "--managed"];
    a.ok(&[&["trigger", "add", "moves", "--anywhere"], &add[..]].concat());
    a.ok(&[&["trigger", "add", "stays"], &add[..]].concat());
    assert_eq!([&b, &c].map(|user| user.ok(&["trigger", "list"]).each("name").len()), [2, 2]);
    eventually(|| a.acts().len() > 2);
    a.ok(&["runner", "stop"]);
    eventually(|| b.acts().len() + c.acts().len() > 4);
    b.ok(&["trigger", "pause", "moves"]);
    let tasks = c.ok(&["list", "--limit", "1000"]);
    assert!(tasks.as_array().unwrap().iter().all(|task| task["trigger"] == "moves" || task["runner"] == "a"));
    let firings =
        "SELECT count(*) = count(DISTINCT convert_from(bytes, 'UTF8')::jsonb->'firing') FROM entries WHERE number = 1";
    assert_eq!(database.sql(firings), "t");
}
