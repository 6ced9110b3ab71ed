//! What somebody who has only files and a key can check: one step, a policy, a principal, a vote and a witness file.

use bid_core::audit::Notary;
use bid_core::flow::EffectEvent;
use bid_core::journal::{Entry, Journal};
use bid_core::keys::PrivateKey;
use bid_core::task::{Event, Task};
use serde_json::{Value, json};

use crate::audit::forgeries;
use crate::support::chat::{Chat, calls};
use crate::support::{Json, User, assert_has, eventually};

const RELEASE: &str = include_str!("../../docs/examples/release.toml");

impl User {
    fn judge(&self, file: &str, policy: &str) -> Result<Value, String> {
        let (key, policy) = (self.file("bid.pub", self.text(&["audit", "key"])), self.file("policy.toml", policy));
        match User::new().json(&["audit", "verify", &self.file("proof", file), "--key", &key, "--policy", &policy]) {
            (0, proven) => Ok(proven),
            (_, refusal) => Err(format!("{}: {}", refusal["error"]["code"].text(), refusal["error"]["message"].text())),
        }
    }

    /// Whether the task's entries verify once they have been edited, and then signed with the real key.
    fn verifies_edited(&self, id: &str, edit: impl Fn(&mut Vec<Entry<Event>>)) -> bool {
        let (id, mut entries) = bid_core::audit::entries_in(&self.text(&["audit", "evidence", id])).unwrap();
        edit(&mut entries);
        (1..).zip(&mut entries).for_each(|(number, entry)| entry.number = number);
        let folder = tempfile::tempdir().unwrap();
        let journal = &Journal::open(&folder.path().join("journal.db")).unwrap();
        journal.append(id, 0, None, &entries, Task::replay(id, entries[..1].to_vec()).unwrap().listing(&[])).unwrap();
        let notary = Notary { journal, key: PrivateKey::read(&self.home.join("audit.key")).unwrap() };
        notary.evidence(id).and_then(|evidence| evidence.verify(&notary.key.public)).is_ok()
    }
}

#[test]
fn a_disclosure_shows_one_step_and_nothing_else() {
    let user = User::with_acts();
    let flow = "name = 'private-title'
        step = [{ name = 'a', run = ['act', 'private-output'] }, { name = 'pay', run = ['act', 'receipt-7'] }]";
    let id = user.ends(&user.flow(flow), "completed").id();
    let disclosure = user.ok(&["audit", "prove", &id, "--step", "pay", "--disclose"]);
    let step = user.verify(disclosure.to_string()).1["step"].take();
    assert_eq!((step["verdict"].text(), step["output"].text().trim()), ("done", "receipt-7"));
    assert!(!disclosure.to_string().contains("private"), "{disclosure}");
    let key = user.text(&["audit", "key"]).parse().unwrap();
    for forgery in forgeries(&disclosure) {
        assert!(bid_core::audit::verify(&forgery.to_string(), &key).is_err(), "{forgery:#}");
    }
    let bare = user.text(&["audit", "prove", &id, "--step", "pay"]);
    assert_eq!(user.verify(&bare).1["entry"]["kind"], "effect_ended");
    user.refused(&["audit", "prove", &id, "--step", "other", "--disclose"], "invalid_request");
}

#[test]
fn a_disclosure_has_the_last_run_its_answer_and_its_undoing() {
    let user = User::with_acts();
    let id = user.flow(
        "step = [{ name = 'pay', run = ['sh', '-c', 'act pay >&2; wc -l <../acts'], undo = ['act', 'refund'],
        repeat = { until = 'steps.pay.json == 2', times = 2 } }, { name = 'ask', question = 'Why?' }, { name = 'end', run = ['false'] }]",
    );
    user.ends(&id, "input_required");
    let disclosed =
        |step| user.verify(user.text(&["audit", "prove", &id, "--step", step, "--disclose"])).1["step"].take();
    assert_eq!((disclosed("ask")["verdict"].take(), disclosed("pay")["undone"].take()), (Value::Null, json!(false)));
    user.ok(&["task", "respond", &id, "because"]);
    user.ends(&id, "failed");
    let outputs = ["pay", "pay#1", "ask"].map(|step| disclosed(step)["output"].text().trim().to_owned());
    assert_eq!((outputs, disclosed("pay")["undone"].take()), (["2", "1", "because"].map(String::from), json!(true)));
}

