//! Details of an item that a small model passes over, spelled out beside the question.

use super::clues;
use crate::{regex, text};

/// `content` is that of the file asked for, and empty for a new one.
pub fn about(item: &str, path: &str, content: &str) -> String {
    let section = section(item, content).filter(|_| path.ends_with(".md"));
    clues::example(item).map(format_like).into_iter().chain(section).collect()
}

/// Otherwise it writes at the end of the file.
fn section(item: &str, markdown: &str) -> Option<String> {
    let item = regex!(r#"[`"'“”\[\]]|#+ "#).replace_all(item, "").to_lowercase();
    let is_named = |title: &str| {
        let title = title.trim_matches(['[', ']', ' ']).to_lowercase();
        [format!("under {title}"), format!("{title} section")].iter().any(|phrase| text::has_word(&item, phrase))
    };
    let mut headings = regex!(r"(?m)^(#{2,6}) (.+)$").captures_iter(markdown);
    let named = headings.find(|heading| is_named(&heading[2]))?;
    let next = headings.find(|heading| heading[1].len() <= named[1].len())?;
    Some(format!("The change belongs under `{}`, before `{}`. ", &named[0], &next[0]))
}

/// Above all, what plain printing of a number would lose.
fn format_like(example: &str) -> String {
    let decimals = regex!(r"(?:^|[^\d.])\d+\.(\d+0)(?:$|[^\d.])").captures(example);
    let marks = [
        decimals.map(|found| format!("{} decimal places", found[1].len())),
        regex!(r"(^|[^\w.,])0\d").is_match(example).then(|| "leading zeros".into()),
        regex!(r"(^|[^\d,])\d{1,3}(,\d{3})+($|[^\d,])").is_match(example).then(|| "commas between thousands".into()),
    ];
    let marks: String = marks.into_iter().flatten().map(|mark| format!(", with {mark}")).collect();
    format!("Match the format of `{example}` exactly{marks}. ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_plainly_meant_in_an_examples_numbers_is_spelled_out() {
        assert!(format_like("$1,204.500").ends_with(", with 3 decimal places, with commas between thousands. "));
        assert!(format_like("9:05 am").ends_with("exactly, with leading zeros. "));
        for plain in ["2.5 kg", "0.05", "10.0.0.10", "v 1.10.2", "1,2,300", "2.0"] {
            assert!(format_like(plain).ends_with("exactly. "), "{plain}");
        }
    }

    #[test]
    fn a_named_section_is_pointed_out_unless_it_is_the_last() {
        let page = "# Title\n## [Next]\n### Fixed\n## Older\n";
        for item in ["Say so under Next.", "Add it to the `## Next` section", "Put it under \"next\""] {
            assert_eq!(about(item, "a.md", page), "The change belongs under `## [Next]`, before `## Older`. ");
        }
        for item in ["Say so under Older", "Next, say so"] {
            assert_eq!(about(item, "a.md", page), "");
        }
    }
}
