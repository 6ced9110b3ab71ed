use serde_json::json;

use super::*;

fn registry(source: &str) -> Registry {
    Registry::parse(source, "r").unwrap()
}

fn random_source(random: &mut fastrand::Rng) -> String {
    let conditions = ["a", "not b", "n > 1", "a or b", "stage == late", "n < 2 or b", "true", "true"];
    let changes = [
        "a = 'true'",
        "b = 'true'",
        "a = 'not a'",
        "b = 'a'",
        "n = 'n + 1'",
        "n = 'n + 2'",
        "n = 'n - 1'",
        "stage = 'late'",
        "a = 'false'",
        "n = '3'",
        "stage = 'late', b = 'true'",
    ];
    let mut source =
        "[variables]\na = 'bool'\nb = 'bool'\nn = { min = -1, max = 3 }\nstage = ['early', 'late']\n".to_owned();
    let (events, invariants) = (random.usize(2..5), random.usize(..3));
    for (table, keys, count) in [("event", ["when", "set"], events), ("invariant", ["holds", "repair"], invariants)] {
        for number in 0..count {
            let (condition, change) = (random.choice(conditions).unwrap(), random.choice(changes).unwrap());
            source += &format!("[{table}.r{number}]\n{} = '{condition}'\n{} = {{ {change} }}\n", keys[0], keys[1]);
        }
    }
    source
}

fn replay(registry: &Registry, from: &Values, events: &[String]) -> Values {
    events.iter().fold(from.clone(), |values, event| registry.apply(event, &values).unwrap().1)
}

