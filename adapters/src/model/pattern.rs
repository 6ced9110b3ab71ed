//! A GBNF grammar as a regular expression, for a server that constrains replies only by a JSON schema.

use std::collections::HashMap;

use bid_core::regex;

/// Our grammars nest only a few rules deep, and none refers to itself.
const DEEPEST: usize = 8;

/// `None` for a reply that holds code or free text, which a model writes badly inside a JSON string.
pub fn of(grammar: &str) -> Option<String> {
    let rules: HashMap<_, _> = grammar.lines().filter_map(|line| line.split_once(" ::= ")).collect();
    let pattern = expand(rules.get("root")?, &rules, 0)?;
    (!pattern.contains("```") && !pattern.starts_with("[^")).then(|| format!("^({pattern})$"))
}

fn expand(rule: &str, rules: &HashMap<&str, &str>, depth: usize) -> Option<String> {
    let tokens = regex!(r#""(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]|\{[\d,]+\}|[a-z]\w*|\S"#);
    let convert = |token: &str| match token.chars().next()? {
        '"' => Some(format!(
            "({})",
            regex!(r"[\^$.\[\]()|{}*+?]").replace_all(&token[1..token.len() - 1], r"\$0").replace("\\\"", "\"")
        )),
        'a'..='z' if depth < DEEPEST => Some(format!("({})", expand(rules.get(token)?, rules, depth + 1)?)),
        'a'..='z' => None,
        _ => Some(token.to_owned()),
    };
    tokens.find_iter(rule).map(|token| convert(token.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_forms_become_patterns_and_code_does_not() {
        let cases = [
            (r#"root ::= "Yes" | "No""#, Some("^((Yes)|(No))$")),
            ("root ::= \"a.\\\"\\n\" word{1,2}\nword ::= [^\\n\" ]+", Some(r#"^((a\."\n)([^\n" ]+){1,2})$"#)),
            ("root ::= \"```\" [a-z]*", None),
            (r"root ::= [^\x00]+", None),
            ("root ::= root", None),
            ("", None),
        ];
        for (grammar, expected) in cases {
            assert_eq!(of(grammar).as_deref(), expected, "{grammar}");
        }
    }
}
