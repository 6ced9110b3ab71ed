//! One suite, which the journal must pass in both databases.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bid_core::config::StoreSettings;
use bid_core::journal::{
    Details, Entry, Fact, Filter, Journal, Listing, Membership, Postgres, Routing, Spent, Summary,
};
use bid_core::usage::Usage;
use bid_core::{Code, Digest, Result, TaskCode, TaskId, TaskRef};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::support::postgres::{Database, Proxy, url};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note(Value);

impl Fact for Note {
    fn kind(&self) -> &'static str {
        "note"
    }
}

fn join(port: u16, name: &str, lease: Duration) -> (Arc<Postgres>, Journal) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, url(port)).unwrap();
    let settings = StoreSettings { url_file: Some(file.path().into()), ca_file: None };
    let store = bid_adapters::postgres::open(&settings).unwrap().unwrap();
    store.initialize(|| include_str!("../../fixtures/format-1/proofs/key").parse()).unwrap();
    let membership =
        Membership { name: name.into(), home: name.into(), lease, build: Digest::of(""), offer: "{}".into() };
    let store = Arc::new(store.join(membership).unwrap());
    (store.clone(), Journal::shared(store))
}

const LONG: Duration = Duration::from_secs(3600);

macro_rules! in_both {
    ($($case:ident),* $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $case() {
                let folder = tempfile::tempdir().unwrap();
                super::$case(&super::Journal::open(&folder.path().join("journal.db")).unwrap());
            })*
        }
        mod postgres {
            $(#[test]
            fn $case() {
                let Some(database) = super::Database::start() else { return };
                super::$case(&super::join(database.port, "a", super::LONG).1);
            })*
        }
    };
}

in_both!(
    an_append_that_is_stale_or_unreadable_is_refused_whole,
    a_summary_lasts_only_while_it_is_true_of_the_entries,
    tasks_are_found_by_id_state_key_parent_and_folder,
    tasks_are_searched_counted_and_totalled,
    the_tree_is_that_of_rfc_6962_however_writers_interleave,
    states_and_triggers_keep_their_keys,
);

fn task(number: u32) -> TaskId {
    TaskCode::nth(number).first()
}

fn pending() -> Listing {
    Listing { state: "pending", unsettled: true, ..Listing::default() }
}

fn entry(number: u32, event: Value) -> Entry<Note> {
    Entry { number, at: Timestamp::UNIX_EPOCH, event: Note(event) }
}

fn append(journal: &Journal, id: TaskId, revision: u32, listing: Listing) -> Result<()> {
    journal.append(id, revision, None, &[entry(revision + 1, json!(revision))], listing)
}

fn an_append_that_is_stale_or_unreadable_is_refused_whole(journal: &Journal) {
    let add = |revision, event| journal.append(task(0), revision, None, &[entry(revision + 1, event)], pending());
    let awkward = json!("'; \\x00 \0 \u{1F600} ? $1");
    add(0, awkward.clone()).unwrap();
    assert_eq!(add(0, awkward.clone()).unwrap_err().code, Code::Conflict);
    let deep = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    assert_eq!(add(1, deep).unwrap_err().code, Code::InvalidRequest);
    add(1, json!("second")).unwrap();
    let entries = journal.entries::<Note>(task(0), 0, 10).unwrap();
    assert_eq!(Vec::from_iter(entries.into_iter().map(|entry| entry.event.0)), [awkward, json!("second")]);
    assert_eq!(journal.delete(&[(task(0), 1)]).unwrap_err().code, Code::Conflict);
    assert_eq!((journal.revision(task(0)).unwrap(), journal.size().unwrap()), (2, 2));
}