#[test]
fn a_journal_that_was_restored_from_before_a_revocation_is_not_taken_for_the_witnessed_one() {
    let user = User::new();
    let (grant, key) = (user.grant("g", &[]), user.file("key", user.ok(&["audit", "key"]).to_string()));
    let early = user.file("early", user.ok(&["audit", "checkpoint"]).to_string());
    user.ok(&["runner", "stop"]);
    user.sh("cp ../bid/journal.db ../backup");
    user.ok(&["grant", "revoke", &grant]);
    let witness = user.file("witness", user.text(&["audit", "checkpoint"]));
    user.ok(&["runner", "stop"]);
    user.sh("cp ../backup ../bid/journal.db");
    let verify = |made: &[&str], since: &str| {
        let file = user.file("proof", user.text(&[&["audit"], made].concat()));
        user.json(&["audit", "verify", &file, "--key", &key, "--since", since]).1
    };
    let (current, other) = (["evidence", "--grant", &grant], user.grant("other", &[]));
    user.ok(&["grant", "revoke", &other]);
    assert_has(verify(&current, &witness)["error"]["message"].text(), &["another first 1 entries"]);
    let id = user.ends(&user.flow("step = [{ name = 'a', sleep = '1ms' }]"), "completed").id();
    assert_eq!(verify(&current, &witness)["continues"], false);
    assert_has(verify(&["consistency", &early], &witness)["error"]["message"].text(), &["does not cover"]);
    user.refused(&["audit", "evidence", "--grant", &grant, "--since", &witness], "verification_failed");
    assert_eq!(verify(&["evidence", "--grant", &grant, "--since", &early], &early)["continues"], true);
    assert_has(verify(&["evidence", &id, "--grant", &grant], &early)["error"]["message"].text(), &["not run under"]);
    assert_has(verify(&current, &grant)["error"]["message"].text(), &["for --since"]);
}

#[test]
fn a_policy_names_the_first_rule_that_is_broken_and_missing_material_fails() {
    let user = User::with_acts();
    let (issuer, stranger) = (
        user.ok(&["approve", "keygen", "boss"])["key"].take(),
        User::new().ok(&["approve", "keygen", "boss"])["key"].take(),
    );
    let (registry, source) = (user.file("release.toml", RELEASE), "step = [{ name = 'test', run = ['act', 'test'] },
        { name = 'note', emit = 'v1.incident_opened' }, { name = 'ask', agent = { prompt = 'Go', executor = 'mine' } }]");
    let flow = user.file("flow.toml", source);
    user.agent("mine", "finish");
    user.ok(&["state", "create", "v1", &registry]);
    let grant = user.grant("g", &["--effects", &flow, "--effect", "v1.incident_opened", "--key", "boss"]);
    let id = user.ends(&user.ok(&["flow", "submit", &flow, "--grant", &grant]).id(), "completed").id();
    let digests = [["flow", &flow], ["state", &registry]].map(|[kind, file]| {
        let digest = user.ok(&[kind, "check", file])["digest"].take();
        assert_has(&user.text(&[kind, "check", file]), &[digest.text()]);
        digest
    });
    let [flows, registries] = &digests;
    let dossier = user.text(&["audit", "evidence", &id, "--state", "v1"]);
    let policy = format!(
        "flows = [{flows}]\nregistries = [{registries}]\nissuers = [{issuer}]\nexecutors = ['mine']\nassertions = ['every path to note passes test']"
    );
    assert_eq!(user.judge(&dossier, &policy).unwrap()["states"][0]["events"], 1);
    for (rule, broken) in [
        ("flows", policy.replace(flows.text(), registries.text())),
        ("registries", format!("registries = [{flows}]")),
        ("issuers", policy.replace(issuer.text(), stranger.text())),
        ("executors", policy.replace("mine", "other")),
        ("assertions", policy.replace("every path to note passes test", "every path to test passes note")),
    ] {
        assert_has(&user.judge(&dossier, &broken).unwrap_err(), &["policy_violated", rule]);
    }
    assert_has(&user.judge(&user.text(&["audit", "evidence", &id]), &policy).unwrap_err(), &["v1 is missing"]);
    assert_has(&user.judge(&user.text(&["audit", "checkpoint"]), &policy).unwrap_err(), &["no task's whole evidence"]);
    assert_has(&user.judge(&dossier, "\nflow = []").unwrap_err(), &["policy.toml line 2", "flow"]);

    assert_has(&user.judge(&dossier, "flows = ['flow.toml']").unwrap_err(), &["line 1", "`flow check`"]);

    let (key, mut dossier) = (user.text(&["audit", "key"]).parse().unwrap(), dossier.parse::<Value>().unwrap());
    for states in forgeries(&dossier["states"][0].clone()) {
        dossier["states"][0] = states;
        assert!(bid_core::audit::verify(&dossier.to_string(), &key).is_err(), "{:#}", dossier["states"]);
    }
}

#[test]
fn a_principal_is_only_asserted_unless_their_key_signed_the_grant() {
    let user = User::new();
    user.agent("mine", "finish");
    let key = user.ok(&["approve", "keygen", "finance"])["key"].take();
    let signed = user.grant("g", &["--key", "finance"]);
    for (flags, wanted) in [
        (vec!["--on-behalf-of=finance"], json!({"name": "finance", "key": null})),
        (vec!["--on-behalf-of=finance", "--grant", &signed], json!({"name": "finance", "key": key})),
        (vec!["--on-behalf-of=legal", "--grant", &signed], json!({"name": "legal", "key": null})),
        (vec![], Value::Null),
    ] {
        let id = user.runs(&[&["Work", "--executor=mine"], &flags[..]].concat(), "completed").id();
        assert_eq!(user.proven(&id)["principal"], wanted);
    }
}

