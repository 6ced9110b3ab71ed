//! Evidence, proofs and checkpoints.

use bid_core::audit::{Notary, verify};
use bid_core::flow::EffectEvent;
use bid_core::journal::{Fact, Journal};
use bid_core::keys::PrivateKey;
use bid_core::task::{Event, Task};
use serde_json::{Value, json};

use crate::support::{Json, User, assert_has, eventually};

fn done(user: &User) -> String {
    user.agent("mine", "echo x >made; finish");
    user.runs(&["A private matter", "--executor", "mine", "--check", "test -e made"], "completed").id()
}

/// Every way to change, drop, add or swap one thing in `value`.
pub fn forgeries(value: &Value) -> Vec<Value> {
    let with = |change: &dyn Fn(&mut Value)| {
        let mut forged = value.clone();
        change(&mut forged);
        forged
    };
    match value {
        Value::Object(fields) => {
            let changed = fields.iter().flat_map(|(name, field)| {
                forgeries(field).into_iter().map(|new| with(&|all| all[name.clone()] = new.clone()))
            });
            let dropped = fields.keys().map(|name| with(&|all| drop(all.as_object_mut().unwrap().remove(name))));
            changed.chain(dropped).chain([with(&|all| all["extra"] = 1.into())]).collect()
        }
        Value::Array(items) => {
            let changed = (0..items.len())
                .flat_map(|at| forgeries(&items[at]).into_iter().map(move |new| with(&|all| all[at] = new.clone())));
            let dropped = (0..items.len()).map(|at| with(&|all| drop(all.as_array_mut().unwrap().remove(at))));
            let swapped = (1..items.len()).map(|at| with(&|all| all.as_array_mut().unwrap().swap(at - 1, at)));
            changed
                .chain(dropped)
                .chain(swapped)
                .chain([with(&|all| all.as_array_mut().unwrap().push(items.last().cloned().into()))])
                .collect()
        }
        Value::String(text) => {
            let places = [0, text.len() / 2, text.len().saturating_sub(4)].map(|at| text.floor_char_boundary(at));
            let flip = |at: usize| {
                format!(
                    "{}{}{}",
                    &text[..at],
                    if text[at..].starts_with('2') { 3 } else { 2 },
                    text[at..].chars().skip(1).collect::<String>()
                )
            };
            places.map(flip).into_iter().chain([format!("{text}\n")]).map(Value::from).collect()
        }
        Value::Number(number) => vec![(number.as_u64().unwrap() + 1).into()],
        other => vec![(*other != true).into()],
    }
}

#[test]
fn evidence_verifies_with_only_the_key_and_no_field_can_be_touched() {
    let user = User::new();
    let id = done(&user);
    done(&user);
    let (evidence, key) = (user.ok(&["audit", "evidence", &id]), user.text(&["audit", "key"]));
    let summary = user.proven(&id);
    assert_eq!(
        (&summary["executors"], &summary["checks"]),
        (&json!(["mine"]), &json!([{"command": "test -e made", "passed": true}]))
    );
    assert_ne!(summary["before"], summary["after"]);
    let files = [user.file("saved", format!("\u{feff}{evidence:#}").replace('\n', "\r\n")), user.file("key", &key)];
    assert!(
        user.command(&["audit", "verify", &files[0], "--key", &files[1]])
            .env_clear()
            .output()
            .unwrap()
            .status
            .success()
    );

    let forged = forgeries(&evidence);
    assert!(forged.len() > 200);
    for forgery in forged {
        assert!(verify(&forgery.to_string(), &key.parse().unwrap()).is_err(), "{forgery:#}");
    }
    assert_eq!(User::new().verify(evidence.to_string()).1["error"]["code"], "verification_failed");
}