fn a_summary_lasts_only_while_it_is_true_of_the_entries(journal: &Journal) {
    let (id, build) = (task(0), Digest::of("build"));
    let summarize = |revision| {
        journal.keep_summaries(vec![(id, Summary { revision, build, body: b"row".into() })]).unwrap();
        journal.summary(id, build).unwrap()
    };
    append(journal, id, 0, pending()).unwrap();
    assert_eq!(summarize(1).unwrap(), b"row");
    assert_eq!(journal.summary(id, Digest::of("another build")).unwrap(), None);
    append(journal, id, 1, pending()).unwrap();
    assert_eq!(journal.summary(id, build).unwrap(), None);
    assert_eq!(summarize(1), None);
    assert!(summarize(2).is_some());
    journal.delete(&[(id, 2)]).unwrap();
    assert_eq!(journal.summary(id, build).unwrap(), None);
    assert_eq!(summarize(2), None);
}

fn tasks_are_found_by_id_state_key_parent_and_folder(journal: &Journal) {
    let ([a, b, c], key, link) = ([0, 1, 2].map(task), Digest::of("key"), Digest::of("link"));
    let charges = || vec![(link, Spent { tokens: 7, cost_usd: 0.25 })];
    append(journal, a, 0, Listing { key: Some(key), workspace: Some("/w".into()), charges: charges(), ..pending() })
        .unwrap();
    append(journal, b, 0, Listing { parent: Some(a), charges: charges(), ..pending() }).unwrap();
    append(journal, c, 0, Listing { parent: Some(b), ..pending() }).unwrap();
    append(journal, a.next(), 0, pending()).unwrap();
    append(journal, b, 1, Listing { state: "completed", ..Listing::default() }).unwrap();
    assert_eq!(append(journal, task(3), 0, Listing { key: Some(key), ..pending() }).unwrap_err().code, Code::Conflict);
    assert_eq!(journal.revision(task(3)).unwrap(), 0);
    assert_eq!(journal.list(None, None, 3).unwrap(), [a.next(), c, b]);
    assert_eq!(journal.list(Some("pending"), Some(c), 10).unwrap(), [a]);
    assert_eq!(journal.unsettled().unwrap(), [a, c, a.next()]);
    assert_eq!(journal.unsettled_below(a).unwrap(), [c]);
    assert_eq!(journal.resolve(TaskRef { code: a.code, iteration: None }).unwrap(), a.next());
    assert_eq!(journal.resolve(a.into()).unwrap(), a);
    assert_eq!(journal.newest_in("/w".as_ref()).unwrap(), Some(a));
    assert!(![a, b, c].map(|id| id.code).contains(&journal.unused_code(&HashSet::new()).unwrap()));
    journal.delete(&[(a, 1), (a.next(), 1)]).unwrap();
    assert_eq!(journal.resolve(a.into()).unwrap_err().code, Code::UnknownTask);
    assert_eq!((journal.with_key(key).unwrap(), journal.newest_in("/w".as_ref()).unwrap()), (Some(a), None));
    assert_eq!(journal.spent(link).unwrap(), Spent { tokens: 14, cost_usd: 0.5 });
    assert!(journal.leaves(a, u64::MAX >> 1).unwrap().iter().all(|leaf| leaf.content.is_none()));
}

