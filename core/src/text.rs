//! Bounding and fencing text that came from users, models and programs.

/// At most about `limit` bytes from the start and the end, saying how much is left out.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(limit / 3);
    let tail = text.ceil_char_boundary(text.len() - (limit - limit / 3));
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

/// Whether `text` has the note that [`clip`] leaves.
pub fn was_clipped(text: &str) -> bool {
    crate::regex!(r"\n\[\d+ bytes left out\]\n").is_match(text)
}

/// The text on one line, cut to `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// A Markdown fence that nothing in `content` can close.
pub fn fence_for(content: &str) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(longest.max(2) + 1)
}

pub fn fenced(content: &str) -> String {
    let fence = fence_for(content);
    format!("{fence}\n{}\n{fence}", content.trim_end_matches('\n'))
}

/// Spells out the characters that would move the cursor, recolour the terminal or reorder a line.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => safe.push(character),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => safe.extend(character.escape_unicode()),
            _ if character.is_control() => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}

/// Drops the escape sequences that colour a terminal or move its cursor.
pub fn without_colours(text: &str) -> String {
    crate::regex!(r"\x1b\[[0-9;?]*[A-Za-z]").replace_all(text, "").into_owned()
}

pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// The text as models see and write it: with LF line ends, and no byte-order mark.
pub fn plain(content: &str) -> String {
    without_bom(content).replace("\r\n", "\n")
}

/// Counted from 1.
pub fn line_at(source: &str, offset: usize) -> usize {
    source.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Whether `term` occurs in `text` other than inside a longer identifier.
pub fn has_word(text: &str, term: &str) -> bool {
    let joins = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(term).any(|(at, _)| {
        !(term.starts_with(joins) && text[..at].ends_with(joins)
            || term.ends_with(joins) && text[at + term.len()..].starts_with(joins))
    })
}

/// A pattern that is compiled on first use.
#[macro_export]
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is a constant"));
        &*COMPILED
    }};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_keeps_both_ends_and_whole_characters() {
        assert_eq!(clip("aéééééééz", 6), "a\n[12 bytes left out]\néz");
    }

    #[test]
    fn content_cannot_close_its_fence() {
        assert_eq!(fenced("a\n```\nb\n"), "````\na\n```\nb\n````");
    }

    #[test]
    fn a_word_is_not_found_inside_an_identifier() {
        assert!(has_word("x = calc(1)", "calc"));
        assert!(!has_word("recalc calc_all", "calc"));
    }
}