#[test]
fn a_journal_that_breaks_the_definition_fails_even_when_it_is_properly_signed() {
    let user = User::with_acts();
    let key = user.ok(&["approve", "keygen", "a"])["key"].take();
    let id = user.flow(&format!("approvers = [{key}]\nstep = [{{ name = 'pay', run = ['act'], approval.need = 1 }}, {{ name = 'ship', run = ['act'] }}]"));
    user.ends(&id, "input_required");
    user.ok(&["approve", &id]);
    user.ends(&id, "completed");
    user.ok(&["audit", "key"]);
    let entries = Journal::open(&user.home.join("journal.db"))
        .unwrap()
        .entries::<Event>(id.parse().unwrap(), 0, u32::MAX)
        .unwrap();
    let verifies = |edit: &dyn Fn(&mut Event) -> bool| {
        let (folder, id, mut entries) = (tempfile::tempdir().unwrap(), id.parse().unwrap(), entries.clone());
        entries.retain_mut(|entry| edit(&mut entry.event));
        (1..).zip(&mut entries).for_each(|(number, entry)| entry.number = number);
        let journal = &Journal::open(&folder.path().join("journal.db")).unwrap();
        journal.append(id, 0, None, &entries, Task::replay(id, entries[..1].to_vec()).unwrap().listing(&[])).unwrap();
        let notary = Notary { journal, key: PrivateKey::read(&user.home.join("audit.key")).unwrap() };
        notary.evidence(id).and_then(|evidence| evidence.verify(&notary.key.public)).is_ok()
    };
    assert!(verifies(&|_| true));
    for kind in ["effect_began", "effect_decided", "effect_tallied", "effect_claimed", "effect_ended"] {
        assert!(!verifies(&|event| event.kind() != kind), "{kind}");
    }
    assert!(!verifies(&|event| {
        if let Event::Effect(EffectEvent::Decided { decision, .. }) = event {
            decision.at += jiff::SignedDuration::from_secs(1);
        }
        true
    }));
}

#[test]
fn proofs_outlast_a_deletion_and_a_rewritten_journal_is_caught() {
    let user = User::new();
    let empty = user.file("empty", user.text(&["audit", "checkpoint"]));
    let id = done(&user);
    user.ok(&["runner", "stop"]);
    user.sh("cp ../bid/journal.db ../backup");
    let proof = user.text(&["audit", "prove", &id, "--entry", "1"]);
    assert_eq!(user.verify(&proof).1["entry"]["kind"], "submitted");
    assert_eq!(user.verify(proof.replace("index 0", "index 1")).0, 1);
    user.refused(&["audit", "prove", &id, "--entry", "99"], "invalid_request");
    done(&user);
    let old = user.file("old", user.text(&["audit", "checkpoint"]));
    user.ok(&["task", "delete", &id]);
    for checkpoint in [&empty, &old] {
        assert_eq!(user.verify(user.text(&["audit", "consistency", checkpoint])).1["kind"], "consistency");
    }
    let mut forged = user.ok(&["audit", "consistency", &old]);
    forged["proof"].as_array_mut().unwrap().pop();
    assert_eq!(user.verify(forged.to_string()).0, 1);

    user.ok(&["runner", "stop"]);
    user.sh("cp ../backup ../bid/journal.db");
    (0..2).for_each(|_| drop(done(&user)));
    assert_has(&user.refused(&["audit", "consistency", &old], "verification_failed"), &["rewritten"]);
}

#[test]
fn checkpoints_are_published_and_a_failure_to_do_so_fails_no_task() {
    let user = User::new();
    user.configure("audit.publish_interval", 1);
    user.configure("executor.local.endpoint", "http://127.0.0.1:1/v1");
    user.configure(
        "audit.publish",
        r#"["sh", "-c", "touch ~/tried; test -e ~/up && cat >~/new && mv ~/new ~/published"]"#,
    );
    done(&user);
    eventually(|| user.root.join("home/tried").exists());
    eventually(|| user.text(&["doctor"]).contains("no checkpoint is published"));
    user.release("home/up");
    eventually(|| user.note("home/published") == user.text(&["audit", "checkpoint"]));
    assert_eq!(user.verify(user.note("home/published")).1["kind"], "checkpoint");
}

#[test]
fn the_demo_kills_a_runner_of_its_own_and_charges_once() {
    let user = User::new();
    let found = user.ok(&["demo"]);
    assert_eq!(
        (&found["charges"], &found["verified"], &found["forgery_refused"]),
        (&json!(1), &json!(true), &json!(true))
    );
    assert_ne!(found["killed_pid"], found["new_pid"]);
    assert!(!user.home.join("journal.db").exists());
}
