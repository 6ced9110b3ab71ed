//! The live table of tasks: redrawn in place on a terminal, and printed again on a change elsewhere.

use bid_core::Result;
use bid_core::api::TaskView;
use bid_core::outcome::{State, StepState};
use bid_core::text::{harmless, one_line};
use console::{Alignment, Style, Term, pad_str, truncate_str};

#[derive(Default)]
pub struct Board {
    shown: String,
}

impl Board {
    pub fn show(&mut self, tasks: &[TaskView]) -> Result<()> {
        let terminal = Term::stdout();
        let (rows, columns) =
            terminal.size_checked().map_or((usize::MAX, 160_usize), |(rows, columns)| (rows.into(), columns.into()));
        let room = rows.saturating_sub(3);
        let heading = format!("{:<8}  {:<14}  {:<8}  {:<5}  TASK", "ID", "STATE", "EXECUTOR", "STEPS");
        let more = tasks.len().checked_sub(room).filter(|more| *more > 0).map(|more| format!("and {more} more"));
        let lines =
            [heading].into_iter().chain(tasks.iter().take(room).map(|task| row(task, terminal.is_term()))).chain(more);
        let end = if terminal.is_term() { "\x1b[K\n" } else { "\n" };
        let table: String =
            lines.map(|line| format!("{}{end}", truncate_str(&line, columns.saturating_sub(1), "…"))).collect();
        if table == std::mem::replace(&mut self.shown, table.clone()) {
            return Ok(());
        }
        super::write(&if terminal.is_term() { format!("\x1b[H{table}\x1b[J") } else { table + "\n" })
    }
}

fn row(task: &TaskView, coloured: bool) -> String {
    let style = match task.state {
        _ if !coloured => Style::new(),
        State::InputRequired | State::NeedsRecovery => Style::new().yellow().bold(),
        State::Running => Style::new().cyan(),
        State::Completed => Style::new().green(),
        State::Failed => Style::new().red(),
        State::Pending | State::Closed => Style::new().dim(),
    };
    let cell = |text: &str, width| harmless(&one_line(text, width));
    let done = task.steps.iter().filter(|step| matches!(step.state, StepState::Done | StepState::Provisional)).count();
    let reason = task.reason.map(|reason| reason.to_string());
    let now = task.question.as_ref().map(|asked| &asked.text).or(task.activity.as_ref()).or(reason.as_ref());
    format!(
        "{}  {}  {}  {:<5}  {}{}",
        task.id,
        style.apply_to(format!("{:<14}", task.state)),
        pad_str(&cell(&task.executor, 8), 8, Alignment::Left, None),
        format!("{done}/{}", task.steps.len()),
        cell(&task.title, if now.is_some() { 30 } else { 100 }),
        now.map(|now| format!(" | {}", cell(now, 100))).unwrap_or_default(),
    )
}
