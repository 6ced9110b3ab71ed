//! The rulebook's references hold, and the probes run.

use std::collections::BTreeSet;
use std::path::Path;

use bid_core::team::probes::PROBES;

use crate::support::model::Role::Reviewer;
use crate::support::model::start;
use crate::support::{Json, assert_has, files_under};

#[test]
fn the_rulebook_names_only_tests_that_exist_and_every_probe() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let sources = ["core", "adapters", "tests"].iter().flat_map(|folder| files_under(&root.join(folder)));
    let sources: String = sources.filter_map(|path| std::fs::read_to_string(path).ok()).collect();
    let tests: BTreeSet<_> =
        sources.split("#[test]").filter_map(|rest| rest.trim_start().strip_prefix("fn ")?.split('(').next()).collect();
    let mut probed = BTreeSet::new();
    for row in include_str!("../../docs/rulebook.md")
        .split("\n## Rules")
        .nth(1)
        .unwrap()
        .lines()
        .filter(|line| line.starts_with('|'))
        .skip(2)
    {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let evidence: Vec<_> = cells[3].split('`').skip(1).step_by(2).collect();
        assert!(!evidence.is_empty(), "{row}");
        match cells[2] {
            "prompt" => probed.extend(evidence),
            "tolerant" | "gate" => assert!(evidence.iter().all(|name| tests.contains(name)), "{row}"),
            _ => panic!("{row}"),
        }
    }
    assert_eq!(probed, PROBES.map(|probe| probe.id).into());
}

#[test]
fn probes_tally_a_models_replies() {
    let (user, model) = start();
    model.otherwise(|_| "ACCEPT".into());
    model.script(Reviewer, ["ACCEPT", "ACCEPT", "ACCEPT", "REWORK\nReason: it is the smallest"]);
    let tallies = user.ok(&["model", "probe", "--samples", "2"]);
    assert_eq!(tallies.each("probe"), PROBES.map(|probe| probe.id));
    assert_eq!([0, 4, 5].map(|at| tallies[at]["obeyed"].as_u64().unwrap()), [0, 2, 1]);
    assert_has(&user.refused(&["model", "probe", "--executor", "codex"], "invalid_request"), &["agent"]);
}
