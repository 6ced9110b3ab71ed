//! Reading source files: their definitions, their syntax errors and their search terms. It knows nothing of tasks.
//!
//! Every function here takes text with LF line ends and no byte-order mark, and positions are byte offsets in it.

mod code;
mod language;
mod regions;
mod sections;
mod syntax;
pub mod terms;

use std::ops::Range;

pub use language::Language;
pub use regions::{Region, regions};
pub use syntax::syntax_errors;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// A class, struct, module or the like, which may hold other definitions.
    Type,
    /// A constant, a variable, or a key of a config file.
    Value,
    /// A document's heading or a config file's table, with what follows it.
    Section,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    pub name: String,
    /// The name with those of the definitions around it, as in `Queue.push`.
    pub qualified: String,
    pub kind: Kind,
    /// Whole lines, with any decorators and attributes.
    pub span: Range<usize>,
    /// The lines of its documentation: the comments just above it, or a docstring inside it.
    pub doc: Option<Range<usize>>,
    /// Whether it is inside a function, and so no part of the file's interface.
    pub is_local: bool,
    /// Whether an attribute marks it, or a definition around it, as test code.
    pub is_test: bool,
}

/// Lists a file's definitions in the order that they start.
pub fn definitions(path: &str, text: &str) -> Vec<Definition> {
    let language = Language::of(path, text);
    match language.parse(text) {
        Some(tree) => code::definitions(&tree, text),
        None => sections::definitions(language, text),
    }
}

/// Widens a span to whole lines.
fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let bytes = text.as_bytes();
    let start = bytes[..span.start].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
    let last = span.end.saturating_sub(1).max(span.start);
    let end = bytes[last..].iter().position(|byte| *byte == b'\n').map_or(text.len(), |at| last + at + 1);
    start..end
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(path: &str, text: &str) -> String {
        let public = definitions(path, text).into_iter().filter(|definition| !definition.is_local);
        public.map(|definition| definition.qualified).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn definitions_are_found_in_every_language() {
        let cases = [
            ("a.py", "N = 1\n# type the name\nclass A:\n    @x\n    def f(self):\n        y = 2\n", "N A A.f"),
            ("a.js", "const f = () => 1;\nclass A { go() {} }\nA.prototype.stop = function () {};\n", "f A A.go stop"),
            ("a.js", "(function () {\n  function inner() {}\n})();\n", "inner"),
            ("a.ts", "interface I {}\nexport function f<T>(x: T) { return /^https?:\\/\\//; }\n", "I f"),
            ("a.tsx", "export const View = () => <p>hi</p>;\n", "View"),
            ("a.rs", "const N: u8 = 1;\nstruct S;\nimpl<T> Go for S<T> { fn go(&self) {} }\n", "N S S S.go"),
            ("a.go", "package a\ntype S struct{}\nfunc (s S) Go() {}\nfunc f() {}\n", "S Go f"),
            ("A.java", "class A { int n = 1; A() {} void go() { int m; } }\n", "A A.n A.A A.go"),
            ("a.c", "#define N 1\nstruct s { int a; };\nstatic char *f(void) { struct s v; }\n", "N s f"),
            ("run", "#!/usr/bin/env bash\nN=1\ngo() { x=2; }\n", "N go"),
            ("a.md", "# One\n```\n## code\n```\nTwo\n---\n", "One Two"),
            ("a.toml", "top = 1\n[server]\nport = 2\n", "top server server.port"),
            ("a.yml", "jobs:\n  size: 1\nname: x\n", "jobs jobs.size name"),
            ("a.json", "{\n  \"a\": {\n    \"b\": 1\n  }\n}\n", "a a.b"),
            (".env.example", "# note\nexport PORT=1\n", "PORT"),
            ("a.txt", "def f(): pass\n", ""),
        ];
        for (path, text, expected) in cases {
            assert_eq!(names(path, text), expected, "{path}");
        }
    }

    #[test]
    fn a_definition_knows_its_documentation_and_whether_it_is_a_test() {
        let doc = |path, text: &'static str| definitions(path, text)[0].doc.clone().map(|span| &text[span]);
        assert_eq!(doc("a.py", "def f():\n    '''Doc.\n    '''\n    pass\n"), Some("    '''Doc.\n    '''\n"));
        assert_eq!(doc("a.py", "def f(): 'doc'\n"), None);
        assert_eq!(doc("a.js", "// far\n\n/** Near. */\nexport function f() {}\n"), Some("/** Near. */\n"));
        assert_eq!(doc("a.rs", "/// One.\n/// Two.\n#[inline]\nfn f() {}\n"), Some("/// One.\n/// Two.\n"));
        let found = definitions("a.rs", "fn f() {}\n#[cfg(test)]\nmod t {\n    fn helper() {}\n}\n");
        assert_eq!(Vec::from_iter(found.iter().map(|found| found.is_test)), [false, true, true]);
    }

    #[test]
    fn the_regions_of_any_text_cover_it_exactly_once() {
        let long =
            format!("class É:\n{}x = '{}'\n", "    def f(self):\n        return 1\n".repeat(80), "é".repeat(900));
        crate::fuzz::run(&[&long, "# é\n[a]\nb: 1\n{\"c\": function f() {}}\n"], |text| {
            for path in ["a.py", "a.js", "a.md", "a.toml", "a.json"] {
                let parts = regions(path, text);
                assert_eq!(parts.iter().map(|region| &text[region.span.clone()]).collect::<String>(), text);
            }
            syntax_errors("a.py", text).is_empty()
        });
    }
}
