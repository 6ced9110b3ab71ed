//! Holds the crate's modules to depending one way.

use std::fs;
use std::path::Path;

use crate::regex;

/// Each may use only those before it. A module that is not listed is a helper, and may use none of them.
const LAYERS: [&str; 28] = [
    "usage",
    "source",
    "journal",
    "git",
    "snapshot",
    "config",
    "shared",
    "grant",
    "outcome",
    "run",
    "model",
    "flow",
    "spec",
    "ledger",
    "checks",
    "agent",
    "contest",
    "conversation",
    "team",
    "task",
    "authority",
    "audit",
    "narration",
    "replay",
    "api",
    "batch",
    "trigger",
    "lib",
];

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    let mut uses = 0;
    for entry in ignore::Walk::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let top = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let source = fs::read_to_string(&path).unwrap();
        let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for used in regex!(r"crate::(\w+|\{[^}]*\})").captures_iter(code) {
            for name in regex!(r"\w+").find_iter(&used[1]).map(|name| name.as_str()) {
                assert!(rank(name) <= rank(top.trim_end_matches(".rs")), "{} uses {name}", path.display());
                uses += usize::from(rank(name).is_some());
            }
        }
    }
    assert!(uses > 100, "only {uses} uses were found");
}
