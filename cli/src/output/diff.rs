//! A patch for people: in colour, or as counts.

use bid_core::snapshot::count_lines;
use bid_core::text::harmless;
use console::{Alignment, Style, measure_text_width, pad_str};

const BAR_WIDTH: usize = 40;

pub fn coloured(patch: &str) -> String {
    let mut in_hunks = false;
    let paint = |line: &str| {
        in_hunks = line.starts_with("@@") || in_hunks && !line.starts_with("diff --git ");
        let style = match line.chars().next() {
            _ if !in_hunks => Style::new().bold(),
            Some('@') => Style::new().cyan(),
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            _ => Style::new(),
        };
        format!("{}\n", style.force_styling(true).apply_to(line))
    };
    harmless(patch).lines().map(paint).collect()
}

pub fn stat(patch: &str, is_coloured: bool) -> String {
    let (files, mut text) = (count_lines(&harmless(patch)), String::new());
    let width = files.iter().map(|file| measure_text_width(&file.path)).max().unwrap_or(0);
    let most = files.iter().map(|file| file.added + file.removed).max().unwrap_or(0);
    let bar = |mark: &str, lines: usize, style: Style| {
        style.force_styling(is_coloured).apply_to(mark.repeat((lines * BAR_WIDTH).div_ceil(most.max(BAR_WIDTH))))
    };
    for file in &files {
        let (path, lines) = (pad_str(&file.path, width, Alignment::Left, None), file.added + file.removed);
        let (added, removed) = (bar("+", file.added, Style::new().green()), bar("-", file.removed, Style::new().red()));
        text += &format!(" {path} | {lines:>4} {added}{removed}\n");
    }
    let (added, removed): (usize, usize) =
        (files.iter().map(|it| it.added).sum(), files.iter().map(|it| it.removed).sum());
    format!("{text} {} {} changed, +{added} -{removed}\n", files.len(), if files.len() == 1 { "file" } else { "files" })
}
