//! Making a store, importing into one, and what is refused.

use std::fs;

use serde_json::Value;

use super::runners;
use crate::support::postgres::{Database, PASSWORD, url};
use crate::support::{Json, User, assert_has, eventually};

fn findings(user: &User) -> String {
    let report = user.json(&["doctor"]).1;
    let is_about_the_store = |check: &&Value| ["store", "journal"].contains(&check["name"].text());
    report["checks"].as_array().unwrap().iter().filter(is_about_the_store).map(|check| format!("{check}\n")).collect()
}

#[test]
fn a_lone_runner_lists_itself_and_runs_what_could_go_anywhere() {
    let user = User::with_acts();
    user.configure("runner.name", "solo");
    let flow = "step = [{ name = 'a', run = ['act', 'a'] }]";
    for flags in [&["--anywhere"][..], &["--on", "solo"]] {
        assert_eq!(user.ends(&user.flow_with(flow, flags), "completed")["runner"], Value::Null);
    }
    assert_eq!(user.member("solo")["state"], "up");
    user.refused(&["flow", "submit", &user.file("f.toml", flow), "--on", "other"], "unknown_runner");
    user.refused(&["runner", "drain"], "invalid_request");
    assert_has(&user.refused(&["store", "init"], "invalid_setting"), &["store.url_file"]);
    user.configure("store.url_file", user.file("url", "postgresql://bid:hunter2@127.0.0.1:port/bid"));
    assert!(!user.refused(&["store", "import"], "invalid_setting").contains("hunter2"));
}

#[test]
fn an_imported_home_keeps_its_proofs_keys_states_and_waiting_tasks() {
    let Some(database) = Database::start() else { return };
    let user = User::with_acts();
    user.agent("editor", "echo new >made; finish");
    let edited = user.runs(&["Edit", "--executor", "editor", "--isolate"], "completed").id();
    let gone =
        user.ends(&user.flow_with("step = [{ name = 'a', run = ['act', 'gone'] }]", &["--key", "k"]), "completed").id();
    user.ok(&["task", "delete", &gone]);
    let waiting = user.flow("step = [{ name = 'w', signal = 'go' }, { name = 'b', run = ['act', 'later'] }]");
    user.waits_on(&waiting, "signal");
    user.ok(&[
        "state",
        "create",
        "v1",
        &user.file("release.toml", include_str!("../../../docs/examples/release.toml")),
    ]);
    user.ok(&["trigger", "add", "nightly", "--prompt", "Edit", "--executor", "editor", "--cron", "0 3 1 1 *"]);
    let (checkpoint, evidence) = (user.text(&["audit", "checkpoint"]), user.text(&["audit", "evidence", &edited]));

    user.use_store("laptop", database.port);
    assert_has(&user.refused(&["store", "import"], "runner_already_running"), &["runner stop"]);
    user.ok(&["runner", "stop"]);
    for command in [&["list"][..], &["store", "init"]] {
        assert_has(&user.refused(command, "invalid_setting"), &["bidctl store import"]);
    }
    assert_eq!(user.ok(&["store", "import"])["entries"].to_string(), checkpoint.lines().nth(1).unwrap());
    assert_eq!(user.text(&["audit", "checkpoint"]), checkpoint);
    assert_eq!(user.text(&["audit", "evidence", &edited]), evidence);
    assert_eq!(user.ok(&["list", "--search", "edit"]).each("id"), [&edited]);
    user.refused(
        &["flow", "submit", &user.file("f.toml", "step = [{ name = 'a', sleep = '1s' }]"), "--key", "k"],
        "key_conflict",
    );
    user.ok(&["task", "apply", &edited]);
    assert_eq!(user.read("made"), "new\n");

    let other = User::new();
    other.use_store("server", database.port);
    other.ok(&["signal", &waiting, "go"]);
    other.ends(&waiting, "completed");
    assert_eq!(user.acts(), ["gone", "later"]);
    assert_eq!(other.ok(&["state", "show", "v1"])["revision"], 1);
    assert_has(&other.refused(&["trigger", "fire", "nightly"], "unavailable"), &["laptop"]);
    assert_eq!(user.verify(user.text(&["audit", "consistency", &user.file("old", checkpoint)])).0, 0);

    let third = User::with_acts();
    third.ends(&third.flow("step = [{ name = 'a', run = ['act'] }]"), "completed");
    third.ok(&["runner", "stop"]);
    third.use_store("third", database.port);
    third.refused(&["store", "import"], "conflict");
    third.ok(&["config", "unset", "store.url_file"]);
    assert_eq!(third.ok(&["list"]).each("state"), ["completed"]);
}

