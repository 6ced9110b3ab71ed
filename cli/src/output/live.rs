//! A task's progress on standard error: redrawn in place on a terminal, and as plain lines elsewhere.

use bid_core::api::TaskView;
use bid_core::outcome::StepState;
use bid_core::text::one_line;
use console::Term;

use super::{harmless, note, task};

pub struct Live {
    enabled: bool,
    terminal: Term,
    shown: Vec<String>,
}

impl Live {
    pub fn new(enabled: bool) -> Self {
        Self { enabled, terminal: Term::buffered_stderr(), shown: Vec::new() }
    }

    pub fn show(&mut self, view: &TaskView) {
        if !self.enabled {
            return;
        }
        let (rows, columns) = self.terminal.size();
        // What has scrolled off the screen cannot be redrawn, so a long plan is shown from the current step.
        let room = if self.terminal.is_term() { usize::from(rows).saturating_sub(4) } else { usize::MAX };
        let current = view.steps.iter().position(|step| step.state == StepState::Running).unwrap_or(0);
        let first = current.saturating_sub(2).min(view.steps.len().saturating_sub(room));
        let steps = view.steps.iter().skip(first).take(room).map(task::step);
        let activity = view
            .activity
            .iter()
            .chain(view.hint.iter().filter(|_| view.state.is_active()))
            .map(|activity| format!("  {}", one_line(activity, 100)));
        let lines: Vec<_> = [task::headline(view)].into_iter().chain(steps).chain(activity).collect();
        if !self.terminal.is_term() {
            lines.iter().filter(|line| !self.shown.contains(line)).for_each(|line| note(line));
        } else if lines != self.shown {
            self.terminal.clear_last_lines(self.shown.len()).ok();
            for line in &lines {
                self.terminal
                    .write_line(&console::truncate_str(&harmless(line), usize::from(columns).saturating_sub(1), "…"))
                    .ok();
            }
            self.terminal.flush().ok();
        }
        self.shown = lines;
    }

    pub fn clear(&mut self) {
        let lines = std::mem::take(&mut self.shown).len();
        if lines > 0 && self.terminal.is_term() {
            self.terminal.clear_last_lines(lines).and_then(|()| self.terminal.flush()).ok();
        }
    }
}
