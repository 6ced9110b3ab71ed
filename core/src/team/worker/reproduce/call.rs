//! A call of the project's code, and what it is expected to give.

use std::fmt;

use crate::run::{Call, Expectation};
use crate::source::terms::words;
use crate::{regex, text};

impl Call {
    /// Reads `assert CALL == VALUE` or `CALL // => VALUE`, or the forms of those for an error.
    pub fn read(line: &str) -> Option<Self> {
        // Neither a remark after an assertion nor its message is part of it.
        let line = regex!(r"^(assert .*?)\s+(#|//) [A-Za-z]{2,} [\w ,.]*$").replace(line.trim(), "$1");
        let line = &*regex!(r#"^(assert .*[\w\])}'"]), *f?("[^"]*"|'[^']*')$"#).replace(&line, "$1");
        let parts =
            |pattern: &regex::Regex| pattern.captures(line).map(|found| found.extract::<2>().1.map(str::to_owned));
        if let Some([kind, code]) = parts(regex!(r"^assert raises\(([\w.]+), *lambda: *(.+)\)$")) {
            return Some(Self::new(&code, Some(Expectation::Error(kind))));
        }
        if let Some([code, kind]) = parts(regex!(r"^(.+?);? *// *(?:=> *)?throws (?:an? |new )?(\w*Error)\b")) {
            return Some(Self::new(&code, Some(Expectation::Error(kind))));
        }
        let compared = parts(regex!(r"^assert (.+) (?:==|is) (.+)$")).or(parts(regex!(r"^(.+?);? *// *=> *(.+?);?$")));
        let (code, value) = match compared {
            Some([left, right]) if !left.contains('(') && right.contains('(') => (right, left),
            Some([left, right]) => (left, right),
            None => (format!("bool({})", line.strip_prefix("assert ")?), "True".into()),
        };
        Some(Self::new(&code, Some(Expectation::Value(value))))
    }

    /// The one-line calls in Python documentation.
    pub fn doctests(source: &str) -> impl Iterator<Item = Self> {
        regex!(r"(?m)^\s*>>> ([\w.]+\(.*\))\s*$").captures_iter(source).map(|found| Self::new(&found[1], None))
    }

    fn new(code: &str, expects: Option<Expectation>) -> Self {
        Self { code: code.trim().into(), expects, is_quoted: false, new_names: Vec::new() }
    }

    /// Notes what it has from the request.
    pub fn compared_with(self, request: &str, shown: &str) -> Self {
        let bare = |text: &str| text.replace(['\'', '"', '`'], "").replace(", ", ",").replace(": ", ":");
        let is_quoted = match &self.expects {
            Some(Expectation::Value(expected) | Expectation::Error(expected)) => {
                bare(expected).is_empty() || text::has_word(&bare(request), &bare(expected))
            }
            None => false,
        };
        let is_new = |word: &&str| {
            !word.starts_with(char::is_numeric) && text::has_word(request, word) && !text::has_word(shown, word)
        };
        let new_names = words(&self.code).filter(is_new).map(str::to_owned).collect();
        Self { is_quoted, new_names, ..self }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.expects {
            Some(Expectation::Value(value)) => write!(f, "{} should give {value}", self.code),
            Some(Expectation::Error(kind)) => write!(f, "{} should raise {kind}", self.code),
            None => f.write_str(&self.code),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_read_in_each_languages_form() {
        let cases = [
            ("assert f('a == b') == [1, 'x']", "f('a == b') should give [1, 'x']"),
            ("assert '1 Byte' == size(1.0)", "size(1.0) should give '1 Byte'"),
            ("assert f() == 7 // 2  // Ordinary use", "f() should give 7 // 2"),
            ("assert f() is None", "f() should give None"),
            ("assert f(1) == 2, \"It adds\"", "f(1) should give 2"),
            ("assert f(1) < 2, 'It is small'", "bool(f(1) < 2) should give True"),
            ("assert not f(1)", "bool(not f(1)) should give True"),
            ("assert raises(KeyError, lambda: f({}))", "f({}) should raise KeyError"),
            ("f('http://a'); // => {a: 1};", "f('http://a') should give {a: 1}"),
            ("f(-1) // throws TypeError: bad", "f(-1) should raise TypeError"),
        ];
        for (line, read) in cases {
            assert_eq!(Call::read(line).unwrap().to_string(), read);
        }
        assert_eq!([Call::read("```python"), Call::read("Here is a test.")], [None, None]);
    }

    #[test]
    fn an_expectation_is_the_users_only_if_the_request_has_it() {
        let call =
            |line| Call::read(line).unwrap().compared_with("Give cut a limit: cut(\"abc\") is [1,2].", "def cut(");
        assert!(call("assert cut('abc') == [1, 2]").is_quoted && !call("assert cut('abc') == 'ab'").is_quoted);
        assert_eq!(call("assert cut(x, limit=2, other=1) == 3").new_names, ["limit"]);
    }
}