#[test]
fn a_database_that_could_forget_a_commit_is_refused() {
    let Some(database) = Database::start() else { return };
    let user = User::new();
    user.use_store("a", database.port);
    assert_has(&user.refused(&["runner", "start"], "invalid_setting"), &["bidctl store init"]);
    assert_eq!([true, false].map(Value::from), [0, 1].map(|_| user.ok(&["store", "init"])["created"].take()));
    assert_has(&findings(&user), &["0 entries, all intact", "0 of 0 Runners up"]);
    for setting in ["synchronous_commit = off", "default_transaction_isolation = serializable"] {
        database.sql(&format!("ALTER ROLE bid SET {setting}"));
        let name = setting.split(' ').next().unwrap();
        assert_has(&user.refused(&["runner", "start"], "unsafe_store"), &[name]);
        assert_has(&findings(&user), &["unavailable", name]);
        database.sql("ALTER ROLE bid RESET ALL");
    }
    database.sql("UPDATE store SET format = 99");
    user.refused(&["runner", "start"], "journal_too_new");
    user.file("store.url", url(database.port).replace(PASSWORD, "wrong-password"));
    let refusal = user.refused(&["runner", "start"], "store_unavailable");
    assert!(refusal.contains("password authentication failed") && !refusal.contains("wrong-password"), "{refusal}");
}

#[test]
fn a_home_keeps_to_its_store_its_name_and_its_key() {
    let Some(database) = Database::start() else { return };
    let [a, b] = runners(&database, ["a", "b"]);
    let twin = User::new();
    twin.use_store("a", database.port);
    assert_has(&twin.refused(&["runner", "start"], "invalid_setting"), &["runner.name"]);
    twin.configure("runner.name", "c");
    assert_eq!(twin.text(&["audit", "key"]), a.text(&["audit", "key"]));
    assert_has(&twin.refused(&["audit", "checkpoint"], "invalid_key"), &["Copy audit.key"]);
    assert_has(&findings(&twin), &["lacks the store's key", "3 of 3 Runners up"]);

    let id = a.flow("step = [{ name = 'a', run = ['act'] }]");
    assert_eq!(b.proves(&id, "completed")["runner"], "a");
    let check = format!("! cat {}", a.root.join("store.url").display());
    a.agent("idle", "finish");
    a.runs(&["Nothing", "--executor", "idle", "--check", &check], "completed");
    assert!(!a.has_stored(PASSWORD) && database.entries_with(PASSWORD) == 0);

    b.ok(&["runner", "stop"]);
    let config = fs::read_to_string(b.home.join("config.toml")).unwrap();
    for (changed, code) in [
        (config.replace("\"b\"", "\"z\""), "invalid_setting"),
        (config + "typo", "invalid_config"),
        (String::new(), "invalid_setting"),
    ] {
        fs::write(b.home.join("config.toml"), changed).unwrap();
        b.refused(&["list"], code);
    }
    assert!(!b.home.join("journal.db").exists());

    database.sql("UPDATE entries SET body = body || ' '::bytea WHERE position = 3");
    assert_has(&findings(&a), &["leaf 2 of its hash tree is altered"]);
}

#[test]
fn tls_is_verified() {
    let Some(database) = Database::start() else { return };
    let user = User::new();
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    user.sh(&format!(
        "for ca in ca other; do {request} -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
        {request} -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout server.key -out server.crt \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
        data={}/data; cp server.key server.crt $data; chmod 600 $data/server.key; chown --reference=$data $data/server.*",
        database.folder().display()
    ));
    database.sql("ALTER SYSTEM SET ssl = on");
    database.sql("SELECT pg_reload_conf()");
    eventually(|| database.sql("SHOW ssl") == "on");
    user.use_store("a", database.port);
    for (host, ca, is_trusted) in [("localhost", "other", false), ("127.0.0.1", "ca", false), ("localhost", "ca", true)]
    {
        user.file("store.url", url(database.port).replace("127.0.0.1", host) + "?sslmode=verify-full");
        user.configure("store.ca_file", user.project.join(format!("{ca}.pem")).display());
        if !is_trusted {
            assert_has(&user.refused(&["store", "init"], "store_unavailable"), &["certificate"]);
        }
    }
    user.ok(&["store", "init"]);
    user.ends(&user.flow("step = [{ name = 'a', run = ['true'] }]"), "completed");
    let connections = "SELECT count(*) BETWEEN 1 AND 4, bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'bid'";
    assert_eq!(database.sql(connections), "t|t");
}