#[test]
fn accepted_registries_end_the_same_in_any_order_and_counterexamples_are_real() {
    let (mut random, mut accepted, mut refused) = (fastrand::Rng::with_seed(8), 0, 0);
    for _ in 0..1000 {
        let source = random_source(&mut random);
        let registry = registry(&source);
        match registry.check().unwrap().counterexample {
            None => {
                let mut events = Vec::from_iter((0..10).map(|_| random.choice(registry.event_names()).unwrap()));
                let (start, mut ends) = (registry.start().unwrap(), Vec::new());
                for _ in 0..8 {
                    random.shuffle(&mut events);
                    ends.push(replay(&registry, &start, &events));
                }
                assert!(ends.iter().all(|end| *end == ends[0]), "{source}");
                accepted += 1;
            }
            Some(Counterexample::Order { state, events: [a, b], results }) => {
                assert_eq!(replay(&registry, &state, &[a.clone(), b.clone()]), results[0], "{source}");
                assert_eq!(replay(&registry, &state, &[b, a]), results[1], "{source}");
                assert_ne!(results[0], results[1]);
                refused += 1;
            }
            Some(Counterexample::LinkBreaks { .. }) => panic!("{source}"),
            Some(Counterexample::EndlessRepair { state, .. }) => {
                let repair = |state| Some(registry.broken(state).unwrap()?.change(state).unwrap());
                let first = registry.space.state(&state).unwrap();
                assert!(std::iter::successors(Some(first), |state| repair(*state)).nth(100).is_some(), "{source}");
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} {refused}");
}

#[test]
fn numbers_stop_at_their_bounds_and_repairs_come_in_the_order_of_the_file() {
    let registry = registry(
        "variables = { n = { min = 1, max = 3 }, by = ['none', 'z', 'a'] }\nstart.n = 2\nevent.up.set.n = 'n + 5'\n\
         [invariant.z]\nholds = 'n < 3 or by != \"none\"'\nrepair.by = 'z'\n\
         [invariant.a]\nholds = 'n < 3 or by != \"none\"'\nrepair.by = 'a'",
    );
    assert_eq!(json!(registry.start().unwrap()), json!({"n": 2, "by": "none"}));
    assert_eq!(json!(registry.apply("up", &registry.start().unwrap()).unwrap()), json!([true, {"n": 3, "by": "z"}]));
}

#[test]
fn mistakes_are_named() {
    let problem = |rest: &str| {
        let source = format!("\u{feff}[variables]\r\nn = {{ max = 2 }}\r\n{rest}");
        Registry::parse(&source, "r").and_then(|registry| registry.check()).unwrap_err().message
    };
    for (rest, expected) in [
        ("a = 'boolean'", "line 3: `a` must be"),
        ("a = { max = 2000000000, min = -2000000000 }", "line 3: with `a` there are over 1048576 states"),
        ("a = ['n']", "both a variable and a label"),
        ("[event.e]\nset = { m = '1' }", "line 4: there is no variable `m`"),
        ("[event.e]\nset = { n = 'm' }", "line 4: `m` is no variable"),
        ("[start]\nn = 3", "line 4: 3 is outside the bounds"),
        ("[event.e]\nwhen = 'n'\nset = {}", "0 is not true or false, where n = 0"),
        ("[event.e]\nset = { n = '2 // n' }", "where n = 0"),
        ("", "from 1 to 64"),
    ] {
        assert!(problem(rest).contains(expected), "{}", problem(rest));
    }
}

const RECALLS: &str = "variables.open = { max = 2 }\nevent.recall.set.open = 'open + 1'";

fn linked(rest: &str) -> Result<Findings> {
    let source = format!("variables = {{ recalled = 'bool', wanted = 'bool', sold = 'bool' }}\n{rest}");
    Registry::parse(&source, "shop")?.check_with(&[("recalls".into(), registry(RECALLS))].into())
}

#[test]
fn a_link_is_accepted_only_if_its_timing_cannot_matter() {
    let link = "link.l = { from = ['recalls'], set.recalled = 'recalls.open > 0' }";
    for (rest, wanted) in [
        ("event.order.set.wanted = 'true'", "It converges"),
        ("", "It converges"),
        ("event.clear.set.recalled = 'false'", "It converges"),
        (
            "event.sell = { when = 'not recalled', set.sold = 'true' }",
            "sell and a change of its sources do not commute",
        ),
        (
            "invariant.i = { holds = 'not (sold and recalled)', repair.sold = 'false' }",
            "A change of its sources breaks i",
        ),
        ("event.a.set.sold = 'true'\nevent.b.set.sold = 'false'", "a and b do not commute"),
    ] {
        let findings = linked(&format!("{link}\n{rest}")).unwrap().to_string();
        assert!(findings.starts_with(wanted), "{rest}: {findings}");
    }
    for (rest, wanted) in [
        ("link.l = { from = ['recalls'], set.recalled = 'sold' }", "line 2: `sold` is no label"),
        (
            "link.l = { from = ['recalls'], set.recalled = 'recalls.closed' }",
            "in recalls, there is no variable `closed`",
        ),
        ("link.l = { from = ['recalls'], set.recalled = 'recalls.open' }", "0 is not true or false"),
        ("link.l = { from = ['other'], set.recalled = 'true' }", "linked to other"),
        (
            &format!("{link}\nlink.m = {{ from = ['recalls'], set.recalled = 'true' }}"),
            "line 3: `recalled` is set by another",
        ),
    ] {
        let message = linked(rest).unwrap_err().message;
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn a_cycle_is_named() {
    let reading = |source: &str| {
        registry(&format!("variables.x = 'bool'\nlink.l = {{ from = ['{source}'], set.x = 'not {source}.x' }}"))
    };
    let cycle = |links: &[(&str, &str)]| {
        let all = links.iter().map(|(name, source)| (name.to_string(), reading(source))).collect();
        require_no_cycle(&all).err().map(|error| error.message.replace("the links form a cycle: ", ""))
    };
    assert_eq!(cycle(&[("a", "b"), ("b", "c"), ("c", "b")]).unwrap(), "b reads c reads b");
    assert_eq!(cycle(&[("a", "a")]).unwrap(), "a reads a");
    assert_eq!(cycle(&[("a", "b"), ("b", "c"), ("d", "b")]), None);
}

#[test]
fn fuzzed_links_are_refused_or_checked() {
    let sample = "link.l = { from = ['recalls'], set.recalled = 'recalls.open > 0' }\nevent.order.set.wanted = 'true'";
    crate::fuzz::run(&[sample], |rest| linked(rest).is_ok());
}