#[test]
fn a_vote_is_counted_again_and_a_tie_goes_to_a_person() {
    let user = User::with_acts();
    for (name, says) in [("a", "yes"), ("b", "YES"), ("c", "no"), ("d", "yes or no")] {
        user.agent(name, &format!("ls >$NOTES/{name}.saw; touch word; finish '{says}'"));
    }
    user.agent("killed", "kill -9 $$");
    Chat::serve("openai", |_| calls(&[("final_answer", json!({"vote": "no"}))])).configure(&user, "model", "openai");
    let vote = |voters: &str| {
        user.flow(&format!(
            "[[step]]\nname = 'safe'\nvote = {{ prompt = 'Is it safe?', voters = {voters}, options = ['yes', 'no'], agree = 2 }}
            [[step]]\nname = 'person'\nquestion = 'They disagree. Go on?'\nwhen = 'not steps.safe.json.agreed'
            [[step]]\nname = 'act'\nrun = ['act', {{ from = 'steps.safe.json.decision' }}]\nwhen = 'steps.safe.json.agreed'"
        ))
    };
    let count = |id: &str| {
        user.proven(id)["effects"].as_array().unwrap().iter().find(|it| it["step"] == "safe").unwrap()["vote"].clone()
    };
    let tied = user.ends(&vote("['a', 'b', 'c', 'model']"), "input_required").id();
    let votes = json!({"a": "yes", "b": "yes", "c": "no", "model": "no"});
    assert_eq!(count(&tied), json!({"agreed": false, "decision": null, "votes": votes}));
    assert_has(&user.text(&["status", &tied]), &["no agreement (a yes; b yes; c no; model no)"]);
    let agreed = user.ends(&vote("['a', 'b', 'd', 'killed']"), "completed").id();
    assert_has(&user.text(&["status", &agreed]), &["d abstained: \"yes or no\"", "killed abstained"]);
    assert_eq!((count(&agreed)["votes"]["d"].take(), user.acts()), (Value::Null, vec!["yes".into()]));
    assert_eq!((user.launches("a"), user.has("word"), user.note("b.saw")), (2, false, String::new()));

    assert!(user.verifies_edited(&tied, |_| {}));
    let step_run_of = |entries: &[Entry<Event>], name: &str| {
        entries.iter().find_map(|entry| match &entry.event {
            Event::Effect(EffectEvent::Began { step_run, label, .. }) if label == name => Some(*step_run),
            _ => None,
        })
    };
    assert!(!user.verifies_edited(&tied, |entries| {
        let omitted = step_run_of(entries, "safe:by:c");
        entries.retain(
            |it| !matches!(&it.event, Event::Effect(EffectEvent::Ended { step_run, .. }) if Some(*step_run) == omitted),
        );
    }));
    assert!(!user.verifies_edited(&tied, |entries| {
        let tally = step_run_of(entries, "safe");
        for entry in entries {
            if let Event::Effect(EffectEvent::Ended { step_run, ending }) = &mut entry.event
                && Some(*step_run) == tally
            {
                ending.output = ending.output.replace("\"no\"", "null");
            }
        }
    }));
}

#[test]
fn a_witness_file_with_a_checkpoint_for_each_entry_verifies_and_shows_a_rewrite() {
    let user = User::with_acts();
    user.configure("audit.publish", r#"["sh", "-c", "cat >>~/witness"]"#);
    user.configure("audit.publish_on", "entry");
    user.configure("audit.publish_interval", 3600);
    user.ok(&["runner", "start"]);
    user.ok(&["runner", "stop"]);
    user.sh("cp ../bid/journal.db ../backup");
    let id = user.flow("step = [{ name = 'a', run = ['await', 'go'] }]");
    user.reached("go");
    let is_witnessed = || user.note("home/witness").ends_with(&user.text(&["audit", "checkpoint"]));
    eventually(is_witnessed);
    user.release("go");
    user.ends(&id, "completed");
    eventually(is_witnessed);
    let (witness, file) = (user.note("home/witness"), user.file("witness", user.note("home/witness")));
    let checkpoints = user.verify(&witness).1["checkpoints"].take();
    assert!(checkpoints.as_u64().unwrap() > 1);
    assert_eq!(user.verify(witness.trim_end().replace('\n', " \r\n")).1["checkpoints"], checkpoints);
    assert_eq!(user.verify(user.text(&["audit", "consistency", &file])).1["checkpoints"], checkpoints);
    assert_eq!(user.verify(witness.replacen('\n', "\n1", 1)).0, 1);

    user.ok(&["runner", "stop"]);
    user.sh("cp ../backup ../bid/journal.db");
    (0..2).for_each(|_| drop(user.ends(&user.flow("step = [{ name = 'a', run = ['act'] }]"), "completed")));
    user.refused(&["audit", "consistency", &file], "verification_failed");
}
