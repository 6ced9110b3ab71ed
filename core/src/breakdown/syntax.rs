//! The syntax checks that need no outside program.

use serde::de::IgnoredAny;

use crate::regex;

pub fn fault(extension: &str, content: &str) -> Option<String> {
    match extension {
        "json" => serde_json::from_str::<IgnoredAny>(content).err().map(|error| error.to_string()),
        "toml" => content.parse::<toml::Table>().err().map(|error| error.to_string()),
        "yaml" | "yml" => serde_saphyr::from_multiple::<IgnoredAny>(content).err().map(|error| error.to_string()),
        "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "java" | "kt" | "scala" | "swift" | "go" | "rs" | "dart" | "zig"
        | "ts" | "css" | "scss" => unbalanced(content),
        _ => None,
    }
}

/// The usual way for a model to break a file in a language with braces.
fn unbalanced(content: &str) -> Option<String> {
    // Comments and strings come first, so that the brackets inside them are passed over.
    let tokens = regex!(
        r#"://|//.*|/\*(?s:.*?)\*/|"""(?s:.*?)"""|r\#"(?s:.*?)"\#|"(?:[^"\\]|\\(?s:.))*"|`[^`]*`|[<&]'\w+\b|'(?:[^'\\\n]|\\.)*'|[(){}\[\]]"#
    );
    let line = |at: usize| content[..at].matches('\n').count() + 1;
    let mut open = Vec::new();
    for token in tokens.find_iter(content) {
        if let Some(kind) = ["(", "[", "{"].iter().position(|opener| *opener == token.as_str()) {
            open.push((kind, token));
        } else if let Some(kind) = [")", "]", "}"].iter().position(|closer| *closer == token.as_str())
            && open.pop().is_none_or(|(opened, _)| opened != kind)
        {
            return Some(format!("line {}: this `{}` matches nothing", line(token.start()), token.as_str()));
        }
    }
    open.pop().map(|(_, token)| format!("line {}: this `{}` is never closed", line(token.start()), token.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broken_files_are_named_and_sound_ones_pass() {
        let broken =
            [("json", "{\"a\": 1,}"), ("toml", "a = "), ("yaml", "a: [1"), ("c", "f() {\n g(;\n}"), ("go", "{")];
        broken.iter().for_each(|(kind, text)| assert!(fault(kind, text).is_some(), "{text}"));
        let sound = [
            ("yml", "a: 1\n---\nb: 2"),
            ("rs", "fn f<'a>(x: &'a str) { g('{', \"(\\\"\"); /* ] */ } // it's )"),
            ("css", "a { background: url(http://x/y) }"),
            ("txt", "(("),
        ];
        sound.iter().for_each(|(kind, text)| assert_eq!(fault(kind, text), None, "{text}"));
    }
}