fn tasks_are_searched_counted_and_totalled(journal: &Journal) {
    for (number, project, request, cost) in
        [(0, "/a", "Mend the Zebra's 100% \0 rate", 0.5), (1, "/a", "zebra", 2.0), (2, "/b", "ox", 1.0)]
    {
        let usage = Usage { input_tokens: 10, output_tokens: 1, cost_usd: Some(cost), ..Usage::default() };
        let details = Details {
            project: project.into(),
            executor: format!("e{number}"),
            created: Timestamp::from_second(number.into()).unwrap(),
            unapplied: number == 1,
            spending: vec![("codex".into(), usage)],
            request: Some(request.into()),
        };
        append(journal, task(number), 0, Listing { details: Some(details), ..pending() }).unwrap();
    }
    let search = |words: &str| Filter { search: Some(words.into()), ..Filter::default() };
    for (filter, wanted) in [
        (search("ZEBRA"), &[1, 0][..]),
        (search("100% bra's"), &[0]),
        (search("z_bra"), &[]),
        (Filter { project: Some("/b".into()), ..Filter::default() }, &[2]),
        (Filter { executor: Some("e0".into()), ..search("zebra") }, &[0]),
        (Filter { since: Timestamp::from_second(1).ok(), ..Filter::default() }, &[2, 1]),
        (Filter { min_cost: Some(1.0), unapplied: true, ..Filter::default() }, &[1]),
    ] {
        assert_eq!(
            journal.find(Some("pending"), None, 10, &filter).unwrap(),
            Vec::from_iter(wanted.iter().copied().map(task))
        );
    }
    assert_eq!(journal.find(None, Some(task(1)), 10, &search("zebra")).unwrap(), [task(0)]);
    let counts = json!([{"project": "/a", "state": "pending", "tasks": 2, "unapplied": 1}]);
    assert_eq!(json!(journal.count(Some("zebra")).unwrap()), counts);
    journal.delete(&[(task(0), 1)]).unwrap();
    assert_eq!(journal.find(None, None, 10, &search("zebra")).unwrap(), [task(1)]);
    let spending = journal.spending(None).unwrap().into_iter();
    let mut spending = Vec::from_iter(spending.map(|row| (row.project, row.usage.input_tokens, row.usage.cost_usd)));
    spending.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(spending, [("".into(), 10, Some(0.5)), ("/a".into(), 10, Some(2.0)), ("/b".into(), 10, Some(1.0))]);
}

fn root_of(leaves: &[String]) -> [u8; 32] {
    if let [leaf] = leaves {
        return Sha256::digest([&[0], leaf.as_bytes()].concat()).into();
    }
    let (left, right) = leaves.split_at(leaves.len().next_power_of_two() / 2);
    Sha256::digest([&[1][..], &root_of(left), &root_of(right)].concat()).into()
}

fn the_tree_is_that_of_rfc_6962_however_writers_interleave(journal: &Journal) {
    std::thread::scope(|scope| {
        for number in 0..7 {
            scope.spawn(move || {
                (0..10).for_each(|revision| append(journal, task(number), revision, pending()).unwrap())
            });
        }
    });
    let mut leaves = Vec::from_iter((0..7).flat_map(|number| journal.leaves(task(number), 70).unwrap()));
    leaves.sort_by_key(|leaf| leaf.index);
    assert_eq!(Vec::from_iter(leaves.iter().map(|leaf| leaf.index)), Vec::from_iter(0..70));
    let leaves = Vec::from_iter(leaves.into_iter().map(|leaf| leaf.body));
    (1..=70).for_each(|size| assert_eq!(journal.root(size).unwrap().0, root_of(&leaves[..size as usize])));
    assert_eq!(journal.inclusion(69, 70).unwrap().last().unwrap().0, root_of(&leaves[..64]));
    assert_eq!(journal.consistency(64, 70).unwrap()[0].0, root_of(&leaves[64..]));
    journal.examine_tree().unwrap();
}

fn states_and_triggers_keep_their_keys(journal: &Journal) {
    let emit = |number, key| journal.append_to_state("v1", &entry(number, json!(number)), key);
    emit(1, None).and_then(|()| emit(2, Some("k"))).unwrap();
    assert_eq!([emit(2, None), emit(3, Some("k"))].map(|refused| refused.unwrap_err().code), [Code::Conflict; 2]);
    append(journal, task(0), 0, pending()).unwrap();
    assert_eq!((journal.states().unwrap(), journal.state_revision("v1").unwrap()), (vec!["v1".into()], 2));
    assert_eq!((journal.emission("v1", "k").unwrap(), journal.state_revision("\0").unwrap()), (Some(2), 0));
    std::thread::scope(|scope| {
        for number in 0..8 {
            let add = move |all: Option<Vec<u8>>| Ok([all.unwrap_or_default(), vec![number]].concat());
            scope.spawn(move || journal.change_trigger("t", add).unwrap());
        }
    });
    assert_eq!(journal.triggers::<Vec<u8>>().unwrap().pop().unwrap().1.unwrap().len(), 8);
    assert_eq!([journal.remove_trigger("t").unwrap(), journal.remove_trigger("t").unwrap()], [true, false]);
}

