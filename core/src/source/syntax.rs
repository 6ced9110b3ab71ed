//! A file's syntax errors. Nothing of the file is run, and no outside program is asked.

use serde::de::IgnoredAny;
use tree_sitter::{Node, Tree};

use super::Language;
use crate::{regex, text};

/// Describes each error. A language that we cannot parse has none.
pub fn syntax_errors(path: &str, text: &str) -> Vec<String> {
    let error = match Language::of(path, text) {
        Language::Json if allows_comments(path) => json_error(&without_comments(text)),
        Language::Json => json_error(text),
        Language::Toml => text.parse::<toml::Table>().err().map(|error| error.to_string()),
        Language::Yaml => serde_saphyr::from_multiple::<IgnoredAny>(text).err().map(|error| error.to_string()),
        language => return language.parse(text).map(|tree| errors_in(&tree, text)).unwrap_or_default(),
    };
    Vec::from_iter(error)
}

fn json_error(text: &str) -> Option<String> {
    serde_json::from_str::<IgnoredAny>(text).err().map(|error| error.to_string())
}

/// The files whose readers take JSON with comments and trailing commas.
fn allows_comments(path: &str) -> bool {
    regex!(r"\.jsonc$|(^|/)([jt]sconfig[^/]*|\.?devcontainer|\.eslintrc|\.vscode/[^/]+)\.json$").is_match(path)
}

fn without_comments(text: &str) -> String {
    // Strings are matched first and kept, so that nothing inside one is taken for a comment.
    let uncommented = regex!(r#"("(?:[^"\\]|\\.)*")|//.*|/\*(?s:.*?)\*/"#).replace_all(text, "$1");
    regex!(r#"("(?:[^"\\]|\\.)*")|,(\s*[\]}])"#).replace_all(&uncommented, "$1$2").into_owned()
}

fn errors_in(tree: &Tree, text: &str) -> Vec<String> {
    let mut faulty = Vec::new();
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        if node.is_error() || node.is_missing() {
            faulty.push(node);
        } else if node.has_error() {
            let before = pending.len();
            pending.extend(node.children(&mut node.walk()).filter(Node::has_error));
            // What is missing can be a token that the tree does not show.
            if pending.len() == before {
                faulty.push(node);
            }
        }
    }
    faulty.sort_by_key(Node::start_byte);
    let lines = Vec::from_iter(text.lines());
    let describe = |node: Node| {
        let row = node.start_position().row;
        let line = text::one_line(lines.get(row).unwrap_or(&""), 100);
        if node.is_missing() {
            format!("line {} lacks a `{}`: {line}", row + 1, node.kind())
        } else {
            format!("line {} does not parse: {line}", row + 1)
        }
    };
    faulty.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broken_files_are_named_and_sound_ones_pass() {
        let broken = [
            ("a.json", "{\"a\": 1,}"),
            ("package.json", "// note\n{}"),
            ("tsconfig.json", "{\"a\" 1}"),
            ("a.toml", "a = "),
            ("a.yaml", "a: [1"),
            ("a.py", "def f(:\n    pass\n"),
            ("a.js", "let x = ;\n"),
            ("a.ts", "function (balanced) nonsense [here] {}\n"),
            ("a.rs", "fn f() {\n"),
            ("a.go", "package a\nfunc {\n"),
            ("A.java", "class A { void f() { int x = 1 } }\n"),
            ("a.c", "int f() {\n g(;\n}\n"),
            ("a.sh", "if true; then\n"),
        ];
        for (path, text) in broken {
            assert!(!syntax_errors(path, text).is_empty(), "{path}: {text}");
        }
        let sound = [
            ("a.yml", "a: 1\n---\nb: 2"),
            ("tsconfig.json", "// note\n{\"a\": \"//\", /* b */ \"c\": [1,],}"),
            ("a.ts", "const web = /^https?:\\/\\//;\n"),
            ("a.rs", "fn f() { 'outer: loop { g('x', r\"C:\\\"); } }\n"),
            ("a.c", "#ifdef A\nint f(void) { return 1; }\n#else\nint f(void) { return 2; }\n#endif\n"),
            ("a.txt", "(("),
        ];
        for (path, text) in sound {
            assert_eq!(syntax_errors(path, text), [""; 0], "{path}: {text}");
        }
    }
}