fn movable() -> Listing {
    Listing { routing: Routing { needs: Some("x".into()), ..Routing::default() }, ..pending() }
}

#[test]
fn a_runner_that_has_lost_a_task_cannot_append_to_it_even_at_the_right_revision() {
    let Some(database) = Database::start() else { return };
    let [(_, a), (b_store, b)] = ["a", "b"].map(|name| join(database.port, name, LONG));
    append(&a, task(0), 0, movable()).and_then(|()| append(&a, task(1), 0, pending())).unwrap();
    let epoch = a.holder(task(0)).unwrap().epoch;
    database.sql("UPDATE runners SET seen = now() - interval '2 hours' WHERE name = 'a'");
    assert_eq!(b_store.acquire(&["x"], false, 9).unwrap(), [], "it has only just come into contact itself");
    database.sql("UPDATE runners SET steady_since = now() - interval '2 hours'");
    assert_eq!(b_store.acquire(&["y"], false, 9).unwrap(), []);
    let [(taken, new_epoch)] = b_store.acquire(&["x"], false, 9).unwrap()[..] else { panic!() };
    let add = |journal: &Journal, epoch| journal.append(taken, 1, Some(epoch), &[entry(2, json!(0))], movable());
    assert_eq!(
        [add(&a, epoch), add(&a, new_epoch), add(&b, epoch)].map(|it| it.unwrap_err().code),
        [Code::TaskMoved; 3]
    );
    add(&b, new_epoch).unwrap();
    let _successor = join(database.port, "b", LONG);
    assert_eq!(append(&b, task(2), 0, pending()).unwrap_err().code, Code::RunnerStopped);
    assert_eq!(b_store.renew().unwrap_err().code, Code::RunnerStopped);
}

#[test]
fn each_queued_task_goes_to_one_runner() {
    let Some(database) = Database::start() else { return };
    let all = ["a", "b", "c"].map(|name| join(database.port, name, LONG));
    for id in (0..60).map(task) {
        append(&all[0].1, id, 0, movable()).and_then(|()| all[0].0.release(id, Default::default(), true)).unwrap();
    }
    let take_all = |store: &Postgres| {
        let batches = std::iter::repeat_with(|| store.acquire(&["x"], true, 2).unwrap());
        Vec::from_iter(batches.take_while(|batch| !batch.is_empty()).flatten().map(|(id, _)| id))
    };
    let taken = std::thread::scope(|scope| {
        all.each_ref().map(|(store, _)| scope.spawn(|| take_all(store))).map(|it| it.join().unwrap())
    });
    assert_eq!((taken.concat().len(), HashSet::<_>::from_iter(taken.concat()).len()), (60, 60));
}

#[test]
fn a_write_whose_reply_is_lost_is_made_once() {
    let Some(database) = Database::start() else { return };
    let (proxy, link) = (Proxy::to(database.port), Digest::of("link"));
    let (_, journal) = join(proxy.port, "a", LONG);
    proxy.one_in.store(2, Ordering::SeqCst);
    for revision in 0..3 {
        append(
            &journal,
            task(0),
            revision,
            Listing { charges: vec![(link, Spent { tokens: 1, cost_usd: 0.0 })], ..pending() },
        )
        .unwrap();
    }
    journal.append_to_state("v1", &entry(1, json!(0)), Some("key")).unwrap();
    assert_eq!(journal.change_trigger("t", |count: Option<u8>| Ok(count.unwrap_or(0) + 1)).unwrap(), 1);
    journal.delete(&[(task(0), 3)]).unwrap();
    assert_eq!((journal.size().unwrap(), journal.spent(link).unwrap().tokens), (5, 3));
    assert_eq!(proxy.dropped.load(Ordering::SeqCst), 6);
}
